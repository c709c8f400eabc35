//! Writing to a repository.

use reqwest::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use reqwest::{Body, Method};

use super::Repository;
use crate::Digest;
use crate::blob::Blob;
use crate::error::{Error, Result};
use crate::oci::{Descriptor, Manifest};

const PIECE: u64 = 256 << 10;

impl Repository<'_> {
    pub(crate) fn for_pushing(self) -> Self {
        Self { actions: "pull,push", ..self }
    }

    pub(crate) async fn put_config(&mut self, config: &[u8]) -> Result<()> {
        self.put_blob(&Digest::of(config), config.len() as u64, &|| config.to_vec().into()).await
    }

    pub(crate) async fn put_layer(&mut self, digest: &Digest, layer: &Blob) -> Result<()> {
        let pieces = || {
            (0..layer.size().div_ceil(PIECE)).map({
                let layer = layer.clone();
                move |number| layer.slice(number * PIECE, PIECE).to_vec()
            })
        };
        self.put_blob(digest, layer.size(), &|| Body::wrap_stream(futures::stream::iter(pieces()))).await
    }

    /// Sends nothing that the registry has already.
    async fn put_blob(&mut self, digest: &Digest, size: u64, body: &(dyn Fn() -> Body + Sync)) -> Result<()> {
        let url = self.url(&format!("blobs/{digest}"))?;
        if self.send(Method::HEAD, url, &|request| request).await?.status().is_success() {
            return Ok(());
        }
        let url = self.url("blobs/uploads/")?;
        let started = self.send(Method::POST, url, &|request| request.header(CONTENT_LENGTH, 0)).await?;
        let started = self.ensure_success(started, "repository to upload to").await?;
        let place = started.headers().get(LOCATION).and_then(|header| started.url().join(header.to_str().ok()?).ok());
        let place = place.filter(|place| super::transport::may_refer(started.url(), place));
        let mut url = place.ok_or_else(|| Error::invalid("the registry gave no usable place to upload to"))?;
        url.query_pairs_mut().append_pair("digest", digest.as_str());
        let fill = |request: reqwest::RequestBuilder| {
            request.header(CONTENT_TYPE, "application/octet-stream").header(CONTENT_LENGTH, size).body(body())
        };
        let sent = self.send(Method::PUT, url, &fill).await?;
        self.ensure_success(sent, &format!("upload of {digest}")).await.map(drop)
    }

    /// Stores a manifest under a tag, or else under its digest.
    pub(crate) async fn put_manifest(&mut self, manifest: &Manifest, tag: Option<&str>) -> Result<Descriptor> {
        let bytes = manifest.to_bytes();
        let stored = Descriptor::new(&manifest.media_type, Digest::of(&bytes), bytes.len() as u64);
        let url = self.url(&format!("manifests/{}", tag.unwrap_or(stored.digest.as_str())))?;
        let fill =
            |request: reqwest::RequestBuilder| request.header(CONTENT_TYPE, &manifest.media_type).body(bytes.clone());
        let sent = self.send(Method::PUT, url, &fill).await?;
        self.ensure_success(sent, "upload of the manifest").await.map(|_| stored)
    }
}
