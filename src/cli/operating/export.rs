//! `postern export`.

mod patch;

use std::io::IsTerminal;
use std::path::PathBuf;

use super::{Api, Exit, Outcome, Reviewer};
use crate::cli::output;
use crate::ledger::{Preview, Status};
use crate::operator::operations::queue::Shown;
use crate::operator::segment;
use crate::policy::Axis;
use crate::policy::inspect::Arguments;
use crate::wire::Json;

#[derive(clap::Args)]
pub(in crate::cli) struct Export {
    /// The proposal's id, or the start of it
    id: String,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The checkout that a patch is made against
    #[arg(long, value_name = "DIR", default_value = ".")]
    root: PathBuf,
    #[command(flatten)]
    reviewer: Reviewer,
}

impl Export {
    pub async fn run(self, api: &Api<'_>) -> Outcome {
        let client = api.acting(&self.reviewer);
        let proposal: Shown = client
            .get(&format!("/proposals/{}", segment(&self.id)))
            .await?;
        let change = match sql(&proposal) {
            Some(script) => script,
            None => {
                let path = format!("/proposals/{}/preview", proposal.id);
                let preview: Option<Preview> = client.get(&path).await?;
                match preview.and_then(|preview| patch::shown(&preview, &self.root)) {
                    Some(patch) => patch?,
                    None => patch::of(&proposal.arguments, &self.root)?,
                }
            }
        };
        // Closed first, so that nobody can also run it. If writing fails it can be exported again.
        if proposal.status != Status::Exported {
            let path = format!("/proposals/{}/export", proposal.id);
            client.post::<Shown>(&path, &()).await?;
        }
        match &self.output {
            Some(file) => std::fs::write(file, change).map_err(|cause| {
                Exit::Failed(format!(
                    "cannot write {}: {cause}; export it again",
                    file.display()
                ))
            })?,
            None if std::io::stdout().is_terminal() => output::text(change)?,
            None => output::write(&change)?,
        }
        output::remark(format!(
            "Exported {}; Postern will not run it.",
            proposal.id
        ));
        Ok(())
    }
}

/// The call's SQL as a script, if it has any.
fn sql(proposal: &Shown) -> Option<String> {
    let changes_schema = proposal.axes.contains(&Axis::DatabaseSchema);
    let usual = Arguments::usual(if changes_schema {
        "sql"
    } else {
        &proposal.tool
    });
    let names = usual.sql.iter().map(String::as_str);
    let mut names = names.chain(["sql_statements", "sqlStatements"]);
    script(&names.find_map(|name| proposal.arguments.get(name))?)
}

fn script(statements: &Json) -> Option<String> {
    if let Some(text) = statements.as_str() {
        return Some(format!("{}\n", text.trim_end()));
    }
    // On a line of its own, a semicolon cannot be taken for part of a comment.
    let ended = |statement: Json| Some(format!("{}\n;\n", statement.as_str()?.trim_end()));
    statements
        .is_array()
        .then(|| statements.elements().map(ended).collect())?
}
