//! Drains a child's stderr into the log, so that a full pipe never stalls the child.

use std::time::Duration;

use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStderr;
use tokio::sync::watch;

use crate::redact::Redact;

/// Far more is read than shown, since a secret that was cut in two would not be recognised.
const READ: u64 = 128 * 1024;
const SHOWN: usize = 2000;
/// How long an exit waits for the pipe's end, which a grandchild may be holding back.
const LAST_WORDS: Duration = Duration::from_millis(100);

pub(super) struct Stderr(watch::Receiver<Option<String>>);

impl Stderr {
    pub fn drain(server: &str, pipe: ChildStderr) -> Self {
        let (last, receiver) = watch::channel(None);
        let server = server.to_owned();
        tokio::spawn(async move {
            let mut pipe = BufReader::new(pipe);
            let mut starts_line = true;
            loop {
                let mut part = Vec::new();
                let Ok(1..) = (&mut pipe).take(READ).read_until(b'\n', &mut part).await else {
                    return;
                };
                if starts_line && !part.trim_ascii().is_empty() {
                    let line = shortened(part.trim_ascii_end());
                    tracing::info!(server, stream = "stderr", "{line}");
                    last.send_replace(Some(line));
                }
                starts_line = part.ends_with(b"\n");
                // Lines that are already buffered would otherwise never yield to calls.
                tokio::task::coop::consume_budget().await;
            }
        });
        Self(receiver)
    }

    pub async fn last_line(mut self) -> Option<String> {
        let ended = async { while self.0.changed().await.is_ok() {} };
        let _ = tokio::time::timeout(LAST_WORDS, ended).await;
        self.0.borrow().clone()
    }
}

fn shortened(line: &[u8]) -> String {
    let line = String::from_utf8_lossy(line).into_owned();
    let mut line = line.redact().into_inner();
    if line.len() > SHOWN {
        line.truncate(line.floor_char_boundary(SHOWN));
        line.push('…');
    }
    line
}
