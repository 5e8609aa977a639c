//! `postern explain`

use std::time::SystemTime;

use serde_json::json;

use super::history::{Remembered, remembered};
use super::{check_scope, check_server, general_stops, load, survey};
use crate::cli::output::{self, Format};
use crate::cli::{Exit, Outcome, Places};
use crate::ledger::Operator;
use crate::policy::{
    Call, Caller, Cause, Decision, Note, Policy, Purpose, Run, Scope, Verdict, did_you_mean,
};
use crate::wire::Json;

#[derive(clap::Args)]
pub(in crate::cli) struct Explain {
    #[arg(value_name = "SERVER/TOOL")]
    tool: String,
    /// The call's arguments, as a JSON object
    #[arg(long, env = "POSTERN_ARGS", value_name = "JSON", value_parser = object)]
    args: Option<Json>,
    /// The caller's name
    #[arg(
        long,
        env = "POSTERN_CALLER",
        value_name = "NAME",
        default_value = "local"
    )]
    caller: String,
    /// The caller's workspace
    #[arg(long, env = "POSTERN_WORKSPACE", value_name = "NAME")]
    workspace: Option<String>,
    /// The person that the caller acts for
    #[arg(long, env = "POSTERN_PERSON", value_name = "NAME")]
    person: Option<String>,
    /// The caller's profile
    #[arg(long, env = "POSTERN_PROFILE", value_name = "NAME")]
    profile: Option<String>,
    /// A run whose step, labels, grants, blocks and stops to use
    #[arg(long, env = "POSTERN_RUN", value_name = "ID")]
    run: Option<String>,
    /// The run's step
    #[arg(long, env = "POSTERN_STEP", value_name = "NAME")]
    step: Option<String>,
    /// A label that the run carries; may be repeated
    #[arg(long = "label", env = "POSTERN_LABEL", value_name = "LABEL")]
    labels: Vec<String>,
    #[command(flatten)]
    format: Format,
}

fn object(text: &str) -> Result<Json, String> {
    let json = Json::parse(text.to_owned()).map_err(|error| error.to_string())?;
    if json.is_object() {
        Ok(json)
    } else {
        Err("expected a JSON object".into())
    }
}

impl Explain {
    pub(super) async fn run(self, places: &Places) -> Outcome {
        let (server, tool) = self
            .tool
            .split_once('/')
            .ok_or_else(|| Exit::usage("name the tool as SERVER/TOOL"))?;
        let policy = load(places.policy_file()?, places)?;
        check_server(&policy, server)?;
        if self.profile.is_some() || self.step.is_some() {
            check_scope(&policy, self.profile.as_deref(), self.step.as_deref())?;
        }
        let operator = Operator::open(&places.state_folder()?).await?;
        let mut run = match &self.run {
            Some(id) => operator.run_state(id, &policy.source().origin()).await?,
            None => Run {
                stops: general_stops(&operator).await?,
                ..Run::default()
            },
        };
        run.step = self.step.or(run.step);
        run.labels.extend(self.labels);
        let caller = Caller {
            name: self.caller,
            workspace: self.workspace,
            profile: self.profile,
            run: self.run,
            person: self.person,
        };
        let scope = Scope::of(&caller, &run);

        let out_of_reach = |why: &str| {
            (
                Decision::unknown(Cause::NoSuchTool),
                vec![Note {
                    step: "reach",
                    text: why.into(),
                }],
            )
        };
        let (decision, notes) = match policy.reach(server, &scope) {
            Err(why) => out_of_reach(why),
            Ok(_) => {
                let mut known = tools(&policy, server, tool, &operator).await?;
                if known.is_none() {
                    let again = load(places.policy_file()?, places)?;
                    survey(again, Some(server), places).await?.reached?;
                    known = tools(&policy, server, tool, &operator).await?;
                }
                let Remembered { live, pins } = known.unwrap_or_default();
                let call = Call {
                    arguments: &self.args.clone().unwrap_or_else(|| Json::of(&json!({}))),
                    caller: &caller,
                    run: &run,
                    now: SystemTime::now(),
                    purpose: Purpose::Call,
                };
                match policy
                    .view(server, &live, Some(&pins), &scope)
                    .filter(|view| view.tool(tool).is_some())
                {
                    Some(view) => view.explain(tool, &call),
                    None => {
                        let hint =
                            did_you_mean(tool, live.tools.iter().map(|tool| tool.name.as_str()));
                        out_of_reach(&format!("the server has no such tool{hint}"))
                    }
                }
            }
        };
        let reason = match (decision.cause, notes.first()) {
            (Cause::NoSuchTool, Some(note)) => note.text.clone(),
            _ => decision.reason(),
        };
        if self.format.json {
            let Decision {
                risk,
                rule,
                message,
                axes,
                grant,
                block,
                approvals,
                observed,
                ..
            } = &decision;
            let explanation = json!({
                "server": server, "tool": tool, "mode": decision.mode(), "listed": decision.verdict != Verdict::Unknown,
                "risk": risk, "reason": reason, "rule": rule, "message": message, "axes": axes, "grant": grant,
                "blocks": block, "approvals": approvals, "observed": observed, "steps": notes,
            });
            return output::json(&format!("{explanation:#}"));
        }
        notes
            .iter()
            .try_for_each(|note| output::line(format_args!("{:<8}{}", note.step, note.text)))?;
        let hidden = if decision.verdict == Verdict::Unknown {
            ", and hidden"
        } else {
            ""
        };
        output::line("")?;
        output::line(format_args!(
            "{}: {}{hidden} ({reason})",
            self.tool,
            decision.mode()
        ))?;
        if let Some(message) = &decision.message {
            output::line(format_args!("The agent is told: {message}"))?;
        }
        match decision.cause {
            Cause::BadArguments | Cause::UnsureRule if self.args.is_none() => {
                output::line("This is a call with no arguments; give some with --args '{…}'.")
            }
            Cause::Stopped => output::line("See `postern stop list` and `postern stop lift`."),
            _ => Ok(()),
        }
    }
}

/// From the state folder or the lock file, whichever knows the tool.
async fn tools(
    policy: &Policy,
    server: &str,
    tool: &str,
    operator: &Operator,
) -> Result<Option<Remembered>, Exit> {
    let stored = remembered(operator, &policy.source().origin())
        .await?
        .remove(server);
    let locked = policy.lock().and_then(|lock| lock.servers.get(server));
    let locked = locked.map(|pins| Remembered {
        live: pins.clone(),
        pins: pins.clone(),
    });
    let known = stored
        .into_iter()
        .chain(locked)
        .min_by_key(|known| known.live.tool(tool).is_none());
    Ok(known)
}
