use std::collections::HashSet;
use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::marks;
use crate::harness::*;

/// Whether the call was answered. A killed Postern breaks the connection at any point.
fn try_call(client: &Client, tool: &str, mark: &str) -> bool {
    let params = json!({"name": tool, "arguments": {"mark": mark}});
    let request = client.post(&client.frame(1, "tools/call", params));
    request.try_send().is_ok_and(|answer| answer.status == 200)
}

fn recorded(sandbox: &Sandbox) -> HashSet<String> {
    serde_json::from_value(marks(&sandbox.recorded_calls())).unwrap()
}

#[test]
fn every_answered_call_survives_kills_under_load() {
    let mut rig = Setup::new(Over::Http)
        .policy("defaults: {write: allow}")
        .start();
    let mut answered = Vec::new();
    // Four callers race, so no two kills find Postern at the same point.
    for (round, enough) in [1, 37, 5, 160, 74, 19, 240, 11].into_iter().enumerate() {
        let (count, url) = (&AtomicUsize::new(0), &rig.postern.url("/mcp/s"));
        let opened = &std::sync::Barrier::new(5);
        std::thread::scope(|scope| {
            let callers = ["read", "read", "write", "wipe"].into_iter().enumerate();
            let callers = Vec::from_iter(callers.map(|(caller, tool)| {
                scope.spawn(move || {
                    let client = Client::http(url).open(LEGACY);
                    opened.wait();
                    let marks = (0..).map(|n| format!("{round}-{caller}-{n}"));
                    let marks = marks.take_while(|mark| try_call(&client, tool, mark));
                    Vec::from_iter(marks.inspect(|_| _ = count.fetch_add(1, Relaxed)))
                })
            }));
            opened.wait();
            until("enough calls", || count.load(Relaxed) >= enough);
            rig.postern.kill();
            answered.extend(
                callers
                    .into_iter()
                    .flat_map(|caller| caller.join().unwrap()),
            );
        });
        rig.sandbox.cli(&["audit", "verify"]).success();
        rig.postern = rig.sandbox.run(&[]);
    }

    let recorded = recorded(&rig.sandbox);
    answered.retain(|mark| !recorded.contains(mark));
    assert_eq!(answered, [""; 0]);

    let intents = rig.sandbox.list(&["audit", "--kind", "intent"]);
    for received in rig.server.received("tools/call") {
        let params = &received.message()["params"];
        let intended = |intent: &Value| intent["arguments"] == params["arguments"];
        assert!(
            params["name"] == "read" || intents.iter().any(intended),
            "{params}"
        );
    }
}

#[test]
fn a_full_disk_refuses_calls_until_there_is_room() {
    with_loopback_only(|| {
        let disk = tempfile::tempdir().unwrap();
        let root = disk.path().to_str().unwrap();
        let system = |command: &[&str]| {
            let mut program = std::process::Command::new(command[0]);
            Process::spawn(program.args(&command[1..]))
                .finish()
                .success();
        };
        system(&["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", root]);
        let setup = Setup::new(Over::Http).policy("defaults: {write: allow}");
        let mut rig = setup.env("POSTERN_STATE", &format!("{root}/state")).start();
        let metrics = Request::get(&(super::console(&mut rig.postern) + "/metrics"));
        let mut call = |tool, mark: &str| rig.client.call(tool, json!({"mark": mark}));
        call("read", "first").text();

        let filler = disk.path().join("filler");
        fs::write(&filler, vec![0; 4 << 20]).unwrap_err();
        // The journal's last page has room for a few more.
        let mut attempts = (0..50).map(|n| call("write", &format!("squeezed-{n}")));
        let first_refusal = attempts
            .find(|answer| answer.get("error").is_some())
            .unwrap();
        for refusal in [
            first_refusal,
            call("read", "refused"),
            call("write", "refused"),
        ] {
            assert_eq!(refusal.error_code(), -31003);
            assert_contains(&refusal.failure(), "No space left on device");
        }
        assert_contains(&metrics.send().text(), "postern_record_writable 0");

        fs::remove_file(filler).unwrap();
        call("write", "resumed").text();
        assert_contains(&metrics.send().text(), "postern_record_writable 1");

        let recorded = recorded(&rig.sandbox);
        assert!(recorded.contains("resumed"));
        for received in rig.server.received("tools/call") {
            let mark = received.message()["params"]["arguments"]["mark"].clone();
            assert!(
                mark != "refused" && recorded.contains(mark.as_str().unwrap()),
                "{mark}"
            );
        }
        rig.sandbox.cli(&["audit", "verify"]).success();
        system(&["umount", "--lazy", root]);
    });
}
