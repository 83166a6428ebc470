//! Keyless signatures, from a small Sigstore of the test's own: a CA, a certificate log and a signature log.

use api::Json;
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertificateParams, CustomExtension, Issuer, KeyPair, PublicKeyData, SigningKey};
use serde_json::json;
use sigstore_verify::crypto::sha256;
use x509_cert::der::asn1::{OctetStringRef, Utf8StringRef};
use x509_cert::der::{Decode, Encode};

use super::super::*;

const ISSUER: &str = "https://issuer.example.com";
/// When everything was signed. The certificate has long expired, as they do within minutes.
const THEN: u64 = 1_700_000_000;

fn base64(bytes: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(bytes)
}

fn key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

fn id(key: &KeyPair) -> Vec<u8> {
    sha256(&key.subject_public_key_info()).as_bytes().into()
}

/// As TLS writes it: after its length, in this many bytes.
fn counted(width: usize, bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u64).to_be_bytes()[8 - width..], bytes].concat()
}

struct Sigstore {
    ca: Issuer<'static, KeyPair>,
    certificate_log: KeyPair,
    signature_log: KeyPair,
    root: String,
}

impl Sigstore {
    fn new() -> Self {
        let (ca_key, certificate_log, signature_log) = (key(), key(), key());
        let mut ca = CertificateParams::default();
        ca.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        let since = json!({ "start": "2020-01-01T00:00:00Z" });
        let log = |key: &KeyPair| {
            let public = json!({ "rawBytes": base64(key.subject_public_key_info()), "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": since });
            json!([{ "baseUrl": "https://log.example.com", "hashAlgorithm": "SHA2_256", "publicKey": public, "logId": { "keyId": base64(id(key)) } }])
        };
        let chain = json!({ "certificates": [{ "rawBytes": base64(ca.self_signed(&ca_key).unwrap().der()) }] });
        let mut root: Value = serde_json::from_str(EMPTY_ROOT).unwrap();
        root.set(
            "certificateAuthorities",
            json!([{ "subject": {}, "uri": "https://ca.example.com", "certChain": chain, "validFor": since }]),
        );
        root.set("ctlogs", log(&certificate_log));
        root.set("tlogs", log(&signature_log));
        Self { ca: Issuer::new(ca, ca_key), certificate_log, signature_log, root: root.to_string() }
    }

