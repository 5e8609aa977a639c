//! `postern probe`: the kubelet's HTTP probe cannot reach loopback, and the image has no curl.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use http::HeaderMap;

use crate::cli::{Exit, Outcome};
use crate::policy::ClientTls;
use crate::system::http::Client;

#[derive(clap::Args)]
pub(in crate::cli) struct Probe {
    #[arg(default_value = "/readyz", value_parser = ["/readyz", "/healthz"])]
    path: String,
    /// The address that `postern run` serves agents on, without TLS
    #[arg(
        long,
        env = "POSTERN_LISTEN",
        value_name = "ADDR",
        default_value = "127.0.0.1:7411"
    )]
    listen: SocketAddr,
}

impl Probe {
    pub async fn run(mut self) -> Outcome {
        if self.listen.ip().is_unspecified() {
            self.listen.set_ip(match self.listen {
                SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
                SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
            });
        }
        let url = format!("http://{}{}", self.listen, self.path);
        let client = Client::new(&ClientTls::default());
        match client.get(&url, HeaderMap::new()).await {
            Ok(answer) if answer.status().is_success() => Ok(()),
            Ok(answer) => Err(Exit::Failed(format!("{url} answered {}", answer.status()))),
            Err(cause) => Err(Exit::Failed(format!("{url}: {cause}"))),
        }
    }
}
