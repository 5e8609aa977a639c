use super::*;

/// `None` if the condition cannot be evaluated.
fn holds(condition: &str, arguments: Value) -> Option<bool> {
    let mut desk = Desk::with_rules(&format!(
        "- {{tools: [s/look], mode: deny, when: {}}}",
        json!(condition)
    ));
    desk.run.labels.insert("untrusted".into());
    match desk.decide("look", arguments).cause {
        Cause::Rule => Some(true),
        Cause::Default => Some(false),
        Cause::UnsureRule => None,
        other => panic!("{other:?}"),
    }
}

#[test]
fn conditions_see_the_call_the_caller_the_run_and_the_time() {
    for condition in [
        "tool.server == 's' && tool.name == 'look' && tool.risk == 'read'",
        "caller.name == 'local' && caller.workspace == '' && run.step == ''",
        "'untrusted' in run.labels && !('private' in run.labels)",
        "now > timestamp('2030-01-01T00:00:00Z') && now.getHours() == 12",
        "args.n + 1 == 9007199254740994 && args.n != 9007199254740992 && args.half < 1",
        "args.list.all(item, item.name.lowerAscii().matches('^a+$')) && matches('b', 'b')",
        "has(args.n) && !has(args.m) && args.?m.orValue(3) == 3 && type(args.half) == double",
    ] {
        let arguments = json!({"n": 9007199254740993_u64, "half": 0.5, "list": [{"name": "AA"}]});
        assert_eq!(holds(condition, arguments), Some(true), "{condition}");
    }
}

#[test]
fn the_three_functions_judge_or_fail() {
    let judge = |condition, value| holds(condition, json!({"v": value}));
    assert_eq!(judge("inside(args.v, '/srv/a')", "/srv/a/b"), Some(true));
    assert_eq!(
        judge("inside(args.v, '/srv/a')", "/srv/a/../b"),
        Some(false)
    );
    assert_eq!(judge("inside(args.v, '/srv/a')", "b"), None);
    assert_eq!(
        judge(
            "host(args.v) == 'acme.test'",
            "https://acme.test@other.test/"
        ),
        Some(false)
    );
    assert_eq!(judge("host(args.v) == 'acme.test'", "no address"), None);
    assert_eq!(judge("sql_class(args.v) == 'read'", "SELECT 1"), Some(true));
    assert_eq!(
        judge("sql_class(args.v) == 'read'", "SELECT 1; DROP TABLE t"),
        Some(false)
    );
}

#[test]
fn a_condition_that_is_no_boolean_or_runs_too_long_is_unsure() {
    assert_eq!(holds("args.n", json!({"n": 1})), None);
    assert_eq!(
        holds(
            "args.l.all(a, args.l.all(b, a == b))",
            json!({"l": vec![0; 1000]})
        ),
        None
    );
}

#[test]
fn unknown_names_are_refused_at_load() {
    for (condition, expected) in [
        ("arg.path == 'a'", "did you mean `args`?"),
        ("insde(args.path, '/a')", "did you mean `inside`?"),
        ("inside(args.path)", "not a function of 1"),
        ("'a' in run.label", "`run` has no `label`"),
        ("args.a.matches('(')", "not a valid regular expression"),
        ("args.a ==", "syntax error"),
        ("", "syntax error"),
    ] {
        let error = Condition::compile(condition).unwrap_err().to_string();
        assert!(error.contains(expected), "{condition}: {error}");
    }
}

#[test]
fn every_catalog_condition_compiles() {
    let entries = catalog::names().filter_map(catalog::entry);
    let conditions: Vec<_> = entries
        .flat_map(|entry| &entry.rules)
        .filter_map(|rule| rule.when.as_ref())
        .collect();
    assert!(!conditions.is_empty());
    for condition in conditions {
        Condition::compile(condition).unwrap_or_else(|error| panic!("{condition}: {error}"));
    }
}
