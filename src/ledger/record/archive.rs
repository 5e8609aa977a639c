//! A stretch of the record in one file, which can be checked with a public key alone.
//!
//! It is gzipped text: a line of JSON with the position that it starts at, each event's `seq`, a
//! tab and its line, and a checkpoint that signs the end and the digest of all that came before.

mod read;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use flate2::{Compression, write::GzEncoder};
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

pub use read::Archive;

use super::batch::{Batch, Stretch};
use super::checkpoint::Position;
use super::query::Batches;
use super::retention::Pruned;
use super::walk::Walk;
use super::{Checkpoint, Filter, Progress, SigningKey};
use crate::ledger::store::blocking;
use crate::ledger::{Error, Operator, Result};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Header {
    postern_archive: u32,
    start: Position,
}

/// An archive that was written.
#[derive(Debug, Serialize)]
pub struct Archived {
    pub file: PathBuf,
    pub first: i64,
    pub last: i64,
}

/// By writer, a segment of its journal and an offset in it.
pub(super) type Marks = BTreeMap<i64, (i64, u64)>;

/// An archive that has no name yet. Dropping it removes it.
pub(super) struct Draft {
    file: GzEncoder<NamedTempFile>,
    folder: PathBuf,
    digest: blake3::Hasher,
    /// The start of its first event's hash, which tells it from another record's.
    pub first_hash: String,
    /// How far each journal is in it.
    pub marks: Marks,
}

impl Draft {
    /// Copies the batches, which must be intact, and signs them.
    pub async fn write(
        folder: &Path,
        start: &Position,
        batches: &mut Batches<'_>,
        key: &SigningKey,
        progress: Progress<'_>,
    ) -> Result<(Self, Checkpoint)> {
        let file = NamedTempFile::new_in(folder).map_err(|cause| unwritable(folder, cause))?;
        let mut draft = Self {
            file: GzEncoder::new(file, Compression::fast()),
            folder: folder.to_owned(),
            digest: blake3::Hasher::new(),
            first_hash: String::new(),
            marks: Marks::new(),
        };
        let walk = Walk::new(start, None)?;
        let (postern_archive, start) = (FORMAT, start.clone());
        draft.add_json(&Header {
            postern_archive,
            start,
        })?;
        let walked = walk.through(batches, draft, Self::add_batch, progress);
        let (walk, mut draft) = walked.await?;
        let digest = draft.digest.finalize().to_string();
        let checkpoint = Checkpoint::sign(walk.finish()?, Some(digest), key);
        draft.add_json(&checkpoint)?;
        Ok((draft, checkpoint))
    }

    /// Makes it durable under this name.
    pub async fn keep(self, path: &Path) -> Result<()> {
        let path = path.to_owned();
        blocking(move || {
            let keep = || {
                let file = self.file.finish()?;
                file.as_file().sync_all()?;
                file.persist_noclobber(&path)?;
                File::open(&self.folder)?.sync_all()
            };
            keep().map_err(|cause| Error::file("write the archive", &path, cause))
        })
        .await
    }

    fn add_batch(&mut self, batch: &Batch) -> Result<()> {
        let mut text = Vec::new();
        for (seq, line) in batch.lines().filter_map(|(seq, line)| Some((seq, line?))) {
            if self.first_hash.is_empty() {
                self.first_hash = format!("{:.12}", String::from_utf8_lossy(line.hash));
            }
            text.extend_from_slice(itoa::Buffer::new().format(seq).as_bytes());
            text.push(b'\t');
            text.extend_from_slice(line.text);
        }
        for &Stretch(writer, segment, offset, length) in &batch.layout.stretches {
            self.marks.insert(writer, (segment, offset + length));
        }
        self.add(&text)
    }

    fn add_json(&mut self, value: &impl Serialize) -> Result<()> {
        self.add((serde_json::to_string(value)? + "\n").as_bytes())
    }

    fn add(&mut self, text: &[u8]) -> Result<()> {
        self.digest.update(text);
        let written = self.file.write_all(text);
        written.map_err(|cause| unwritable(&self.folder, cause))
    }
}

pub(super) fn unwritable(folder: &Path, cause: io::Error) -> Error {
    Error::file("write an archive in", folder, cause)
}

impl Operator {
    /// Copies all that has not been pruned to a new file.
    pub async fn archive(
        &self,
        file: &Path,
        key: &SigningKey,
        progress: Progress<'_>,
    ) -> Result<Archived> {
        let file = std::path::absolute(file).map_err(|cause| unwritable(file, cause))?;
        let mut batches = Batches::search(self.store(), Filter::default()).await?;
        let start = Pruned::read(self.store()).await?.start(&[])?;
        let folder = file.parent().unwrap_or(&file);
        let (draft, end) = Draft::write(folder, &start, &mut batches, key, progress).await?;
        draft.keep(&file).await?;
        let (first, last) = (start.events + 1, end.events());
        Ok(Archived { file, first, last })
    }
}
