use super::*;
use crate::policy::Target;

fn command(line: &str) -> Option<&'static str> {
    let mut words = line.split(' ').map(str::to_owned);
    let target = Target::Command {
        program: words.next()?,
        args: words.collect(),
        cwd: "/".into(),
        env: Vec::new(),
    };
    by_target(&target).map(|entry| entry.name.as_str())
}

fn url(url: &str) -> Option<&'static str> {
    let target = Target::Url {
        url: url.parse().unwrap(),
        transport: None,
        headers: Vec::new(),
        tls: Default::default(),
    };
    by_target(&target).map(|entry| entry.name.as_str())
}

#[test]
fn every_entry_is_recognised_in_each_way_that_it_gives() {
    for entry in names().map(|name| entry(name).unwrap()) {
        let name = Some(entry.name.as_str());
        let found = match &entry.connect.url {
            Some(address) => url(address),
            None => command(&entry.connect.command.join(" ")),
        };
        assert_eq!(found, name);
        for host in &entry.recognise.hosts {
            assert_eq!(url(&format!("https://{host}/mcp")), name);
        }
        for package in &entry.recognise.packages {
            let line = match package.starts_with('@') {
                true => format!("npx {package}@1"),
                false => format!("docker run -i {package}:1"),
            };
            assert_eq!(command(&line), name);
        }
        for tools in &entry.recognise.tools {
            let found = by_tools(tools.iter().map(String::as_str));
            assert_eq!(found.map(|entry| entry.name.as_str()), name);
        }
    }
}

#[test]
fn a_package_is_recognised_however_it_is_launched() {
    for line in [
        "/usr/bin/npx --yes @modelcontextprotocol/server-memory@latest",
        "pnpm dlx @modelcontextprotocol/server-memory",
        "/a/node_modules/.bin/mcp-server-memory",
        "node /a/node_modules/@modelcontextprotocol/server-memory/dist/index.js",
    ] {
        assert_eq!(command(line), Some("memory"), "{line}");
    }
    assert_eq!(command("uvx --python 3.13 mcp-server-git==1"), Some("git"));
    assert_eq!(command("python3 -m mcp_server_git"), Some("git"));
    let bridge = "npx -y mcp-remote https://mcp.linear.app/mcp";
    assert_eq!(command(bridge), Some("linear"));
}

#[test]
fn a_lookalike_is_not_recognised() {
    assert_eq!(url("https://mcp.linear.app.example/mcp"), None);
    assert_eq!(url("https://mcp.linear.app@other.example/"), None);
    assert_eq!(command("npx other mcp-server-git"), None);
    assert_eq!(command("npx @other/mcp-server-git"), None);
    assert_eq!(command("npx mcp-server-git@npm:other"), None);
    assert!(by_tools(["list_issues", "query", "fetch"]).is_none());
}
