//! A changed policy takes effect on open connections; a bad one never does.

use std::fs;
use std::os::unix::fs::symlink;

use crate::harness::*;

const CHANGED: &str = "notifications/tools/list_changed";

/// Saves as the kubelet does: a new folder, and one symbolic link swapped to it.
fn swap_config_map(sandbox: &Sandbox, policy: &str) {
    let config = sandbox.path("config");
    let old = fs::read_link(config.join("..data")).ok();
    let new = tempfile::TempDir::with_prefix_in("..", &config)
        .unwrap()
        .keep();
    fs::write(new.join("policy.yaml"), policy).unwrap();
    symlink(new.file_name().unwrap(), config.join("..data_tmp")).unwrap();
    fs::rename(config.join("..data_tmp"), config.join("..data")).unwrap();
    match old {
        Some(old) => fs::remove_dir_all(config.join(old)).unwrap(),
        None => symlink("..data/policy.yaml", config.join("policy.yaml")).unwrap(),
    }
}

fn save(sandbox: &Sandbox, how: &str, policy: &str) {
    let path = sandbox.path(Sandbox::POLICY);
    match how {
        "in place" => fs::write(path, policy).unwrap(),
        "by rename" => fs::rename(sandbox.write("config/.draft", policy), path).unwrap(),
        "after a backup" => {
            let _ = fs::rename(&path, sandbox.path("config/policy.yaml~"));
            fs::write(path, policy).unwrap();
        }
        "with a BOM and CRLF" => {
            fs::write(path, format!("\u{feff}{}", policy.replace('\n', "\r\n"))).unwrap();
        }
        "as a ConfigMap" => swap_config_map(sandbox, policy),
        _ => unreachable!(),
    }
}

#[test]
fn every_way_of_saving_reloads_time_after_time() {
    let ways = [
        "in place",
        "by rename",
        "after a backup",
        "with a BOM and CRLF",
        "as a ConfigMap",
    ];
    each(ways, |how| {
        let sandbox = Sandbox::new();
        let server = Scripted::http(&sandbox, json!({}));
        let allowing = |tool| {
            format!(
                "version: 1\nservers:\n  s: {{{}, tools: [{tool}]}}\n",
                server.address
            )
        };
        save(&sandbox, how, &allowing("read"));
        let postern = sandbox.run(&[]);
        let mut client = postern.connect("/mcp/s");
        assert_eq!(client.tools(), ["read"]);
        client.listen();

        for tool in ["unlisted", "read", "unlisted"] {
            save(&sandbox, how, &allowing(tool));
            client.expect(CHANGED);
            assert_eq!(client.tools(), [tool]);
        }
    });
}

#[test]
fn every_kind_of_connection_hears_of_the_change() {
    let mut rig = Setup::new(Over::Http).start();
    rig.client.tools();
    let mut clients = [
        rig.another().open(LEGACY),
        rig.another().open(MODERN),
        Client::sse(&rig.postern.url("/sse/s")).open("2024-11-05"),
        rig.sandbox.stdio(&["--server", "s"], LEGACY),
        rig.sandbox.stdio(&["--server", "s"], MODERN),
    ];
    for client in &mut clients {
        assert_eq!(client.tools(), ["postern_wait", "read", "write"]);
        client.listen();
    }
    rig.sandbox.edit_policy("read, write", "read");
    for client in &mut clients {
        client.expect(CHANGED);
        assert_eq!(client.tools(), ["read"]);
    }
}

#[test]
fn a_hang_up_signal_reloads_and_ends_nothing() {
    let mut rig = Setup::new(Over::Http).start();
    rig.client.tools();
    let before = rig.postern.log().len();
    rig.postern.signal(Signal::HUP);
    until("the reload to be logged", || {
        rig.postern.log()[before..].contains("policy")
    });
    rig.client.call("read", json!({})).text();
}

#[test]
fn a_bad_file_leaves_the_last_good_policy_and_says_so() {
    let mut rig = Setup::new(Over::Http).start();
    let good = rig.sandbox.read(Sandbox::POLICY);
    let misspelt = good.replace("servers:", "serverz:");
    let cut_short = good[..good.find("write").unwrap()].to_owned();
    for (bad, cause) in [
        (misspelt, "serverz"),
        (String::new(), "empty"),
        (cut_short, "policy.yaml"),
    ] {
        let before = rig.postern.log().len();
        rig.sandbox.write(Sandbox::POLICY, bad);
        until(cause, || rig.postern.log()[before..].contains(cause));
        assert_eq!(rig.client.tools(), ["postern_wait", "read", "write"]);
    }

    rig.sandbox
        .write(Sandbox::POLICY, good.replace("read, write", "read"));
    until("the mended policy", || rig.client.tools() == ["read"]);
}

