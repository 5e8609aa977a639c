//! Commands that show what happened, and what could have.

mod attest;
mod audit;
mod integrity;
mod transcript;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::{Exit, Outcome, Places};
use crate::operator::Error;

#[derive(clap::Subcommand)]
pub(super) enum Command {
    /// Search, follow, export or verify the record
    Audit(Box<audit::Audit>),
    /// Show all that one run did, in order
    Transcript(transcript::Transcript),
    /// Report who can reach what, what was never used, and who may approve
    Attest(attest::Attest),
}

impl Command {
    pub(super) async fn run(self, places: &Places) -> Outcome {
        match self {
            Self::Audit(command) => command.run(places).await,
            Self::Transcript(command) => command.run(places).await,
            Self::Attest(command) => command.run(places).await,
        }
    }
}

/// A bad argument or policy is status 2, wherever it was found out.
fn exit(error: Error) -> Exit {
    match error {
        Error::Invalid(cause) => Exit::Usage(cause),
        other => other.into(),
    }
}

/// Shows on stderr, if that is a terminal, how much of a job is done. Dropping it clears it.
fn progress_bar(job: &'static str) -> impl Fn(u64, u64) + Send + Sync {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left");
    let bar = ProgressBar::no_length()
        .with_style(style.expect("the template is valid"))
        .with_message(job)
        .with_finish(ProgressFinish::AndClear);
    move |done, total| {
        bar.update(|state| {
            state.set_len(total);
            state.set_pos(done);
        })
    }
}