    fn certify(&self, key: &KeyPair, email: &str) -> rcgen::Certificate {
        let mut leaf = CertificateParams::default();
        let at = |seconds| (std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds)).into();
        (leaf.not_before, leaf.not_after) = (at(THEN - 1), at(THEN + 600));
        leaf.subject_alt_names = vec![rcgen::SanType::Rfc822Name(email.try_into().unwrap())];
        leaf.key_usages = vec![rcgen::KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::CodeSigning];
        let issuer = Utf8StringRef::new(ISSUER).unwrap().to_der().unwrap();
        leaf.custom_extensions = vec![CustomExtension::from_oid_content(&[1, 3, 6, 1, 4, 1, 57264, 1, 8], issuer)];
        // The log's promise, as in RFC 6962, is about the certificate as it is without that promise.
        let bare = x509_cert::Certificate::from_der(leaf.signed_by(key, &self.ca).unwrap().der()).unwrap();
        let time = (THEN * 1000).to_be_bytes();
        let entry = [
            &[0, 0][..],
            &time,
            &[0, 1],
            &id(self.ca.key()),
            &counted(3, &bare.tbs_certificate.to_der().unwrap()),
            &[0, 0],
        ]
        .concat();
        let signature = counted(2, &self.certificate_log.sign(&entry).unwrap());
        let promise = [&[0][..], &id(&self.certificate_log), &time, &[0, 0, 4, 3], &signature].concat();
        let promises = OctetStringRef::new(&counted(2, &counted(2, &promise))).unwrap().to_der().unwrap();
        leaf.custom_extensions.push(CustomExtension::from_oid_content(&[1, 3, 6, 1, 4, 1, 11129, 2, 4, 2], promises));
        leaf.signed_by(key, &self.ca).unwrap()
    }

    /// The only entry of a log.
    fn log(&self, body: &str) -> Value {
        let log = &self.signature_log;
        let promise = json!({ "body": base64(body), "integratedTime": THEN, "logID": api::sha256(&log.subject_public_key_info()), "logIndex": 0 });
        let root_hash = base64(sha256(&[&[0], body.as_bytes()].concat()).as_bytes());
        let note = format!("log.example.com - 1\n1\n{root_hash}\n");
        let checkpoint = format!(
            "{note}\n\u{2014} log.example.com {}\n",
            base64([&id(log)[..4], &log.sign(note.as_bytes()).unwrap()].concat())
        );
        json!({
            "logIndex": "0", "logId": { "keyId": base64(id(log)) }, "kindVersion": { "kind": "hashedrekord", "version": "0.0.1" },
            "integratedTime": THEN.to_string(), "canonicalizedBody": base64(body),
            "inclusionPromise": { "signedEntryTimestamp": base64(log.sign(promise.to_string().as_bytes()).unwrap()) },
            "inclusionProof": { "logIndex": "0", "rootHash": root_hash, "treeSize": "1", "hashes": [], "checkpoint": { "envelope": checkpoint } },
        })
    }

    fn sign(&self, component: &[u8], email: &str) -> Signature {
        let key = key();
        let (certificate, signature) = (self.certify(&key, email), base64(key.sign(component).unwrap()));
        let spec = json!({
            "data": { "hash": { "algorithm": "sha256", "value": api::sha256(component) } },
            "signature": { "content": signature, "publicKey": { "content": base64(certificate.pem()) } },
        });
        let entry = self.log(&json!({ "apiVersion": "0.0.1", "kind": "hashedrekord", "spec": spec }).to_string());
        let bundle = json!({
            "mediaType": crate::BUNDLE_TYPE,
            "verificationMaterial": { "certificate": { "rawBytes": base64(certificate.der()) }, "tlogEntries": [entry] },
            "messageSignature": { "messageDigest": { "algorithm": "SHA2_256", "digest": base64(sha256(component).as_bytes()) }, "signature": signature },
        });
        Signature { bundle, manifests: Vec::new() }
    }
}

#[test]
fn an_identity_counts_only_with_its_issuer_its_root_and_its_place_in_the_log() {
    let sigstore = Sigstore::new();
    let verdict = |identity: Value, component: &[u8], signature: &Signature| {
        let policy = json!({ "trustedRoot": "root", "identities": [identity] }).to_string();
        let trust = Trust::parse(policy.as_bytes(), Some((Path::new("root"), sigstore.root.as_bytes()))).unwrap();
        trust.signer(&api::plugin::digest(component), std::slice::from_ref(signature))
    };
    let team = || json!({ "issuer": ISSUER, "subjectRegExp": r".*@example\.com" });
    let good = sigstore.sign(b"a", "ann@example.com");
    for identity in [team(), json!({ "issuer": ISSUER, "subject": "ann@example.com" })] {
        assert_eq!(verdict(identity, b"a", &good), Ok(format!("ann@example.com ({ISSUER})")));
    }
    let mut unlogged = good.clone();
    unlogged.bundle["verificationMaterial"]["tlogEntries"] = json!([]);
    for (identity, component, signature, cause) in [
        (team(), b"b", &good, "changed after it was signed"),
        (json!({ "issuer": "https://other.example.com", "subject": "ann@example.com" }), b"a", &good, "who is not in"),
        (team(), b"a", &sigstore.sign(b"a", "ann@example.com.test"), "who is not in"),
        (team(), b"a", &Sigstore::new().sign(b"a", "ann@example.com"), "does not verify"),
        (team(), b"a", &unlogged, "does not verify"),
    ] {
        let refusal = verdict(identity, component, signature).unwrap_err();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
