//! A proxy's stdin and stdout, shared by many requests in flight.

use std::collections::HashMap;
use std::process::{ChildStdin, ChildStdout};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::sync::oneshot;

use super::answered_id;
use crate::Result;

/// `None` once stdout has ended.
type Waiting = Arc<Mutex<Option<HashMap<u64, oneshot::Sender<Bytes>>>>>;

pub struct Pipe {
    stdin: tokio::sync::Mutex<tokio::process::ChildStdin>,
    waiting: Waiting,
}

impl Pipe {
    pub fn new(stdin: ChildStdin, stdout: ChildStdout) -> Result<Self> {
        let waiting = Waiting::new(Mutex::new(Some(HashMap::new())));
        let stdout = tokio::process::ChildStdout::from_std(stdout)?;
        let routes = waiting.clone();
        tokio::spawn(async move {
            if let Err(error) = route(stdout, &routes).await {
                eprintln!("reading the proxy's stdout: {error}");
            }
            routes.lock().take();
        });
        Ok(Self {
            stdin: tokio::process::ChildStdin::from_std(stdin)?.into(),
            waiting,
        })
    }

    pub async fn write(&self, message: String) -> Result {
        let line = message + "\n";
        Ok(self.stdin.lock().await.write_all(line.as_bytes()).await?)
    }

    pub async fn exchange(&self, id: u64, message: String) -> Result<Bytes> {
        let (sender, receiver) = oneshot::channel();
        if let Some(waiting) = &mut *self.waiting.lock() {
            waiting.insert(id, sender);
        } else {
            drop(sender);
        }
        self.write(message).await?;
        Ok(receiver.await.map_err(|_| "the proxy closed its stdout")?)
    }
}

async fn route(stdout: tokio::process::ChildStdout, waiting: &Waiting) -> Result {
    let mut lines = BufReader::with_capacity(1 << 16, stdout).split(b'\n');
    while let Some(line) = lines.next_segment().await? {
        if let Some(id) = answered_id(&line)? {
            let sender = waiting.lock().as_mut().and_then(|all| all.remove(&id));
            let _ = sender.ok_or("an answer to no request")?.send(line.into());
        }
    }
    Ok(())
}
