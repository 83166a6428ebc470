//! OpenID Connect ID tokens.

use std::time::{Duration, Instant};

use api::Json;
use api::request::User;
use arc_swap::ArcSwap;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use client::TtlCache;
use config::{OidcOptions, SetupError};
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{DecodingKey, Validation};
use model::Outage;
use serde_json::Value;
use transport::ClientTls;

/// A token that no known key has signed has the keys fetched again, but no more often than this.
const REFETCH_INTERVAL: Duration = Duration::from_secs(1);
/// A key that the issuer has withdrawn stops working within this.
const KEY_LIFE: Duration = Duration::from_secs(600);
const DISTRIBUTED_CLAIM_LIFE: Duration = Duration::from_secs(10);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);
/// How far the issuer's clock may be ahead of ours, as in kube-apiserver.
const NOT_BEFORE_LEEWAY_SECONDS: u64 = 60;
const EXPIRY_LEEWAY_SECONDS: u64 = 5;

/// When the keys were last asked for, and when that last ran to its end. A client that hangs up cuts a fetch short.
#[derive(Default)]
struct Fetches {
    attempted: Option<Instant>,
    ended: Option<Instant>,
}

fn is_older(time: Option<Instant>, age: Duration) -> bool {
    time.is_none_or(|time| time.elapsed() > age)
}

/// The issuer that a token names, before its signature has been checked.
fn claimed_issuer(token: &str) -> Option<String> {
    let payload = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    Some(serde_json::from_slice::<Value>(&payload).ok()?["iss"].as_str()?.into())
}

pub struct Oidc {
    options: OidcOptions,
    issuer: String,
    keys: ArcSwap<Vec<Jwk>>,
    /// It is locked throughout a fetch.
    fetches: tokio::sync::Mutex<Fetches>,
    /// By token.
    distributed: TtlCache<Value>,
    outage: Outage,
    distributed_outage: Outage,
}

impl Oidc {
    pub fn new(options: &OidcOptions) -> Result<Option<Self>, SetupError> {
        let Some(issuer) = options.oidc_issuer_url.clone() else { return Ok(None) };
        if !issuer.starts_with("https://") {
            return Err(SetupError("--oidc-issuer-url must start with https://".into()));
        }
        if let Some(bad) = options.oidc_required_claim.iter().find(|claim| !claim.contains('=')) {
            return Err(SetupError(format!("--oidc-required-claim: {bad:?} is not CLAIM=VALUE")));
        }
        let outage = Outage::of("the OIDC issuer");
        let oidc = Self {
            options: options.clone(),
            issuer,
            keys: ArcSwap::default(),
            fetches: tokio::sync::Mutex::default(),
            distributed: TtlCache::default(),
            outage,
            distributed_outage: Outage::of("the OIDC groups' distributed claim"),
        };
        oidc.client().map(|_| Some(oidc))
    }

    /// Made for each fetch, so that a changed CA file is picked up.
    fn client(&self) -> Result<reqwest::Client, SetupError> {
        let path = self.options.oidc_ca_file.as_deref();
        let ca = path.map(config::files::read).transpose()?;
        ClientTls::trusting(ca.as_deref()).and_then(ClientTls::build).map_err(|problem| {
            SetupError::about(path.map_or("OIDC".into(), |path| path.display().to_string()), problem)
        })
    }

    async fn fetch(&self) -> Result<(), String> {
        let client = self.client().map_err(|error| error.0)?;
        let get = |url: String| transport::json_reply(client.get(url).timeout(FETCH_TIMEOUT), api::limits::BODY_BYTES);
        let discovery = get(format!("{}/.well-known/openid-configuration", self.issuer.trim_end_matches('/'))).await?;
        if discovery["issuer"] != *self.issuer || !discovery["jwks_uri"].text().starts_with("https://") {
            return Err(format!(
                "its discovery document names the issuer {}, with keys at {}",
                discovery["issuer"], discovery["jwks_uri"]
            ));
        }
        let set = get(discovery["jwks_uri"].text().into()).await?;
        self.keys.store(
            set["keys"].items().iter().filter_map(|key| api::encoding::typed(key).ok()).collect::<Vec<_>>().into(),
        );
        Ok(())
    }

    async fn refresh(&self, fetches: &mut Fetches) {
        if is_older(fetches.attempted, REFETCH_INTERVAL) {
            fetches.attempted = Some(Instant::now());
            self.outage.note(&self.fetch().await);
            let now = Some(Instant::now());
            *fetches = Fetches { attempted: now, ended: now };
        }
    }

