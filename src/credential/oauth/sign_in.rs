//! A person's sign-in to a server, as the MCP specification has it: a code, with PKCE.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use url::Url;

use super::discovery::{self, Metadata, Resource, lists};
use super::token::Registration;
use super::{Session, add_scopes};
use crate::credential::issuer::{self, excerpt};
use crate::credential::kept::{Kept, Slot};
use crate::credential::record::{Happened, Occasion};
use crate::credential::source::{Binding, Whose};
use crate::credential::{CredentialError, Problem, Value};
use crate::policy::callers::Sha256;
use crate::policy::issuers::Oauth;
use crate::policy::{ClientTls, Credential, CredentialSource, Target};
use crate::system::http::Client;

/// One `oauth` credential at one server. It needs [`attach`](crate::credential::attach).
#[derive(Clone)]
pub struct Account {
    definition: Credential,
    settings: Oauth,
    server: String,
    url: Url,
    tls: ClientTls,
}

/// A sign-in that waits for the browser to come back.
pub struct SignIn {
    account: Account,
    session: Session,
    url: Url,
    redirect_uri: String,
    state: String,
    verifier: String,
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

    fn slot(&self) -> Result<Slot, Problem> {
        let binding = Binding {
            server: Some(self.server.clone()),
            url: Some(self.url.clone()),
            whose: Whose::Nobody,
        };
        Slot::of(&self.definition, &binding)
            .ok_or_else(|| Problem::Unfit("there is no state folder to keep it in".into()))
    }

    fn occasion(&self, person: &str) -> Occasion {
        Occasion {
            server: Some(self.server.clone()),
            person: Some(person.to_owned()),
            ..Occasion::default()
        }
    }

    fn error(&self, problem: Problem) -> CredentialError {
        CredentialError::new(self.name(), problem)
    }
}

impl SignIn {
    fn new(account: Account, session: Session, redirect_uri: &str) -> Result<Self, Problem> {
        let (state, verifier) = (random()?, random()?);
        let endpoint = session
            .issuer
            .authorization_endpoint
            .as_deref()
            .and_then(|url| Url::parse(url).ok());
        let mut url = endpoint.ok_or_else(|| {
            Problem::Issuer(
                session.issuer.issuer.clone(),
                "it has no sign-in page".into(),
            )
        })?;
        url.query_pairs_mut()
            .append_pair("response_type", "code")
            .append_pair("client_id", &session.client.client_id)
            .append_pair("redirect_uri", redirect_uri)
            .append_pair("state", &state)
            .append_pair(
                "code_challenge",
                &URL_SAFE_NO_PAD.encode(Sha256::of(verifier.as_bytes()).0),
            )
            .append_pair("code_challenge_method", "S256")
            .append_pair("resource", &session.resource)
            .extend_pairs((!session.scopes.is_empty()).then(|| ("scope", session.scopes.join(" "))))
            // OpenID Connect §11: without consent, the request for a refresh token is ignored.
            .extend_pairs(
                session
                    .scopes
                    .iter()
                    .any(|it| it == "offline_access")
                    .then_some(("prompt", "consent")),
            );
        Ok(Self {
            account,
            session,
            url,
            redirect_uri: redirect_uri.to_owned(),
            state,
            verifier,
        })
    }

    /// Where to send the person.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Whether a request to the redirect URI, with this query, is the answer to this sign-in.
    pub fn is_answered_by(&self, query: &str) -> bool {
        parameter(query, "state").is_some_and(|state| {
            blake3::hash(state.as_bytes()) == blake3::hash(self.state.as_bytes())
        })
    }

    /// Redeems the code in `query` and keeps the tokens. `person` is for the record.
    pub async fn finish(mut self, query: &str, person: &str) -> Result<(), CredentialError> {
        let kept = self.redeem(query).await;
        let Self {
            account, session, ..
        } = self;
        let occasion = account.occasion(person);
        let happened = match &kept {
            Ok(()) => Happened::SignedIn {
                issuer: &session.issuer.issuer,
                scopes: &session.scopes,
            },
            Err(problem) => Happened::Failed(problem.to_string()),
        };
        occasion.record(&account.definition, happened);
        kept.map_err(|problem| account.error(problem))
    }

    async fn redeem(&mut self, query: &str) -> Result<(), Problem> {
        let code = self.code(query)?;
        let Account {
            definition,
            settings,
            ..
        } = &self.account;
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", &*code),
            ("code_verifier", &*self.verifier),
            ("redirect_uri", &*self.redirect_uri),
        ];
        let minted = self.session.redeem(definition, settings, &fields).await?;
        Value::admit(definition, &minted.text)?;
        let (lock, mut kept) = self.account.slot()?.lock().await?;
        kept.keep(&minted);
        kept.session = Some(self.session.clone());
        Ok(lock.release(Some(&kept.to_bytes())).await?)
    }

    /// RFC 9207: nothing in the answer is believed, not even an error, until its issuer is checked.
    fn code(&self, query: &str) -> Result<String, Problem> {
        let issuer = &self.session.issuer;
        let is_genuine = match parameter(query, "iss") {
            Some(named) => named == issuer.issuer,
            None => issuer.authorization_response_iss_parameter_supported != Some(true),
        };
        if !is_genuine || !self.is_answered_by(query) {
            return Err(Problem::Unfit(format!(
                "the answer to the sign-in did not come from {}",
                excerpt(&issuer.issuer)
            )));
        }
        parameter(query, "code").ok_or_else(|| {
            let said = ["error", "error_description"]
                .map(|name| parameter(query, name).unwrap_or_default());
            Problem::Unfit(format!(
                "the sign-in was refused: {}",
                excerpt(&said.join(" "))
            ))
        })
    }
}

fn parameter(query: &str, name: &str) -> Option<String> {
    let mut pairs = url::form_urlencoded::parse(query.as_bytes());
    pairs
        .find(|(key, _)| key == name)
        .map(|(_, value)| value.into_owned())
}

pub(super) fn random() -> Result<String, Problem> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(crate::ledger::Error::Random)?;
    Ok(URL_SAFE_NO_PAD.encode(bytes))
}
