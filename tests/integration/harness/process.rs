//! Child processes that end with their test, and show their log if it fails.

use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use rustix::process::{Pid, kill_process, kill_process_group};
use serde_json::Value;
use tempfile::NamedTempFile;

pub use rustix::process::Signal;

use super::eventually;

pub struct Process {
    name: String,
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Process {
    /// Starts a program with no input, keeping what it prints.
    pub fn spawn(command: &mut Command) -> Self {
        let stdout = NamedTempFile::new().unwrap();
        command.stdin(Stdio::null());
        command.stdout(stdout.reopen().unwrap());
        Self::start(command, stdout)
    }

    /// Starts a program to talk to.
    pub fn piped(command: &mut Command) -> (Self, ChildStdin, ChildStdout) {
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = Self::start(command, NamedTempFile::new().unwrap());
        let stdin = process.child.stdin.take().unwrap();
        let stdout = process.child.stdout.take().unwrap();
        (process, stdin, stdout)
    }

    fn start(command: &mut Command, stdout: NamedTempFile) -> Self {
        let arguments: Vec<_> = command.get_args().collect();
        let name = format!("{:?} {arguments:?}", command.get_program());
        let stderr = NamedTempFile::new().unwrap();
        command.stderr(stderr.reopen().unwrap()).process_group(0);
        let child = command.spawn();
        let child = child.unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        Self {
            name,
            child,
            stdout,
            stderr,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        contents(&self.stdout)
    }

    /// What it has written to stderr so far.
    pub fn log(&self) -> String {
        contents(&self.stderr)
    }

    /// Waits for a whole line with `marker` on either output, and returns the rest of that line.
    #[track_caller]
    pub fn wait_for(&mut self, marker: &str) -> String {
        eventually(&format!("{marker:?} from {}", self.name), || {
            let exited = self.has_exited();
            let printed = self.stdout() + &self.log();
            let rest = printed
                .split_once(marker)
                .and_then(|(_, rest)| rest.split_once('\n'));
            assert!(
                rest.is_some() || !exited,
                "{} ended before {marker:?}",
                self.name
            );
            rest.map(|(line, _)| line.to_owned())
        })
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Ends it without warning, leaving its children to fend for themselves.
    pub fn kill(&mut self) {
        self.signal(Signal::KILL);
        self.finish();
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// Waits for it to end.
    #[track_caller]
    pub fn finish(&mut self) -> Output {
        let what = format!("{} to end", self.name);
        let status = eventually(&what, || self.child.try_wait().unwrap());
        Output {
            code: status.code(),
            stdout: self.stdout(),
            stderr: self.log(),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Once it has been reaped, its id may be another's.
        if !self.has_exited() {
            let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
            let _ = self.child.wait();
        }
        if std::thread::panicking() {
            let printed = self.stdout() + &self.log();
            let lines: Vec<_> = printed.lines().collect();
            eprintln!("--- {:.300}", self.name);
            for line in &lines[lines.len().saturating_sub(40)..] {
                eprintln!("{line:.400}");
            }
        }
    }
}

fn contents(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned()
}

/// Whether a process exists and is more than a zombie.
pub fn is_running(id: u32) -> bool {
    let state = Process::spawn(Command::new("ps").args(["-o", "stat=", "-p", &id.to_string()]))
        .finish()
        .stdout;
    !state.trim().is_empty() && !state.trim().starts_with('Z')
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// Checks the exit status, and returns all that was printed.
    #[track_caller]
    pub fn exits(self, code: i32) -> String {
        let printed = self.stdout + &self.stderr;
        assert_eq!(self.code, Some(code), "{printed}");
        printed
    }

    /// Checks for success, and returns stdout.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        let stdout = self.success();
        serde_json::from_str(&stdout).unwrap_or_else(|error| panic!("{error} in:\n{stdout}"))
    }
}
