//! A message for a Slack incoming webhook, in Block Kit.

use serde_json::{Value, json};

use super::prose::{Prose, escape_entities};

pub(super) fn payload(prose: &Prose) -> Value {
    let mut blocks = vec![json!({"type": "header", "text": plain(&prose.headline)})];
    blocks.extend((prose.byline.iter()).map(|byline| context(plain(byline))));
    for entry in &prose.entries {
        blocks.push(json!({"type": "section", "text": plain(&entry.sentence)}));
        blocks.extend((entry.arguments.iter()).map(|arguments| context(plain(arguments))));
        // A link, since even a button with a URL makes Slack call the app back.
        let link = (entry.url.iter()).map(|url| format!("<{}|Review> · ", escape_entities(url)));
        let text = format!("{}`{}`", link.collect::<String>(), entry.command);
        blocks.push(context(
            json!({"type": "mrkdwn", "text": text, "verbatim": true}),
        ));
    }
    // `text` is what a phone shows, and is read as markup.
    json!({"text": prose.headline, "blocks": blocks, "unfurl_links": false, "unfurl_media": false})
}

fn plain(text: &str) -> Value {
    json!({"type": "plain_text", "text": escape_entities(text), "emoji": false})
}

fn context(element: Value) -> Value {
    json!({"type": "context", "elements": [element]})
}
