//! A system notification. Its text is an argument of the program, never part of a script.

use std::path::Path;
use std::time::Duration;

use super::prose::{Prose, escape_entities};
use crate::system::process;

const IS_MAC: bool = cfg!(target_os = "macos");
const PATIENCE: Duration = Duration::from_secs(10);
const LINES: usize = 3;

pub(super) fn is_present() -> bool {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    IS_MAC || is_set("WAYLAND_DISPLAY") || is_set("DISPLAY")
}

/// It is tried once: a desktop without the program will not get it by waiting.
pub(super) async fn raise(prose: &Prose) {
    let (title, body) = (prose.headline.clone(), body(prose));
    let (program, options, body): (_, &[&str], _) = if IS_MAC {
        let script = "on run argv\n\
                      display notification (item 2 of argv) with title (item 1 of argv)\n\
                      end run";
        ("osascript", &["-e", script], body)
    } else {
        // notify-send expands backslash escapes, and the desktop then reads markup.
        let body = escape_entities(&body).replace('\\', r"\\");
        ("notify-send", &["--app-name=Postern", "--"], body)
    };
    let options = options.iter().map(|option| (*option).to_owned());
    let arguments: Vec<_> = options.chain([title, body]).collect();
    if let Err(cause) = process::run(program, &arguments, Path::new("/"), PATIENCE, 4096).await {
        let headline = &prose.headline;
        tracing::warn!("no desktop notification of \"{headline}\": `{program}` {cause}");
    }
}

fn body(prose: &Prose) -> String {
    let entries = &prose.entries;
    let shown = entries.iter().take(LINES);
    let mut lines: Vec<_> = shown.map(|entry| entry.sentence.clone()).collect();
    if entries.len() > LINES {
        lines.push(format!("and {} more", entries.len() - LINES));
    }
    let first = entries.first();
    lines.extend(first.map(|entry| entry.url.as_ref().unwrap_or(&entry.command).clone()));
    lines.join("\n")
}
