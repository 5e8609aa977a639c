//! CPU time per call, for each proxy in one scenario.

use std::time::{Duration, Instant};

use serde_json::json;
use tokio::time::sleep;

use crate::client::{Client, PATIENCE};
use crate::load::Load;
use crate::options::Options;
use crate::proxy::{Peer, Proxy, nginx, postern};
use crate::scenario::{Feature, Goal, Scenario, Work};
use crate::{Result, payload, report, usage};

/// Microseconds per call.
pub struct Costs {
    pub nginx: f64,
    pub postern: f64,
    /// Postern in the scenario's plain form, where the goal is a multiple of that.
    pub plain: Option<f64>,
    /// `None` for a peer that cannot do the work.
    pub peers: Vec<Option<f64>>,
}

pub async fn measure(scenario: &Scenario, peers: &[Peer], options: &Options) -> Result<Costs> {
    let plain = scenario.plain();
    let (mut of_nginx, mut of_postern, mut of_plain) = (vec![], vec![], vec![]);
    let mut of_peers = vec![vec![]; peers.len()];
    // Taking turns spreads the machine's drift over all of them.
    for _ in 0..options.runs {
        of_nginx.push(run(nginx::start(&plain).await?, &plain, options).await?);
        let proxy = postern::start(scenario, options).await?;
        of_postern.push(run(proxy, scenario, options).await?);
        if let Goal::Plain(_) = scenario.goal {
            of_plain.push(run(postern::start(&plain, options).await?, &plain, options).await?);
        }
        for (peer, costs) in peers.iter().zip(&mut of_peers) {
            if let Some(proxy) = peer.start(scenario).await? {
                costs.push(run(proxy, scenario, options).await?);
            }
        }
    }
    // With 1 MiB results nginx's runs differ severalfold, and its best is the stricter baseline.
    let summary = |costs: Vec<f64>| match scenario.work {
        Work::Call("large") => costs.into_iter().reduce(f64::min),
        _ => report::median(costs),
    };
    Ok(Costs {
        nginx: summary(of_nginx).ok_or("no runs")?,
        postern: summary(of_postern).ok_or("no runs")?,
        plain: summary(of_plain),
        peers: of_peers.into_iter().map(summary).collect(),
    })
}

pub async fn run(proxy: Proxy, scenario: &Scenario, options: &Options) -> Result<f64> {
    let measured = async {
        confirm_feature(&proxy, scenario).await?;
        let mut load = Load::connect(&proxy, scenario).await?;
        load.during(wait(options.duration / 6)).await?;
        let before = usage::settled_cpu(&proxy, options).await?;
        let calls = match scenario.feature {
            Feature::Reload => load.during(reload(&proxy, scenario, options)).await?,
            _ => load.during(wait(options.duration)).await?,
        };
        let spent = usage::settled_cpu(&proxy, options).await? - before;
        Ok(spent.as_secs_f64() * 1e6 / calls as f64)
    };
    proxy.explain(measured.await)
}

pub async fn wait(duration: Duration) -> Result {
    sleep(duration).await;
    Ok(())
}

/// Shows that the feature being measured is in force, by a call that it stops or changes.
async fn confirm_feature(proxy: &Proxy, scenario: &Scenario) -> Result {
    let open = || Client::open(&proxy.endpoint, scenario.client);
    let in_force = match scenario.feature {
        Feature::Condition | Feature::ManyRules => {
            let mut client = open().await?;
            let stranger = client.call_with("small", json!({"owner": "other", "path": "a"}));
            client.ask(&stranger).await?["isError"] == true
        }
        Feature::ManySecrets => {
            let mut client = open().await?;
            let result = client.ask(&client.call("leak")).await?;
            !result.to_string().contains(&payload::secret(99))
        }
        Feature::Jwt => {
            let refusal = Client::open(&proxy.endpoint.anonymous(), scenario.client).await;
            refusal.is_err_and(|error| error.to_string().starts_with("HTTP 401"))
        }
        Feature::None | Feature::Reload | Feature::Approval | Feature::Egress => true,
    };
    match in_force {
        true => Ok(()),
        false => Err("the policy's feature is not in force".into()),
    }
}

/// Adds and removes a tool, each time as soon as the last change shows in the list.
async fn reload(proxy: &Proxy, scenario: &Scenario, options: &Options) -> Result {
    let mut client = Client::open(&proxy.endpoint, scenario.client).await?;
    let start = Instant::now();
    for count in [payload::ALLOWED + 1, payload::ALLOWED].into_iter().cycle() {
        postern::allow(proxy, count)?;
        let written = Instant::now();
        while client.ask(&client.list()).await?["tools"]
            .as_array()
            .map(Vec::len)
            != Some(count)
        {
            if written.elapsed() > PATIENCE {
                return Err("the changed policy never took effect".into());
            }
            sleep(Duration::from_millis(50)).await;
        }
        if start.elapsed() >= options.duration {
            break;
        }
    }
    Ok(())
}
