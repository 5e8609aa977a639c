//! Redacts a body that arrives in chunks.

use bytes::{Bytes, BytesMut};

use super::{Redacted, known};

/// Holds back only an end that could still become a secret, so that events pass as they come.
#[derive(Default)]
pub struct Stream {
    held: Bytes,
    /// How much of `held` belongs to a secret whose marker has gone out.
    hidden: usize,
}

impl Stream {
    /// What can be passed on now, which may be nothing.
    pub fn push(&mut self, chunk: Bytes) -> Redacted<Bytes> {
        let text = match self.held.is_empty() {
            true => chunk,
            false => [&self.held[..], &chunk].concat().into(),
        };
        self.release(text, false)
    }

    /// The rest, at the end of the body. If the body broke off, drop the stream instead.
    pub fn finish(&mut self) -> Redacted<Bytes> {
        self.release(self.held.clone(), true)
    }

    fn release(&mut self, text: Bytes, is_last: bool) -> Redacted<Bytes> {
        known::with_finder(|finder| {
            let cut = match is_last {
                true => text.len(),
                false => finder.unfinished(&text),
            };
            let (mut output, mut done) = (BytesMut::new(), self.hidden);
            for found in finder.find(&text) {
                if found.range.start >= cut {
                    break;
                }
                if found.range.start >= done {
                    output.extend_from_slice(&text[done..found.range.start]);
                    output.extend_from_slice(found.marker.as_bytes());
                }
                done = done.max(found.range.end);
            }
            self.held = Bytes::copy_from_slice(&text[cut..]);
            self.hidden = done.saturating_sub(cut);
            let rest = text.slice(done.min(cut)..cut);
            if output.is_empty() {
                return Redacted(rest);
            }
            output.extend_from_slice(&rest);
            Redacted(output.freeze())
        })
    }
}
