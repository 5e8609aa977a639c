//! TLS towards servers, and on Postern's own listener.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use crate::harness::*;

fn read_through(sandbox: &Sandbox, server: &Scripted, tls: &str) -> Message {
    sandbox.policy(&format!(
        "servers: {{s: {}}}",
        server.entry(&format!("tls: {{{tls}}}"))
    ));
    sandbox.run(&[]).connect("/mcp/s").call("read", json!({}))
}

fn save(sandbox: &Sandbox, identity: &Identity) -> [String; 2] {
    [
        ("config/cert.pem", &identity.cert),
        ("config/key.pem", &identity.key),
    ]
    .map(|(name, pem)| sandbox.write(name, pem).display().to_string())
}

#[test]
fn a_private_authority_is_trusted_only_when_named_and_http_2_is_used() {
    let (sandbox, authority) = (Sandbox::new(), Authority::new());
    sandbox.write("config/ca.pem", authority.pem());
    sandbox.write("config/other.pem", Authority::new().pem());
    let server = Scripted::https(&sandbox, &authority.issue("127.0.0.1"), None);
    let misnamed = Scripted::https(&sandbox, &authority.issue("other.example"), None);

    for (server, tls) in [
        (&server, ""),
        (&server, "ca: other.pem"),
        (&misnamed, "ca: ca.pem"),
    ] {
        assert_contains(
            &read_through(&sandbox, server, tls).failure(),
            "certificate",
        );
        assert!(server.log().is_empty());
    }
    read_through(&sandbox, &server, "ca: ca.pem").text();
    assert_eq!(server.wait_for("tools/call", 1).http_version, "2.0");
}

#[test]
fn a_client_certificate_is_presented() {
    let (sandbox, authority) = (Sandbox::new(), Authority::new());
    sandbox.write("config/ca.pem", authority.pem());
    save(&sandbox, &authority.issue("postern"));
    let server = Scripted::https(
        &sandbox,
        &authority.issue("127.0.0.1"),
        Some(&authority.pem()),
    );

    read_through(&sandbox, &server, "ca: ca.pem").failure();
    read_through(
        &sandbox,
        &server,
        "ca: ca.pem, cert: cert.pem, key: key.pem",
    )
    .text();
}

/// A forward proxy that tunnels to `target` alone. Returns its URL and its count of tunnels.
fn forward_proxy(target: String) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let tunnels = Arc::new(AtomicUsize::new(0));
    let counter = tunnels.clone();
    thread::spawn(move || {
        for mut near in listener.incoming().map(Result::unwrap) {
            let lines = BufReader::new(&near).lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            if head.first() != Some(&format!("CONNECT {target} HTTP/1.1")) {
                continue;
            }
            counter.fetch_add(1, Ordering::SeqCst);
            let far = TcpStream::connect(&target).unwrap();
            near.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            for (from, to) in [(&near, &far), (&far, &near)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                thread::spawn(move || io::copy(&mut from, &mut to));
            }
        }
    });
    (url, tunnels)
}

#[test]
fn the_proxy_variables_are_obeyed() {
    // Loopback is never proxied. 0.0.0.0 is not loopback by name, yet reaches the same server.
    let rows = [
        ("0.0.0.0", "other.example", true),
        ("0.0.0.0", "0.0.0.0", false),
        ("127.0.0.1", "", false),
    ];
    each(rows, |(host, exempt, tunnelled)| {
        let (mut sandbox, authority) = (Sandbox::new(), Authority::new());
        sandbox.write("config/ca.pem", authority.pem());
        let mut server = Scripted::https(&sandbox, &authority.issue(host), None);
        server.address = server.address.replace("127.0.0.1", host);
        let (proxy, tunnels) = forward_proxy(server.origin.replace("https://127.0.0.1", host));
        sandbox.set_env("HTTPS_PROXY", &proxy);
        sandbox.set_env("NO_PROXY", exempt);

        read_through(&sandbox, &server, "ca: ca.pem").text();
        assert_eq!(tunnels.load(Ordering::SeqCst) > 0, tunnelled);
    });
}

#[test]
fn the_listener_serves_tls_and_picks_up_a_rotated_certificate() {
    let (sandbox, old, new) = (Sandbox::new(), Authority::new(), Authority::new());
    let server = Scripted::http(&sandbox, json!({}));
    sandbox.policy(&format!("servers: {{s: {}}}", server.entry("")));
    let [cert, key] = save(&sandbox, &old.issue("127.0.0.1"));
    let postern = sandbox.run(&["--tls-cert", &cert, "--tls-key", &key]);
    let probe = |authority: &Authority| {
        Request::get(&postern.url("/healthz"))
            .tls(authority.client(None))
            .try_send()
            .is_ok()
    };
    let template = Request::post(&postern.url("/mcp/s"), "").tls(old.client(None));
    let mut client = Client::over(template).open(LEGACY);
    client.call("read", json!({})).text();
    client.listen();
    assert!(!probe(&new));

    save(&sandbox, &new.issue("127.0.0.1"));
    until("the new certificate", || probe(&new));
    assert!(!probe(&old));
    sandbox.edit_policy("read, write", "read");
    client.expect("notifications/tools/list_changed");
}
