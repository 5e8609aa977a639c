//! `postern import`: from a client's own servers to one Postern in front of them.

mod client_config;
mod rewrite;
mod server;
mod variables;

use std::path::PathBuf;

use serde_json::Value;

use super::policy_file::PolicyFile;
use crate::cli::{Exit, Outcome, Places, output};
use client_config::ClientConfig;
use variables::{Forwarded, Variables};

/// The name of Postern's entry in a client's config.
const ENTRY: &str = "postern";

#[derive(clap::Args)]
pub(in crate::cli) struct Import {
    /// The config file of Claude, Cursor, VS Code, Gemini or Codex
    client_config: PathBuf,
    /// Also replace those servers in the client's config with one Postern entry, keeping a backup
    #[arg(long, env = "POSTERN_IMPORT_WRITE", value_parser = clap::builder::FalseyValueParser::new())]
    write: bool,
}

/// What became of a config's servers.
#[derive(Default)]
struct Report {
    /// The client's names for the servers that the policy now has.
    covered: Vec<String>,
    forwarded: Forwarded,
    rows: Vec<[String; 2]>,
    choices: Vec<String>,
    changed: bool,
    has_secrets: bool,
}

impl Import {
    pub(super) fn run(self, places: &Places) -> Outcome {
        let config = ClientConfig::read(&self.client_config)?;
        let mut file = PolicyFile::open(places)?;
        let mut report = Report::default();
        for (name, settings) in &config.servers {
            if !server::is_postern(settings) {
                report.import(&config, name, settings, &mut file)?;
            }
        }
        let path = config.path.display();
        if report.rows.is_empty() && !config.servers.is_empty() {
            return output::line(format_args!("{path} has no server but Postern."));
        } else if report.covered.is_empty() {
            report.print_servers(&config)?;
            return Err(Exit::Failed(format!("{path} has no server to import")));
        }

        let rewrite = || rewrite::text(&config, &report.covered, &report.forwarded, &file);
        let rewritten = self.write.then(rewrite).transpose()?;
        if report.changed {
            file.save()?;
        }
        report.print_servers(&config)?;
        report.print_policy(&file)?;
        let Some(text) = rewritten else {
            return output::line("The client is unchanged; --write points it at Postern.");
        };
        let backup = config.replace(&text)?;
        output::line(format_args!(
            "{path} now starts Postern; restart the client."
        ))?;
        let warning = match report.has_secrets {
            true => ". It still holds the secrets, so delete it once all is well",
            false => "",
        };
        output::line(format_args!("Backup: {}{warning}", backup.display()))
    }
}

impl Report {
    fn import(
        &mut self,
        config: &ClientConfig,
        name: &str,
        settings: &Value,
        file: &mut PolicyFile,
    ) -> Outcome {
        let mut variables = Variables::new(config, name);
        let added = server::draft(name, settings, &mut variables).and_then(|draft| {
            let is_new = !file.holds(&draft);
            if is_new {
                file.add(&draft)?;
            }
            Ok((draft, is_new))
        });
        let result = match added {
            Ok((draft, is_new)) => {
                file.store_secrets(&draft)?;
                if is_new {
                    self.choices.extend(draft.choices(&file.secrets_folder()));
                }
                self.changed |= is_new;
                self.has_secrets |= !draft.secrets.is_empty();
                self.covered.push(name.to_owned());
                self.forwarded.extend(variables.forwarded);
                match is_new {
                    true if draft.name == name => "added".to_owned(),
                    true => format!("added as {}", draft.name),
                    false => "already in the policy".to_owned(),
                }
            }
            Err(why) => format!("left out: {}", why.lines().next().unwrap_or_default()),
        };
        self.rows.push([name.to_owned(), result]);
        Ok(())
    }

    fn print_servers(&self, config: &ClientConfig) -> Outcome {
        let left_out = |name: &String| {
            let why = "left out: it belongs to one project; use `postern add`";
            [name.clone(), why.to_owned()]
        };
        let rows = self.rows.iter().cloned();
        let rows = rows.chain(config.project_servers.iter().map(left_out));
        output::table(["server", "result"], rows)
    }

    fn print_policy(&self, file: &PolicyFile) -> Outcome {
        output::text(format_args!("\nPolicy: {}", file.path.display()))?;
        self.choices.iter().try_for_each(output::line)?;
        if !self.forwarded.is_empty() {
            let names: Vec<_> = self.forwarded.keys().map(String::as_str).collect();
            let names = names.join(", ");
            output::line(format_args!("Postern needs these variables: {names}"))?;
        }
        output::line("No server was started; `postern tools` tries each.")
    }
}
