//! Adds to a section of a YAML file, leaving every other byte as it was.

use serde_json::Value;

use super::files::line_ending;

/// Adds the members or elements of `new` to the top-level `section`.
///
/// This reads lines, not YAML, so the caller must check that the result still loads.
pub(super) fn append(text: &str, section: &str, new: &Value) -> String {
    let newline = line_ending(text);
    let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
    if let Some(last) = lines.last_mut().filter(|last| !last.ends_with('\n')) {
        last.push_str(newline);
    }
    let found = lines.iter().position(|line| value(line, section).is_some());
    let heading = found.unwrap_or_else(|| {
        lines.extend([newline.to_owned(), format!("{section}:{newline}")]);
        lines.len() - 1
    });

    let rest = value(&lines[heading], section).unwrap_or_default();
    let at = lines[heading].len() - rest.len();
    if rest.starts_with("{}") || rest.starts_with("[]") {
        let before = lines[heading][..at].trim_end().len();
        lines[heading].replace_range(before..at + 2, "");
    } else if rest.starts_with(['{', '[']) {
        let flow = new.to_string();
        lines[heading].insert_str(at + 1, &format!("{}, ", &flow[1..flow.len() - 1]));
        return lines.concat();
    }

    let is_content = |line: &str| !matches!(line.trim().chars().next(), None | Some('#'));
    let body = lines[heading + 1..].iter().take_while(|line| {
        !is_content(line) || line.starts_with(' ') || line.split_whitespace().next() == Some("-")
    });
    let body: Vec<_> = body.collect();
    let first = body.iter().find(|line| is_content(line));
    let indent = " ".repeat(first.map_or(2, |line| line.len() - line.trim_start().len()));
    // A comment at the margin belongs to the next section.
    let last = body
        .iter()
        .rposition(|line| is_content(line) || line.starts_with(' ') && line.contains('#'));
    let block = serde_saphyr::to_string(new).expect("any JSON value is also YAML");
    let block = block.lines().map(|line| format!("{indent}{line}{newline}"));
    lines.insert(heading + last.map_or(1, |last| last + 2), block.collect());
    lines.concat()
}

/// What follows the top-level `key:` on a line.
fn value<'a>(line: &'a str, key: &str) -> Option<&'a str> {
    let (name, rest) = line.split_once(':')?;
    let name = name.trim_start_matches('\u{feff}').trim_end();
    (name.trim_matches(['"', '\'']) == key).then(|| rest.trim_start_matches([' ', '\t']))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_section_grows_in_the_style_that_it_has() {
        for (before, after) in [
            ("a: 1", "a: 1\n\ns:\n  new: 1\n"),
            ("s: {} # none\nz: 1\n", "s: # none\n  new: 1\nz: 1\n"),
            ("s: {old: 1}\n", "s: {\"new\":1, old: 1}\n"),
            ("s:\r\n    old: 1\r\n", "s:\r\n    old: 1\r\n    new: 1\r\n"),
            (
                "s:\n# a\n  s: 1\n  # b\n\n# c\nz: 1\n",
                "s:\n# a\n  s: 1\n  # b\n  new: 1\n\n# c\nz: 1\n",
            ),
        ] {
            assert_eq!(append(before, "s", &json!({"new": 1})), after);
        }
        assert_eq!(append("s:\n- 1\n", "s", &json!([2])), "s:\n- 1\n- 2\n");
    }
}
