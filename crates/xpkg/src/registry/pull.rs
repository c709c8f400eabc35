//! Reading from a repository. Nothing leaves here before it has matched its digest.

use std::collections::BTreeSet;
use std::io;

use reqwest::header::{ACCEPT, LINK};
use reqwest::{Method, Response, Url};
use serde::Deserialize;
use tokio::io::AsyncWriteExt;

use super::Repository;
use crate::Digest;
use crate::digest::Hasher;
use crate::error::{Error, ErrorKind, Result};
use crate::oci::{self, DOCKER_INDEX, DOCKER_MANIFEST, Descriptor, OCI_INDEX, OCI_MANIFEST, or_default};

#[derive(Deserialize)]
struct Page {
    #[serde(default, deserialize_with = "or_default")]
    tags: Vec<String>,
}

impl Repository<'_> {
    /// A tag's digest, asked for with `HEAD`, which registries do not count as a pull. It is checked against the
    /// content when that is fetched.
    pub(crate) async fn resolve(&mut self, tag: &str) -> Result<Digest> {
        let head = self.ask_for_manifest(Method::HEAD, tag).await?;
        let stated = head.headers().get("docker-content-digest").filter(|_| head.status().is_success());
        match stated.and_then(|header| header.to_str().ok()?.parse().ok()) {
            Some(digest) => Ok(digest),
            None => Ok(Digest::of(&self.tagged_manifest(tag).await?)),
        }
    }

    pub(crate) async fn manifest(&mut self, digest: &Digest) -> Result<Vec<u8>> {
        let bytes = self.manifest_at(digest.as_str(), &format!("manifest {digest}")).await?;
        digest.check(&Digest::of(&bytes), "manifest").map(|()| bytes)
    }

    pub(crate) async fn tagged_manifest(&mut self, tag: &str) -> Result<Vec<u8>> {
        self.manifest_at(tag, &format!("tag {tag}")).await
    }

    async fn manifest_at(&mut self, identifier: &str, what: &str) -> Result<Vec<u8>> {
        let response = self.ask_for_manifest(Method::GET, identifier).await?;
        self.transport
            .body(self.ensure_success(response, what).await?, "the manifest", self.limits.metadata_bytes)
            .await
    }

    async fn ask_for_manifest(&mut self, method: Method, identifier: &str) -> Result<Response> {
        let types = [OCI_INDEX, OCI_MANIFEST, DOCKER_INDEX, DOCKER_MANIFEST].join(", ");
        let url = self.url(&format!("manifests/{identifier}"))?;
        self.send(method, url, &|request| request.header(ACCEPT, &types)).await
    }

    /// A config or a signed payload.
    pub(crate) async fn small_blob(&mut self, blob: &Descriptor) -> Result<Vec<u8>> {
        let (response, what) = (self.ask_for_blob(blob).await?, format!("blob {}", blob.digest));
        let bytes = self.transport.body(response, &what, self.limits.metadata_bytes).await?;
        blob.digest.check(&Digest::of(&bytes), "blob").map(|()| bytes)
    }

    /// Writes a layer to a file, and never more than its stated size. The inner result is that of writing.
    pub(crate) async fn download(&mut self, layer: &Descriptor, file: std::fs::File) -> Result<io::Result<()>> {
        let mut response = self.ask_for_blob(layer).await?;
        let (mut file, mut hasher, mut left) = (tokio::fs::File::from_std(file), Hasher::default(), layer.size);
        while let Some(chunk) = self.transport.chunk(&mut response).await? {
            left = left.checked_sub(chunk.len() as u64).ok_or_else(|| {
                let message = format!("layer {} does not match its digest: it is longer than stated", layer.digest);
                Error::new(ErrorKind::DigestMismatch, message)
            })?;
            hasher.update(&chunk);
            if let Err(error) = file.write_all(&chunk).await {
                return Ok(Err(error));
            }
        }
        layer.digest.check(&hasher.finish(), "layer")?;
        Ok(file.flush().await)
    }

    async fn ask_for_blob(&mut self, blob: &Descriptor) -> Result<Response> {
        let url = self.url(&format!("blobs/{}", blob.digest))?;
        let response = self.send(Method::GET, url, &|request| request).await?;
        self.ensure_success(response, &format!("blob {}", blob.digest)).await
    }

    /// All tags, sorted.
    pub(crate) async fn tags(&mut self) -> Result<Vec<String>> {
        const MAX_TAG: usize = 128;
        let (mut tags, mut next) = (BTreeSet::new(), Some(self.url("tags/list?n=1000")?));
        let mut asked = BTreeSet::new();
        while let Some(url) = next {
            if !asked.insert(Digest::of(url.as_str().as_bytes())) {
                break;
            }
            let response = self.send(Method::GET, url, &|request| request).await?;
            let response = self.ensure_success(response, "such repository").await?;
            next = next_page(&response);
            let body = self.transport.body(response, "a page of tags", self.limits.metadata_bytes).await?;
            let page: Page =
                oci::parse("the list of tags", &body).map_err(|error| Error::new(ErrorKind::Unreachable, error))?;
            tags.extend(page.tags.into_iter().filter(|tag| tag.len() <= MAX_TAG));
            // Pages may be empty, but not without end.
            if tags.len() > self.limits.tags || asked.len() > tags.len() + 100 {
                let message = format!("the list has more than {} tags, or does not end", self.limits.tags);
                return Err(Error::new(ErrorKind::TooLarge, message));
            }
        }
        Ok(tags.into_iter().collect())
    }
}

fn next_page(response: &Response) -> Option<Url> {
    let links = response.headers().get_all(LINK).iter().filter_map(|header| header.to_str().ok());
    let (target, _) = links
        .flat_map(|all| all.split('<'))
        .filter_map(|link| link.split_once('>'))
        .find(|(_, rest)| rest.contains("next"))?;
    // A registry behind a proxy may not know its own address.
    let (linked, mut next) = (response.url().join(target).ok()?, response.url().clone());
    next.set_path(linked.path());
    next.set_query(linked.query());
    Some(next)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::registry::tests::sequences;

    #[test]
    fn no_link_leads_to_another_origin() {
        for text in sequences(&["<", ">next", "//", "a", ":", "@", "\\", "?"]) {
            let response = Response::from(axum::http::Response::builder().header(LINK, &text).body("").unwrap());
            assert!(next_page(&response).is_none_or(|next| next.origin() == response.url().origin()), "{text}");
        }
    }
}
