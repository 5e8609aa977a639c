//! The Dockerfile's final stage, and Postern as a container's first process.

use std::fs;
use std::path::Path;
use std::process::Command;

use rustix::process::{Pid, kill_process};

use super::finish;
use crate::harness::*;

const BINARY: &str = env!("CARGO_BIN_EXE_postern");

fn buildah(sandbox: &Sandbox, arguments: &[&str]) -> Command {
    let mut command = sandbox.program("buildah");
    command
        .arg("--root")
        .arg(sandbox.path("images"))
        .arg("--runroot")
        .arg(sandbox.path("run"));
    command
        .arg("--storage-driver=vfs")
        .args(arguments)
        .env("BUILDAH_ISOLATION", "chroot");
    command
}

/// What the first stage leaves, made from the binary under test and the libraries that it loads.
fn first_stage(sandbox: &Sandbox) {
    let place = |from: &str, to: &str| {
        fs::copy(from, sandbox.write(&format!("work/built{to}"), "")).unwrap()
    };
    place(BINARY, "/out/root/usr/local/bin/postern");
    let libraries = finish(sandbox.program("ldd").arg(BINARY)).success();
    for library in libraries
        .split_whitespace()
        .filter(|word| word.starts_with('/'))
    {
        place(library, &format!("/out/root{library}"));
    }
    fs::create_dir(sandbox.path("work/built/out/state")).unwrap();
}

#[test]
fn the_final_stage_serves_a_call_as_an_ordinary_user() {
    let sandbox = Sandbox::new();
    first_stage(&sandbox);
    // The server is trusted only if the image's bundle is found.
    let authority = Authority::new();
    sandbox.write(
        "work/built/etc/ssl/certs/ca-certificates.crt",
        authority.pem(),
    );
    let server = Scripted::https(&sandbox, &authority.issue("127.0.0.1"), None);
    sandbox.policy(&format!("servers: {{s: {}}}", server.entry("")));

    let mut build = buildah(
        &sandbox,
        &[
            "build",
            "--pull-never",
            "--build-context=build=built",
            "--tag=postern",
        ],
    );
    finish(build.arg("--file").arg(repository("Dockerfile")).arg(".")).success();
    finish(&mut buildah(
        &sandbox,
        &["from", "--pull-never", "--name=running", "postern"],
    ))
    .success();
    let image = finish(&mut buildah(&sandbox, &["inspect", "running"])).json();
    let config = &image["OCIv1"]["config"];
    let words = super::each_of(&config["Entrypoint"]).chain(super::each_of(&config["Cmd"]));

    let volume = format!(
        "--volume={}:/etc/postern:ro",
        sandbox.path("config").display()
    );
    let mut run = buildah(
        &sandbox,
        &[
            "run",
            &volume,
            "--env=POSTERN_LISTEN=127.0.0.1:0",
            "running",
            "--",
        ],
    );
    let mut postern = Postern::start(run.args(words.map(super::text)));
    assert_eq!(
        postern
            .connect("/mcp/s")
            .call("read", json!({}))
            .text_as_json()["called"],
        "read"
    );

    let inside = descendants(postern.id())
        .into_iter()
        .find(|id| status(*id, "Name") == "postern")
        .unwrap();
    assert_eq!(status(inside, "Uid"), "65532\t65532\t65532\t65532");
    terminate(inside);
    postern.finish().exits(0);
}

#[test]
fn as_the_first_process_it_reaps_orphans_and_stops_on_sigterm() {
    let sandbox = Sandbox::new();
    let server = Scripted::stdio(&sandbox, json!({}));
    let script = format!(
        "(sleep 600 &); exec node \"{}\" \"{}\"",
        repository("fixtures/scripted/stdio.mts").display(),
        server.folder()
    );
    sandbox.policy(&format!(
        "servers: {{s: {{command: sh, args: {}, tools: [read]}}}}",
        json!(["-c", script])
    ));
    let mut command = sandbox.program("unshare");
    command.args(["--map-root-user", "--pid", "--mount-proc", "--kill-child"]);
    let mut postern = Postern::start(command.args([BINARY, "run", "--listen", "127.0.0.1:0"]));
    let mut agent = postern.connect("/mcp/s");
    agent.call("read", json!({})).text();

    let all = descendants(postern.id());
    assert!(status(all[0], "NSpid").ends_with("\t1"));
    let orphan = *all
        .iter()
        .rfind(|id| status(**id, "Name") == "sleep")
        .unwrap();
    terminate(orphan);
    until("the orphan to be reaped", || {
        !Path::new(&format!("/proc/{orphan}")).exists()
    });
    terminate(all[0]);
    postern.finish().exits(0);
}

#[test]
fn the_dockerfiles_lint() {
    let sandbox = Sandbox::new();
    each(
        [
            "Dockerfile",
            "deploy/images/node.Dockerfile",
            "deploy/images/python.Dockerfile",
        ],
        |file| {
            assert_eq!(
                finish(
                    sandbox
                        .program("dockerfile-utils")
                        .arg("lint")
                        .arg(repository(file))
                )
                .success(),
                ""
            );
        },
    );
}

/// Each parent comes before its children.
fn descendants(id: u32) -> Vec<u32> {
    let children =
        finish(Command::new("ps").args(["-o", "pid=", "--ppid", &id.to_string()])).stdout;
    let children = children
        .split_whitespace()
        .map(|child| child.parse().unwrap());
    children
        .flat_map(|child| std::iter::once(child).chain(descendants(child)))
        .collect()
}

fn status(id: u32, field: &str) -> String {
    let status = fs::read_to_string(format!("/proc/{id}/status")).unwrap_or_default();
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix(field)?.strip_prefix(":\t"));
    value.unwrap_or_default().to_owned()
}

fn terminate(id: u32) {
    kill_process(Pid::from_raw(id.try_into().unwrap()).unwrap(), Signal::TERM).unwrap();
}
