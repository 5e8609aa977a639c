//! The files that one process appends its events to.

use std::fs::File;
use std::io::{self, Write};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};

use super::{Chain, Event};
use crate::ledger::store::{Folder, blocking};
use crate::ledger::{Error, Result, Time};
use crate::policy::Record;
use crate::telemetry;

/// A journal moves on to a new file at this size, so that old events can be archived by the file.
pub(super) const SEGMENT_BYTES: u64 = if cfg!(test) { 1 << 20 } else { 64 << 20 };
/// The index is brought up to date each time this much has been appended.
pub(super) const BATCH_BYTES: u64 = 1 << 20;
/// How much may wait in memory for room on the disk.
const BACKLOG_BYTES: usize = 16 << 20;
const BUFFER_BYTES: usize = 16 << 10;

pub(in crate::ledger) struct Journal {
    /// Notified when there is a batch to index.
    pub batch_ready: Notify,
    pub(super) settings: watch::Sender<Record>,
    folder: Folder,
    writer: i64,
    tail: Mutex<Tail>,
    synced: tokio::sync::Mutex<Mark>,
}

struct Tail {
    file: File,
    end: Mark,
    chain: Chain,
    /// Empty between appends, unless a write has failed.
    unwritten: Vec<u8>,
    unindexed: u64,
}

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
struct Mark {
    segment: i64,
    bytes: u64,
}

impl Journal {
    pub fn create(folder: &Folder, writer: i64) -> Result<Self> {
        let file = Folder::create(&folder.journal(writer, 1)).map_err(Error::Record)?;
        if file.metadata().map_err(Error::Record)?.len() > 0 {
            let cause = format!("record/ is newer than ledger.db, which lacks writer {writer}");
            return Err(Error::Damaged(cause));
        }
        let tail = Tail {
            file,
            end: Mark {
                segment: 1,
                bytes: 0,
            },
            chain: Chain::start(writer),
            unwritten: Vec::new(),
            unindexed: 0,
        };
        Ok(Self {
            batch_ready: Notify::new(),
            settings: watch::Sender::default(),
            folder: folder.clone(),
            writer,
            tail: Mutex::new(tail),
            synced: tokio::sync::Mutex::default(),
        })
    }

    /// Puts a policy's `record:` in force.
    pub fn configure(&self, settings: &Record) {
        self.tail.lock().chain.kept = settings.head;
        let replace = |old: &mut Record| std::mem::replace(old, settings.clone()) != *settings;
        self.settings.send_if_modified(replace);
    }

    pub fn append(&self, event: &Event<'_>) -> Result<()> {
        let tail = &mut *self.tail.lock();
        if tail.unwritten.len() > BACKLOG_BYTES {
            self.write(tail)?;
        }
        tail.chain.append(event, Time::now(), &mut tail.unwritten);
        self.write(tail)
    }

    /// Writes what earlier appends could not.
    pub fn flush(&self) -> Result<()> {
        let tail = &mut *self.tail.lock();
        if tail.unwritten.is_empty() {
            return Ok(());
        }
        self.write(tail)
    }

    /// Whoever waited while one sync ran shares the next.
    pub async fn sync(&self) -> Result<()> {
        self.flush()?;
        let wanted = self.tail.lock().end;
        let mut synced = self.synced.lock().await;
        if *synced >= wanted {
            return Ok(());
        }
        let (from, end) = (synced.segment, self.tail.lock().end);
        let (folder, writer) = (self.folder.clone(), self.writer);
        let sync = move || {
            for segment in from.max(1)..=end.segment {
                match File::open(folder.journal(writer, segment)) {
                    // It has been archived and pruned.
                    Err(gone)
                        if gone.kind() == io::ErrorKind::NotFound && segment < end.segment => {}
                    file => file?.sync_data()?,
                }
            }
            if from != end.segment {
                File::open(folder.journals())?.sync_all()?;
            }
            Ok(())
        };
        blocking(move || sync().map_err(Error::Record)).await?;
        *synced = end;
        Ok(())
    }

    fn write(&self, tail: &mut Tail) -> Result<()> {
        let written = self.try_write(tail);
        telemetry::record_writable(written.is_ok());
        written
    }

    /// A line that was written in part is completed later, so the file never needs repair.
    fn try_write(&self, tail: &mut Tail) -> Result<()> {
        while !tail.unwritten.is_empty() {
            let written = match tail.file.write(&tail.unwritten) {
                Ok(0) => return Err(Error::Record(io::ErrorKind::WriteZero.into())),
                Ok(written) => written,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                Err(error) => return Err(Error::Record(error)),
            };
            tail.unwritten.drain(..written);
            tail.end.bytes += written as u64;
            tail.unindexed += written as u64;
        }
        tail.unwritten.shrink_to(BUFFER_BYTES);
        if tail.unindexed >= BATCH_BYTES {
            tail.unindexed = 0;
            self.batch_ready.notify_one();
        }
        let segment = tail.end.segment + 1;
        // If the next file cannot be made, this one grows until it can.
        if tail.end.bytes >= SEGMENT_BYTES
            && let Ok(file) = Folder::create(&self.folder.journal(self.writer, segment))
        {
            (tail.file, tail.end) = (file, Mark { segment, bytes: 0 });
        }
        Ok(())
    }
}
