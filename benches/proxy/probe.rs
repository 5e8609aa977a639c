//! The figures that are not CPU per call: memory, size, and what holding a call costs.

use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::client::{Client, PATIENCE, Request};
use crate::load::Load;
use crate::options::Options;
use crate::proxy::{Proxy, postern};
use crate::scenario::{Feature, SMALL, STDIO, Scenario, Work};
use crate::{Result, console, cost, payload, report, usage};

pub struct Probe {
    pub name: &'static str,
    pub title: &'static str,
    pub unit: &'static str,
    pub goal: f64,
    kind: Kind,
}

#[derive(Clone, Copy)]
enum Kind {
    Sessions(usize),
    InFlight,
    Binary,
    Approval,
    Execute,
    Queue,
    Waiting,
}

#[rustfmt::skip]
pub const ALL: [Probe; 8] = [
    probe("idle", "Resident memory, idle", 15.0, "MiB", Kind::Sessions(1)),
    probe("sessions", "With 1,000 open sessions", 20.0, "MiB", Kind::Sessions(1000)),
    probe("in-flight", "Peak with 32 1 MiB results in flight", 60.0, "MiB", Kind::InFlight),
    probe("binary", "Size of the binary", 25.0, "MB", Kind::Binary),
    probe("approval", "From `postern approve` to the server", 50.0, "ms", Kind::Approval),
    probe("execute", "From Execute to the agent's answer", 50.0, "ms", Kind::Execute),
    probe("queue", "The queue's page, 100,000 proposals", 100.0, "ms", Kind::Queue),
    probe("waiting", "CPU with 10,000 calls waiting", 1.0, "%", Kind::Waiting),
];

const fn probe(
    name: &'static str,
    title: &'static str,
    goal: f64,
    unit: &'static str,
    kind: Kind,
) -> Probe {
    Probe {
        name,
        title,
        unit,
        goal,
        kind,
    }
}

impl Probe {
    pub async fn measure(&self, options: &Options) -> Result<f64> {
        let mut scenario = SMALL;
        match self.kind {
            Kind::Sessions(_) | Kind::Binary => {}
            Kind::InFlight => scenario.work = Work::Call("large"),
            Kind::Approval | Kind::Execute | Kind::Queue => scenario.feature = Feature::Approval,
            // One pipe carries any number of calls, whatever the limit on open files.
            Kind::Waiting => (scenario.feature, scenario.client) = (Feature::Approval, STDIO),
        }
        let mut figures = Vec::new();
        for _ in 0..options.runs {
            let proxy = postern::start(&scenario, options).await?;
            figures.push(proxy.explain(match self.kind {
                Kind::Sessions(count) => sessions(&proxy, options.scaled(count), options).await,
                Kind::InFlight => in_flight(&proxy, &scenario, options).await,
                Kind::Binary => Ok(options.postern.metadata()?.len() as f64 / 1e6),
                Kind::Approval => approval(&proxy, options).await,
                Kind::Execute => console::execute(&proxy, options).await,
                Kind::Queue => console::queue(&proxy, options).await,
                Kind::Waiting => waiting(&proxy, options).await,
            })?);
        }
        Ok(report::median(figures).ok_or("no runs")?)
    }
}

/// Each session makes one call, so that it has its link to the server.
async fn sessions(proxy: &Proxy, count: usize, options: &Options) -> Result<f64> {
    let mut client = Client::open(&proxy.endpoint, SMALL.client).await?;
    for opened in 1..=count {
        let result = client.ask(&client.call("small")).await?;
        if result["content"] != payload::result("small")["content"] {
            return Err(format!("wrong result: {result}").into());
        }
        if opened < count {
            client.start_session().await?;
        }
    }
    usage::settled_cpu(proxy, options).await?;
    usage::memory(proxy, "VmRSS")
}

async fn in_flight(proxy: &Proxy, scenario: &Scenario, options: &Options) -> Result<f64> {
    let mut load = Load::connect(proxy, scenario).await?;
    load.during(cost::wait(options.duration)).await?;
    usage::memory(proxy, "VmHWM")
}

/// The median time from starting the command, so its own start-up counts.
async fn approval(proxy: &Proxy, options: &Options) -> Result<f64> {
    let mut client = Client::open(&proxy.endpoint, SMALL.client).await?;
    let mut delays = Vec::new();
    for index in 0..options.scaled(20) {
        let write = write(&client, index);
        let approve = async {
            let held = pending(proxy, 1, options).await?;
            let id = held[0]["id"].as_str().ok_or("a proposal has no id")?;
            let started = SystemTime::now();
            postern::command(proxy, &["approve", id], options).await?;
            Ok(started)
        };
        let (result, started) = tokio::try_join!(client.ask(&write), approve)?;
        let text = result["content"][0]["text"].as_str().unwrap_or_default();
        let arrived = humantime::parse_rfc3339(text).map_err(|_| format!("not run: {result}"))?;
        delays.push(arrived.duration_since(started)?.as_secs_f64() * 1e3);
    }
    Ok(report::median(delays).ok_or("no approvals")?)
}

async fn waiting(proxy: &Proxy, options: &Options) -> Result<f64> {
    let count = options.scaled(10_000);
    let clients = Client::open_many(&proxy.endpoint, STDIO, count).await?;
    let call = |(index, mut client): (usize, Client)| async move {
        client.send(&write(&client, index)).await
    };
    let mut calls: JoinSet<_> = clients.into_iter().enumerate().map(call).collect();
    let measured = async {
        pending(proxy, count, options).await?;
        let before = usage::settled_cpu(proxy, options).await?;
        sleep(options.duration).await;
        Ok((usage::cpu(proxy)? - before).div_duration_f64(options.duration) * 100.0)
    };
    tokio::select! {
        percent = measured => percent,
        Some(early) = calls.join_next() => Err(early??.wrong()),
    }
}

/// Identical calls would join one proposal.
pub fn write(client: &Client, index: usize) -> Request {
    let arguments = json!({"owner": "acme", "path": format!("notes/{index}.md")});
    client.call_with(payload::WRITE, arguments)
}

/// Waits until `count` proposals are pending.
pub async fn pending(proxy: &Proxy, count: usize, options: &Options) -> Result<Vec<Value>> {
    let start = Instant::now();
    loop {
        let listing = ["proposals", "--status", "pending", "--json"];
        let listing = postern::command(proxy, &listing, options).await?;
        let proposals: Vec<Value> = serde_json::from_slice(&listing)?;
        if proposals.len() == count {
            return Ok(proposals);
        }
        if start.elapsed() > PATIENCE * 3 {
            return Err(format!("{} of {count} calls are pending", proposals.len()).into());
        }
        sleep(Duration::from_millis(100)).await;
    }
}
