//! Remote servers that an agent could use by itself.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::future::join_all;

use super::finding::Finding;
use crate::policy::{Connection, Policy, Target};
use crate::upstream::survey;

const PATIENCE: Duration = Duration::from_secs(15);

pub(super) async fn check(policies: &[Policy]) -> impl Iterator<Item = Finding> {
    let remote: HashMap<Connection, &str> = (policies.iter().flat_map(super::connections))
        .filter_map(|(server, connection)| Some((bare(connection)?, server.name.as_str())))
        .collect();
    let asked = remote
        .iter()
        .map(|(connection, name)| ask(name, connection));
    join_all(asked).await.into_iter().flatten()
}

/// The connection as someone could make it who knows only the address.
fn bare(connection: &Connection) -> Option<Connection> {
    // A route lists its tools without asking its origin.
    let mut bare = Some(connection).filter(|it| it.route.is_none())?.clone();
    let Target::Url { headers, tls, .. } = &mut bare.target else {
        return None;
    };
    headers.clear();
    tls.identity = None;
    bare.start_timeout = bare.start_timeout.min(PATIENCE);
    Some(bare)
}

async fn ask(name: &str, connection: &Connection) -> Option<Finding> {
    match survey(name, connection).await {
        Ok(_) => Some(Finding::error(
            "anonymous",
            format!("the server {name} answers with no credential"),
            "Make it demand one, run it as a stdio server, or keep it off the agent's network.",
        )),
        Err(failure) if failure.is_unauthorised() => None,
        Err(failure) => Some(Finding::warning(
            "anonymous",
            format!("the server {name} could not be asked: {failure}"),
            "Unless that is its refusal, run doctor from where the agent runs.",
        )),
    }
}
