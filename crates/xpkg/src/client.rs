//! Registries, behind the cache.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::cache::{Cache, Shelf};
use crate::error::{Error, ErrorKind, Result, blocking, quoted};
use crate::pull::Pull;
use crate::registry::{Repository, Transport};
use crate::{Authority, Credentials, Digest, Image, Limits, Package, Platform, Reference, signature};

/// How to reach registries, and where to keep what they give.
#[derive(Clone, Debug)]
pub struct Options {
    /// The cache's folder. It is made when something is first kept.
    pub cache_dir: PathBuf,
    /// Past this size, the least recently used entries go.
    pub max_cache_bytes: u64,
    /// Certificates in PEM to trust beside the system's.
    pub ca_bundle: Option<Vec<u8>>,
    /// Whether any certificate will do.
    pub insecure_skip_tls_verify: bool,
    /// How long a registry may be silent.
    pub timeout: Duration,
    /// What we call ourselves.
    pub user_agent: String,
    /// What is too large.
    pub limits: Limits,
}

impl Options {
    /// The defaults.
    pub fn new(cache_dir: impl Into<PathBuf>) -> Self {
        Self {
            cache_dir: cache_dir.into(),
            max_cache_bytes: 2 << 30,
            ca_bundle: None,
            insecure_skip_tls_verify: false,
            timeout: Duration::from_secs(30),
            user_agent: concat!("plumbline/", env!("CARGO_PKG_VERSION")).into(),
            limits: Limits::default(),
        }
    }
}

/// Gets packages and images. Clones share their connections.
#[derive(Clone, Debug)]
pub struct Client {
    transport: Arc<Transport>,
    pub(crate) cache: Cache,
    pub(crate) limits: Limits,
}

impl Client {
    /// Does no I/O. It fails if the CA bundle is malformed.
    pub fn new(options: Options) -> Result<Self> {
        let transport = Arc::new(Transport::new(&options)?);
        let cache = Cache { folder: options.cache_dir, max_bytes: options.max_cache_bytes };
        Ok(Self { transport, cache, limits: options.limits })
    }

    /// The digest that a reference has, or that its tag points at now.
    pub async fn resolve(&self, reference: &Reference, credentials: &Credentials) -> Result<Digest> {
        if let Some(digest) = reference.digest() {
            return Ok(digest.clone());
        }
        let resolved = self.repository(reference, credentials).resolve(reference.identifier()).await;
        resolved.map_err(|error| error.within(format!("cannot resolve {reference}")))
    }

    /// The tags of a reference's repository, sorted as text.
    pub async fn tags(&self, reference: &Reference, credentials: &Credentials) -> Result<Vec<String>> {
        let listed = self.repository(reference, credentials).tags().await;
        listed.map_err(|error| error.within(format!("cannot list the tags of {}", reference.source())))
    }

    /// The package with this digest, from the cache or else from the reference's repository.
    pub async fn package(&self, reference: &Reference, digest: &Digest, credentials: &Credentials) -> Result<Package> {
        if let Some(package) = self.cached_package(digest).await {
            return Ok(package);
        }
        let pulled = Pull::new(self, self.repository(reference, credentials)).package(digest).await;
        pulled.map_err(|error| error.within(format!("cannot pull {reference}")))
    }

    /// The package with this digest, if the cache has it.
    pub async fn cached_package(&self, digest: &Digest) -> Option<Package> {
        let (cache, digest) = (self.cache.clone(), digest.clone());
        blocking(move || Ok(cache.get(Shelf::Packages, &digest).as_ref().and_then(Package::load))).await.ok()?
    }

    /// The image with this digest or, if that is an index, its image for the platform.
    pub async fn image(
        &self,
        reference: &Reference,
        digest: &Digest,
        platform: &Platform,
        credentials: &Credentials,
    ) -> Result<Image> {
        let pulled = Pull::new(self, self.repository(reference, credentials)).image(digest, platform).await;
        pulled.map_err(|error| error.within(format!("cannot pull {reference}")))
    }

    /// The name of the first authority that has signed the image with this digest. That it has is cached.
    pub async fn verify(
        &self,
        reference: &Reference,
        digest: &Digest,
        authorities: &[Authority],
        credentials: &Credentials,
    ) -> Result<String> {
        let failed = |error: Error| error.within(format!("cannot verify {reference}"));
        let note = |authority: &Authority| format!("\0signed {digest} {:?}", authority.proof);
        if let Some(known) = authorities.iter().find(|authority| self.recall(&note(authority)).as_ref() == Some(digest))
        {
            return Ok(known.name.clone());
        }
        let keys = Vec::from_iter(authorities.iter().map(|authority| authority.proof.key()));
        let signatures = match keys.iter().any(std::result::Result::is_ok) {
            true => signature::fetch(&mut self.repository(reference, credentials), digest, &self.limits)
                .await
                .map_err(failed)?,
            false => Vec::new(),
        };
        let mut reasons = Vec::new();
        for (authority, key) in authorities.iter().zip(keys) {
            match key.map_or_else(Some, |key| signature::objection(&key, digest, &signatures).map(Into::into)) {
                Some(reason) => reasons.push(format!("authority {}: {reason}", quoted(&authority.name))),
                None => return self.remember(&note(authority), digest).map(|()| authority.name.clone()),
            }
        }
        let reasons = if reasons.is_empty() { "no authority is listed".into() } else { reasons.join("; ") };
        Err(failed(Error::new(ErrorKind::Unverified, reasons)))
    }

    /// Notes in the cache what some text, such as a tag, stands for.
    pub fn remember(&self, key: &str, digest: &Digest) -> Result<()> {
        self.cache.put(Shelf::Notes, &Digest::of(key.as_bytes()), digest.as_str().as_bytes())
    }

    /// What was last remembered for some text, unless it has been evicted.
    pub fn recall(&self, key: &str) -> Option<Digest> {
        let note = self.cache.get(Shelf::Notes, &Digest::of(key.as_bytes()))?;
        String::from_utf8(note.to_vec().ok()?).ok()?.parse().ok()
    }

    /// Empties the cache. Other files in its folder stay.
    pub fn clear_cache(&self) -> Result<()> {
        self.cache.evict(0, None)
    }

    pub(crate) fn repository<'a>(&'a self, reference: &Reference, credentials: &'a Credentials) -> Repository<'a> {
        Repository::new(&self.transport, &self.limits, reference, credentials)
    }
}
