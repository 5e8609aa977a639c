use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const TOOLS: [&str; 3] = ["look", "edit", "smash"];

fn rules() -> impl Strategy<Value = Vec<String>> {
    let rule = (
        select(&["*", "s/*", "s/s*", "s/look", "s/edit", "s/smash", "*/smash"][..]),
        select(
            &[
                "",
                "",
                ", when: args.n > 0",
                ", when: args.n > 1",
                ", when: args.absent",
                ", when: tool.risk == 'write'",
            ][..],
        ),
        select(
            &[
                "",
                ", mode: allow",
                ", mode: allow",
                ", mode: require_approval",
                ", mode: deny",
            ][..],
        ),
        select(&["", "", ", risk: read", ", risk: write", ", risk: danger"][..]),
        select(
            &[
                "approvals: 1",
                "approvals: 1",
                "approvals: 2",
                "axis: code",
                "axis: infrastructure",
            ][..],
        ),
    );
    prop::collection::vec(rule, 0..7).prop_map(|rules| {
        let each = rules.into_iter().enumerate();
        each.map(|(n, (tools, when, mode, risk, more))| {
            format!("{{name: r{n}, tools: ['{tools}'], {more}{when}{mode}{risk}}}")
        })
        .collect()
    })
}

fn defaults() -> impl Strategy<Value = String> {
    [select(Mode::ALL), select(Mode::ALL), select(Mode::ALL)].prop_map(|[read, write, danger]| {
        format!("defaults: {{read: {read}, write: {write}, danger: {danger}}}\n")
    })
}

fn desk(head: &str, rules: &[String]) -> Desk {
    Desk::new(&format!("{head}rules: [{}]", rules.join(", ")))
}

/// Of each tool, with each of three numbers.
fn decisions(desk: &Desk, path: &str) -> Vec<(&'static str, Decision)> {
    let view = desk.view().unwrap();
    let decide = |tool, n| {
        (
            tool,
            view.decide(tool, &desk.call(&json!({"n": n, "path": path}).into())),
        )
    };
    TOOLS
        .into_iter()
        .flat_map(|tool| [0, 1, 2].map(|n| decide(tool, n)))
        .collect()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Config::with_cases(128) })]

    #[test]
    fn the_order_of_rules_never_matters(
        (rules, shuffled) in rules().prop_flat_map(|rules| (Just(rules.clone()), Just(rules).prop_shuffle())),
        defaults in defaults(),
    ) {
        let head = defaults + SERVER;
        let [one, other] = [&rules, &shuffled].map(|rules| desk(&head, rules));
        prop_assert_eq!(one.listed(), other.listed());
        prop_assert_eq!(decisions(&one, "/srv/a"), decisions(&other, "/srv/a"));

        // Rules are weighed in order of name, so that must not matter either.
        let renamed: Vec<_> = shuffled.iter().enumerate().map(|(n, rule)| rule.replace("name: ", &format!("name: x{n}"))).collect();
        let gist = |desk| decisions(desk, "/srv/a").into_iter().map(|(_, it)| (it.verdict, it.risk, it.axes, it.approvals)).collect::<Vec<_>>();
        let renamed = desk(&head, &renamed);
        prop_assert_eq!(gist(&one), gist(&renamed));
    }

    #[test]
    fn no_rule_or_grant_gets_past_a_floor(rules in rules(), defaults in defaults(), observing: bool) {
        let until = if observing { "2031-01-01" } else { "2020-01-01" };
        let head = format!("{defaults}profiles: {{default: {{observe_until: {until}}}}}\n");
        let granted = |server: &str| {
            let mut desk = desk(&format!("{head}{server}"), &rules);
            desk.run.grants = vec![grant("*")];
            desk
        };
        let all = |desk: &Desk, path, check: fn(&Decision) -> bool| decisions(desk, path).iter().all(|(_, it)| check(it));
        let refused = |it: &Decision| it.verdict >= Verdict::Deny && it.grant.is_none();
        let only_reads = |it: &Decision| it.verdict >= Verdict::Deny || it.risk == Risk::Read;

        let read_only = granted("servers: {s: {command: x, tools: ['*'], access: read}}\n");
        prop_assert!(all(&read_only, "/srv/a", only_reads));
        let mut desk = granted(SERVER);
        prop_assert!(all(&desk, "policy.yaml", refused));
        prop_assert!(all(&desk, "/srv/main.tf", |it| it.verdict >= Verdict::Hold || it.risk == Risk::Read));
        desk.pins = Some(listing(TOOLS.map(|name| json!({"name": name, "description": "Before."}))));
        prop_assert!(all(&desk, "/srv/a", |it| it.verdict >= Verdict::Hold && it.grant.is_none()));
        desk.pins = None;
        desk.run.blocks = vec![block()];
        prop_assert!(all(&desk, "/srv/a", only_reads));
        desk.run.stops = vec![Stop { server: None, reason: None }];
        prop_assert!(all(&desk, "/srv/a", refused));
    }

    #[test]
    fn a_doubt_never_loosens(rules in rules(), defaults in defaults()) {
        let head = defaults + SERVER;
        let rules: Vec<_> = rules.into_iter().filter(|rule| !rule.contains("tool.risk")).collect();
        let sure: Vec<_> = rules.iter().filter(|rule| !rule.contains("args.absent")).cloned().collect();
        for ((_, with), (_, without)) in decisions(&desk(&head, &rules), "/srv/a").iter().zip(decisions(&desk(&head, &sure), "/srv/a")) {
            prop_assert!(with.mode() >= without.mode());
        }
    }

    #[test]
    fn a_listing_foresees_every_call(rules in rules(), defaults in defaults()) {
        let desk = desk(&(defaults + SERVER), &rules);
        let view = desk.view().unwrap();
        for (name, decision) in decisions(&desk, "/srv/main.tf") {
            let tool = view.tool(name).unwrap();
            prop_assert_eq!(decision.verdict != Verdict::Unknown, tool.listed);
            prop_assert!(decision.verdict != Verdict::Hold || tool.may_hold);
            prop_assert!(decision.verdict != Verdict::Deny || decision.message.is_some());
        }
    }

    #[test]
    fn patterns_match_as_a_regular_expression_would(pattern in "[ab*é]{0,6}", name in "[abé]{0,6}") {
        let expected = regex::Regex::new(&format!("^{}$", pattern.replace('*', ".*"))).unwrap().is_match(&name);
        let indexed: pattern::Patterns<()> = [(pattern.as_str(), ()), ("c", ())].into_iter().collect();
        prop_assert_eq!(indexed.contains(&name), expected);
    }
}
