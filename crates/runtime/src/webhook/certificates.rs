//! A webhook's certificates, and when they are replaced.
//!
//! Each signs itself, and the API server is told to trust the last, the present and the next. So a certificate has been
//! trusted for a whole period when its turn comes, and replicas need not change over at the same moment.

use std::sync::Arc;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use plumb_client::Key;
use plumb_object::ObjectExt;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::{Value, json};

const DAY: i64 = 24;
/// How long one certificate is served.
const PERIOD: SignedDuration = SignedDuration::from_hours(90 * DAY);
const LIFETIME: SignedDuration = SignedDuration::from_hours(365 * DAY);
/// The API server's clock may be behind ours.
const BACKDATING: SignedDuration = SignedDuration::from_hours(DAY);
const ROTATED_AT: &str = "plumbline.dev/rotated-at";
const HOST: &str = "plumbline.dev/host";

/// The content of the Secret.
#[derive(Clone)]
pub(super) struct Certificates {
    host: String,
    /// When `next` was issued.
    rotated_at: Timestamp,
    previous: String,
    current: Identity,
    next: Identity,
}

/// A certificate and its key, in PEM.
#[derive(Clone)]
struct Identity {
    certificate: String,
    key: String,
}

impl Certificates {
    /// What must take the place of `stored`, unless that is still good.
    pub(super) fn renew(stored: Option<&Self>, host: &str, now: Timestamp) -> Result<Option<Self>> {
        let age = |stored: &Self| now.duration_since(stored.rotated_at);
        let usable = |stored: &&Self| stored.host == host && (-BACKDATING..LIFETIME - PERIOD).contains(&age(stored));
        let current = match stored.filter(usable) {
            Some(stored) if age(stored) < PERIOD => return Ok(None),
            Some(stored) => stored.next.clone(),
            None => Identity::issue(host, now)?,
        };
        let previous = stored.map(|stored| stored.current.certificate.clone()).unwrap_or_default();
        Ok(Some(Self { host: host.into(), rotated_at: now, previous, current, next: Identity::issue(host, now)? }))
    }

    /// Reads a Secret. One that is damaged counts as none, and is replaced.
    pub(super) fn read(secret: &Value) -> Option<Self> {
        let text = |key: &str| String::from_utf8(BASE64_STANDARD.decode(secret["data"][key].as_str()?).ok()?).ok();
        let identity = |name: &str| {
            let identity = Identity { certificate: text(&format!("{name}.crt"))?, key: text(&format!("{name}.key"))? };
            identity.server_config().is_ok().then_some(identity)
        };
        Some(Self {
            host: secret.annotation(HOST)?.to_owned(),
            rotated_at: secret.annotation(ROTATED_AT)?.parse().ok()?,
            previous: text("previous.crt").unwrap_or_default(),
            current: identity("tls")?,
            next: identity("next")?,
        })
    }

    pub(super) fn to_secret(&self, key: &Key) -> Value {
        let encode = |text: &str| BASE64_STANDARD.encode(text);
        let annotations = json!({HOST: self.host, ROTATED_AT: format!("{:.0}", self.rotated_at)});
        json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"namespace": key.namespace(), "name": key.name(), "annotations": annotations},
            "data": {
                "previous.crt": encode(&self.previous),
                "tls.crt": encode(&self.current.certificate),
                "tls.key": encode(&self.current.key),
                "next.crt": encode(&self.next.certificate),
                "next.key": encode(&self.next.key),
            },
        })
    }

    /// The `caBundle` of the registration.
    pub(super) fn bundle(&self) -> String {
        BASE64_STANDARD.encode([&*self.previous, &self.current.certificate, &self.next.certificate].concat())
    }

    pub(super) fn server_config(&self) -> Result<Arc<ServerConfig>> {
        self.current.server_config().map(Arc::new)
    }
}

impl Identity {
    fn issue(host: &str, now: Timestamp) -> Result<Self> {
        let midnight = |time: Timestamp| {
            let date = time.to_zoned(TimeZone::UTC).date();
            rcgen::date_time_ymd(date.year().into(), date.month().unsigned_abs(), date.day().unsigned_abs())
        };
        let mut params = CertificateParams::new([host.to_owned()])?;
        params.distinguished_name.push(DnType::CommonName, "plumbline-webhook");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.not_before = midnight(now.checked_sub(BACKDATING)?);
        params.not_after = midnight(now.checked_add(LIFETIME + BACKDATING)?);
        let key = KeyPair::generate()?;
        Ok(Self { certificate: params.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    fn server_config(&self) -> Result<ServerConfig> {
        let certificate = CertificateDer::from_pem_slice(self.certificate.as_bytes())?;
        let key = PrivateKeyDer::from_pem_slice(self.key.as_bytes())?;
        let builder = ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
        let builder = builder.with_safe_default_protocol_versions()?.with_no_client_auth();
        Ok(builder.with_single_cert(vec![certificate], key)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn renewed(stored: Option<&Certificates>, host: &str, day: i64) -> Option<Certificates> {
        let now = Timestamp::from_second(1_800_000_000 + day * 86_400).unwrap();
        let renewed = Certificates::renew(stored, host, now).unwrap()?;
        Certificates::read(&renewed.to_secret(&Key::new(Some("n"), "s")))
    }

    fn trusts(registered: &Certificates, served: &Certificates) -> bool {
        let bundle = String::from_utf8(BASE64_STANDARD.decode(registered.bundle()).unwrap()).unwrap();
        bundle.contains(&served.current.certificate)
    }

    #[test]
    fn a_rotation_works_whether_the_registration_or_a_replica_hears_of_it_first() {
        let old = renewed(None, "a", 0).unwrap();
        assert!(renewed(Some(&old), "a", 89).is_none());
        let new = renewed(Some(&old), "a", 90).unwrap();
        assert_ne!(old.current.certificate, new.current.certificate);
        assert!(trusts(&old, &new) && trusts(&new, &old));
        assert!(!trusts(&renewed(Some(&new), "a", 180).unwrap(), &old));
    }

    #[test]
    fn the_next_certificate_is_passed_over_if_it_would_not_be_valid() {
        let old = renewed(None, "a", 0).unwrap();
        for (host, day) in [("b", 1), ("a", 280), ("a", -2)] {
            assert!(!trusts(&old, &renewed(Some(&old), host, day).unwrap()), "{host} on day {day}");
        }
    }

    #[test]
    fn a_key_that_does_not_fit_counts_as_no_secret() {
        let mut secret = renewed(None, "::1", 0).unwrap().to_secret(&Key::named("s"));
        secret["data"]["tls.key"] = secret["data"]["next.key"].clone();
        assert!(Certificates::read(&secret).is_none());
    }
}
