//! Pipes that carry a message a line.

use std::io;

use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;

use crate::wire::{Json, frame};

/// Writes whatever has queued up in one system call, until the queue or the pipe closes.
pub async fn write_lines(
    mut pipe: impl AsyncWrite + Unpin,
    mut queue: mpsc::Receiver<Json>,
) -> io::Result<()> {
    let mut messages = Vec::new();
    while queue.recv_many(&mut messages, 64).await > 0 {
        let mut text = Vec::new();
        messages
            .drain(..)
            .for_each(|message| frame::push_line(&mut text, &message));
        pipe.write_all(&text).await?;
        pipe.flush().await?;
    }
    Ok(())
}
