//! Getting the parts of one image, each from the cache or else from its repository.

use crate::blob::Blob;
use crate::cache::{Cache, EntryKind};
use crate::error::{Error, Result, blocking};
use crate::oci::{self, Descriptor, Manifest};
use crate::package::source::{Search, missing};
use crate::registry::Repository;
use crate::{Digest, Image, Limits, Package, Platform};

/// How many indexes may lie above an image.
const MAX_NESTING: usize = 3;

pub(crate) struct Pull<'a> {
    repository: Repository<'a>,
    cache: &'a Cache,
    limits: Limits,
    /// The size of the layers so far.
    bytes: u64,
}

impl<'a> Pull<'a> {
    pub(crate) fn new(cache: &'a Cache, limits: Limits, repository: Repository<'a>) -> Self {
        Self { repository, cache, limits, bytes: 0 }
    }

    /// Downloads only the layers that it takes to find the package, and keeps none of them.
    pub(crate) async fn package(mut self, digest: &Digest) -> Result<Package> {
        let manifest = self.manifest(digest, None).await?;
        let base = manifest.base_layer()?;
        let mut search = Search::new(&self.limits, base.is_some(), self.cache.temp_file()?.into_file());
        for descriptor in base.map_or(manifest.layers.as_slice(), std::slice::from_ref).iter().rev() {
            let layer = self.layer(descriptor, false).await?;
            let (found, returned) = blocking(move || Ok((search.look_in(&layer)?, search))).await?;
            search = returned;
            if let Some(text) = found {
                let (cache, limits, digest) = (self.cache.clone(), self.limits, digest.clone());
                return blocking(move || cache_package(Package::check(text, &limits)?, &cache, &digest)).await;
            }
        }
        Err(missing())
    }

    pub(crate) async fn image(mut self, digest: &Digest, platform: &Platform) -> Result<Image> {
        let manifest = self.manifest(digest, Some(platform)).await?;
        let config = manifest.config.as_ref().ok_or_else(|| Error::invalid("the manifest names no config"))?;
        let bytes = match self.cached_metadata(&config.digest).await {
            Some(bytes) => bytes,
            None => {
                self.repository.small_blob(config).await.and_then(|bytes| self.cache_metadata(&config.digest, bytes))?
            }
        };
        let mut image =
            Image { config: oci::parse("the image's config", &bytes)?, layers: Vec::new(), limits: self.limits };
        for layer in &manifest.layers {
            image.layers.push(self.layer(layer, true).await?);
        }
        Ok(image)
    }

    /// The manifest of an image, reached through any indexes.
    async fn manifest(&mut self, digest: &Digest, platform: Option<&Platform>) -> Result<Manifest> {
        let mut digest = digest.clone();
        for _ in 0..=MAX_NESTING {
            let bytes = match self.cached_metadata(&digest).await {
                Some(bytes) => bytes,
                None => {
                    self.repository.manifest(&digest).await.and_then(|bytes| self.cache_metadata(&digest, bytes))?
                }
            };
            let manifest = Manifest::parse(&bytes, &self.limits)?;
            if manifest.manifests.is_empty() {
                return Ok(manifest);
            }
            digest = manifest.choose(platform)?.digest.clone();
        }
        Err(Error::invalid(format!("indexes are nested more than {MAX_NESTING} deep")))
    }

    async fn layer(&mut self, layer: &Descriptor, is_cached: bool) -> Result<Blob> {
        self.bytes = self.bytes.saturating_add(layer.size);
        if self.bytes > self.limits.download_bytes {
            return Err(Error::too_large("the image", self.limits.download_bytes));
        }
        if let Some(blob) = self.cached_blob(&layer.digest).await {
            return Ok(blob);
        }
        let (cache, temp_file) = (self.cache, self.cache.temp_file()?);
        cache.writing(self.repository.download(layer, cache.writing(temp_file.as_file().try_clone())?).await?)?;
        if is_cached {
            cache.persist(temp_file, EntryKind::Blobs, &layer.digest)
        } else {
            cache.writing(Blob::whole(temp_file.into_file()))
        }
    }

    async fn cached_blob(&self, digest: &Digest) -> Option<Blob> {
        let (cache, digest) = (self.cache.clone(), digest.clone());
        blocking(move || Ok(cache.intact_blob(&digest))).await.ok()?
    }

    async fn cached_metadata(&self, digest: &Digest) -> Option<Vec<u8>> {
        self.cached_blob(digest).await.filter(|blob| blob.size() <= self.limits.metadata_bytes)?.to_vec().ok()
    }

    fn cache_metadata(&self, digest: &Digest, bytes: Vec<u8>) -> Result<Vec<u8>> {
        self.cache.put(EntryKind::Blobs, digest, &bytes).map(|()| bytes)
    }
}

/// Returns the copy in the cache, so that the package takes its room on disk only once.
fn cache_package(package: Package, cache: &Cache, digest: &Digest) -> Result<Package> {
    let mut temp_file = cache.temp_file()?;
    cache.writing(package.save(temp_file.as_file_mut()))?;
    Ok(Package::load(&cache.persist(temp_file, EntryKind::Packages, digest)?).unwrap_or(package))
}
