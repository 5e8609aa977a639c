//! A proposal's preview, in a terminal.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{Exit, Outcome};
use crate::cli::output;
use crate::ledger::{Operator, Preview, Proposal, Status};

/// How long a command waits for a read that is in flight.
const PATIENCE: Duration = Duration::from_secs(5);

/// A proposal with its preview.
pub(super) async fn settled(
    ledger: &Operator,
    id: &str,
) -> Result<(Proposal, Option<Preview>), Exit> {
    let give_up = Instant::now() + PATIENCE;
    loop {
        let proposal = ledger.proposal(id).await?;
        let preview = ledger.preview(&proposal).await?;
        let is_coming = proposal.state.status == Status::Pending
            && preview.as_ref().is_some_and(Preview::is_reading)
            && Instant::now() < give_up;
        if is_coming {
            sleep(Duration::from_millis(50)).await;
        } else if preview.is_none() || ledger.proposal(id).await?.digest == proposal.digest {
            return Ok((proposal, preview));
        }
    }
}

/// Each line has a bar before it, so that none can pass for one of Postern's own.
pub(super) fn print(preview: &Preview) -> Outcome {
    for section in preview.sections() {
        output::line("")?;
        output::line(&section.title)?;
        let lines = section.text.split_terminator('\n');
        output::text(lines.map(|line| format!("│ {line}\n")).collect::<String>())?;
    }
    Ok(())
}
