//! Reads the lines of an indexed batch, in the order of their numbers.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use serde::{Deserialize, Serialize};

use super::line::Line;
use crate::ledger::store::Folder;
use crate::ledger::{Error, Result, Time};

/// Whole lines of one journal: the writer, the segment, the offset and the length.
#[derive(Serialize, Deserialize)]
pub(super) struct Stretch(pub i64, pub i64, pub u64, pub u64);

impl Stretch {
    /// What is missing from the file is missing from the result.
    fn read(&self, folder: &Folder) -> io::Result<Vec<u8>> {
        let &Self(writer, segment, offset, length) = self;
        let mut file = match File::open(folder.journal(writer, segment)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            file => file?,
        };
        let mut text = Vec::with_capacity(length.min(file.metadata()?.len()) as usize);
        file.seek(SeekFrom::Start(offset))?;
        file.take(length).read_to_end(&mut text)?;
        Ok(text)
    }
}

/// The columns `seq, events, stretches, lines` of a batch.
pub(super) type Row = (i64, i64, String, String);

pub(super) struct Batch {
    pub seq: i64,
    pub events: i64,
    texts: Vec<Vec<u8>>,
}

impl Batch {
    pub fn read((seq, events, stretches, lines): Row, folder: &Folder) -> Result<Self> {
        let stretches: Vec<Stretch> = serde_json::from_str(&stretches)?;
        let texts = stretches.iter().map(|stretch| stretch.read(folder));
        let texts = texts.chain([Ok(lines.into_bytes())]);
        let texts = texts
            .collect::<io::Result<_>>()
            .map_err(Error::Unreadable)?;
        Ok(Self { seq, events, texts })
    }

    /// Each event's number and its line, unless that is damaged or missing. Writers are merged by
    /// time, and each keeps its own order even if the clock was set back.
    pub fn lines(&self) -> impl Iterator<Item = (i64, Option<Line<'_>>)> {
        let mut lines = Vec::new();
        for text in &self.texts {
            let (mut start, mut time) = (0, Time::default());
            for end in memchr::memchr_iter(b'\n', text) {
                let line = Line::parse(&text[start..=end]);
                time = line.as_ref().map_or(time, |line| line.time.max(time));
                lines.push((time, line));
                start = end + 1;
            }
        }
        lines.sort_by_key(|&(time, _)| time);
        let mut lines = lines.into_iter();
        let numbers = self.seq..self.seq.saturating_add(self.events);
        numbers.map(move |seq| (seq, lines.next().and_then(|(_, line)| line)))
    }
}
