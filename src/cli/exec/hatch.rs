//! How `postern stdio` reaches the `postern exec` above it, since it cannot open the state folder.
//!
//! It is a socket in a folder on `PATH`: MCP clients clear nearly every other variable for the
//! servers that they start. A connection names its server on one line, and then speaks MCP.

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio_util::task::AbortOnDropHandle;

use crate::agent::Edge;
use crate::agent::stdio::Connection;
use crate::cli::{Exit, Outcome};
use crate::gate::Endpoint;

const SOCKET: &str = "postern-exec.sock";
const LONGEST_NAME: u64 = 1024;

pub(super) struct Hatch {
    folder: TempDir,
    _accepting: AbortOnDropHandle<()>,
}

impl Hatch {
    pub fn open(edge: &Arc<Edge>) -> io::Result<Self> {
        let private = std::fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new()
            .prefix("postern-exec-")
            .permissions(private)
            .tempdir()?;
        let (listener, edge) = (
            UnixListener::bind(folder.path().join(SOCKET))?,
            edge.clone(),
        );
        let accepting = tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                edge.gate().spawn(serve(edge.clone(), stream));
            }
        });
        Ok(Self {
            folder,
            _accepting: AbortOnDropHandle::new(accepting),
        })
    }

    /// `PATH`, with the socket's folder at its end.
    pub fn search_path(&self) -> OsString {
        let mut path = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        path.extend([":".as_ref(), self.folder.path().as_os_str()]);
        path
    }
}

/// Answers the first line with an empty one, or with why not.
async fn serve(edge: Arc<Edge>, stream: UnixStream) -> io::Result<()> {
    let (input, mut output) = stream.into_split();
    let (mut input, mut name) = (BufReader::new(input), String::new());
    (&mut input).take(LONGEST_NAME).read_line(&mut name).await?;
    let endpoint = match name.trim_end() {
        "" => Endpoint::All,
        name => Endpoint::One(name.into()),
    };
    let caller = edge.identifier().local().map_err(io::Error::other)?;
    if let Err(why) = edge.gate().check_endpoint(&caller, &endpoint) {
        return output.write_all(format!("{why}\n").as_bytes()).await;
    }
    output.write_all(b"\n").await?;
    let connection = Connection::open(&edge, caller, endpoint, output);
    let served = edge
        .gate()
        .draining()
        .run_until_cancelled(connection.serve(input))
        .await;
    connection.close().await;
    served.unwrap_or(Ok(()))
}

/// The socket of the `postern exec` that this process runs under, if any.
pub(in crate::cli) fn find() -> Option<PathBuf> {
    let path = std::env::var_os("PATH")?;
    std::env::split_paths(&path)
        .filter(|folder| folder.is_absolute())
        .map(|folder| folder.join(SOCKET))
        .find(|socket| socket.exists())
}

/// Joins standard input and output to the socket.
pub(in crate::cli) async fn pass_through(socket: PathBuf, server: Option<&str>) -> Outcome {
    let (input, mut output) = UnixStream::connect(socket).await?.into_split();
    output
        .write_all(format!("{}\n", server.unwrap_or_default().escape_debug()).as_bytes())
        .await?;
    let (mut input, mut refusal) = (BufReader::new(input), String::new());
    input.read_line(&mut refusal).await?;
    if refusal != "\n" {
        return Err(Exit::usage(format_args!(
            "the `postern exec` above refused: {}",
            refusal.trim_end()
        )));
    }
    tokio::spawn(async move { tokio::io::copy(&mut tokio::io::stdin(), &mut output).await });
    tokio::io::copy(&mut input, &mut tokio::io::stdout()).await?;
    Ok(())
}
