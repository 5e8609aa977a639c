use std::fs;
use std::io::{Read, Write};
use std::path::Path;

use flate2::{Compression, read::GzDecoder, write::GzEncoder};

use super::{json_lines, marks, read};
use crate::harness::*;

const MARKS: [&str; 5] = ["mark-a", "mark-b", "mark-c", "mark-d", "mark-e"];

/// What is done to a file's lines, given the place of `mark-c`, and the mark of the event to blame.
type Tampering = (&'static str, fn(&mut Vec<String>, usize), &'static str);

#[rustfmt::skip]
const TAMPERINGS: [Tampering; 9] = [
    ("an argument changed", |lines, at| lines[at] = lines[at].replace("mark-c", "mark-x"), "mark-c"),
    ("a longer argument", |lines, at| lines[at] = lines[at].replace("mark-c", "mark-xyz"), "mark-c"),
    ("the caller changed", |lines, at| lines[at] = lines[at].replace("local", "other"), "mark-c"),
    ("the decision changed", |lines, at| lines[at] = lines[at].replace("\"allow\"", "\"deny\""), "mark-c"),
    ("garbled", |lines, at| lines[at] = "garbage\n".into(), "mark-c"),
    ("removed", |lines, at| drop(lines.remove(at)), "mark-c"),
    ("reordered", |lines, at| lines.swap(at, at + 1), "mark-c"),
    ("repeated", |lines, at| lines.insert(at, lines[at - 1].clone()), "mark-c"),
    ("the tail cut", |lines, at| lines.truncate(at), "mark-c"),
];

fn tampered(text: &str, tamper: fn(&mut Vec<String>, usize)) -> String {
    let mut lines = Vec::from_iter(text.split_inclusive('\n').map(str::to_owned));
    let at = lines.iter().position(|line| line.contains("mark-c"));
    tamper(&mut lines, at.unwrap());
    lines.concat()
}

fn blame(events: &[Value], mark: &str) -> String {
    let event = events
        .iter()
        .find(|event| event["arguments"]["mark"] == mark);
    format!("not intact at event {}:", event.unwrap()["seq"])
}

fn key(sandbox: &Sandbox) -> String {
    sandbox.cli(&["audit", "key"]).success().trim().to_owned()
}

fn copy(sandbox: &Sandbox, from: &str, to: &str) {
    let _ = fs::remove_dir_all(sandbox.path(to));
    let mut copy = sandbox.program("cp");
    copy.arg("-a")
        .args([from, to].map(|name| sandbox.path(name)));
    Process::spawn(&mut copy).finish().success();
}

#[test]
fn verify_names_the_event_that_was_tampered_with_among_several_writers() {
    let mut rig = Setup::new(Over::Http).start();
    let mut other = rig.sandbox.stdio(&["--server", "s"], LEGACY);
    for mark in MARKS {
        read(&mut rig.client, [mark]);
        read(&mut other, ["between"]);
    }
    let events = rig.sandbox.recorded_calls();
    rig.postern.stop();

    let journal = "state/record/1-1.log";
    let intact = rig.sandbox.read(journal);
    each(TAMPERINGS, |(_, tamper, mark)| {
        rig.sandbox.write(journal, tampered(&intact, tamper));
        let verdict = rig.sandbox.cli(&["audit", "verify"]).exits(1);
        assert_contains(&verdict, &blame(&events, mark));
    });
    rig.sandbox.write(journal, intact);
    rig.sandbox.cli(&["audit", "verify"]).success();
}

