//! A marker in every source, every feature at the most verbose level, and no marker anywhere.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::issuers::*;
use crate::harness::*;
use crate::telemetry::traces::Receiver;

/// Each secret here begins with this, but for the provider's tokens and the private keys.
const MARKER: &str = "marker";

const LOOKS: &[&[&str]] = &[
    &["proposals", "--json"],
    &["runs", "--json"],
    &["blocks"],
    &["environments"],
    &["audit", "--json"],
    &["audit", "verify"],
    &["tools", "--json"],
    &["tools", "diff"],
    &["check"],
    &["explain", "s/write"],
    &["suggest"],
    &["lock"],
    &["attest"],
];

fn write_policy(
    sandbox: &Sandbox,
    provider: &Provider,
    vault: &Vault,
    app: &str,
    child: &Scripted,
    git_host: &str,
) {
    let (client, issuer) = (provider.client(), &provider.issuer);
    let sources = [
        ("env", "{env: KEY}".to_owned()),
        ("file", "{file: key}".into()),
        (
            "command",
            "{command: [sh, -c, 'echo $KEY-$$; echo $KEY >&2']}".into(),
        ),
        ("secret", format!("{{client_credentials: {{{client}}}}}")),
        (
            "signed",
            format!(
                "{{client_credentials: {{issuer: '{issuer}', client_id: signer, private_key: {{file: signer.pem}}}}}}"
            ),
        ),
        (
            "pod",
            format!("{{token_exchange: {{{client}, subject: {{file: pod}}}}}}"),
        ),
        ("github", format!("{{github_app: {{{app}}}}}")),
        (
            "vault",
            format!(
                "{{vault: {{address: '{}', token: {{file: root}}, path: secret/data/app, field: key}}}}",
                vault.address
            ),
        ),
    ];
    let all = |each: &dyn Fn(&str, &str) -> String| {
        sources
            .iter()
            .map(|(name, source)| each(name, source))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let settings =
        all(&|name, _| format!("X-{name}: {{credential: {name}, action_credential: {name}}}"));
    let variables = "env: {A: {credential: file, action_credential: github}, B: {credential: vault, action_credential: command}}";
    sandbox.policy(&format!(
        "servers:
  s: {{url: '{}', tools: [read, write], credential: person, headers: {{{settings}}}}}
  child: {}
  files: {{command: mcp-server-filesystem, args: [.], cwd: ../work, tools: ['*']}}
egress:
  git: {{url: '{git_host}', credential: file, action_credential: file, git: [acme/shop]}}
  r: {{url: '{}', credential: env, action_credential: github, username: u, read: [POST /mcp], write: [POST /leased]}}
approvals: {{wait: 0s}}
notify: {{channels: {{chat: {{slack: {{credential: hook}}, arguments: true, batch: 10ms}}}}}}
credentials: {{person: {{oauth: {{}}}}, hook: {{file: hook}}, {}}}",
        provider.url,
        child.entry(variables),
        provider.server.origin,
        all(&|name, source| format!("{name}: {source}")),
    ));
}

#[test]
fn no_secret_is_in_any_answer_log_page_metric_notice_or_stored_byte() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("POSTERN_LOG", "trace");
    sandbox.set_env("KEY", "marker-of-a-variable");
    sandbox.write("config/key", "marker-of-a-file");
    sandbox.write("config/pod", "marker-of-a-pod");
    sandbox.write("config/root", VAULT_ROOT);
    let (provider, vault, (_github, app)) = (
        Provider::start(&sandbox, 4),
        Vault::start(&sandbox),
        github(&sandbox),
    );
    vault.write(
        "secret/data/app",
        json!({"data": {"key": "marker-of-vault"}}),
    );
    let child = Scripted::stdio(&sandbox, json!({}));
    let chat = Scripted::http(&sandbox, json!({}));
    sandbox.write("config/hook", chat.url("/marker-of-a-hook"));
    let traces = Receiver::start();
    sandbox.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", &traces.endpoint);
    let (_host, git_host) = crate::egress::origin::start(&sandbox, "marker-of-a-file");
    write_policy(&sandbox, &provider, &vault, &app, &child, &git_host);

    let mut seen = log_in(&sandbox);
    let mut postern = sandbox.run(&["--console", "127.0.0.1:0"]);
    let mut client = postern.connect("/mcp");
    for (server, reveal) in [
        ("s", "result"),
        ("s", "error"),
        ("child", "result"),
        ("child", "error"),
    ] {
        let arguments = json!({"steps": [{"reveal": reveal}]});
        assert_contains(
            &client
                .call(&format!("{server}__read"), arguments.clone())
                .raw,
            "REDACTED",
        );
        let id = client
            .call(&format!("{server}__write"), arguments)
            .proposal();
        seen += &format!("{:?}", sandbox.cli(&["approve", &id]));
        assert_contains(
            &client.call("postern_wait", json!({"proposal": id})).raw,
            "REDACTED",
        );
        seen += &sandbox.cli(&["show", &id]).exits(0);
    }
    seen += &through_a_route(&sandbox, &postern, &mut client);
    seen += &a_push(&sandbox, &postern, &mut client);
    seen += &a_preview(&sandbox, &mut client);
    seen += &sandbox.cli(&["exec", "--", "env"]).exits(0);
    until("the sign-in to be refreshed", || {
        client
            .call("s__read", json!({"steps": [{"reveal": "result"}]}))
            .text();
        provider
            .grants()
            .iter()
            .any(|grant| grant["asked"]["grant_type"] == "refresh_token")
    });

    let basic = |user| STANDARD.encode(format!("{user}:{MARKER}-"))[..12].to_owned();
    let mut secrets = vec![MARKER.to_owned(), basic("service"), basic("u")];
    secrets.push(STANDARD.encode("x-access-token:marker-of-a-file"));
    for key in ["config/app.pem", "config/signer.pem"] {
        secrets.push(sandbox.read(key).lines().nth(1).unwrap().to_owned());
    }
    // What only issuers are sent is redacted too, should a server come by it.
    let mut theirs = vec![
        CLIENT_SECRET.to_owned(),
        VAULT_ROOT.to_owned(),
        "marker-of-a-pod".to_owned(),
    ];
    theirs.extend_from_slice(&secrets[4..]);
    provider
        .server
        .script(json!({"on": {"tools/call": [says(&theirs.join(" "))]}}));
    client.call("s__read", json!({})).text();
    client
        .call("s__write", json!({"note": "marker-of-a-file"}))
        .refusal();

    client
        .call("s__write", json!({"note": "left pending"}))
        .proposal();
    until("a notice of the last call", || {
        chat.log()
            .iter()
            .any(|notice| notice.body.contains("left pending"))
    });

    seen.extend(chat.log().into_iter().map(|notice| notice.body));
    seen.extend(client.heard.iter().map(|message| message.raw.clone()));
    seen.extend(LOOKS.iter().map(|look| sandbox.cli(look).exits(0)));
    seen += &operator_pages(&sandbox, &postern.wait_for("console at http://"));
    let run = sandbox.proposals()[0]["run"].as_str().unwrap().to_owned();
    seen += &sandbox.cli(&["transcript", &run]).exits(0);
    seen += &postern.stop();
    let spans = format!("{:?}", traces.spans());
    assert_contains(&spans, "tools/call");
    seen += &spans;
    seen += &(sandbox.stored() + &sandbox.read("config/policy.lock"));
    for grant in provider.grants() {
        let (asked, answer) = (&grant["asked"], &grant["answer"]);
        let tokens = [
            &answer["access_token"],
            &answer["refresh_token"],
            &asked["client_assertion"],
            &asked["code"],
        ];
        secrets.extend(
            tokens
                .into_iter()
                .filter_map(Value::as_str)
                .map(str::to_owned),
        );
    }
    for secret in &secrets {
        let line = seen.lines().find(|line| line.contains(secret));
        assert!(
            line.is_none(),
            "{secret} is in {:.2000}",
            line.unwrap_or_default()
        );
    }
}

