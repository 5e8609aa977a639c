//! Postern as it ships: default logging, an allowlist, redaction and the durable record.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use super::{Proxy, Site, jwt};
use crate::client::Endpoint;
use crate::options::Options;
use crate::payload::{self, TOKEN};
use crate::scenario::{Feature, Scenario, Transport};
use crate::{Result, mock};

/// Written as JSON, which is YAML.
const POLICY: &str = "policy.yaml";

pub async fn start(scenario: &Scenario, options: &Options) -> Result<Proxy> {
    start_on(scenario, None, options).await
}

/// With `state` in place of a new state folder.
pub async fn start_on(
    scenario: &Scenario,
    state: Option<&Path>,
    options: &Options,
) -> Result<Proxy> {
    let site = Site::new(scenario).await?;
    let mut policy = json!({
        "version": 1,
        "servers": {"bench": server(scenario, &site)?},
        "credentials": {"token": {"env": "BENCH_TOKEN"}},
    });
    let mut command = base_command(&site, options)?;
    command.envs(state.map(|state| ("POSTERN_STATE", state)));
    let mut caller_token = None;
    match scenario.feature {
        Feature::None | Feature::Reload => {}
        Feature::Condition => policy["rules"] = json!([rule(0)]),
        Feature::ManyRules => {
            policy["servers"]["bench"]["tools"] = json!(["*"]);
            policy["rules"] = (0..1000).map(|index| rule(index * 5)).collect();
        }
        Feature::ManySecrets => {
            for index in 1..100 {
                let name = format!("SECRET_{index}");
                command.env(&name, payload::secret(index));
                policy["credentials"][format!("secret-{index}")] = json!({"env": name});
            }
        }
        Feature::Jwt => {
            let (keys, token) = jwt::issue()?;
            caller_token = Some(token);
            policy["callers"] = json!({"oidc": [{
                "issuer": jwt::ISSUER,
                "audience": jwt::AUDIENCE,
                "jwks_file": site.write("jwks.json", keys.to_string())?,
                "map": [{"match": {"groups": "engineering"}}],
            }]});
        }
        Feature::Egress => {
            let url = format!("http://{}", site.mock.address);
            policy["servers"] = json!({});
            policy["egress"] =
                json!({"bench": {"url": url, "credential": "token", "read": ["POST /mcp"]}});
        }
        Feature::Approval => {
            policy["servers"]["bench"]["tools"] = json!([payload::WRITE]);
            policy["approvals"] = json!({"wait": "10m"});
            policy["limits"] = json!({"pending_per_caller": 10_000});
        }
    }
    site.write(POLICY, format!("{policy:#}"))?;

    let listen = ["run", "--listen", &site.address.to_string()];
    let mut proxy = match scenario.client.transport {
        Transport::Stdio => {
            command.args(["stdio", "--server", "bench"]);
            site.serve_stdio(command)?
        }
        transport => {
            command.args(listen);
            let path = match (scenario.feature, transport) {
                (Feature::Egress, _) => "/egress/bench/mcp",
                (_, Transport::Sse) => "/sse/bench",
                _ => "/mcp/bench",
            };
            site.serve(command, path).await?
        }
    };
    if let Endpoint::Http { token, .. } = &mut proxy.endpoint {
        *token = caller_token;
    }
    (proxy.filters, proxy.works_in_background) = (true, true);
    Ok(proxy)
}

/// Replaces the policy with one that allows the first `count` tools.
pub fn allow(proxy: &Proxy, count: usize) -> Result {
    let path = proxy.site.path(POLICY);
    let mut policy: Value = serde_json::from_slice(&std::fs::read(&path)?)?;
    policy["servers"]["bench"]["tools"] = (0..count).map(payload::tool_name).collect();
    let draft = proxy.site.write("draft", format!("{policy:#}"))?;
    Ok(std::fs::rename(draft, path)?)
}

/// Runs an operator's command on the proxy's state, and returns what it printed.
pub async fn command(proxy: &Proxy, args: &[&str], options: &Options) -> Result<Vec<u8>> {
    let mut command = tokio::process::Command::from(base_command(&proxy.site, options)?);
    let output = command.args(args).kill_on_drop(true).output().await?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        return Err(format!("`postern {}` failed: {said}", args.join(" ")).into());
    }
    Ok(output.stdout)
}

fn base_command(site: &Site, options: &Options) -> Result<Command> {
    let mut command = site.command(std::path::absolute(&options.postern)?)?;
    command.env("POSTERN_CONFIG", site.path(POLICY));
    command.env("POSTERN_STATE", site.path("state"));
    command.env("POSTERN_CONSOLE", "127.0.0.1:0");
    command.env("POSTERN_NO_DESKTOP", "1");
    command.env("BENCH_TOKEN", TOKEN);
    Ok(command)
}

/// The transport and the version are left for Postern to detect.
fn server(scenario: &Scenario, site: &Site) -> Result<Value> {
    let tools = payload::allowlist();
    if scenario.server.transport != Transport::Stdio {
        return Ok(json!({"url": site.mock.url(), "credential": "token", "tools": tools}));
    }
    let ([program, argument], mut env) = mock::stdio_launch(scenario)?;
    env["BENCH_TOKEN"] = json!({"credential": "token"});
    Ok(json!({"command": program, "args": [argument], "env": env, "tools": tools}))
}

/// A condition on one tool. The benchmark's own arguments pass it only after both of its tests.
fn rule(tool: usize) -> Value {
    json!({
        "name": format!("rule-{tool}"),
        "tools": [format!("bench/{}", payload::tool_name(tool))],
        "when": format!(r#"args.owner != "acme" || args.path.startsWith("private/{tool}/")"#),
        "mode": "deny",
    })
}
