//! `check` and `test`, which start no server.

use serde_json::json;

use crate::harness::*;

/// A policy for one server, `s`, with a lock file, in the folder `p`.
pub(super) fn locked(more: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    let policy = format!(
        "version: 1\nservers:\n  s: {{command: absent, tools: [look, edit, delete_all]}}\n{more}"
    );
    let policy = sandbox.write("p/policy.yaml", policy);
    sandbox.set_env("POSTERN_CONFIG", policy.to_str().unwrap());
    let tools = json!([
        {"name": "look", "annotations": {"readOnlyHint": true}},
        {"name": "edit", "inputSchema": {"properties": {"path": {}}}},
        {"name": "delete_all"},
        {"name": "unlisted"},
    ]);
    sandbox.write(
        "p/policy.lock",
        json!({"version": 1, "servers": {"s": {"tools": tools}}}).to_string(),
    );
    sandbox
}

#[test]
fn every_worked_example_is_free_of_warnings_and_passes_its_cases() {
    let sandbox = Sandbox::new();
    for name in [
        "read-only",
        "coding-agent",
        "staging-and-production",
        "checkpoint",
    ] {
        let folder = repository("policies/examples").join(name);
        let [policy, cases] =
            ["policy.yaml", "cases.yaml"].map(|file| folder.join(file).display().to_string());
        sandbox.cli(&["check", "--strict", "-c", &policy]).success();
        assert_contains(
            &sandbox.cli(&["test", &cases]).success(),
            " passed, 0 failed",
        );
    }
}

#[test]
fn check_points_at_a_mistake_and_exits_2() {
    let sandbox = Sandbox::new();
    sandbox.policy("servers:\n  s: {command: x, env: {KEY: sk-marker-0123456789}, tols: []}");
    let said = sandbox.cli(&["check"]).exits(2);
    assert_contains(
        &said,
        "policy.yaml:3:53: unknown key `tols`; did you mean `tools`?",
    );
    assert!(!said.contains("marker"), "{said}");
}

#[test]
fn check_warns_of_rules_that_say_nothing() {
    let sandbox = locked(
        "rules:
  - {name: typo, tools: [s/edti], mode: deny}
  - {name: off-list, tools: [s/unlisted], mode: allow}
  - {name: never, tools: [s/look], when: 1 > 2, mode: deny}
  - {name: strict, tools: [s/edit], mode: require_approval}
  - {name: loose, tools: [s/edit], when: args.pth == 'a', mode: allow}
  - {name: vague, tools: [s/delete_*], mode: allow}
",
    );
    let said = sandbox.cli(&["check"]).success();
    for warning in [
        "policy.yaml:5:5: warning: the rule `typo` can never match: `s/edti` matches no tool; did you mean `edit`?",
        "`off-list` can never match: `s/unlisted` matches no tool on an allowlist",
        "`never` can never match: its condition is always false",
        "`loose` never wins: the rule `strict` is stricter",
        "`loose` names the argument `pth`, which `edit` lacks; did you mean `path`?",
        "`vague` never wins: `delete_all` is danger, and loosening that takes its exact name",
        "6 warnings",
    ] {
        assert_contains(&said, warning);
    }
    sandbox.cli(&["check", "--strict"]).exits(1);
}

#[test]
fn check_warns_without_a_lock_file_only_of_what_is_certain() {
    let sandbox = Sandbox::new();
    sandbox.policy(
        "servers: {s: {command: x, tools: ['read_*', save]}}
rules:
  - {name: fine, tools: [s/*_file, s/save], when: args.any, mode: allow}
  - {name: off-list, tools: [s/wipe], mode: allow}
  - {name: wide, tools: [s/read_a*], mode: deny}
  - {name: narrow, tools: [s/read_ab*], mode: allow}",
    );
    let said = sandbox.cli(&["check"]).success();
    for warning in [
        "`off-list` can never match",
        "`narrow` never wins",
        "2 warnings",
    ] {
        assert_contains(&said, warning);
    }
}

#[test]
fn check_prints_a_schema_with_no_policy() {
    let schema = Sandbox::new().cli(&["check", "--schema"]).json();
    assert!(schema["properties"]["servers"].is_object());
}

#[test]
fn a_failed_case_is_explained_and_exits_1() {
    let sandbox = locked("");
    let cases = "cases:\n- {tool: s/look, expect: allow}\n- {name: edits, tool: s/edit, expect: allow, risk: read}";
    let cases = sandbox.write("cases.yaml", cases);
    let output = sandbox.cli(&["test", cases.to_str().unwrap()]);
    for line in [
        "FAILED  edits (",
        "cases.yaml:3:3)",
        "expected allow, got require_approval",
        "expected risk: read, got write",
        "mode: require_approval, the default for write",
        "1 passed, 1 failed",
    ] {
        assert_contains(&output.stdout, line);
    }
    output.exits(1);
}

#[test]
fn a_case_that_could_pass_by_a_misspelling_is_an_error() {
    let sandbox = locked("profiles: {default: {steps: {ship: {}}}}");
    let refusal = |case: &str| {
        let cases = sandbox.write("cases.yaml", format!("cases: [{case}]"));
        sandbox.cli(&["test", cases.to_str().unwrap()]).exits(2)
    };
    assert_contains(
        &refusal("{tool: s/edti, expect: deny}"),
        "did you mean `edit`?",
    );
    assert_contains(
        &refusal("{tool: s/edit, profile: defualt, expect: deny}"),
        "did you mean `default`?",
    );
    assert_contains(
        &refusal("{tool: s/edit, step: shp, expect: deny}"),
        "did you mean `ship`?",
    );
    assert_contains(&refusal(""), "there are no cases");
    std::fs::remove_file(sandbox.path("p/policy.lock")).unwrap();
    assert_contains(
        &refusal("{tool: s/edit, expect: deny}"),
        "run `postern lock`",
    );
}

#[test]
fn explain_shows_each_step_from_the_lock_file() {
    let sandbox = locked(
        "rules: [{name: edits, tools: [s/edit], when: \"!('web' in run.labels)\", mode: allow}]",
    );
    let said = sandbox
        .cli(&["explain", "s/edit", "--args", r#"{"path": "/srv/main.tf"}"#])
        .success();
    for line in [
        "mode    allow by rule edits",
        "floors  This changes infrastructure",
        "s/edit: require_approval",
    ] {
        assert_contains(&said, line);
    }
    let mode = |more: &[&str]| {
        sandbox.cli(&[&["explain", "--json"], more].concat()).json()["mode"].clone()
    };
    assert_eq!(mode(&["s/edit"]), "allow");
    assert_eq!(mode(&["s/edit", "--label", "web"]), "require_approval");
    assert_eq!(mode(&["s/unlisted"]), "deny");
    assert_contains(
        &sandbox.cli(&["explain", "s/edti"]).success(),
        "did you mean `edit`?",
    );
    sandbox.cli(&["explain", "s/edit", "--args", "[]"]).exits(2);
    sandbox.cli(&["explain", "t/edit"]).exits(2);
}
