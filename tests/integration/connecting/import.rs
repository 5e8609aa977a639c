//! `postern import`.

use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use super::policy;
use crate::harness::*;

const SECRET: &str = "an-inline-marker-secret";

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.policy("# Ours.\nservers: {} # none yet\n\n# The end.\napprovals: {wait: 0s}");
    sandbox
}

fn import(sandbox: &Sandbox, file: &str, flags: &[&str]) -> Output {
    let path = sandbox.path(file);
    sandbox.cli(&[&["import", path.to_str().unwrap()], flags].concat())
}

fn jsonc(text: &str) -> Value {
    jsonc_parser::parse_to_serde_value(text, &Default::default()).unwrap()
}

#[test]
fn inline_secrets_go_to_private_files_and_comments_stay() {
    let sandbox = sandbox();
    let config = json!({"mcpServers": {
        "my files": {"command": "npx", "args": ["-y", "a"], "env": {"API_KEY": SECRET, "PORT": 80}},
        "remote": {"url": "https://a.example/mcp", "headers": {"Authorization": format!("Bearer {SECRET}")}},
        "db": {"command": "mcp-server-postgres", "args": [format!("postgres://me:{SECRET}@db/app")]},
        "flag": {"command": "a", "args": ["--token", SECRET, format!("--api-key={SECRET}"), "-v"]},
        "query": {"url": format!("https://a.example/mcp?api_key={SECRET}")},
    }});
    sandbox.write("home/claude.json", config.to_string());
    let report = import(&sandbox, "home/claude.json", &[]).success();
    assert_contains(&report, "left out: its URL seems to hold a secret");

    let text = sandbox.read(Sandbox::POLICY);
    assert!(!text.contains(SECRET) && !report.contains(SECRET), "{text}");
    for comment in ["# Ours.\n", "# none yet\n", "# The end.\napprovals"] {
        assert_contains(&text, comment);
    }
    let servers = &policy(&sandbox)["servers"];
    let env = json!({"API_KEY": {"credential": "my-files-api-key"}, "PORT": "80"});
    assert_eq!(servers["my-files"]["env"], env);
    assert_eq!(servers["remote"]["credential"], "remote-authorization");
    assert_eq!(servers["db"]["catalog"], "postgres");
    let stored = "config/secrets/remote-authorization";
    assert_eq!(sandbox.read(stored), SECRET);
    let mode = sandbox
        .path(stored)
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o600);
    assert_eq!(jsonc(&sandbox.read("home/claude.json")), config);

    let again = import(&sandbox, "home/claude.json", &[]).success();
    assert_eq!(again.matches("already in the policy").count(), 4);
    assert_eq!(sandbox.read(Sandbox::POLICY), text);
}

#[test]
fn vs_code_keeps_its_comments_and_passes_its_variables_on() {
    let sandbox = sandbox();
    let before = "\u{feff}{\r\n  // Asked for once.\r\n  \"inputs\": [{\"id\": \"token\"}],\r\n  \"servers\": {\r\n\
        \"files\": {\"command\": \"./serve\", \"args\": [\"${workspaceFolder}/src\"], \"env\": {\"KEY\": \"${env:MY_KEY}\"}},\r\n\
        \"hub\": {\"type\": \"sse\", \"url\": \"https://a.example\", \"headers\": {\"Authorization\": \"Bearer ${input:token}\"}},\r\n\
        \"off\": {\"command\": \"a\", \"disabled\": true},\r\n  },\r\n}\r\n";
    let file = "work/.vscode/mcp.json";
    sandbox.write(file, before);
    import(&sandbox, file, &["--write"]).success();

    let policy = policy(&sandbox);
    let files = &policy["servers"]["files"];
    assert_eq!(files["command"], json!(sandbox.path("work/serve")));
    assert_eq!(files["args"], json!([sandbox.path("work/src")]));
    assert_eq!(policy["servers"]["hub"]["transport"], "sse");
    assert_eq!(policy["credentials"]["files-key"], json!({"env": "MY_KEY"}));

    let after = sandbox.read(file);
    assert_contains(&after, "// Asked for once.\r\n");
    let (config, state) = (sandbox.path(Sandbox::POLICY), sandbox.path("state"));
    let servers = json!({"off": {"command": "a", "disabled": true}, "postern": {
        "type": "stdio",
        "command": env!("CARGO_BIN_EXE_postern"),
        "args": ["stdio", "--config", config, "--state", state],
        "env": {"MY_KEY": "${env:MY_KEY}", "HUB_AUTHORIZATION": "${input:token}"},
    }});
    assert_eq!(jsonc(&after)["servers"], servers);
    assert_eq!(sandbox.read("work/.vscode/mcp.json.bak"), before);
}

