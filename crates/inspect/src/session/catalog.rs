//! The kinds that a cluster serves, and the words by which people name them.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{Result, bail};
use plumb_object::json::{items, text};
use plumb_object::{ObjectRef, TypeRef};
use plumb_runtime::ApiError;
use serde_json::Value;

use super::Scope;

/// Comparing costs the product of the lengths, and no real name is this long.
const LONGEST_COMPARED: usize = 320;

/// One kind at one version.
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
    /// Its singular and its short names.
    aliases: Vec<String>,
    categories: Vec<String>,
}

impl Resource {
    /// Whether it is in a category, such as `composite`, `claim` or `managed`.
    pub fn is(&self, category: &str) -> bool {
        self.categories.iter().any(|own| own == category)
    }

    /// Whether it is a kind of AWS Controllers for Kubernetes.
    pub(crate) fn is_ack(&self) -> bool {
        self.r#type.group().ends_with(".services.k8s.aws")
    }

    /// Whether it is provider-kubernetes' `Object`.
    pub(crate) fn is_object(&self) -> bool {
        self.r#type.kind == "Object"
            && matches!(self.r#type.group(), "kubernetes.crossplane.io" | "kubernetes.m.crossplane.io")
    }

    /// Whether some controller must report on its objects, so that silence is bad news.
    pub(crate) fn expects_report(&self) -> bool {
        ["composite", "claim", "managed"].iter().any(|category| self.is(category))
            || self.is_ack()
            || self.is_object()
            || crate::tree::is_package(&self.r#type)
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        [&self.r#type.kind, &self.plural].into_iter().chain(&self.aliases).map(String::as_str)
    }

    fn read(api_version: &str, entry: &Value) -> Self {
        let words = |field: &str| items(&entry[field]).iter().map(text).map(str::to_owned);
        Self {
            r#type: TypeRef::new(api_version, text(&entry["responseKind"]["kind"])),
            plural: text(&entry["resource"]).to_owned(),
            is_namespaced: entry["scope"] == "Namespaced",
            has_status: items(&entry["subresources"]).iter().any(|it| it["subresource"] == "status"),
            aliases: words("shortNames").chain(entry["singularResource"].as_str().map(str::to_owned)).collect(),
            categories: words("categories").collect(),
        }
    }
}

/// Every kind that a cluster serves.
#[derive(Debug, Default)]
pub struct Catalog {
    /// The versions of each kind, best first. The kinds are in the server's order of priority.
    kinds: Vec<Vec<Arc<Resource>>>,
    by_group_and_kind: HashMap<(String, String), usize>,
}

impl Catalog {
    /// Asks for all groups in one answer.
    pub(super) const ACCEPT: &str = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList,\
        application/json;g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList,application/json";

    pub(crate) fn read(documents: &[Value]) -> Result<Self, ApiError> {
        if documents.iter().any(|document| document["kind"] != "APIGroupDiscoveryList") {
            return Err(ApiError::Malformed("it has no aggregated discovery, which came with Kubernetes 1.27".into()));
        }
        let mut catalog = Self::default();
        for group in documents.iter().flat_map(|document| items(&document["items"])) {
            for version in items(&group["versions"]) {
                let api_version = format!("{}/{}", text(&group["metadata"]["name"]), text(&version["version"]));
                let readable =
                    items(&version["resources"]).iter().filter(|it| items(&it["verbs"]).contains(&"get".into()));
                readable.for_each(|entry| catalog.add(Resource::read(api_version.trim_start_matches('/'), entry)));
            }
        }
        Ok(catalog)
    }

    fn add(&mut self, resource: Resource) {
        let index = *self.by_group_and_kind.entry(group_and_kind(&resource.r#type)).or_insert_with(|| {
            self.kinds.push(Vec::new());
            self.kinds.len() - 1
        });
        self.kinds[index].push(Arc::new(resource));
    }

    /// Each kind, in its preferred version.
    pub fn kinds(&self) -> impl Iterator<Item = &Arc<Resource>> {
        self.kinds.iter().filter_map(|versions| versions.first())
    }

    /// A kind in this version or, if that is not served, in its preferred one.
    pub fn get(&self, r#type: &TypeRef) -> Option<&Arc<Resource>> {
        let versions = &self.kinds[*self.by_group_and_kind.get(&group_and_kind(r#type))?];
        versions.iter().find(|resource| resource.r#type == *r#type).or(versions.first())
    }

    /// The kinds that `TYPE[.VERSION][.GROUP]` or a category can mean, likeliest first. There is at least one.
    pub fn resolve(&self, word: &str) -> Result<Vec<Arc<Resource>>> {
        let (name, qualifier) = word.split_once('.').unwrap_or((word, ""));
        let is_named = |resource: &Resource| resource.names().any(|own| own.eq_ignore_ascii_case(name));
        let is_in = |resource: &Resource| {
            let (version, group) = (resource.r#type.version(), resource.r#type.group());
            let is_prefix = |of: &str| format!("{of}.").starts_with(&format!("{}.", qualifier.trim_end_matches('.')));
            qualifier.is_empty() || is_prefix(group) || is_prefix(&format!("{version}.{group}"))
        };
        let named = self.kinds.iter().filter_map(|versions| versions.iter().find(|it| is_named(it) && is_in(it)));
        let mut found: Vec<_> = named.cloned().collect();
        if found.is_empty() {
            found.extend(self.kinds().filter(|resource| resource.is(word)).cloned());
        }
        if found.is_empty() {
            let hint = self.nearest(name).map(|it| format!("; did you mean {}?", qualified(it)));
            bail!(
                "the cluster has no kind {word:?}{}",
                hint.as_deref().unwrap_or("; `kubectl api-resources` lists them")
            );
        }
        Ok(found)
    }

    /// Where the object at an address is listed.
    pub(crate) fn scope_of(&self, address: &ObjectRef) -> Option<Scope> {
        Some(Scope::new(self.get(&address.r#type)?.clone(), address.namespace.as_deref()))
    }

    /// The address as the server has it: a cluster-scoped kind ignores the namespace.
    pub(crate) fn normalised(&self, mut address: ObjectRef) -> ObjectRef {
        if self.get(&address.r#type).is_some_and(|resource| !resource.is_namespaced) {
            address.namespace = None;
        }
        address
    }

    /// Among equally near kinds, those that people trace come first.
    fn nearest(&self, name: &str) -> Option<&Resource> {
        let name = Some(name.to_lowercase()).filter(|name| name.len() <= LONGEST_COMPARED)?;
        let distance =
            |resource: &Resource| resource.names().map(|own| strsim::osa_distance(&own.to_lowercase(), &name)).min();
        let scored = self.kinds().filter_map(|resource| Some((distance(resource)?, resource)));
        let near = scored.filter(|(distance, _)| *distance <= (name.len() / 3).clamp(1, 4));
        near.min_by_key(|(distance, resource)| (*distance, !resource.expects_report())).map(|(_, resource)| &**resource)
    }
}

fn group_and_kind(r#type: &TypeRef) -> (String, String) {
    (r#type.group().to_owned(), r#type.kind.clone())
}

fn qualified(resource: &Resource) -> String {
    format!("{}.{}", resource.r#type.kind.to_lowercase(), resource.r#type.group()).trim_end_matches('.').to_owned()
}

#[cfg(test)]
mod tests {
    use crate::testing::catalog;

    fn meaning(word: &str) -> String {
        match catalog().resolve(word) {
            Ok(kinds) => kinds.iter().map(|it| it.r#type.to_string()).collect::<Vec<_>>().join(", "),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn a_kind_answers_to_all_that_kubectl_takes() {
        for word in ["App", "app", "APPS", "ap", "apps.example.org", "app.v1.example.org", "app.example", "app.v1"] {
            assert_eq!(meaning(word), "App (example.org/v1)", "{word}");
        }
        assert_eq!(meaning("app.v1alpha1.example.org"), "App (example.org/v1alpha1)");
        assert_eq!(meaning("secret.v1."), "Secret (v1)");
        assert_eq!(meaning("claim"), "Shop (example.org/v1)");
        assert_eq!(meaning("bucket"), "Bucket (cloud.org/v1), Bucket (s3.services.k8s.aws/v1)");
    }

    #[test]
    fn an_unknown_kind_suggests_the_nearest() {
        assert!(meaning("databsae").ends_with("did you mean database.example.org?"));
        assert!(meaning("secert").ends_with("did you mean secret?"));
        assert!(meaning("app.other.org").ends_with("did you mean app.example.org?"));
        assert!(meaning(&"x".repeat(100_000)).ends_with("lists them"));
    }
}
