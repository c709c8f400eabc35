//! Registries, behind the cache.

use std::sync::Arc;

use crate::cache::{Cache, EntryKind};
use crate::error::{Error, ErrorKind, Result, blocking, quoted};
use crate::pull::Pull;
use crate::registry::{Repository, Transport};
use crate::{Authority, Credentials, Digest, Image, Limits, Options, Package, Platform, Reference, signature};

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
        let pulled = Pull::new(&self.cache, self.limits, self.repository(reference, credentials)).package(digest).await;
        pulled.map_err(|error| error.within(format!("cannot pull {reference}")))
    }

    /// The package with this digest, if the cache has it.
    pub async fn cached_package(&self, digest: &Digest) -> Option<Package> {
        let (cache, digest) = (self.cache.clone(), digest.clone());
        blocking(move || Ok(cache.get(EntryKind::Packages, &digest).as_ref().and_then(Package::load))).await.ok()?
    }

    /// The image with this digest or, if that is an index, its image for the platform.
    pub async fn image(
        &self,
        reference: &Reference,
        digest: &Digest,
        platform: &Platform,
        credentials: &Credentials,
    ) -> Result<Image> {
        let pulled =
            Pull::new(&self.cache, self.limits, self.repository(reference, credentials)).image(digest, platform).await;
        pulled.map_err(|error| error.within(format!("cannot pull {reference}")))
    }

    /// The name of the first authority that has signed the image with this digest. A success is cached.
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
        let mut signatures = Vec::new();
        if keys.iter().any(std::result::Result::is_ok) {
            let mut repository = self.repository(reference, credentials);
            signatures = signature::fetch(&mut repository, digest, &self.limits).await.map_err(failed)?;
        }
        let mut reasons = Vec::new();
        for (authority, key) in authorities.iter().zip(keys) {
            match key.and_then(|key| signature::verify(&key, digest, &signatures).map_err(String::from)) {
                Err(reason) => reasons.push(format!("authority {}: {reason}", quoted(&authority.name))),
                Ok(()) => {
                    self.remember(&note(authority), digest)?;
                    return Ok(authority.name.clone());
                }
            }
        }
        let reasons = if reasons.is_empty() { "no authority is listed".into() } else { reasons.join("; ") };
        Err(failed(Error::new(ErrorKind::Unverified, reasons)))
    }

    /// Notes in the cache what some text, such as a tag, stands for.
    pub fn remember(&self, key: &str, digest: &Digest) -> Result<()> {
        self.cache.put(EntryKind::Notes, &Digest::of(key.as_bytes()), digest.as_str().as_bytes())
    }

    /// What was last remembered for some text, unless it has been evicted.
    pub fn recall(&self, key: &str) -> Option<Digest> {
        let note = self.cache.get(EntryKind::Notes, &Digest::of(key.as_bytes()))?;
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
