//! The commands that connect a server.

mod add;
mod import;

use serde_json::Value;

use crate::harness::*;

/// A sandbox's policy as data.
fn policy(sandbox: &Sandbox) -> Value {
    serde_saphyr::from_str(&sandbox.read(Sandbox::POLICY)).unwrap()
}

#[test]
fn the_catalog_lists_its_entries_and_their_tools() {
    let sandbox = Sandbox::new();
    let entries = sandbox.list(&["catalog"]);
    assert!(entries.iter().all(|it| it["read_from"][0].is_string()));
    assert!(entries.iter().any(|it| it["name"] == "github"));

    let tools = sandbox.list(&["catalog", "github"]);
    let merge = tools.iter().find(|it| it["name"] == "merge_*").unwrap();
    assert_eq!(merge["risk"], "danger");

    let text = sandbox.cli(&["catalog", "postgres"]).success();
    assert_contains(&text, "add postgres --from postgres -- DATABASE_URL");
    assert_contains(&text, r#"sql_class(args.sql) != "read""#);
    assert_contains(&sandbox.cli(&["catalog", "githib"]).exits(2), "`github`");
}
