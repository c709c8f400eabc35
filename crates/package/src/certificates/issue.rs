//! Makes certificates, and decides when one has to be replaced.

use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, DnValue, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose, PKCS_RSA_SHA256, RsaKeySize,
};
use x509_parser::der_parser::parse_der;
use x509_parser::pem::{Pem, parse_x509_pem};
use x509_parser::prelude::{GeneralName, X509Certificate};

pub(crate) const AUTHORITY_LIFETIME: Duration = Duration::from_secs(87_600 * 3600);
/// Other machines' clocks may be behind ours.
const BACKDATING: Duration = Duration::from_secs(300);
/// The common name of the authority, whether Crossplane made it or we did.
const AUTHORITY_NAME: &str = "Crossplane";

/// A certificate and its key, in PEM.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct CertifiedKey {
    pub(super) certificate: String,
    pub(super) key: String,
}

/// What a certificate is for.
#[derive(Clone, Debug)]
pub(crate) enum Purpose {
    /// Serving under these names.
    Server(Vec<String>),
    /// Calling, under a name that nobody checks.
    Client(String),
}

/// What to do about a stored certificate.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Review {
    /// Someone else's authority has issued it, and it is theirs to renew.
    Foreign,
    GoodUntil(Timestamp),
    Replace,
}

/// The authority that must take the place of `stored`, unless that is still good.
///
/// A renewed one keeps its key and name, so either version vouches for what the other has issued.
pub(super) fn renew_authority(stored: Option<&CertifiedKey>, now: Timestamp) -> Result<Option<CertifiedKey>> {
    let key = match stored {
        None => pkcs1(&KeyPair::generate_rsa_for(&PKCS_RSA_SHA256, RsaKeySize::_2048)?)?,
        Some(stored) => {
            let pem = read(&stored.certificate)?;
            let certificate = pem.parse_x509()?;
            if now < renewal_time(&certificate) || !is_ours(&certificate) {
                return Ok(None);
            }
            stored.key.clone()
        }
    };
    let mut params = params(vec!["crossplane-root-ca".into()], now, AUTHORITY_LIFETIME)?;
    params.distinguished_name = authority_name()?;
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    Ok(Some(CertifiedKey { certificate: params.self_signed(&KeyPair::from_pem(&key)?)?.pem(), key }))
}

/// When the authority is due for renewal. One that someone else has made is never renewed.
pub(super) fn authority_renewal(authority: &CertifiedKey) -> Option<Timestamp> {
    let pem = read(&authority.certificate).ok()?;
    pem.parse_x509().ok().filter(is_ours).map(|certificate| renewal_time(&certificate))
}

/// Decides whether a stored certificate can stay. `trusts` is the `ca.crt` that is stored beside it.
pub(super) fn review(
    stored: &CertifiedKey,
    trusts: &str,
    authority: &CertifiedKey,
    purpose: &Purpose,
    now: Timestamp,
) -> Review {
    let (Ok(pem), Ok(authority_pem)) = (read(&stored.certificate), read(&authority.certificate)) else {
        return Review::Replace;
    };
    let (Ok(certificate), Ok(issuer)) = (pem.parse_x509(), authority_pem.parse_x509()) else { return Review::Replace };
    let is_issued = certificate.verify_signature(Some(issuer.public_key())).is_ok();
    if !is_issued && !is_ours(&certificate) {
        return Review::Foreign;
    }
    let has_names = match purpose {
        Purpose::Server(names) => names.iter().all(|name| has_name(&certificate, name)),
        Purpose::Client(_) => true,
    };
    let is_whole = !stored.key.is_empty() && trusts.contains(authority.certificate.trim());
    let until = renewal_time(&certificate);
    if is_issued && has_names && is_whole && now < until { Review::GoodUntil(until) } else { Review::Replace }
}

