//! A message for the Teams workflow "When a Teams webhook request is received": one Adaptive Card.

use serde_json::{Value, json};

use super::prose::Prose;

pub(super) fn payload(prose: &Prose) -> Value {
    let headline = json!({"text": prose.headline, "weight": "Bolder", "size": "Medium"});
    let mut body = vec![plain(headline)];
    let byline = |byline| plain(json!({"text": byline, "isSubtle": true}));
    body.extend(prose.byline.iter().map(byline));
    for entry in &prose.entries {
        let mut sentence = plain(json!({"text": entry.sentence}));
        sentence["separator"] = true.into();
        body.push(sentence);
        let code = |text| plain(json!({"text": text, "fontType": "Monospace", "size": "Small"}));
        body.extend(entry.arguments.iter().map(code));
        body.push(match &entry.url {
            Some(url) => json!({
                "type": "ActionSet",
                "actions": [{"type": "Action.OpenUrl", "title": "Review", "url": url}],
            }),
            None => code(&entry.command),
        });
    }
    json!({
        "type": "message",
        "attachments": [{
            "contentType": "application/vnd.microsoft.card.adaptive",
            "contentUrl": null,
            "content": {
                "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
                "type": "AdaptiveCard",
                "version": "1.2",
                "fallbackText": prose.headline,
                "body": body,
            },
        }],
    })
}

/// A `TextBlock` would read Markdown. A `TextRun` does not.
fn plain(mut run: Value) -> Value {
    run["type"] = "TextRun".into();
    json!({"type": "RichTextBlock", "inlines": [run]})
}