#[test]
fn a_checkpoint_shows_a_cut_tail_and_a_rewritten_history() {
    let Rig {
        sandbox,
        postern,
        mut client,
        server: _server,
    } = Setup::new(Over::Http).start();
    read(&mut client, ["early"]);
    postern.stop();
    let (key, early) = (key(&sandbox), sandbox.list(&["audit"]).len());
    copy(&sandbox, "state", "before");
    let serve = |marks: [&str; 2]| {
        let postern = sandbox.run(&[]);
        read(&mut postern.connect("/mcp/s"), marks);
        postern.stop();
    };
    serve(["true-1", "true-2"]);
    let checkpoint = sandbox.cli(&["audit", "checkpoint"]).success();
    let verify = |checkpoint: &str, key: &str| {
        sandbox.write("work/checkpoint", checkpoint);
        sandbox.cli(&[
            "audit",
            "verify",
            "--checkpoint",
            "checkpoint",
            "--key",
            key,
        ])
    };
    serve(["later-1", "later-2"]);
    verify(&checkpoint, &key).success();
    verify(
        &format!("\u{feff}{}\r\n\r\n", checkpoint.trim()),
        &key.to_uppercase(),
    )
    .success();

    let forged = checkpoint.replace("\"events\":", "\"events\":1");
    assert_contains(
        &verify(&forged, &key).exits(1),
        "changed after it was signed",
    );
    let stranger = self::key(&Sandbox::new());
    assert_contains(
        &verify(&checkpoint, &stranger).exits(1),
        "signed by another key",
    );
    assert_contains(&verify("{}", &key).exits(2), "is not a checkpoint");
    assert_contains(
        &verify(&checkpoint, "1234").exits(2),
        "expected a public key",
    );

    // An older state is consistent in itself, and so is another history from there.
    copy(&sandbox, "before", "state");
    sandbox.cli(&["audit", "verify"]).success();
    let cut = format!("at event {}: the record ends before it", early + 1);
    assert_contains(&verify(&checkpoint, &key).exits(1), &cut);
    serve(["false-1", "false-2"]);
    sandbox.cli(&["audit", "verify"]).success();
    assert_contains(
        &verify(&checkpoint, &key).exits(1),
        "rewritten since the checkpoint",
    );
}

fn gunzip(path: &Path) -> String {
    let (mut text, file) = (String::new(), fs::File::open(path).unwrap());
    GzDecoder::new(file).read_to_string(&mut text).unwrap();
    text
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn an_archive_is_checked_elsewhere_with_the_public_key_alone() {
    let mut rig = Setup::new(Over::Http).start();
    read(&mut rig.client, MARKS);
    let (events, key) = (rig.sandbox.recorded_calls(), key(&rig.sandbox));
    rig.sandbox.cli(&["audit", "archive", "all.gz"]).success();
    let again = rig.sandbox.cli(&["audit", "archive", "all.gz"]);
    assert_contains(&again.exits(1), "exists");
    let intact = gunzip(&rig.sandbox.path("work/all.gz"));

    let elsewhere = Sandbox::new();
    let verify = |bytes: &[u8], key: &str| {
        elsewhere.write("work/all.gz", bytes);
        elsewhere.cli(&["audit", "verify", "--archive", "all.gz", "--key", key])
    };
    assert_contains(&verify(&gzip(&intact), &key).success(), "intact");
    let listed = elsewhere.cli(&["audit", "--archive", "all.gz", "--kind", "call", "--jsonl"]);
    let listed = json_lines(&listed.success());
    assert_eq!((marks(&listed), &listed), (json!(MARKS), &events));
    assert!(!elsewhere.path("state").exists());

    each(TAMPERINGS, |(_, tamper, mark)| {
        let verdict = verify(&gzip(&tampered(&intact, tamper)), &key).exits(1);
        assert_contains(&verdict, &blame(&events, mark));
    });
    let last_removed = tampered(&intact, |lines, at| drop(lines.remove(at + 2)));
    assert_contains(
        &verify(&gzip(&last_removed), &key).exits(1),
        &blame(&events, "mark-e"),
    );
    let extended = tampered(&intact, |lines, at| lines.push(lines[at].clone()));
    assert_contains(
        &verify(&gzip(&extended), &key).exits(1),
        "after the signature",
    );
    let stranger = self::key(&elsewhere);
    assert_contains(
        &verify(&gzip(&intact), &stranger).exits(1),
        "signed by another key",
    );
    assert_contains(
        &verify(b"plain text", &key).exits(1),
        "cannot read the archive",
    );
    let keyless = elsewhere.cli(&["audit", "verify", "--archive", "all.gz"]);
    assert_contains(&keyless.exits(2), "--key");
}

#[test]
fn checkpoints_reach_the_log_signed_with_the_policys_key() {
    let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
    let key = format!("ed25519:{}", hex::encode(pair.public_key_raw()));
    let setup = Setup::new(Over::Http).file("key.pem", &pair.serialize_pem());
    let mut rig = setup
        .policy("record: {key: key.pem, checkpoint_every: 1s}")
        .start();
    assert_eq!(self::key(&rig.sandbox), key);
    read(&mut rig.client, MARKS);
    let last = rig.sandbox.recorded_calls().pop().unwrap();
    let line = eventually("a checkpoint of the calls", || {
        let log = rig.postern.log();
        let mut lines = log
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.find(|line| line["checkpoint"]["position"]["events"].as_i64() >= last["seq"].as_i64())
    });
    rig.sandbox.write("work/line", line.to_string());
    rig.sandbox
        .cli(&["audit", "verify", "--checkpoint", "line", "--key", &key])
        .success();
}