    pub async fn verify(&self, token: &str) -> Option<User> {
        let mut claims = self.claims(token).await?;
        let distributed = self
            .options
            .oidc_groups_claim
            .as_ref()
            .filter(|name| claims[name].is_null() && claims["_claim_names"][name].is_string());
        if let Some(name) = distributed {
            let ask = async {
                Ok((
                    self.distributed_claim(&claims, name).await.map_err(api::Status::internal)?,
                    DISTRIBUTED_CLAIM_LIFE,
                ))
            };
            let groups = self.distributed.get(token, ask).await;
            self.distributed_outage.note(&groups);
            claims.set(name, groups.ok()?);
        }
        self.user(&claims)
    }

    /// A claim that is too large for the token, which names an endpoint that has it in another token.
    async fn distributed_claim(&self, claims: &Value, name: &str) -> Result<Value, String> {
        let source = &claims["_claim_sources"][claims["_claim_names"][name].text()];
        let endpoint = source["endpoint"]
            .as_str()
            .filter(|url| url.starts_with("https://"))
            .ok_or("its source has no https:// endpoint")?;
        let mut request = self.client().map_err(|error| error.0)?.get(endpoint).timeout(FETCH_TIMEOUT);
        if let Some(token) = source["access_token"].as_str() {
            request = request.bearer_auth(token);
        }
        let reply = transport::bounded_reply(request, api::limits::BODY_BYTES).await?;
        let fetched = self.claims(String::from_utf8_lossy(&reply).trim()).await;
        let value = fetched.ok_or("its endpoint gave no valid token of --oidc-issuer-url")?.unset(name);
        if value.is_null() { Err(format!("its endpoint's token has no claim {name:?}")) } else { Ok(value) }
    }

    /// The claims of a token that the issuer has signed for us, and that is good now.
    async fn claims(&self, token: &str) -> Option<Value> {
        claimed_issuer(token).filter(|issuer| *issuer == self.issuer)?;
        let header = jsonwebtoken::decode_header(token).ok()?;
        self.options.oidc_signing_algs.iter().find(|name| name.parse() == Ok(header.alg))?;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.issuer]);
        validation.set_audience(self.options.oidc_client_id.as_slice());
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.validate_nbf = true;
        validation.leeway = NOT_BEFORE_LEEWAY_SECONDS;
        // The leeway would lengthen the token's life too.
        validation.reject_tokens_expiring_in_less_than = NOT_BEFORE_LEEWAY_SECONDS - EXPIRY_LEEWAY_SECONDS;
        // None unless one of the keys has signed it.
        let decode = || {
            let keys = self.keys.load();
            let named = keys.iter().filter(|key| header.kid.is_none() || key.common.key_id == header.kid);
            let mut outcomes = named.filter_map(|key| {
                Some(jsonwebtoken::decode::<Value>(token, &DecodingKey::from_jwk(key).ok()?, &validation))
            });
            outcomes.find(|outcome| {
                !outcome.as_ref().is_err_and(|error| {
                    matches!(error.kind(), ErrorKind::InvalidSignature | ErrorKind::InvalidAlgorithm)
                })
            })
        };
        // While one request renews the keys, the others go on with those that are known.
        if let Ok(mut fetches) = self.fetches.try_lock()
            && is_older(fetches.ended, KEY_LIFE)
        {
            self.refresh(&mut fetches).await;
        }
        let outcome = match decode() {
            Some(outcome) => outcome,
            None => {
                self.refresh(&mut *self.fetches.lock().await).await;
                decode()?
            }
        };
        Some(outcome.ok()?.claims)
    }

    fn user(&self, claims: &Value) -> Option<User> {
        let options = &self.options;
        let is_email = options.oidc_username_claim == "email";
        let has_required = options
            .oidc_required_claim
            .iter()
            .filter_map(|pair| pair.split_once('='))
            .all(|(claim, value)| claims[claim] == value);
        let is_verified = !is_email || claims.get("email_verified").is_none_or(Json::is_true);
        let name = claims[&options.oidc_username_claim]
            .as_str()
            .filter(|name| !name.is_empty() && has_required && is_verified)?;
        let prefix = match options.oidc_username_prefix.as_deref() {
            None | Some("") if !is_email => format!("{}#", self.issuer),
            None | Some("-") => String::new(),
            Some(prefix) => prefix.into(),
        };
        let groups = options
            .oidc_groups_claim
            .iter()
            .flat_map(|claim| claims[claim].as_str().into_iter().chain(claims[claim].texts()));
        let groups = groups
            .map(|group| format!("{}{group}", options.oidc_groups_prefix.as_deref().unwrap_or_default()))
            .collect();
        Some(User { name: format!("{prefix}{name}"), groups, ..User::default() }.authenticated())
    }
}
