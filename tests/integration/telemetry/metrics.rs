use std::fs::File;

use crate::evidence::console;
use crate::harness::*;

/// The value of one series.
fn sample(metrics: &str, series: &str) -> Option<f64> {
    let mut values = metrics.lines().filter_map(|line| line.strip_prefix(series));
    values.find_map(|value| value.strip_prefix(' ')?.parse().ok())
}

#[test]
fn metrics_follow_what_happens_and_name_nothing_of_an_agents() {
    let mut rig = Setup::new(Over::Http).start();
    let url = console(&mut rig.postern) + "/metrics";
    let scrape = || Request::get(&url).send().text();
    rig.client.call("read", json!({"note": "an-argument"}));
    rig.client.call("wipe", json!({}));
    rig.client.call("a-made-up-tool", json!({}));
    let approved = rig.propose(json!({"n": 1}));
    rig.sandbox.cli(&["approve", &approved]).success();
    let pending = rig.propose(json!({"n": 2}));

    let metrics = scrape();
    for (series, expected) in [
        (r#"calls_total{server="s",mode="allow",outcome="ok"}"#, 1),
        (r#"calls_total{server="s",mode="deny",outcome="denied"}"#, 2),
        (
            r#"call_duration_seconds_count{server="s",mode="require_approval"}"#,
            2,
        ),
        (r#"events_total{kind="policy",outcome="loaded"}"#, 1),
        (r#"server_up{server="s"}"#, 1),
        ("approval_wait_seconds_count", 1),
        ("proposals_pending", 1),
        ("proposals_outcome_unknown", 0),
        ("policy_current", 1),
        ("record_writable", 1),
    ] {
        let found = sample(&metrics, &format!("postern_{series}"));
        assert_eq!(found, Some(expected.into()), "{series} in {metrics}");
    }
    for series in [
        "state_bytes",
        "state_free_bytes",
        "proposals_oldest_pending_seconds",
    ] {
        assert!(sample(&metrics, &format!("postern_{series}")) > Some(0.0));
    }
    for private in ["an-argument", "a-made-up-tool", &pending, "local"] {
        assert_lacks(&metrics, private);
    }

    let saved = File::open(rig.sandbox.write("metrics", &metrics)).unwrap();
    let mut promtool = rig.sandbox.program("promtool");
    let checked = promtool.args(["check", "metrics"]).stdin(saved).output();
    let checked = checked.expect("cannot run promtool; install Prometheus");
    assert!(checked.status.success(), "{checked:?}");

    let alerts = std::fs::read_to_string(repository("deploy/prometheus/alerts.yaml")).unwrap();
    let words = alerts.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    for name in words.filter(|word| word.starts_with("postern_")) {
        assert_contains(&metrics, &format!("# TYPE {name} "));
    }

    rig.sandbox.edit_policy("version: 1", "version: 2");
    until("the failed reload", || {
        sample(&scrape(), "postern_policy_current") == Some(0.0)
    });
    let down = format!(
        "servers: {{t: {{command: {:?}, tools: []}}}}",
        rig.sandbox.path("absent")
    );
    rig.sandbox.policy(&down);
    until("the servers' health to follow the policy", || {
        let metrics = scrape();
        sample(&metrics, r#"postern_server_up{server="t"}"#) == Some(0.0)
            && sample(&metrics, r#"postern_server_up{server="s"}"#).is_none()
    });
}

#[test]
fn promtool_accepts_the_alerts_and_they_fire_when_they_should() {
    let sandbox = Sandbox::new();
    for (verb, file) in [("check", "alerts.yaml"), ("test", "alerts.test.yaml")] {
        let mut promtool = sandbox.program("promtool");
        promtool.current_dir(repository("deploy/prometheus"));
        let output = Process::spawn(promtool.args([verb, "rules", file])).finish();
        assert_contains(&output.exits(0), "SUCCESS");
    }
}

#[test]
fn prometheus_scrapes_it() {
    let mut rig = Setup::new(Over::Http).start();
    for _ in 0..3 {
        rig.client.call("read", json!({}));
    }
    let target = console(&mut rig.postern).replace("http://", "");
    let config = json!({
        "global": {"scrape_interval": "200ms"},
        "rule_files": [repository("deploy/prometheus/alerts.yaml")],
        "scrape_configs": [{"job_name": "postern", "static_configs": [{"targets": [target]}]}],
    });
    rig.sandbox
        .write("work/prometheus.yaml", config.to_string());
    let address = format!("127.0.0.1:{}", free_port());
    let mut prometheus = Process::spawn(rig.sandbox.program("prometheus").args([
        "--config.file=prometheus.yaml",
        "--storage.tsdb.path=data",
        &format!("--web.listen-address={address}"),
    ]));
    prometheus.wait_for("Server is ready");

    let query = Request::get(&format!(
        "http://{address}/api/v1/query?query=postern_calls_total"
    ));
    let series = eventually("a scrape", || {
        let answer: Value = serde_json::from_str(&query.send().text()).unwrap();
        answer["data"]["result"].get(0).cloned()
    });
    assert_eq!(series["metric"]["server"], "s");
    assert_eq!(series["value"][1], "3");
}
