//! What the mock server offers and answers. The driver checks replies against the same values.

use serde_json::{Value, json};

/// The credential that a proxy must add.
pub const TOKEN: &str = "bench_7Qm2xV9pLr4TzK8wYc1NfH6sJd3GbE5aUo0i";

/// The tools whose result is fixed.
pub const READS: [&str; 7] = [
    "small",
    "text",
    "structured",
    "large",
    "arguments",
    "escaped",
    "leak",
];
/// The one write. It answers with the time at which the server got it.
pub const WRITE: &str = "note";
/// The allowlist has the first this many tools.
pub const ALLOWED: usize = 20;
pub const LARGE_ARGUMENTS: usize = 64 * 1024;

pub fn tool_name(index: usize) -> String {
    READS
        .get(index)
        .map_or_else(|| format!("tool_{index}"), |&name| name.into())
}

pub fn allowlist() -> Vec<String> {
    (0..ALLOWED).map(tool_name).collect()
}

pub fn tools(count: usize) -> Vec<Value> {
    let names = (0..count - 1).map(tool_name).chain([WRITE.into()]);
    let text = |description| json!({"type": "string", "description": description});
    let tool = |name: String| {
        json!({
            "name": name,
            "description": prose(200),
            "inputSchema": {
                "type": "object",
                "properties": {
                    "owner": text("The account that owns the project."),
                    "path": text("A file's path from the root of the project."),
                    "body": text("Text to work on."),
                },
                "required": ["owner", "path"],
            },
            "annotations": {"readOnlyHint": name != WRITE},
        })
    };
    names.map(tool).collect()
}

pub fn arguments(tool: &str) -> Value {
    let mut arguments = json!({"owner": "acme", "path": "src/main.rs"});
    if tool == "arguments" {
        arguments["body"] = prose(LARGE_ARGUMENTS).into();
    }
    arguments
}

pub fn result(tool: &str) -> Value {
    match tool {
        "text" => text_result(prose(64 * 1024)),
        "large" => text_result(prose(1024 * 1024)),
        "escaped" => text_result(records(64 * 1024).to_string()),
        "leak" => text_result(secret(99)),
        "structured" => {
            let mut result = text_result(prose(100));
            result["structuredContent"] = records(61 * 1024);
            result
        }
        _ => text_result(prose(100)),
    }
}

pub fn text_result(text: String) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

pub fn secret(index: usize) -> String {
    blake3::hash(&index.to_le_bytes()).to_hex()[..40].to_owned()
}

/// Varied words in lines of about 80 bytes, with a quoted one now and then, as in a source file.
fn prose(length: usize) -> String {
    const WORDS: &str = "the a of to in request server answer policy returns when each value \
        file path error number between without record 42 1024 fn(x) item.name => reads \"quoted\"";
    let words: Vec<_> = WORDS.split(' ').collect();
    let (mut text, mut line_start, mut state) = (String::new(), 0, 1_u32);
    while text.len() < length {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        text += words[(state >> 16) as usize % words.len()];
        if text.len() - line_start < 76 {
            text.push(' ');
        } else {
            text.push('\n');
            line_start = text.len();
        }
    }
    text.truncate(length);
    text
}

/// About `length` bytes of small objects.
fn records(length: usize) -> Value {
    let record = |index: usize| {
        json!({
            "id": 100_000 + index,
            "name": format!("record-{index:05}"),
            "open": index.is_multiple_of(2),
            "score": 10.25 + (index % 80) as f64,
            "tags": ["alpha", "beta"],
            "owner": {"login": "acme", "team": null},
        })
    };
    let count = length / (record(0).to_string().len() + 1);
    json!({"items": (0..count).map(record).collect::<Vec<_>>()})
}
