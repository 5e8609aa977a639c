//! A JSON-RPC message, as bytes and as a value.

use std::fmt;
use std::ops::Deref;

use serde_json::Value;

#[derive(Clone)]
pub struct Message {
    /// Exactly what arrived.
    pub raw: String,
    /// Null if that was not JSON.
    value: Value,
}

impl Message {
    pub fn new(raw: String) -> Self {
        let value = serde_json::from_str(&raw).unwrap_or_default();
        Self { raw, value }
    }

    #[track_caller]
    pub fn result(&self) -> &Value {
        assert!(self["result"].is_object(), "expected a result: {self:?}");
        &self["result"]
    }

    #[track_caller]
    pub fn error_code(&self) -> i64 {
        let code = self["error"]["code"].as_i64();
        code.unwrap_or_else(|| panic!("expected an error: {self:?}"))
    }

    /// The text of a tool's result, which must be a success.
    #[track_caller]
    pub fn text(&self) -> String {
        assert_ne!(self.result()["isError"], true, "{self:?}");
        self.content()
    }

    /// The same, parsed as JSON.
    #[track_caller]
    pub fn text_as_json(&self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }

    /// The text of a tool's result, which must have `isError`.
    #[track_caller]
    pub fn refusal(&self) -> String {
        assert_eq!(self.result()["isError"], true, "{self:?}");
        self.content()
    }

    /// What it says, if it is either a JSON-RPC error or a result with `isError`.
    #[track_caller]
    pub fn failure(&self) -> String {
        match self["error"]["message"].as_str() {
            Some(message) => message.to_owned(),
            None => self.refusal(),
        }
    }

    #[track_caller]
    pub fn decision(&self) -> &Value {
        &self.result()["_meta"]["postern/decision"]
    }

    /// The id of the proposal that a held call became.
    #[track_caller]
    pub fn proposal(&self) -> String {
        let id = self.decision()["proposal"].as_str();
        id.unwrap_or_else(|| panic!("expected a held call: {self:?}"))
            .to_owned()
    }

    /// One field of every item of a list result, sorted.
    #[track_caller]
    pub fn listed(&self, list: &str, field: &str) -> Vec<String> {
        let items = self.result()[list].as_array().unwrap().iter();
        let mut fields: Vec<_> = items
            .map(|item| item[field].as_str().unwrap().into())
            .collect();
        fields.sort();
        fields
    }

    fn content(&self) -> String {
        let blocks = self["result"]["content"].as_array().into_iter().flatten();
        blocks.filter_map(|block| block["text"].as_str()).collect()
    }
}

impl Deref for Message {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.value
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.2000}", self.raw)
    }
}
