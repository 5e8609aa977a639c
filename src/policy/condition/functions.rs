//! The functions that conditions may call.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use cel::common::types::{CelBool, CelString};
use cel::{DeclarationError, Env, ExecutionError, RuntimeOptions};
use parking_lot::Mutex;
use regex::Regex;

use crate::policy::inspect;

/// Stands in for `matches` with a literal pattern, since `matches` compiles it at every call.
pub(super) const MATCHES_LITERAL: &str = "matches_literal";

const MAX_ITERATIONS: u64 = 100_000;

pub(super) static ENV: LazyLock<Arc<Env>> =
    LazyLock::new(|| Arc::new(environment().expect("no function is declared twice")));

fn environment() -> Result<Env, DeclarationError> {
    let mut env = Env::stdlib();
    env.set_options(RuntimeOptions::default().with_max_iterations(MAX_ITERATIONS));
    env.add_extension(cel::extensions::strings)?;
    cel::add_overload!(env, fn inside: (CelString, CelString) -> Result<CelBool>)?;
    cel::add_overload!(env, fn host: (CelString) -> Result<CelString>)?;
    cel::add_overload!(env, fn sql_class: (CelString) -> CelString, name = "sql_class")?;
    cel::add_overload!(env, fn matches_literal: (CelString, CelString) -> Result<CelBool>, name = MATCHES_LITERAL)?;
    Ok(env)
}

fn inside(path: &CelString, folder: &CelString) -> Result<CelBool, ExecutionError> {
    let inside = inspect::inside(path.inner(), folder.inner());
    inside
        .map(CelBool::from)
        .ok_or_else(|| ExecutionError::function_error("inside", "cannot tell"))
}

fn host(url: &CelString) -> Result<CelString<'static>, ExecutionError> {
    inspect::host(url.inner())
        .map(CelString::from)
        .ok_or_else(|| ExecutionError::function_error("host", "no host"))
}

fn sql_class(text: &CelString) -> CelString<'static> {
    inspect::sql_class(text.inner()).as_str().into()
}

fn matches_literal(text: &CelString, pattern: &CelString) -> Result<CelBool, ExecutionError> {
    let regex = regex(pattern.inner())
        .ok_or_else(|| ExecutionError::function_error("matches", "bad pattern"))?;
    Ok(regex.is_match(text.inner()).into())
}

pub(super) fn regex(pattern: &str) -> Option<Arc<Regex>> {
    static COMPILED: Memo<Option<Arc<Regex>>> = Memo::new();
    COMPILED.get(pattern, || Regex::new(pattern).ok().map(Arc::new))
}

/// What operators' texts compiled to. It starts again when full, so it never grows without end.
pub(super) struct Memo<T>(Mutex<BTreeMap<String, T>>);

impl<T: Clone> Memo<T> {
    const CAPACITY: usize = 4096;

    pub const fn new() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }

    pub fn get(&self, text: &str, compile: impl FnOnce() -> T) -> T {
        if let Some(compiled) = self.0.lock().get(text) {
            return compiled.clone();
        }
        let compiled = compile();
        let mut known = self.0.lock();
        if known.len() >= Self::CAPACITY {
            known.clear();
        }
        known.insert(text.to_owned(), compiled.clone());
        compiled
    }
}
