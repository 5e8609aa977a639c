//! Fixes a launched package at the version that it resolves to today, so that what runs tomorrow is
//! what was tested.

use std::path::Path;
use std::time::Duration;

use serde_json::Value;

use crate::policy::catalog::{Package, Registry};
use crate::system::process;

const TIMEOUT: Duration = Duration::from_secs(120);
const LONGEST_OUTPUT: usize = 256 * 1024;
const PRINT_VERSION: &str = "import sys, importlib.metadata as m; print(m.version(sys.argv[1]))";

/// Rewrites the package among `args`, if there is one to pin. The error is why it could not be.
pub(super) async fn pin(program: &str, args: &mut [String], folder: &Path) -> Result<(), String> {
    let Some(package) = Package::launched_by(program, args) else {
        return Ok(());
    };
    let (name, position) = (package.name, package.position);
    // npx prefers what is installed, and the registry's package of that name may be another.
    let installed = folder.ancestors().map(|it| it.join("node_modules"));
    let mut installed = installed.flat_map(|it| [it.join(name), it.join(".bin").join(name)]);
    if package.version.is_some_and(is_exact) || installed.any(|path| path.exists()) {
        return Ok(());
    }
    let other_source = ["--registry", "--index", "--offline", "--no-install"];
    let mut options = args[..position].iter();
    if let Some(option) = options.find(|it| other_source.iter().any(|o| it.starts_with(o))) {
        let option = option.split('=').next().unwrap_or_default();
        return Err(format!("{name} is not pinned, because of {option}"));
    }

    let spec = args[position].as_str();
    let (asker, question, separator) = match package.registry {
        Registry::Npm => ("npm", vec!["view", spec, "version", "--json"], "@"),
        Registry::PyPi => {
            let distribution = name.split('[').next().unwrap_or(name);
            let python = ["python", "-c", PRINT_VERSION, distribution];
            (
                "uv",
                [&["tool", "run", "--from", spec], &python[..]].concat(),
                "==",
            )
        }
    };
    let question: Vec<_> = question.into_iter().map(str::to_owned).collect();
    let answer = process::run(asker, &question, folder, TIMEOUT, LONGEST_OUTPUT).await;
    let answer = answer.map_err(|cause| format!("{name} is not pinned: {asker} {cause}"))?;
    let version = version(&answer).filter(|version| is_exact(version));
    let version =
        version.ok_or_else(|| format!("{name} is not pinned: {asker} named no version"))?;
    args[position] = format!("{name}{separator}{version}");
    Ok(())
}

/// npm answers a range with every version in it, oldest first.
fn version(answer: &[u8]) -> Option<String> {
    match serde_json::from_slice(answer) {
        Ok(Value::Array(versions)) => versions.last()?.as_str().map(str::to_owned),
        _ => Some(
            str::from_utf8(answer)
                .ok()?
                .trim()
                .trim_matches('"')
                .to_owned(),
        ),
    }
}

fn is_exact(version: &str) -> bool {
    let parts: Vec<_> = version.splitn(3, '.').collect();
    let numbered = |part: &&str| part.starts_with(|c: char| c.is_ascii_digit());
    let plain = |c: char| c.is_ascii_alphanumeric() || ".-+".contains(c);
    parts.len() == 3 && parts.iter().all(numbered) && version.chars().all(plain)
}
