//! What the tables give through the real decision, with a policy that only names the entry.

use std::time::SystemTime;

use serde_json::json;

use super::{entry, names};
use crate::policy::{
    Axis, Call, Caller, Condition, Decision, Listing, Mode, Policy, Purpose, Risk, Run, Scope,
    pattern,
};
use crate::wire::{Json, Tool};

/// `call` is a tool's name, with any arguments straight after it. Every tool claims to be
/// read-only, so a tool that the entry forgot cannot pass for a write.
fn decide(entry: &str, call: &str) -> Decision {
    let (name, arguments) = call.split_at(call.find('{').unwrap_or(call.len()));
    let arguments = Json::parse(
        if arguments.is_empty() {
            "{}"
        } else {
            arguments
        }
        .to_owned(),
    );
    let server = format!("{{url: 'http://localhost', catalog: {entry}, tools: ['*']}}");
    let text = format!("version: 1\nservers: {{s: {server}}}");
    let policy = Policy::load_text("/none/p.yaml".as_ref(), &text, "/none/state".as_ref()).unwrap();
    let tool = json!({"name": name, "inputSchema": {}, "annotations": {"readOnlyHint": true}});
    let listing = Listing {
        instructions: None,
        tools: vec![Tool::of(Json::of(&tool)).unwrap()],
    };
    let view = policy.view("s", &listing, None, &Scope::default()).unwrap();
    view.decide(
        name,
        &Call {
            arguments: &arguments.unwrap(),
            caller: &Caller::default(),
            run: &Run::default(),
            now: SystemTime::UNIX_EPOCH,
            purpose: Purpose::Call,
        },
    )
}

