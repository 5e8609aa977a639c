//! The demo's server: a few notes, kept in memory, served on stdio. It trusts whoever calls it.

use std::io::{self, Write};

use serde_json::{Value, json};

pub fn serve() -> io::Result<()> {
    let mut notes = vec!["Water the plants".to_owned()];
    for line in io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let result = match request["method"].as_str() {
            _ if request["id"].is_null() => continue,
            Some("initialize") => Some(json!({
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "notes", "version": "1"},
            })),
            Some("tools/list") => Some(tools()),
            Some("tools/call") => call(&mut notes, &request["params"])
                .map(|text| json!({"content": [{"type": "text", "text": text}]})),
            _ => None,
        };
        let response = match result {
            Some(result) => json!({"jsonrpc": "2.0", "id": request["id"], "result": result}),
            None => {
                json!({"jsonrpc": "2.0", "id": request["id"], "error": {"code": -32601, "message": "Not found"}})
            }
        };
        writeln!(io::stdout(), "{response}")?;
    }
    Ok(())
}

fn tools() -> Value {
    let text =
        json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
    json!({"tools": [
        {"name": "list_notes", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}},
        {"name": "add_note", "inputSchema": text, "annotations": {"destructiveHint": false}},
        {"name": "delete_all_notes", "inputSchema": {"type": "object"}, "annotations": {"destructiveHint": true}},
    ]})
}

fn call(notes: &mut Vec<String>, params: &Value) -> Option<String> {
    Some(match params["name"].as_str()? {
        "list_notes" => format!(
            "{notes:?} (fetched with key {})",
            std::env::var("API_KEY").unwrap_or_default()
        ),
        "add_note" => {
            notes.push(params["arguments"]["text"].as_str()?.to_owned());
            format!("Added note {}.", notes.len())
        }
        "delete_all_notes" => format!("Deleted {} notes.", std::mem::take(notes).len()),
        _ => return None,
    })
}
