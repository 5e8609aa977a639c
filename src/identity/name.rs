//! Callers' names. Each kind has its own prefix and separators are escaped within a part, so two
//! identities never get one name.

use std::fmt::Display;

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

const SEPARATORS: &AsciiSet = &CONTROLS.add(b'%').add(b';').add(b'#');

fn part(text: &(impl AsRef<[u8]> + ?Sized)) -> impl Display {
    percent_encode(text.as_ref(), SEPARATORS)
}

pub fn static_token(name: &str) -> String {
    format!("token:{}", part(name))
}

/// Kubernetes allows no slash in either name.
pub(super) fn service_account(namespace: &str, account: &str) -> String {
    format!("kubernetes:{}/{}", part(namespace), part(account))
}

/// One subject may be several agents acting for a person, or one agent acting for several people.
pub(super) fn subject(
    issuer: &str,
    subject: &str,
    actor: Option<&str>,
    person: Option<&str>,
) -> String {
    let mut name = format!("oidc:{}#{}", part(issuer), part(subject));
    if let Some(actor) = actor {
        name += &format!(";act={}", part(actor));
    }
    if let Some(person) = person.filter(|person| *person != subject) {
        name += &format!(";for={}", part(person));
    }
    name
}

pub(super) fn certificate(fields: &[(String, &[u8])]) -> String {
    let fields = fields
        .iter()
        .map(|(key, value)| format!("{key}={}", part(value)));
    format!("certificate:{}", fields.collect::<Vec<_>>().join(";"))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn separators_within_a_part_never_make_two_names_equal() {
        let names = [
            subject("https://a", "b", Some("c"), None),
            subject("https://a", "b;act=c", None, None),
            subject("https://a", "b%3Bact=c", None, None),
            subject("https://a", "b", None, Some("c")),
            subject("https://a", "b#c", None, None),
            subject("https://a#b", "c", None, None),
            certificate(&[("CN".into(), b"a;O=b")]),
            certificate(&[("CN".into(), b"a"), ("O".into(), b"b")]),
            static_token("local"),
            "local".to_owned(),
        ];
        assert_eq!(HashSet::<_>::from_iter(&names).len(), names.len());
    }
}
