//! TLS client certificates.

use rcgen::{CertificateParams, DnType, SanType};

use super::{assert_refused, policy, propose};
use crate::harness::*;

#[test]
fn a_certificate_of_the_listed_authority_names_its_caller() {
    let sandbox = Sandbox::new();
    let server = Scripted::http(&sandbox, json!({}));
    let authority = Authority::new();
    let own = authority.issue("127.0.0.1");
    sandbox.write("config/clients.pem", authority.pem());
    let map =
        r#"[{match: {dns: "*.agents.test"}, run: "{cn}"}, {match: {uri: "spiffe://shop/*"}}]"#;
    policy(
        &sandbox,
        &server,
        &format!("callers: {{certificates: {{ca: clients.pem, map: {map}}}}}"),
    );
    let [cert, key] =
        [("cert.pem", own.cert), ("key.pem", own.key)].map(|(name, pem)| sandbox.write(name, pem));
    let postern = sandbox.run(&[
        "--tls-cert",
        cert.to_str().unwrap(),
        "--tls-key",
        key.to_str().unwrap(),
    ]);
    let holding = |identity: Option<&Identity>| {
        Request::post(&postern.url("/mcp/s"), "").tls(authority.client(identity))
    };

    let proposal = propose(&sandbox, holding(Some(&authority.issue("a.agents.test"))));
    assert_eq!(
        proposal["caller"],
        "certificate:CN=a.agents.test;dns=a.agents.test"
    );
    assert_eq!(proposal["run"], "a.agents.test");

    let mut spiffe = CertificateParams::default();
    spiffe
        .distinguished_name
        .push(DnType::CommonName, "changes at each renewal");
    spiffe
        .subject_alt_names
        .push(SanType::URI("spiffe://shop/agent".try_into().unwrap()));
    let proposal = propose(&sandbox, holding(Some(&authority.sign(&spiffe))));
    assert_eq!(proposal["caller"], "certificate:uri=spiffe://shop/agent");

    assert_refused(
        holding(Some(&authority.issue("a.guests.test"))),
        403,
        "no entry",
    );
    assert_refused(holding(None), 401, "proof");
    assert!(
        holding(Some(&Authority::new().issue("a.agents.test")))
            .try_send()
            .is_err()
    );
    spiffe.not_after = rcgen::date_time_ymd(2020, 1, 1);
    assert!(holding(Some(&authority.sign(&spiffe))).try_send().is_err());
}
