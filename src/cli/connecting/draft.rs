//! Turns a server as a user describes it into policy, with every secret set apart.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};
use url::Url;

use crate::policy::{Target, catalog};
use crate::redact::SHORTEST_SECRET;
use crate::redact::guess::{is_secret, may_name_secret};

/// Beside the policy file.
pub(super) const SECRETS_FOLDER: &str = "secrets";

pub(super) enum Address {
    Command {
        program: String,
        args: Vec<Input>,
        cwd: Option<PathBuf>,
        env: Vec<(String, Input)>,
    },
    Url {
        url: String,
        headers: Vec<(String, Input)>,
    },
}

/// An argument, or the value of a variable or a header.
pub(super) enum Input {
    /// It may be a secret.
    Text(String),
    /// `prefix`, then a variable of Postern's own environment.
    Variable {
        prefix: String,
        name: String,
        secret: bool,
    },
}

impl Input {
    /// A variable, which is taken for a secret if its name or its present value looks like one.
    pub fn variable(prefix: &str, name: &str) -> Self {
        let value = std::env::var(name).unwrap_or_default();
        Self::Variable {
            prefix: prefix.to_owned(),
            name: name.to_owned(),
            secret: may_name_secret(name) || is_secret("", &value),
        }
    }
}

#[derive(Default)]
pub(super) struct Draft {
    pub name: String,
    /// The keys under `servers.NAME`.
    pub server: Map<String, Value>,
    pub credentials: Map<String, Value>,
    pub rules: Vec<Value>,
    /// The name and content of each file to put in the secrets folder.
    pub secrets: Vec<(String, String)>,
}

