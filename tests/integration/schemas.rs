//! What Postern says, to clients and to servers, is valid in the version that each of them speaks.

mod specification;
mod tour;

use crate::harness::*;
use specification::Specification;
use tour::Tour;

const RULES: &str = r#"
approvals: {wait: 0s}
rules: [{name: no-nobody, tools: ["*/greet"], when: 'args.name == "nobody"', mode: deny}]"#;

#[test]
fn every_message_is_valid_for_every_pair_of_versions() {
    let sandbox = Sandbox::new();
    let specifications = VERSIONS.map(|version| Specification::of(&sandbox, version));
    let fixtures = VERSIONS.map(|version| Everything::new(&sandbox, Wire::Stdio, version));
    let entries = std::iter::zip(VERSIONS, &fixtures)
        .map(|(version, fixture)| (format!("v{version}"), tapped(&sandbox, version, fixture)));
    sandbox.policy(&format!("servers: {}{RULES}", Value::from_iter(entries)));
    let postern = sandbox.run(&[]);

    let pairs = (0..VERSIONS.len()).flat_map(|client| VERSIONS.map(|server| (client, server)));
    each(
        pairs.map(|(at, server)| (&specifications[at], server)),
        |(specification, server)| {
            let url = postern.url(&format!("/mcp/v{server}"));
            Tour::begin(&sandbox, &url, specification, server).take();
        },
    );

    let [.., legacy, modern] = &specifications;
    each(&specifications, |specification| {
        let heard = sandbox.read(specification.version);
        assert_contains(&heard, "notifications/cancelled");
        for message in heard.lines().map(|line| Message::new(line.to_owned())) {
            // Until it knows a server's version, Postern offers the newest of each era.
            let specification = match message["method"].as_str() {
                Some("server/discover") => modern,
                Some("initialize") => legacy,
                _ => specification,
            };
            specification.assert_message("Client", &message);
        }
    });
}

#[test]
fn the_merged_view_and_held_tasks_are_valid() {
    let sandbox = Sandbox::new();
    let [old, new] =
        ["2024-11-05", MODERN].map(|version| Everything::new(&sandbox, Wire::Stdio, version));
    sandbox.policy(&format!(
        "servers: {{old: {}, new: {}}}",
        old.entry, new.entry
    ));
    let postern = sandbox.run(&[]);

    each(VERSIONS, |version| {
        let specification = Specification::of(&sandbox, version);
        let mut tour = Tour::begin(&sandbox, &postern.url("/mcp"), &specification, MODERN);
        tour.lists();
        if version >= LEGACY {
            tour.held_task("old__add_note");
        }
    });
}

/// The fixture's entry, with a copy of its input kept in a file named after its version.
fn tapped(sandbox: &Sandbox, version: &str, fixture: &Everything) -> Value {
    let mut entry = fixture.entry.clone();
    let mut args = vec![
        json!("-c"),
        json!(r#"tee -a "$0" | "$@""#),
        json!(sandbox.path(version)),
        entry["command"].take(),
    ];
    args.append(entry["args"].as_array_mut().unwrap());
    entry["command"] = json!("sh");
    entry["args"] = json!(args);
    entry
}
