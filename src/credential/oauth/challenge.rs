//! The Bearer challenge of a `WWW-Authenticate` header (RFC 9110 §11.6.1, RFC 6750 §3).

use http::HeaderMap;
use http::header::WWW_AUTHENTICATE;

#[derive(Default)]
pub(in crate::credential) struct Challenge(Vec<(String, String)>);

impl Challenge {
    /// A header may hold several challenges, and there may be several headers.
    pub fn of(headers: &HeaderMap) -> Self {
        let mut parameters = Vec::new();
        for header in headers.get_all(WWW_AUTHENTICATE) {
            let (mut rest, mut is_bearer) = (header.to_str().unwrap_or_default(), false);
            while !rest.is_empty() {
                rest = rest.trim_start_matches([' ', '\t', ',']);
                let (word, after) =
                    rest.split_at(rest.find([' ', '\t', ',', '=']).unwrap_or(rest.len()));
                let Some(after) = after.trim_start().strip_prefix('=') else {
                    (rest, is_bearer) = (after, word.eq_ignore_ascii_case("bearer"));
                    continue;
                };
                let (value, after) = value(after.trim_start());
                parameters.extend(is_bearer.then(|| (word.to_ascii_lowercase(), value)));
                rest = after;
            }
        }
        Self(parameters)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0
            .iter()
            .find(|(key, _)| key == name)
            .map(|(_, value)| value.as_str())
    }

    pub fn missing_scopes(&self) -> Option<&str> {
        self.get("scope")
            .filter(|_| self.get("error") == Some("insufficient_scope"))
    }
}

/// A token or a quoted string, and what follows it.
fn value(text: &str) -> (String, &str) {
    let Some(quoted) = text.strip_prefix('"') else {
        let (value, rest) = text.split_at(text.find([' ', ',']).unwrap_or(text.len()));
        return (value.to_owned(), rest);
    };
    let (mut value, mut characters) = (String::new(), quoted.chars());
    while let Some(character) = characters.next().filter(|&character| character != '"') {
        value.extend(if character == '\\' {
            characters.next()
        } else {
            Some(character)
        });
    }
    (value, characters.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_bearer_challenge_is_read() {
        let mut headers = HeaderMap::new();
        for header in [
            r#"Basic scope="no", Negotiate abc==, bearer Error = insufficient_scope,realm="a \"b\", scope=c""#,
            r#"DPoP scope="no", Bearer scope="read write", open="never closed"#,
        ] {
            headers.append(WWW_AUTHENTICATE, header.parse().unwrap());
        }
        let challenge = Challenge::of(&headers);
        assert_eq!(challenge.missing_scopes(), Some("read write"));
        assert_eq!(challenge.get("realm"), Some(r#"a "b", scope=c"#));
    }
}
