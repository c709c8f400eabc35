//! The kinds that the cluster serves.

use std::sync::Arc;

use anyhow::{Context, Result};
use plumb_api::manifest::{self, Manifest};
use plumb_client::{Api, Cluster};
use plumb_object::TypeRef;

/// One kind at one version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Resource {
    pub(super) type_ref: TypeRef,
    /// Whether it is a kind of composite, or of claim.
    pub(super) is_composite: bool,
    discovered: Arc<plumb_client::Resource>,
}

impl Resource {
    /// Whether `plumb up` shows its objects turning Ready.
    pub(super) fn is_followed(&self) -> bool {
        self.is_composite || plumb_provider_kubernetes::is_object(&self.type_ref)
    }

    /// The client for its objects.
    pub(super) fn api(&self, cluster: &Cluster) -> Api {
        cluster.api_for(self.discovered.clone())
    }
}

#[derive(Debug)]
pub(super) struct Catalog(Vec<Resource>);

impl Catalog {
    pub(super) async fn load(cluster: &Cluster) -> Result<Self> {
        let discovered = cluster.discover().await.context("cannot list the cluster's APIs")?;
        let mut resources = Vec::new();
        for resource in discovered.versions_by_kind().flatten() {
            resources.push(Resource {
                type_ref: resource.r#type.clone(),
                is_composite: resource.is("composite") || resource.is("claim"),
                discovered: resource.clone(),
            });
        }
        Ok(Self(resources))
    }

    pub(super) fn get(&self, wanted: &TypeRef) -> Option<&Resource> {
        self.0.iter().find(|resource| resource.type_ref == *wanted)
    }

    /// The resource of a manifest, or an error that suggests what may have been meant.
    pub(super) fn resolve(&self, manifest: &Manifest) -> Result<&Resource, manifest::Error> {
        let wanted = manifest.type_ref();
        self.get(&wanted).ok_or_else(|| {
            let problem = format!("the cluster serves no {} in {}", wanted.kind, wanted.api_version);
            match self.nearest(&wanted) {
                Some(near) if near.kind == wanted.kind => {
                    manifest.error("apiVersion", format!("{problem}; did you mean {}?", near.api_version))
                }
                Some(near) if near.api_version == wanted.api_version => {
                    manifest.error("kind", format!("{problem}; did you mean {}?", near.kind))
                }
                Some(near) => {
                    manifest.error("kind", format!("{problem}; did you mean {} in {}?", near.kind, near.api_version))
                }
                None => manifest.error("kind", format!("{problem}, and no XRD or CRD in the files defines it")),
            }
        })
    }

    fn nearest(&self, wanted: &TypeRef) -> Option<&TypeRef> {
        // No real name is this long, and comparing costs the product of the lengths.
        let distance = |a: &str, b: &str| match a.len().max(b.len()) {
            ..=320 => strsim::osa_distance(&a.to_lowercase(), &b.to_lowercase()),
            _ => usize::MAX,
        };
        let tolerance = (wanted.kind.len() / 4).clamp(1, 4);
        let served = self.0.iter().map(|resource| &resource.type_ref);
        let near = served.filter(|served| distance(&served.kind, &wanted.kind) <= tolerance);
        near.min_by_key(|near| (distance(&near.kind, &wanted.kind), distance(&near.api_version, &wanted.api_version)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn complaint(api_version: &str, kind: &str) -> String {
        let served = [("v1", "ConfigMap"), ("apps/v1", "Deployment"), ("other.org/v1", "Deployment")];
        let resource = |(api_version, kind)| Resource {
            type_ref: TypeRef::new(api_version, kind),
            is_composite: false,
            discovered: Arc::default(),
        };
        let text = format!("apiVersion: {api_version}\nkind: {kind}\n");
        let manifests = manifest::parse("a.yaml", text.as_bytes()).unwrap();
        Catalog(served.map(resource).into()).resolve(&manifests[0]).unwrap_err().to_string()
    }

    #[test]
    fn the_nearest_kind_or_version_is_suggested_on_the_line_of_the_slip() {
        for (api_version, kind, start, end) in [
            ("v1", "configMpa", "a.yaml:2", "did you mean ConfigMap?"),
            ("apps/v1beta1", "Deployment", "a.yaml:1", "did you mean apps/v1?"),
            ("v1", "Deploymnet", "a.yaml:2", "did you mean Deployment in apps/v1?"),
            ("v1", "Bucket", "a.yaml:2", "no XRD or CRD in the files defines it"),
        ] {
            let complaint = complaint(api_version, kind);
            assert!(complaint.starts_with(start) && complaint.ends_with(end), "{complaint}");
        }
    }
}
