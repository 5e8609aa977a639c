//! Many servers as one, on `/mcp`.

use crate::harness::*;

const OPEN: &str = "resources: ['*'], prompts: ['*']";

fn offering(uri: &str) -> Value {
    json!({"resources": [{"uri": uri, "name": "notes"}], "prompts": [{"name": "greet"}]})
}

#[test]
fn tools_resources_and_prompts_go_back_to_their_owner() {
    let sandbox = Sandbox::new();
    let a = Scripted::stdio(&sandbox, offering("notes://a/1"));
    let mut modern = offering("notes://b/1");
    modern["version"] = MODERN.into();
    let b = Scripted::http(&sandbox, modern);
    let entries = (a.entry(OPEN), b.entry(&format!("{OPEN}, prefix: bee_")));
    sandbox.policy(&format!("servers: {{a: {}, b: {}}}", entries.0, entries.1));
    let postern = sandbox.run(&["--wait", "0s"]);
    let clients = [
        postern.connect("/mcp"),
        Client::http(&postern.url("/mcp")).open(MODERN),
        Client::sse(&postern.url("/sse")).open("2024-11-05"),
        sandbox.stdio(&[], LEGACY),
    ];

    for mut client in clients {
        assert_eq!(
            client.tools(),
            [
                "a__read",
                "a__write",
                "bee_read",
                "bee_write",
                "postern_wait"
            ]
        );
        for unknown in ["read", "b__read", "a__wipe", "a__unlisted"] {
            assert_eq!(client.call(unknown, json!({})).error_code(), -32602);
        }
        let prompts = client
            .request("prompts/list", json!({}))
            .listed("prompts", "name");
        assert_eq!(prompts, ["a__greet", "bee_greet"]);
        let uris = client
            .request("resources/list", json!({}))
            .listed("resources", "uri");
        assert_eq!(uris.len(), 2);

        for (server, prefix, uri) in [(&a, "a__", &uris[0]), (&b, "bee_", &uris[1])] {
            let before = server.called().len();
            assert_eq!(
                client
                    .call(&format!("{prefix}read"), json!({}))
                    .text_as_json()["called"],
                "read"
            );
            assert_eq!(server.called().len(), before + 1);

            let read = client.request("resources/read", json!({"uri": uri}));
            assert_eq!(read.result()["contents"][0]["text"], server.folder());
            let name = format!("{prefix}greet");
            let prompt = client.request("prompts/get", json!({"name": name}));
            assert_eq!(
                prompt.result()["description"],
                format!("greet of {}", server.folder())
            );
            let params = json!({"ref": {"type": "ref/prompt", "name": name}, "argument": {"name": "n", "value": ""}});
            let completion = client.request("completion/complete", params);
            assert_eq!(
                completion.result()["completion"]["values"][0],
                server.folder()
            );
        }
    }

    let id = postern
        .connect("/mcp")
        .call("bee_write", json!({}))
        .proposal();
    let proposal = sandbox.proposal(&id);
    assert_eq!([&proposal["server"], &proposal["tool"]], ["b", "write"]);
}

#[test]
fn awkward_names_become_stable_ones_that_every_client_accepts() {
    let long = "x".repeat(70);
    let mut names = [
        "a.b",
        "a_b",
        "a/b",
        "größe",
        &format!("{long}1"),
        &format!("{long}2"),
    ]
    .map(String::from);
    names.sort();
    let sandbox = Sandbox::new();
    let server = Scripted::http(&sandbox, json!({}));
    sandbox.policy(&format!(
        "servers: {{s: {{{}, tools: ['*']}}}}",
        server.address
    ));

    let [first, second] = [false, true].map(|reversed| {
        let mut tools = names.each_ref().map(|name| read_tool(name));
        if reversed {
            tools.reverse();
        }
        server.script(json!({"tools": tools}));
        let postern = sandbox.run(&[]);
        let mut client = postern.connect("/mcp");
        let listed = client.tools();
        let reach = |name: &String| client.call(name, json!({})).text_as_json()["called"].clone();
        (listed.iter().map(reach).collect::<Vec<_>>(), listed)
    });
    assert_eq!(first, second);
    let (reached, listed) = first;
    let acceptable = regex::Regex::new("^[A-Za-z0-9_-]{1,64}$").unwrap();
    assert!(
        listed.iter().all(|name| acceptable.is_match(name)),
        "{listed:?}"
    );
    assert!(
        names.iter().all(|name| reached.contains(&json!(name))),
        "{reached:?}"
    );
}

#[test]
fn a_clash_is_reported_and_no_name_is_listed_twice() {
    let sandbox = Sandbox::new();
    let write = json!({"name": "write", "inputSchema": {"type": "object"}});
    let [a, b] = ["only_a", "postern_wait"].map(|own| {
        Scripted::http(
            &sandbox,
            json!({"tools": [read_tool("shared"), read_tool(own), write]}),
        )
    });
    let entry = |server: &Scripted| format!("{{{}, tools: ['*'], prefix: ''}}", server.address);
    sandbox.policy(&format!("servers: {{a: {}, b: {}}}", entry(&a), entry(&b)));
    let mut postern = sandbox.run(&[]);
    let mut client = postern.connect("/mcp");

    let tools = client.tools();
    assert!(tools.windows(2).all(|pair| pair[0] != pair[1]), "{tools:?}");
    client.call("only_a", json!({})).text();
    client
        .call("postern_wait", json!({"proposal": "any"}))
        .failure();
    assert!(b.called().is_empty());
    postern.wait_for("shared");
}

#[test]
fn a_dead_or_slow_server_stalls_no_other() {
    let sandbox = Sandbox::new();
    let good = Scripted::http(&sandbox, offering("notes://good/1"));
    let slow = Scripted::stdio(&sandbox, json!({"start": [{"wait": "go"}]}));
    let dead = Scripted::stdio(&sandbox, json!({"start": [{"exit": 1}]}));
    let [dead_entry, slow_entry, good_entry] =
        [&dead, &slow, &good].map(|server| server.entry(OPEN));
    sandbox.policy(&format!(
        "servers: {{dead: {dead_entry}, slow: {slow_entry}, good: {good_entry}}}"
    ));
    let postern = sandbox.run(&[]);
    let mut client = postern.connect("/mcp");
    client.listen();

    client.call("good__read", json!({})).text();
    assert_eq!(
        client.tools(),
        ["good__read", "good__write", "postern_wait"]
    );
    assert_eq!(
        client
            .request("prompts/list", json!({}))
            .listed("prompts", "name"),
        ["good__greet"]
    );
    assert_contains(&client.call("dead__read", json!({})).failure(), "dead");

    slow.release("go");
    client.expect("notifications/tools/list_changed");
    until("the slow server's tools", || {
        client.tools().contains(&"slow__read".into())
    });
}