impl Draft {
    /// Allows every tool. The error says why a policy cannot hold this server.
    pub fn new(name: &str, address: Address) -> Result<Self, &'static str> {
        let mut draft = Self {
            name: name.to_owned(),
            ..Self::default()
        };
        match address {
            Address::Command {
                program,
                args,
                cwd,
                env,
            } => draft.command(program, args, cwd, env),
            Address::Url { url, headers } => draft.url(&url, headers)?,
        }
        draft.set("tools", ["*"].as_slice());
        Ok(draft)
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.server.insert(key.to_owned(), value.into());
    }

    /// What was decided for the user, who should hear of it.
    pub fn choices(&self, secrets_folder: &Path) -> Vec<String> {
        let folder = self.server.get("cwd").and_then(Value::as_str);
        let folder = folder.map(|cwd| format!("{} runs in {cwd}.", self.name));
        let files = self.secrets.iter().map(|(name, _)| {
            format!(
                "A secret is kept in {}.",
                secrets_folder.join(name).display()
            )
        });
        let visible = self
            .credentials
            .iter()
            .filter(|(_, it)| it["redact"] == false);
        let visible = visible.map(|(name, _)| {
            format!(
                "{name} has `redact: false`, as it is under {SHORTEST_SECRET} bytes or seems no secret: an agent sees it if the server shows it."
            )
        });
        folder.into_iter().chain(files).chain(visible).collect()
    }

    fn url(&mut self, url: &str, headers: Vec<(String, Input)>) -> Result<(), &'static str> {
        let parsed = Url::parse(url).map_err(|_| "its URL is not valid")?;
        if is_secret("", url)
            || parsed.query_pairs().any(|(key, it)| is_secret(&key, &it))
            || parsed.path().split('/').any(|part| is_secret("", part))
        {
            return Err("its URL seems to hold a secret, which belongs in a header");
        }
        self.set("url", url);
        let mut headers = self.settings(headers);
        if let Some(bearer) = headers.get("Authorization")
            && bearer["prefix"] == "Bearer "
        {
            self.set("credential", bearer["credential"].clone());
            headers.shift_remove("Authorization");
        }
        self.set_unless_empty("headers", headers);
        Ok(())
    }

    fn command(
        &mut self,
        program: String,
        args: Vec<Input>,
        cwd: Option<PathBuf>,
        env: Vec<(String, Input)>,
    ) {
        let program = match &cwd {
            Some(cwd) if is_relative(&program, cwd) && program.contains('/') => {
                let path: PathBuf = cwd.join(program).components().collect();
                path.to_string_lossy().into_owned()
            }
            _ => program,
        };
        let mut env = self.settings(env);
        let (mut plain, mut script) = (Vec::<String>::new(), format!("exec {}", quote(&program)));
        let mut needs_shell = false;
        for (at, arg) in args.into_iter().enumerate() {
            let variable = format!("ARGUMENT_{}", at + 1);
            let option = plain
                .last()
                .filter(|it| it.starts_with('-') && !it.contains('='));
            match self.argument(&variable, option.map_or("", String::as_str), arg) {
                Value::String(text) => {
                    script += &format!(" {}", quote(&text));
                    plain.push(text);
                }
                setting => {
                    script += &format!(" \"${variable}\"");
                    plain.push(String::new());
                    env.insert(variable, setting);
                    needs_shell = true;
                }
            }
        }
        // A policy's `args` are plain text, so a shell puts the secret ones in place.
        self.set("command", if needs_shell { "sh" } else { &program });
        if needs_shell {
            self.set("args", ["-c", &script].as_slice());
            self.name_catalog(program, plain);
        } else if !plain.is_empty() {
            self.set("args", plain);
        }
        if let Some(cwd) = cwd {
            self.set("cwd", cwd.to_string_lossy());
        }
        self.set_unless_empty("env", env);
    }

    fn name_catalog(&mut self, program: String, args: Vec<String>) {
        let target = Target::Command {
            program,
            args,
            cwd: PathBuf::new(),
            env: Vec::new(),
        };
        if let Some(entry) = catalog::by_target(&target) {
            self.set("catalog", entry.name.as_str());
        }
    }

    fn argument(&mut self, variable: &str, option: &str, arg: Input) -> Value {
        let Input::Text(text) = &arg else {
            return self.setting(variable, option, arg);
        };
        let is_name = |it: &str| it.chars().all(|c| c.is_alphanumeric() || "-_".contains(c));
        match text.split_once('=') {
            Some((name, value)) if is_name(name) && is_secret(name, value) => {
                self.stored(variable, &format!("{name}="), value)
            }
            _ if text.starts_with('-') => self.setting(variable, "", arg),
            _ => self.setting(variable, option, arg),
        }
    }

    fn settings(&mut self, inputs: Vec<(String, Input)>) -> Map<String, Value> {
        let setting = |(name, input): (String, _)| {
            let setting = self.setting(&name, &name, input);
            (name, setting)
        };
        inputs.into_iter().map(setting).collect()
    }

    /// `label` names its credential; `context` is what the user's description calls it.
    fn setting(&mut self, label: &str, context: &str, input: Input) -> Value {
        match input {
            Input::Text(text) if !is_secret(context, &text) => text.into(),
            Input::Text(text) => {
                let schemes = ["Bearer ", "Basic ", "Token ", "token "];
                let scheme = schemes.into_iter().find(|it| text.starts_with(it));
                let scheme = scheme.unwrap_or_default();
                self.stored(label, scheme, &text[scheme.len()..])
            }
            Input::Variable {
                prefix,
                name,
                secret,
            } => {
                let short = std::env::var(&name).is_ok_and(|it| it.len() < SHORTEST_SECRET);
                let redact = (secret || may_name_secret(context)) && !short;
                self.credential(
                    self.credential_name(label),
                    &prefix,
                    json!({"env": name}),
                    redact,
                )
            }
        }
    }

    fn stored(&mut self, label: &str, prefix: &str, secret: &str) -> Value {
        let name = self.credential_name(label);
        let source = json!({"file": format!("{SECRETS_FOLDER}/{name}")});
        self.secrets.push((name.clone(), secret.to_owned()));
        self.credential(name, prefix, source, secret.trim().len() >= SHORTEST_SECRET)
    }

    fn credential(&mut self, name: String, prefix: &str, mut source: Value, redact: bool) -> Value {
        if !redact {
            source["redact"] = false.into();
        }
        let setting = match prefix {
            "" => json!({"credential": name}),
            _ => json!({"credential": name, "prefix": prefix}),
        };
        self.credentials.insert(name, source);
        setting
    }

    fn credential_name(&self, label: &str) -> String {
        let name = format!("{}-{label}", self.name).to_ascii_lowercase();
        let mut name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        while self.credentials.contains_key(&name) {
            name.push_str("-2");
        }
        name
    }

    fn set_unless_empty(&mut self, key: &str, map: Map<String, Value>) {
        if !map.is_empty() {
            self.set(key, map);
        }
    }
}

/// Whether a word of a command line is a path that starts at `folder`.
pub(super) fn is_relative(word: &str, folder: &Path) -> bool {
    let path = word.rsplit('=').next().unwrap_or(word);
    let exists = || !path.is_empty() && !path.starts_with('/') && folder.join(path).exists();
    path.starts_with('.') || exists()
}

fn quote(word: &str) -> String {
    // Only a NUL cannot be quoted, and no program can be given one.
    shlex::try_quote(&word.replace('\0', "")).map_or_else(|_| String::new(), Into::into)
}
