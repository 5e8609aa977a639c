//! The variables that an agent loses and gains.

use std::ffi::OsString;

use crate::credential::Secret;
use crate::policy::{Credential, CredentialSource, Policy};
use crate::redact;

/// Where common tools look for a key, whether or not the policy manages it.
const WELL_KNOWN: &str = "ANTHROPIC_API_KEY ANTHROPIC_AUTH_TOKEN OPENAI_API_KEY AZURE_OPENAI_API_KEY GEMINI_API_KEY \
    GOOGLE_API_KEY GOOGLE_APPLICATION_CREDENTIALS MISTRAL_API_KEY GROQ_API_KEY COHERE_API_KEY XAI_API_KEY \
    DEEPSEEK_API_KEY OPENROUTER_API_KEY HF_TOKEN GH_TOKEN GITHUB_TOKEN GH_ENTERPRISE_TOKEN GITHUB_ENTERPRISE_TOKEN \
    GITHUB_PERSONAL_ACCESS_TOKEN GITLAB_TOKEN CI_JOB_TOKEN ACTIONS_ID_TOKEN_REQUEST_TOKEN ACTIONS_RUNTIME_TOKEN \
    AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AWS_BEARER_TOKEN_BEDROCK AZURE_CLIENT_SECRET \
    CLOUDFLARE_API_TOKEN VAULT_TOKEN NPM_TOKEN NODE_AUTH_TOKEN CARGO_REGISTRY_TOKEN TWINE_PASSWORD SLACK_BOT_TOKEN \
    STRIPE_API_KEY STRIPE_SECRET_KEY SENTRY_AUTH_TOKEN PGPASSWORD MYSQL_PWD SSH_AUTH_SOCK POSTERN_TOKEN \
    CLAUDE_CODE_OAUTH_TOKEN CODEX_API_KEY OTEL_EXPORTER_OTLP_HEADERS OTEL_EXPORTER_OTLP_TRACES_HEADERS";

/// Each variable to keep from the agent, with the credential that it names or holds.
pub async fn withheld(policy: &Policy) -> Vec<(OsString, Option<String>)> {
    let (mut names, mut values) = (Vec::new(), Vec::new());
    for credential in policy.credentials().flat_map(Credential::parts) {
        match &credential.source {
            CredentialSource::Env(variable) => names.push((variable, &credential.name)),
            CredentialSource::File(_) => {}
            CredentialSource::Command { .. } if is_standing(policy, credential) => {}
            // Nothing is minted for this, and no action's command is run before its approval.
            _ => continue,
        }
        match Secret::new(credential).get().await {
            Ok(value) => values.push((value, &credential.name)),
            Err(error) => tracing::warn!("{error}"),
        }
    }
    let judge = |(name, value): (OsString, OsString)| {
        let by_name = names
            .iter()
            .find(|(variable, _)| name == ***variable)
            .map(|it| it.1);
        // The redactor does not know a secret that is marked `redact: false`.
        let by_value = values
            .iter()
            .find(|(secret, _)| value == secret.expose())
            .map(|it| it.1);
        let credential = by_name
            .or(by_value)
            .cloned()
            .or_else(|| redact::carried(value.as_encoded_bytes()));
        (credential.is_some() || WELL_KNOWN.split(' ').any(|known| name == known))
            .then_some((name, credential))
    };
    std::env::vars_os().filter_map(judge).collect()
}

fn is_standing(policy: &Policy, credential: &Credential) -> bool {
    let connections = policy
        .servers()
        .flat_map(|server| server.environments.values().chain([&server.connection]));
    let mut settings = connections.flat_map(|connection| connection.target.settings());
    settings.any(|(_, setting)| setting.standing() == Some(credential))
}

/// What points the agent at Postern.
pub fn given(policy: &Policy, origin: &str) -> Vec<(String, String)> {
    let mut variables = vec![
        ("POSTERN_ORIGIN".to_owned(), origin.to_owned()),
        ("POSTERN_MCP_URL".to_owned(), format!("{origin}/mcp")),
    ];
    for server in policy.servers().filter(|server| server.enabled) {
        let url = format!("{origin}/egress/{}", server.name);
        let own = server
            .route()
            .into_iter()
            .flat_map(|route| &route.variables);
        variables.extend(own.map(|(name, value)| (name.clone(), value.replace("{url}", &url))));
    }
    variables
}
