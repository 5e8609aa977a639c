//! The proxies under measurement. Each run gets a new process, folder and mock server.

mod jwt;
pub mod nginx;
mod peer;
pub mod postern;

use std::fs::File;
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;
use tokio::net::TcpStream;

use crate::Result;
use crate::client::{Endpoint, PATIENCE, Pipe};
use crate::mock::HttpMock;
use crate::scenario::Scenario;
pub use peer::Peer;

const POLL: Duration = Duration::from_millis(10);
const SHUTDOWN: Duration = Duration::from_secs(3);

/// A running proxy. Dropping it stops it.
pub struct Proxy {
    pub endpoint: Endpoint,
    /// It lists only the allowed tools.
    pub filters: bool,
    /// It goes on working after its last answer.
    pub works_in_background: bool,
    process: Process,
    site: Site,
}

/// What a proxy is started in.
struct Site {
    folder: TempDir,
    /// A free port for the proxy.
    address: SocketAddr,
    mock: HttpMock,
}

struct Process {
    name: String,
    child: Child,
}

impl Site {
    async fn new(scenario: &Scenario) -> Result<Self> {
        // Under target/, because the system's temporary folder may be in memory, where syncs are free.
        let parent = env!("CARGO_TARGET_TMPDIR");
        std::fs::create_dir_all(parent)?;
        Ok(Self {
            folder: tempfile::tempdir_in(parent)?,
            mock: HttpMock::start(scenario).await?,
            address: TcpListener::bind("127.0.0.1:0")?.local_addr()?,
        })
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        std::fs::write(self.path(name), content)?;
        Ok(self.path(name))
    }

    /// A command that no setting of the user's can reach.
    fn command(&self, program: impl AsRef<Path>) -> Result<Command> {
        let inherited = std::env::var_os("PATH").unwrap_or_default();
        let fallbacks = [tools().join("conda/bin"), "/usr/sbin".into()];
        let path = std::env::join_paths(std::env::split_paths(&inherited).chain(fallbacks))?;
        let mut command = Command::new(program.as_ref());
        command.env_clear().env("PATH", path);
        command.env("HOME", self.folder.path());
        command.current_dir(self.folder.path()).stdin(Stdio::null());
        Ok(command)
    }

    /// Starts a proxy and waits until it listens.
    async fn serve(self, mut command: Command, path: &'static str) -> Result<Proxy> {
        let log = File::create(self.path("log"))?;
        let process = Process::spawn(command.stdout(log.try_clone()?).stderr(log))?;
        let address = self.address;
        let endpoint = Endpoint::Http {
            address,
            path,
            token: None,
        };
        let mut proxy = Proxy::new(endpoint, process, self);
        let start = Instant::now();
        while TcpStream::connect(address).await.is_err() {
            if proxy.process.child.try_wait()?.is_some() || start.elapsed() > PATIENCE {
                return proxy.explain(Err("it did not start listening".into()));
            }
            tokio::time::sleep(POLL).await;
        }
        Ok(proxy)
    }

    fn serve_stdio(self, mut command: Command) -> Result<Proxy> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Process::spawn(command.stderr(File::create(self.path("log"))?))?;
        let pipes = process.child.stdin.take().zip(process.child.stdout.take());
        let (stdin, stdout) = pipes.ok_or("no pipes")?;
        let endpoint = Endpoint::Stdio(Arc::new(Pipe::new(stdin, stdout)?));
        Ok(Proxy::new(endpoint, process, self))
    }
}

impl Proxy {
    fn new(endpoint: Endpoint, process: Process, site: Site) -> Self {
        Self {
            endpoint,
            filters: false,
            works_in_background: false,
            process,
            site,
        }
    }

    pub fn state(&self) -> std::path::PathBuf {
        self.site.path("state")
    }

    pub fn pid(&self) -> u32 {
        self.process.child.id()
    }

    /// Adds the proxy's name and the end of its log to an error.
    pub fn explain<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| {
            let log = std::fs::read_to_string(self.site.path("log")).unwrap_or_default();
            let lines: Vec<_> = log.lines().collect();
            let end = lines[lines.len().saturating_sub(10)..].join("\n  ");
            format!("{}: {error}\n  {end}", self.process.name).into()
        })
    }
}

impl Process {
    fn spawn(command: &mut Command) -> Result<Self> {
        let name = command.get_program().display().to_string();
        let child = command.spawn();
        let child = child.map_err(|cause| format!("cannot start {name}: {cause}"))?;
        Ok(Self { name, child })
    }

    fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.is_running() {
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        }
        let start = Instant::now();
        while self.is_running() && start.elapsed() < SHUTDOWN {
            std::thread::sleep(POLL);
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Where `scripts/tools` installs.
fn tools() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(".tools")
}