pub(super) fn issue(
    authority: &CertifiedKey,
    purpose: &Purpose,
    now: Timestamp,
    lifetime: Duration,
) -> Result<CertifiedKey> {
    let (names, usage) = match purpose {
        Purpose::Server(names) => (names.clone(), ExtendedKeyUsagePurpose::ServerAuth),
        Purpose::Client(name) => (vec![name.clone()], ExtendedKeyUsagePurpose::ClientAuth),
    };
    let mut params = params(names, now, lifetime)?;
    params.distinguished_name.push(DnType::CommonName, "plumbline-package");
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![usage];
    let issuer = Issuer::from_ca_cert_pem(&authority.certificate, KeyPair::from_pem(&authority.key)?)?;
    let key = KeyPair::generate()?;
    Ok(CertifiedKey { certificate: params.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
}

fn params(names: Vec<String>, now: Timestamp, lifetime: Duration) -> Result<CertificateParams> {
    let now = rcgen::date_time_ymd(1970, 1, 1) + Duration::from_secs(now.as_second().try_into()?);
    let mut params = CertificateParams::new(names)?;
    params.not_before = now - BACKDATING;
    params.not_after = now + lifetime;
    Ok(params)
}

/// Byte for byte the name that Crossplane gives its authority, so that one of those can be renewed.
fn authority_name() -> Result<DistinguishedName> {
    let mut name = DistinguishedName::new();
    for (part, value) in [
        (DnType::CountryName, "Earth"),
        (DnType::StateOrProvinceName, "Earth"),
        (DnType::LocalityName, "Earth"),
        (DnType::OrganizationName, AUTHORITY_NAME),
        (DnType::CommonName, AUTHORITY_NAME),
    ] {
        name.push(part, DnValue::PrintableString(value.try_into()?));
    }
    Ok(name)
}

/// A key in PKCS #1, the only form in which Crossplane reads the authority's. It is the third field of PKCS #8.
fn pkcs1(key: &KeyPair) -> Result<String> {
    let (_, envelope) = parse_der(key.serialized_der())?;
    let encoded = BASE64_STANDARD.encode(envelope.as_sequence()?.get(2).context("the key is not PKCS #8")?.as_slice()?);
    let lines: Vec<_> = encoded.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
    Ok(format!("-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY-----\n", lines.join("\n")))
}

fn read(certificate: &str) -> Result<Pem> {
    Ok(parse_x509_pem(certificate.as_bytes()).ok().context("tls.crt is not a certificate in PEM")?.1)
}

fn is_ours(certificate: &X509Certificate<'_>) -> bool {
    certificate.issuer().iter_common_name().any(|name| name.as_str().is_ok_and(|name| name == AUTHORITY_NAME))
}

fn has_name(certificate: &X509Certificate<'_>, name: &str) -> bool {
    let names = certificate.subject_alternative_name().ok().flatten();
    names.is_some_and(|names| names.value.general_names.contains(&GeneralName::DNSName(name)))
}

/// When two thirds of a certificate's life are over.
fn renewal_time(certificate: &X509Certificate<'_>) -> Timestamp {
    let (start, end) = (certificate.validity().not_before.timestamp(), certificate.validity().not_after.timestamp());
    Timestamp::from_second(end - (end - start) / 3).unwrap_or(Timestamp::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(86_400);

    fn day(number: u32) -> Timestamp {
        Timestamp::from_second(1_800_000_000).unwrap() + DAY * number
    }

    #[test]
    fn a_certificate_is_kept_until_it_is_old_misnamed_or_orphaned() {
        let authority = renew_authority(None, day(0)).unwrap().unwrap();
        let server = |name: &str| Purpose::Server(vec![name.into()]);
        let leaf = issue(&authority, &server("a"), day(0), DAY * 90).unwrap();
        let is_kept = |by: &CertifiedKey, name, on| {
            matches!(review(&leaf, &by.certificate, by, &server(name), day(on)), Review::GoodUntil(_))
        };
        assert!(is_kept(&authority, "a", 59) && !is_kept(&authority, "a", 60) && !is_kept(&authority, "b", 1));
        assert!(!is_kept(&renew_authority(None, day(0)).unwrap().unwrap(), "a", 1));

        assert!(renew_authority(Some(&authority), day(2400)).unwrap().is_none());
        let renewed = renew_authority(Some(&authority), day(2500)).unwrap().unwrap();
        assert!(is_kept(&renewed, "a", 1), "the renewed authority vouches for what the old one issued");
        assert_eq!(review(&leaf, &authority.certificate, &renewed, &server("a"), day(1)), Review::Replace);

        let theirs = rcgen::generate_simple_self_signed(["b".to_owned()]).unwrap();
        let theirs = CertifiedKey { certificate: theirs.cert.pem(), key: theirs.signing_key.serialize_pem() };
        assert_eq!(review(&theirs, "", &authority, &server("a"), day(1)), Review::Foreign);
    }
}
