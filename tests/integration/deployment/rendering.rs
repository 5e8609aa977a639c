//! What the chart renders, and what it refuses to.

use super::charts::{CHART, Charts, DEPLOYMENT, JOB, service};
use super::finish;
use crate::harness::*;

#[test]
fn the_chart_lints_and_has_the_version_of_the_binary() {
    let charts = Charts::new();
    finish(&mut charts.helm(&["lint", "--strict", CHART], &service(json!({})))).success();
    let image = format!("localhost/postern:{}", env!("CARGO_PKG_VERSION"));
    assert_contains(&charts.render(CHART, &service(json!({}))).success(), &image);
}

#[test]
fn the_sidecar_is_native_and_only_metrics_come_in() {
    let rendered = Charts::new().render(
        JOB,
        &json!({"postern": {"serviceMonitor": {"enabled": true}}}),
    );
    let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered.success()).unwrap();
    let spec = |kind: &str| {
        &objects
            .iter()
            .find(|object| object["kind"] == kind)
            .unwrap()["spec"]
    };
    let pod = &spec("Job")["template"];
    assert_eq!(pod["spec"]["initContainers"][0]["restartPolicy"], "Always");
    assert_eq!(pod["spec"]["automountServiceAccountToken"], false);
    assert_eq!(
        spec("NetworkPolicy")["podSelector"]["matchLabels"],
        pod["metadata"]["labels"]
    );
    assert_eq!(spec("Service")["selector"], pod["metadata"]["labels"]);
    let from = json!([{"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "monitoring"}}}]);
    assert_eq!(
        spec("NetworkPolicy")["ingress"],
        json!([{"from": from, "ports": [{"port": 7412}]}])
    );
}

#[test]
fn the_lock_file_and_included_files_lie_beside_the_policy() {
    let values = json!({"lock": "the pins", "includes": {"team.yaml": "rules: []"}});
    let rendered = Charts::new().render(CHART, &service(values)).success();
    let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered).unwrap();
    let map = objects.iter().find(|it| it["kind"] == "ConfigMap").unwrap();
    assert_eq!(map["data"]["policy.lock"], "the pins");
    assert_eq!(map["data"]["team.yaml"], "rules: []");
    assert!(map["data"]["policy.yaml"].is_string());
}

#[test]
fn values_that_would_lose_the_record_or_open_the_door_are_refused() {
    let charts = Charts::new();
    let rows = [
        (json!({"state": {}}), "durable volume"),
        (
            json!({"state": {"size": "1Gi", "existingClaim": "a"}}),
            "exactly one of state",
        ),
        (json!({"state": {"emptyDir": {}}}), "emptyDir"),
        (json!({"policy": ""}), "exactly one of policy"),
        (
            json!({"policy": "version: 1\nservers: {}"}),
            "needs `callers:`",
        ),
        (
            json!({"policy": "", "existingPolicy": "a", "lock": "{}"}),
            "belong in that ConfigMap",
        ),
        (json!({"includes": {"teams/a.yaml": ""}}), "teams/a.yaml"),
        (json!({"image": {}}), "image.repository"),
        (json!({"networkPolicy": {"agents": []}}), "agents"),
    ];
    each(rows, |(values, cause)| {
        assert_contains(&charts.render(CHART, &service(values)).exits(1), cause)
    });
    assert_contains(
        &charts
            .render(JOB, &json!({"postern": {"state": {"size": ""}}}))
            .exits(1),
        "durable volume",
    );
}

#[test]
fn a_pod_with_a_way_round_is_refused() {
    let charts = Charts::new();
    let file = format!("work/{DEPLOYMENT}/templates/deployment.yaml");
    let example = charts.0.read(&file);
    let rows = [
        ("shareProcessNamespace: true", "shareProcessNamespace"),
        (
            "automountServiceAccountToken: true",
            "automountServiceAccountToken",
        ),
        (
            "volumes: [{name: a, secret: {secretName: github}}]",
            "Secret github",
        ),
        (
            "volumes: [{name: a, projected: {sources: [{secret: {name: github}}]}}]",
            "Secret github",
        ),
        (
            "volumes: [{name: a, persistentVolumeClaim: {claimName: agent-postern}}]",
            "claim agent-postern",
        ),
        ("volumes: [{name: a, hostPath: {path: /}}]", "hostPath"),
        (
            "volumes: [{name: a, projected: {sources: [{serviceAccountToken: {path: t}}]}}]",
            "audience",
        ),
        (
            "initContainers: [{name: a, envFrom: [{secretRef: {name: github}}]}]",
            "Secret github",
        ),
        (
            "initContainers: [{name: a, volumeMounts: [{name: postern-state}]}]",
            "volume postern-state",
        ),
    ];
    each(rows, |(line, cause)| {
        charts.0.write(
            &file,
            example.replace("  containers:", &format!("  {line}\n  containers:")),
        );
        assert_contains(&charts.render(DEPLOYMENT, &json!({})).exits(1), cause);
    });
}
