//! Where the policy and the state are.

use std::path::PathBuf;

use etcetera::BaseStrategy;

use super::Exit;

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
}

impl Places {
    pub fn policy_file(&self) -> Result<PathBuf, Exit> {
        let path = match &self.config {
            Some(path) => path.clone(),
            None => user_folders()?.config_dir().join("postern/policy.yaml"),
        };
        std::path::absolute(path).map_err(Exit::usage)
    }

    pub fn state_folder(&self) -> Result<PathBuf, Exit> {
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

fn user_folders() -> Result<impl BaseStrategy, Exit> {
    etcetera::choose_base_strategy()
        .map_err(|_| Exit::usage("this user has no home folder; pass --config and --state"))
}
