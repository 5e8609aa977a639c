//! Encrypts tokens with AES-256-GCM, under keys that are kept beside the database and not in it.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::store::Folder;
use super::{Error, Result};

pub(super) struct Sealed {
    pub key_id: String,
    /// The nonce and then the ciphertext, in base64.
    pub text: String,
}

/// One key a line, in hex. The first encrypts; any of them decrypts.
pub(super) struct Keys(Vec<(String, LessSafeKey)>);

impl Keys {
    /// Makes the file if there is none. Only one process may be doing so.
    pub fn ensure(folder: &Folder) -> Result<()> {
        let path = file(folder);
        if path.symlink_metadata().is_err() {
            let key = hex::encode(random::<32>()?);
            write(&path, &key).map_err(|cause| unusable(&path, cause))?;
        }
        Self::read(folder).map(drop)
    }

    pub fn read(folder: &Folder) -> Result<Self> {
        let path = file(folder);
        let text = crate::system::file::read_small(&path, 64 * 1024);
        let text = text.map_err(|cause| unusable(&path, cause))?;
        let key = |line: &str| {
            let bytes = hex::decode(line).ok()?;
            let id = blake3::derive_key("postern token key id", &bytes);
            let key = UnboundKey::new(&AES_256_GCM, &bytes).ok()?;
            Some((hex::encode(&id[..8]), LessSafeKey::new(key)))
        };
        let text = String::from_utf8_lossy(&text);
        let keys = text
            .trim_start_matches('\u{feff}')
            .split_whitespace()
            .map(key);
        let keys = keys
            .collect::<Option<Vec<_>>>()
            .filter(|keys| !keys.is_empty());
        keys.map(Self)
            .ok_or_else(|| unusable(&path, "expected lines of 64 hex digits"))
    }

    /// The row's id is authenticated too, so that a token cannot be moved to another server's row.
    pub fn seal(&self, row: &str, content: &[u8]) -> Result<Sealed> {
        let ((key_id, key), nonce) = (&self.0[0], random::<NONCE_LEN>()?);
        let mut bytes = content.to_vec();
        key.seal_in_place_append_tag(
            Nonce::assume_unique_for_key(nonce),
            Aad::from(row),
            &mut bytes,
        )
        .map_err(|_| Error::Token("it could not be encrypted".into()))?;
        Ok(Sealed {
            key_id: key_id.clone(),
            text: STANDARD.encode([&nonce[..], &bytes].concat()),
        })
    }

    pub fn open(&self, row: &str, Sealed { key_id, text }: &Sealed) -> Result<Vec<u8>> {
        let (_, key) = (self.0.iter().find(|(id, _)| id == key_id)).ok_or_else(|| {
            Error::Token(format!("its key, {key_id}, is no longer in token.keys"))
        })?;
        let opened = STANDARD.decode(text).ok().and_then(|mut bytes| {
            let (nonce, rest) = bytes.split_first_chunk_mut()?;
            let content =
                key.open_in_place(Nonce::assume_unique_for_key(*nonce), Aad::from(row), rest);
            content.ok().map(|content| content.to_vec())
        });
        opened.ok_or_else(|| Error::Token("it has been altered".into()))
    }
}

fn file(folder: &Folder) -> PathBuf {
    folder.database().with_file_name("token.keys")
}

fn write(path: &Path, key: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{key}")?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    std::fs::File::open(folder)?.sync_all()
}

fn random<const LENGTH: usize>() -> Result<[u8; LENGTH]> {
    let mut bytes = [0; LENGTH];
    getrandom::fill(&mut bytes).map_err(Error::Random)?;
    Ok(bytes)
}

fn unusable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Token(format!("{}: {cause}", path.display()))
}
