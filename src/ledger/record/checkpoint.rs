//! A signed statement of where every chain stood.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{PublicKey, SHARED_WRITER, SigningKey};
use crate::ledger::store::Store;
use crate::ledger::{Error, Operator, Result, Time};

/// Keeps a signature from standing for anything else.
const PURPOSE: &str = "postern checkpoint 1\n";

/// A place in the record, between two events.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Position {
    pub events: i64,
    /// By writer, the length of its chain and its last hash.
    pub chains: BTreeMap<i64, (i64, String)>,
}

impl Position {
    /// The end of what is indexed. One statement, so that the count and the heads are of one moment.
    pub async fn end(store: &Store) -> Result<Self> {
        let ends: Vec<(i64, i64, String, i64)> = sqlx::query_as(
            "SELECT $1, chain_length, chain_head, events FROM ledger UNION ALL
             SELECT id, w.chain_length, w.chain_head, events FROM writers w, ledger",
        )
        .bind(SHARED_WRITER)
        .fetch_all(&mut *store.read().await?)
        .await?;
        let events = ends.first().map_or(0, |end| end.3);
        let begun = ends.into_iter().filter(|end| end.1 > 0);
        let chains = begun.map(|(writer, length, head, _)| (writer, (length, head)));
        let chains = chains.collect();
        Ok(Self { events, chains })
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Checkpoint {
    pub time: Time,
    pub(super) position: Position,
    /// The digest of the archive that ends here, if one does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) archive: Option<String>,
    pub key: PublicKey,
    #[serde(skip_serializing_if = "String::is_empty")]
    signature: String,
}

impl Checkpoint {
    pub(super) fn sign(position: Position, archive: Option<String>, key: &SigningKey) -> Self {
        let mut checkpoint = Self {
            time: Time::now(),
            position,
            archive,
            key: key.public(),
            signature: String::new(),
        };
        checkpoint.signature = key.sign(&checkpoint.message());
        checkpoint
    }

    pub(super) async fn take(store: &Store, key: &SigningKey) -> Result<Self> {
        store.index().await?;
        Ok(Self::sign(Position::end(store).await?, None, key))
    }

    /// How many events it vouches for.
    pub fn events(&self) -> i64 {
        self.position.events
    }

    /// With no `trusted` keys, any signer will do. `what` names it in an error.
    pub(super) fn check(&self, trusted: &[PublicKey], what: &str) -> Result<()> {
        let fault = if !self.key.verifies(&self.message(), &self.signature) {
            "was changed after it was signed".to_owned()
        } else if !trusted.is_empty() && !trusted.contains(&self.key) {
            format!("was signed by another key, {}", self.key)
        } else {
            return Ok(());
        };
        Err(Error::Unproven(format!("{what} {fault}")))
    }

    fn message(&self) -> Vec<u8> {
        let unsigned = Self {
            signature: String::new(),
            ..self.clone()
        };
        format!("{PURPOSE}{}", serde_json::json!(unsigned)).into_bytes()
    }
}

impl Operator {
    /// Signs the hashes that the writers gave their latest events. It reads none of the events.
    pub async fn checkpoint(&self, key: &SigningKey) -> Result<Checkpoint> {
        Checkpoint::take(self.store(), key).await
    }
}
