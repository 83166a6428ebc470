mod keyless;

use api::Json;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;

use super::*;
use crate::SigningKey;
use crate::artifact::{Artifact, descriptor};

/// A private key, and its public key in PEM.
fn key() -> (SigningKey, String) {
    let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
    (SigningKey::parse(pair.serialize_pem().as_bytes(), || panic!()).unwrap(), pair.public_key_pem())
}

fn verdict(trust: &str, component: &[u8], bundle: &Value, manifests: &[&str]) -> Result<String, String> {
    let manifests = manifests.iter().map(|text| (*text).into()).collect();
    let signature = Signature { bundle: bundle.clone(), manifests };
    Trust::parse(trust.as_bytes(), None).unwrap().signer(&api::plugin::digest(component), &[signature])
}

#[test]
fn a_signature_counts_for_its_own_component_and_a_listed_key() {
    let ((ours, public), (_, other)) = (key(), key());
    let bundle = ours.sign(b"a").unwrap();
    let signer = format!("key {}", ours.fingerprint().unwrap());
    let as_saved = format!("\r\n# Ours\r\n{other}\n  {}", public.replace('\n', " \r\n  "));
    assert_eq!(verdict(&as_saved, b"a", &bundle, &[]), Ok(signer));
    assert_eq!(verdict(&public, b"b", &bundle, &[]), Err(OTHER_CONTENT.into()));
    assert!(verdict(&other, b"a", &bundle, &[]).unwrap_err().contains("not signed by any key"));
    let policy = json!({ "keys": [{ "name": "release", "pem": public }] }).to_string();
    assert!(verdict(&policy, b"a", &bundle, &[]).unwrap().starts_with("key release sha256:"));
}

#[test]
fn a_signed_manifest_or_index_stands_only_for_the_component_that_it_leads_to() {
    let (ours, public) = key();
    let [manifest, other] = [b"a", b"b"].map(|component| Artifact::of(component).manifest);
    let index = json!({ "manifests": [descriptor("", manifest.as_bytes())] }).to_string();
    let [of_manifest, of_index] = [&manifest, &index].map(|text| ours.sign(text.as_bytes()).unwrap());
    verdict(&public, b"a", &of_manifest, &[&manifest]).unwrap();
    verdict(&public, b"a", &of_index, &[&index, &manifest]).unwrap();
    for (bundle, chain) in
        [(&of_manifest, &[&*manifest][..]), (&of_manifest, &[&other]), (&of_index, &[&index, &other])]
    {
        assert_eq!(verdict(&public, b"b", bundle, chain), Err(OTHER_CONTENT.into()));
    }
}

#[test]
fn an_attestation_and_a_rewritten_statement_are_no_signatures() {
    let (ours, public) = key();
    let rewritten = |from: &str, to: &str| {
        let mut bundle = ours.sign(b"a").unwrap();
        let payload = BASE64_STANDARD.decode(bundle["dsseEnvelope"]["payload"].text()).unwrap();
        let payload = String::from_utf8(payload).unwrap().replace(from, to);
        bundle["dsseEnvelope"]["payload"] = BASE64_STANDARD.encode(payload).into();
        bundle
    };
    assert!(verdict(&public, b"a", &rewritten("sign/v1", "vuln/v1"), &[]).unwrap_err().contains("attestation"));
    let forged = rewritten(&api::sha256(b"a"), &api::sha256(b"b"));
    assert!(verdict(&public, b"b", &forged, &[]).unwrap_err().contains("not signed by any key"));
}

#[test]
fn a_trust_file_that_could_mislead_is_refused() {
    let private = rcgen::KeyPair::generate().unwrap().serialize_pem();
    for (text, cause) in [
        ("", "BEGIN PUBLIC KEY"),
        (private.as_str(), "only public keys"),
        ("keys: []", "no keys and no identities"),
        ("identities: [{issuer: a, subject: b}]", "need a trustedRoot"),
        ("identities: [{issuer: a, subjects: b}]", "subjects"),
    ] {
        let problem = Trust::parse(text.as_bytes(), None).err().unwrap();
        assert!(problem.contains(cause), "{problem}");
    }
    let read = |pattern: &str| {
        NamedIdentity { issuer: String::new(), subject: None, subject_reg_exp: Some(pattern.into()) }.read()
    };
    assert!(!read("a|b").unwrap().1.is_match("ab"));
    assert!(read("a)|(b").is_err());
}
