//! Guesses which settings are secrets.

use std::sync::LazyLock;

use regex::Regex;

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the pattern is valid")
}

static NAME: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        "(?i)token|secret|passw|passphrase|credential|authorization|cookie|apikey|connection.?string",
        "|(^|[^a-z])(key|auth|pat|pass|pwd|dsn|sig|headers?)($|[^a-z])|[a-z]key$",
    ))
});

/// A well-known prefix, a password within a URL or a connection string, or a private key.
static TELLTALE: LazyLock<Regex> = LazyLock::new(|| {
    regex(concat!(
        r"(^|[^\w/.-])(gh[pousr]_|github_pat_|glpat-|xox[a-z]-|[sr]k[-_]|AKIA|eyJ|lin_api_|ntn_|sbp_)[\w-]{8}",
        r"|://[^/\s]*:[^/\s]+@|(?i:(password|pwd|secret|token|key)=[^\s$]|bearer [^\s$])|PRIVATE KEY",
    ))
});

static LONG_RUN: LazyLock<Regex> = LazyLock::new(|| regex(r"^[\w+=.-]*[[:alnum:]]{20}[\w+=/-]*$"));

static DATABASE_ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| regex("(?i)(database|db|postgres|mysql|mongo|redis).*ur[il]"));

/// Whether to expect a secret under this name, where the value cannot be seen.
pub fn may_name_secret(name: &str) -> bool {
    NAME.is_match(name) || DATABASE_ADDRESS.is_match(name)
}

/// Whether `value`, found under `name`, is a secret. It leans towards yes.
pub fn is_secret(name: &str, value: &str) -> bool {
    let path = value.starts_with(['/', '~', '.']) && !value.contains(['+', '=']);
    let harmless = path || ["", "true", "false", "0", "1"].contains(&value);
    TELLTALE.is_match(value) || !harmless && (is_random(value) || NAME.is_match(name))
}

/// The same for where a wrong yes would be a nuisance.
pub fn is_plainly_secret(name: &str, value: &str) -> bool {
    static SURE_NAME: LazyLock<Regex> =
        LazyLock::new(|| regex("(?i)(token|secret|password|api.?key|authorization)$"));
    let is_named = SURE_NAME.is_match(name) || NAME.is_match(name) && is_random(value);
    TELLTALE.is_match(value) || is_named && is_secret(name, value)
}

fn is_random(value: &str) -> bool {
    LONG_RUN.is_match(value)
        && value.contains(|c: char| c.is_ascii_digit())
        && value.contains(|c: char| c.is_ascii_alphabetic())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_shows_in_its_name_or_its_value() {
        for (name, value) in [
            ("DB_PASSWORD", "hunter2"),
            ("X-Api-Key", "abc"),
            ("--access-token", "abc"),
            ("DATABASE_URL", "postgres://me:hunter2@db/app"),
            ("", "Server=db;Password=hunter2"),
            ("GH", "ghp_notarealtoken"),
            ("ANYTHING", "0a1b2c3d4e5f6a7b8c9d0e1f"),
        ] {
            assert!(is_secret(name, value), "{name}");
        }
        for (name, value) in [
            ("LOG_LEVEL", "debug"),
            ("KEY_FILE", "/etc/app/key.pem"),
            ("USE_AUTH", "true"),
            ("DATABASE_URL", "postgres://db:5432/app"),
            ("", "@modelcontextprotocol/server-memory@2026.8.31"),
            ("", "task-management-server"),
        ] {
            assert!(!is_secret(name, value), "{value}");
        }
    }
}
