//! The stdio transport's framing: one message a line.

use bytes::{Bytes, BytesMut};

use super::{MAX_FRAME, TooLarge};

const READ_SIZE: usize = 16 * 1024;

#[derive(Default)]
pub struct Lines {
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    /// Whether the rest of an overlong line is being thrown away.
    skipping: bool,
}

impl Lines {
    /// Where to read the next bytes to.
    pub fn buffer(&mut self) -> &mut BytesMut {
        if self.buffer.capacity() - self.buffer.len() < READ_SIZE / 4 {
            self.buffer.reserve(READ_SIZE.max(self.buffer.len()));
        }
        &mut self.buffer
    }

    /// Ends the input, so that a last line with no line end is still delivered.
    pub fn finish(&mut self) {
        self.buffer.extend_from_slice(b"\n");
    }
}

/// Yields the whole lines read so far that are not blank.
impl Iterator for Lines {
    type Item = Result<Bytes, TooLarge>;

    fn next(&mut self) -> Option<Self::Item> {
        while let Some(end) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
            let line = self
                .buffer
                .split_to(std::mem::take(&mut self.searched) + end + 1);
            if !std::mem::take(&mut self.skipping) && !line.trim_ascii().is_empty() {
                return Some(if line.len() > MAX_FRAME {
                    Err(TooLarge)
                } else {
                    Ok(line.freeze())
                });
            }
        }
        let overlong = self.buffer.len() > MAX_FRAME;
        if overlong || self.skipping {
            self.buffer = BytesMut::new();
        }
        self.searched = self.buffer.len();
        (overlong && !std::mem::replace(&mut self.skipping, true)).then_some(Err(TooLarge))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_overlong_line_is_refused_once_and_the_next_is_read() {
        let mut lines = Lines::default();
        lines.buffer().resize(MAX_FRAME + 1, b'x');
        assert!(matches!(lines.next(), Some(Err(TooLarge))));
        lines.buffer().extend_from_slice(b"xx\n\r\nnext");
        assert!(lines.next().is_none());
        lines.finish();
        assert_eq!(lines.next().unwrap().unwrap(), "next\n");
    }
}
