//! A tool as a server lists it.

use super::Json;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Tool {
    pub name: String,
    /// The whole entry of `tools/list`, unknown fields included.
    pub definition: Json,
}

impl Tool {
    /// `None` if the definition has no name.
    pub fn of(definition: Json) -> Option<Self> {
        let name = definition.string("name")?;
        Some(Self { name, definition })
    }
}
