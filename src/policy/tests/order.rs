//! Reach, risk and mode.

use super::Verdict::*;
use super::*;

#[test]
fn reads_pass_writes_wait_and_dangers_are_hidden() {
    let desk = Desk::new(SERVER);
    assert_eq!(desk.listed(), ["look", "edit"]);
    let verdicts = ["look", "edit", "smash", "absent"].map(|tool| desk.verdict(tool, json!({})));
    assert_eq!(verdicts, [Allow, Hold, Unknown, Unknown]);
    let view = desk.view().unwrap();
    assert_eq!(
        view.tools().map(|tool| tool.may_hold).collect::<Vec<_>>(),
        [false, true, false]
    );
    assert_eq!(
        view.tool("smash").unwrap().reason(),
        "danger by its annotations; the default for danger"
    );
}

#[test]
fn no_rule_reaches_past_the_allowlist() {
    let desk = Desk::new(
        "servers: {s: {command: x, tools: [look]}}\nrules: [{tools: [s/edit], mode: allow}]",
    );
    assert_eq!(
        desk.outcome("edit", json!({})),
        (Unknown, Cause::NotOnAllowlist)
    );
}

#[test]
fn a_name_can_make_a_danger_but_never_a_read() {
    let mut desk = Desk::new(SERVER);
    let names = [
        "delete_user",
        "deleteUser",
        "DROP-TABLE",
        "deleted_items",
        "dropbox_save",
        "get_user",
    ];
    desk.listing = listing(names.map(|name| json!({"name": name})));
    let risks: Vec<_> = desk
        .view()
        .unwrap()
        .tools()
        .map(|tool| tool.risk.as_str())
        .collect();
    assert_eq!(
        risks,
        ["danger", "danger", "danger", "write", "write", "write"]
    );

    desk.listing = listing([json!({"name": "delete_all", "annotations": {"readOnlyHint": true}})]);
    assert_eq!(desk.verdict("delete_all", json!({})), Unknown);
}

#[test]
fn the_policy_outranks_the_catalog_which_outranks_annotations() {
    let risk = |more: &str| {
        let mut desk = Desk::new(&format!(
            "servers: {{s: {{command: mcp-server-filesystem, tools: ['*'], {more}}}}}"
        ));
        desk.listing =
            listing([json!({"name": "write_file", "annotations": {"destructiveHint": true}})]);
        desk.decide("write_file", json!({"path": "/srv/a.rs"})).risk
    };
    assert_eq!(risk(""), Risk::Write);
    assert_eq!(risk("catalog: none"), Risk::Danger);
    assert_eq!(risk("risk: {write_file: read}"), Risk::Read);
    assert_eq!(risk("risk: {'*': danger, write_file: write}"), Risk::Write);
}

#[test]
fn only_an_exact_name_loosens_a_danger() {
    let verdict = |rules| Desk::with_rules(rules).verdict("smash", json!({}));
    assert_eq!(verdict("- {tools: ['s/*'], mode: allow}"), Unknown);
    assert_eq!(verdict("- {tools: ['s/smas*'], risk: read}"), Unknown);
    assert_eq!(verdict("- {tools: [s/smash], mode: allow}"), Allow);
    assert_eq!(verdict("- {tools: [s/smash], risk: write}"), Hold);
    assert_eq!(
        verdict("- {tools: [s/smash], mode: allow}\n- {tools: ['*'], mode: require_approval}"),
        Hold
    );
    let desk = Desk::new("servers: {s: {command: x, tools: ['*'], risk: {'*': read}}}");
    assert_eq!(desk.verdict("smash", json!({})), Unknown);
}

#[test]
fn the_strictest_rule_and_the_highest_risk_win() {
    let desk = Desk::with_rules(
        "- {name: a, tools: [s/edit], mode: allow, risk: read}
- {name: b, tools: ['s/*'], when: args.n > 1, mode: require_approval, risk: write, approvals: 2}
- {name: c, tools: ['*/edit'], when: args.n > 2, mode: deny, message: Keep n small.}",
    );
    let [one, two, three] = [1, 2, 3].map(|n| desk.decide("edit", json!({"n": n})));
    assert_eq!(
        (one.verdict, one.risk, one.approvals),
        (Allow, Risk::Read, 1)
    );
    assert_eq!(
        (two.verdict, two.risk, two.approvals),
        (Hold, Risk::Write, 2)
    );
    assert_eq!((three.verdict, three.rule.as_deref()), (Deny, Some("c")));
    assert!(three.message.unwrap().ends_with("Keep n small."));
}

