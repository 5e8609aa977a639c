//! Notices that belong to no call reach a client of either era, from every kind of server.

use super::{SERVERS, servers};
use crate::harness::*;

const URI: &str = "test://watched-resource";

#[test]
fn resource_updates_and_list_changes_cross_eras() {
    let sandbox = Sandbox::new();
    let servers = servers(&sandbox, &SERVERS);
    let postern = sandbox.run(&[]);
    each([LEGACY, MODERN], |version| {
        each(&servers, |server| {
            let url = postern.url(&format!("/mcp/{}", server.name));
            let mut client = Client::http(&url).open(version);
            subscribe(&mut client);

            client.call("announce_update", json!({"uri": URI})).text();
            assert_eq!(
                client.expect("notifications/resources/updated")["params"]["uri"],
                URI
            );

            let before = client.tools();
            client.call("test_trigger_tool_change", json!({})).text();
            client.expect("notifications/tools/list_changed");
            assert_ne!(client.tools(), before);

            client.call("test_trigger_prompt_change", json!({})).text();
            client.expect("notifications/prompts/list_changed");
        });
    });
}

fn subscribe(client: &mut Client) {
    if client.version == MODERN {
        let wanted = json!({
            "toolsListChanged": true,
            "promptsListChanged": true,
            "resourceSubscriptions": [URI],
        });
        client.start("subscriptions/listen", json!({"notifications": wanted}));
        let granted = client.expect("notifications/subscriptions/acknowledged");
        assert_eq!(granted["params"]["notifications"], wanted);
    } else {
        client.listen();
        client
            .request("resources/subscribe", json!({"uri": URI}))
            .result();
    }
}
