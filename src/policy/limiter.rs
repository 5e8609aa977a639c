//! Rate limits: the one floor that needs memory, so it is kept beside the pure decision.

use std::fmt;
use std::num::NonZeroU32;
use std::time::Duration;

use foldhash::HashMap;
use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Caller, View};

/// Calls in a second, minute, hour or day, such as `120/min`. All of them may come at once.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Rate {
    calls: NonZeroU32,
    per: Duration,
}

impl TryFrom<String> for Rate {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parse = || {
            let (calls, unit) = text.split_once('/')?;
            let seconds = match unit.trim() {
                "s" | "sec" | "second" => 1,
                "m" | "min" | "minute" => 60,
                "h" | "hr" | "hour" => 3600,
                "d" | "day" => 86_400,
                _ => return None,
            };
            Some(Self {
                calls: calls.trim().parse().ok()?,
                per: Duration::from_secs(seconds),
            })
        };
        parse().ok_or("expected a rate above zero, such as 10/s, 120/min, 1000/h or 5000/day")
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = match self.per.as_secs() {
            1 => "s",
            60 => "min",
            3600 => "h",
            _ => "day",
        };
        write!(f, "{}/{unit}", self.calls)
    }
}

/// Displays as a sentence for the agent.
#[derive(Debug, thiserror::Error)]
#[error("Not run: the rate limit of {rate} for {subject} is reached. Retry in {} s.", .retry_after.as_secs() + 1)]
pub struct Limited {
    pub retry_after: Duration,
    rate: Rate,
    subject: String,
}

/// Counts calls in this process. It outlives reloads; a changed rate starts afresh.
#[derive(Default)]
pub struct Limiter(Mutex<Buckets>);

#[derive(Default)]
struct Buckets {
    by_rate: HashMap<Rate, DefaultKeyedRateLimiter<String>>,
    since_pruning: u32,
}

impl Limiter {
    /// Counts one call. The narrowest limit goes first, so that a caller who is over its own
    /// limit does not use up the server's.
    pub fn admit(&self, view: &View, tool: &str, caller: &Caller) -> Result<(), Limited> {
        let server = view.server();
        if let Some(rate) = view.rate_per_caller() {
            self.count(rate, format!("the caller {}", caller.name))?;
        }
        let mut counted = Vec::new();
        for rate in server
            .tool_rate_limits
            .matching(tool)
            .map(|found| *found.value)
        {
            if !counted.contains(&rate) {
                counted.push(rate);
                self.count(rate, format!("the tool {}/{tool}", server.name))?;
            }
        }
        match server.rate_limit {
            Some(rate) => self.count(rate, format!("the server {}", server.name)),
            None => Ok(()),
        }
    }

    fn count(&self, rate: Rate, subject: String) -> Result<(), Limited> {
        const CALLS_BETWEEN_PRUNINGS: u32 = 4096;
        let mut buckets = self.0.lock();
        buckets.since_pruning += 1;
        if buckets.since_pruning == CALLS_BETWEEN_PRUNINGS {
            buckets.since_pruning = 0;
            buckets.by_rate.retain(|_, limiter| {
                limiter.retain_recent();
                !limiter.is_empty()
            });
        }
        let limiter = buckets.by_rate.entry(rate).or_insert_with(|| {
            let quota = Quota::with_period(rate.per / rate.calls.get());
            RateLimiter::keyed(
                quota
                    .unwrap_or(Quota::per_second(rate.calls))
                    .allow_burst(rate.calls),
            )
        });
        limiter.check_key(&subject).map_err(|until| Limited {
            retry_after: until.wait_time_from(limiter.clock().now()),
            rate,
            subject,
        })
    }
}
