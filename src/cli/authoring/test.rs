//! `postern test`

mod case;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::{count, load};
use crate::cli::{Exit, Outcome, Places, output};
use crate::policy::{
    At, Block, Call, Caller, Cause, Decision, Document, Grant, LoadError, Policy, Purpose, Run,
    Scope, Stop, ToolPattern, View, did_you_mean, lock_file,
};
use crate::wire::Json;
use case::{Case, Cases, Expected, GrantText, misses};

#[derive(clap::Args)]
pub(in crate::cli) struct Test {
    /// Files of cases
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

impl Test {
    pub(super) fn run(self, places: &Places) -> Outcome {
        let (mut passed, mut failed) = (0, 0);
        for file in &self.files {
            let document = Document::read(file).map_err(Exit::usage)?;
            let Cases { policy, cases } = document.parse().map_err(Exit::usage)?;
            if cases.is_empty() {
                return Err(Exit::usage(document.invalid("there are no cases")));
            }
            let policy = match policy.filter(|_| places.config.is_none()) {
                Some(own) => file.parent().unwrap_or(Path::new("")).join(own),
                None => places.policy_file()?,
            };
            let policy = load(policy, places)?;
            let mut runner = Runner {
                policy: &policy,
                document: &document,
                views: HashMap::new(),
            };
            for case in &cases {
                let Checked { faults, note } = runner.run(case).map_err(Exit::usage)?;
                let subject = [&case.tool, &case.resource, &case.prompt]
                    .into_iter()
                    .flatten()
                    .next();
                let name = case
                    .name
                    .as_deref()
                    .or(subject.map(|subject| subject.as_str()))
                    .unwrap_or_default();
                if faults.is_empty() {
                    passed += 1;
                    output::line(format_args!("ok      {name}"))?;
                    if let Some(note) = note {
                        output::line(format_args!("          note: {note}"))?;
                    }
                } else {
                    failed += 1;
                    output::line(format_args!("FAILED  {name} ({})", document.place(case)))?;
                    faults
                        .iter()
                        .try_for_each(|fault| output::line(format_args!("          {fault}")))?;
                }
            }
        }
        output::line(format_args!("{passed} passed, {failed} failed"))?;
        match failed {
            0 => Ok(()),
            _ => Err(Exit::Failed(format!("{} failed", count(failed, "case")))),
        }
    }
}

struct Checked {
    /// What was not as expected.
    faults: Vec<String>,
    /// Why the case would pass whatever the policy said.
    note: Option<String>,
}

struct Runner<'a> {
    policy: &'a Policy,
    document: &'a Document,
    views: HashMap<(&'a str, Scope), Option<View>>,
}

/// A misspelt name is refused as any unknown one is, so it is an error here: its case could pass.
impl<'a> Runner<'a> {
    fn run(&mut self, case: &'a At<Case>) -> Result<Checked, LoadError> {
        let (caller, run) = self.situation(case)?;
        let scope = Scope::of(&caller, &run);
        let ((Some(subject), None, None)
        | (None, Some(subject), None)
        | (None, None, Some(subject))) = (&case.tool, &case.resource, &case.prompt)
        else {
            return Err(self.document.mistake(
                case,
                "a case takes exactly one of `tool`, `resource` and `prompt`",
            ));
        };
        let (server, name) = subject
            .split_once('/')
            .ok_or_else(|| self.document.mistake(subject, "expected SERVER/NAME"))?;
        let server = self.policy.server(server).ok_or_else(|| {
            let hint = did_you_mean(
                server,
                self.policy.servers().map(|server| server.name.as_str()),
            );
            self.document.mistake(
                subject,
                format_args!("the policy has no server `{server}`{hint}"),
            )
        })?;
        let reach = self.policy.reach(&server.name, &scope);
        if case.tool.is_none() {
            let allows = if case.resource.is_some() {
                server.allows_resource(name)
            } else {
                server.allows_prompt(name)
            };
            let found = if allows && reach.is_ok() {
                Expected::Allow
            } else {
                Expected::Hidden
            };
            let faults = case.expect.miss(found).into_iter().collect();
            return Ok(Checked { faults, note: None });
        }

        let Some(pins) = self
            .policy
            .lock()
            .and_then(|lock| lock.servers.get(&server.name))
        else {
            let lock = lock_file(&self.policy.files()[0]);
            let advice = format!(
                "the tools of `{}` are not in {}; run `postern lock`",
                server.name,
                lock.display()
            );
            return Err(self.document.mistake(subject, advice));
        };
        let absent = pins.tool(name).is_none().then(|| {
            let hint = did_you_mean(name, pins.tools.iter().map(|tool| tool.name.as_str()));
            format!("the lock file has no tool `{name}`{hint}")
        });
        if let Some(absent) = absent.as_ref().filter(|_| case.expect != Expected::Hidden) {
            return Err(self.document.mistake(subject, absent));
        }
        let view = self.views.entry((&server.name, scope));
        let view =
            view.or_insert_with_key(|(server, scope)| self.policy.view(server, pins, None, scope));
        let now = case.now.map_or_else(SystemTime::now, |now| now.0);
        let call = Call {
            arguments: &Json::of(&case.args),
            caller: &caller,
            run: &run,
            now,
            purpose: Purpose::Call,
        };
        let (decision, notes) = match view {
            Some(view) => view.explain(name, &call),
            None => (Decision::unknown(Cause::NoSuchTool), Vec::new()),
        };
        let mut faults = misses(case, &decision);
        if !faults.is_empty() {
            faults.extend(reach.err().map(|why| format!("reach: {why}")));
            faults.extend(
                notes
                    .iter()
                    .map(|note| format!("{}: {}", note.step, note.text)),
            );
        }
        let unfit = (decision.cause == Cause::BadArguments)
            .then(|| "it is denied because its `args` do not fit the tool, not by a rule".into());
        Ok(Checked {
            faults,
            note: absent.or(unfit),
        })
    }

