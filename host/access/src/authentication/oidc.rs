//! OpenID Connect ID tokens.

use std::time::{Duration, Instant};

use api::Json;
use api::request::User;
use arc_swap::ArcSwap;
use config::{OidcOptions, SetupError};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{DecodingKey, Validation};
use model::Outage;
use serde_json::Value;
use transport::ClientTls;

/// A token with an unknown key has the keys fetched again, but no more often than this.
const REFETCH_INTERVAL: Duration = Duration::from_secs(1);
/// A key that the issuer has withdrawn stops working within this.
const KEY_LIFE: Duration = Duration::from_secs(600);
const FETCH_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Oidc {
    options: OidcOptions,
    issuer: String,
    keys: ArcSwap<Vec<Jwk>>,
    fetched: parking_lot::Mutex<Option<Instant>>,
    fetching: tokio::sync::Mutex<()>,
    outage: Outage,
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
            fetched: None.into(),
            fetching: ().into(),
            outage,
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

    async fn refresh(&self, older_than: Duration) {
        let is_due = || self.fetched.lock().is_none_or(|fetched| fetched.elapsed() > older_than);
        if is_due() {
            let _guard = self.fetching.lock().await;
            if is_due() {
                self.outage.note(&self.fetch().await);
                *self.fetched.lock() = Some(Instant::now());
            }
        }
    }

    pub async fn verify(&self, token: &str) -> Option<User> {
        let header = jsonwebtoken::decode_header(token).ok()?;
        self.options.oidc_signing_algs.iter().find(|name| name.parse() == Ok(header.alg))?;
        let is_named = |key: &Jwk| header.kid.is_none() || key.common.key_id == header.kid;
        let is_known = self.keys.load().iter().any(is_named);
        self.refresh(if is_known { KEY_LIFE } else { REFETCH_INTERVAL }).await;
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.issuer]);
        validation.set_audience(self.options.oidc_client_id.as_slice());
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.validate_nbf = true;
        validation.leeway = 5;
        let keys = self.keys.load();
        let mut candidates = keys.iter().filter(|key| is_named(key)).filter_map(|key| DecodingKey::from_jwk(key).ok());
        self.user(&candidates.find_map(|key| jsonwebtoken::decode::<Value>(token, &key, &validation).ok())?.claims)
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
