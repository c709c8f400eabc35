//! Finds out which kinds an API server serves: all at once, or one at a time.
//!
//! A tool that takes any kind from its user asks for the whole [`Catalog`]. A controller asks about one group and version
//! when it needs it, since the whole can have thousands of kinds.

use std::collections::HashMap;
use std::sync::Arc;

use plumb_object::TypeRef;
use serde::Deserialize;

use crate::transport::{Request, Transport};
use crate::{ApiError, path};

/// Asks for all groups in one response.
const AGGREGATED: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
    application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";
/// How alike two kinds must be, from 0 to 1, for one to be suggested for the other.
const MIN_SIMILARITY: f64 = 0.8;

/// What discovery says about one kind at one version.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Resource {
    /// The kind and its version.
    pub r#type: TypeRef,
    /// Its name in URLs.
    pub plural: String,
    /// Whether its objects live in namespaces.
    pub is_namespaced: bool,
    /// Whether it has a status subresource.
    pub has_status: bool,
    /// The groups of kinds that it belongs to, as in `kubectl get managed`.
    pub categories: Vec<String>,
    /// Its short names and its singular. Only a [`Catalog`] has them.
    pub aliases: Vec<String>,
}

impl Resource {
    /// Whether it is in a category, such as `composite`, `claim` or `managed`.
    pub fn is(&self, category: &str) -> bool {
        self.categories.iter().any(|own| own == category)
    }
}

/// Every kind of a cluster whose objects can be read.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// The versions of each kind, best first. The kinds are in the server's order of priority.
    kinds: Vec<Vec<Arc<Resource>>>,
    by_group_and_kind: HashMap<(String, String), usize>,
}

impl Catalog {
    pub(crate) async fn discover(transport: &Transport) -> Result<Self, ApiError> {
        let core = Request::get("/api".into()).accepting(AGGREGATED);
        let groups = Request::get("/apis".into()).accepting(AGGREGATED);
        let (core, groups) = tokio::try_join!(transport.send(&core), transport.send(&groups))?;
        Self::parse(&[&core, &groups])
    }

    /// Reads the responses of aggregated discovery, each an `APIGroupDiscoveryList`.
    pub fn parse(documents: &[&[u8]]) -> Result<Self, ApiError> {
        let mut catalog = Self::default();
        for document in documents {
            let list: GroupDiscoveryList = serde_json::from_slice(document)?;
            if list.kind != "APIGroupDiscoveryList" {
                let message = "it has no aggregated discovery, which came with Kubernetes 1.27";
                return Err(ApiError::Malformed(message.into()));
            }
            for group in list.items.unwrap_or_default() {
                catalog.add_group(group);
            }
        }
        Ok(catalog)
    }

    fn add_group(&mut self, group: GroupDiscovery) {
        for VersionDiscovery { version, resources } in group.versions {
            let api_version = match group.metadata.name.as_str() {
                "" => version,
                name => format!("{name}/{version}"),
            };
            for resource in resources {
                if resource.verbs.iter().flatten().any(|verb| verb == "get") {
                    self.add(resource.into_resource(&api_version));
                }
            }
        }
    }

