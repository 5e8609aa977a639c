//! Postern's log: stderr, one line an event, readable on a terminal and JSON elsewhere.

use std::fmt::{Debug, Write as _};
use std::io::{self, IsTerminal, Write as _};
use std::time::SystemTime;

use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
pub use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use crate::redact::Redact;

/// Starts logging at `level`. Later calls do nothing.
pub fn init(level: LevelFilter, logs_outages: bool) {
    let format = match io::stderr().is_terminal() {
        true => Format::Readable,
        false => Format::Json,
    };
    // Dependencies log headers and statements in forms that the redactor cannot know.
    let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    let ours = ours.with_target(
        OUTAGES,
        if logs_outages {
            level
        } else {
            LevelFilter::OFF
        },
    );
    let subscriber = tracing_subscriber::registry().with(ours).with(format);
    if tracing::subscriber::set_global_default(subscriber).is_ok() {
        // A panic's message may quote the text that caused it.
        std::panic::set_hook(Box::new(move |panic| {
            let mut fields = Fields::default();
            fields.text("message", panic.to_string());
            format.write(Level::ERROR, fields);
        }));
    }
}

/// The target for a server that cannot be reached, which some commands report themselves.
pub const OUTAGES: &str = "postern::outages";

/// Writes JSON documents that are already redacted, a line each, whatever the level and format.
pub fn documents(name: &str, documents: &[String]) -> io::Result<()> {
    let time = humantime::format_rfc3339_millis(SystemTime::now());
    let head = format!(r#"{{"time":"{time}","level":"info","message":"{name}","{name}":"#);
    documents.iter().try_for_each(|document| {
        let line = format!("{head}{}}}\n", inert(document));
        io::stderr().write_all(line.as_bytes())
    })
}

#[derive(Clone, Copy)]
enum Format {
    Readable,
    Json,
}

impl<S: Subscriber> Layer<S> for Format {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        self.write(*event.metadata().level(), fields);
    }
}

impl Format {
    fn write(self, level: Level, fields: Fields) {
        let line = self.line(SystemTime::now(), level, fields);
        // There is nowhere left to report that stderr is closed.
        let _ = io::stderr().write_all(line.as_bytes());
    }

    fn line(self, time: SystemTime, level: Level, Fields(mut fields): Fields) -> String {
        let time = humantime::format_rfc3339_millis(time).to_string();
        let line = match self {
            Self::Json => {
                let level = level.as_str().to_lowercase();
                let head = [("time".into(), time.into()), ("level".into(), level.into())];
                Value::Object(head.into_iter().chain(fields).collect()).to_string()
            }
            Self::Readable => {
                let message = fields.shift_remove("message").unwrap_or_default();
                let mut line = format!("{time} {level:5} {}", message.as_str().unwrap_or_default());
                for (name, value) in fields {
                    let _ = write!(line, " {name}={value}");
                }
                line
            }
        };
        inert(&line) + "\n"
    }
}

/// Escapes, as JSON does, whatever could start a line, command a terminal or reorder text.
fn inert(text: &str) -> String {
    let mut inert = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\n' => inert.push_str("\\n"),
            '\0'..' '
            | '\u{7f}'..='\u{9f}'
            | '\u{61c}'
            | '\u{200e}'..='\u{200f}'
            | '\u{2028}'..='\u{202e}'
            | '\u{2066}'..='\u{2069}' => {
                let _ = write!(inert, "\\u{:04x}", u32::from(character));
            }
            _ => inert.push(character),
        }
    }
    inert
}

/// An event's fields, redacted before any escaping of ours.
#[derive(Default)]
struct Fields(Map<String, Value>);

impl Fields {
    fn text(&mut self, name: &str, text: String) {
        self.0
            .insert(name.into(), text.redact().into_inner().into());
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.text(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.text(field.name(), value.to_owned());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.0.insert(field.name().into(), value.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(format: Format) -> String {
        crate::redact::learn("logged", "a-logged-secret");
        let mut fields = Fields::default();
        fields.text("message", "a-logged-secret\n\u{1b}[2J\u{9b}\u{202e}".into());
        fields.text("server", "files".into());
        format.line(SystemTime::UNIX_EPOCH, Level::WARN, fields)
    }

    #[test]
    fn a_line_is_redacted_and_inert_in_both_formats() {
        let (time, message) = (
            "1970-01-01T00:00:00.000Z",
            r"[REDACTED:postern:logged]\n\u001b[2J\u009b\u202e",
        );
        assert_eq!(
            line(Format::Readable),
            format!("{time} WARN  {message} server=\"files\"\n")
        );
        assert_eq!(
            line(Format::Json).trim_end(),
            format!(r#"{{"time":"{time}","level":"warn","message":"{message}","server":"files"}}"#)
        );
    }
}
