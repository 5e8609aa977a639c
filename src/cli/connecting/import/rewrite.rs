//! A client's config with Postern in place of the imported servers, and all else as it was.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstRootNode};
use serde_json::{Value, json};

use super::client_config::{ClientConfig, parse};
use super::variables::Forwarded;
use super::{ENTRY, server};
use crate::cli::Exit;
use crate::cli::connecting::files::line_ending;
use crate::cli::connecting::policy_file::PolicyFile;

pub(super) fn text(
    config: &ClientConfig,
    covered: &[String],
    forwarded: &Forwarded,
    file: &PolicyFile,
) -> Result<String, Exit> {
    let entry = entry(config, forwarded, file)?;
    let is_replaced = |name: &str| name == ENTRY || covered.iter().any(|it| it == name);
    let text = match config.is_toml {
        true => rewrite_toml(config, is_replaced, &entry),
        false => rewrite_json(config, is_replaced, &entry),
    };
    text.ok_or_else(|| {
        let path = config.path.display();
        Exit::Failed(format!(
            "cannot rewrite {path}: give each server a section of its own, or leave out --write"
        ))
    })
}

fn entry(config: &ClientConfig, forwarded: &Forwarded, file: &PolicyFile) -> Result<Value, Exit> {
    let [command, policy, state] = [&std::env::current_exe()?, &file.path, &file.state]
        .map(|path| Value::from(path.to_string_lossy()));
    let serves_this_policy = |old: &Value| {
        server::is_postern(old)
            && old["args"]
                .as_array()
                .is_some_and(|it| it.contains(&policy))
    };
    let mut entry = match config.servers.get(ENTRY) {
        Some(old) if serves_this_policy(old) => old.clone(),
        Some(_) => {
            let (path, policy) = (config.path.display(), file.path.display());
            let cause = format!("the `{ENTRY}` entry of {path} does not name {policy}");
            return Err(Exit::Failed(cause));
        }
        None => {
            json!({"command": command, "args": ["stdio", "--config", policy, "--state", state]})
        }
    };
    // VS Code requires it.
    if config.section.last() == Some(&"servers") {
        entry["type"] = "stdio".into();
    }
    for (name, reference) in forwarded {
        if config.is_toml {
            let mut names = entry["env_vars"].as_array().cloned().unwrap_or_default();
            names.retain(|old| old != name);
            names.push(name.as_str().into());
            entry["env_vars"] = names.into();
        } else {
            let mut env = entry["env"].as_object().cloned().unwrap_or_default();
            env.insert(name.clone(), reference.as_str().into());
            entry["env"] = env.into();
        }
    }
    Ok(entry)
}

fn rewrite_json(
    config: &ClientConfig,
    is_replaced: impl Fn(&str) -> bool,
    entry: &Value,
) -> Option<String> {
    let root = CstRootNode::parse(config.text(), &ParseOptions::default()).ok()?;
    let mut keys = config.section.iter();
    let servers = keys.try_fold(root.object_value()?, |it, key| it.object_value(key))?;
    let old = servers.properties();
    servers.append(ENTRY, input(entry));
    for server in old {
        if is_replaced(&server.decoded_name()?) {
            server.remove();
        }
    }
    Some(root.to_string())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(it) => CstInputValue::Bool(*it),
        Value::Number(it) => CstInputValue::Number(it.to_string()),
        Value::String(it) => CstInputValue::String(it.clone()),
        Value::Array(it) => CstInputValue::Array(it.iter().map(input).collect()),
        Value::Object(it) => CstInputValue::Object(
            it.iter()
                .map(|(key, it)| (key.clone(), input(it)))
                .collect(),
        ),
    }
}

/// Drops the servers' `[sections]` line by line, then checks that nothing else changed.
fn rewrite_toml(
    config: &ClientConfig,
    is_replaced: impl Fn(&str) -> bool,
    entry: &Value,
) -> Option<String> {
    let section = config.section[0];
    let (mut text, mut comments, mut dropping) = (String::new(), String::new(), false);
    for line in config.text().split_inclusive('\n') {
        let start = line.trim_start();
        if start.starts_with('#') {
            comments.push_str(line);
            continue;
        }
        if start.starts_with('[')
            && let Ok(heading) = parse(line, true)
        {
            let mut names = heading[section].as_object().into_iter().flatten();
            dropping = names.any(|(name, _)| is_replaced(name));
        }
        // A comment goes with the line beneath it.
        if !dropping {
            text.extend([&comments, line]);
        }
        comments.clear();
    }
    text.push_str(&comments);
    let added = toml::to_string(&json!({section: {ENTRY: entry}})).ok()?;
    let gap = if text.trim().is_empty() { "" } else { "\n\n" };
    let added = format!("{gap}{added}").replace('\n', line_ending(config.text()));
    let text = format!("{}{added}", text.trim_end());

    let mut expected = parse(config.text(), true).ok()?;
    let servers = expected[section].as_object_mut()?;
    servers.retain(|name, _| !is_replaced(name));
    servers.insert(ENTRY.into(), entry.clone());
    (parse(&text, true).ok()? == expected).then_some(text)
}
