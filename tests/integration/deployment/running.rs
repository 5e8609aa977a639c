//! The installed containers, started as local processes.

use jsonwebtoken::dangerous::insecure_decode;
use rcgen::SigningKey;

use super::charts::{CHART, Charts, JOB, service};
use super::cluster::Cluster;
use super::kubelet::Kubelet;
use crate::callers::issuer::token;
use crate::callers::{assert_refused, bearing, knock};
use crate::harness::*;

const SECRET: &str = "a-secret-that-only-the-sidecar-holds";

fn policy(server: &Scripted, tools: &str, more: &str) -> String {
    let entry = format!("{{{}, credential: key, tools: {tools}}}", server.address);
    let credentials = "credentials: {key: {file: /run/secrets/postern/server/token}}";
    format!("version: 1\nservers: {{s: {entry}}}\napprovals: {{wait: 0s}}\n{credentials}\n{more}")
}

fn secret() -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "server"}, "stringData": {"token": SECRET}})
}

fn ports() -> Value {
    json!({"agent": free_port(), "operator": free_port()})
}

#[test]
fn a_jobs_sidecar_carries_a_held_call_across_a_retry_and_follows_its_config_map() {
    let (charts, sandbox) = (Charts::new(), Sandbox::new());
    let server = Scripted::http(&sandbox, json!({"token": SECRET}));
    let namespace = Cluster::shared().namespace("shop");
    namespace.create(&secret()).success();
    let values = json!({"policy": policy(&server, "[read, write]", ""), "secrets": ["server"], "ports": ports(), "serviceMonitor": {"enabled": true}});
    namespace.install(&charts, JOB, &json!({"postern": values}));

    let attempt = Kubelet::new(&namespace, &sandbox, "job/agent", "attempt-1");
    let postern = attempt.start();
    assert!(attempt.probe("readinessProbe") && attempt.probe("livenessProbe"));
    let id = postern
        .connect("/mcp/s")
        .call("write", json!({"n": 1}))
        .proposal();
    postern.stop();
    assert!(!attempt.probe("livenessProbe"));

    let retry = Kubelet::new(&namespace, &sandbox, "job/agent", "attempt-2");
    let postern = retry.start();
    let mut agent = postern.connect("/mcp/s");
    assert_eq!(agent.call("write", json!({"n": 1})).proposal(), id);
    let proposals = retry.exec(&["proposals", "--json"]).json();
    assert_eq!(proposals[0]["caller"], "kubernetes:shop/default");
    assert_eq!(
        proposals[0]["run"],
        namespace.get("job/agent")["metadata"]["uid"]
    );
    assert!(server.called().is_empty());
    retry.exec(&["approve", &id]).success();
    let result = agent
        .call("postern_wait", json!({"proposal": id}))
        .text_as_json();
    assert_eq!(result, json!({"called": "write", "with": {"n": 1}}));
    assert_eq!(server.called(), ["write"]);

    // The operator listener is where the metrics Service points, and the agent can reach it too.
    let port = &namespace.get("service/agent-postern-metrics")["spec"]["ports"][0]["port"];
    let queue = Request::get(&format!("http://127.0.0.1:{port}/api/v1/proposals"));
    assert_eq!(queue.send().status, 401);
    // Prometheus asks for the pod by an address that Postern has not been told of.
    let scrape = Request::get(&format!("http://127.0.0.1:{port}/metrics"));
    let metrics = scrape.header("Host", "pod.test:7412").send().text();
    assert_contains(&metrics, r#"postern_calls_total{server="s""#);
    assert_lacks(&metrics, &id);

    for tool in ["unlisted", "read"] {
        let patch = json!({"data": {"policy.yaml": policy(&server, &format!("[{tool}]"), "")}});
        namespace
            .kubectl(&[
                "patch",
                "configmap/agent-postern",
                "--patch",
                &patch.to_string(),
            ])
            .success();
        retry.sync();
        until("the edited policy", || agent.tools() == [tool]);
    }
}

#[test]
fn the_service_accepts_the_clusters_tokens_and_no_others() {
    let (charts, sandbox) = (Charts::new(), Sandbox::new());
    let server = Scripted::http(&sandbox, json!({"token": SECRET}));
    let namespace = Cluster::shared().namespace("platform");
    let (api, own) = (
        &namespace.cluster.url,
        "/var/run/secrets/kubernetes.io/serviceaccount",
    );
    let keys = format!(r#"audience: postern, api: "{api}", ca: {own}/ca.crt, token: {own}/token"#);
    let callers = format!(
        "callers: {{kubernetes: {{{keys}, map: [{{match: {{namespace: platform, service_account: default}}}}]}}}}"
    );
    namespace.create(&secret()).success();
    let values = json!({"policy": policy(&server, "[read]", &callers), "secrets": ["server"], "ports": ports()});
    namespace.install(&charts, CHART, &service(values));
    let kubelet = Kubelet::new(
        &namespace,
        &sandbox,
        "deployment/agent-postern",
        "postern-0",
    );
    let postern = kubelet.start();

    let mut agent = namespace.get("deployment/agent-postern");
    agent["spec"]["template"]["spec"]["serviceAccountName"] = "default".into();
    namespace.create_pod(&agent, "agent-0").success();
    let issued = namespace.token(
        "default",
        &[
            "--audience=postern",
            "--bound-object-kind=Pod",
            "--bound-object-name=agent-0",
        ],
    );
    let by_name = bearing(&postern, &issued).header("Host", "agent-postern.platform.svc:7411");
    Client::over(by_name)
        .open(LEGACY)
        .call("read", json!({}))
        .text();
    let events = kubelet.exec(&["audit", "--json"]).json();
    let call = super::each_of(&events)
        .find(|event| event["kind"] == "call")
        .unwrap();
    assert_eq!(call["caller"], "kubernetes:platform/default");
    assert_eq!(call["run"], "agent-0");

    // The API server issues no token that is expired or another's, so these are signed with its key.
    let genuine = insecure_decode::<Value>(&issued).unwrap();
    let altered = |claim: &str, value: Value| {
        let mut claims = genuine.claims.clone();
        claims[claim] = value;
        token(&json!(genuine.header), &claims, |text| {
            namespace.cluster.key.sign(text).unwrap()
        })
    };
    assert_eq!(
        knock(bearing(&postern, &altered("jti", "harmless".into()))).status,
        200
    );
    let rows = [
        (
            namespace.token("default", &["--audience=vault"]),
            401,
            "another audience",
        ),
        (namespace.token("default", &[]), 401, "another audience"),
        (altered("iss", "https://other.test".into()), 401, "issuer"),
        (
            altered("exp", genuine.claims["iat"].clone()),
            401,
            "expired",
        ),
        (
            token(&json!({"alg": "none"}), &genuine.claims, |_| Vec::new()),
            401,
            "signed",
        ),
        (
            token(&json!(genuine.header), &genuine.claims, |_| Vec::new()),
            401,
            "signed",
        ),
        (
            namespace.token("agent-postern", &["--audience=postern"]),
            403,
            "no entry",
        ),
    ];
    each(rows, |(token, status, cause)| {
        assert_refused(bearing(&postern, &token), status, cause)
    });
    assert_refused(Request::post(&postern.url("/mcp/s"), ""), 401, "proof");
}
