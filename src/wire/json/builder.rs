//! Writes a JSON object around values that keep their bytes.

use serde::Serialize;

use super::{Json, Object};

#[must_use]
pub struct Builder(Vec<u8>);

impl Builder {
    pub fn new() -> Self {
        Self::with_capacity(128)
    }

    pub fn with_capacity(bytes: usize) -> Self {
        let mut text = Vec::with_capacity(bytes);
        text.push(b'{');
        Self(text)
    }

    pub fn json(mut self, key: &str, value: &Json) -> Self {
        self.key(key);
        self.0.extend_from_slice(value.as_bytes());
        self
    }

    /// Adds the member only if there is a value.
    pub fn maybe(self, key: &str, value: Option<&Json>) -> Self {
        match value {
            Some(value) => self.json(key, value),
            None => self,
        }
    }

    pub fn value(mut self, key: &str, value: &(impl Serialize + ?Sized)) -> Self {
        self.key(key);
        self.write(value);
        self
    }

    /// Adds every member of an object.
    pub fn extend(mut self, other: &Object) -> Self {
        let text = other.json().as_bytes();
        if !other.is_empty() {
            self.member(&text[1..text.len() - 1]);
        }
        self
    }

    pub fn is_empty(&self) -> bool {
        self.0.len() == 1
    }

    pub fn finish(mut self) -> Json {
        self.0.push(b'}');
        Json(self.0.into())
    }

    pub fn object(self) -> Object {
        Object::of(self.finish()).unwrap_or_default()
    }

    pub(super) fn member(&mut self, text: &[u8]) {
        if !self.is_empty() {
            self.0.push(b',');
        }
        self.0.extend_from_slice(text);
    }

    fn key(&mut self, key: &str) {
        self.member(b"");
        self.write(key);
        self.0.push(b':');
    }

    fn write(&mut self, value: &(impl Serialize + ?Sized)) {
        serde_json::to_writer(&mut self.0, value).expect("the value has a JSON form");
    }
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}