#[test]
fn a_bad_file_at_start_is_an_error() {
    let sandbox = Sandbox::new();
    each(
        [("", "empty"), ("version: 1\nserverz: {}\n", "servers")],
        |(policy, cause)| {
            sandbox.write(Sandbox::POLICY, policy);
            for command in [&["run", "--listen", "127.0.0.1:0"][..], &["stdio"]] {
                assert_contains(&sandbox.cli(command).exits(2), cause);
            }
        },
    );
}

#[test]
fn only_servers_whose_settings_changed_are_restarted() {
    let sandbox = Sandbox::new();
    let [kept, changed, removed] = [(); 3].map(|()| Scripted::stdio(&sandbox, json!({})));
    let policy = |kept_keys, level, last: &str| {
        let (kept, changed) = (kept.entry(kept_keys), changed.entry(level));
        sandbox.policy(&format!(
            "servers:\n  kept: {kept}\n  changed: {changed}\n  {last}"
        ));
    };
    policy(
        "",
        "env: {LEVEL: one}",
        &format!("removed: {}", removed.entry("")),
    );
    let postern = sandbox.run(&[]);
    let mut client = postern.connect("/mcp");
    for tool in ["kept__read", "changed__read", "removed__read"] {
        client.call(tool, json!({})).text();
    }
    let starts = kept.starts().len();

    policy("access: read", "env: {LEVEL: two}", "");
    until("the reload", || {
        !client.tools().contains(&"kept__write".into())
    });
    client.call("kept__read", json!({})).text();
    let revealed = client.call("changed__read", json!({"steps": [{"reveal": "result"}]}));
    assert_eq!(revealed.text_as_json()["env"]["LEVEL"], "two");
    assert_eq!(kept.starts().len(), starts);
    assert_eq!(
        kept.wait_for("tools/call", 1).pid,
        kept.wait_for("tools/call", 2).pid
    );
    for server in [&changed, &removed] {
        until("the old child to end", || {
            !is_running(server.wait_for("tools/call", 1).pid)
        });
    }
}

#[test]
fn a_call_in_flight_outlives_the_restart_of_its_server() {
    let mut rig = Setup::new(Over::Stdio).keys("env: {LEVEL: one}").start();
    let call = rig
        .client
        .start_call("read", json!({"steps": [{"wait": "go"}, says("done")]}));
    rig.server.wait_for("tools/call", 1);
    rig.sandbox.edit_policy("LEVEL: one", "LEVEL: two");
    until("the new child", || {
        rig.play(json!([{"reveal": "result"}])).text_as_json()["env"]["LEVEL"] == "two"
    });
    rig.server.release("go");
    assert_eq!(rig.client.finish(call).text(), "done");
}

#[test]
fn a_server_can_be_added_and_disabled_under_an_open_connection() {
    let rig = Setup::new(Over::Http).keys("access: read").start();
    let added = Scripted::stdio(&rig.sandbox, json!({}));
    let mut client = rig.postern.connect("/mcp");
    client.tools();
    client.listen();
    let mut expect = |tools: &[&str]| {
        until("the new list", || {
            client.expect(CHANGED);
            client.tools() == tools
        });
    };

    rig.sandbox.edit_policy(
        "servers:\n",
        &format!("servers:\n  t: {}\n", added.entry("access: read")),
    );
    expect(&["s__read", "t__read"]);
    rig.sandbox.edit_policy("t: {", "t: {enabled: false, ");
    expect(&["s__read"]);
    until("its child to end", || {
        added.starts().iter().all(|child| !is_running(child.pid))
    });
}

#[test]
fn a_subscription_goes_on_when_a_reload_restarts_its_server() {
    let mut rig = Setup::new(Over::Stdio)
        .keys("resources: ['*'], env: {LEVEL: one}")
        .start();
    rig.client.listen();
    rig.client
        .request("resources/subscribe", json!({"uri": "notes://1"}))
        .result();
    rig.sandbox.edit_policy("LEVEL: one", "LEVEL: two");
    rig.server.wait_for("resources/subscribe", 2);
}
