//! `postern run`.

use std::net::SocketAddr;
use std::path::PathBuf;

use tokio::net::TcpListener;

use super::Serving;
use crate::agent::http::Listener;
use crate::cli::{Exit, Outcome, Places};
use crate::identity::Identifier;
use crate::operator;
use crate::policy::Policy;
use crate::system::tls::Acceptor;

#[derive(clap::Args)]
pub struct Args {
    /// Where to serve agents. Beyond loopback, the policy needs `callers:`
    #[arg(long, env = "POSTERN_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:7411", value_parser = address)]
    listen: SocketAddr,
    /// Where to serve the console, the API and metrics, or `off` [default: 127.0.0.1:7412, if it is free]
    #[arg(long, env = "POSTERN_CONSOLE", value_name = "ADDR")]
    console: Option<operator::Address>,
    /// Serve TLS with this PEM certificate chain, which is read again when it rotates
    #[arg(
        long,
        env = "POSTERN_TLS_CERT",
        value_name = "FILE",
        requires = "tls_key"
    )]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(
        long,
        env = "POSTERN_TLS_KEY",
        value_name = "FILE",
        requires = "tls_cert"
    )]
    tls_key: Option<PathBuf>,
    /// A name that requests may carry in Host or Origin, besides loopback's
    #[arg(
        long,
        env = "POSTERN_ALLOW_HOST",
        value_name = "HOST",
        value_delimiter = ','
    )]
    allow_host: Vec<String>,
    #[command(flatten)]
    serving: Serving,
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    text.replacen("localhost:", "127.0.0.1:", 1)
        .parse()
        .map_err(|_| "expected an address and a port, such as 127.0.0.1:7411")
}

pub async fn run(args: Args, places: &Places) -> Outcome {
    let Args {
        listen,
        console,
        tls_cert,
        tls_key,
        allow_host,
        serving,
    } = args;
    let policy = serving.load(places)?;
    let tls = tls_cert
        .zip(tls_key)
        .map(|(cert, key)| Acceptor::new(&cert, &key))
        .transpose()
        .map_err(Exit::usage)?;
    let vet = |policy: &Policy, identifier: &Identifier| {
        if !listen.ip().is_loopback() && policy.callers.is_empty() {
            return Err(format!(
                "{listen} is beyond loopback, so the policy needs `callers:` to say who may connect"
            ));
        }
        match &tls {
            Some(tls) => tls
                .trust_clients(identifier.client_cas().to_vec())
                .map_err(|error| error.to_string()),
            None if identifier.client_cas().is_empty() => Ok(()),
            None => Err("`callers.certificates` needs --tls-cert and --tls-key".to_owned()),
        }
    };
    vet(
        &policy,
        &Identifier::new(&policy.callers, serving.flags.clone(), None).map_err(Exit::usage)?,
    )
    .map_err(Exit::Usage)?;
    let socket = TcpListener::bind(listen)
        .await
        .map_err(|error| Exit::Failed(format!("cannot listen on {listen}: {error}")))?;

    let console = operator::bind(console).await?;

    let state = places.state_folder()?;
    let mut service = serving.start(policy, &state, None).await?;
    if let Some(socket) = console {
        let gate = service.edge.gate();
        let listener = operator::Listener {
            state,
            home: operator::Home::Gate(gate.clone()),
            tls: tls.clone(),
            hosts: allow_host.clone(),
        };
        let (_, serving) = listener.start(socket)?;
        gate.spawn(gate.draining().clone().run_until_cancelled_owned(serving));
    }
    let scheme = if tls.is_some() { "https" } else { "http" };
    tracing::info!("listening on {scheme}://{}", socket.local_addr()?);
    let listener = Listener {
        edge: service.edge.clone(),
        tls: tls.clone(),
        hosts: allow_host,
    };
    service.edge.gate().spawn(listener.serve(socket));
    service.follow_policy(vet).await;
    service.stop().await
}
