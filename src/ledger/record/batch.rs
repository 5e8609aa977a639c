//! Reads the lines of an indexed batch, in the order of their numbers.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::iter;

use serde::{Deserialize, Serialize};

use super::line::Line;
use crate::ledger::store::Folder;
use crate::ledger::{Error, Result};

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

/// Where a batch's lines are. It fixes their order, so that no damage renumbers another writer's.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Layout {
    pub stretches: Vec<Stretch>,
    /// A stretch's index, and how many of its lines come next. The row's own lines are the last.
    pub turns: Vec<(usize, usize)>,
}

/// The columns `seq, events, stretches, lines` of a batch.
pub(super) type Row = (i64, i64, String, String);

pub(super) struct Batch {
    pub seq: i64,
    pub events: i64,
    pub layout: Layout,
    texts: Vec<Vec<u8>>,
}

impl Batch {
    pub fn read((seq, events, layout, lines): Row, folder: &Folder) -> Result<Self> {
        let layout: Layout = serde_json::from_str(&layout)?;
        let texts = layout.stretches.iter().map(|stretch| stretch.read(folder));
        let texts = texts.chain([Ok(lines.into_bytes())]);
        let texts = texts
            .collect::<io::Result<_>>()
            .map_err(Error::Unreadable)?;
        Ok(Self {
            seq,
            events,
            layout,
            texts,
        })
    }

    /// Each event's number and its line, unless that is damaged or missing.
    pub fn lines(&self) -> impl Iterator<Item = (i64, Option<Line<'_>>)> {
        let mut unread: Vec<&[u8]> = self.texts.iter().map(Vec::as_slice).collect();
        let turns = self.layout.turns.iter();
        let mut turns = turns.flat_map(|&(text, lines)| iter::repeat_n(text, lines));
        let mut next = move || {
            let text = unread.get_mut(turns.next()?)?;
            Line::parse(text.split_off(..=memchr::memchr(b'\n', text)?)?)
        };
        (self.seq..self.seq.saturating_add(self.events)).map(move |seq| (seq, next()))
    }
}
