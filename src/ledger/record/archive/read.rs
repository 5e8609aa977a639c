//! Lists and verifies archives, with no state folder.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::path::{Path, PathBuf};

use flate2::read::MultiGzDecoder;

use super::{FORMAT, Header};
use crate::ledger::record::checkpoint::Position;
use crate::ledger::record::line::Line;
use crate::ledger::record::query::Sieve;
use crate::ledger::record::walk::Walk;
use crate::ledger::{Checkpoint, Entry, Error, Filter, Progress, Result, Trust, Verified};

/// More than a request and its answer can be, so that no file can use up the memory.
const LONGEST_LINE: u64 = 256 << 20;

/// An archive, being read.
pub struct Archive {
    path: PathBuf,
    reader: BufReader<MultiGzDecoder<File>>,
    start: Position,
    digest: blake3::Hasher,
    /// The line that was read last.
    text: Vec<u8>,
}

impl Archive {
    pub fn open(path: &Path) -> Result<Self> {
        let file = File::open(path).map_err(|cause| unreadable(path, cause))?;
        let mut archive = Self {
            path: path.to_owned(),
            reader: BufReader::with_capacity(64 << 10, MultiGzDecoder::new(file)),
            start: Position::default(),
            digest: blake3::Hasher::new(),
            text: Vec::new(),
        };
        archive.advance()?;
        let header = serde_json::from_slice::<Header>(&archive.text).ok();
        let header = header.filter(|header| header.postern_archive == FORMAT);
        let cause = || io::Error::other("it is not one of the format that this Postern reads");
        archive.start = header.ok_or_else(|| unreadable(path, cause()))?.start;
        Ok(archive)
    }

    /// Opens several, and puts them in the order of their events.
    pub fn open_all(paths: &[PathBuf]) -> Result<impl Iterator<Item = Result<Self>>> {
        let start = |path| Ok((Self::open(path)?.start.events, path));
        let starts = paths.iter().map(PathBuf::as_path).map(start);
        let mut starts = starts.collect::<Result<Vec<_>>>()?;
        starts.sort();
        Ok(starts.into_iter().map(|(_, path)| Self::open(path)))
    }

    /// The events that match, oldest first. Nothing is verified.
    pub fn entries(mut self, filter: Filter) -> impl Iterator<Item = Result<Entry>> {
        let sieve = Sieve::new(filter);
        let mut next = move || {
            while self.advance()? {
                let (seq, line) = self.event();
                if sieve.passes(seq, line.as_ref()) {
                    return Ok(Some(Entry::of(seq, line.as_ref())));
                }
            }
            Ok(None)
        };
        std::iter::from_fn(move || next().transpose())
    }

    /// Checks archives that follow one another without a gap. Progress is in bytes.
    pub fn verify(paths: &[PathBuf], trust: &Trust, progress: Progress<'_>) -> Result<Verified> {
        let signers = trust.signers()?;
        let size = |path: &Path| path.metadata().map_or(0, |file| file.len());
        let (mut done, total) = (0, paths.iter().map(|path| size(path)).sum());
        let mut walked: Option<(Position, Walk)> = None;
        for archive in Self::open_all(paths)? {
            let mut archive = archive?;
            let (_, walk) = match &mut walked {
                Some(walked) => walked,
                None => {
                    let walk = Walk::new(&archive.start, trust.checkpoint.as_ref())?;
                    walked.insert((archive.start.clone(), walk))
                }
            };
            let name = archive.path.display().to_string();
            if archive.start != walk.position() {
                return Err(walk.broken(format!("the next archive, {name}, does not start there")));
            }
            let end = archive.walk(walk, |read| progress(done + read, total))?;
            end.check(&signers, &name)?;
            if walk.events < end.events() {
                return Err(walk.broken(format!("it was cut from the end of {name}")));
            }
            if end.archive != Some(archive.digest.finalize().to_string()) {
                let fault = format!("{name} was rewritten after it was signed");
                return Err(Error::Unproven(fault));
            }
            if archive.advance()? || !archive.text.is_empty() {
                return Err(walk.broken(format!("it was added to {name} after the signature")));
            }
            done += size(&archive.path);
        }
        let verified = walked.map(|(start, walk)| Ok(Verified::of(&start, &walk.finish()?)));
        verified.unwrap_or_else(|| Ok(Verified::default()))
    }

    /// Follows its events, and returns the checkpoint after them.
    fn walk(&mut self, walk: &mut Walk, progress: impl Fn(u64)) -> Result<Checkpoint> {
        while (self.advance()).map_err(|error| walk.broken(error.to_string()))? {
            let (seq, line) = self.event();
            walk.step(seq, line.as_ref())?;
            if seq % 4096 == 0 {
                let mut file = self.reader.get_ref().get_ref();
                progress(file.stream_position().unwrap_or_default());
            }
        }
        serde_json::from_slice(&self.text).map_err(|_| {
            let name = self.path.display();
            walk.broken(format!("{name} ends there, without its signature"))
        })
    }

    /// Reads a line, and returns whether it is an event's.
    fn advance(&mut self) -> Result<bool> {
        self.digest.update(&self.text);
        self.text.clear();
        let mut bounded = self.reader.by_ref().take(LONGEST_LINE);
        let read = bounded.read_until(b'\n', &mut self.text);
        read.map_err(|cause| unreadable(&self.path, cause))?;
        Ok(self.text.first().is_some_and(|&first| first != b'{'))
    }

    fn event(&self) -> (i64, Option<Line<'_>>) {
        let event = || {
            let tab = memchr::memchr(b'\t', &self.text)?;
            let seq = str::from_utf8(&self.text[..tab]).ok()?.parse().ok()?;
            Some((seq, Line::parse(&self.text[tab + 1..])))
        };
        event().unwrap_or_default()
    }
}

fn unreadable(path: &Path, cause: io::Error) -> Error {
    Error::file("read the archive", path, cause)
}