/// A read and a leased write, each answered with its own headers.
fn through_a_route(sandbox: &Sandbox, postern: &Postern, client: &mut Client) -> String {
    let params = json!({"name": "read", "arguments": {"steps": [{"reveal": "result"}]}});
    let body =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}).to_string();
    let asked = json!({"method": "POST", "path": "/leased", "body": body});
    let leased = leased_path(sandbox, client, "r__lease_write", asked);
    let send = |path: &str| {
        let answer = Request::post(&postern.url(path), body.clone())
            .send()
            .text();
        assert_contains(&answer, "REDACTED");
        answer
    };
    send("/egress/r/mcp") + &send(&leased)
}

fn leased_path(sandbox: &Sandbox, client: &mut Client, tool: &str, arguments: Value) -> String {
    let id = client.call(tool, arguments).proposal();
    sandbox.cli(&["approve", &id]).success();
    let granted = client.call("postern_wait", json!({"proposal": id}));
    let path = &granted.result()["structuredContent"]["path"];
    path.as_str().unwrap().to_owned()
}

/// All that Git sees of a leased push.
fn a_push(sandbox: &Sandbox, postern: &Postern, client: &mut Client) -> String {
    let shell = |script: &str| Process::spawn(sandbox.program("sh").args(["-ec", script])).finish();
    let commit = shell(
        "git init -q --bare ../origin/acme/shop.git; git init -q
        git -c user.name=A -c user.email=a@example.com commit -q --allow-empty -m first; git rev-parse HEAD",
    ).success();
    let push =
        json!({"repo": "acme/shop", "branch": "main", "old": "0".repeat(40), "new": commit.trim()});
    let url = postern.url(&leased_path(sandbox, client, "git__lease_push", push));
    shell(&format!(
        "GIT_TRACE_CURL=1 git push {url} HEAD:refs/heads/main 2>&1"
    ))
    .success()
}

