//! The SQL that a command gives to a database's own client.

use super::shell::{Word, after};
use super::{Axes, sql};

const CLIENTS: &str = "psql mysql mariadb sqlite3";
/// Short options of theirs that take no value, and so may come before `c` or `e` in one word.
const SWITCHES: &str = "AaBHNnqrstvXx";

/// A client counts behind any wrapper. `programs` are the words that may be the program itself.
pub(super) fn axes(words: &[Word], programs: &[Word], input: &[Word]) -> Axes {
    let Some(arguments) = after(words, CLIENTS) else {
        return Axes::new();
    };
    let mut statements: Vec<_> = input.iter().map(Word::known).collect();
    if after(words, "sqlite3").is_some() {
        let operands = arguments.iter().filter(|word| !word.is_option());
        statements.extend(operands.skip(1).map(Word::known));
    } else {
        statements.extend((0..arguments.len()).filter_map(|at| given_by(&arguments[at..])));
    }
    // With no statement a client runs what is piped in, unless its name is only mentioned.
    let is_run =
        programs.iter().any(|word| word.is_among(CLIENTS)) || after(words, "exec run").is_some();
    let only_asks =
        matches!(arguments, [one] if ["--version", "--help", "-V"].contains(&&*one.text));
    if statements.is_empty() && is_run && !only_asks {
        statements.push(None);
    }
    let each = statements.into_iter();
    each.flat_map(|text| text.map_or(sql::ANY_SQL.into(), sql::axes))
        .collect()
}

/// The statement that the first of `words` gives as an option: `Some(None)` if it cannot be seen.
fn given_by(words: &[Word]) -> Option<Option<&str>> {
    let word = words.first()?;
    let short = word.flags().trim_start_matches(|c| SWITCHES.contains(c));
    if short.starts_with('f') || word.text.starts_with("--file") {
        return Some(None);
    }
    let long = |option| {
        word.text
            .strip_prefix(option)
            .map(|it| it.trim_start_matches('='))
    };
    let attached = short
        .strip_prefix(['c', 'e'])
        .or(long("--command"))
        .or(long("--execute"))?;
    Some(match attached {
        _ if word.unknown => None,
        "" => words.get(1).and_then(Word::known),
        text => Some(text),
    })
}