/// Each line is an entry, a risk, and calls that the entry must give that risk.
fn assert_risks(table: &str) {
    let mut wrong = Vec::new();
    for line in table.trim().lines() {
        let words = shlex::split(line).unwrap();
        let risk = Risk::parse(&words[1]).unwrap();
        let mode = [Mode::Allow, Mode::RequireApproval, Mode::Deny][risk as usize];
        for call in &words[2..] {
            let decision = decide(&words[0], call);
            let reason = decision.reason();
            if (decision.risk, decision.mode()) != (risk, mode) || !reason.contains("catalog") {
                wrong.push(format!("{call}: {reason}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn the_everyday_servers_have_the_promised_defaults() {
    assert_risks(
        "
        github read get_issue get_file_contents list_issues search_code issue_read
        github write create_pull_request add_issue_comment push_files create_issue
        github write close_issue update_issue update_issue_state issue_write
        github danger merge_pull_request delete_repository
        linear read list_issues get_issue
        linear write create_issue update_issue add_comment save_issue save_comment
        linear danger delete_issue delete_comment
        sentry read list_issues get_issue list_issue_events get_event
        sentry read search_issues get_issue_details search_issue_events get_sentry_resource
        sentry write update_issue
        slack read slack_list_channels slack_get_channel_history slack_read_channel list_channels
        slack write send_message slack_send_message slack_post_message
        filesystem read read_text_file list_directory search_files
        filesystem write write_file edit_file move_file
        playwright read browser_snapshot browser_console_messages browser_network_requests
        playwright write browser_navigate browser_click browser_type
        playwright danger browser_run_code browser_run_code_unsafe browser_evaluate
        stripe read stripe_api_read list_customers
        stripe danger stripe_api_write create_refund
        ",
    );
    assert!(entry("playwright").unwrap().stateful);
}

#[test]
fn misleading_annotations_are_corrected() {
    assert_risks(
        "
        everything write get-env
        github write get_secret_scanning_alert list_secret_scanning_alerts
        kubernetes write configuration_view
        kubernetes danger pods_run pods_exec helm_install
        mongodb write atlas-connect-cluster
        mongodb danger atlas-create-db-user
        neon write get_connection_string
        notion read API-post-search API-query-data-source
        ",
    );
}

#[test]
fn an_argument_can_decide() {
    assert_risks(
        r#"
        github write 'label_write{"method": "create"}'
        github danger 'label_write{"method": "delete"}'
        grafana read 'grafana_api_request{"endpoint": "/api/search?query=a%20b"}'
        grafana write 'grafana_api_request{"endpoint": "/api/folders", "method": "POST"}'
        grafana write 'grafana_api_request{"endpoint": "/api/admin/settings", "method": "GET"}'
        grafana danger 'grafana_api_request{"endpoint": "/api/folders/a", "method": "DELETE"}'
        kubernetes read 'resources_get{"kind": "Pod"}' resources_scale
        kubernetes write 'resources_get{"kind": "Secret"}' 'resources_list{"kind": "secrets"}'
        kubernetes write 'resources_scale{"scale": 0}'
        mongodb read 'aggregate{"pipeline": [{"$match": {}}]}'
        mongodb write 'aggregate{"pipeline": [{"$match": {}}, {"$out": "a"}]}'
        mongodb write 'aggregate-db{"pipeline": [{"$merge": {}}]}'
        mongodb read 'explain{"method": [{"name": "find", "arguments": {}}]}'
        mongodb write 'export{"exportTarget": [{"name": "aggregate", "arguments": {"pipeline": [{"$out": "a"}]}}]}'
        neon read 'run_sql_transaction{"sql_statements": ["SELECT 1"]}'
        neon write 'run_sql_transaction{"sqlStatements": ["SELECT 1", "DELETE FROM t"]}'
        neon write 'explain_sql_statement{"sql": "DELETE FROM t"}'
        notion write API-patch-page
        notion danger 'API-patch-page{"in_trash": true}'
        playwright read browser_take_screenshot 'browser_tabs{"action": "list"}'
        playwright write 'browser_take_screenshot{"filename": "a.png"}' browser_network_request
        playwright write 'browser_navigate{"url": "https://javascript.example:8443"}'
        playwright danger 'browser_navigate{"url": " Java\tScript:go()"}'
        postgres read 'query{"sql": "SELECT 1"}'
        postgres write 'query{"sql": "SELECT * FROM pg_shadow"}'
        postgres write 'query{"sql": "SELECT * FROM information_schema.user_mapping_options"}'
        postgres write 'query{"sql": "SELECT subconninfo FROM pg_subscription"}'
        mongodb write 'find{"collection": "system.users"}'
        supabase write 'execute_sql{"query": "SELECT * FROM auth.refresh_tokens"}'
        supabase read 'execute_sql{"query": "SELECT author.name FROM author"}'
        sentry read 'execute_sentry_tool{"name": "find_teams"}'
        sentry write 'execute_sentry_tool{"name": "update_issue", "arguments": {}}'
        sentry danger 'execute_tool{"name": "delete_uptime_monitor"}'
        supabase read 'execute_sql{"query": "SELECT 1"}'
        supabase write 'execute_sql{"query": "UPDATE t SET a = 1"}'
        "#,
    );
}

#[test]
fn an_argument_of_the_wrong_shape_tightens() {
    assert_risks(
        r#"
        postgres write query 'query{"sql": ["SELECT 1"]}'
        mongodb write 'aggregate{"pipeline": "[]"}' 'aggregate{"pipeline": [1]}'
        kubernetes write resources_get
        "#,
    );
}

#[test]
fn axes_come_from_the_tool_and_its_arguments() {
    use Axis::*;
    for (entry, call, axes) in [
        ("postgres", r#"query{"sql": "SELECT 1"}"#, &[][..]),
        (
            "postgres",
            r#"query{"sql": "DROP TABLE t"}"#,
            &[DatabaseSchema],
        ),
        ("filesystem", r#"read_file{"path": "/a/.env"}"#, &[]),
        ("filesystem", r#"write_file{"path": "/a/b.rs"}"#, &[Code]),
        (
            "filesystem",
            r#"edit_file{"path": "/a/.env"}"#,
            &[SecretsIdentity],
        ),
        (
            "github",
            r#"push_files{"files": [{"path": ".gitlab-ci.yml"}]}"#,
            &[Code, PipelineConfig],
        ),
        (
            "kubernetes",
            r#"resources_create_or_update{"resource": "kind: Pod"}"#,
            &[Infrastructure],
        ),
    ] {
        assert_eq!(decide(entry, call).axes, axes, "{call}");
    }
}

#[test]
fn every_condition_compiles_and_every_tool_spoken_of_has_a_risk() {
    for entry in names().map(|name| entry(name).unwrap()) {
        for rule in &entry.rules {
            if let Some(Err(error)) = rule.when.as_deref().map(Condition::compile) {
                panic!("{}, {}: {error}", entry.name, rule.name);
            }
            assert!(rule.risk.is_some() || rule.axis.is_some(), "{}", rule.name);
        }
        let ruled = entry.rules.iter().flat_map(|rule| &rule.tools);
        for tool in ruled.chain(entry.arguments.keys()).chain(entry.runs.keys()) {
            let overlaps = |it: &String| pattern::matches(it, tool) || pattern::matches(tool, it);
            assert!(entry.risk.keys().any(overlaps), "{}: {tool}", entry.name);
        }
    }
}

#[test]
fn a_tool_list_earns_only_the_reads_that_an_entry_names() {
    let text = "version: 1\nservers: {s: {command: unknown, tools: ['*']}}";
    let policy = Policy::load_text("/none/p.yaml".as_ref(), text, "/none/state".as_ref()).unwrap();
    let names = [
        "create_pull_request",
        "merge_pull_request",
        "get_issue",
        "get_and_reset",
    ];
    let tools = names.map(|name| Tool::of(Json::of(&json!({"name": name}))).unwrap());
    let listing = Listing {
        instructions: None,
        tools: tools.into(),
    };
    let view = policy.view("s", &listing, None, &Scope::default()).unwrap();
    let risks: Vec<_> = view.tools().map(|tool| tool.risk).collect();
    assert_eq!(risks, [Risk::Write, Risk::Danger, Risk::Read, Risk::Write]);
}
