//! Makes a preview from a call's arguments and the present state.

use super::Held;
use super::read::Present;
use crate::ledger::{Part, Preview, Time};
use crate::policy::inspect::strings;
use crate::policy::{Recipe, View};
use crate::wire::Json;

/// The longest text that is stored. A longer one is still checked for change.
const LARGEST: usize = 1 << 20;
/// Each edit searches the whole text; this many bytes are searched in all.
const MOST_SEARCHED: usize = 64 << 20;
const TOO_LARGE: &str = "It is too large to show.";

/// The SQL and messages among the arguments.
pub(super) fn texts(view: &View, tool: &str, arguments: &Json) -> Vec<Part> {
    let sql = view.sql_arguments(tool);
    let named = view.recipe(tool).map_or(&[][..], |recipe| &recipe.text);
    if sql.is_empty() && named.is_empty() {
        return Vec::new();
    }
    let tree = &arguments.tree();
    let statements = sql.iter().flat_map(|name| strings(tree, name));
    let statements = statements.map(|text| Part::Sql { text: text.into() });
    let messages = named.iter().flat_map(|name| {
        strings(tree, name).into_iter().map(|text| Part::Text {
            title: name.clone(),
            text: text.into(),
        })
    });
    statements.chain(messages).collect()
}

pub(super) fn preview(held: &Held, present: Present) -> Preview {
    let mut parts = texts(held.view, held.tool, held.arguments);
    let (state, plain) = (present.digest(), Recipe::default());
    let recipe = held.view.recipe(held.tool).unwrap_or(&plain);
    parts.push(change(recipe, held.arguments, present).unwrap_or_else(Part::note));
    Preview {
        parts,
        state,
        read_at: Some(Time::now()),
        due: None,
    }
}

/// A diff where the recipe says what the call writes, and else the state as it is.
fn change(recipe: &Recipe, arguments: &Json, present: Present) -> Result<Part, String> {
    let argument = |name: &Option<String>| arguments.get(name.as_ref()?);
    let text = |name| Some(argument(name)?.as_str()?.into_owned());
    let before = match present {
        Present::Text(text) if text.len() > LARGEST => return Err(TOO_LARGE.into()),
        Present::Text(text) => Some(text),
        Present::Missing => None,
        Present::Other(_) => return Err("The present state is not text.".into()),
        Present::Unknown(why) => return Err(format!("The present state is not shown: {why:.500}")),
    };
    if argument(&recipe.dry_run).and_then(|flag| flag.as_bool()) == Some(true) {
        return Err("This is a dry run, which changes nothing.".into());
    }
    let after = match (text(&recipe.content), argument(&recipe.edits), &before) {
        (Some(content), _, _) => content,
        (None, _, None) => return Err("There is nothing there yet.".into()),
        (None, Some(edits), Some(before)) => edited(before, &edits)?,
        (None, None, Some(before)) => {
            let (title, text) = ("Now".to_owned(), before.clone());
            return Ok(Part::Text { title, text });
        }
    };
    if after.len() > LARGEST {
        return Err(TOO_LARGE.into());
    }
    let path = text(&recipe.path).unwrap_or_else(|| "Change".into());
    Ok(Part::File {
        path,
        before,
        after,
    })
}

/// As the file server edits: line ends become line feeds, then each edit replaces its first match.
/// Where it would go on to a loose match, this does not guess.
fn edited(before: &str, edits: &Json) -> Result<String, String> {
    let plain = |text: &str| text.replace("\r\n", "\n");
    let (mut text, mut searched) = (plain(before), 0);
    for (number, edit) in (1..).zip(edits.elements()) {
        let texts = edit.string("oldText").zip(edit.string("newText"));
        let (old, new) = texts.ok_or_else(|| format!("Edit {number} lacks oldText or newText."))?;
        searched += text.len();
        if searched > MOST_SEARCHED {
            return Err(TOO_LARGE.into());
        }
        let old = plain(&old);
        let start = text.find(&old).ok_or_else(|| {
            format!("The old text of edit {number} is not in the file exactly. The server may match it loosely, or refuse the call.")
        })?;
        text.replace_range(start..start + old.len(), &plain(&new));
    }
    Ok(text)
}
