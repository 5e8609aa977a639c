use std::fs;

use super::{json_lines, marks, read};
use crate::harness::*;

const RETENTION: &str = "record: {retention: {keep: 365d, archive: old}}";

fn archives(sandbox: &Sandbox) -> Vec<String> {
    let entries = fs::read_dir(sandbox.path("config/old"))
        .into_iter()
        .flatten();
    let mut paths =
        Vec::from_iter(entries.map(|entry| entry.unwrap().path().display().to_string()));
    paths.sort();
    paths
}

fn on_archives(sandbox: &Sandbox, command: &[&str], files: &[String]) -> Output {
    let files = files.iter().map(String::as_str);
    let arguments = command.iter().copied().chain(["--archive"]).chain(files);
    sandbox.cli(&Vec::from_iter(arguments))
}

/// Prunes every event, by a policy that the running Postern does not have.
fn prune_all(sandbox: &Sandbox, archive: &str) -> Output {
    let record = format!("record: {{retention: {{keep: 0s, archive: {archive}}}}}");
    let policy = sandbox.write(
        "config/eager.yaml",
        format!("version: 1\nservers: {{}}\n{record}"),
    );
    sandbox.cli(&["audit", "prune", "--config", policy.to_str().unwrap()])
}

#[test]
fn nothing_is_pruned_unless_it_is_old_and_archived() {
    let mut rig = Setup::new(Over::Http).start();
    read(&mut rig.client, ["kept"]);
    assert_contains(
        &rig.sandbox.cli(&["audit", "prune"]).exits(2),
        "record.retention",
    );
    rig.sandbox
        .edit_policy("version: 1", &format!("version: 1\n{RETENTION}"));
    assert_contains(&rig.sandbox.cli(&["audit", "prune"]).success(), "No event");

    rig.sandbox.write("config/a-file", "");
    assert_contains(
        &prune_all(&rig.sandbox, "a-file/old").exits(1),
        "cannot write an archive",
    );
    let journal = rig.sandbox.read("state/record/1-1.log");
    rig.sandbox
        .write("state/record/1-1.log", journal.replace("kept", "lost"));
    assert_contains(&prune_all(&rig.sandbox, "old").exits(1), "not intact");
    rig.sandbox.write("state/record/1-1.log", journal);

    assert_eq!(marks(&rig.sandbox.recorded_calls()), json!(["kept"]));
    assert_eq!(archives(&rig.sandbox), [""; 0]);
}

#[test]
fn pruning_keeps_the_chain_verifiable_and_the_proposals_whole() {
    let mut rig = Setup::new(Over::Http).start();
    let key = rig.sandbox.cli(&["audit", "key"]).success();
    let id = rig.propose(json!({"mark": "held"}));
    for mark in ["gone-1", "gone-2", "gone-3"] {
        read(&mut rig.client, [mark]);
        prune_all(&rig.sandbox, "old").success();
        if mark == "gone-1" {
            rig.sandbox.write(
                "work/early",
                rig.sandbox.cli(&["audit", "checkpoint"]).success(),
            );
            rig.crash_and_restart();
        }
    }
    read(&mut rig.client, ["kept"]);
    assert_eq!(marks(&rig.sandbox.recorded_calls()), json!(["kept"]));
    assert!(!rig.sandbox.path("state/record/1-1.log").exists());
    if cfg!(target_os = "linux") {
        assert_lacks(&rig.sandbox.stored(), "gone-");
    }
    rig.sandbox.cli(&["approve", &id]).success();

    let verify = [
        "audit",
        "verify",
        "--json",
        "--checkpoint",
        "early",
        "--key",
        key.trim(),
    ];
    assert_contains(&rig.sandbox.cli(&verify).exits(1), "was not checked");
    let live = rig.sandbox.cli(&["audit", "verify", "--json"]).json();
    let mut files = archives(&rig.sandbox);
    files.reverse();
    let archived = on_archives(&rig.sandbox, &verify, &files).json();
    assert_eq!(
        (&archived["archived"], &archived["events"]),
        (&json!(0), &live["archived"])
    );
    let listed = on_archives(&rig.sandbox, &["audit", "--jsonl"], &files).success();
    assert_eq!(
        marks(&json_lines(&listed)),
        json!(["held", "gone-1", "gone-2", "gone-3"])
    );

    files.remove(1);
    assert_contains(
        &on_archives(&rig.sandbox, &verify, &files).exits(1),
        "does not start there",
    );
    let stranger = Sandbox::new().cli(&["audit", "key"]).success();
    let distrusted = rig
        .sandbox
        .cli(&["audit", "verify", "--key", stranger.trim()]);
    assert_contains(
        &distrusted.exits(1),
        "the last pruning was signed by another key",
    );
}

#[test]
fn a_serving_postern_applies_the_retention_by_itself() {
    let mut rig = Setup::new(Over::Http).policy(RETENTION).start();
    read(&mut rig.client, ["old"]);
    rig.sandbox.edit_policy("365d", "0s");
    rig.postern.wait_for("were moved to");
    read(&mut rig.client, ["new"]);
    assert_eq!(marks(&rig.sandbox.recorded_calls()), json!(["new"]));
    assert_eq!(rig.sandbox.list(&["audit", "--kind", "archive"]).len(), 1);
    rig.sandbox.cli(&["audit", "verify"]).success();
}

#[test]
fn a_restored_backup_does_not_overwrite_an_archive() {
    let sandbox = Sandbox::new();
    let [state, backup] = ["state", "backup"].map(|name| sandbox.path(name));
    let record = |name| sandbox.cli(&["token", "create", "--role", "viewer", "--name", name]);
    record("early").success();
    let mut copy = sandbox.program("cp");
    Process::spawn(copy.arg("-Rp").arg(&state).arg(&backup))
        .finish()
        .success();
    record("since-the-backup").success();
    prune_all(&sandbox, "old").success();

    fs::remove_dir_all(&state).unwrap();
    fs::rename(backup, state).unwrap();
    prune_all(&sandbox, "old").success();
    let kept = on_archives(&sandbox, &["audit", "--jsonl"], &archives(&sandbox));
    assert_contains(&kept.success(), "since-the-backup");
}
