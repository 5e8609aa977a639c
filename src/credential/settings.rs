//! A server's headers or environment variables, with their secrets filled in.

use std::sync::Arc;

use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::Mutex;
use smallvec::SmallVec;

use super::{CredentialError, Problem, Secret, Value};
use crate::policy::Setting;

type Values = SmallVec<[Value; 2]>;

pub struct Settings {
    entries: Vec<Entry>,
    /// The last headers, and the secrets they were made from.
    headers: Mutex<Option<(Values, Arc<HeaderMap>)>>,
}

struct Entry {
    name: String,
    /// The whole value, or what comes before the secret.
    text: String,
    secret: Option<Secret>,
}

/// A child's variables. Two differ when a secret has rotated between them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Environment(Vec<(String, Value)>);

impl Environment {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.0.iter()).map(|(name, value)| (name.as_str(), value.expose()))
    }
}

impl Settings {
    pub fn new(settings: &[(String, Setting)]) -> Self {
        let entry = |(name, setting): &(String, Setting)| {
            let (text, secret) = match setting {
                Setting::Plain(text) => (text, None),
                Setting::Secret { prefix, credential } => (prefix, Some(Secret::new(credential))),
            };
            Entry {
                name: name.clone(),
                text: text.clone(),
                secret,
            }
        };
        Self {
            entries: settings.iter().map(entry).collect(),
            headers: Mutex::new(None),
        }
    }

    pub async fn headers(&self) -> Result<Arc<HeaderMap>, CredentialError> {
        let values = self.values().await?;
        let mut last = self.headers.lock();
        if let Some((_, headers)) = last.as_ref().filter(|(from, _)| *from == values) {
            return Ok(headers.clone());
        }
        let headers = (self.filled(&values)).map(|(entry, text)| entry.header(&text));
        let headers = Arc::new(headers.collect::<Result<HeaderMap, _>>()?);
        *last = Some((values, headers.clone()));
        Ok(headers)
    }

    pub async fn environment(&self) -> Result<Environment, CredentialError> {
        let values = self.values().await?;
        let variable = |(entry, text): (&Entry, String)| (entry.name.clone(), Value::new(&text));
        Ok(Environment(self.filled(&values).map(variable).collect()))
    }

    /// Has every secret fetched anew, as after a 401.
    pub fn invalidate(&self) {
        for secret in self.entries.iter().flat_map(|entry| &entry.secret) {
            secret.invalidate();
        }
    }

    async fn values(&self) -> Result<Values, CredentialError> {
        let mut values = Values::new();
        for entry in &self.entries {
            if let Some(secret) = &entry.secret {
                values.push(secret.get().await?);
            }
        }
        Ok(values)
    }

    fn filled(&self, values: &[Value]) -> impl Iterator<Item = (&Entry, String)> {
        let mut values = values.iter();
        self.entries.iter().map(move |entry| {
            let secret = entry.secret.as_ref().and_then(|_| values.next());
            (entry, entry.text.clone() + secret.map_or("", Value::expose))
        })
    }
}

impl Entry {
    fn header(&self, text: &str) -> Result<(HeaderName, HeaderValue), CredentialError> {
        let (Ok(name), Ok(mut value)) = (self.name.parse(), HeaderValue::from_str(text)) else {
            let credential = self.secret.as_ref().map_or(&*self.name, Secret::name);
            let problem = Problem::NotAHeader(self.name.clone());
            return Err(CredentialError::new(credential, problem));
        };
        value.set_sensitive(self.secret.is_some());
        Ok((name, value))
    }
}
