//! The keys of service account tokens. They are in the store, so that every replica has the same.

use std::collections::HashMap;
use std::sync::atomic::AtomicI64;
use std::sync::{Arc, OnceLock};

use api::request::User;
use api::{Json, Result, Status};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use model::Storage;
use parking_lot::Mutex;
use ring::rand::SystemRandom;
use ring::signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ALGORITHM, EcdsaKeyPair, KeyPair};
use serde_json::{Value, json};
use store::Revision;
use store::cache::Collection;
use transport::RotationStep;

const RECORDS: &str = "keys";
const NAME: &str = "service-account";
/// The record's fields. During a rotation it has both, and the next one signs.
const CURRENT: &str = "pkcs8";
const NEXT: &str = "next";
/// Tokens whose signatures have been checked. Expiry and the account are still checked on every use.
const REMEMBERED_TOKENS: usize = 4096;

struct Key {
    private: EncodingKey,
    /// The uncompressed point: a 4, then x, then y.
    public: Vec<u8>,
}

impl Key {
    fn generate() -> Result<String> {
        let der = EcdsaKeyPair::generate_pkcs8(&ALGORITHM, &SystemRandom::new()).map_err(Status::internal)?;
        Ok(BASE64_STANDARD.encode(der))
    }

    fn read(text: &str) -> Result<Self> {
        let der = BASE64_STANDARD.decode(text).map_err(Status::internal)?;
        let pair = EcdsaKeyPair::from_pkcs8(&ALGORITHM, &der, &SystemRandom::new()).map_err(Status::internal)?;
        Ok(Self { private: EncodingKey::from_ec_der(&der), public: pair.public_key().as_ref().into() })
    }

    fn id(&self) -> String {
        api::sha256(&self.public)
    }
}

/// A token whose signature is good, and what has been worked out from it.
#[derive(Default)]
pub(super) struct Token {
    pub claims: Value,
    pub user: OnceLock<Arc<User>>,
    /// The revisions at which its account, and the object that it is bound to, were last seen to be in order.
    pub account_seen: AtomicI64,
    pub bound_seen: AtomicI64,
}

/// One revision of the record.
struct KeyRing {
    revision: Revision,
    signing: Key,
    outgoing: Option<Key>,
    verified: Mutex<HashMap<String, Arc<Token>>>,
}

impl KeyRing {
    fn read(record: &Value, revision: Revision) -> Result<Arc<Self>> {
        let current = Key::read(record[CURRENT].text())?;
        let (signing, outgoing) = match record[NEXT].as_str() {
            Some(next) => (Key::read(next)?, Some(current)),
            None => (current, None),
        };
        Ok(Arc::new(Self { revision, signing, outgoing, verified: Mutex::default() }))
    }

    fn all(&self) -> impl Iterator<Item = &Key> {
        std::iter::once(&self.signing).chain(&self.outgoing)
    }
}

pub struct TokenKeys {
    records: Arc<Collection>,
    ring: Mutex<Arc<KeyRing>>,
}

impl TokenKeys {
    pub(super) async fn open(storage: &Storage) -> Result<Self> {
        let fresh = Key::generate()?;
        let record = storage.edit_record(RECORDS, NAME, |record| record.set_default(CURRENT, fresh.as_str())).await?;
        Ok(Self { records: storage.records(RECORDS), ring: KeyRing::read(&record, 0)?.into() })
    }

    /// A step that has been taken changes nothing.
    pub async fn rotate(&self, storage: &Storage, step: RotationStep) -> Result<()> {
        let fresh = Key::generate()?;
        let edit = |record: &mut Value| match (step, record.unset(NEXT)) {
            (RotationStep::Start, Value::Null) => record.set(NEXT, fresh.as_str()),
            (RotationStep::Start, next) => record.set(NEXT, next),
            (RotationStep::Finish, Value::Null) => {}
            (RotationStep::Finish, next) => record.set(CURRENT, next),
        };
        storage.edit_record(RECORDS, NAME, edit).await.map(drop)
    }

    pub fn is_rotating(&self) -> bool {
        self.ring().outgoing.is_some()
    }

    /// While the record cannot be read, as when its encryption key has yet to arrive, the last keys stay.
    fn ring(&self) -> Arc<KeyRing> {
        let mut ring = self.ring.lock();
        let changed = self.records.get(NAME).filter(|stored| stored.revision != ring.revision);
        if let Some(Ok(fresh)) = changed.map(|stored| KeyRing::read(&stored.value(), stored.revision)) {
            *ring = fresh;
        }
        ring.clone()
    }

    pub(super) fn sign(&self, claims: &Value) -> Result<String> {
        let key = &self.ring().signing;
        let header = Header { kid: Some(key.id()), ..Header::new(Algorithm::ES256) };
        jsonwebtoken::encode(&header, claims, &key.private).map_err(Status::internal)
    }

    pub(super) fn verify(&self, token: &str, issuer: &str) -> Option<Arc<Token>> {
        let ring = self.ring();
        let hash = api::sha256(token.as_bytes());
        if let Some(known) = ring.verified.lock().get(&hash) {
            return Some(known.clone());
        }
        let mut validation = Validation::new(Algorithm::ES256);
        validation.set_issuer(&[issuer]);
        validation.validate_aud = false;
        let decode = |key: &Key| jsonwebtoken::decode(token, &DecodingKey::from_ec_der(&key.public), &validation).ok();
        let token = Arc::new(Token { claims: ring.all().find_map(decode)?.claims, ..Token::default() });
        let mut verified = ring.verified.lock();
        if verified.len() >= REMEMBERED_TOKENS {
            verified.clear();
        }
        verified.insert(hash, token.clone());
        Some(token)
    }

    /// The public keys, as a JSON Web Key Set.
    pub fn key_set(&self) -> Value {
        let describe = |key: &Key| {
            let [x, y] = [&key.public[1..33], &key.public[33..]].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
            json!({ "use": "sig", "kty": "EC", "kid": key.id(), "crv": "P-256", "alg": "ES256", "x": x, "y": y })
        };
        json!({ "keys": self.ring().all().map(describe).collect::<Value>() })
    }
}
