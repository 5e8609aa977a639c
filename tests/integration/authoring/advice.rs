//! What an author is told of a slip, and of what to do next.

use super::offline::locked;
use crate::harness::*;

const TOKEN: &str = "ghp_aMarkerThatIsNoRealToken0123456789";

/// What `check` says of one rule on `get_one`, which takes `path`, and `get_many`.
fn check_rule(tools: &str, keys: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.policy(&format!(
        "servers: {{s: {{command: absent, tools: ['*'], labels: [untrusted]}}}}
profiles: {{default: {{steps: {{ship: {{}}}}}}}}
rules:\n  - tools: [s/{tools}]\n    mode: allow\n    {keys}"
    ));
    let one = json!({"path": {}, "url": {"type": "string"}, "deep": {"type": "boolean"}});
    let tools = json!([
        {"name": "get_one", "inputSchema": {"properties": one, "required": ["path"]}},
        {"name": "get_many", "inputSchema": {"properties": {"paths": {}}}},
    ]);
    let lock = json!({"version": 1, "servers": {"s": {"tools": tools}}});
    sandbox.write("config/policy.lock", lock.to_string());
    let output = sandbox.cli(&["check"]);
    format!("{}{}", output.stdout, output.stderr)
}

#[test]
fn check_warns_of_a_rule_that_does_not_mean_what_it_seems_to() {
    let rows = [
        ("when: args.path.startsWith('docs/')", "use `inside("),
        ("when: args.path.matches('^docs/')", "use `inside("),
        ("when: args.url.startsWith('https://a.test')", "use `host("),
        (
            "when: tool.risk == 'dangerous'",
            "it has danger, read, write",
        ),
        (
            "when: run.step in ['ship', 'shipp']",
            "did you mean `ship`?",
        ),
        ("when: \"'untrustd' in run.labels\"", "mean `untrusted`?"),
        ("when: sql_class(args.url) != 'select'", "never has it"),
        ("when: args.path", "`args.path` for true or false"),
        (
            "when: args.deep && args.url",
            "`args.url` for true or false",
        ),
        ("when: inside(args.path, '~/project')", "can never judge"),
        ("approvals: 2", "asks for 2 approvals, but holds no call"),
    ];
    each(rows, |(keys, warning)| {
        let said = check_rule("get_one", keys);
        assert_contains(&said, warning);
        assert_contains(&said, " 1 warning");
    });
    let said = check_rule("get_*", "when: inside(args.path, '/a')");
    assert_contains(&said, "which `get_many` lacks");
    assert_contains(&said, "did you mean `paths`?");
}

#[test]
fn check_is_silent_on_sound_conditions() {
    let rows = [
        "has(args.path) && inside(args.path, 'docs')",
        "tool.name == 'get_one' && args.url.startsWith('https://a.test/') && !args.deep",
        "run.step != '' && tool.risk == 'write' && !('untrusted' in run.labels)",
    ];
    each(rows, |when| {
        assert_contains(
            &check_rule("get_*", &format!("when: {when}")),
            " 0 warnings",
        );
    });
}

#[test]
fn a_syntax_error_is_shown_without_its_values() {
    let said = check_rule("*", "when: args.path == 'hunter2' and true");
    assert_contains(&said, "write `&&` for `and`");
    assert_contains(&said, "| args.path == '·······' and true\n");
    assert_contains(&said, &format!("| {}^", " ".repeat(23)));
    assert_contains(&check_rule("*", "when: args.path = 'a'"), "`==` for `=`");
    let negated = check_rule("*", "when: !inside(args.path, '/a')");
    assert_contains(&negated, "put the value in quotes");
}

#[test]
fn a_secret_written_in_the_policy_is_warned_of_and_redacted() {
    let sandbox = Sandbox::new();
    let env = format!("{{K: '${{MINE}}', GH: {TOKEN}, MAX_TOKENS: 4096, AUTH_MODE: oauth}}");
    sandbox.policy(&format!(
        "servers: {{s: {{command: mcp-server-everything, tools: [get-env], env: {env}}}}}
rules: [{{tools: [s/get-env], mode: require_approval}}]\napprovals: {{wait: 0s}}"
    ));
    let said = sandbox.cli(&["check"]).success();
    for warning in [
        "`K` is sent as written",
        "`GH` seems to be a secret",
        " 2 warnings",
    ] {
        assert_contains(&said, warning);
    }
    assert_lacks(&said, TOKEN);
    let postern = sandbox.run(&[]);
    let mut client = postern.connect("/mcp/s");
    let id = client.call("get-env", json!({})).proposal();
    sandbox.cli(&["approve", &id]).success();
    let shown = client.call("postern_wait", json!({"proposal": id})).text();
    assert_contains(&shown, "[REDACTED:postern:GH]");
    assert_lacks(&shown, TOKEN);
}

#[test]
fn explain_and_tools_show_a_stop() {
    let rig = Setup::new(Over::Stdio).start();
    let stopped = || rig.sandbox.list(&["tools"])[0]["stopped"].clone();
    assert_eq!(stopped(), false);
    rig.sandbox.cli(&["stop", "--all"]).success();
    assert_eq!(stopped(), true);
    let said = rig.sandbox.cli(&["explain", "s/read"]).success();
    assert_contains(&said, "s/read: deny");
    assert_contains(&said, "postern stop lift");
}

#[test]
fn a_result_that_says_nothing_of_the_policy_gets_a_note() {
    let sandbox = locked("");
    let lock = sandbox.read("p/policy.lock");
    let strict = lock.replace(r#""properties""#, r#""required":["path"],"properties""#);
    sandbox.write("p/policy.lock", strict);
    let cases = "cases: [{tool: s/edti, expect: hidden}, {tool: s/edit, expect: deny}]";
    let cases = sandbox.write("cases.yaml", cases);
    let said = sandbox.cli(&["test", cases.to_str().unwrap()]).success();
    assert_contains(&said, "note: the lock file has no tool `edti`; did you");
    assert_contains(&said, "note: it is denied because its `args`");
    assert_contains(&sandbox.cli(&["explain", "s/edit"]).success(), "--args");
}

#[test]
fn what_is_missing_or_damaged_comes_with_a_next_step() {
    let empty = Sandbox::new();
    for command in [&["tools"][..], &["explain", "a/b"], &["doctor"], &["run"]] {
        assert_contains(&empty.cli(command).exits(2), "`postern add NAME");
    }
    let sandbox = locked("profiles: {dev: {}}");
    assert_contains(&sandbox.cli(&["check"]).success(), "`--profile dev`");
    assert_contains(&sandbox.cli(&["tools"]).exits(2), "`--profile dev`");
    let said = sandbox.cli(&["tools", "--profile", "dev"]).exits(1);
    assert_eq!(said.matches("absent").count(), 1, "{said}");
    for (lock, cause) in [
        ("{\n\"version\": \"x\"}", "line 2 is not as"),
        ("{\n<<<<<<< HEAD\n", "merge conflict"),
        ("{", "cut short"),
    ] {
        sandbox.write("p/policy.lock", lock);
        assert_contains(&sandbox.cli(&["check"]).exits(2), cause);
    }
}
