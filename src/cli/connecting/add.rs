//! `postern add`: a server enters the policy only once it has answered.

mod pin;

use std::io::{self, IsTerminal};

use super::catalog::find;
use super::draft::{Address, Draft, Input, is_relative};
use super::policy_file::PolicyFile;
use crate::cli::{Exit, Outcome, Places, login, output};
use crate::credential::Account;
use crate::policy::catalog::{self, Entry};
use crate::policy::{Listing, Policy, View, did_you_mean, pattern};
use crate::upstream;

#[derive(clap::Args)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("server").required(true).multiple(true))]
#[command(override_usage = "postern add [OPTIONS] <NAME> -- <COMMAND>...
       postern add [OPTIONS] <NAME> --url <URL>
       postern add [OPTIONS] <NAME> --from <ENTRY> [-- <ARGUMENT>...]")]
pub(in crate::cli) struct Add {
    /// What the policy will call the server
    name: String,
    /// The address of a remote server
    #[arg(long, group = "server", conflicts_with_all = ["command", "env"], env = "POSTERN_ADD_URL")]
    url: Option<String>,
    /// Connect as this entry of `postern catalog` says; what follows `--` is added to its command
    #[arg(long, group = "server", value_name = "ENTRY", env = "POSTERN_ADD_FROM")]
    from: Option<String>,
    /// A variable for the command; with no value, Postern passes on its own
    #[arg(
        long,
        value_name = "NAME[=VALUE]",
        env = "POSTERN_ADD_ENV",
        hide_env_values = true
    )]
    env: Vec<String>,
    /// A header for the URL
    #[arg(
        long,
        value_name = "NAME: VALUE",
        env = "POSTERN_ADD_HEADER",
        hide_env_values = true
    )]
    header: Vec<String>,
    /// The variable that holds the URL's bearer token
    #[arg(long, value_name = "NAME", env = "POSTERN_ADD_TOKEN_ENV")]
    token_env: Option<String>,
    /// Sign in to the URL in a browser, in place of a token
    #[arg(long, conflicts_with_all = ["command", "token_env"], env = "POSTERN_ADD_OAUTH", value_parser = clap::builder::FalseyValueParser::new())]
    oauth: bool,
    #[command(flatten)]
    person: login::Person,
    /// The tools to allow, by name or pattern [default: ask at a terminal, or else all]
    #[arg(long, value_delimiter = ',', env = "POSTERN_ADD_TOOLS")]
    tools: Vec<String>,
    /// The command of a local server
    #[arg(last = true, group = "server")]
    command: Vec<String>,
}

impl Add {
    pub(super) async fn run(self, places: &Places) -> Outcome {
        let refusal = |cause: &str| format!("cannot add {:?}: {cause}", self.name);
        let entry = self.from.as_deref().map(find).transpose()?;
        let mut draft = Draft::new(&self.name, self.address(entry).await?)
            .map_err(|cause| Exit::usage(refusal(cause)))?;
        if let Some(entry) = entry {
            draft.set("catalog", entry.name.as_str());
        }
        if self.oauth {
            draft.set("credential", self.name.as_str());
            draft
                .credentials
                .insert(self.name.clone(), serde_json::json!({"oauth": {}}));
        }
        let mut file = PolicyFile::open(places)?;
        let trial = file
            .preview(&draft)
            .map_err(|it| Exit::usage(refusal(&it)))?;
        file.store_secrets(&draft)?;

        let listing = async {
            let server = trial.server(&self.name).into_iter();
            for account in server.flat_map(|it| Account::all(&self.name, &it.connection.target)) {
                self.person.sign_in(&self.name, &account).await?;
            }
            survey(&trial, &self.name)
                .await
                .map_err(|it| Exit::Failed(refusal(&it)))
        };
        let listing = match self.oauth {
            true => login::with_ledger(&trial, places, listing).await?,
            false => listing.await?,
        };
        let view = file.view_alone(&draft, &listing);
        let tools = view.iter().flat_map(View::tools);
        let rows = tools.map(|it| [it.name.clone(), it.risk.to_string()]);
        output::table(["tool", "risk"], rows)?;

        let tools = self.choose_tools()?;
        let entry = view.and_then(|view| catalog::entry(view.catalog()?));
        // The tools behind one that runs others by name are not in the list.
        if entry.is_none_or(|entry| entry.runs.is_empty()) {
            check_tools(&tools, &listing)?;
        }
        draft.set("tools", tools);
        file.add(&draft).map_err(|it| Exit::usage(refusal(&it)))?;
        file.save()?;
        output::text(format_args!(
            "\nAdded {} to {}",
            self.name,
            file.path.display()
        ))?;
        (draft.choices(&file.secrets_folder()).iter()).try_for_each(output::line)?;
        if file.policy.lock().is_some() {
            output::line("Its tools stay hidden until `postern lock` pins them.")?;
        }
        if file.policy.profiles().next().is_some() {
            output::line("Its tools are offered only where a profile's `tools` cover them.")?;
        }
        Ok(())
    }

