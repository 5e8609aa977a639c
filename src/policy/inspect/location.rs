//! Paths and URLs, compared by what they mean and not by how they are spelled.

use std::path::{Component, Path, PathBuf};

use url::Url;

/// Resolves `.`, `..` and repeated slashes. A relative path keeps the `..` that it starts with.
pub fn normalise(path: &str) -> PathBuf {
    let mut parts = Vec::new();
    for part in Path::new(path).components() {
        match (part, parts.last()) {
            (Component::CurDir, _) | (Component::ParentDir, Some(Component::RootDir)) => {}
            (Component::ParentDir, Some(Component::Normal(_))) => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.into_iter().collect()
}

/// Whether `path` is `folder` or lies beneath it. `None` if the answer depends on the server: on
/// its working folder, its home, or what it makes of letter case, a NUL, quotes or a backslash.
pub fn inside(path: &str, folder: &str) -> Option<bool> {
    let plain = |text: &str| {
        let bare = text.trim().trim_matches(['"', '\'']);
        (bare == text && !text.starts_with('~') && !text.contains(['\0', '\\']))
            .then(|| normalise(text))
            .filter(|path| !path.starts_with(".."))
    };
    let (path, folder) = (plain(path)?, plain(folder)?);
    let lower = |path: &Path| PathBuf::from(path.to_string_lossy().to_lowercase());
    let is_inside = path.starts_with(&folder);
    let depends_on_case = !is_inside && lower(&path).starts_with(lower(&folder));
    (path.has_root() == folder.has_root() && !depends_on_case).then_some(is_inside)
}

/// A URL's host in lower case, without a final dot. `None` if it has none, or if URL libraries
/// disagree on it, as they do over backslashes and white space.
pub fn host(url: &str) -> Option<String> {
    let (_, rest) = url.split_once("://")?;
    let authority = rest.split(['/', '?', '#']).next()?;
    if authority.is_empty() || authority.contains(|c: char| c == '\\' || c <= ' ') {
        return None;
    }
    let url = Url::parse(url).ok()?;
    Some(url.host_str()?.trim_end_matches('.').to_ascii_lowercase())
}
