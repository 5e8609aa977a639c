//! One `oauth` credential at one server: where to sign in, as which client, and signing out.

use url::Url;

use super::discovery::{self, Metadata, Resource, lists};
use super::token::Registration;
use super::{Session, SignIn, add_scopes};
use crate::credential::issuer::{self, excerpt};
use crate::credential::kept::{Kept, Slot};
use crate::credential::record::{Happened, Occasion};
use crate::credential::source::{Binding, Whose};
use crate::credential::{CredentialError, Problem};
use crate::policy::issuers::Oauth;
use crate::policy::{ClientTls, Credential, CredentialSource, Target};
use crate::system::http::Client;

/// It needs a ledger: see [`attach`](crate::credential::attach).
#[derive(Clone)]
pub struct Account {
    pub(super) definition: Credential,
    pub(super) settings: Oauth,
    server: String,
    url: Url,
    tls: ClientTls,
}

impl Account {
    /// Those that a server has, the standing one first.
    pub fn all(server: &str, target: &Target) -> Vec<Self> {
        let Target::Url {
            url, tls, headers, ..
        } = target
        else {
            return Vec::new();
        };
        let mut all = Vec::<Self>::new();
        for definition in headers
            .iter()
            .flat_map(|(_, it)| it.standing().into_iter().chain(it.action()))
        {
            if let CredentialSource::Oauth(settings) = &definition.source
                && all.iter().all(|account| account.definition != *definition)
            {
                all.push(Self {
                    definition: definition.clone(),
                    settings: Oauth::clone(settings),
                    server: server.to_owned(),
                    url: url.clone(),
                    tls: tls.clone(),
                });
            }
        }
        all
    }

    /// The credential's name.
    pub fn name(&self) -> &str {
        &self.definition.name
    }

    /// The loopback port that the policy wants the browser to return to.
    pub fn port(&self) -> Option<u16> {
        self.settings.port
    }

    /// Whether there is a token, or the means to get one without a person.
    pub async fn is_signed_in(&self) -> Result<bool, CredentialError> {
        let kept = async { self.slot()?.read().await }
            .await
            .map_err(|problem| self.error(problem))?;
        Ok(
            kept.usable(None).is_some()
                || kept.session.is_some_and(|it| it.refresh_token.is_some()),
        )
    }

    /// Finds the issuer, and has it know Postern as a client that is answered at `redirect_uri`.
    pub async fn begin(&self, redirect_uri: &str) -> Result<SignIn, CredentialError> {
        let begun = async {
            SignIn::new(
                self.clone(),
                self.session(redirect_uri).await?,
                redirect_uri,
            )
        };
        begun.await.map_err(|problem| self.error(problem))
    }

    /// Forgets the tokens, and asks the issuer to revoke them.
    pub async fn sign_out(&self, person: &str) -> Result<(), CredentialError> {
        let done = async {
            let (lock, Kept { token, session, .. }) = self.slot()?.lock().await?;
            lock.release(Some(&Kept::default().to_bytes())).await?;
            let Some(session) = session else {
                return Ok(());
            };
            let occasion = self.occasion(person);
            occasion.record(&self.definition, Happened::SignedOut);
            session.teach(&self.definition);
            let refresh_token = session
                .refresh_token
                .as_ref()
                .map(|token| (token, "refresh_token"));
            if let Some((token, kind)) =
                refresh_token.or(token.as_ref().map(|token| (token, "access_token")))
                && let Some(revocation) = session
                    .endpoint(&self.settings)
                    .revocation(token, kind)
                    .await?
            {
                let forgotten = |problem| {
                    Problem::Unfit(format!(
                        "its tokens are forgotten, but not revoked: {problem}"
                    ))
                };
                revocation.carry_out().await.map_err(forgotten)?;
                occasion.record(&self.definition, Happened::Revoked);
            }
            Ok(())
        };
        done.await.map_err(|problem| self.error(problem))
    }

    async fn session(&self, redirect_uri: &str) -> Result<Session, Problem> {
        let (settings, server) = (&self.settings, Client::new(&self.tls));
        let challenge = discovery::probe(&server, &self.url).await?;
        let resource = Resource::fetch(&server, &self.url, &challenge).await?;
        let mut offered = resource.authorization_servers.iter();
        let Some(issuer) =
            offered.find(|&it| settings.issuer.as_ref().is_none_or(|wanted| wanted == it))
        else {
            let offered = excerpt(&resource.authorization_servers.join(", "));
            return Err(Problem::Unfit(format!(
                "the server's issuers, [{offered}], do not include the one wanted"
            )));
        };
        if settings.issuer.is_none() {
            discovery::followable(issuer, &self.url)?;
        }
        let http = issuer::client(&settings.ca);
        let issuer = Metadata::fetch(&http, issuer).await?;
        if !lists(&issuer.code_challenge_methods_supported, "S256") {
            return Err(Problem::Issuer(
                issuer.issuer,
                "it does not offer PKCE with S256".into(),
            ));
        }

        let last = self.slot()?.read().await?.session;
        if let Some(last) = last
            .as_ref()
            .filter(|last| last.issuer.issuer != issuer.issuer && settings.client.is_some())
        {
            let (old, new) = (excerpt(&last.issuer.issuer), excerpt(&issuer.issuer));
            return Err(Problem::Unfit(format!(
                "its `client_id` belongs to {old}, and the server has moved to {new}"
            )));
        }
        let last = last.filter(|last| last.issuer.issuer == issuer.issuer);
        let document = settings
            .client_metadata
            .as_ref()
            .filter(|_| issuer.client_id_metadata_document_supported == Some(true));
        let client = match (
            settings
                .client
                .as_ref()
                .map(|client| &client.id)
                .or(document),
            &last,
        ) {
            (Some(id), _) => Registration::public(id),
            (None, Some(last)) if last.client.redirect_uri.as_deref() == Some(redirect_uri) => {
                last.client.clone()
            }
            (None, _) => Registration::dynamic(&http, &issuer, redirect_uri).await?,
        };

        let mut scopes = settings.scopes.clone();
        if scopes.is_empty() {
            match challenge.get("scope") {
                Some(asked) => add_scopes(&mut scopes, asked.split(' ')),
                None => add_scopes(
                    &mut scopes,
                    resource
                        .scopes_supported
                        .iter()
                        .flatten()
                        .map(String::as_str),
                ),
            };
            add_scopes(
                &mut scopes,
                last.iter()
                    .flat_map(|last| &last.scopes)
                    .map(String::as_str),
            );
        }
        if lists(&issuer.scopes_supported, "offline_access") && !scopes.is_empty() {
            add_scopes(&mut scopes, ["offline_access"]);
        }
        Ok(Session {
            issuer,
            client,
            resource: resource.resource,
            scopes,
            refresh_token: None,
        })
    }

    pub(super) fn slot(&self) -> Result<Slot, Problem> {
        let binding = Binding {
            server: Some(self.server.clone()),
            url: Some(self.url.clone()),
            whose: Whose::Nobody,
        };
        Slot::of(&self.definition, &binding)
            .ok_or_else(|| Problem::Unfit("there is no state folder to keep it in".into()))
    }

    pub(super) fn occasion(&self, person: &str) -> Occasion {
        Occasion {
            server: Some(self.server.clone()),
            person: Some(person.to_owned()),
            ..Occasion::default()
        }
    }

    pub(super) fn error(&self, problem: Problem) -> CredentialError {
        CredentialError::new(self.name(), problem)
    }
}
