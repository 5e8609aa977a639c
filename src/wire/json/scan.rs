//! The one pass over JSON text. It checks the text and finds spans; it decodes nothing.
//!
//! `serde_json` cannot do this job: its raw values accept duplicate keys and any depth, and its
//! trees round numbers and cost an allocation for every value.

use std::borrow::Cow;
use std::ops::Range;

use bytes::Bytes;
use smallvec::SmallVec;

use super::{Json, Object, skim, text};

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    #[error("the text is not UTF-8")]
    Encoding,
    #[error("the text is over 4 GiB")]
    Size,
    #[error("invalid JSON at byte {0}")]
    Syntax(usize),
    #[error("JSON is nested more than {0} levels deep")]
    Depth(usize),
    #[error("the key {0:?} appears twice in one object")]
    DuplicateKey(String),
    #[error("the escape at byte {0} is half of a surrogate pair")]
    LoneSurrogate(usize),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rigour {
    /// Also refuses what parsers disagree on, so that Postern and a server read the same call.
    Strict,
    /// For results: servers do cut strings between surrogates, and nothing is decided on them.
    Syntax,
}

impl Rigour {
    fn max_depth(self) -> usize {
        match self {
            Self::Strict => 128,
            Self::Syntax => 1024,
        }
    }
}

/// Where a member's quoted key and its value are. An array element has an empty key.
#[derive(Debug, Clone, Copy)]
pub struct Span([u32; 4]);

pub type Spans = SmallVec<[Span; 4]>;

impl Span {
    pub fn new(key: Range<usize>, value: Range<usize>) -> Self {
        Self([key.start, key.end, value.start, value.end].map(|at| at as u32))
    }

    pub fn key(self) -> Range<usize> {
        self.0[0] as usize..self.0[1] as usize
    }

    pub fn value(self) -> Range<usize> {
        self.0[2] as usize..self.0[3] as usize
    }
}

/// A checked value with the members of its first two levels, which is all that routing reads.
pub struct Outline {
    pub json: Json,
    outer: Spans,
    inner: SmallVec<[Span; 8]>,
}

impl Outline {
    pub fn root(&self) -> Option<Object> {
        let json = self.json.is_object().then(|| self.json.clone())?;
        Some(Object::indexed(json, self.outer.clone()))
    }

    /// The object under a key of the root, without a second pass over it.
    pub fn child(&self, root: &Object, key: &str) -> Option<Object> {
        let range = root.span(key)?.value();
        let json = Json(self.json.0.slice(range.clone()));
        let within = self.inner.iter().filter(|s| range.contains(&s.key().start));
        let spans = within.map(|span| Span(span.0.map(|at| at - range.start as u32)));
        json.is_object()
            .then(|| Object::indexed(json, spans.collect()))
    }
}

pub fn outline(bytes: Bytes, rigour: Rigour) -> Result<Outline, JsonError> {
    if u32::try_from(bytes.len()).is_err() {
        return Err(JsonError::Size);
    }
    let whole = simdutf8::basic::from_utf8(&bytes).map_err(|_| JsonError::Encoding)?;
    let trimmed = whole.strip_prefix('\u{feff}').unwrap_or(whole);
    let bytes = bytes.slice_ref(trimmed.trim_matches([' ', '\t', '\r', '\n']).as_bytes());

    let mut scanner = Scanner::new(&bytes, rigour);
    let end = scanner.value(0, 0).map_err(|error| *error)?;
    if end != bytes.len() {
        return Err(JsonError::Syntax(end));
    }
    let Scanner { outer, inner, .. } = scanner;
    Ok(Outline {
        json: Json(bytes.clone()),
        outer,
        inner,
    })
}

/// The members or elements of checked text, if it opens with `bracket`.
pub fn children(bytes: &[u8], bracket: u8) -> impl Iterator<Item = Span> {
    let mut at = if bytes[0] == bracket { 1 } else { bytes.len() };
    std::iter::from_fn(move || {
        let mut start = next_token(bytes, at)?;
        if matches!(bytes[start], b'}' | b']') {
            return None;
        }
        let mut key = start..start;
        if bracket == b'{' {
            key.end = end_of_value(bytes, start);
            start = next_token(bytes, key.end)?;
        }
        at = end_of_value(bytes, start);
        Some(Span::new(key, start..at))
    })
}

/// In checked text, the next byte that is not white space, a comma or a colon.
pub fn next_token(bytes: &[u8], from: usize) -> Option<usize> {
    let skipped = bytes[from..]
        .iter()
        .position(|&b| b > b' ' && b != b',' && b != b':')?;
    Some(from + skipped)
}

/// In checked text, the end of the value that starts at `at`.
pub fn end_of_value(bytes: &[u8], at: usize) -> usize {
    // Starting below the outlined levels keeps the scanner from collecting spans.
    let end = Scanner::new(bytes, Rigour::Syntax).value(at, 2);
    end.unwrap_or(bytes.len())
}

/// The value of a checked string. Half a surrogate pair becomes U+FFFD.
pub fn unquote(quoted: &[u8]) -> Cow<'_, str> {
    let inside = &quoted[1..quoted.len() - 1];
    if memchr::memchr(b'\\', inside).is_none() {
        return Cow::Borrowed(text(inside));
    }
    // Only `serde_json`'s byte strings tolerate lone surrogates.
    let decoded: Bytes = serde_json::from_slice(quoted).unwrap_or_default();
    Cow::Owned(String::from_utf8_lossy(&decoded).into_owned())
}

/// The position after what was scanned. The error is boxed so that this fits in registers.
type Scanned = Result<usize, Box<JsonError>>;

#[cold]
fn fail(error: JsonError) -> Scanned {
    Err(Box::new(error))
}

