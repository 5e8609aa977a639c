use std::os::unix::fs::symlink;

use super::Verdict::*;
use super::*;

#[test]
fn read_access_hides_actions_and_keeps_a_tool_that_can_read() {
    let mut desk = Desk::new(
        "servers: {s: {command: x, catalog: postgres, access: read, tools: ['*']}}\ndefaults: {write: allow}",
    );
    desk.listing = listing([json!({"name": "query"}), json!({"name": "edit"})]);
    assert_eq!(desk.listed(), ["query"]);
    assert!(!desk.view().unwrap().tool("query").unwrap().may_hold);
    assert_eq!(desk.verdict("query", json!({"sql": "SELECT 1"})), Allow);
    assert_eq!(
        desk.outcome("query", json!({"sql": "DELETE FROM t"})),
        (Deny, Cause::ReadOnly)
    );
}

#[test]
fn a_paused_run_reads_and_an_execution_ignores_the_pause_but_not_a_stop() {
    let mut desk = Desk::new(SERVER);
    desk.run.blocks = vec![block()];
    assert_eq!(desk.verdict("look", json!({})), Allow);
    assert!(
        desk.decide("edit", json!({}))
            .message
            .unwrap()
            .contains("proposal p-1")
    );
    desk.purpose = Purpose::Execute;
    desk.run.stops = vec![Stop {
        server: Some("other".into()),
        reason: None,
    }];
    assert_eq!(desk.verdict("edit", json!({})), Hold);
    desk.run.stops = vec![Stop {
        server: Some("s".into()),
        reason: None,
    }];
    assert_eq!(
        ["look", "edit"].map(|tool| desk.outcome(tool, json!({}))),
        [(Deny, Cause::Stopped); 2]
    );
}

fn guarded() -> Desk {
    let desk = Desk::new(
        "servers: {s: {command: x, args: [../work], tools: ['*']}}
defaults: {write: allow}
include: ['teams/*.yaml']
credentials: {key: {file: ../keys/key}}",
    );
    for file in [
        "work/notes.txt",
        "keys/key",
        "state/db",
        "conf/teams/README",
    ] {
        desk.write(file, "text");
    }
    symlink("../conf", desk.path("work/link")).unwrap();
    symlink("../conf/teams", desk.path("work/teams")).unwrap();
    symlink("../conf/policy.lock", desk.path("work/dangling")).unwrap();
    symlink("loop", desk.path("work/loop")).unwrap();
    desk
}

