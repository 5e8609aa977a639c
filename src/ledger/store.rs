//! The database in the state folder.

mod bell;
mod change;
mod folder;

use std::path::Path;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use sqlx::any::{AnyConnectOptions, AnyPoolOptions};
use sqlx::pool::PoolConnection;
use sqlx::{Any, AnyPool, ConnectOptions, Executor};

pub(super) use bell::{Listener, Steering};
pub(super) use change::Change;
pub(super) use folder::Folder;

use super::{Error, Result};

const FORMAT: i64 = 1;

pub(super) struct Store {
    pub folder: Folder,
    /// Two connections, so that reading never queues behind changes.
    pool: AnyPool,
    /// Changes of this process take turns here instead of retrying in SQLite.
    turn: tokio::sync::Mutex<()>,
}

impl Store {
    pub async fn open(path: &Path) -> Result<Self> {
        let folder = Folder::at(path);
        // SQLite does not wait its turn when several processes switch a new file to WAL at once.
        let opening = folder.clone();
        let _alone = blocking(move || opening.enter()).await?;
        let store = Self {
            pool: connect(&folder.database()).await?,
            folder,
            turn: tokio::sync::Mutex::default(),
        };
        match store.format().await? {
            Some(FORMAT) => {}
            Some(found) => {
                store.close().await;
                let known = FORMAT;
                return Err(Error::Format { found, known });
            }
            None => store.create().await?,
        }
        store.folder.furnish()?;
        Ok(store)
    }

    /// A connection for reading. Holding two at once would deadlock.
    pub async fn read(&self) -> Result<PoolConnection<Any>> {
        Ok(self.pool.acquire().await?)
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }

    async fn format(&self) -> Result<Option<i64>> {
        let tables: i64 = sqlx::query_scalar("SELECT COUNT(*) FROM sqlite_schema")
            .fetch_one(&self.pool)
            .await?;
        if tables == 0 {
            return Ok(None);
        }
        let format = sqlx::query_scalar("SELECT format FROM ledger");
        Ok(Some(format.fetch_one(&self.pool).await?))
    }

    async fn create(&self) -> Result<()> {
        self.pool.execute("PRAGMA journal_mode = WAL").await?;
        let mut transaction = self.pool.begin().await?;
        transaction
            .execute(include_str!("store/schema.sql"))
            .await?;
        Ok(transaction.commit().await?)
    }
}

async fn connect(file: &Path) -> Result<AnyPool> {
    sqlx::any::install_default_drivers();
    let file = percent_encode(file.as_os_str().as_encoded_bytes(), NON_ALPHANUMERIC);
    let options: AnyConnectOptions = format!("sqlite:{file}").parse()?;
    let pool = AnyPoolOptions::new()
        .max_connections(2)
        .idle_timeout(None)
        .max_lifetime(None)
        .test_before_acquire(false)
        .acquire_timeout(Duration::from_secs(60))
        .after_connect(|connection, _| {
            Box::pin(async move {
                let settings = "PRAGMA busy_timeout = 30000; PRAGMA synchronous = FULL;
                    PRAGMA fullfsync = ON; PRAGMA cache_size = -512";
                connection.execute(settings).await.map(drop)
            })
        })
        .connect_lazy_with(options.disable_statement_logging());
    Ok(pool)
}

/// Does file work off the runtime's thread.
pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let done = tokio::task::spawn_blocking(work).await;
    done.map_err(|error| Error::Record(error.into()))?
}
