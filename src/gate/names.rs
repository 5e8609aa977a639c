//! The names of tools in the merged view.

const LONGEST: usize = 64;

/// A name that every client accepts (`[A-Za-z0-9_-]{1,64}`) and that depends on nothing but the
/// prefix and the tool's own name. With no prefix, the name is the server's own.
pub fn merged(prefix: &str, tool: &str) -> String {
    let name = format!("{prefix}{tool}");
    let accepted = |c: char| c.is_ascii_alphanumeric() || c == '_' || c == '-';
    if prefix.is_empty() || name.len() <= LONGEST && name.chars().all(accepted) {
        return name;
    }
    // The digest keeps `a.b` apart from `a/b`, and long names apart from each other.
    let digest = &blake3::hash(name.as_bytes()).to_hex()[..6];
    let stem = name
        .chars()
        .map(|c| if accepted(c) { c } else { '_' })
        .take(LONGEST - 1 - digest.len());
    stem.chain(['_']).chain(digest.chars()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_acceptable_and_distinct() {
        assert_eq!(merged("files__", "read_file"), "files__read_file");
        assert_eq!(merged("", "a.b"), "a.b");
        let long = "x".repeat(100);
        let names =
            ["a.b", "a/b", "a世b", &long, &format!("{long}y")].map(|tool| merged("s__", tool));
        let acceptable = regex::Regex::new("^[A-Za-z0-9_-]{1,64}$").unwrap();
        for (index, name) in names.iter().enumerate() {
            assert!(acceptable.is_match(name), "{name}");
            assert!(!names[..index].contains(name), "{name}");
        }
    }
}
