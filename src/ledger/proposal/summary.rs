//! A server's answer in a few words.

use super::Answer;
use crate::wire::Json;

const CHARACTERS: usize = 500;

/// An error's message or a result's text; failing those, the JSON itself.
pub(in crate::ledger) fn summarise(answer: Answer<&Json>) -> String {
    let (json, words) = match answer {
        Answer::Error(error) => (error, error.string("message").unwrap_or_default()),
        Answer::Result(result) => {
            let content = result.get("content").unwrap_or(Json::NULL);
            let texts = content.elements().filter_map(|block| block.string("text"));
            let texts: Vec<_> = texts.take(CHARACTERS).collect();
            (result, texts.join("\n"))
        }
    };
    shorten(if words.is_empty() {
        json.as_text()
    } else {
        &words
    })
}

/// At most 500 characters, of which the last shows that there were more.
pub(in crate::ledger) fn shorten(text: &str) -> String {
    match text.chars().nth(CHARACTERS) {
        None => text.to_owned(),
        Some(_) => text.chars().take(CHARACTERS - 1).chain(['…']).collect(),
    }
}
