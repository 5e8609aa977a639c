//! Signing in by a link and through a provider, and what each role then sees.

use super::browser::Browser;
use crate::api::console_of;
use crate::harness::*;

#[test]
fn the_link_in_an_agents_answer_leads_to_its_proposal_after_a_sign_in() {
    let mut rig = Setup::new(Over::Http).start();
    let queued = rig.client.call("write", json!({"secret": "plans"}));
    let page = format!(
        "{}/proposals/{}",
        console_of(&mut rig.postern),
        queued.proposal()
    );
    assert_contains(&queued.refusal(), &page);

    let browser = Browser::start(&rig.sandbox);
    let tab = browser.tab("ann");
    assert_eq!(tab.open(&page), 401);
    assert_lacks(&tab.see("main"), "plans");
    let link = rig.sandbox.cli(&["console"]).success();
    tab.open(link.trim());
    assert_contains(&tab.see(".arguments"), "plans");
    assert_eq!(browser.tab("latecomer").open(link.trim()), 403);

    tab.press_button("Sign out");
    tab.see("h1:text('Sign in')");
}

#[test]
fn groups_give_roles_and_a_rule_asks_for_two_of_them() {
    let mut rig = Setup::new(Over::Http)
        .env("CLIENT_SECRET", "a secret: long & odd")
        .policy("rules: [{tools: [s/write], approvals: 2}]\n# operators")
        .start();
    let console = console_of(&mut rig.postern);
    let mut node = rig.sandbox.program("node");
    node.arg(repository("fixtures/browser/provider.mts"));
    let mut provider = Process::spawn(node.arg(format!("{console}/sign-in/callback")));
    let operators = format!(
        "credentials: {{client: {{env: CLIENT_SECRET}}}}
operators:
  oidc: {{issuer: '{}', client_id: console, credential: client}}
  roles: [{{role: approver, groups: [release]}}, {{role: viewer, groups: [staff]}}]",
        provider.wait_for("issuer ")
    );
    rig.sandbox.edit_policy("# operators", &operators);
    until("the reload", || {
        Request::get(&console)
            .send()
            .text()
            .contains("Continue with")
    });
    let id = rig.propose(json!({"steps": [says("shipped")]}));

    let browser = Browser::start(&rig.sandbox);
    let [ann, bob, vic, eve] = ["ann", "bob", "vic", "eve"].map(|person| {
        let tab = browser.tab(person);
        tab.open(&format!("{console}/proposals/{id}"));
        tab.order("click", "a:text('Continue with')", "");
        tab.order("fill", "[name=name]", person);
        tab.press_button("Go");
        tab
    });
    eve.see(":text('eve@example.com has no role')");
    vic.see(":text('Your role cannot decide')");
    assert_eq!(vic.count(".proposal button"), 0);
    let reject = format!(
        "fetch('/api/v1/proposals/{id}/reject', {{method: 'POST', body: '{{}}',
         headers: {{'content-type': 'application/json', 'postern-key': localStorage.getItem('key')}}}}).then((answer) => answer.text())"
    );
    assert_contains(
        vic.order("evaluate", &reject, "").as_str().unwrap(),
        "is viewer",
    );

    ann.press_button("Approve");
    ann.see(".proposal :text('1 of 2 approvals')");
    assert_eq!(ann.count("button:text-matches('Approve|Execute')"), 0);
    assert!(rig.server.called().is_empty());
    bob.press_button("Execute");
    assert_contains(
        &vic.see(".proposal .notice.good"),
        "ann@example.com and bob@example.com",
    );
    assert_eq!(rig.server.called(), ["write"]);

    rig.sandbox
        .edit_policy("groups: [release]", "groups: [others]");
    until("the role to be lost", || bob.open(&console) == 401);
}
