//! OpenID Connect's authorization code flow, with PKCE. Between its two halves only the browser
//! keeps anything, so any process can finish what another began.

use std::net::Ipv4Addr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{Query, State};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderMap, HeaderName};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use url::form_urlencoded;

use super::welcome;
use crate::credential::Secret;
use crate::identity::{Flags, Identifier, Peer};
use crate::operator::guard::Site;
use crate::operator::operations::tokens::{Standing, secret};
use crate::operator::{Error, Office, Result};
use crate::policy::callers::{Callers, Claims, Oidc, Sha256, TrustedUrl, claim};
use crate::policy::operators::Provider;
use crate::policy::{ClientTls, Policy};
use crate::system::http::{Client, SendError};

/// How long a person has to sign in at the provider.
const SECONDS: u64 = 600;

#[derive(Deserialize)]
struct Metadata {
    issuer: String,
    authorization_endpoint: TrustedUrl,
    token_endpoint: TrustedUrl,
    userinfo_endpoint: Option<TrustedUrl>,
    jwks_uri: TrustedUrl,
}

#[derive(Deserialize)]
struct Tokens {
    id_token: String,
    access_token: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Callback {
    code: String,
    state: String,
    error: Option<String>,
}

struct Flow {
    policy: Arc<Policy>,
    provider: Provider,
    metadata: Metadata,
    http: Client,
    redirect: String,
}

pub(super) async fn begin(
    State(office): State<Arc<Office>>,
    Extension(site): Extension<Site>,
) -> Result<Response> {
    let (flow, seed) = (Flow::discover(&office, &site).await?, secret());
    let challenge = URL_SAFE_NO_PAD.encode(Sha256::of(derive(&seed, "verifier").as_bytes()).0);
    let mut url = flow.metadata.authorization_endpoint.url().clone();
    url.query_pairs_mut().extend_pairs([
        ("response_type", "code"),
        ("client_id", &flow.provider.client_id),
        ("redirect_uri", &flow.redirect),
        (
            "scope",
            format!("openid {}", flow.provider.scopes.join(" ")).trim_end(),
        ),
        ("state", &derive(&seed, "state")),
        ("nonce", &derive(&seed, "nonce")),
        ("code_challenge", &challenge),
        ("code_challenge_method", "S256"),
    ]);
    Ok((
        [site.set_cookie("sign-in", &seed, SECONDS)],
        Redirect::to(url.as_str()),
    )
        .into_response())
}

pub(super) async fn finish(
    State(office): State<Arc<Office>>,
    Extension(site): Extension<Site>,
    Query(callback): Query<Callback>,
    headers: HeaderMap,
) -> Result<Response> {
    let seed = site.cookie(&headers, "sign-in");
    let seed = seed.filter(|seed| derive(seed, "state") == callback.state);
    let seed =
        seed.ok_or_else(|| refused("this browser did not begin this sign-in, or took too long"))?;
    if let Some(error) = callback.error {
        return Err(refused(format!(
            "the provider did not sign you in: {error}"
        )));
    }
    let flow = Flow::discover(&office, &site).await?;
    let (name, groups) = flow.person(&callback.code, seed).await?;
    let operators = &flow.policy.operators;
    if operators.remits(&name, &groups).is_empty() {
        return Err(refused(format!(
            "{name} has no role here; an admin can give one in operators.roles"
        )));
    }
    let issuer = flow.metadata.issuer;
    let standing = serde_json::to_value(Standing::Member { issuer, groups })?;
    let page = welcome(&site, &office.open_session(&name, standing).await?)?;
    Ok((AppendHeaders([site.set_cookie("sign-in", "", 0)]), page).into_response())
}

impl Flow {
    async fn discover(office: &Office, site: &Site) -> Result<Self> {
        let named = |policy: Arc<Policy>| Some((policy.operators.oidc.clone()?, policy));
        let (provider, policy) = (office.own_policy().and_then(named))
            .ok_or_else(|| Error::NotFound("the policy has no operators.oidc".into()))?;
        let http = Client::new(&ClientTls {
            ca: provider.ca.clone(),
            identity: None,
        });
        let issuer = provider.issuer.as_written();
        let url = format!(
            "{}/.well-known/openid-configuration",
            issuer.trim_end_matches('/')
        );
        let metadata: Metadata = read("metadata", http.get(&url, HeaderMap::new()).await)?;
        if metadata.issuer != issuer {
            return Err(Error::failed(format!(
                "the provider's metadata names another issuer, {}",
                metadata.issuer
            )));
        }
        let redirect = format!("{}/sign-in/callback", site.0);
        Ok(Self {
            policy,
            provider,
            metadata,
            http,
            redirect,
        })
    }