    async fn address(&self, entry: Option<&Entry>) -> Result<Address, Exit> {
        let connect = entry.map(|entry| &entry.connect);
        let secrets = connect.map_or(&[][..], |connect| &connect.secrets);
        if let Some(url) = self.url.as_ref().or(connect.and_then(|it| it.url.as_ref())) {
            let usual = secrets.first().filter(|_| !self.oauth);
            return self.remote(url, self.token_env.as_ref().or(usual));
        }
        if !self.header.is_empty() || self.token_env.is_some() {
            return Err(Exit::usage(
                "--header and --token-env are for a URL; a command takes --env",
            ));
        }
        if let Some(needs) = connect.and_then(|it| it.needs.as_ref())
            && self.command.is_empty()
        {
            return Err(Exit::usage(format!(
                "this server needs an argument: add `-- {needs}`"
            )));
        }

        let mut env = Vec::new();
        for setting in &self.env {
            env.push(match setting.split_once('=') {
                Some((name, value)) => (name.to_owned(), Input::Text(value.to_owned())),
                None => (setting.clone(), variable("", setting)?),
            });
        }
        for name in secrets.iter().chain(connect.iter().flat_map(|it| &it.env)) {
            if env.iter().all(|(given, _)| given != name) {
                env.push((name.clone(), variable("", name)?));
            }
        }

        let usual = connect.iter().flat_map(|connect| &connect.command);
        let mut words: Vec<String> = usual.chain(&self.command).cloned().collect();
        let here = std::env::current_dir()?;
        let program = words.remove(0);
        if let Err(why) = pin::pin(&program, &mut words, &here).await {
            eprintln!("postern: {}", output::visible(&why));
        }
        let relative = words
            .iter()
            .chain([&program])
            .any(|it| is_relative(it, &here));
        Ok(Address::Command {
            program,
            args: words.into_iter().map(Input::Text).collect(),
            cwd: relative.then_some(here),
            env,
        })
    }

    fn remote(&self, url: &str, token: Option<&String>) -> Result<Address, Exit> {
        if !self.command.is_empty() || !self.env.is_empty() {
            return Err(Exit::usage(
                "this server is a URL, and takes no command or --env",
            ));
        }
        let mut headers = Vec::new();
        for header in &self.header {
            let parts = header.split_once(':');
            let (name, value) = parts.ok_or(Exit::usage("--header takes `NAME: VALUE`"))?;
            headers.push((name.trim().to_owned(), Input::Text(value.trim().to_owned())));
        }
        let given = headers
            .iter()
            .any(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        if let Some(name) = token.filter(|_| !given) {
            headers.push(("Authorization".into(), variable("Bearer ", name)?));
        }
        Ok(Address::Url {
            url: url.to_owned(),
            headers,
        })
    }

    fn choose_tools(&self) -> Result<Vec<String>, Exit> {
        let mut answer = self.tools.join(",");
        if answer.is_empty() && io::stdin().is_terminal() && io::stdout().is_terminal() {
            output::write("\nTools to allow, by name or pattern [all]: ")?;
            if io::stdin().read_line(&mut answer)? == 0 {
                return Err(Exit::Failed("nothing was added".into()));
            }
        }
        let tools = answer.replace(',', " ");
        Ok(match tools.trim() {
            "" | "all" => vec!["*".to_owned()],
            tools => tools.split_whitespace().map(str::to_owned).collect(),
        })
    }
}

fn variable(prefix: &str, name: &str) -> Result<Input, Exit> {
    match std::env::var_os(name) {
        Some(_) => Ok(Input::variable(prefix, name)),
        None => Err(Exit::usage(format!("the variable {name:?} is not set"))),
    }
}

async fn survey(policy: &Policy, name: &str) -> Result<Listing, String> {
    let server = policy.server(name).ok_or("it is missing from the policy")?;
    let found = upstream::survey(name, &server.connection).await;
    upstream::hang_up().await;
    let found = found.map_err(|failure| {
        let is_bare = failure.is_unauthorised() && server.connection.target.settings().is_empty();
        let advice = if is_bare {
            "; try --oauth or --token-env"
        } else {
            ""
        };
        format!("{}{advice}", output::visible(&failure.to_string()))
    })?;
    Ok(Listing {
        instructions: None,
        tools: found.tools,
    })
}

fn check_tools(tools: &[String], listing: &Listing) -> Outcome {
    let names = || listing.tools.iter().map(|tool| tool.name.as_str());
    let unmatched = |it: &&String| *it != "*" && !names().any(|name| pattern::matches(it, name));
    tools.iter().find(unmatched).map_or(Ok(()), |tool| {
        let hint = did_you_mean(tool, names());
        let cause = format!("the server has no tool {tool:?}{hint}");
        Err(Exit::usage(output::visible(&cause)))
    })
}
