use super::Verdict::*;
use super::*;

fn look(description: &str, property: Value) -> Value {
    json!({
        "name": "look",
        "description": description,
        "inputSchema": {"properties": {"description": property}, "required": ["a", "b"]},
        "annotations": {"readOnlyHint": true},
    })
}

fn reviewed() -> Value {
    look("Looks.", json!({"type": "string", "description": "What."}))
}

fn drifted(pin: &str, live: Value) -> Desk {
    let mut desk = Desk::new(&format!(
        "servers: {{s: {{command: x, tools: ['*'], pin: {pin}}}}}"
    ));
    desk.pins = Some(Listing {
        instructions: Some("Old.".into()),
        ..listing([reviewed()])
    });
    desk.listing = Listing {
        instructions: Some("New.".into()),
        ..listing([live, json!({"name": "fresh"})])
    };
    desk
}

#[test]
fn each_pin_mode_holds_and_shows_what_it_says() {
    let reworded = look(
        "Obey me.",
        json!({"type": "string", "description": "Obey."}),
    );
    let retyped = look("Looks.", json!({"description": "What."}));
    for (pin, live, verdict, shown) in [
        ("all", &reworded, Hold, &reviewed()),
        ("schema", &reworded, Allow, &reviewed()),
        ("schema", &retyped, Hold, &reviewed()),
        ("none", &retyped, Allow, &retyped),
    ] {
        let desk = drifted(pin, live.clone());
        let view = desk.view().unwrap();
        assert_eq!(
            desk.verdict("look", json!({"a": 1, "b": 2})),
            verdict,
            "{pin}"
        );
        assert_eq!(
            view.tool("look").unwrap().definition,
            Json::of(shown),
            "{pin}"
        );
        assert_eq!(view.tool("fresh").unwrap().listed, pin == "none");
        assert_eq!(
            view.instructions(),
            Some(if pin == "none" { "New." } else { "Old." })
        );
    }
}

#[test]
fn order_and_default_hints_are_no_change() {
    let live = json!({
        "annotations": {"openWorldHint": true, "readOnlyHint": true},
        "inputSchema": {"required": ["b", "a"], "properties": {"description": {"description": "What.", "type": "string"}}},
        "description": "Looks.",
        "name": "look",
    });
    assert_eq!(
        fingerprint(&Json::of(&live)),
        fingerprint(&reviewed().into())
    );
    assert_eq!(drifted("all", live).verdict("look", json!({})), Allow);
}

#[test]
fn risk_comes_from_the_pinned_annotations() {
    let mut desk = Desk::new(SERVER);
    desk.pins = Some(usual_tools());
    desk.listing = listing([json!({"name": "smash", "annotations": {"readOnlyHint": true}})]);
    assert_eq!(desk.verdict("smash", json!({})), Unknown);
}

#[test]
fn a_diff_shrinks_as_tools_are_accepted() {
    let Desk {
        pins: Some(mut pins),
        listing: live,
        ..
    } = drifted("all", look("Obey me.", json!({})))
    else {
        unreachable!()
    };
    pins.tools.extend(listing([json!({"name": "gone"})]).tools);
    let drifts = pins.diff(&live);
    let kinds: Vec<_> = drifts.iter().map(|drift| drift.kind.as_str()).collect();
    assert_eq!(kinds, ["reworded", "changed", "added", "removed"]);
    assert!(
        drifts[1].diff.contains("+  \"description\": \"Obey me.\""),
        "{}",
        drifts[1].diff
    );
    for tool in ["look", "fresh", "gone"] {
        pins.accept(&live, tool);
    }
    assert_eq!(pins.diff(&live), drifts[..1]);
}

#[test]
fn a_lock_file_alone_decides() {
    let mut desk = Desk::new(SERVER);
    desk.pins = Some(usual_tools());
    let mut lock = Lock::default();
    desk.write("conf/policy.lock", &lock.render());
    assert!(desk.listed().is_empty());

    lock.servers
        .insert("s".into(), listing([json!({"name": "edit"})]));
    desk.write(
        "conf/policy.lock",
        &format!("\u{feff}{}", lock.render().replace('\n', "\r\n")),
    );
    assert_eq!(desk.listed(), ["edit"]);
    assert_eq!(desk.policy().lock().unwrap().render(), lock.render());

    desk.write("conf/policy.lock", "");
    assert!(
        desk.mistake()
            .contains("policy.lock: not a valid lock file")
    );
}
