//! `postern token`.

use super::{Api, Outcome, Reviewer};
use crate::cli::output::{self, Format};
use crate::operator::operations::tokens::{self, TokenOrder};
use crate::operator::segment;
use crate::policy::operators::Role;

#[derive(clap::Subcommand)]
pub(in crate::cli) enum Token {
    /// Make an API token, and print it this once
    Create {
        #[arg(long, env = "POSTERN_ROLE", ignore_case = true)]
        role: Role,
        /// The name under which its holder goes on record [default: yours]
        #[arg(long)]
        name: Option<String>,
        /// An approver decides only calls to these servers
        #[arg(long, alias = "server", value_name = "SERVER", value_delimiter = ',')]
        servers: Option<Vec<String>>,
        /// An approver decides only calls from these workspaces
        #[arg(
            long,
            alias = "workspace",
            value_name = "WORKSPACE",
            value_delimiter = ','
        )]
        workspaces: Option<Vec<String>>,
        /// How long it lasts [default: 90d]
        #[arg(long = "for", value_name = "DURATION")]
        lasts: Option<String>,
        #[command(flatten)]
        reviewer: Reviewer,
        #[command(flatten)]
        format: Format,
    },
    /// List the tokens, sign-in links and sessions that still work
    List(Format),
    /// Revoke a token, a link or a session
    Revoke {
        id: String,
        #[command(flatten)]
        reviewer: Reviewer,
    },
}

impl Token {
    pub async fn run(self, api: &Api<'_>) -> Outcome {
        match self {
            Self::Create {
                role,
                name,
                servers,
                workspaces,
                lasts,
                reviewer,
                format,
            } => {
                let order = TokenOrder {
                    role,
                    name,
                    servers,
                    workspaces,
                    lasts,
                };
                let made: tokens::Token = api.acting(&reviewer).post("/tokens", &order).await?;
                if format.json {
                    return output::json(&serde_json::to_string(&made)?);
                }
                output::remark(format!(
                    "Token {} makes {} {} until {}. It is not shown again.",
                    made.id,
                    made.name,
                    made.describe_roles(),
                    made.expires_at
                ));
                output::line(made.token.unwrap_or_default())
            }
            Self::List(format) => {
                let all: Vec<tokens::Token> = api.client().get("/tokens").await?;
                let headings = ["id", "kind", "name", "role", "made by", "expires"];
                format.list(&all, headings, |token| {
                    [
                        token.id.clone(),
                        format!("{:?}", token.kind).to_lowercase(),
                        token.name.clone(),
                        token.describe_roles(),
                        token.created_by.clone(),
                        token.expires_at.to_string(),
                    ]
                })
            }
            Self::Revoke { id, reviewer } => {
                let path = format!("/tokens/{}", segment(&id));
                let gone: tokens::Token = api.acting(&reviewer).delete(&path).await?;
                output::line(format!("Revoked {}, held by {}.", gone.id, gone.name))
            }
        }
    }
}
