//! A network of its own, for programs that bind every interface or call home. Linux only.

use std::process::{Command, Stdio};

const INSIDE: &str = "TEST_IS_IN_NAMESPACE";

/// Runs `body`, which must be the whole of a test, where loopback is the only network and
/// what it mounts is its own.
///
/// A process with threads cannot enter a user namespace, so the test is started again in one.
pub fn with_loopback_only(body: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return body();
    }
    let output = Command::new("unshare")
        .args(["--map-root-user", "--net", "--mount", "sh", "-c"])
        .arg(r#"PATH=$PATH:/usr/sbin ip link set lo up && exec "$0" "$@""#)
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap()])
        .env(INSIDE, "1")
        .stdin(Stdio::null())
        .output()
        .expect("cannot run unshare, which is part of util-linux");
    let printed = [output.stdout, output.stderr].concat();
    let printed = String::from_utf8_lossy(&printed);
    assert!(printed.contains("test result: ok. 1 passed"), "{printed}");
}
