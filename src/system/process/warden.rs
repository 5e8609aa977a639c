//! Ends the children's process groups when Postern dies without doing so, as after `kill -9`.
//!
//! The warden is a second copy of this binary. It reads group ids from a pipe, and the end of that
//! pipe means that Postern is gone. Linux's parent-death signal would reach only the child itself,
//! which for `npx` or `sh -c` is not the server.

use std::collections::HashSet;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};

use super::group::{POLL, TERM_GRACE};

/// The name under which this binary acts as the warden.
const NAME: &str = "postern-warden";

/// `None` in a program that did not call [`init`], and so could not play the part.
static WARDEN: Mutex<Option<Warden>> = Mutex::new(None);

#[derive(Default)]
struct Warden {
    process: Option<Child>,
    groups: HashSet<Pid>,
}

pub(in crate::system) fn init() {
    if std::env::args_os().next().is_some_and(|name| name == NAME) {
        serve();
        std::process::exit(0);
    }
    *WARDEN.lock() = Some(Warden::default());
}

pub(super) fn watch(group: Pid) {
    if let Some(warden) = &mut *WARDEN.lock() {
        warden.groups.insert(group);
        if let Err(cause) = warden.tell('+', group).or_else(|_| warden.start()) {
            tracing::warn!("children may outlive a killed Postern: no warden: {cause}");
        }
    }
}

pub(super) fn forget(group: Pid) {
    if let Some(warden) = &mut *WARDEN.lock() {
        warden.groups.remove(&group);
        // A warden that has died has forgotten it already.
        let _ = warden.tell('-', group);
    }
}

impl Warden {
    fn start(&mut self) -> io::Result<()> {
        if let Some(mut dead) = self.process.take() {
            dead.wait()?;
        }
        let mut command = Command::new(crate::system::this_program()?);
        // In a group of its own, it survives a signal to Postern's.
        command.arg0(NAME).env_clear().process_group(0);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        self.process = Some(command.stdin(Stdio::piped()).spawn()?);
        (self.groups.iter()).try_for_each(|&group| self.tell('+', group))
    }

    fn tell(&self, sign: char, group: Pid) -> io::Result<()> {
        let pipe = self.process.as_ref().and_then(|it| it.stdin.as_ref());
        // One write, so that a death in the middle cannot leave part of an id.
        let line = format!("{sign}{}\n", group.as_raw_nonzero());
        (pipe.ok_or(io::ErrorKind::NotConnected)?).write_all(line.as_bytes())
    }
}

fn serve() {
    let mut groups = HashSet::new();
    for line in io::stdin().lines().map_while(Result::ok) {
        let id = line.parse::<i32>().unwrap_or_default();
        // Signalling group 1 would mean every process.
        match Pid::from_raw(id.saturating_abs()).filter(|group| !group.is_init()) {
            Some(group) if id > 0 => groups.insert(group),
            Some(group) => groups.remove(&group),
            None => continue,
        };
    }
    groups.retain(|&group| kill_process_group(group, Signal::TERM).is_ok());
    let deadline = Instant::now() + TERM_GRACE;
    while !groups.is_empty() && Instant::now() < deadline {
        std::thread::sleep(POLL);
        groups.retain(|&group| test_kill_process_group(group).is_ok());
    }
    for group in groups {
        let _ = kill_process_group(group, Signal::KILL);
    }
}