#[test]
fn codex_keeps_its_other_settings_and_its_tool_choices() {
    let sandbox = sandbox();
    let file = "home/.codex/config.toml";
    sandbox.write(
        file,
        "model = 'a' # mine\n\n[mcp_servers.local]\ncommand = 'a'\nenabled_tools = ['b', 'c']\n\
         disabled_tools = ['c']\nstartup_timeout_sec = 30\n[mcp_servers.local.env]\nA = '$B'\n\n\
         [mcp_servers.remote]\nurl = 'https://a.example'\nbearer_token_env_var = 'MY_TOKEN'\n\n\
         # Colours.\n[tui]\ntheme = 'dark'\n",
    );
    import(&sandbox, file, &["--write"]).success();

    let policy = policy(&sandbox);
    let local =
        json!({"command": "a", "env": {"A": "$B"}, "tools": ["b", "c"], "start_timeout": "30s"});
    assert_eq!(policy["servers"]["local"], local);
    let rule = json!({"name": "local-excluded", "tools": ["local/c"], "mode": "deny"});
    assert_eq!(policy["rules"], json!([rule]));
    let after = sandbox.read(file);
    let kept = "model = 'a' # mine\n\n# Colours.\n[tui]\ntheme = 'dark'\n\n[mcp_servers.postern]\n";
    assert!(after.starts_with(kept), "{after}");
    assert_contains(&after, r#"env_vars = ["MY_TOKEN"]"#);
}

#[test]
fn a_later_import_joins_the_same_entry_and_keeps_the_first_backup() {
    let sandbox = Sandbox::new();
    let file = "home/.gemini/settings.json";
    let first = json!({"mcpServers": {"a": {"command": "a", "env": {"TOKEN": "$A_TOKEN"}}}});
    sandbox.write(file, first.to_string());
    import(&sandbox, file, &["--write"]).success();

    let mut config = jsonc(&sandbox.read(file));
    let entry = config["mcpServers"].clone();
    assert_eq!(entry["postern"]["env"], json!({"A_TOKEN": "$A_TOKEN"}));
    config["mcpServers"]["b"] = json!({"httpUrl": "https://b.example"});
    sandbox.write(file, config.to_string());
    import(&sandbox, file, &["--write"]).success();

    assert_eq!(jsonc(&sandbox.read(file))["mcpServers"], entry);
    assert_eq!(jsonc(&sandbox.read(&format!("{file}.bak"))), first);
    let policy = sandbox.read("home/.config/postern/policy.yaml");
    assert_contains(&policy, "https://b.example");
}

#[test]
fn what_cannot_be_imported_changes_nothing_and_says_why() {
    let sandbox = Sandbox::new();
    sandbox.policy("servers: {a: {command: ours, tools: []}}");
    let before = sandbox.read(Sandbox::POLICY);
    let inline = format!("[mcp_servers]\nb = {{command = 'b', env = {{KEY = '{SECRET}'}}}}");
    for (file, text, status, cause) in [
        ("a.json", "{\n\"mcpServers\": [", 2, "line 2"),
        ("a.json", "", 2, "expected servers"),
        ("a.toml", &format!("\nkey = {SECRET}"), 2, "line 2"),
        (
            "a.json",
            r#"{"servers": {"a": {"command": "theirs"}}}"#,
            1,
            "already has",
        ),
        (
            "a.json",
            r#"{"servers": {"b": {"command": "b", "args": "c"}}}"#,
            1,
            "`args` should be a list",
        ),
        (
            "a.json",
            r#"{"servers": {"b": 1}}"#,
            1,
            "either `command` or `url`",
        ),
        (
            "a.json",
            r#"{"servers": {"b": {"url": "ftp://b"}}}"#,
            1,
            "http://",
        ),
        (
            "a.json",
            r#"{"servers": {"b": {"command": "b", "args": ["./lost.js"]}}}"#,
            1,
            "./lost.js is not in",
        ),
        ("a.toml", &inline, 1, "a section of its own"),
    ] {
        sandbox.write(file, text);
        let output = import(&sandbox, file, &["--write"]);
        let said = format!("{}{}", output.stdout, output.stderr);
        output.exits(status);
        assert_contains(&said, cause);
        assert!(!said.contains(SECRET), "{said}");
        assert_eq!(sandbox.read(file), text);
        assert_eq!(sandbox.read(Sandbox::POLICY), before);
    }
    assert!(!sandbox.path("config/secrets/b-key").exists());
}

#[test]
fn the_written_entry_serves_the_imported_server() {
    let sandbox = sandbox();
    let note = sandbox.write("work/note.txt", "hello");
    let files = json!({"command": "mcp-server-filesystem", "args": ["."]});
    sandbox.write(
        "work/.mcp.json",
        json!({"mcpServers": {"files": files}}).to_string(),
    );
    import(&sandbox, "work/.mcp.json", &["--write"]).success();

    let entry = &jsonc(&sandbox.read("work/.mcp.json"))["mcpServers"]["postern"];
    let mut command = sandbox.program(entry["command"].as_str().unwrap());
    command.args(
        entry["args"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(Value::as_str),
    );
    command
        .env_remove("POSTERN_CONFIG")
        .env_remove("POSTERN_STATE")
        .current_dir("/");
    let mut client = Client::stdio(&mut command).open(LEGACY);
    let read = client.call("files__read_text_file", json!({"path": note}));
    assert_eq!(read.text(), "hello");
}
