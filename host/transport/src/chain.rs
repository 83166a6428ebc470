//! Where Go's rules for certificates differ from webpki's.
//!
//! webpki lets any trusted certificate issue others, and Go only a current CA. Go takes two kinds of leaf that plain
//! `openssl` commands make, and webpki refuses: version 1, and `CA:TRUE`. We take those only if they are trusted
//! themselves, or come straight from a trusted CA, so there is no path to build.

use rustls::RootCertStore;
use rustls::pki_types::{CertificateDer, SubjectPublicKeyInfoDer};
use x509_parser::extensions::{ExtendedKeyUsage, ParsedExtension};
use x509_parser::prelude::{X509Certificate, X509Version, parse_x509_certificate};

use crate::provider::provider;

#[derive(Clone, Copy)]
pub enum Purpose {
    Client,
    Server,
}

/// Those of the trusted certificates that may issue others at this moment.
pub fn anchors(trusted: &[CertificateDer<'_>], purpose: Purpose) -> RootCertStore {
    let mut anchors = RootCertStore::empty();
    let is_issuer =
        |der: &&CertificateDer<'_>| parse_x509_certificate(der).is_ok_and(|(_, ca)| may_issue(&ca, purpose));
    anchors.add_parsable_certificates(trusted.iter().filter(is_issuer).cloned());
    anchors
}

/// Whether `trusted` vouches for `leaf` at this moment in a way that webpki would not see. Its names are not checked.
pub fn is_trusted_directly(leaf: &CertificateDer<'_>, trusted: &[CertificateDer<'_>], purpose: Purpose) -> bool {
    let Ok((_, parsed)) = parse_x509_certificate(leaf) else { return false };
    let is_issuer = |der: &CertificateDer<'_>| {
        parse_x509_certificate(der)
            .is_ok_and(|(_, ca)| may_issue(&ca, purpose) && is_unconstrained(&ca) && has_signed(&ca, &parsed))
    };
    is_usable(&parsed, purpose)
        && is_unconstrained(&parsed)
        && (trusted.contains(leaf) || (is_ca_or_version_1(&parsed) && trusted.iter().any(is_issuer)))
}

fn is_ca_or_version_1(certificate: &X509Certificate<'_>) -> bool {
    certificate.is_ca() || certificate.version() == X509Version::V1
}

/// Whether it is current, and allows the purpose.
fn is_usable(certificate: &X509Certificate<'_>, purpose: Purpose) -> bool {
    let allows = |usage: &ExtendedKeyUsage<'_>| match purpose {
        Purpose::Client => usage.any || usage.client_auth,
        Purpose::Server => usage.any || usage.server_auth,
    };
    certificate.validity().is_valid()
        && certificate.extended_key_usage().is_ok_and(|usage| usage.is_none_or(|usage| allows(usage.value)))
}

fn may_issue(ca: &X509Certificate<'_>, purpose: Purpose) -> bool {
    is_usable(ca, purpose)
        && is_ca_or_version_1(ca)
        && ca.key_usage().is_ok_and(|usage| usage.is_none_or(|usage| usage.value.key_cert_sign()))
}

/// Whether it has no constraint that this module would fail to enforce.
fn is_unconstrained(certificate: &X509Certificate<'_>) -> bool {
    certificate.extensions().iter().all(|extension| match extension.parsed_extension() {
        ParsedExtension::NameConstraints(_) | ParsedExtension::ParseError { .. } => false,
        ParsedExtension::BasicConstraints(_)
        | ParsedExtension::ExtendedKeyUsage(_)
        | ParsedExtension::KeyUsage(_)
        | ParsedExtension::SubjectAlternativeName(_) => true,
        _ => !extension.critical,
    })
}

fn has_signed(ca: &X509Certificate<'_>, leaf: &X509Certificate<'_>) -> bool {
    let key = SubjectPublicKeyInfoDer::from(ca.public_key().raw);
    let verifies = |key: webpki::RawPublicKeyEntity<'_>| {
        // SHA-1 is not among these.
        provider().signature_verification_algorithms.all.iter().any(|algorithm| {
            key.verify_signature(*algorithm, leaf.tbs_certificate.as_ref(), &leaf.signature_value.data).is_ok()
        })
    };
    leaf.signature_algorithm == leaf.tbs_certificate.signature
        && leaf.issuer().as_raw() == ca.subject().as_raw()
        && webpki::RawPublicKeyEntity::try_from(&key).is_ok_and(verifies)
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair};

    use super::*;

    type Edit = fn(&mut CertificateParams);

    #[test]
    fn a_certificate_vouches_only_within_what_it_and_its_issuer_allow() {
        let as_it_is: Edit = |_| {};
        let expired: Edit = |own| own.not_after = rcgen::date_time_ymd(2001, 1, 1);
        let for_servers: Edit = |own| own.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let not_a_ca: Edit = |own| own.is_ca = IsCa::ExplicitNoCa;
        let cannot_sign: Edit = |own| own.key_usages = vec![rcgen::KeyUsagePurpose::DigitalSignature];
        let constrained: Edit = |own| {
            let permitted_subtrees = vec![rcgen::GeneralSubtree::DnsName("example.com".into())];
            own.name_constraints = Some(rcgen::NameConstraints { permitted_subtrees, excluded_subtrees: Vec::new() });
        };
        let unknown_critical: Edit = |own| {
            own.custom_extensions = vec![rcgen::CustomExtension::from_oid_content(&[1, 2, 3, 4], vec![5, 0])];
            own.custom_extensions[0].set_criticality(true);
        };
        let accepts = |edit_ca: Edit, edit_leaf: Edit, is_forged: bool| {
            let [ca, leaf] = [edit_ca, edit_leaf].map(|edit| {
                let mut own = CertificateParams::default();
                own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
                edit(&mut own);
                own
            });
            let [ca_key, leaf_key] = [(); 2].map(|()| KeyPair::generate().unwrap());
            let trusted = [ca.self_signed(&ca_key).unwrap().der().clone()];
            let issuer = Issuer::new(ca, if is_forged { &leaf_key } else { &ca_key });
            is_trusted_directly(leaf.signed_by(&leaf_key, &issuer).unwrap().der(), &trusted, Purpose::Client)
        };
        assert!(accepts(as_it_is, as_it_is, false));
        assert!(!accepts(as_it_is, as_it_is, true));
        for (index, edit) in [expired, for_servers, not_a_ca, constrained, unknown_critical].into_iter().enumerate() {
            assert!(!accepts(edit, as_it_is, false), "CA {index}");
            assert!(!accepts(as_it_is, edit, false), "leaf {index}");
        }
        assert!(!accepts(cannot_sign, as_it_is, false));

        let is_anchor = |edit: Edit| {
            let mut own = CertificateParams::default();
            own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
            edit(&mut own);
            !anchors(&[own.self_signed(&KeyPair::generate().unwrap()).unwrap().der().clone()], Purpose::Client)
                .is_empty()
        };
        assert_eq!([as_it_is, constrained].map(is_anchor), [true; 2]);
        assert_eq!([expired, for_servers, not_a_ca, cannot_sign].map(is_anchor), [false; 4]);
    }
}