/// The diff of a held write over a file that holds a secret.
fn a_preview(sandbox: &Sandbox, client: &mut Client) -> String {
    sandbox.write("work/notes", "marker-of-a-file\n");
    let write = json!({"path": sandbox.path("work/notes"), "content": "gone\n"});
    let id = client.call("files__write_file", write).proposal();
    eventually("the preview", || {
        Some(sandbox.cli(&["show", &id]).exits(0)).filter(|shown| shown.contains("REDACTED"))
    })
}

/// The metrics, every plain GET of the API, and each page of the console that links lead to.
fn operator_pages(sandbox: &Sandbox, announced: &str) -> String {
    let origin = format!("http://{}", announced.split('"').next().unwrap());
    let token = sandbox
        .cli(&["token", "create", "--role", "admin"])
        .success();
    let get = |path: &str| {
        let request = Request::get(&format!("{origin}{path}"));
        request
            .header("Authorization", &format!("Bearer {}", token.trim()))
            .send()
    };
    let api: Value = serde_json::from_str(&get("/api/v1/openapi.json").text()).unwrap();
    let mut paths = vec!["/".to_owned(), "/metrics".to_owned()];
    for (path, methods) in api["paths"].as_object().unwrap() {
        // One takes an id, and the other waits for something to change.
        if methods["get"].is_object() && !path.contains('{') && !path.ends_with("/changes") {
            paths.push(path.clone());
        }
    }
    let (mut seen, mut next) = (String::new(), 0);
    while let Some(path) = paths.get(next).filter(|_| next < 200) {
        let mut response = get(path);
        let page = if response.is_stream() {
            String::new()
        } else {
            response.text()
        };
        for link in page.split("href=\"/").skip(1) {
            let link = format!("/{}", link.split(['"', '#', '?']).next().unwrap());
            if !paths.contains(&link) {
                paths.push(link);
            }
        }
        seen += &page;
        next += 1;
    }
    assert_contains(&seen, "postern_events_total");
    assert_contains(&seen, "[REDACTED:postern:");
    seen
}
