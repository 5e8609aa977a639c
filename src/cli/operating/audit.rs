//! `postern audit`.

use std::time::SystemTime;

use super::{Exit, Outcome, excerpt};
use crate::cli::output::{self, Format};
use crate::ledger::{Entry, Filter, Kind, Operator, Time};
use crate::policy::Mode;
use crate::wire::Json;

#[derive(clap::Args)]
pub(in crate::cli) struct Audit {
    #[command(subcommand)]
    action: Option<Action>,
    /// Only events of this kind
    #[arg(long, ignore_case = true)]
    kind: Option<Kind>,
    /// Only this caller's
    #[arg(long)]
    caller: Option<String>,
    /// Only this run's
    #[arg(long)]
    run: Option<String>,
    /// Only those about this server
    #[arg(long)]
    server: Option<String>,
    /// Only those about this tool, by the server's own name for it
    #[arg(long)]
    tool: Option<String>,
    /// Only calls that were decided so: allow, require_approval or deny
    #[arg(long, value_parser = mode)]
    mode: Option<Mode>,
    /// Only what this person did
    #[arg(long)]
    reviewer: Option<String>,
    /// Only those about this proposal
    #[arg(long, value_name = "ID")]
    proposal: Option<String>,
    /// From this time: 2026-07-28T09:00:00Z, a date in UTC, or how long ago, such as 2h
    #[arg(long, value_name = "TIME", value_parser = time)]
    since: Option<Time>,
    /// Up to this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    until: Option<Time>,
    /// Only those after the event with this number
    #[arg(
        long,
        value_name = "SEQ",
        default_value_t = 0,
        hide_default_value = true
    )]
    after: i64,
    /// Only the latest N
    #[arg(long, value_name = "N")]
    limit: Option<u64>,
    #[command(flatten)]
    format: Format,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Check that no event was changed, removed or moved
    Verify(Format),
}

impl Audit {
    pub async fn run(self, ledger: &Operator) -> Outcome {
        if let Some(Action::Verify(format)) = self.action {
            return verify(ledger, format).await;
        }
        let proposal = match &self.proposal {
            Some(prefix) => Some(ledger.proposal(prefix).await?.id),
            None => None,
        };
        let Self {
            kind,
            caller,
            run,
            server,
            tool,
            mode,
            reviewer,
            since,
            until,
            after,
            ..
        } = self;
        let newest_first = false;
        let mut filter = Filter {
            kind,
            caller,
            run,
            server,
            tool,
            mode,
            reviewer,
            proposal,
            since,
            until,
            after,
            before: None,
            newest_first,
        };
        if let Some(limit) = self.limit {
            filter.after = before_the_latest(limit, ledger, &filter).await?;
        }

        let headings = [
            "seq", "time", "kind", "who", "run", "what", "outcome", "detail",
        ];
        let mut listing = self.format.listing(headings);
        let mut entries = ledger.events(filter).await?;
        for _ in 0..self.limit.unwrap_or(u64::MAX) {
            match entries.next().await? {
                Some(entry) if !output::reader_left() => {
                    listing.push(|| Ok(&entry.json), || row(&entry))?
                }
                _ => break,
            }
        }
        listing.finish()
    }
}

/// The number of the event that the latest `count` matches follow.
async fn before_the_latest(count: u64, ledger: &Operator, filter: &Filter) -> Result<i64, Exit> {
    let mut entries = ledger
        .events(Filter {
            newest_first: true,
            ..filter.clone()
        })
        .await?;
    let mut after = filter.after;
    for _ in 0..count {
        let Some(entry) = entries.next().await? else {
            break;
        };
        after = entry.seq - 1;
    }
    Ok(after)
}

async fn verify(ledger: &Operator, format: Format) -> Outcome {
    let verified = ledger.verify().await?;
    if format.json {
        return output::json(&serde_json::to_string(&verified)?);
    }
    let (events, chains) = (verified.events, verified.chains);
    output::line(format!(
        "The record is intact. Events: {events}; chains: {chains}."
    ))
}

fn row(entry: &Entry) -> [String; 8] {
    let event = Json::parse_lenient(entry.json.clone()).unwrap_or(Json::NULL);
    let members: Vec<_> = event
        .members()
        .filter(|(_, value)| !value.is_null())
        .collect();
    let member = |key: &str| {
        members
            .iter()
            .find(|(name, _)| name == key)
            .map(|(_, value)| value)
    };
    let text = |key: &&str| member(key).map(plain);
    let first = |keys: &[&str]| keys.iter().find_map(text).unwrap_or_default();
    let all = |keys: &[&str], between| Vec::from_iter(keys.iter().filter_map(text)).join(between);
    let more = |key| {
        member("detail")
            .and_then(|detail| detail.get(key))
            .as_ref()
            .map_or(String::new(), plain)
    };

    let (time, kind) = (first(&["time"]), first(&["kind"]));
    let detail = match kind.as_str() {
        "policy" => format!("version {:.12}  {}", first(&["policy"]), first(&["reason"])),
        "pin" => format!("digest {:.12}  {}", more("digest"), more("tools")),
        "proposal" => all(&["proposal", "reason"], "  "),
        "grant" => format!("{}  {}", first(&["grant"]), more("tools")),
        "block" => format!("{} on {}", more("block"), more("environment")),
        "stop" => format!("{}  {}", more("stop"), first(&["reason"])),
        "run" => more("labels"),
        "step" => first(&["step"]),
        _ => first(&["arguments", "reason"]),
    };
    [
        entry.seq.to_string(),
        time.split_once('.')
            .map_or(String::new(), |(seconds, _)| format!("{seconds}Z")),
        kind,
        first(&["reviewer", "caller"]),
        first(&["run"]),
        excerpt(&all(&["server", "tool", "method"], "/")),
        all(&["mode", "outcome"], ", "),
        excerpt(detail.trim_end()),
    ]
}

/// A value without its quotes or brackets.
fn plain(value: &Json) -> String {
    let text = |value: Json| {
        value
            .as_str()
            .unwrap_or(value.as_text().into())
            .into_owned()
    };
    match value.is_array() {
        true => Vec::from_iter(value.elements().map(text)).join(", "),
        false => text(value.clone()),
    }
}

fn mode(word: &str) -> Result<Mode, &'static str> {
    Mode::parse(&word.to_ascii_lowercase()).ok_or("expected allow, require_approval or deny")
}

fn time(text: &str) -> Result<Time, &'static str> {
    if let Ok(ago) = humantime::parse_duration(text) {
        return Ok(Time::now() - ago);
    }
    let moment = chrono::DateTime::parse_from_rfc3339(text)
        .or_else(|_| chrono::DateTime::parse_from_rfc3339(&format!("{text}T00:00:00Z")))
        .map_err(
            |_| "expected a time such as 2026-07-28T09:00:00Z, a date, or a span such as 2h",
        )?;
    Ok(SystemTime::from(moment).into())
}