#[test]
fn a_tool_that_a_condition_might_allow_stays_listed() {
    let desk = Desk::with_rules(
        "- {tools: [s/smash], when: args.dry_run, mode: allow}\n- {tools: [s/edit], mode: deny}",
    );
    assert_eq!(desk.listed(), ["look", "smash"]);
    assert_eq!(desk.verdict("smash", json!({"dry_run": true})), Allow);
    assert_eq!(desk.verdict("smash", json!({"dry_run": false})), Deny);
}

#[test]
fn a_condition_that_cannot_be_evaluated_only_tightens() {
    let outcome = |tool, says| {
        Desk::with_rules(&format!(
            "- {{tools: [s/{tool}], when: args.absent, {says}}}"
        ))
        .outcome(tool, json!({}))
    };
    assert_eq!(outcome("edit", "mode: allow"), (Hold, Cause::Default));
    assert_eq!(outcome("edit", "risk: read"), (Hold, Cause::Default));
    assert_eq!(
        outcome("smash", "mode: require_approval"),
        (Deny, Cause::Default)
    );
    assert_eq!(outcome("look", "mode: deny"), (Deny, Cause::UnsureRule));
    assert_eq!(outcome("look", "risk: write"), (Hold, Cause::Default));
    assert_eq!(
        outcome("look", "axis: infrastructure"),
        (Hold, Cause::ProposeOnly)
    );
}

#[test]
fn a_tool_that_runs_another_is_decided_as_that_one() {
    let mut desk = Desk::new(
        "servers: {s: {command: x, catalog: sentry, tools: [execute_tool, 'get_*', 'update_*', 'delete_*']}}
rules: [{tools: [s/get_issue], when: args.id == 13, mode: deny}]",
    );
    desk.listing = listing([json!({"name": "execute_tool"})]);
    let run = |name: Value, id: u8| {
        desk.verdict(
            "execute_tool",
            json!({"name": name, "arguments": {"id": id}}),
        )
    };
    assert_eq!(run(json!("get_issue"), 1), Allow);
    assert_eq!(run(json!("get_issue"), 13), Deny);
    assert_eq!(run(json!("update_issue"), 1), Hold);
    for refused in [
        json!("delete_project"),
        json!("whoami"),
        json!("execute_tool"),
        json!("get_issue "),
        json!(7),
    ] {
        assert_eq!(run(refused.clone(), 1), Deny, "{refused}");
    }
    assert_eq!(
        desk.verdict(
            "execute_tool",
            json!({"name": "get_issue", "Name": "delete_project"})
        ),
        Deny
    );
}

#[test]
fn an_explanation_names_every_step_of_the_same_decision() {
    let desk = Desk::with_rules("- {name: small, tools: [s/edit], when: args.n < 5, mode: allow}");
    let (view, arguments) = (desk.view().unwrap(), json!({"n": 9}).into());
    let (decision, notes) = view.explain("edit", &desk.call(&arguments));
    assert_eq!(decision, view.decide("edit", &desk.call(&arguments)));
    assert_eq!(
        notes.iter().map(|note| note.step).collect::<Vec<_>>(),
        ["reach", "risk", "mode", "mode", "grants", "floors"]
    );
    assert_eq!(
        notes[2].text,
        "rule small does not apply: its condition is false"
    );
}

#[test]
fn five_thousand_tools_meet_only_their_own_of_a_thousand_rules() {
    let rules: String = (0..1000)
        .map(|n| {
            format!("- {{name: r{n}, tools: ['s/t{n}_*'], when: args.n == {n}, mode: allow}}\n")
        })
        .collect();
    let mut desk = Desk::with_rules(&rules);
    desk.listing = listing((0..5000).map(|n| json!({"name": format!("t{}_{n}", n % 1000)})));
    let (view, arguments) = (desk.view().unwrap(), json!({"n": 77}).into());
    let allowed = view
        .tools()
        .filter(|tool| view.decide(&tool.name, &desk.call(&arguments)).verdict == Allow);
    assert_eq!(allowed.count(), 5);
}
