//! `postern stdio`.

use super::Serving;
use crate::agent::stdio::Connection;
use crate::cli::exec::hatch;
use crate::cli::{Exit, Outcome, Places};
use crate::gate::Endpoint;
use crate::identity::Identifier;
use crate::policy::{Policy, did_you_mean};

#[derive(clap::Args)]
pub struct Args {
    /// Serve this server alone, under its own names, instead of all as one
    #[arg(long, env = "POSTERN_SERVER", value_name = "NAME")]
    server: Option<String>,
    #[command(flatten)]
    serving: Serving,
}

pub async fn run(Args { server, serving }: Args, places: &Places) -> Outcome {
    if let Some(socket) = hatch::find().filter(|_| serving.source.is_empty()) {
        return hatch::pass_through(socket, server.as_deref()).await;
    }
    let policy = serving.load(places)?;
    if let Some(name) = server.as_ref().filter(|name| policy.server(name).is_none()) {
        let hint = did_you_mean(name, policy.servers().map(|server| &*server.name));
        return Err(Exit::Usage(format!(
            "the policy has no server {name:?}{hint}"
        )));
    }
    let identifier =
        Identifier::new(&policy.callers, serving.flags.clone(), None).map_err(Exit::usage)?;
    let caller = identifier.local().map_err(Exit::usage)?;
    policy
        .profile(caller.profile.as_deref())
        .map_err(Exit::usage)?;

    let endpoint = server
        .as_deref()
        .map_or(Endpoint::All, |name| Endpoint::One(name.into()));
    let mut service = serving
        .start(policy, &places.state_folder()?, server)
        .await?;
    let connection = Connection::open(&service.edge, caller.clone(), endpoint, tokio::io::stdout());
    // The connection cannot prove its caller again, so it ends if a new policy maps it otherwise.
    let remapped = tokio::sync::Notify::new();
    let vet = |_: &Policy, identifier: &Identifier| {
        if !identifier.local().is_ok_and(|now| now == caller) {
            remapped.notify_one();
        }
        Ok(())
    };
    let served = tokio::select! {
        read = connection.serve(tokio::io::stdin()) => read.map_err(Exit::from),
        () = service.follow_policy(vet) => Ok(()),
        () = remapped.notified() => Err(Exit::Failed("the policy's `callers:` no longer maps this caller as it did; connect again".into())),
    };
    let stopped = service.stop().await;
    connection.close().await;
    served.and(stopped)
}
