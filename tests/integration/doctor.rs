//! `postern doctor` finds ways round the proxy, and none where there are none.

mod host;
mod pods;

use crate::harness::*;

/// The findings, each as `level[check]: problem`. The exit status must agree with them.
#[track_caller]
fn findings(sandbox: &Sandbox, flags: &[&str]) -> Vec<String> {
    let output = sandbox.cli(&[&["doctor", "--json"], flags].concat());
    let found: Vec<Value> =
        serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    output.exits(found.iter().any(|it| it["level"] == "error").into());
    let line = |it: &Value| {
        let [level, check, problem] =
            ["level", "check", "problem"].map(|key| it[key].as_str().unwrap());
        format!("{level}[{check}]: {problem}")
    };
    found.iter().map(line).collect()
}

#[track_caller]
fn assert_only(findings: &[String], parts: &[&str]) {
    assert_eq!(findings.len(), 1, "{findings:#?}");
    parts
        .iter()
        .for_each(|part| assert_contains(&findings[0], part));
}
