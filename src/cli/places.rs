//! Where the policy and the state are.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use etcetera::BaseStrategy;

use url::Url;

use super::Exit;
use crate::policy::callers::TrustedUrl;
use crate::policy::{LoadError, Policy, Source};

/// The defaults are the user's own folders, never the working directory, where an agent can write.
#[derive(clap::Args)]
pub(super) struct Places {
    /// The policy file [default: ~/.config/postern/policy.yaml]
    #[arg(
        short,
        long,
        global = true,
        env = "POSTERN_CONFIG",
        value_name = "FILE"
    )]
    pub config: Option<PathBuf>,
    /// The folder for proposals and the record [default: ~/.local/state/postern]
    #[arg(long, global = true, env = "POSTERN_STATE", value_name = "DIR")]
    pub state: Option<PathBuf>,
    /// Operate the Postern whose console is at this address, instead of the state folder
    #[arg(long, global = true, env = "POSTERN_HUB", value_name = "URL", value_parser = |url: &str| TrustedUrl::try_from(url.to_owned()))]
    pub hub: Option<TrustedUrl>,
    /// The API token for --hub. The variable keeps it out of the list of processes
    #[arg(long, global = true, env = "POSTERN_TOKEN", hide_env_values = true)]
    pub token: Option<String>,
    /// The PEM file of a private CA that signed the hub's certificate
    #[arg(long, global = true, env = "POSTERN_HUB_CA", value_name = "FILE")]
    pub hub_ca: Option<PathBuf>,
}

/// One server in place of a policy file: all that it offers, under the default modes.
#[derive(clap::Args, Default)]
pub(super) struct SourceArgs {
    /// Stand before this one remote server, with no policy file
    #[arg(
        long,
        env = "POSTERN_URL",
        value_name = "URL",
        conflicts_with = "server_command"
    )]
    url: Option<Url>,
    /// Stand before this one local server, with no policy file
    #[arg(last = true, value_name = "COMMAND")]
    server_command: Vec<String>,
}

impl SourceArgs {
    pub fn is_empty(&self) -> bool {
        self.url.is_none() && self.server_command.is_empty()
    }
}

impl Places {
    pub fn load(&self, args: &SourceArgs) -> Result<Policy, Exit> {
        let source = match (&args.url, &args.server_command[..]) {
            (None, []) => Source::File(self.policy_file()?),
            // Ignoring the file would serve more than its author meant to allow.
            _ if self.config.is_some() => {
                return Err(Exit::usage("give a policy file or one server, not both"));
            }
            (Some(url), _) => Source::Url(url.clone()),
            (None, argv) => Source::Command {
                argv: argv.to_vec(),
                cwd: std::env::current_dir()?,
            },
        };
        load(&source, &self.state_folder()?)
    }

    pub fn not_at_a_hub() -> Exit {
        Exit::usage("this command works on this machine's files, not with --hub or POSTERN_HUB")
    }

    pub fn policy_file(&self) -> Result<PathBuf, Exit> {
        let path = match &self.config {
            Some(path) => path.clone(),
            None => user_folders()?.config_dir().join("postern/policy.yaml"),
        };
        std::path::absolute(path).map_err(Exit::usage)
    }

    /// Refused with `--hub`, so that no command acts here when it was told to act there.
    pub fn state_folder(&self) -> Result<PathBuf, Exit> {
        if self.hub.is_some() {
            return Err(Self::not_at_a_hub());
        }
        let path = match &self.state {
            Some(path) => path.clone(),
            None => {
                let user = user_folders()?;
                user.state_dir().unwrap_or(user.data_dir()).join("postern")
            }
        };
        std::path::absolute(path).map_err(Exit::usage)
    }
}

/// Tells someone who has no policy yet how to get one.
pub(super) fn load(source: &Source, state: &Path) -> Result<Policy, Exit> {
    Policy::load(source, state).map_err(|error| match (&error, source) {
        (LoadError::Unreadable { path, cause }, Source::File(file))
            if cause.kind() == ErrorKind::NotFound && path == file =>
        {
            Exit::usage(format_args!(
                "{error}\nWrite a policy with `postern add NAME -- COMMAND…`, or name one with -c.\n\
                 `run`, `stdio` and `tools` also work with none: end them with `-- COMMAND…`."
            ))
        }
        _ => Exit::usage(error),
    })
}

fn user_folders() -> Result<impl BaseStrategy, Exit> {
    etcetera::choose_base_strategy()
        .map_err(|_| Exit::usage("this user has no home folder; pass --config and --state"))
}
