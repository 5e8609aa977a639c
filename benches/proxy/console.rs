//! What a reviewer waits for: the agent's answer after Execute, and the queue's page.

use std::time::Instant;

use http::HeaderMap;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use postern::system::http::Client as Http;
use serde_json::json;
use sqlx::{AnyConnection, AssertSqlSafe, Connection, Executor};

use crate::client::Client;
use crate::options::Options;
use crate::probe::{pending, write};
use crate::proxy::{Proxy, postern::command};
use crate::scenario::SMALL;
use crate::{Result, report};

struct Console {
    http: Http,
    address: String,
    headers: HeaderMap,
}

impl Console {
    async fn of(proxy: &Proxy, options: &Options) -> Result<Self> {
        let line =
            async |args| Result::Ok(String::from_utf8(command(proxy, args, options).await?)?);
        let token = line(&["token", "create", "--role", "approver"]).await?;
        let link = url::Url::parse(&line(&["console"]).await?)?;
        Ok(Self {
            http: Http::new(&Default::default()),
            address: link.origin().ascii_serialization(),
            headers: HeaderMap::from_iter([
                (AUTHORIZATION, format!("Bearer {}", token.trim()).parse()?),
                (CONTENT_TYPE, "application/json".parse()?),
            ]),
        })
    }
}

/// The median time from the request that the button sends to the agent's having its result.
pub async fn execute(proxy: &Proxy, options: &Options) -> Result<f64> {
    let mut client = Client::open(&proxy.endpoint, SMALL.client).await?;
    let Console {
        http,
        address,
        headers,
    } = Console::of(proxy, options).await?;
    let mut delays = Vec::new();
    for index in 0..options.scaled(20) {
        let write = write(&client, index);
        let answered = async { Result::Ok((client.ask(&write).await?, Instant::now())) };
        let pressed = async {
            let held = &pending(proxy, 1, options).await?[0];
            let id = held["id"].as_str().ok_or("a proposal has no id")?;
            let url = format!("{address}/api/v1/proposals/{id}/approve");
            let (body, started) = (json!({"digest": held["digest"]}), Instant::now());
            match http
                .post(&url, headers.clone(), body.to_string().into())
                .await?
            {
                answer if answer.status().is_success() => Ok(started),
                answer => Err(format!("not approved: {answer:?}").into()),
            }
        };
        let ((result, answered), pressed) = tokio::try_join!(answered, pressed)?;
        if result["isError"] == true {
            return Err(format!("not run: {result}").into());
        }
        delays.push((answered - pressed).as_secs_f64() * 1e3);
    }
    Ok(report::median(delays).ok_or("no approvals")?)
}

/// The median time to fetch the first page, with 100,000 proposals stored and 1,000 of them pending.
pub async fn queue(proxy: &Proxy, options: &Options) -> Result<f64> {
    let mut client = Client::open(&proxy.endpoint, SMALL.client).await?;
    let write = write(&client, 0);
    tokio::select! {
        early = client.ask(&write) => return Err(format!("not held: {early:?}").into()),
        held = pending(proxy, 1, options) => held?,
    };
    multiply(proxy, options.scaled(100_000)).await?;
    let Console {
        http,
        address,
        headers,
    } = Console::of(proxy, options).await?;
    let mut delays = Vec::new();
    for _ in 0..options.scaled(20) {
        let started = Instant::now();
        let page = http.get(&address, headers.clone()).await?;
        delays.push(started.elapsed().as_secs_f64() * 1e3);
        if !String::from_utf8_lossy(page.body()).contains(">Execute<") {
            return Err(format!("not the queue: {page:?}").into());
        }
    }
    Ok(report::median(delays).ok_or("no pages")?)
}

/// Copies the one stored proposal in SQL, since each real one is synced to disk on its own.
async fn multiply(proxy: &Proxy, count: usize) -> Result {
    let script = format!(
        r#"CREATE TEMP TABLE numbers AS WITH RECURSIVE up(n) AS
             (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n + 1 < {count}) SELECT n FROM up;
           CREATE TEMP TABLE copies AS SELECT proposals.* FROM proposals, numbers;
           UPDATE copies SET id = printf('%026d', rowid), created_at = created_at - rowid;
           UPDATE copies SET status = 'rejected', state = '{{"status":"rejected"}}', joinable_until = 0
             WHERE rowid % 100 != 0;
           INSERT INTO calls SELECT id, terms, definition, params, arguments FROM copies, calls;
           INSERT INTO proposals SELECT * FROM copies"#
    );
    sqlx::any::install_default_drivers();
    let file = format!("sqlite:{}", proxy.state().join("ledger.db").display());
    let mut database = AnyConnection::connect(&file).await?;
    database
        .execute(sqlx::raw_sql(AssertSqlSafe(script)))
        .await?;
    Ok(database.close().await?)
}
