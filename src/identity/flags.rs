//! What the command line says of callers, and the caller that needs no proof.

use std::str::FromStr;
use std::sync::Arc;

use serde_json::json;

use super::{Refusal, name};
use crate::policy::Caller;
use crate::policy::callers::Loopback;

#[derive(Debug, Clone, Default, clap::Args)]
pub struct Flags {
    /// The profile of callers whose claims name none
    #[arg(long, env = "POSTERN_PROFILE", value_name = "NAME")]
    pub profile: Option<String>,
    /// The run of callers whose claims name none
    #[arg(long, env = "POSTERN_RUN", value_name = "ID")]
    pub run: Option<String>,
    /// The Kubernetes pod that loopback belongs to
    #[arg(
        long,
        env = "POSTERN_POD",
        value_name = "NAMESPACE/SERVICE_ACCOUNT/POD"
    )]
    pub pod: Option<Pod>,
}

#[derive(Debug, Clone)]
pub struct Pod {
    namespace: String,
    service_account: String,
    name: String,
}

impl FromStr for Pod {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts: Vec<_> = text.split('/').collect();
        match parts[..] {
            [namespace, service_account, name] if !parts.contains(&"") => Ok(Self {
                namespace: namespace.into(),
                service_account: service_account.into(),
                name: name.into(),
            }),
            _ => Err("expected NAMESPACE/SERVICE_ACCOUNT/POD"),
        }
    }
}

impl Flags {
    /// Fills in what the claims left open.
    pub(super) fn complete(&self, caller: Caller) -> Arc<Caller> {
        Arc::new(Caller {
            profile: caller.profile.or_else(|| given(&self.profile)),
            run: caller.run.or_else(|| given(&self.run)),
            ..caller
        })
    }

    pub(super) fn local(&self, loopback: Option<&Loopback>) -> Result<Arc<Caller>, Refusal> {
        let (name, claims) = match &self.pod {
            Some(pod) => (
                name::service_account(&pod.namespace, &pod.service_account),
                json!({"namespace": pod.namespace, "service_account": pod.service_account, "pod": pod.name}),
            ),
            None => ("local".to_owned(), json!({})),
        };
        let mut caller = match loopback {
            Some(loopback) => loopback.map.apply(name, &claims)?,
            None => Caller {
                name,
                ..Caller::default()
            },
        };
        if given(&self.run).is_none() {
            caller.run = caller.run.or_else(|| Some(self.pod.as_ref()?.name.clone()));
        }
        Ok(self.complete(caller))
    }
}

/// Kubernetes sets a variable to the empty string when its label is absent, as a Job's is on any
/// other pod.
fn given(flag: &Option<String>) -> Option<String> {
    flag.clone().filter(|value| !value.is_empty())
}
