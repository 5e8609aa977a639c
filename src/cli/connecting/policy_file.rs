//! A policy file that servers are being added to. Nothing changes unless the result loads.

use std::fs::{self, DirBuilder, File};
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::draft::{Draft, SECRETS_FOLDER};
use super::files::{self, cannot};
use super::yaml;
use crate::cli::{Exit, Outcome, Places};
use crate::policy::{Listing, LoadError, Policy, Scope, View};

const EMPTY: &str = "version: 1\n\nservers: {}\n";

pub(super) struct PolicyFile {
    pub path: PathBuf,
    pub state: PathBuf,
    /// With the servers added so far.
    pub policy: Policy,
    text: String,
    /// Secret files that no saved policy refers to yet.
    unsaved: Vec<PathBuf>,
    /// Keeps two commands from losing each other's servers.
    _lock: File,
}

impl PolicyFile {
    /// A file that does not exist starts with no servers.
    pub fn open(places: &Places) -> Result<Self, Exit> {
        let (path, state) = (places.policy_file()?, places.state_folder()?);
        let folder = path.parent().unwrap_or(&path);
        let lock = fs::create_dir_all(folder).and_then(|()| File::open(folder));
        let lock = lock.and_then(|lock| lock.lock().map(|()| lock));
        let lock = lock.map_err(|cause| cannot("use", folder, cause))?;
        let text = match fs::read_to_string(&path) {
            Ok(text) if !text.trim().is_empty() => text,
            Err(cause) if cause.kind() != ErrorKind::NotFound => {
                return Err(cannot("read", &path, cause));
            }
            _ => EMPTY.to_owned(),
        };
        Ok(Self {
            policy: Policy::load_text(&path, &text, &state).map_err(Exit::usage)?,
            path,
            state,
            text,
            unsaved: Vec::new(),
            _lock: lock,
        })
    }

    /// Whether the policy already reaches the draft's server in the same way, with the same secrets.
    pub fn holds(&self, draft: &Draft) -> bool {
        let target = |policy: &Policy| Some(policy.server(&draft.name)?.connection.target.clone());
        let alone = self.load(&with(EMPTY, draft));
        let stored = |(name, secret): &(String, String)| {
            fs::read_to_string(self.secrets_folder().join(name)).is_ok_and(|it| it == *secret)
        };
        alone.is_ok_and(|alone| target(&alone) == target(&self.policy))
            && draft.secrets.iter().all(stored)
    }

    /// The policy as it would be with the draft.
    pub fn preview(&self, draft: &Draft) -> Result<Policy, String> {
        if self.policy.server(&draft.name).is_some() {
            return Err("the policy already has a server of that name".into());
        }
        self.load(&with(&self.text, draft))
            .map_err(|error| format!("the policy would not load with it: {error}"))
    }

    /// The draft's tools as they are rated with no profile, rule or lock file to hide any.
    pub fn view_alone(&self, draft: &Draft, listing: &Listing) -> Option<View> {
        let unlocked = self.path.with_file_name(".draft.yaml");
        let alone = Policy::load_text(&unlocked, &with(EMPTY, draft), &self.state).ok()?;
        alone.view(&draft.name, listing, None, &Scope::default())
    }

    pub fn add(&mut self, draft: &Draft) -> Result<(), String> {
        self.policy = self.preview(draft)?;
        self.text = with(&self.text, draft);
        Ok(())
    }

    /// Writes the draft's secrets to their files, which last only if the policy is saved.
    pub fn store_secrets(&mut self, draft: &Draft) -> Outcome {
        let folder = self.secrets_folder();
        if !draft.secrets.is_empty() && !folder.exists() {
            let created = DirBuilder::new().mode(0o700).create(&folder);
            // Policies are often kept in Git.
            let created = created.and_then(|()| fs::write(folder.join(".gitignore"), "*\n"));
            created.map_err(|cause| cannot("create", &folder, cause))?;
        }
        for (name, secret) in &draft.secrets {
            let path = folder.join(name);
            if !fs::read_to_string(&path).is_ok_and(|old| old == *secret) {
                files::create_private(&path, secret).map_err(|it| cannot("create", &path, it))?;
                self.unsaved.push(path);
            }
        }
        Ok(())
    }

    pub fn save(&mut self) -> Outcome {
        files::replace(&self.path, &self.text)?;
        self.unsaved.clear();
        Ok(())
    }

    pub fn secrets_folder(&self) -> PathBuf {
        self.path.with_file_name(SECRETS_FOLDER)
    }

    fn load(&self, text: &str) -> Result<Policy, LoadError> {
        Policy::load_text(&self.path, text, &self.state)
    }
}

impl Drop for PolicyFile {
    fn drop(&mut self) {
        for path in &self.unsaved {
            let _ = fs::remove_file(path);
        }
    }
}

fn with(text: &str, draft: &Draft) -> String {
    let mut text = yaml::append(text, "servers", &json!({&draft.name: draft.server}));
    if !draft.rules.is_empty() {
        text = yaml::append(&text, "rules", &Value::from(draft.rules.clone()));
    }
    if !draft.credentials.is_empty() {
        text = yaml::append(&text, "credentials", &draft.credentials.clone().into());
    }
    text
}
