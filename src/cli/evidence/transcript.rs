//! `postern transcript`.

use serde_json::value::RawValue;

use crate::cli::operating::Api;
use crate::cli::output::{self, Format, JsonArray};
use crate::cli::{Outcome, Places};
use crate::operator::evidence::Event;

#[derive(clap::Args)]
pub(in crate::cli) struct Transcript {
    /// The run's id, as `postern runs` shows it
    run: String,
    #[command(flatten)]
    format: Format,
}

impl Transcript {
    pub async fn run(self, places: &Places) -> Outcome {
        let client = Api::open(places).await?.client();
        let run = crate::operator::segment(&self.run);
        let (mut after, mut array) = (0, JsonArray::default());
        while !output::reader_left() {
            let path = format!("/runs/{run}/transcript?after={after}");
            let page: Vec<Box<RawValue>> = client.get(&path).await?;
            for json in &page {
                match self.format.json {
                    true => array.push(json.get())?,
                    false => print(&Event::parse(json.get()))?,
                }
            }
            match page.last().and_then(|json| Event::seq_of(json.get())) {
                Some(last) if last > after => after = last,
                _ => break,
            }
        }
        match self.format.json {
            true => array.finish(),
            false => Ok(()),
        }
    }
}

/// Only an event's first line begins at the margin, so no text in it can pass for another event.
fn print(event: &Event) -> Outcome {
    let heading = [
        Some(format!("#{}", event.seq)),
        event.time.map(|time| time.to_string()),
        Some(event.kind.clone()),
        Some(event.what()),
        Some(event.verdict()),
        event.reviewer.as_ref().map(|name| format!("by {name}")),
        event.took(),
        event
            .policy
            .as_ref()
            .map(|version| format!("policy {version}")),
    ];
    let heading = heading
        .into_iter()
        .flatten()
        .filter(|part| !part.is_empty());
    output::line(Vec::from_iter(heading).join("  "))?;

    let mut blocks = event.bodies();
    let said = match event.arguments {
        Some(_) => event.reason.clone().unwrap_or_default(),
        None => format!("{}  {}", event.gist(), event.fault().unwrap_or_default()),
    };
    let said = said.trim();
    if !said.is_empty() {
        output::line(format!("  {said}"))?;
    }
    let files = event.review.iter().flat_map(|review| &review.files);
    blocks.extend(files.map(|file| (format!("file {}", file.path), file.diff.clone())));
    for (name, text) in blocks {
        output::line(format!("  {name}:"))?;
        output::text(format!(
            "    {}",
            text.trim_end_matches('\n').replace('\n', "\n    ")
        ))?;
    }
    output::line("")
}
