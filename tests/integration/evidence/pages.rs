use super::{console, marks, read, viewer};
use crate::harness::*;

const MARKUP: &str = "<img src=x>";

#[test]
fn the_console_and_the_api_show_the_evidence_to_those_who_signed_in() {
    let mut rig = Setup::new(Over::Http).start();
    read(&mut rig.client, ["first", "second", MARKUP]);
    rig.client.call(MARKUP, json!({"mark": "denied"}));
    let id = rig.propose(json!({"mark": "held"}));
    rig.sandbox
        .cli(&["approve", &id, "--reviewer", "ada"])
        .success();
    let calls = rig.sandbox.recorded_calls();
    let run = calls[0]["run"].as_str().unwrap();
    let (origin, token) = (console(&mut rig.postern), viewer(&rig.sandbox));
    let get = |path: &str| {
        let request = Request::get(&format!("{origin}{path}"));
        assert_eq!(request.send().status, 401);
        let mut answer = request
            .header("authorization", &format!("Bearer {token}"))
            .send();
        let text = answer.text();
        assert_eq!(answer.status, 200, "{text}");
        text
    };

    let timeline = format!("/runs/{run}/transcript");
    let pages: [(&str, &[&str]); 6] = [
        (
            "/overview",
            &["3 allowed", "1 held", "1 denied", "1 approved", "<rect"],
        ),
        (
            "/record?kind=&mode=&run=&since=",
            &["first", "img src", "ada"],
        ),
        ("/record?live=on", &["data-poll"]),
        (&timeline, &["second", "img src", "by <strong>ada"]),
        ("/attest?since=", &["s/read", "s/write"]),
        ("/attest/report", &["<style>", "s/read"]),
    ];
    each(pages, |(path, parts)| {
        let page = get(path);
        parts.iter().for_each(|part| assert_contains(&page, part));
        assert_lacks(&page, MARKUP);
    });
    let denials = get("/record?mode=deny");
    assert!(denials.contains("denied") && !denials.contains("second"));

    let events = |query: &str| {
        let page = get(&format!("/api/v1/events?kind=call&limit=2{query}"));
        marks(&serde_json::from_str::<Vec<Value>>(&page).unwrap())
    };
    assert_eq!(events(""), json!(["held", "denied"]));
    assert_eq!(
        events(&format!("&before={}", calls[2]["seq"])),
        json!(["second", "first"])
    );
    for form in ["csv", "jsonl"] {
        let printed = rig.sandbox.cli(&["audit", &format!("--{form}")]).success();
        assert_eq!(
            get(&format!("/api/v1/events/export?format={form}")),
            printed
        );
    }
}

#[test]
fn a_sign_in_is_on_record() {
    let mut rig = Setup::new(Over::Http).start();
    let origin = console(&mut rig.postern);
    let admin = [
        "token", "create", "--role", "admin", "--name", "ada", "--json",
    ];
    let token = rig.sandbox.cli(&admin).json()["token"].take();
    let link = Request::post(&format!("{origin}/api/v1/links"), "");
    let link = link.header(
        "authorization",
        &format!("Bearer {}", token.as_str().unwrap()),
    );
    let link: Value = serde_json::from_str(&link.send().text()).unwrap();
    Request::get(&format!("{origin}{}", link["path"].as_str().unwrap())).send();
    let sign_ins = rig
        .sandbox
        .list(&["audit", "--kind", "sign_in", "--reviewer", "ada"]);
    assert_eq!(sign_ins.len(), 1);
}