struct Scanner<'a> {
    bytes: &'a [u8],
    rigour: Rigour,
    /// The keys of every open object, innermost last.
    keys: SmallVec<[Cow<'a, str>; 12]>,
    outer: Spans,
    inner: SmallVec<[Span; 8]>,
}

impl<'a> Scanner<'a> {
    fn new(bytes: &'a [u8], rigour: Rigour) -> Self {
        Self {
            bytes,
            rigour,
            keys: SmallVec::new(),
            outer: SmallVec::new(),
            inner: SmallVec::new(),
        }
    }

    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.bytes.get(at).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn space(&self, mut at: usize) -> usize {
        while matches!(self.byte(at), b' ' | b'\n' | b'\r' | b'\t') {
            at += 1;
        }
        at
    }

    #[inline(always)]
    fn value(&mut self, at: usize, depth: usize) -> Scanned {
        match self.byte(at) {
            b'"' => self.string(at),
            b'{' | b'[' if depth >= self.rigour.max_depth() => fail(JsonError::Depth(depth)),
            b'{' => self.object(at, depth + 1),
            b'[' => self.array(at, depth + 1),
            b't' => self.word(at, b"true"),
            b'f' => self.word(at, b"false"),
            b'n' => self.word(at, b"null"),
            _ => self.number(at),
        }
    }

    fn object(&mut self, open: usize, depth: usize) -> Scanned {
        let mut at = self.space(open + 1);
        if self.byte(at) == b'}' {
            return Ok(at + 1);
        }
        let first_key = self.keys.len();
        loop {
            if self.byte(at) != b'"' {
                return fail(JsonError::Syntax(at));
            }
            let key = at..self.string(at)?;
            at = self.space(key.end);
            if self.byte(at) != b':' {
                return fail(JsonError::Syntax(at));
            }
            let start = self.space(at + 1);
            let end = self.value(start, depth)?;
            if self.rigour == Rigour::Strict {
                self.keys.push(unquote(&self.bytes[key.clone()]));
            }
            match depth {
                1 => self.outer.push(Span::new(key, start..end)),
                2 => self.inner.push(Span::new(key, start..end)),
                _ => {}
            }
            at = self.space(end);
            match self.byte(at) {
                b',' => at = self.space(at + 1),
                b'}' if self.rigour == Rigour::Strict => return self.distinct(first_key, at + 1),
                b'}' => return Ok(at + 1),
                _ => return fail(JsonError::Syntax(at)),
            }
        }
    }

    fn distinct(&mut self, first_key: usize, end: usize) -> Scanned {
        let keys = &mut self.keys[first_key..];
        keys.sort_unstable_by(|a, b| a.len().cmp(&b.len()).then_with(|| a.cmp(b)));
        if let Some(pair) = keys.windows(2).find(|pair| pair[0] == pair[1]) {
            return fail(JsonError::DuplicateKey(pair[0].chars().take(100).collect()));
        }
        self.keys.truncate(first_key);
        Ok(end)
    }

    fn array(&mut self, open: usize, depth: usize) -> Scanned {
        let mut at = self.space(open + 1);
        if self.byte(at) == b']' {
            return Ok(at + 1);
        }
        loop {
            let end = self.value(at, depth)?;
            at = self.space(end);
            match self.byte(at) {
                b',' => at = self.space(at + 1),
                b']' => return Ok(at + 1),
                _ => return fail(JsonError::Syntax(at)),
            }
        }
    }

    #[inline(always)]
    fn string(&self, open: usize) -> Scanned {
        let mut at = skim::to_special(self.bytes, open + 1);
        loop {
            at = match (self.byte(at), self.byte(at + 1)) {
                (b'"', _) => return Ok(at + 1),
                (b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') => {
                    skim::past_common_escapes(self.bytes, at + 2)
                }
                (b'\\', _) => skim::to_special(self.bytes, self.unicode_escape(at)?),
                _ => return fail(JsonError::Syntax(at)),
            };
        }
    }

    fn unicode_escape(&self, at: usize) -> Scanned {
        match self.code_unit(at) {
            None => fail(JsonError::Syntax(at)),
            Some(_) if self.rigour == Rigour::Syntax => Ok(at + 6),
            Some(0xd800..0xdc00) if matches!(self.code_unit(at + 6), Some(0xdc00..0xe000)) => {
                Ok(at + 12)
            }
            Some(0xd800..0xe000) => fail(JsonError::LoneSurrogate(at)),
            Some(_) => Ok(at + 6),
        }
    }

    fn code_unit(&self, at: usize) -> Option<u32> {
        let digits = self.bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0, |unit, &digit| {
            Some(unit << 4 | char::from(digit).to_digit(16)?)
        })
    }

    #[inline(always)]
    fn word(&self, at: usize, word: &[u8]) -> Scanned {
        if self.bytes[at..].starts_with(word) {
            Ok(at + word.len())
        } else {
            fail(JsonError::Syntax(at))
        }
    }

    #[inline(always)]
    fn number(&self, start: usize) -> Scanned {
        let mut at = start + usize::from(self.byte(start) == b'-');
        at = if self.byte(at) == b'0' {
            at + 1
        } else {
            self.digits(at)?
        };
        if self.byte(at) == b'.' {
            at = self.digits(at + 1)?;
        }
        if matches!(self.byte(at), b'e' | b'E') {
            at = self.digits(at + 1 + usize::from(matches!(self.byte(at + 1), b'+' | b'-')))?;
        }
        Ok(at)
    }

    #[inline(always)]
    fn digits(&self, start: usize) -> Scanned {
        let mut at = start;
        while self.byte(at).is_ascii_digit() {
            at += 1;
        }
        if at > start {
            Ok(at)
        } else {
            fail(JsonError::Syntax(at))
        }
    }
}
