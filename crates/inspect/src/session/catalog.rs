//! The kinds that a cluster serves, and the words by which people name them.

use std::sync::Arc;

use anyhow::{Result, bail};
use plumb_client::Resource;
use plumb_object::{ObjectRef, TypeRef};

use super::{ResourceExt, Scope};

/// Comparing costs the product of the lengths, and no real name is this long.
const LONGEST_COMPARED: usize = 320;

/// Every kind that a cluster serves.
#[derive(Debug, Default)]
pub struct Catalog(plumb_client::Catalog);

impl From<plumb_client::Catalog> for Catalog {
    fn from(discovered: plumb_client::Catalog) -> Self {
        Self(discovered)
    }
}

impl Catalog {
    /// Each kind, in its preferred version.
    pub fn kinds(&self) -> impl Iterator<Item = &Arc<Resource>> {
        self.0.kinds()
    }

    /// A kind in this version or, if that is not served, in its preferred one.
    pub fn get(&self, r#type: &TypeRef) -> Option<&Arc<Resource>> {
        self.0.get(r#type)
    }

    /// The kinds that `TYPE[.VERSION][.GROUP]` or a category can mean, likeliest first. There is at least one.
    pub fn resolve(&self, word: &str) -> Result<Vec<Arc<Resource>>> {
        let (name, qualifier) = word.split_once('.').unwrap_or((word, ""));
        let is_named = |resource: &Resource| names(resource).any(|own| own.eq_ignore_ascii_case(name));
        let is_in = |resource: &Resource| {
            let (version, group) = (resource.r#type.version(), resource.r#type.group());
            let is_prefix = |of: &str| format!("{of}.").starts_with(&format!("{}.", qualifier.trim_end_matches('.')));
            qualifier.is_empty() || is_prefix(group) || is_prefix(&format!("{version}.{group}"))
        };
        let mut found = Vec::new();
        for versions in self.0.versions_by_kind() {
            if let Some(resource) = versions.iter().find(|resource| is_named(resource) && is_in(resource)) {
                found.push(resource.clone());
            }
        }
        if found.is_empty() {
            found.extend(self.kinds().filter(|resource| resource.is(word)).cloned());
        }
        if found.is_empty() {
            let hint = self.nearest(name).map(|nearest| format!("; did you mean {}?", qualified(nearest)));
            bail!(
                "the cluster has no kind {word:?}{}",
                hint.as_deref().unwrap_or("; `kubectl api-resources` lists them")
            );
        }
        Ok(found)
    }

    /// Where an object is listed.
    pub(crate) fn scope_of(&self, reference: &ObjectRef) -> Option<Scope> {
        Some(Scope::new(self.get(&reference.r#type)?.clone(), reference.namespace.as_deref()))
    }

    /// The reference as the server has it: a cluster-scoped kind ignores the namespace.
    pub(crate) fn normalised(&self, mut reference: ObjectRef) -> ObjectRef {
        if self.get(&reference.r#type).is_some_and(|resource| !resource.is_namespaced) {
            reference.namespace = None;
        }
        reference
    }

    /// Among equally near kinds, those that people trace come first.
    fn nearest(&self, name: &str) -> Option<&Resource> {
        let name = Some(name.to_lowercase()).filter(|name| name.len() <= LONGEST_COMPARED)?;
        let distance =
            |resource: &Resource| names(resource).map(|own| strsim::osa_distance(&own.to_lowercase(), &name)).min();
        let scored = self.kinds().filter_map(|resource| Some((distance(resource)?, resource)));
        let near = scored.filter(|(distance, _)| *distance <= (name.len() / 3).clamp(1, 4));
        near.min_by_key(|(distance, resource)| (*distance, !resource.expects_report())).map(|(_, resource)| &**resource)
    }
}

fn names(resource: &Resource) -> impl Iterator<Item = &str> {
    [&resource.r#type.kind, &resource.plural].into_iter().chain(&resource.aliases).map(String::as_str)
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
