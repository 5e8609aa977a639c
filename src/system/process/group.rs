//! A child's process group, which also holds whatever the child starts.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::process::{Child, Command};
use tokio::time::{sleep, timeout};

use super::warden;

/// How long a group gets between TERM and KILL.
pub(super) const TERM_GRACE: Duration = Duration::from_millis(1500);
/// No system call waits for a group, or for processes that are not our children.
pub(super) const POLL: Duration = Duration::from_millis(10);

/// Dropping it kills the group.
pub(super) struct Group {
    id: Pid,
    /// An empty group's id may be given to another, so it is never signalled again.
    ended: AtomicBool,
}

impl Group {
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let child = command.process_group(0).spawn()?;
        let id = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let id = id.expect("a child has an id until it is awaited");
        warden::watch(id);
        let ended = AtomicBool::new(false);
        Ok((child, Self { id, ended }))
    }

    /// Sends TERM, and KILL to whatever is left after the grace period.
    pub async fn end(&self) {
        if self.ended.load(Ordering::Relaxed) {
            return;
        }
        let _ = kill_process_group(self.id, Signal::TERM);
        let emptied = async {
            while test_kill_process_group(self.id).is_ok() {
                sleep(POLL).await;
            }
        };
        match timeout(TERM_GRACE, emptied).await {
            Ok(()) => self.release(),
            Err(_) => self.kill(),
        }
    }

    /// Leaves what is in the group to itself.
    pub fn release(&self) {
        if !self.ended.swap(true, Ordering::Relaxed) {
            warden::forget(self.id);
        }
    }

    fn kill(&self) {
        if !self.ended.load(Ordering::Relaxed) {
            let _ = kill_process_group(self.id, Signal::KILL);
            self.release();
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}
