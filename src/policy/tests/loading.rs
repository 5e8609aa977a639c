use super::*;

#[test]
fn settings_are_resolved_from_the_files_folder_and_keep_their_spelling() {
    let desk = Desk::new(
        "servers:
  z: {command: ./bin/z, args: [-p, 8080, 1.10], env: {É: é, V: 1.10, O: 007, T: True, N: no, K: {credential: key}}, tools: []}
  a: {url: 'https://acme.test/mcp', credential: key, tools: [], timeout: 2m, prefix: ''}
credentials: {key: {file: key.txt}}",
    );
    let policy = desk.policy();
    let [z, a] = &policy.servers().collect::<Vec<_>>()[..] else {
        panic!()
    };
    assert_eq!(
        (
            &*z.prefix,
            z.timeout.as_secs(),
            &*a.prefix,
            a.timeout.as_secs()
        ),
        ("z__", 20, "", 120)
    );
    let credential = Credential {
        name: "key".into(),
        source: CredentialSource::File(desk.path("conf/key.txt")),
        redact: true,
    };
    let secret = |prefix: &str| Setting::Secret {
        prefix: prefix.into(),
        credential: credential.clone(),
    };
    let plain = [
        ("N", "no"),
        ("O", "007"),
        ("T", "True"),
        ("V", "1.10"),
        ("É", "é"),
    ];
    let plain = plain.map(|(name, value)| (name.into(), Setting::Plain(value.into())));
    let expected = Target::Command {
        program: desk.path("conf/bin/z").display().to_string(),
        args: ["-p", "8080", "1.10"].map(Into::into).into(),
        cwd: desk.path("conf"),
        env: [("K".into(), secret(""))]
            .into_iter()
            .chain(plain)
            .collect(),
    };
    assert_eq!(z.connection.target, expected);
    let Target::Url { headers, .. } = &a.connection.target else {
        panic!()
    };
    assert_eq!(headers, &[("Authorization".into(), secret("Bearer "))]);
}

#[test]
fn with_no_file_one_server_offers_everything() {
    let source = Source::Command {
        argv: vec!["x".into()],
        cwd: "/".into(),
    };
    let policy = Policy::load(&source, "/state".as_ref()).unwrap();
    let server = policy.server("default").unwrap();
    assert!(
        server.prefix.is_empty()
            && server.allows_resource("a://b/../../c")
            && server.allows_prompt("p")
    );
    let view = policy
        .view("default", &usual_tools(), None, &Scope::default())
        .unwrap();
    assert_eq!(view.listed(now()).count(), 2);
}

