//! A container's init.
//!
//! PID 1 inherits every orphan and must reap it, but waiting for any child would take the statuses
//! that tokio waits for. So PID 1 does nothing else, and the real Postern is its child.

use std::io::{self, IsTerminal};
use std::process::Command;

use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
use tokio::signal::unix::{SignalKind, signal};

pub(super) fn supervise() -> ! {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build();
    let status = runtime.and_then(|runtime| runtime.block_on(run_child()));
    std::process::exit(status.unwrap_or_else(|cause| {
        eprintln!("postern: cannot run as PID 1: {cause}");
        1
    }))
}

async fn run_child() -> io::Result<i32> {
    let mut forwarded = vec![Signal::TERM, Signal::HUP, Signal::USR1, Signal::USR2];
    // A terminal sends these to the child itself, and a second one would cut its shutdown short.
    if !io::stdin().is_terminal() {
        forwarded.extend([Signal::INT, Signal::QUIT]);
    }
    let listeners = (forwarded.into_iter())
        .map(|it| Ok((it, signal(SignalKind::from_raw(it.as_raw()))?)))
        .collect::<io::Result<Vec<_>>>()?;
    let mut exits = signal(SignalKind::child())?;

    let mut command = Command::new(std::env::current_exe()?);
    let child = Pid::from_child(&command.args(std::env::args_os().skip(1)).spawn()?);
    for (kind, mut listener) in listeners {
        tokio::spawn(async move {
            while listener.recv().await.is_some() && kill_process(child, kind).is_ok() {}
        });
    }
    loop {
        while let Some((pid, status)) = wait(WaitOptions::NOHANG)? {
            if pid == child {
                let by_signal = status.terminating_signal().map(|signal| 128 + signal);
                return Ok(status.exit_status().or(by_signal).unwrap_or(1));
            }
        }
        exits.recv().await;
    }
}
