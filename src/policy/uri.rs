//! Matches resource URIs so that no spelling leads out of a pattern.

use percent_encoding::percent_decode_str;

use super::pattern::matches;

#[derive(Debug)]
pub(super) struct UriPattern {
    origin: String,
    /// `None` where the pattern ends inside the origin, as `repo://*` does.
    path: Option<String>,
}

/// A URI with its scheme and host in lower case and its path decoded.
pub(super) struct Uri {
    origin: String,
    path: String,
    /// The path before `..` was resolved, which is what a server that does not resolve it looks up.
    unresolved: String,
}

impl Uri {
    /// `None` where servers would disagree on what it names.
    pub fn normalise(uri: &str) -> Option<Self> {
        let (origin, rest) = match uri.split_once("://") {
            Some((scheme, rest)) if !scheme.contains(['/', '?', '#']) => uri.split_at(
                scheme.len() + 3 + rest.find(['/', '\\', '?', '#']).unwrap_or(rest.len()),
            ),
            _ => ("", uri),
        };
        let (path, suffix) = rest.split_at(rest.find(['?', '#']).unwrap_or(rest.len()));
        let path = percent_decode_str(path).decode_utf8().ok()?;
        if uri.contains(char::is_control) || path.contains(char::is_control) || climbs(suffix) {
            return None;
        }
        let written: Vec<_> = path.split('/').filter(|segment| *segment != ".").collect();
        let mut resolved = Vec::new();
        for &segment in &written {
            if segment == ".." {
                // Servers differ on whether an empty segment counts, and on what lies above the root.
                resolved.pop().filter(|last: &&str| !last.is_empty())?;
            } else if climbs(segment) {
                return None;
            } else {
                resolved.push(segment);
            }
        }
        let origin = origin.to_ascii_lowercase();
        (!climbs(&origin)).then(|| Self {
            origin: if origin == "file://localhost" {
                "file://".into()
            } else {
                origin
            },
            path: resolved.join("/") + suffix,
            unresolved: written.join("/") + suffix,
        })
    }
}

/// Whether a lax reader finds a `..` here: by decoding again, trimming, or splitting at `\` or `;`.
fn climbs(text: &str) -> bool {
    let text = percent_decode_str(text).decode_utf8_lossy();
    text.split(['/', '\\', ';'])
        .any(|segment| segment.trim() == "..")
}

impl UriPattern {
    pub fn new(pattern: &str) -> Option<Self> {
        let Uri { origin, path, .. } = Uri::normalise(pattern)?;
        Some(if origin.is_empty() || path.is_empty() {
            Self {
                origin: origin + &path,
                path: None,
            }
        } else {
            Self {
                origin,
                path: Some(path),
            }
        })
    }

    pub fn is_everything(&self) -> bool {
        self.origin == "*"
    }

    pub fn matches(&self, uri: &Uri) -> bool {
        [&uri.path, &uri.unresolved]
            .into_iter()
            .all(|path| match &self.path {
                // Matched apart, so that a `*` in the host cannot reach into the path.
                Some(pattern) => matches(&self.origin, &uri.origin) && matches(pattern, path),
                None => matches(&self.origin, &format!("{}{path}", uri.origin)),
            })
    }
}