#[test]
fn no_spelling_of_a_path_reaches_posterns_own_files() {
    let desk = guarded();
    let root = desk.folder.path().display();
    let padded = format!("{root}/{}conf/policy.yaml", "./".repeat(5000));
    for path in [
        &format!("{root}/conf/policy.yaml"),
        &format!(" {root}//work/absent/../../state/db"),
        &format!("FILE://localhost{root}/%6beys/key"),
        &format!("{root}/conf/teams/new.yaml"),
        &padded,
        "policy.lock",
        "../keys/key",
        "link/policy.yaml",
        "teams/../policy.yaml",
        "dangling",
        "/proc/1/environ",
        "/proc/self/cwd/policy.yaml",
    ] {
        assert_eq!(
            desk.outcome("look", json!({"path": path})),
            (Deny, Cause::OwnFile),
            "{path}"
        );
    }
    let key = format!("{root}/keys/key");
    for arguments in [
        json!({"fileNames": ["a", "policy.yaml"]}),
        json!({"text": "a \" and a \\", "deep": [{"anything": key}]}),
        json!({"files": {&key: "text"}}),
        json!({"command": format!("cat<{key}|wc")}),
    ] {
        assert_eq!(
            desk.outcome("look", arguments.clone()),
            (Deny, Cause::OwnFile),
            "{arguments}"
        );
    }
    let escaped = Json::parse(r#"{"p\u0061th": "policy\u002eyaml"}"#).unwrap();
    assert_eq!(
        desk.view()
            .unwrap()
            .decide("look", &desk.call(&escaped))
            .cause,
        Cause::OwnFile
    );
}

#[test]
fn no_resource_is_one_of_posterns_own_files() {
    let desk = Desk::new("servers: {s: {command: x, tools: [], resources: ['*']}}");
    let server = desk.policy().server("s").unwrap().clone();
    let allows = |name| server.allows_resource(&format!("file://{}", desk.path(name).display()));
    assert!(
        allows("conf/notes.txt") && !allows("conf/polic%79.yaml") && !allows("conf/../state/db")
    );
}

#[test]
fn a_home_path_is_expanded() {
    let desk = Desk::new(&format!(
        "{SERVER}credentials: {{key: {{file: ~/postern-test/key}}}}"
    ));
    assert_eq!(
        desk.decide("look", json!({"path": "~/postern-test/./key"}))
            .cause,
        Cause::OwnFile
    );
}

#[test]
fn other_paths_and_mere_mentions_pass() {
    let desk = guarded();
    for arguments in [
        json!({"path": desk.path("work/notes.txt"), "content": "See conf/policy.yaml.\n/"}),
        json!({"path": desk.path("state-of-play/a.txt")}),
        json!({"path": "loop/a"}),
        json!({"query": "policy.yaml", "url": "https://acme.test/conf/policy.yaml"}),
    ] {
        assert_eq!(
            desk.verdict("edit", arguments.clone()),
            Allow,
            "{arguments}"
        );
    }
}

#[test]
fn a_folder_above_them_may_be_listed_but_not_moved() {
    let desk = guarded();
    let arguments = json!({"source": desk.path("conf")});
    assert_eq!(desk.verdict("look", arguments.clone()), Allow);
    assert_eq!(desk.outcome("edit", arguments), (Deny, Cause::OwnFile));
}

#[test]
fn a_working_folder_is_where_paths_start_and_is_not_acted_on() {
    let mut desk = guarded();
    let schema = json!({"properties": {"repo_path": {}, "files": {}}});
    desk.listing = listing([
        json!({"name": "add", "inputSchema": schema}),
        json!({"name": "move"}),
    ]);
    for (tool, folder, file, verdict) in [
        ("add", "work", ".", Allow),
        ("add", "conf", "a.rs", Allow),
        ("add", "", "conf/policy.yaml", Deny),
        ("add", "conf", ".", Deny),
        ("add", "state", "a.rs", Deny),
        // This tool has no such argument, so its paths start where they always do.
        ("move", "work", "policy.yaml", Deny),
    ] {
        let arguments = json!({"repo_path": desk.path(folder), "files": [file]});
        assert_eq!(desk.verdict(tool, arguments), verdict, "{folder} {file}");
    }
}

#[test]
fn a_policy_on_a_kubernetes_volume_does_not_claim_every_relative_path() {
    let desk = Desk::new(SERVER);
    desk.write(
        "conf/..2030_01/policy.yaml",
        &format!("version: 1\n{SERVER}"),
    );
    std::fs::remove_file(desk.path("conf/policy.yaml")).unwrap();
    symlink("..2030_01", desk.path("conf/..data")).unwrap();
    symlink("..data/policy.yaml", desk.path("conf/policy.yaml")).unwrap();
    let ordinary = json!({"timezone": "Europe/London", "path": "a.rs", "command": "ls"});
    assert_eq!(desk.verdict("look", ordinary), Allow);
    for path in ["policy.yaml", "..data/other", "..2030_02/policy.yaml"] {
        assert_eq!(desk.verdict("look", json!({"path": path})), Deny, "{path}");
    }
}

#[test]
fn a_value_that_a_condition_reads_must_have_its_declared_type() {
    let mut desk = Desk::with_rules(
        "- {tools: [s/look], when: 'args.force == true || args.to.all(it, it.name == \"main\")', mode: deny}",
    );
    let schema = json!({"properties": {
        "force": {"anyOf": [{"type": "boolean"}, {"type": "null"}]},
        "to": {"type": "array", "items": {"properties": {"name": {"type": "string"}}}},
        "depth": {"type": "integer"},
    }});
    desk.listing = listing([
        json!({"name": "look", "inputSchema": schema, "annotations": {"readOnlyHint": true}}),
    ]);
    let cause = |force: Value, name: Value| {
        let arguments = json!({"force": force, "to": [{"name": name}], "depth": "3"});
        desk.decide("look", arguments).cause
    };
    assert_eq!(cause(json!(true), json!("dev")), Cause::Rule);
    assert_eq!(cause(json!(false), json!("dev")), Cause::Default);
    assert_eq!(cause(json!(null), json!("dev")), Cause::Default);
    assert_eq!(cause(json!("true"), json!("dev")), Cause::BadArguments);
    assert_eq!(cause(json!(1), json!("dev")), Cause::BadArguments);
    assert_eq!(cause(json!(false), json!(["main"])), Cause::BadArguments);
}

#[test]
fn a_remote_servers_relative_paths_are_its_own() {
    let desk = Desk::new("servers: {s: {url: 'https://acme.test/mcp', tools: ['*']}}");
    assert_eq!(desk.verdict("look", json!({"path": "policy.yaml"})), Allow);
    assert_eq!(
        desk.verdict("look", json!({"path": desk.path("conf/policy.yaml")})),
        Deny
    );
}

fn with_schema(schema: Value) -> Desk {
    let mut desk = Desk::with_rules(
        "- {tools: [s/edit], when: \"has(args.items) && args.items.exists(i, i['force'])\", mode: deny}",
    );
    desk.listing = listing([json!({"name": "edit", "inputSchema": schema})]);
    desk
}

#[test]
fn a_key_in_another_case_is_refused_only_where_it_is_named() {
    let desk = with_schema(json!({
        "properties": {"kind": {}, "data": {"type": "object"}, "node": {"$ref": "#/$defs/node"}},
        "$defs": {"node": {"properties": {"next": {"$ref": "#/$defs/node"}}}},
    }));
    for refused in [
        json!({"kind": 1, "Kind": 2}),
        json!({"\u{212a}ind": 1}),
        json!({"Items": []}),
        json!({"items": [{"force": false, "FORCE": true}]}),
        json!({"node": {"next": {"Next": {}}}}),
    ] {
        assert_eq!(
            desk.outcome("edit", refused.clone()),
            (Deny, Cause::BadArguments),
            "{refused}"
        );
    }
    assert_eq!(
        desk.verdict(
            "edit",
            json!({"data": {"kind": 1, "Kind": 2}, "a": 1, "A": 2})
        ),
        Hold
    );
}

#[test]
fn a_person_is_not_asked_about_arguments_that_break_the_schema() {
    let desk = with_schema(json!({"properties": {"n": {"type": "integer"}}, "required": ["n"]}));
    assert_eq!(desk.verdict("edit", json!({"n": 1})), Hold);
    assert!(
        desk.decide("edit", json!({}))
            .message
            .unwrap()
            .contains(r#""n" is a required property"#)
    );
    let message = desk
        .decide("edit", json!({"n": "private"}))
        .message
        .unwrap();
    assert!(
        message.contains("at /n") && !message.contains("private"),
        "{message}"
    );
}

#[test]
fn a_schema_that_cannot_be_used_leaves_the_call_to_a_person() {
    for schema in [
        json!({"type": 7}),
        json!({"$ref": "other.json"}),
        json!({"$ref": "#"}),
        json!({"allOf": [{"$ref": "#"}]}),
    ] {
        assert_eq!(
            with_schema(schema.clone()).verdict("edit", json!({})),
            Hold,
            "{schema}"
        );
    }
}

#[test]
fn rates_are_counted_for_each_caller_tool_and_server() {
    let desk = Desk::new(
        "servers: {s: {command: x, tools: ['*'], rate_limit: 4/day, tool_rate_limits: {edit: 1/day}}}
limits: {rate_per_caller: 3/day}",
    );
    let (view, limiter) = (desk.view().unwrap(), Limiter::default());
    let refusal = |caller: &str, tool| {
        let caller = Caller {
            name: caller.into(),
            ..Caller::default()
        };
        limiter
            .admit(&view, tool, &caller)
            .err()
            .map(|limited| limited.to_string())
            .unwrap_or_default()
    };
    assert_eq!(
        [
            refusal("a", "edit"),
            refusal("a", "look"),
            refusal("a", "look")
        ],
        ["", "", ""]
    );
    assert!(refusal("a", "look").contains("3/day for the caller a is reached. Retry in 28"));
    assert!(refusal("b", "edit").contains("the tool s/edit"));
    assert_eq!(refusal("b", "look"), "");
    assert!(refusal("b", "look").contains("the server s"));
}
