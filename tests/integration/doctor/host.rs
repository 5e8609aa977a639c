//! A policy, its servers and the files around it.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use super::{assert_only, findings};
use crate::harness::*;

const SECRET: &str = "the-servers-own-secret";

fn write_secret(sandbox: &Sandbox, name: &str, mode: u32) {
    fs::set_permissions(sandbox.write(name, SECRET), Permissions::from_mode(mode)).unwrap();
}

#[test]
fn a_server_that_answers_with_no_credential_is_found() {
    let sandbox = Sandbox::new();
    write_secret(&sandbox, "secrets/key", 0o600);
    let policy = |server: &Scripted| {
        let entry = server.entry("credential: key");
        sandbox.policy(&format!(
            "servers: {{s: {entry}}}\ncredentials: {{key: {{file: ../secrets/key}}}}"
        ));
    };
    let open = [
        Scripted::http(&sandbox, json!({})),
        Scripted::http(&sandbox, json!({"version": MODERN})),
        Scripted::sse(&sandbox, json!({})),
    ];
    for server in open {
        policy(&server);
        assert!(findings(&sandbox, &["--offline"]).is_empty() && server.log().is_empty());
        assert_only(
            &findings(&sandbox, &[]),
            &["error[anonymous]", "the server s"],
        );
        assert!(server.called().is_empty());
    }

    let mut guarded = Scripted::http(&sandbox, json!({"token": SECRET}));
    policy(&guarded);
    assert_contains(&sandbox.cli(&["doctor"]).success(), "No way round");
    assert!(findings(&sandbox, &[]).is_empty());
    guarded.kill();
    assert_only(
        &findings(&sandbox, &[]),
        &["warning[anonymous]", "could not be asked"],
    );
}

#[test]
fn files_in_the_agents_folder_are_found_even_by_way_of_links() {
    let sandbox = Sandbox::new();
    let key_at = |file: &str| {
        sandbox.policy(&format!(
            "servers: {{}}\ncredentials: {{key: {{file: ../{file}}}}}"
        ))
    };
    write_secret(&sandbox, "secrets/key", 0o600);
    write_secret(&sandbox, "work/key", 0o600);
    symlink("../work/key", sandbox.path("secrets/inwards")).unwrap();
    symlink("../secrets/key", sandbox.path("work/outwards")).unwrap();
    each(["work/key", "secrets/inwards", "work/outwards"], |file| {
        key_at(file);
        assert_only(
            &findings(&sandbox, &[]),
            &["error[reachable]", "the secret", file],
        );
    });

    key_at("secrets/key");
    assert!(findings(&sandbox, &[]).is_empty());
    assert_only(
        &findings(&sandbox, &["--state", "not/yet/made"]),
        &["the state folder"],
    );
    assert_only(
        &findings(&sandbox, &["--agent-dir", "../config"]),
        &["the policy"],
    );
    assert_eq!(findings(&sandbox, &["--agent-dir", ".."]).len(), 3);
    assert_contains(
        &sandbox.cli(&["doctor", "--agent-dir", "absent"]).exits(2),
        "absent",
    );
}

#[test]
fn secrets_that_others_can_read_or_inherit_are_found() {
    let mut sandbox = Sandbox::new();
    write_secret(&sandbox, "secrets/key", 0o644);
    sandbox.policy("servers: {}\ncredentials: {key: {file: ../secrets/key}}");
    assert_only(
        &findings(&sandbox, &[]),
        &["error[permissions]", "secrets/key"],
    );

    sandbox.policy("servers: {}\ncredentials: {key: {env: SERVER_KEY}}");
    assert!(findings(&sandbox, &[]).is_empty());
    sandbox.set_env("SERVER_KEY", SECRET);
    assert_only(
        &findings(&sandbox, &[]),
        &["warning[inherited]", "SERVER_KEY"],
    );
}

#[test]
fn a_local_server_rooted_over_posterns_files_is_found() {
    let sandbox = Sandbox::new();
    write_secret(&sandbox, "home/key", 0o600);
    symlink("../config", sandbox.path("work/link")).unwrap();
    let check = |keys: &str| {
        let server = format!("{{command: never-started, tools: [read], {keys}}}");
        sandbox.policy(&format!(
            "servers: {{files: {server}}}\ncredentials: {{key: {{file: ../home/key}}}}"
        ));
        findings(&sandbox, &[])
    };
    let rows = [
        ("args: [.]", "the policy"),
        ("args: [../work/link]", "the policy"),
        ("args: [--root=../state]", "the state folder"),
        (r#"args: [-v, "~:/data"]"#, "the secret"),
        ("env: {ROOT: ../home}", "the secret"),
    ];
    each(rows, |(keys, what)| {
        assert_only(&check(keys), &["error[rooted]", "the server files", what])
    });
    let harmless = [
        "args: [server.py, ../work]",
        "args: [../conf]",
        "args: [--key, ../home/key]",
        "args: [.], enabled: false",
    ];
    each(harmless, |keys| assert_eq!(check(keys), [""; 0]));
}