    fn add(&mut self, resource: Resource) {
        let index = *self.by_group_and_kind.entry(group_and_kind(&resource.r#type)).or_insert(self.kinds.len());
        if index == self.kinds.len() {
            self.kinds.push(Vec::new());
        }
        self.kinds[index].push(Arc::new(resource));
    }

    /// Each kind, in its preferred version.
    pub fn kinds(&self) -> impl Iterator<Item = &Arc<Resource>> {
        self.kinds.iter().filter_map(|versions| versions.first())
    }

    /// For each kind, all its versions, with the preferred one first.
    pub fn versions_by_kind(&self) -> impl Iterator<Item = &[Arc<Resource>]> {
        self.kinds.iter().map(Vec::as_slice)
    }

    /// A kind in this version or, if that is not served, in its preferred one.
    pub fn get(&self, r#type: &TypeRef) -> Option<&Arc<Resource>> {
        let versions = &self.kinds[*self.by_group_and_kind.get(&group_and_kind(r#type))?];
        versions.iter().find(|resource| resource.r#type == *r#type).or(versions.first())
    }
}

fn group_and_kind(r#type: &TypeRef) -> (String, String) {
    (r#type.group().to_owned(), r#type.kind.clone())
}

/// Asks about one kind in exactly this version. The error for an unknown one suggests a similar kind.
pub(crate) async fn resource(transport: &Transport, r#type: &TypeRef) -> Result<Resource, ApiError> {
    let mut served = resources_in(transport, &r#type.api_version).await?;
    if let Some(index) = served.iter().position(|resource| resource.r#type == *r#type) {
        return Ok(served.swap_remove(index));
    }
    let similarity = |kind: &str| strsim::jaro_winkler(&kind.to_lowercase(), &r#type.kind.to_lowercase());
    let kinds = served.into_iter().map(|resource| resource.r#type.kind);
    let similar = kinds.filter(|kind| similarity(kind) >= MIN_SIMILARITY);
    let nearest = similar.max_by(|a, b| similarity(a).total_cmp(&similarity(b)));
    Err(ApiError::UnknownKind { r#type: r#type.clone(), nearest })
}

/// The kinds of one `apiVersion`, which are none if it is not served.
pub(crate) async fn resources_in(transport: &Transport, api_version: &str) -> Result<Vec<Resource>, ApiError> {
    let Ok(path) = path::group_version(api_version) else { return Ok(Vec::new()) };
    let Some(ApiResourceList { resources: listed }) = transport.get_json(path).await? else { return Ok(Vec::new()) };
    let mut resources = Vec::new();
    for entry in listed.iter().filter(|entry| !entry.name.contains('/')) {
        resources.push(Resource {
            r#type: TypeRef::new(api_version, &entry.kind),
            plural: entry.name.clone(),
            is_namespaced: entry.namespaced,
            has_status: listed.iter().any(|other| other.name.strip_suffix("/status") == Some(&entry.name)),
            categories: entry.categories.clone(),
            aliases: Vec::new(),
        });
    }
    Ok(resources)
}

/// The `apiVersion`s in which a group is served.
pub(crate) async fn versions_of(transport: &Transport, group: &str) -> Result<Vec<String>, ApiError> {
    let Ok(group) = path::segment(group) else { return Ok(Vec::new()) };
    let group: ApiGroup = transport.get_json(format!("/apis/{group}")).await?.unwrap_or_default();
    Ok(group.versions.into_iter().flatten().map(|version| version.group_version).collect())
}

#[derive(Default, Deserialize)]
struct ApiGroup {
    versions: Option<Vec<GroupVersion>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct GroupVersion {
    group_version: String,
}

#[derive(Deserialize)]
struct ApiResourceList {
    resources: Vec<ApiResource>,
}

/// A kind or, if its name has a slash, a subresource.
#[derive(Deserialize)]
struct ApiResource {
    name: String,
    kind: String,
    namespaced: bool,
    #[serde(default)]
    categories: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupDiscoveryList {
    kind: String,
    items: Option<Vec<GroupDiscovery>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct GroupDiscovery {
    metadata: plumb_object::Metadata,
    versions: Vec<VersionDiscovery>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VersionDiscovery {
    version: String,
    resources: Vec<ResourceDiscovery>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ResourceDiscovery {
    resource: String,
    response_kind: Option<ResponseKind>,
    scope: String,
    singular_resource: Option<String>,
    verbs: Option<Vec<String>>,
    short_names: Vec<String>,
    categories: Vec<String>,
    subresources: Vec<SubresourceDiscovery>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResponseKind {
    kind: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct SubresourceDiscovery {
    subresource: String,
}

impl ResourceDiscovery {
    fn into_resource(self, api_version: &str) -> Resource {
        Resource {
            r#type: TypeRef::new(api_version, self.response_kind.unwrap_or_default().kind),
            plural: self.resource,
            is_namespaced: self.scope == "Namespaced",
            has_status: self.subresources.iter().any(|entry| entry.subresource == "status"),
            categories: self.categories,
            aliases: self.short_names.into_iter().chain(self.singular_resource).collect(),
        }
    }
}
