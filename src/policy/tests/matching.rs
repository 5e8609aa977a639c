//! Resources, templates, prompts and methods.

use super::*;

fn server(more: &str) -> std::sync::Arc<Server> {
    Desk::new(&format!(
        "servers: {{s: {{command: x, tools: [], {more}}}}}"
    ))
    .policy()
    .server("s")
    .unwrap()
    .clone()
}

#[test]
fn all_are_closed_by_default() {
    let server = server("");
    assert!(
        !server.allows_resource("a://b")
            && !server.allows_prompt("p")
            && !server.allows_method("x/y")
    );
    assert_eq!(
        server.connection.client_features,
        ClientFeatures {
            elicitation: true,
            sampling: false,
            roots: false
        }
    );
}

#[test]
fn no_spelling_of_a_uri_leads_out_of_its_pattern() {
    let server = server(
        "resources: ['repo://acme/*', 'file:///srv/my docs/*', 'https://*.acme.test/a/*', 'note:1']",
    );
    for uri in [
        "repo://acme/x",
        "REPO://Acme/x/../y?z=1",
        "file:///srv/./my%20docs/a..b",
        "file://localhost/srv/my docs/a",
        "https://www.acme.test/a/b",
        "note:1",
    ] {
        assert!(server.allows_resource(uri), "{uri}");
    }
    for uri in [
        "repo://acme/../other/x",
        "repo://acme@other/x",
        "repo://acme.other/x",
        "repo://acme/x?/../../other",
        "file:///srv/my docs/../key",
        "file:///srv/my docs/%2e%2E/key",
        "file:///srv/my docs/..%2fkey",
        "file:///srv/my docs/%252e%252e/key",
        "file:///srv/my docs/..\\key",
        "file:///srv/my docs//../key",
        "file:///srv/my docs/.\t./key",
        "file:///srv/key/../my docs/a",
        "https://other.test/.acme.test/a/b",
        "note:12",
    ] {
        assert!(!server.allows_resource(uri), "{uri}");
    }
}

#[test]
fn only_a_wildcard_covers_a_templates_variable() {
    let server =
        server("resources: ['repo://acme/*'], prompts: ['review_*'], methods: [acme/flush]");
    assert!(
        server.allows_template("repo://acme/{name}{/path*}")
            && !server.allows_template("repo://{owner}/x")
    );
    assert!(server.allows_prompt("review_code") && !server.allows_prompt("other"));
    assert!(server.allows_method("acme/flush") && !server.allows_method("acme/Flush"));
}
