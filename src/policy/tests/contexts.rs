//! Workspaces, profiles, steps, environments, grants and observing.

use super::Verdict::*;
use super::*;

const RELEASE: &str = "servers:
  s: {command: x, tools: [look, edit], env: {A: base, B: base}}
environments:
  production: {servers: {s: {env: {B: own}}}}
  staging: {pipeline_config: apply, code: propose}
profiles:
  release:
    environment: production
    tools: [s/look]
    wait: 0s
    steps:
      ship: {add: [s/edit, s/smash]}
      idle: {remove: ['s/*']}
  stage: {environment: staging}
rules: [{tools: [s/edit, s/smash], mode: allow}]
";

fn desk(profile: &str, step: Option<&str>) -> Desk {
    let mut desk = Desk::new(RELEASE);
    desk.caller.profile = Some(profile.into());
    desk.run.step = step.map(Into::into);
    desk
}

#[test]
fn a_step_changes_the_set_within_the_allowlist() {
    assert_eq!(desk("release", None).listed(), ["look"]);
    assert_eq!(desk("release", Some("ship")).listed(), ["look", "edit"]);
    assert!(desk("release", Some("idle")).view().is_none());
    assert!(desk("release", Some("gone")).view().is_none());
}

#[test]
fn a_caller_without_a_known_profile_gets_the_default_or_nothing() {
    assert!(Desk::new(RELEASE).view().is_none());
    let mut desk = Desk::new(&format!(
        "{SERVER}profiles: {{default: {{tools: [s/look]}}}}"
    ));
    assert_eq!(desk.listed(), ["look"]);
    desk.caller.profile = Some("other".into());
    assert!(desk.view().is_none());
}

#[test]
fn a_server_is_out_of_reach_when_disabled_or_in_another_workspace() {
    assert!(
        Desk::new("servers: {s: {command: x, tools: ['*'], enabled: false}}")
            .view()
            .is_none()
    );
    let mut desk = Desk::new("servers: {s: {command: x, tools: ['*'], workspaces: [pay]}}");
    for (workspace, reached) in [(None, false), (Some("ads"), false), (Some("pay"), true)] {
        desk.caller.workspace = workspace.map(Into::into);
        assert_eq!(desk.view().is_some(), reached);
    }
}

#[test]
fn a_profile_chooses_its_environments_connection_and_its_own_wait() {
    let policy = Desk::new(RELEASE).policy();
    let values = |profile| match &policy.connection("s", Some(profile)).unwrap().target {
        Target::Command { env, .. } => env
            .iter()
            .map(|(_, value)| value.clone())
            .collect::<Vec<_>>(),
        Target::Url { .. } => unreachable!(),
    };
    assert_eq!(
        values("release"),
        ["base", "own"].map(|text| Setting::Plain(text.into()))
    );
    assert_eq!(
        values("stage"),
        ["base", "base"].map(|text| Setting::Plain(text.into()))
    );
    assert_eq!(
        [Some("release"), Some("stage")].map(|profile| policy.wait(profile).as_secs()),
        [0, 45]
    );
}

#[test]
fn a_propose_only_change_is_held_and_blocks_only_a_named_environment() {
    let edit = |desk: Desk, path| {
        let decision = desk.decide("edit", json!({"path": path}));
        (decision.verdict, decision.block)
    };
    let workflow = "/srv/.github/workflows/ci.yml";
    assert_eq!(
        edit(desk("release", Some("ship")), "/srv/a.rs"),
        (Allow, None)
    );
    assert_eq!(
        edit(desk("release", Some("ship")), workflow),
        (Hold, Some("production".into()))
    );
    assert_eq!(edit(desk("stage", None), workflow), (Allow, None));
    assert_eq!(
        edit(desk("stage", None), "/srv/a.rs"),
        (Hold, Some("staging".into()))
    );
    assert_eq!(
        edit(
            Desk::new(&format!("{SERVER}defaults: {{write: allow}}")),
            workflow
        ),
        (Hold, None)
    );
}

#[test]
fn users_extend_the_axes_and_say_which_arguments_to_inspect() {
    let desk = Desk::new(
        "servers: {s: {command: x, tools: ['*'], arguments: {edit: {commands: [line]}}}}
defaults: {write: allow}
axes: {infrastructure: {commands: [make deploy]}}",
    );
    assert_eq!(desk.verdict("edit", json!({"line": "make test"})), Allow);
    assert_eq!(
        desk.outcome("edit", json!({"line": "sh -c 'make deploy'"})),
        (Hold, Cause::ProposeOnly)
    );
}

#[test]
fn calling_sql_a_read_does_not_clear_a_schema_change() {
    let mut desk = Desk::new(
        "servers: {s: {command: x, catalog: postgres, tools: ['*'], risk: {query: read}}}",
    );
    desk.listing = listing([json!({"name": "query"})]);
    assert_eq!(desk.verdict("query", json!({"sql": "SELECT 1"})), Allow);
    assert_eq!(
        desk.outcome("query", json!({"sql": "DROP TABLE t"})),
        (Hold, Cause::ProposeOnly)
    );
}

#[test]
fn a_grant_is_bounded_by_tools_condition_step_and_time() {
    let spent = |grant: Grant| {
        let mut desk = Desk::new(SERVER);
        desk.run.grants = vec![grant];
        let decision = desk.decide("edit", json!({"n": 1}));
        assert_eq!(decision.verdict == Allow, decision.grant.is_some());
        decision.grant.is_some()
    };
    let when = |text: &str| Grant {
        when: Some(text.into()),
        ..grant("s/edit")
    };
    assert!(spent(grant("s/*")) && spent(when("args.n == 1")));
    assert!(
        !spent(grant("t/*"))
            && !spent(when("args.n == 2"))
            && !spent(when("args.m == 1"))
            && !spent(when("("))
    );
    assert!(!spent(Grant {
        step: Some("ship".into()),
        ..grant("*")
    }));
    assert!(!spent(Grant {
        expires_at: now(),
        ..grant("*")
    }));
}

#[test]
fn a_grant_lifts_no_denial_and_stands_for_one_person_only() {
    let mut desk = Desk::with_rules("- {tools: [s/edit], approvals: 2}");
    desk.run.grants = vec![grant("*"), grant("s/smash")];
    assert_eq!(
        ["edit", "smash"].map(|tool| desk.verdict(tool, json!({}))),
        [Hold, Unknown]
    );
    assert_eq!(desk.decide("look", json!({})).grant, None);
}

#[test]
fn an_observing_profile_records_modes_until_its_date_and_keeps_the_floors() {
    let observing = |date| {
        Desk::new(&format!(
            "{SERVER}profiles: {{default: {{observe_until: {date}}}}}"
        ))
    };
    let desk = observing("2030-06-02");
    assert_eq!(desk.listed(), ["look", "edit", "smash"]);
    let seen = ["look", "edit", "smash"]
        .map(|tool| desk.decide(tool, json!({})))
        .map(|it| (it.verdict, it.observed));
    assert_eq!(
        seen,
        [
            (Allow, None),
            (Allow, Some(Mode::RequireApproval)),
            (Allow, Some(Mode::Deny))
        ]
    );
    assert_eq!(desk.verdict("edit", json!({"path": "/srv/main.tf"})), Hold);

    let desk = observing("2030-06-01");
    assert_eq!(desk.listed(), ["look", "edit"]);
    assert_eq!(desk.verdict("edit", json!({})), Hold);
}
