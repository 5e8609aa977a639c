//! Runs and environments.

use std::sync::Arc;

use askama::Template;

use super::{Frame, Page, render};
use crate::ledger::{GrantRecord, RunRecord, StopRecord};
use crate::operator::Operations;
use crate::operator::access::Right;
use crate::operator::operations::steer::{Environment, scope, steps_of};
use crate::policy::{Axis, Policy};

#[derive(Template)]
#[template(path = "runs.html")]
struct Runs {
    frame: Frame,
    runs: Vec<RunRecord>,
    grants: Vec<GrantRecord>,
    stops: Vec<StopRecord>,
    policies: Vec<Arc<Policy>>,
}

impl Runs {
    fn steps(&self, run: &RunRecord) -> Vec<&str> {
        let policies = self.policies.iter().map(|policy| &**policy);
        steps_of(policies, run.profile.as_deref())
    }
}

pub(super) async fn runs(frame: Frame, Operations { office, .. }: Operations) -> Page {
    let mut runs = office.ledger.runs(false).await?;
    runs.reverse();
    render(&Runs {
        frame,
        runs,
        grants: office.ledger.grants().await?,
        stops: office.ledger.stops().await?,
        // A stop must be at hand even while a policy does not load.
        policies: office.policies().await.unwrap_or_default(),
    })
}

#[derive(Template)]
#[template(path = "environments.html")]
struct Environments {
    frame: Frame,
    environments: Vec<Environment>,
}

pub(super) async fn environments(frame: Frame, operations: Operations) -> Page {
    let environments = operations.environments().await?;
    render(&Environments {
        frame,
        environments,
    })
}
