//! `postern attest`.

use crate::cli::operating::Api;
use crate::cli::output::{self, Format};
use crate::cli::{Outcome, Places};
use crate::operator::evidence::Selection;
use crate::operator::evidence::attest::{Attestation, PolicyReach, ProfileReach};

#[derive(clap::Args)]
pub(in crate::cli) struct Attest {
    /// Count use only from this time, date, or span back from now, such as 30d
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// Print one HTML page instead of text
    #[arg(long)]
    html: bool,
    #[command(flatten)]
    format: Format,
}

impl Attest {
    pub async fn run(self, places: &Places) -> Outcome {
        let selection = Selection {
            since: self.since,
            ..Selection::default()
        };
        let path = format!("/attest?{}", selection.query());
        let report: Attestation = Api::open(places)
            .await?
            .client()
            .get(&path)
            .await
            .map_err(super::exit)?;
        if self.html {
            return output::text(report.html()?);
        }
        if self.format.json {
            return output::json(&serde_json::to_string_pretty(&report)?);
        }
        if let Some(time) = report.used_since {
            output::line(format!("Use is counted since {time}."))?;
        }
        report.policies.iter().try_for_each(print_policy)?;
        output::line("")?;
        let people = report.people.into_iter();
        let rows = people.map(|person| [person.name, person.kind, person.role, person.may_approve]);
        output::table(["who", "kind", "role", "may approve"], rows)?;
        match report.lists_tokens {
            true => Ok(()),
            false => {
                output::line("The holders of API tokens are left out. Only an admin sees them.")
            }
        }
    }
}

fn print_policy(policy: &PolicyReach) -> Outcome {
    let revision = policy.revision.as_ref();
    let revision = revision.map_or(String::new(), |revision| format!(", revision {revision}"));
    output::line("")?;
    output::line(format!(
        "Policy {}, version {}{revision}",
        policy.source, policy.version
    ))?;
    output::line(format!("Admits {}.", policy.admits.join("; ")))?;
    policy.profiles.iter().try_for_each(print_profile)?;
    output::line("")?;
    let headings = [
        "caller",
        "profile",
        "workspace",
        "tools",
        "credentials",
        "never used",
    ];
    let rows = policy.callers.iter().map(|caller| {
        [
            caller.name.clone(),
            list(&caller.profile),
            list(&caller.workspace),
            caller.tools.len().to_string(),
            list(&caller.credentials),
            list(&caller.never_used),
        ]
    });
    output::table(headings, rows)
}

fn print_profile(profile: &ProfileReach) -> Outcome {
    output::line("")?;
    output::line(format!(
        "Profile: {}. Environment: {}. Propose only: {}. Apply: {}.",
        list(&profile.name),
        list(&profile.environment),
        list(&profile.propose_only),
        list(&profile.apply)
    ))?;
    if let Some(until) = profile.observing_until {
        output::line(format!(
            "Observing only: nothing is held or denied until {until}."
        ))?;
    }
    let mut rows = Vec::new();
    for server in &profile.servers {
        let name = &server.name;
        for used in &server.credentials {
            let (credential, source, lifetime) = (&used.name, &used.source, &used.lifetime);
            output::line(format!(
                "{name} has the credential {credential} from {source} ({lifetime})."
            ))?;
        }
        if server.tools.is_none() {
            output::line(format!(
                "{name} was never listed, so its tools are not known."
            ))?;
        }
        rows.extend(server.tools.iter().flatten().map(|tool| {
            [
                format!("{name}/{}", tool.name),
                tool.risk.to_string(),
                tool.mode.to_string(),
                tool.calls.to_string(),
                tool.last_used
                    .map_or("never".into(), |time| time.to_string()),
                if tool.steps.is_empty() {
                    "all".into()
                } else {
                    tool.describe_steps()
                },
            ]
        }));
    }
    output::table(
        ["tool", "risk", "mode", "calls", "last used", "steps"],
        rows,
    )
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let items = Vec::from_iter(items.into_iter().map(|item| item.to_string()));
    if items.is_empty() {
        "none".into()
    } else {
        items.join(", ")
    }
}
