//! Steering runs: steps, grants, blocks and stops.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Operations, duration};
use crate::ledger::{BlockRecord, GrantRecord, NewGrant, StopRecord};
use crate::operator::access::Right;
use crate::operator::{Error, Result};
use crate::policy::{Axis, Caller, Condition, Listing, Policy, Profile, ToolPattern, did_you_mean};

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RunOrder {
    pub name: String,
    /// Whose run it is; by default `local`.
    pub caller: Option<String>,
    pub profile: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StepOrder {
    /// None leaves the step, for the profile's own tools.
    pub step: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct GrantOrder {
    pub run: String,
    /// `SERVER/TOOL` patterns. With a step, none means all.
    #[serde(default)]
    pub tools: Vec<String>,
    pub step: Option<String>,
    /// A CEL condition.
    pub when: Option<String>,
    /// By default `30m`.
    #[serde(rename = "for")]
    pub lasts: Option<String>,
    /// By default 50.
    #[schema(value_type = Option<u32>, minimum = 1)]
    pub count: Option<NonZeroU32>,
}

/// With neither a run nor a server, it halts everything.
#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StopOrder {
    pub run: Option<String>,
    pub server: Option<String>,
    /// What to tell the agents.
    pub reason: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Granted {
    #[serde(flatten)]
    pub grant: GrantRecord,
    /// Each names a tool that no server has listed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// The whole id of what was acted on.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct Done {
    pub id: String,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Environment {
    pub name: String,
    /// `healthy` or `blocked`.
    pub health: String,
    pub propose_only: Vec<Axis>,
    pub blocks: Vec<BlockRecord>,
}

impl Operations {
    /// Starts a named run ahead of its agent, so that it can be given a step or a grant.
    pub async fn start_run(&self, order: RunOrder) -> Result<Done> {
        self.who.must(Right::Steer)?;
        if order.name.is_empty() {
            return Err(Error::invalid("a run's name cannot be empty"));
        }
        let caller = Caller {
            name: order.caller.unwrap_or_else(|| "local".into()),
            profile: order.profile,
            run: Some(order.name),
            ..Caller::default()
        };
        let id = self.office.ledger.start_run(&caller).await?;
        Ok(Done { id })
    }

    pub async fn end_run(&self, id: String) -> Result<Done> {
        self.who.must(Right::Steer)?;
        self.office.ledger.end_run(&id, &self.who.name).await?;
        Ok(Done { id })
    }

    pub async fn step(&self, id: String, step: Option<&str>) -> Result<Done> {
        self.who.must(Right::Steer)?;
        self.must_have_step(&id, step).await?;
        self.office.ledger.step(&id, step, &self.who.name).await?;
        Ok(Done { id })
    }

    async fn must_have_step(&self, run: &str, step: Option<&str>) -> Result<()> {
        let Some(step) = step else { return Ok(()) };
        let profile = self.office.ledger.profile_of(run).await?;
        let policies = self.office.policies().await?;
        let steps = steps_of(policies.iter().map(|policy| &**policy), profile.as_deref());
        if steps.contains(&step) {
            return Ok(());
        }
        Err(Error::Refused(match steps.is_empty() {
            true => format!("run {run} has no profile with steps; name its policy with --config"),
            false => format!(
                "the profile of run {run} has no step `{step}`{}",
                did_you_mean(step, steps)
            ),
        }))
    }

    /// A run does not say which workspace it is in, so an approver for some workspaces makes
    /// grants only from a proposal.
    pub async fn grant(&self, order: GrantOrder) -> Result<Granted> {
        let GrantOrder {
            run,
            mut tools,
            step,
            when,
            lasts,
            count,
        } = order;
        if tools.is_empty() {
            let vague = || Error::invalid("a grant needs tools or a step");
            tools.push(step.as_ref().map(|_| "*/*".into()).ok_or_else(vague)?);
        }
        for tools in &tools {
            ToolPattern::parse(tools).map_err(Error::invalid)?;
            let server = tools.split('/').next().filter(|name| !name.contains('*'));
            self.who.must(Right::Decide {
                server,
                workspace: None,
            })?;
        }
        (when.as_deref().map(Condition::compile).transpose()).map_err(Error::invalid)?;
        self.must_have_step(&run, step.as_deref()).await?;
        let (lasts, count) = bounds(lasts, count)?;
        let warnings = self.unlisted(&tools).await?;
        let covers = NewGrant {
            run,
            origin: None,
            step,
            tools,
            when,
            count,
        };
        let ledger = &self.office.ledger;
        let grant = ledger.grant(covers, lasts, &self.who.name).await?;
        Ok(Granted { grant, warnings })
    }

    /// A sentence for each exact name that is not among the tools which servers last listed.
    async fn unlisted(&self, tools: &[String]) -> Result<Vec<String>> {
        let mut listed = Vec::new();
        for origin in self.office.origins().await? {
            for pins in self.office.ledger.pins(&origin).await? {
                let live: Listing = serde_json::from_str(&pins.live)?;
                let names = live.tools.iter().map(|tool| &tool.name);
                listed.extend(names.map(|name| format!("{}/{name}", pins.server)));
            }
        }
        let unknown =
            |tool: &&String| !listed.is_empty() && !tool.contains('*') && !listed.contains(tool);
        let warning = |tool: &String| {
            let hint = did_you_mean(tool, listed.iter().map(String::as_str));
            format!("no server has listed `{tool}`{hint}")
        };
        Ok(tools.iter().filter(unknown).map(warning).collect())
    }

    pub async fn revoke_grant(&self, id: &str) -> Result<Done> {
        self.who.must(Right::Halt)?;
        let id = self.office.ledger.revoke(id, &self.who.name).await?;
        Ok(Done { id })
    }

    /// Whoever could decide the block's proposal may clear it.
    pub async fn clear_block(&self, id: &str) -> Result<Done> {
        let ledger = &self.office.ledger;
        match ledger
            .blocks()
            .await?
            .iter()
            .find(|block| block.id.starts_with(id))
        {
            Some(block) => drop(self.decidable(&block.proposal).await?),
            None => self.who.must(Right::Resume)?,
        }
        let id = ledger.clear_block(id, &self.who.name).await?;
        Ok(Done { id })
    }

    pub async fn stop(&self, order: StopOrder) -> Result<StopRecord> {
        self.who.must(Right::Halt)?;
        let [run, server, reason] =
            [&order.run, &order.server, &order.reason].map(Option::as_deref);
        // A stop must work even while the policy does not load, or is not being served.
        let policies = self.office.policies().await.unwrap_or_default();
        let known = policies.iter().flat_map(|policy| policy.servers());
        let known: Vec<_> = known.map(|known| &*known.name).collect();
        if let Some(server) = server.filter(|name| !known.is_empty() && !known.contains(name)) {
            let hint = did_you_mean(server, known);
            return Err(Error::NotFound(format!(
                "nothing was stopped: no policy in use has a server `{server}`{hint}"
            )));
        }
        let ledger = &self.office.ledger;
        Ok(ledger.stop(run, server, reason, &self.who.name).await?)
    }

    pub async fn lift_stop(&self, id: &str) -> Result<StopRecord> {
        self.who.must(Right::Resume)?;
        Ok(self.office.ledger.lift_stop(id, &self.who.name).await?)
    }

    pub async fn environments(&self) -> Result<Vec<Environment>> {
        let healthy = |name: &str, propose_only: &[Axis]| Environment {
            name: name.to_owned(),
            health: "healthy".into(),
            propose_only: propose_only.to_vec(),
            blocks: Vec::new(),
        };
        let mut all = BTreeMap::new();
        for policy in self.office.policies().await? {
            for declared in policy.environments() {
                all.insert(
                    declared.name.clone(),
                    healthy(&declared.name, &declared.propose_only),
                );
            }
        }
        // A block outlives the removal of its environment from the policy.
        for block in self.office.ledger.blocks().await? {
            let environment = all.entry(block.environment.clone());
            let environment = environment.or_insert_with_key(|name| healthy(name, &[]));
            environment.health = "blocked".into();
            environment.blocks.push(block);
        }
        Ok(all.into_values().collect())
    }
}

/// The steps that a run with this profile can be moved to.
pub fn steps_of<'a>(
    policies: impl Iterator<Item = &'a Policy>,
    profile: Option<&str>,
) -> Vec<&'a str> {
    let profiles = policies.filter_map(|policy| policy.profile(profile).ok()?);
    profiles.flat_map(Profile::steps).collect()
}

/// What a stop halts, in words.
pub fn scope(stop: &StopRecord) -> String {
    match (&stop.run, &stop.server) {
        (None, None) => "everything".to_owned(),
        (Some(run), None) => format!("run {run}"),
        (None, Some(server)) => format!("server {server}"),
        (Some(run), Some(server)) => format!("server {server} for run {run}"),
    }
}

/// How long a grant lasts, and for how many calls.
pub(super) fn bounds(lasts: Option<String>, count: Option<NonZeroU32>) -> Result<(Duration, u32)> {
    let lasts = duration(lasts.as_deref().unwrap_or("30m"))?;
    Ok((lasts, count.map_or(50, NonZeroU32::get)))
}
