//! Certificates and keys. They are valid from 1975 to 4096, so neither age nor a wrong clock locks a user out.

use std::fs;
use std::path::{Path, PathBuf};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};

use crate::User;
use crate::error::{IoContext, Result};
use crate::folder::{create_private, start_staging, write_private};

/// A certificate authority whose key lives only in memory: once it is dropped, nobody can issue more.
#[derive(Debug)]
pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    certificate: String,
}

impl Authority {
    /// Makes a new authority.
    pub fn new(name: &str) -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name = subject(name, None);
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let key = KeyPair::generate()?;
        let certificate = params.self_signed(&key)?.pem();
        Ok(Self { issuer: Issuer::new(params, key), certificate })
    }

    /// Writes into `folder` an identity that serves as client, and as server on loopback.
    /// A name with a dot in it is a host name of the server too.
    pub fn issue(&self, name: &str, group: Option<&str>, folder: &Path) -> Result<Credentials> {
        let mut hosts = vec!["localhost".to_owned(), "127.0.0.1".to_owned()];
        if name.contains('.') {
            hosts.push(name.to_owned());
        }
        let mut params = CertificateParams::new(hosts)?;
        params.distinguished_name = subject(name, group);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;

        let credentials = Credentials(folder.to_owned());
        create_private(folder)?;
        write_private(&credentials.authority(), &self.certificate)?;
        write_private(&credentials.certificate(), &params.signed_by(&key, &self.issuer)?.pem())?;
        write_private(&credentials.key(), &key.serialize_pem())?;
        Ok(credentials)
    }
}

fn subject(name: &str, group: Option<&str>) -> DistinguishedName {
    let mut subject = DistinguishedName::new();
    subject.push(DnType::CommonName, name);
    if let Some(group) = group {
        subject.push(DnType::OrganizationName, group);
    }
    subject
}

/// One identity: a folder of PEM files, laid out like a mounted TLS Secret.
#[derive(Clone, Debug)]
pub struct Credentials(PathBuf);

impl Credentials {
    /// The identity in a folder that something else has filled.
    pub fn at(folder: PathBuf) -> Self {
        Self(folder)
    }

    /// The folder.
    pub fn folder(&self) -> &Path {
        &self.0
    }

    /// The certificate of the authority, which also signed every peer.
    pub fn authority(&self) -> PathBuf {
        self.0.join("ca.crt")
    }

    /// The identity's certificate.
    pub fn certificate(&self) -> PathBuf {
        self.0.join("tls.crt")
    }

    /// The identity's private key.
    pub fn key(&self) -> PathBuf {
        self.0.join("tls.key")
    }
}

/// All the keys of one cluster.
#[derive(Debug)]
pub(crate) struct Pki(PathBuf);

impl Pki {
    /// Makes the keys on the first start. Later starts keep them, so kubeconfigs and tokens stay valid.
    pub(crate) fn ensure(cluster_folder: &Path) -> Result<Self> {
        let folder = cluster_folder.join("pki");
        if !folder.exists() {
            let staging = Self(cluster_folder.join("pki.partial"));
            start_staging(&staging.0)?;
            staging.generate()?;
            fs::rename(&staging.0, &folder).during("create", &folder)?;
        }
        Ok(Self(folder))
    }

    fn generate(&self) -> Result<()> {
        // etcd admits whomever its authority signed, so it shares none with the API server's users.
        Authority::new("plumbline-etcd-ca")?.issue("etcd", None, self.etcd().folder())?;
        let authority = Authority::new("plumbline-ca")?;
        authority.issue("kube-apiserver", None, self.api_server().folder())?;
        for user in User::ALL {
            authority.issue(user.name(), Some("system:masters"), self.user(user).folder())?;
        }
        let signer = KeyPair::generate()?;
        write_private(&self.token_signing_key(), &signer.serialize_pem())?;
        write_private(&self.token_public_key(), &signer.public_key_pem())
    }

    /// Serves both ends of the connection from the API server to etcd.
    pub(crate) fn etcd(&self) -> Credentials {
        Credentials(self.0.join("etcd"))
    }

    pub(crate) fn api_server(&self) -> Credentials {
        Credentials(self.0.join("kube-apiserver"))
    }

    pub(crate) fn user(&self, user: User) -> Credentials {
        Credentials(self.0.join(user.name()))
    }

    pub(crate) fn token_signing_key(&self) -> PathBuf {
        self.0.join("service-accounts.key")
    }

    pub(crate) fn token_public_key(&self) -> PathBuf {
        self.0.join("service-accounts.pub")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_made_once_and_etcd_trusts_its_own_authority() {
        let temp = tempfile::tempdir().unwrap();
        fs::create_dir_all(temp.path().join("pki.partial/left-by-a-crash")).unwrap();
        let read = |path: PathBuf| fs::read_to_string(path).unwrap();
        let pki = Pki::ensure(temp.path()).unwrap();
        let key = read(pki.user(User::Admin).key());

        assert_eq!(read(Pki::ensure(temp.path()).unwrap().user(User::Admin).key()), key);
        assert_eq!(read(pki.api_server().authority()), read(pki.user(User::Admin).authority()));
        assert_ne!(read(pki.api_server().authority()), read(pki.etcd().authority()));
        assert!(!temp.path().join("pki/left-by-a-crash").exists());
    }
}
