//! The one spelling of a URL's path, and patterns over it.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::policy::pattern::matches;

/// All but what RFC 3986 lets a segment hold as it is.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b'!')
    .remove(b'$')
    .remove(b'&')
    .remove(b'\'')
    .remove(b'(')
    .remove(b')')
    .remove(b'*')
    .remove(b'+')
    .remove(b',')
    .remove(b'=')
    .remove(b':')
    .remove(b'@');
const SLASH: &str = "%2F";
const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadPath {
    #[error("a path must start with `/`")]
    Relative,
    #[error("the path leads above the route")]
    Above,
    #[error(
        "servers differ on a path that holds `\\`, `;`, a literal `%`, a control character, bytes that are not UTF-8, or dots beside an escaped slash"
    )]
    Ambiguous,
    #[error("expected a method and a path, such as `POST /v1/messages`")]
    Method,
    #[error("a pattern has no query, and `**` may only be its last segment")]
    Pattern,
}

fn is_dots(segment: &str) -> bool {
    matches!(segment, "" | "." | "..")
}

/// Resolves `.`, `..` and `//`, and escapes exactly what must be escaped.
pub fn normalise(path: &str) -> Result<String, BadPath> {
    let mut segments = Vec::new();
    let mut is_folder = false;
    for segment in path.strip_prefix('/').ok_or(BadPath::Relative)?.split('/') {
        let text = percent_decode_str(segment)
            .decode_utf8()
            .map_err(|_| BadPath::Ambiguous)?;
        is_folder = is_dots(&text);
        if text == ".." {
            segments.pop().ok_or(BadPath::Above)?;
        } else if is_folder {
        } else if text.contains(|c: char| c.is_control() || "\\;%".contains(c))
            || text.split('/').any(is_dots)
        {
            return Err(BadPath::Ambiguous);
        } else {
            segments.push(utf8_percent_encode(&text, ESCAPED).to_string());
        }
    }
    segments.extend(is_folder.then(String::new));
    Ok(format!("/{}", segments.join("/")))
}

/// `*` matches within one segment, and a final `**` any further ones. Some servers take an escaped
/// slash for a slash, so neither matches one.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct PathPattern(String);

impl PathPattern {
    pub fn parse(text: &str) -> Result<Self, BadPath> {
        if text.contains('?') || text.strip_suffix("/**").unwrap_or(text).contains("**") {
            return Err(BadPath::Pattern);
        }
        normalise(text).map(Self)
    }

    /// `path` is in its normal form.
    pub fn matches(&self, path: &str) -> bool {
        let mut segments = path.split('/');
        for pattern in self.0.split('/') {
            if pattern == "**" {
                return segments.all(|segment| !segment.contains(SLASH));
            }
            let fits = |segment: &str| {
                matches(pattern, segment)
                    && segment.is_empty() == pattern.is_empty()
                    && segment.matches(SLASH).count() == pattern.matches(SLASH).count()
            };
            if !segments.next().is_some_and(fits) {
                return false;
            }
        }
        segments.next().is_none()
    }
}

impl fmt::Display for PathPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Such as `GET /repos/acme/**`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct RequestPattern(&'static str, PathPattern);

impl RequestPattern {
    pub fn parse(text: &str) -> Result<Self, BadPath> {
        let [method, path] = text.split_whitespace().collect::<Vec<_>>()[..] else {
            return Err(BadPath::Method);
        };
        let method = METHODS
            .into_iter()
            .find(|known| known.eq_ignore_ascii_case(method));
        Ok(Self(
            method.ok_or(BadPath::Method)?,
            PathPattern::parse(path)?,
        ))
    }

    pub fn matches(&self, method: &str, path: &str) -> bool {
        self.0 == method && self.1.matches(path)
    }

    /// Whether it matches as routers commonly do: in any case, with or without a final slash, and
    /// with `HEAD` for `GET`.
    pub fn resembles(&self, method: &str, path: &str) -> bool {
        let loose = |path: &str| path.trim_end_matches('/').to_ascii_uppercase();
        (self.0 == method || (self.0, method) == ("GET", "HEAD"))
            && PathPattern(loose(&self.1.0)).matches(&loose(path))
    }
}

impl fmt::Display for RequestPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.0, self.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_one_normal_form() {
        for (path, normal) in [
            ("/", "/"),
            ("//a/./b//", "/a/b/"),
            ("/a/b/%2e%2E/c", "/a/c"),
            ("/a/b/..", "/a/"),
            ("/%61%3ab%20é", "/a:b%20%C3%A9"),
            ("/a%2fb/c%3Fd", "/a%2Fb/c%3Fd"),
        ] {
            assert_eq!(normalise(path).as_deref(), Ok(normal));
            assert_eq!(normalise(normal).as_deref(), Ok(normal));
        }
        assert_eq!(normalise("/a/../.."), Err(BadPath::Above));
        for path in [
            "/a/..;/b", "/a%5Cb", "/%252e", "/a%00", "/%c0%ae", "/a%2F..", "/%zz",
        ] {
            assert_eq!(normalise(path), Err(BadPath::Ambiguous), "{path}");
        }
    }

    #[test]
    fn wildcards_keep_to_their_segments() {
        for (pattern, path, expected) in [
            ("/a/*/c", "/a/b/c", true),
            ("/a/*/c", "/a/b/b/c", false),
            ("/a/*/c", "/a/b%2Fb/c", false),
            ("/a/b%2F*/c", "/a/b%2Fb/c", true),
            ("/a/*", "/a/", false),
            ("/a/**", "/a", true),
            ("/a/**", "/a/b/c/", true),
            ("/a/**", "/ab", false),
            ("/a", "/a/", false),
        ] {
            let matched = PathPattern::parse(pattern).unwrap().matches(path);
            assert_eq!(matched, expected, "{pattern} {path}");
        }
    }
}
