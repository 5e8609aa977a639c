//! The closed loop: each client sends its next request when the last reply has been checked.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use serde_json::Value;
use tokio::task::JoinSet;

use crate::client::{Client, PATIENCE, Reply, Request};
use crate::proxy::Proxy;
use crate::scenario::{Scenario, Work};
use crate::{Result, payload};

pub struct Load {
    workers: Vec<Worker>,
}

struct Worker {
    client: Client,
    request: Request,
    /// The members that every result must have.
    expected: Arc<Value>,
    /// The last reply that was decoded and found right, before and after its id.
    known_good: Option<(Bytes, Bytes)>,
}

impl Load {
    pub async fn connect(proxy: &Proxy, scenario: &Scenario) -> Result<Self> {
        let expected = Arc::new(match scenario.work {
            Work::Call(tool) => payload::result(tool),
            Work::List => {
                let mut tools = payload::tools(scenario.tool_count());
                if proxy.filters {
                    tools.truncate(payload::ALLOWED);
                }
                serde_json::json!({"tools": tools})
            }
        });
        let clients = Client::open_many(&proxy.endpoint, scenario.client, scenario.connections);
        let worker = |client: Client| Worker {
            request: match scenario.work {
                Work::Call(tool) => client.call(tool),
                Work::List => client.list(),
            },
            client,
            expected: expected.clone(),
            known_good: None,
        };
        let workers = clients.await?.into_iter().map(worker).collect();
        Ok(Self { workers })
    }

    /// Calls for as long as `meanwhile` takes, and counts the calls. One wrong reply is an error.
    pub async fn during(&mut self, meanwhile: impl Future<Output = Result>) -> Result<u64> {
        let stop = Arc::new(AtomicBool::new(false));
        let running = (self.workers.drain(..)).map(|worker| worker.run(stop.clone()));
        let mut running: JoinSet<_> = running.collect();
        let outcome = meanwhile.await;
        stop.store(true, Ordering::Relaxed);
        let mut calls = 0;
        let stalled = |_| "a call was never answered";
        while let Some(done) =
            (tokio::time::timeout(PATIENCE, running.join_next()).await).map_err(stalled)?
        {
            let (worker, count) = done??;
            self.workers.push(worker);
            calls += count;
        }
        outcome.map(|()| calls)
    }
}

impl Worker {
    async fn run(mut self, stop: Arc<AtomicBool>) -> Result<(Self, u64)> {
        let mut calls = 0;
        while calls == 0 || !stop.load(Ordering::Relaxed) {
            let reply = self.client.send(&self.request).await?;
            self.check(&reply)?;
            calls += 1;
        }
        Ok((self, calls))
    }

    /// Decoding every large reply would make the driver the bottleneck, so one that repeats a
    /// decoded reply byte for byte, with its own id, is taken as right.
    fn check(&mut self, reply: &Reply) -> Result {
        let (id, message) = (reply.id.to_string(), &reply.message);
        let between = |(before, after): &(Bytes, Bytes)| {
            message.strip_prefix(&**before)?.strip_suffix(&**after)
        };
        if self.known_good.as_ref().and_then(between) == Some(id.as_bytes()) {
            return Ok(());
        }
        let mut result = reply.result()?;
        if let Some(Value::Array(tools)) = result.get_mut("tools") {
            let expected = self.expected["tools"].as_array().into_iter().flatten();
            tools.sort_by_key(|tool| expected.clone().position(|it| it["name"] == tool["name"]));
        }
        let mut members = self.expected.as_object().into_iter().flatten();
        if result["isError"] == true || members.any(|(key, value)| result[key] != *value) {
            return Err(reply.wrong());
        }
        let around = |at| (message.slice(..at), message.slice(at + id.len()..));
        self.known_good = memchr::memmem::find(message, id.as_bytes()).map(around);
        Ok(())
    }
}
