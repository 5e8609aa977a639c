//! Serves one client on standard input and output.

use std::io;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};
use tokio::task::JoinHandle;

use super::session::Session;
use super::{Edge, duplex};
use crate::gate::Endpoint;
use crate::policy::Caller;
use crate::system::pipe;
use crate::wire::{Frame, Json, Lines, Malformed};

pub struct Connection {
    edge: Arc<Edge>,
    session: Arc<Session>,
    writer: JoinHandle<io::Result<()>>,
}

impl Connection {
    pub fn open(
        edge: &Arc<Edge>,
        caller: Arc<Caller>,
        endpoint: Endpoint,
        output: impl AsyncWrite + Unpin + Send + 'static,
    ) -> Self {
        let (outbox, queue) = duplex::outbox();
        let session = Session::new(caller, endpoint, Some(outbox));
        Self {
            edge: edge.clone(),
            session,
            writer: tokio::spawn(pipe::write_lines(output, queue)),
        }
    }

    /// Reads until the input ends.
    pub async fn serve(&self, mut input: impl AsyncRead + Unpin) -> io::Result<()> {
        let mut lines = Lines::default();
        loop {
            let ended = input.read_buf(lines.buffer()).await? == 0;
            if ended {
                lines.finish();
            }
            for line in &mut lines {
                let line = line.map_err(|error| Malformed::new(Json::NULL, error.to_string()));
                self.edge
                    .receive(&self.session, line.and_then(Frame::from_agent));
            }
            if ended {
                return Ok(());
            }
        }
    }

    /// Writes out the answers that are still queued.
    pub async fn close(self) {
        self.session.ended.cancel();
        drop(self.session);
        let _ = tokio::time::timeout(std::time::Duration::from_secs(2), self.writer).await;
    }
}
