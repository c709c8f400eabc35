//! Publishing packages.

use std::collections::BTreeMap;

use crate::error::{Error, Result, blocking};
use crate::oci::{Descriptor, Manifest, OCI_INDEX};
use crate::registry::Repository;
use crate::{Archive, Client, Credentials, Digest, Reference};

type Annotations = BTreeMap<String, String>;

impl Client {
    /// Pushes one package to a tag, or several for different platforms as an index. The tag moves last.
    pub async fn push(
        &self,
        reference: &Reference,
        packages: Vec<Archive>,
        annotations: &Annotations,
        credentials: &Credentials,
    ) -> Result<Digest> {
        let pushed = async {
            let tag = reference.tag().filter(|_| reference.digest().is_none());
            let tag = tag.ok_or_else(|| Error::invalid("it must end in a tag, such as :v1.0.0"))?;
            let packages = blocking(move || prepare(&packages)).await?;
            let mut repository = self.repository(reference, credentials).for_pushing();
            match packages.as_slice() {
                [only] => put_image(&mut repository, only, annotations, Some(tag)).await,
                several => put_index(&mut repository, several, annotations, tag).await,
            }
        };
        pushed.await.map(|stored| stored.digest).map_err(|error| error.within(format!("cannot push {reference}")))
    }
}

fn prepare(packages: &[Archive]) -> Result<Vec<Archive>> {
    let platforms = packages.iter().map(Archive::platform).collect::<Result<Vec<_>>>()?;
    match platforms.iter().enumerate().find(|(at, platform)| platforms[..*at].contains(platform)) {
        None if packages.is_empty() => Err(Error::invalid("there is no package")),
        None => packages.iter().map(Archive::gzipped).collect(),
        Some((_, twice)) if twice.os.is_empty() => Err(Error::invalid("of packages without a runtime, push only one")),
        Some((_, twice)) => Err(Error::invalid(format!("two of the packages are for {twice}"))),
    }
}

async fn put_image(
    repository: &mut Repository<'_>,
    image: &Archive,
    annotations: &Annotations,
    tag: Option<&str>,
) -> Result<Descriptor> {
    for (digest, layer) in &image.layers {
        repository.put_layer(digest, layer).await?;
    }
    repository.put_config(&image.config).await?;
    repository.put_manifest(&Manifest { annotations: annotations.clone(), ..image.manifest()? }, tag).await
}

async fn put_index(
    repository: &mut Repository<'_>,
    images: &[Archive],
    annotations: &Annotations,
    tag: &str,
) -> Result<Descriptor> {
    let mut index = Manifest { annotations: annotations.clone(), ..Manifest::new(OCI_INDEX) };
    for image in images {
        let stored = put_image(repository, image, annotations, None).await?;
        index.manifests.push(Descriptor { platform: Some(image.platform()?), ..stored });
    }
    repository.put_manifest(&index, Some(tag)).await
}
