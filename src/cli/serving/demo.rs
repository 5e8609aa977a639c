//! `postern demo`: plays an agent before a real proxy, run from this same binary.

mod sample_server;

use std::io::IsTerminal;
use std::path::Path;
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::cli::{Exit, Outcome, output};

#[derive(clap::Args)]
pub struct Args {
    /// Be the sample server
    #[arg(long, hide = true)]
    sample_server: bool,
}

pub async fn run(args: Args) -> Outcome {
    if args.sample_server {
        return Ok(sample_server::serve()?);
    }
    let folder = tempfile::Builder::new().prefix("postern-demo-").tempdir()?;
    let postern = Postern(folder.path());
    let policy = postern.set_up()?;
    chapter("A sample server stands behind Postern, under this policy:")?;
    output::text(policy)?;
    let mut agent = Agent::connect(&postern).await?;

    chapter("1. A read passes. The server echoes its API key, and the agent never sees it.")?;
    agent.call("list_notes", json!({})).await?;

    chapter("2. A dangerous call is refused. To the agent, the tool does not exist.")?;
    agent.call("delete_all_notes", json!({})).await?;

    chapter("3. A write is held, frozen, until a person decides.")?;
    let held = agent
        .call("add_note", json!({"text": "Ship it on Friday"}))
        .await?;
    let id = held["result"]["_meta"]["postern/decision"]["proposal"].as_str();
    let id = id.ok_or_else(|| Exit::Failed("the write was not held".into()))?;

    chapter("4. The reviewer sees exactly what would run.")?;
    postern.show(&["show", id]).await?;
    if reviewer_approves().await? {
        postern.show(&["approve", id]).await?;
    } else {
        postern
            .show(&["reject", id, "--reason", "Not on a Friday"])
            .await?;
    }

    chapter("5. The agent collects the outcome, and reads again.")?;
    agent.call("postern_wait", json!({"proposal": id})).await?;
    agent.call("list_notes", json!({})).await?;
    agent.leave().await?;

    chapter("6. All of it is on record.")?;
    postern.show(&["audit"]).await?;
    chapter("Next, put a server of your own behind it: postern run -- COMMAND…")
}

fn chapter(title: &str) -> Outcome {
    output::text(format_args!("\n{title}\n\n"))
}

async fn reviewer_approves() -> Result<bool, Exit> {
    if !(std::io::stdin().is_terminal() && std::io::stdout().is_terminal()) {
        return output::text("\nThere is no terminal, so the demo plays the reviewer too.\n\n")
            .map(|()| true);
    }
    output::write("\nYou are the reviewer. Approve it? [y/N] ")?;
    let answer = BufReader::new(tokio::io::stdin())
        .lines()
        .next_line()
        .await?;
    Ok(matches!(
        answer.unwrap_or_default().trim().to_lowercase().as_str(),
        "y" | "yes"
    ))
}

/// This binary, kept to a scratch folder.
struct Postern<'a>(&'a Path);

impl Postern<'_> {
    fn set_up(&self) -> Result<String, Exit> {
        let policy = format!(
            "version: 1
servers:
  notes:
    command: {}
    args: [demo, --sample-server]
    env: {{API_KEY: {{credential: notes-key}}}}
    tools: [\"*\"]
credentials:
  notes-key: {{file: notes.key}}
approvals: {{wait: 0s}}   # an agent usually blocks for 45s; this one is told at once
",
            json!(std::env::current_exe()?.to_string_lossy())
        );
        std::fs::write(
            self.0.join("notes.key"),
            format!("sk-{}", crate::exchange::token()),
        )?;
        std::fs::write(self.0.join("policy.yaml"), &policy)?;
        Ok(policy)
    }

    fn command(&self, args: &[&str]) -> Result<Command, Exit> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(args).env_clear().kill_on_drop(true);
        command
            .env("POSTERN_CONFIG", self.0.join("policy.yaml"))
            .env("POSTERN_STATE", self.0.join("state"));
        command
            .env("POSTERN_LOG", "warn")
            .env("POSTERN_REVIEWER", "you");
        Ok(command)
    }

    async fn show(&self, args: &[&str]) -> Outcome {
        output::line(format_args!(
            "$ postern {}",
            shlex::try_join(args.iter().copied())?
        ))?;
        match self.command(args)?.status().await? {
            status if status.success() => Ok(()),
            status => Err(Exit::Failed(format!(
                "`postern {}` ended with {status}",
                args[0]
            ))),
        }
    }
}

struct Agent {
    proxy: Child,
    requests: ChildStdin,
    responses: Lines<BufReader<ChildStdout>>,
    next_id: u32,
}

impl Agent {
    async fn connect(postern: &Postern<'_>) -> Result<Self, Exit> {
        let mut proxy = postern
            .command(&["stdio", "--server", "notes"])?
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let pipes = proxy.stdin.take().zip(proxy.stdout.take());
        let (requests, responses) =
            pipes.ok_or_else(|| Exit::Failed("the proxy has no pipes".into()))?;
        let mut agent = Self {
            proxy,
            requests,
            responses: BufReader::new(responses).lines(),
            next_id: 0,
        };
        let client = json!({"name": "demo-agent", "version": "1"});
        agent
            .request(
                "initialize",
                json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}),
            )
            .await?;
        Ok(agent)
    }

    async fn call(&mut self, tool: &str, arguments: Value) -> Result<Value, Exit> {
        output::line(format_args!("  agent → {tool} {arguments}"))?;
        let response = self
            .request("tools/call", json!({"name": tool, "arguments": arguments}))
            .await?;
        let said = response["result"]["content"][0]["text"]
            .as_str()
            .or(response["error"]["message"].as_str());
        output::line(format_args!("  agent ← {}", said.unwrap_or_default()))?;
        Ok(response)
    }

    async fn request(&mut self, method: &str, params: Value) -> Result<Value, Exit> {
        self.next_id += 1;
        let request =
            json!({"jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params});
        self.requests
            .write_all(format!("{request}\n").as_bytes())
            .await?;
        let response = self.responses.next_line().await?;
        Ok(serde_json::from_str(&response.ok_or_else(|| {
            Exit::Failed("the proxy has ended".into())
        })?)?)
    }

    async fn leave(mut self) -> Outcome {
        drop(self.requests);
        Ok(self.proxy.wait().await.map(drop)?)
    }
}
