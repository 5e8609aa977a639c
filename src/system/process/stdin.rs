//! A child's stdin, which stopping the child can close while someone else writes to it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use parking_lot::Mutex;
use tokio::io::AsyncWrite;
use tokio::process::ChildStdin;

/// Dropping it closes the pipe.
pub struct Stdin(Arc<Mutex<Pipe>>);

struct Pipe {
    open: Option<ChildStdin>,
    blocked_writer: Option<Waker>,
}

impl Stdin {
    pub(super) fn new(stdin: ChildStdin) -> Self {
        Self(Arc::new(Mutex::new(Pipe {
            open: Some(stdin),
            blocked_writer: None,
        })))
    }

    pub(super) fn share(&self) -> Self {
        Self(self.0.clone())
    }

    pub(super) fn close(&self) {
        let mut pipe = self.0.lock();
        pipe.open = None;
        if let Some(writer) = pipe.blocked_writer.take() {
            writer.wake();
        }
    }

    fn write_with(
        &self,
        context: &mut Context<'_>,
        write: impl FnOnce(Pin<&mut ChildStdin>, &mut Context<'_>) -> Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        let mut pipe = self.0.lock();
        let Some(open) = &mut pipe.open else {
            return Poll::Ready(Err(io::ErrorKind::BrokenPipe.into()));
        };
        let poll = write(Pin::new(open), context);
        if poll.is_pending() {
            pipe.blocked_writer = Some(context.waker().clone());
        }
        poll
    }
}

impl Drop for Stdin {
    fn drop(&mut self) {
        self.close();
    }
}

impl AsyncWrite for Stdin {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.write_with(context, |pipe, context| pipe.poll_write(context, bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.write_with(context, |pipe, context| {
            pipe.poll_write_vectored(context, slices)
        })
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.close();
        Poll::Ready(Ok(()))
    }
}