#[test]
fn a_mistake_is_shown_with_its_place_and_a_suggestion() {
    let server = |more: &str| format!("servers:\n  files:\n    command: x\n    tools: []\n{more}");
    let mut wrong = Vec::new();
    for (yaml, expected) in [
        (
            server("    acces: read"),
            "6:5: unknown key `acces`; did you mean `access`?",
        ),
        (
            server("defaults: {write: alow}"),
            "6:19: unknown value `alow`; did you mean `allow`?",
        ),
        (
            server("    catalog: githb"),
            "6:14: unknown catalog entry `githb`; did you mean `github`?",
        ),
        (
            server("    env: {A: {credential: kye}}\ncredentials: {key: {env: K}}"),
            "6:27: unknown credential `kye`; did you mean `key`?",
        ),
        (
            server("    env: {A: {credentail: k}}"),
            "6:15: unknown key `credentail`; did you mean `credential`?",
        ),
        (
            server("rules: [{tools: [file/a], mode: deny}]"),
            "6:18: unknown server `file`; did you mean `files`?",
        ),
        (
            server("rules: [{tools: [write_file], mode: deny}]"),
            "6:18: expected SERVER/TOOL",
        ),
        (
            server("profiles: {p: {environment: prod}}\nenvironments: {production: {}}"),
            "did you mean `production`?",
        ),
        (
            server("environments: {e: {servers: {fles: {}}}}"),
            "6:30: unknown server `fles`",
        ),
        (
            server("rules:\n- tools: ['*']\n  mode: allow\n  when:"),
            "the value is missing",
        ),
        (
            server("rules:\n- tools: ['*']\n  mode: allow\n  when: !has(args.a) && true"),
            "put the value in quotes",
        ),
        (
            server("rules:\n- tools: ['*']\n  mode: allow\n  when: ! has(args.a)"),
            "put the value in quotes",
        ),
        (
            server("rules:\n- tools: ['*']\n  mode: allow\n  when: !(args.a)"),
            "put the value in quotes",
        ),
        (
            server("rules:\n- tools: ['*']\n  when: arg.a\n  mode: allow"),
            "8:9: in this condition, `arg` is unknown",
        ),
        (
            server("rules: [{tools: ['*']}]"),
            "6:9: this rule needs a `mode`",
        ),
        (server("    prompts: [*]"), "in quotes"),
        (server("    prompts: '*'"), "6:14: expected a list"),
        (server("    enabled: no"), "true or false"),
        (
            server("    tools: []"),
            "6:5: the key `tools` appears twice",
        ),
        (
            server("    url: https://acme.test"),
            "3:3: a server takes exactly one of",
        ),
        (server("    methods: [Tools/Call]"), "not MCP's own"),
        (server("    rate_limit: 0/min"), "6:17: expected a rate"),
        (server("approvals: {wait: 45}"), "6:19: expected a duration"),
        (server("---\nversion: 1"), "document"),
        (
            "servers: {s: {command: x}}".into(),
            "2:11: this server needs `tools`",
        ),
        ("servers:".into(), "`servers` is missing or blank"),
    ] {
        let mistake = Desk::new(&yaml)
            .load()
            .err()
            .map(|error| error.to_string())
            .unwrap_or_default();
        if !mistake.contains(expected) {
            wrong.push(format!("expected {expected}, got {mistake}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_blank_value_is_a_mistake_where_leaving_it_out_would_loosen() {
    for yaml in [
        "servers:\n  s:\n    command: x\n    tools: ['*']\n    workspaces:\n",
        "servers: {}\nprofiles:\n  default:\n    tools:\n",
    ] {
        assert!(Desk::new(yaml).mistake().contains("expected a list"));
    }
    let desk = Desk::new(&format!(
        "{SERVER}rules:\n# - none\ncredentials:\ndefaults:\nenvironments:\n  production: {{}}\n"
    ));
    assert_eq!(desk.policy().environments().count(), 1);
}

#[test]
fn no_mistake_quotes_a_secret() {
    for secret in ["sk-Marker0123456789", "abcdefghijklmnopqrstuvwx"] {
        for yaml in [
            "servers: {s: {command: x, env: {KEY: SECRET}, tols: []}}",
            "servers: {s: {command: x, env: {KEY: {credential: SECRET}}, tools: []}}",
            "servers: {s: {command: x, env: {KEY: {SECRET}}, tools: []}}",
            "servers: {s: {command: x, env: {KEY: \"SECRET}, tools: []}}",
            "servers: {s: {command: x, env: {KEY: *SECRET}, tools: []}}",
            "servers: {s: {command: x, env: {KEY: !SECRET }, tools: []}}",
            "servers: {s: {command: x, env: {KEY=SECRET: a}, tools: []}}",
            "servers: {s: {command: x, env: KEY=SECRET, tools: []}} # SECRET",
            "servers: {s: {url: 'https://u:SECRET@acme.test', tools: []}}",
            "servers: {s: {command: x, access: SECRET, tools: []}}",
            "servers: {}\ncredentials: {key: SECRET}",
            "servers: {}\nrules: [{tools: ['*'], mode: deny, when: 'args.a == \"SECRET'}]",
        ] {
            let mistake = Desk::new(&yaml.replace("SECRET", secret)).mistake();
            assert!(!mistake.contains(secret), "{mistake}");
        }
    }
}

#[test]
fn an_empty_file_is_an_error_and_a_bom_or_crlf_is_not() {
    let desk = Desk::new("");
    for empty in ["", "\u{feff}\r\n", "# nothing yet\n---\n"] {
        desk.write("conf/policy.yaml", empty);
        assert!(desk.mistake().ends_with("the file is empty"));
    }
    desk.write(
        "conf/policy.yaml",
        "\u{feff}version: 1\r\nservers:\r\n  s:\r\n    command: x\r\n    tools: [look]",
    );
    assert_eq!(desk.listed(), ["look"]);
}

#[test]
fn one_anchor_may_serve_many_rules() {
    let rules = "- {tools: *all, mode: allow}\n".repeat(500);
    let desk = Desk::with_rules(&format!("- {{tools: &all [s/edit], mode: allow}}\n{rules}"));
    assert_eq!(desk.verdict("edit", json!({})), Verdict::Allow);
}

#[test]
fn included_files_add_but_never_redefine() {
    let desk = Desk::new("include: ['teams/*.yaml']\nrules: [{tools: [s/look], mode: deny}]");
    desk.write("conf/teams/a.yaml", SERVER);
    desk.write("conf/teams/.a.yaml", "an editor's copy");
    assert_eq!(desk.listed(), ["edit"]);
    let before = desk.policy();
    assert!(
        matches!(&before.server("s").unwrap().connection.target, Target::Command { cwd, .. } if *cwd == desk.path("conf/teams"))
    );

    desk.write("conf/teams/b.yaml", SERVER);
    assert!(
        desk.mistake()
            .contains("b.yaml:1:11: the server `s` is already defined at")
    );
    desk.write("conf/teams/b.yaml", "defaults: {danger: allow}");
    assert!(
        desk.mistake()
            .contains("`defaults` belongs in the main policy file")
    );
    desk.write("conf/teams/b.yaml", "rules: []");
    assert_ne!(desk.policy().version(), before.version());
}

#[test]
fn an_outline_is_written_with_the_same_meaning() {
    let desk = Desk::new(
        r#"servers:
  a: &a {command: x, args: [1.10, 007, 'true', '', "a: b\n#c", "*"], env: {V: 1.10, N: no, '1': '2'}, tools: ['*']}
  b: {<<: *a, enabled: false}
rules: [{tools: [a/look], when: '!has(args.a)', mode: deny}]
credentials:"#,
    );
    let before = desk.policy();
    let outline = Outline::of(&Document::read(&before.files()[0]).unwrap()).unwrap();
    desk.write("conf/policy.yaml", &outline.to_string());
    let gist = |policy: &Policy| {
        policy
            .servers()
            .map(|it| (it.connection.clone(), it.enabled))
            .collect::<Vec<_>>()
    };
    assert_eq!(gist(&desk.policy()), gist(&before));
    assert_eq!(
        Outline::of(&Document::read(&before.files()[0]).unwrap()).unwrap(),
        outline
    );
}

#[test]
fn the_json_schema_accepts_what_loads_and_refuses_an_unknown_key() {
    let validator =
        jsonschema::validator_for(&serde_json::from_str(&json_schema()).unwrap()).unwrap();
    let mut policy = json!({
        "version": 1,
        "servers": {"s": {"command": "x", "tools": ["*"], "env": {"A": 1, "B": {"credential": "k"}}, "rate_limit": "1/s"}},
        "rules": [{"tools": ["*"], "mode": "deny"}],
        "credentials": {"k": {"env": "K"}},
        "limits": {"session_idle": "1h"},
    });
    let desk = Desk::new("");
    desk.write("conf/policy.yaml", &policy.to_string());
    desk.policy();
    validator.validate(&policy).unwrap();
    policy["servers"]["s"]["tols"] = json!([]);
    assert!(!validator.is_valid(&policy));
}
