//! Runs a helper of the user's own, such as `gh auth token`, for what it prints.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::describe;
use super::group::Group;

/// Reads on from the program's name, and holds nothing that the program printed.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error("could not be run: {0}")]
    Io(#[from] io::Error),
    #[error("{0}")]
    Failed(String),
    #[error("did not finish within {}", humantime::format_duration(*.0))]
    TimedOut(Duration),
    #[error("printed more than {} KiB", .0 / 1024)]
    TooLong(usize),
}

/// Returns the program's stdout. It gets Postern's whole environment, and its stderr is discarded.
pub async fn run(
    program: &str,
    args: &[String],
    cwd: &Path,
    timeout: Duration,
    limit: usize,
) -> Result<Vec<u8>, RunError> {
    let mut command = Command::new(program);
    command.args(args).current_dir(cwd);
    command.stdin(Stdio::null()).stderr(Stdio::null());
    let (mut child, group) = Group::spawn(command.stdout(Stdio::piped()))?;
    let stdout = child.stdout.take().expect("stdout is piped");
    let finished = async {
        let mut output = Vec::new();
        if stdout
            .take(limit as u64 + 1)
            .read_to_end(&mut output)
            .await?
            > limit
        {
            return Err(RunError::TooLong(limit));
        }
        let status = child.wait().await?;
        // It may have started an agent that keeps its session.
        group.release();
        match status.success() {
            true => Ok(output),
            false => Err(RunError::Failed(describe(status))),
        }
    };
    let outcome = tokio::time::timeout(timeout, finished).await;
    outcome.unwrap_or(Err(RunError::TimedOut(timeout)))
}
