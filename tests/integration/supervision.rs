//! Postern as a parent: when it is killed, as a container's PID 1, and towards a curious child.

use crate::harness::*;

/// A policy whose one server is a shell script.
fn sandbox_with(script: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let server = json!({"command": "sh", "args": ["-c", script], "tools": ["*"]});
    sandbox.policy(&format!("servers: {}", json!({"script": server})));
    sandbox
}

/// What the server's script printed to stderr between `<` and `>`.
fn reported(postern: &mut Postern) -> String {
    let line = postern.wait_for("report <");
    line.split('>').next().unwrap().to_owned()
}

#[test]
fn a_killed_postern_takes_even_a_stubborn_grandchild_with_it() {
    let sandbox = sandbox_with(r#"trap '' TERM; sleep 600 & echo "report <$$ $!>" >&2; wait"#);
    let mut postern = sandbox.run(&[]);
    let report = reported(&mut postern);
    let ids: Vec<u32> = report.split(' ').map(|id| id.parse().unwrap()).collect();
    assert!(ids.iter().all(|&id| is_running(id)));

    postern.signal(Signal::KILL);
    until("both to end", || !ids.iter().any(|&id| is_running(id)));
}

#[cfg(target_os = "linux")]
fn run_under(sandbox: &Sandbox, wrapper: &str) -> Postern {
    let mut command = sandbox.program("unshare");
    command.arg("--map-root-user").args(wrapper.split(' '));
    command.arg(env!("CARGO_BIN_EXE_postern"));
    Postern::start(command.args(["run", "--listen", "127.0.0.1:0"]))
}

#[test]
#[cfg(target_os = "linux")]
fn as_pid_1_it_reaps_orphans_and_passes_on_sigterm() {
    // A zombie keeps its folder in /proc until it is reaped.
    let sandbox = sandbox_with(
        r#"orphan=$(sleep 0.1 >/dev/null & echo $!)
        while [ -e /proc/$orphan ]; do sleep 0.05; done
        echo "report <$(cat /proc/1/comm)>" >&2; kill -TERM 1; cat >/dev/null"#,
    );
    let mut postern = run_under(&sandbox, "--pid --fork --mount-proc");
    assert_eq!(reported(&mut postern), "postern");
    postern.finish().success();
}

#[test]
#[cfg(target_os = "linux")]
fn a_child_can_read_its_own_environment_but_not_posterns() {
    let sandbox = sandbox_with(
        r#"can_read() { cat /proc/$1/environ >/dev/null 2>&1 && echo yes || echo no; }
        echo "report <$(can_read $$) $(can_read $PPID)>" >&2; cat >/dev/null"#,
    );
    // Without capabilities, even a test that runs as root is an ordinary user.
    let mut postern = run_under(&sandbox, "setpriv --bounding-set=-all");
    assert_eq!(reported(&mut postern), "yes no");
}
