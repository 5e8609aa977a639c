//! The files that a command writes. `None` means that its text does not say.

use super::shell::{Word, after};

const WRITERS: &str = "tee cp mv rm rmdir ln touch truncate install rsync dd shred";
/// How the lines that name a file begin, in a unified diff and in `apply_patch`'s own format.
const PATCH_HEADERS: [&str; 9] = [
    "--- ",
    "+++ ",
    "rename from ",
    "rename to ",
    "copy to ",
    "*** Add File: ",
    "*** Update File: ",
    "*** Delete File: ",
    "*** Move to: ",
];

/// `words` starts with `programs`, one of which is run.
pub(super) fn written<'w>(
    words: &'w [Word],
    programs: &[Word],
    input: &'w [Word],
) -> Option<Vec<&'w str>> {
    let runs = |names| programs.iter().any(|word| word.is_among(names));
    let has = |option| words.iter().any(|word| word.text.starts_with(option));
    let flags = || words.iter().map(Word::flags);
    let git = |subcommands: &str| {
        runs("git") && git_subcommand(words).is_some_and(|it| it.is_among(subcommands))
    };
    let patches = runs("patch apply_patch") || git("apply am") && !has("--check");
    let writes_operands = runs(WRITERS)
        || runs("sed perl yq") && (flags().any(|it| it.contains('i')) || has("--in"))
        || runs("curl wget")
            && (flags().any(|it| it.starts_with(['o', 'O']) || it.ends_with(['o', 'O']))
                || has("--output"))
        || runs("find")
            && (has("-delete") || after(words, WRITERS).or(after(words, "sed")).is_some())
        || git("mv rm restore")
        || git("checkout") && !flags().any(|it| it.eq_ignore_ascii_case("b"));

    let mut paths = Vec::new();
    if patches {
        let lines = words.iter().chain(input).flat_map(|word| word.text.lines());
        paths.extend(lines.filter_map(patched_file));
        (!paths.is_empty() && !input.iter().any(|word| word.unknown)).then_some(())?;
    }
    if patches || writes_operands {
        for word in &words[1..] {
            paths.push(named_by(word)?.rsplit('=').next()?);
        }
    }
    Some(paths)
}

/// Past options, of which `-C` and `-c` take a value.
fn git_subcommand(words: &[Word]) -> Option<&Word> {
    let mut rest = after(words, "git")?.iter();
    loop {
        match rest.next()? {
            word if word.flags().eq_ignore_ascii_case("c") => drop(rest.next()),
            word if word.is_option() => {}
            word => return Some(word),
        }
    }
}

fn patched_file(line: &str) -> Option<&str> {
    let rest = PATCH_HEADERS
        .iter()
        .find_map(|header| line.strip_prefix(header))?;
    Some(rest.split('\t').next()?.trim().trim_matches('"'))
}

/// A glob keeps the ending that patterns go by, but not the name of a hidden file or folder.
pub(super) fn named_by(word: &Word) -> Option<&str> {
    let hides_a_name = |part: &str| part.starts_with('.') && part.contains(['*', '?', '[']);
    word.known()
        .filter(|text| !(word.expands() && text.split('/').any(hides_a_name)))
}

pub(super) fn is_yaml(path: &str) -> bool {
    let extension = path.rsplit('.').next().unwrap_or_default();
    extension.eq_ignore_ascii_case("yaml") || extension.eq_ignore_ascii_case("yml")
}

/// Kubernetes manifests have no telling name, but their content gives them away.
pub(super) fn is_manifest(content: &str) -> bool {
    let content = content.trim_start_matches('\u{feff}');
    let has_key = |key| content.lines().any(|line| line.starts_with(key));
    has_key("apiVersion:") && has_key("kind:")
}