    fn situation(&self, case: &Case) -> Result<(Caller, Run), LoadError> {
        let document = self.document;
        let profile = self
            .policy
            .profile(case.profile.as_ref().map(|name| name.as_str()));
        if let (Some(name), Err(unknown)) = (&case.profile, &profile) {
            return Err(document.mistake(name, unknown));
        }
        let profile = profile.ok().flatten();
        let steps = || profile.iter().flat_map(|profile| profile.steps());
        if let Some(step) = case
            .step
            .as_ref()
            .filter(|step| steps().all(|known| known != step.value))
        {
            return Err(document.unknown("step", step, steps()));
        }
        let mut grants = Vec::new();
        for GrantText { tools, step, when } in &case.grants {
            for tool in tools {
                ToolPattern::parse(tool).map_err(|bad| document.mistake(tool, bad))?;
            }
            if let Some(when) = when {
                document.condition(when)?;
            }
            grants.push(Grant {
                id: (grants.len() + 1).to_string(),
                step: step.clone(),
                tools: tools.iter().map(|tool| tool.value.clone()).collect(),
                when: when.as_ref().map(|when| when.value.clone()),
                expires_at: case.now.map_or_else(SystemTime::now, |now| now.0)
                    + Duration::from_secs(3600),
            });
        }
        let caller = Caller {
            name: case.caller.clone().unwrap_or_else(|| "local".into()),
            workspace: case.workspace.clone(),
            profile: case.profile.as_ref().map(|name| name.value.clone()),
            run: None,
            person: case.person.clone(),
        };
        let environment =
            profile.and_then(|profile| Some(profile.environment.as_ref()?.name.clone()));
        let block = Block {
            id: "test".into(),
            environment: environment.unwrap_or_default(),
            proposal: "test".into(),
        };
        let run = Run {
            id: "test".into(),
            step: case.step.as_ref().map(|step| step.value.clone()),
            labels: case.labels.clone(),
            grants,
            blocks: case.paused.then_some(block).into_iter().collect(),
            stops: case
                .stopped
                .then_some(Stop {
                    server: None,
                    reason: None,
                })
                .into_iter()
                .collect(),
        };
        Ok((caller, run))
    }
}