    /// The name and groups of whoever the code was given to.
    async fn person(&self, code: &str, seed: &str) -> Result<(String, Vec<String>)> {
        let Provider {
            name_claim,
            groups_claim,
            ..
        } = &self.provider;
        let tokens = self.exchange(code, seed).await?;
        let mut claims = self.verify(&tokens.id_token).await?;
        if claims["nonce"] != derive(seed, "nonce") {
            return Err(refused("the ID token belongs to another sign-in"));
        }
        // In this flow a provider may keep all but the subject for its UserInfo endpoint.
        let lacking = [name_claim, groups_claim]
            .iter()
            .any(|name| claim(&claims, name).is_none());
        if let Some(endpoint) = self.metadata.userinfo_endpoint.as_ref().filter(|_| lacking) {
            let headers = header(AUTHORIZATION, format!("Bearer {}", tokens.access_token))?;
            let more: serde_json::Map<_, _> = read(
                "UserInfo",
                self.http.get(endpoint.as_written(), headers).await,
            )?;
            if more.get("sub") != claims.get("sub") {
                return Err(refused("the provider's UserInfo is of another person"));
            }
            for (key, value) in more {
                if claims.get(&key).is_none() {
                    claims[key] = value;
                }
            }
        }
        if name_claim == "email"
            && [json!(false), json!("false")].contains(&claims["email_verified"])
        {
            return Err(refused("the provider has not verified your email address"));
        }
        let name = claim(&claims, name_claim)
            .and_then(Value::as_str)
            .filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| {
            refused(format!(
                "the provider gave no `{name_claim}` claim to name you by"
            ))
        })?;
        let groups = match claim(&claims, groups_claim) {
            Some(Value::Array(groups)) => groups.iter().collect(),
            other => Vec::from_iter(other),
        };
        let groups = groups.into_iter().filter_map(Value::as_str);
        Ok((name.to_owned(), groups.map(str::to_owned).collect()))
    }

    async fn exchange(&self, code: &str, seed: &str) -> Result<Tokens> {
        let Provider {
            client_id,
            credential,
            ..
        } = &self.provider;
        let mut headers = header(CONTENT_TYPE, "application/x-www-form-urlencoded".into())?;
        let mut credentials = self.policy.credentials();
        if let Some(definition) = credentials.find(|known| Some(&known.name) == credential.as_ref())
        {
            let secret = Secret::new(definition).get().await.map_err(Error::failed)?;
            // RFC 6749 §2.3.1: each is form-encoded first.
            let pair = [client_id, secret.expose()]
                .map(|text| String::from_iter(form_urlencoded::byte_serialize(text.as_bytes())));
            headers.extend(header(
                AUTHORIZATION,
                format!("Basic {}", STANDARD.encode(pair.join(":"))),
            )?);
        }
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs([
                ("grant_type", "authorization_code"),
                ("code", code),
                ("client_id", client_id),
                ("redirect_uri", &self.redirect),
                ("code_verifier", &derive(seed, "verifier")),
            ])
            .finish();
        let endpoint = self.metadata.token_endpoint.as_written();
        read(
            "token",
            self.http.post(endpoint, headers, body.into()).await,
        )
    }

    /// An ID token is checked as a caller's JWT is: signature, issuer, audience and times.
    async fn verify(&self, token: &str) -> Result<Claims> {
        let issuer = Oidc {
            issuer: self.provider.issuer.clone(),
            audience: self.provider.client_id.clone(),
            jwks_url: Some(self.metadata.jwks_uri.clone()),
            jwks_file: None,
            ca: self.provider.ca.clone(),
            scopes: Vec::new(),
            map: serde_json::from_str("[{}]")?,
        };
        let callers = Callers {
            oidc: vec![issuer],
            ..Callers::default()
        };
        let identifier =
            Identifier::new(&callers, Flags::default(), None).map_err(Error::failed)?;
        let nobody = Peer {
            address: Ipv4Addr::UNSPECIFIED.into(),
            certificates: Vec::new(),
        };
        let proof = header(AUTHORIZATION, format!("Bearer {token}"))?;
        identifier
            .identify(&nobody, &proof)
            .await
            .map_err(refused)?;
        let decoded = jsonwebtoken::dangerous::insecure_decode::<Claims>(token);
        let claims = decoded.map_err(refused)?.claims;
        match claims.get("azp") {
            Some(party) if *party != self.provider.client_id => {
                Err(refused("the ID token is for another client"))
            }
            _ => Ok(claims),
        }
    }
}

/// The state, the nonce and the verifier all come from one secret, and none gives away another.
fn derive(seed: &str, purpose: &str) -> String {
    blake3::hash(format!("{purpose} {seed}").as_bytes()).to_string()
}

fn header(name: HeaderName, value: String) -> Result<HeaderMap> {
    Ok(HeaderMap::from_iter([(
        name,
        value.try_into().map_err(Error::failed)?,
    )]))
}

fn read<T: DeserializeOwned>(
    what: &str,
    answer: std::result::Result<http::Response<Bytes>, SendError>,
) -> Result<T> {
    let failed = |cause: String| Error::failed(format!("the provider's {what} endpoint: {cause}"));
    let answer = answer.map_err(|cause| failed(cause.to_string()))?;
    if !answer.status().is_success() {
        let said: Value = serde_json::from_slice(answer.body()).unwrap_or_default();
        let code = said["error"].as_str().unwrap_or_default();
        return Err(failed(format!("it answered {} {code}", answer.status())));
    }
    serde_json::from_slice(answer.body()).map_err(|cause| failed(cause.to_string()))
}

fn refused(why: impl ToString) -> Error {
    Error::Forbidden(why.to_string())
}
