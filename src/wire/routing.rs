//! The HTTP headers that mirror a request's body from 2026-07-28 on.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::{HeaderMap, HeaderName, HeaderValue};

use super::{Json, Object, Tree, error};

pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
pub const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
pub const METHOD: HeaderName = HeaderName::from_static("mcp-method");
pub const NAME: HeaderName = HeaderName::from_static("mcp-name");

const ANNOTATION: &str = "x-mcp-header";

/// What `Mcp-Name` must say of a request, if anything.
pub fn name<'a>(method: &str, params: &'a Object) -> Option<Cow<'a, str>> {
    params.str(match method {
        "tools/call" | "prompts/get" => "name",
        "resources/read" => "uri",
        "tasks/get" | "tasks/update" | "tasks/cancel" => "taskId",
        _ => return None,
    })
}

/// The error for a header that is missing or disagrees with the body.
pub fn mismatch(header: &HeaderName) -> Object {
    error::new(
        error::HEADER_MISMATCH,
        format_args!("Header mismatch: {header} is missing or does not match the body"),
    )
}

pub fn encode(text: &str) -> HeaderValue {
    let plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && wrapped(text).is_none();
    let text = if plain {
        Cow::Borrowed(text)
    } else {
        format!("=?base64?{}?=", STANDARD.encode(text)).into()
    };
    HeaderValue::from_str(&text).expect("printable ASCII")
}

/// The text of a header that appears once and is well formed.
pub fn decode<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Option<Cow<'a, str>> {
    let mut values = headers.get_all(name).iter();
    let (Some(value), None) = (values.next(), values.next()) else {
        return None;
    };
    let text = value.to_str().ok()?;
    match wrapped(text) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?)
            .ok()
            .map(Cow::Owned),
        None => Some(Cow::Borrowed(text)),
    }
}

fn wrapped(text: &str) -> Option<&str> {
    text.strip_prefix("=?base64?")?.strip_suffix("?=")
}

/// The parameters that a tool marks with `x-mcp-header`.
#[derive(Debug, Default, Clone)]
pub struct ParamHeaders(Vec<(HeaderName, Vec<String>)>);

impl ParamHeaders {
    /// An error means that the definition is invalid, and an HTTP client must not use the tool.
    pub fn of(definition: &Json) -> Result<Self, String> {
        let mut found = Self::default();
        let annotated =
            memchr::memmem::find(definition.as_bytes(), ANNOTATION.as_bytes()).is_some();
        if let Some(schema) = annotated.then(|| definition.get("inputSchema")).flatten() {
            found.collect(&schema.tree(), Some(&[]))?;
        }
        Ok(found)
    }

    /// `path` is `None` once the walk has left the chain of `properties`.
    fn collect(&mut self, schema: &Tree, path: Option<&[String]>) -> Result<(), String> {
        let members = match schema {
            Tree::Object(members) => members,
            Tree::Array(schemas) => {
                return schemas
                    .iter()
                    .try_for_each(|schema| self.collect(schema, None));
            }
            _ => return Ok(()),
        };
        for (keyword, value) in members {
            match (&**keyword, value) {
                (ANNOTATION, name) => {
                    let kind = members.iter().find(|(keyword, _)| keyword == "type");
                    self.add(name, kind.map(|(_, kind)| kind), path)?;
                }
                ("properties", Tree::Object(properties)) => {
                    for (name, property) in properties {
                        let path = path.map(|path| [path, &[name.to_string()]].concat());
                        self.collect(property, path.as_deref())?;
                    }
                }
                ("default" | "const" | "enum" | "examples", _) => {}
                _ => self.collect(value, None)?,
            }
        }
        Ok(())
    }

