//! The kinds that the cluster serves.

use anyhow::{Context, Result};
use plumb_api::manifest::{self, Manifest};
use plumb_object::TypeRef;

/// One kind at one version.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Resource {
    pub(super) type_ref: TypeRef,
    /// A claim counts as one.
    pub(super) is_composite: bool,
    plural: String,
    is_namespaced: bool,
}

impl Resource {
    /// Whether `plumb up` shows its objects turning Ready.
    pub(super) fn is_followed(&self) -> bool {
        self.is_composite || plumb_provider_kubernetes::is_object(&self.type_ref)
    }

    /// The path of its objects in one namespace, or in all.
    pub(super) fn path(&self, namespace: Option<&str>) -> String {
        let root = if self.type_ref.group().is_empty() { "api" } else { "apis" };
        let scope = namespace.filter(|_| self.is_namespaced).map(|name| format!("/namespaces/{name}"));
        format!("/{root}/{}{}/{}", self.type_ref.api_version, scope.unwrap_or_default(), self.plural)
    }
}

#[derive(Debug)]
pub(super) struct Catalog(Vec<Resource>);

impl Catalog {
    pub(super) async fn load(client: &kube::Client) -> Result<Self> {
        let groups = client.list_api_groups().await.context("cannot list the cluster's APIs")?.groups;
        let versions = groups.iter().flat_map(|group| &group.versions);
        let lists = versions.map(|version| client.list_api_group_resources(&version.group_version));
        // A group that cannot answer, such as one served by a pod, must not keep the others from being used.
        let mut lists: Vec<_> = futures::future::join_all(lists).await.into_iter().flatten().collect();
        lists.push(client.list_core_api_resources("v1").await.context("cannot list the cluster's core API")?);

        let mut resources = Vec::new();
        for list in lists {
            resources.extend(list.resources.into_iter().filter(|it| !it.name.contains('/')).map(|it| Resource {
                type_ref: TypeRef::new(&list.group_version, it.kind),
                is_composite: it.categories.iter().flatten().any(|it| it == "composite" || it == "claim"),
                plural: it.name,
                is_namespaced: it.namespaced,
            }));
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
        let types = self.0.iter().map(|resource| &resource.type_ref);
        let scored =
            types.map(|it| (distance(&it.kind, &wanted.kind), distance(&it.api_version, &wanted.api_version), it));
        scored.filter(|(kind, ..)| *kind <= tolerance).min_by_key(|(kind, version, _)| (*kind, *version)).map(|it| it.2)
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
            plural: String::new(),
            is_namespaced: true,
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
