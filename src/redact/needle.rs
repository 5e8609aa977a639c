//! The byte strings that give a secret away, and the test for one of them at one place.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::percent_decode_str;
use url::Url;

use super::escape::Layers;
use super::{SHORTEST_SECRET, mask};

/// A line of a secret that is this long and has no spaces is key material, as in PEM.
const KEY_LINE: usize = 32;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Needle {
    pub bytes: Vec<u8>,
    /// Base64 may be broken into lines.
    pub wraps: bool,
}

impl Needle {
    /// A server takes a URL or a JSON document apart, and may echo only the secret in it.
    pub fn all_of(secret: &str) -> Vec<Self> {
        let url = Url::parse(secret).ok();
        let password = url.as_ref().and_then(Url::password);
        let password = password.map(|it| percent_decode_str(it).decode_utf8_lossy().into_owned());
        let parts = mask::secret_members(secret).chain(password);
        let mut needles = Self::forms_of(secret);
        for part in parts.filter(|part| part.trim_ascii().len() >= SHORTEST_SECRET) {
            needles.extend(Self::forms_of(part.trim_ascii()));
        }
        needles.sort();
        needles.dedup();
        needles
    }

    fn forms_of(secret: &str) -> Vec<Self> {
        // Forms write a space as `+`, and logs take a PEM file a line at a time.
        let form_encoded = secret.replace(' ', "+");
        let key_lines = secret
            .lines()
            .filter(|line| line.len() >= KEY_LINE && !line.contains(' '));
        let plain = [secret, &form_encoded].into_iter().chain(key_lines);
        let mut needles: Vec<_> = plain
            .map(|text| Self {
                bytes: text.into(),
                wraps: false,
            })
            .collect();
        for alignment in 0..3 {
            let shifted = [&[0; 2][..alignment], secret.as_bytes()].concat();
            // The characters at each end also hold bits of the secret's neighbours.
            let own = (alignment * 8).div_ceil(6)..shifted.len() * 8 / 6;
            for alphabet in [STANDARD_NO_PAD, URL_SAFE_NO_PAD] {
                needles.push(Self {
                    bytes: alphabet.encode(&shifted)[own.clone()].into(),
                    wraps: true,
                });
            }
        }
        needles
    }

    /// Where this ends if it starts at `start`, under whichever escaping reaches furthest.
    pub fn end(&self, text: &[u8], start: usize) -> Option<usize> {
        let rest = text.get(start..)?;
        let literal = self.literal(rest);
        if literal == self.bytes.len() {
            return Some(start + literal);
        }
        if !matches!(rest.get(literal)?, b'\\' | b'%' | b'\r' | b'\n') {
            return None;
        }
        Layers::all()
            .filter_map(|layers| self.follow(layers, text, start + literal, literal).ok())
            .max()
    }

    /// Whether `text` begins like this for as far as it is `settled`, and more is to come.
    pub fn goes_on_after(&self, text: &[u8], settled: usize) -> bool {
        let literal = self.literal(text);
        match text.get(literal) {
            None => literal < self.bytes.len(),
            Some(b'\\' | b'%' | b'\r' | b'\n') => Layers::all().any(|layers| {
                let parting = self.follow(layers, text, literal, literal);
                parting.is_err_and(|at| at >= settled)
            }),
            Some(_) => false,
        }
    }

    fn literal(&self, text: &[u8]) -> usize {
        (self.bytes.iter().zip(text))
            .take_while(|(ours, theirs)| ours == theirs && !matches!(theirs, b'\\' | b'%'))
            .count()
    }

    /// Where this ends, or else where the text parts from it.
    fn follow(
        &self,
        layers: Layers,
        text: &[u8],
        mut at: usize,
        done: usize,
    ) -> Result<usize, usize> {
        let mut wanted = &self.bytes[done..];
        // Two is room for one CRLF, and none may come before the first character.
        let mut breaks_left = if done == 0 { 0 } else { 2 };
        while !wanted.is_empty() {
            let unit = layers.read(text, at).ok_or(at)?;
            if let Some(rest) = wanted.strip_prefix(unit.bytes()) {
                (wanted, breaks_left) = (rest, 2);
            } else if self.wraps && breaks_left > 0 && matches!(unit.bytes(), b"\r" | b"\n") {
                breaks_left = if unit.first() == b'\r' {
                    breaks_left - 1
                } else {
                    0
                };
            } else {
                return Err(at);
            }
            at = unit.end;
        }
        Ok(at)
    }
}
