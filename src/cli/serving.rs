//! Commands that stand between agents and servers, and what they share.

mod demo;
mod run;
mod stdio;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Exit, Outcome, Places};
use crate::agent::Edge;
use crate::gate::{Gate, Options};
use crate::identity::{Flags, Identifier};
use crate::policy::{self, Policy};

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Serve agents over HTTP
    Run(run::Args),
    /// Serve one client on standard input and output
    Stdio(stdio::Args),
    /// Take a tour, on a built-in sample server
    Demo(demo::Args),
}

impl Command {
    pub(super) async fn run(self, places: &Places) -> Outcome {
        match self {
            Self::Run(args) => run::run(args, places).await,
            Self::Stdio(args) => stdio::run(args, places).await,
            Self::Demo(args) => demo::run(args).await,
        }
    }
}

#[derive(clap::Args)]
pub(super) struct Serving {
    #[command(flatten)]
    pub(super) flags: Flags,
    /// How long a held call blocks, in place of the policy's `wait`
    #[arg(long, env = "POSTERN_WAIT", value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub(super) wait: Option<Duration>,
    #[command(flatten)]
    pub(super) notices: Notices,
    #[command(flatten)]
    pub(super) source: super::places::SourceArgs,
}

#[derive(clap::Args)]
pub(super) struct Notices {
    /// Raise no system notifications
    #[arg(long, env = "POSTERN_NO_DESKTOP", value_parser = clap::builder::FalseyValueParser::new())]
    no_desktop: bool,
}

/// A running proxy.
pub(super) struct Service {
    pub(super) edge: Arc<Edge>,
    flags: Flags,
    signals: Signals,
}

struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hang_up: Signal,
}

impl Serving {
    pub(super) fn load(&self, places: &Places) -> Result<Policy, Exit> {
        let policy = places.load(&self.source)?;
        if let Some(name) = self
            .flags
            .profile
            .as_deref()
            .filter(|name| !name.is_empty())
        {
            policy.profile(Some(name)).map_err(Exit::usage)?;
        }
        Ok(policy)
    }

    pub(super) async fn start(
        self,
        policy: Policy,
        state_folder: &Path,
        only_server: Option<String>,
    ) -> Result<Service, Exit> {
        let signals = Signals {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hang_up: signal(SignalKind::hangup())?,
        };
        let identifier =
            Identifier::new(&policy.callers, self.flags.clone(), None).map_err(Exit::usage)?;
        let local = identifier.local().ok();
        let profile = local
            .as_ref()
            .map_or(self.flags.profile.clone(), |caller| caller.profile.clone());
        if local.is_some()
            && let Err(missing) = policy.profile(profile.as_deref())
        {
            tracing::warn!("agents will get no tools: {missing}");
        }
        let gate = Gate::open(
            policy,
            state_folder,
            Options {
                serves: true,
                only_server,
                profile,
                wait: self.wait,
            },
        )
        .await?;
        if let Some(caller) = local.filter(|caller| caller.run.is_some()) {
            gate.start_run(&caller).await?;
        }
        gate.spawn(crate::notice::serve(gate.clone(), !self.notices.no_desktop));
        Ok(Service {
            edge: Edge::new(gate, identifier),
            flags: self.flags,
            signals,
        })
    }
}

impl Service {
    /// Follows the policy until a signal says to stop. `vet` has the last word on each new one.
    pub(super) async fn follow_policy(
        &mut self,
        vet: impl Fn(&Policy, &Identifier) -> Result<(), String>,
    ) {
        let gate = self.edge.gate();
        let mut watch = policy::watch(&gate.policy());
        loop {
            let loaded = tokio::select! {
                loaded = watch.changed() => loaded,
                _ = self.signals.hang_up.recv() => {
                    watch.force();
                    continue;
                }
                _ = self.signals.terminate.recv() => return,
                _ = self.signals.interrupt.recv() => return,
            };
            let vetted = loaded
                .map_err(|error| error.to_string())
                .and_then(|policy| {
                    let identifier = Identifier::new(
                        &policy.callers,
                        self.flags.clone(),
                        Some(&self.edge.identifier()),
                    );
                    let identifier = identifier.map_err(|error| error.to_string())?;
                    vet(&policy, &identifier).map(|()| (policy, identifier))
                });
            match vetted {
                Ok((policy, identifier)) => {
                    self.edge.set_identifier(identifier);
                    gate.reload(policy);
                }
                Err(cause) => gate.reload_failed(&cause),
            }
        }
    }

    /// Lets calls in flight finish. A second interrupt does not wait for them.
    pub(super) async fn stop(&mut self) -> Outcome {
        self.edge.abandon_rounds();
        tokio::select! {
            stopped = self.edge.gate().shut_down() => Ok(stopped?),
            _ = self.signals.interrupt.recv() => Err(Exit::Failed("interrupted with calls in flight".into())),
        }
    }
}
