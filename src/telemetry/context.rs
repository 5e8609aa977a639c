//! W3C trace context. Within Postern it travels in `params._meta`, as MCP has it.

use std::fmt;

use http::{HeaderMap, HeaderName, HeaderValue};

use crate::wire::{Json, Object};

const PARENT: &str = "traceparent";
pub(super) const STATE: &str = "tracestate";
static PARENT_HEADER: HeaderName = HeaderName::from_static(PARENT);
static STATE_HEADER: HeaderName = HeaderName::from_static(STATE);
/// As much `tracestate` as the specification asks to be passed on.
const LONGEST_STATE: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Parent {
    pub trace: [u8; 16],
    pub span: [u8; 8],
    pub flags: u8,
}

impl Parent {
    pub const SAMPLED: u8 = 1;

    fn parse(text: &str) -> Option<Self> {
        fn part<const N: usize>(text: Option<&str>) -> Option<[u8; N]> {
            let text = text.filter(|text| !text.bytes().any(|byte| byte.is_ascii_uppercase()))?;
            let mut bytes = [0; N];
            hex::decode_to_slice(text, &mut bytes).ok().map(|()| bytes)
        }
        let mut parts = text.split('-');
        let [version] = part(parts.next())?;
        let (trace, span, [flags]) = (
            part(parts.next())?,
            part(parts.next())?,
            part(parts.next())?,
        );
        // A later version may add parts.
        let complete = version != 0 || parts.next().is_none();
        (complete && version != 0xff && trace != [0; 16] && span != [0; 8]).then_some(Self {
            trace,
            span,
            flags,
        })
    }

    pub fn of(meta: &Object) -> Option<Self> {
        Self::parse(&meta.str(PARENT)?)
    }

    pub fn put_in(self, meta: &Object) -> Object {
        meta.with(PARENT, &Json::of(&self.to_string()))
    }
}

impl fmt::Display for Parent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (trace, span) = (hex::encode(self.trace), hex::encode(self.span));
        write!(f, "00-{trace}-{span}-{:02x}", self.flags)
    }
}

/// Moves an HTTP request's trace context into `params`, unless they have their own.
pub fn adopt_trace(params: &mut Object, headers: &HeaderMap) {
    let text = |name| headers.get(name)?.to_str().ok();
    let Some(parent) = text(&PARENT_HEADER).and_then(Parent::parse) else {
        return;
    };
    let meta = params.get("_meta").filter(|meta| !meta.is_null());
    let meta = meta.map_or(Some(Object::default()), Object::of);
    let Some(meta) = meta.filter(|meta| Parent::of(meta).is_none()) else {
        return;
    };
    let state = text(&STATE_HEADER).filter(|state| state.len() <= LONGEST_STATE);
    let meta = parent.put_in(&meta).without(&[STATE]);
    let meta = meta.maybe(STATE, state.map(Json::of).as_ref());
    *params = params.with("_meta", &meta.finish());
}

/// The trace context of `params` as headers, for what stands between Postern and a server.
pub fn trace_headers(params: &Object) -> impl Iterator<Item = (HeaderName, HeaderValue)> + use<> {
    let headers = params.object("_meta").and_then(|meta| {
        let parent = HeaderValue::try_from(Parent::of(&meta)?.to_string()).ok()?;
        let state = meta.str(STATE).filter(|state| state.len() <= LONGEST_STATE);
        let state = state.and_then(|state| HeaderValue::from_str(&state).ok());
        let state = state.map(|state| (STATE_HEADER.clone(), state));
        Some([Some((PARENT_HEADER.clone(), parent)), state])
    });
    headers.into_iter().flatten().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    const VALID: &str = "00-0123456789abcdef0123456789abcdef-00000000000000ab-01";

    #[test]
    fn only_a_well_formed_parent_is_taken() {
        assert_eq!(Parent::parse(VALID).unwrap().to_string(), VALID);
        let later = format!("07{}-more", &VALID[2..]);
        assert_eq!(Parent::parse(&later), Parent::parse(VALID));
        for bad in [
            VALID.to_uppercase(),
            VALID.replace("00ab", "0000"),
            VALID.replacen("00", "ff", 1),
            format!("{VALID}-more"),
            VALID[..54].to_owned(),
            "é".repeat(30),
        ] {
            assert_eq!(Parent::parse(&bad), None, "{bad}");
        }
    }
}
