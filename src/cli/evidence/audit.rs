//! `postern audit`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use http_body_util::BodyExt;
use serde::de::IgnoredAny;

use super::integrity::Action;
use super::progress_bar;
use crate::cli::operating::{Api, excerpt};
use crate::cli::output::{self, Format, Listing};
use crate::cli::{Exit, Outcome, Places};
use crate::ledger::{Archive, Filter};
use crate::operator::evidence::{CSV_HEADER, Event, LAST_SEQ, Selection};
use crate::operator::{Client, segment};

const HEADINGS: [&str; 8] = [
    "seq", "time", "kind", "who", "run", "what", "outcome", "detail",
];
const FOLLOW_EVERY: Duration = Duration::from_millis(500);
/// How much of the past `--follow` begins with, unless it is told.
const RECENT: u64 = 10;

#[derive(clap::Args)]
pub(in crate::cli) struct Audit {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    selection: Selection,
    /// Keep printing events as they come
    #[arg(short, long, conflicts_with_all = ["until", "before"])]
    follow: bool,
    /// Read these archives instead of the state folder
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with_all = ["follow", "limit"])]
    archive: Vec<PathBuf>,
    #[command(flatten)]
    format: Format,
    /// Print JSON Lines
    #[arg(long)]
    jsonl: bool,
    /// Print CSV that is safe to open in a spreadsheet
    #[arg(long, conflicts_with = "jsonl")]
    csv: bool,
}

enum Printer {
    Listing(Listing<8>),
    /// Turns an event into a line. Unlike a listing, it has no end to wait for.
    Lines(fn(&str) -> String),
}

impl Audit {
    pub async fn run(mut self, places: &Places) -> Outcome {
        if let Some(action) = self.action {
            return action.run(places).await;
        }
        let filter = self.selection.filter().map_err(Exit::usage)?;
        let mut printer = self.printer()?;
        for archive in Archive::open_all(&self.archive)? {
            for entry in archive?.entries(filter.clone()) {
                printer.print(&entry?.json)?;
                if output::reader_left() {
                    return Ok(());
                }
            }
        }
        if self.archive.is_empty() {
            let (client, selection) = (Api::open(places).await?.client(), &mut self.selection);
            if self.follow && selection.after.is_none() && selection.since.is_none() {
                selection.limit.get_or_insert(RECENT);
            }
            // A bar would be torn by the events on the same terminal.
            let bar =
                (!self.follow && !io::stdout().is_terminal()).then(|| progress_bar("Reading"));
            let progress = |done, all| bar.iter().for_each(|bar| bar(done, all));
            loop {
                let (last, found) = export(&client, selection, &mut printer, progress).await?;
                if !found && !self.follow {
                    remark_on_unknown_name(&client, &filter).await?;
                }
                if !self.follow || output::reader_left() {
                    break;
                }
                (selection.after, selection.limit) = (selection.after.max(Some(last)), None);
                tokio::time::sleep(FOLLOW_EVERY).await;
            }
        }
        match printer {
            Printer::Listing(listing) => listing.finish(),
            Printer::Lines(_) => Ok(()),
        }
    }

    fn printer(&self) -> Result<Printer, Exit> {
        Ok(if self.csv {
            output::write(CSV_HEADER)?;
            Printer::Lines(|json| Event::parse(json).csv())
        } else if self.jsonl || (self.follow && self.format.json) {
            Printer::Lines(|json| format!("{}\n", output::visible(json)))
        } else if self.follow {
            Printer::Lines(|json| format!("{}\n", output::visible(&row(json).join("  "))))
        } else {
            Printer::Listing(self.format.listing(HEADINGS))
        })
    }
}

/// Prints the events that match, and returns the `seq` of the record's last and whether any did.
async fn export(
    client: &Client,
    selection: &Selection,
    printer: &mut Printer,
    progress: impl Fn(u64, u64),
) -> Result<(i64, bool), Exit> {
    let mut answer = client
        .stream(&format!("/events/export?{}", selection.query()))
        .await?;
    let last = answer.headers().get(LAST_SEQ);
    let last = last.and_then(|last| last.to_str().ok()?.parse::<i64>().ok());
    let last = last.ok_or_else(|| Exit::Failed("the answer is not Postern's record".into()))?;
    let (mut unread, mut found) = (Vec::new(), false);
    while !output::reader_left()
        && let Some(frame) = answer.frame().await
    {
        let Ok(data) = frame?.into_data() else {
            continue;
        };
        let whole = memchr::memrchr(b'\n', &data).map_or(0, |end| unread.len() + end + 1);
        unread.extend_from_slice(&data);
        let lines = str::from_utf8(&unread[..whole])?;
        printer.print(lines)?;
        found |= whole > 0;
        if let Some(seq) = Event::seq_of(lines) {
            progress(seq.unsigned_abs(), last.unsigned_abs());
        }
        unread.drain(..whole);
    }
    Ok((last, found))
}

/// A misspelt name must not pass for a clean record.
async fn remark_on_unknown_name(client: &Client, filter: &Filter) -> Outcome {
    for (key, name) in [("server", &filter.server), ("tool", &filter.tool)] {
        let Some(name) = name else { continue };
        let server = filter.server.iter().filter(|_| key == "tool");
        let server: String = server
            .map(|server| format!("&server={}", segment(server)))
            .collect();
        let path = format!("/events?limit=1&{key}={}{server}", segment(name));
        if client.get::<Vec<IgnoredAny>>(&path).await?.is_empty() {
            output::remark(format!("No event on record is about a {key} named {name}."));
            break;
        }
    }
    Ok(())
}

impl Printer {
    /// `events` has one on each line.
    fn print(&mut self, events: &str) -> Outcome {
        let mut events = events.lines();
        match self {
            Self::Listing(listing) => {
                events.try_for_each(|json| listing.push(|| Ok(json), || row(json)))
            }
            Self::Lines(line) => output::write(&events.map(*line).collect::<String>()),
        }
    }
}

fn row(json: &str) -> [String; 8] {
    let event = Event::parse(json);
    [
        event.seq.to_string(),
        event.time.map(|time| time.to_string()).unwrap_or_default(),
        event.kind.clone(),
        event.who().to_owned(),
        event.run.clone().unwrap_or_default(),
        excerpt(&event.what()),
        event.verdict(),
        match event.fault() {
            Some(fault) => format!("{fault}  {}", excerpt(&event.gist())),
            None => excerpt(&event.gist()),
        },
    ]
}