    fn add(
        &mut self,
        name: &Tree,
        kind: Option<&Tree>,
        path: Option<&[String]>,
    ) -> Result<(), String> {
        let header = match name {
            Tree::String(name) if !name.is_empty() => {
                HeaderName::try_from(format!("mcp-param-{name}")).ok()
            }
            _ => None,
        };
        let header = header.ok_or("an x-mcp-header is not a header name")?;
        let path = path
            .filter(|path| !path.is_empty())
            .ok_or(format!("{header} is not on a plain property"))?;
        let is = |kind: &Tree, names: &[&str]| matches!(kind, Tree::String(kind) if names.contains(&&**kind));
        let primitive = match kind {
            Some(Tree::Array(kinds)) => kinds
                .iter()
                .all(|kind| is(kind, &["string", "integer", "boolean", "null"])),
            kind => kind.is_some_and(|kind| is(kind, &["string", "integer", "boolean"])),
        };
        if !primitive {
            return Err(format!(
                "{header} is not on a string, an integer or a boolean"
            ));
        }
        if self.0.iter().any(|(taken, _)| *taken == header) {
            return Err(format!("{header} is named twice"));
        }
        self.0.push((header, path.to_vec()));
        Ok(())
    }

    fn values(&self, arguments: &Json) -> impl Iterator<Item = (&HeaderName, Option<Json>)> {
        self.0.iter().map(|(header, path)| {
            let value = path
                .iter()
                .try_fold(arguments.clone(), |value, key| value.get(key));
            (
                header,
                value.filter(|value| !(value.is_null() || value.is_object() || value.is_array())),
            )
        })
    }

    /// The headers to send with these arguments.
    pub fn mirror(&self, arguments: &Json) -> Vec<(HeaderName, HeaderValue)> {
        let present = self
            .values(arguments)
            .filter_map(|(header, value)| Some((header, value?)));
        present
            .map(|(header, value)| {
                (
                    header.clone(),
                    encode(&value.as_str().unwrap_or(value.as_text().into())),
                )
            })
            .collect()
    }

    /// The first header that is missing, or that disagrees with the arguments.
    pub fn mismatch(&self, arguments: &Json, headers: &HeaderMap) -> Option<&HeaderName> {
        let agrees =
            |header: &HeaderName, value: Option<Json>| match (decode(headers, header), value) {
                (Some(text), Some(value)) if value.is_number() => {
                    text.parse().ok() == value.as_f64()
                }
                (Some(text), Some(value)) => {
                    text == value.as_str().unwrap_or(value.as_text().into())
                }
                (_, value) => value.is_none() && !headers.contains_key(header),
            };
        self.values(arguments)
            .find_map(|(header, value)| (!agrees(header, value)).then_some(header))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn headers_of(properties: serde_json::Value) -> Result<ParamHeaders, String> {
        ParamHeaders::of(&json!({"inputSchema": {"properties": properties}}).into())
    }

    #[test]
    fn any_text_survives_a_header() {
        for text in [
            "plain",
            " padded ",
            "a\r\nb: c",
            "世界",
            "=?base64?literal?=",
            "",
        ] {
            let headers = HeaderMap::from_iter([(NAME, encode(text))]);
            assert_eq!(decode(&headers, &NAME).unwrap(), text);
        }
    }

    #[test]
    fn mirrored_headers_match_only_their_own_arguments() {
        let nested = json!({"a": {"properties": {"n": {"type": "integer", "x-mcp-header": "N"}}}});
        let params = headers_of(nested).unwrap();
        let arguments = json!({"a": {"n": 42}}).into();
        let headers = params.mirror(&arguments).into_iter().collect();
        assert_eq!(params.mismatch(&arguments, &headers), None);
        assert!(
            params
                .mismatch(&json!({"a": {"n": 7}}).into(), &headers)
                .is_some()
        );
        assert!(params.mismatch(&Json::EMPTY_OBJECT, &headers).is_some());
        assert!(params.mismatch(&arguments, &HeaderMap::new()).is_some());
    }

    #[test]
    fn invalid_annotations_are_refused() {
        let text = |name| json!({"type": "string", "x-mcp-header": name});
        for properties in [
            json!({"a": text("")}),
            json!({"a": text("two words")}),
            json!({"a": text("X"), "b": text("x")}),
            json!({"a": {"items": text("X")}}),
            json!({"a": {"type": "number", "x-mcp-header": "X"}}),
        ] {
            assert!(headers_of(properties.clone()).is_err(), "{properties}");
        }
    }
}
