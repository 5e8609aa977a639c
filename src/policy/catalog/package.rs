//! Finds the package in a command such as `npx -y NAME@1.2` or `uvx NAME==1.2`.

use std::path::Path;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Registry {
    Npm,
    PyPi,
}

/// A package that a launcher fetches and runs.
#[derive(Debug, PartialEq, Eq)]
pub struct Package<'a> {
    pub registry: Registry,
    pub name: &'a str,
    /// A version, a range or a tag.
    pub version: Option<&'a str>,
    /// Its index among the launcher's arguments.
    pub position: usize,
}

impl<'a> Package<'a> {
    pub fn launched_by(program: &str, args: &'a [String]) -> Option<Self> {
        let (registry, subcommand): (_, &[&str]) = match file_name(program) {
            "npx" | "bunx" | "pnpx" => (Registry::Npm, &[]),
            "pnpm" | "yarn" => (Registry::Npm, &["dlx"]),
            "npm" => (Registry::Npm, &["exec"]),
            "uvx" => (Registry::PyPi, &[]),
            "uv" => (Registry::PyPi, &["tool", "run"]),
            "pipx" => (Registry::PyPi, &["run"]),
            _ => return None,
        };
        let (first, rest) = args.split_at_checked(subcommand.len())?;
        (first == subcommand).then_some(())?;
        let position = subcommand.len() + first_operand(rest)?;
        let spec = args[position].as_str();
        let version_start = spec
            .char_indices()
            .find(|&(at, c)| at > 0 && "@=<>~".contains(c));
        let (name, version) = spec.split_at(version_start.map_or(spec.len(), |(at, _)| at));
        // Anything else is a path, a URL or an alias, and not the registry's package of that name.
        let slashes = usize::from(name.starts_with('@'));
        let from_registry =
            spec.matches('/').count() == slashes && !spec.contains(':') && !spec.starts_with('.');
        from_registry.then(|| Self {
            registry,
            name,
            version: Some(version.trim_start_matches(['@', '='])).filter(|it| !it.is_empty()),
            position,
        })
    }
}

fn first_operand(args: &[String]) -> Option<usize> {
    const TAKE_A_VALUE: [&str; 7] = [
        "--registry",
        "--cache",
        "--python",
        "--with",
        "--index",
        "--index-url",
        "--env-file",
    ];
    (0..args.len()).find(|&at| {
        let is_value = at > 0 && TAKE_A_VALUE.contains(&args[at - 1].as_str());
        !args[at].starts_with('-') && !is_value
    })
}

pub(super) fn file_name(path: &str) -> &str {
    let name = Path::new(path).file_name();
    name.and_then(|name| name.to_str()).unwrap_or(path)
}
