//! The roles for a provider's kinds, and the binding that its pods run with.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use plumb_api::managed::Mrd;
use plumb_api::names::label;
use plumb_api::package::{ProviderRevision, SAFE_START, has_capability};
use plumb_client::{Key, Selector};
use plumb_object::{Kind, Metadata, OwnerReference, TypeRef};
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, Reconciler, WatchSpec};
use plumb_status::Report;
use serde::Deserialize;

use super::apply;
use super::ownership::{self, AggregatedApis, CRDS, Grantee};
use super::roles::{self, Resource};

const FAMILY: &str = "pkg.crossplane.io/provider-family";
const REVISIONS: WatchSpec = WatchSpec { role: "ProviderRevision", predicate: Predicate::Everything };
const DEPLOYMENTS: WatchSpec = WatchSpec { role: "Deployment", predicate: Predicate::SpecOrMetadata };

/// As much of a ProviderRevision as bears on its rights.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Revision {
    metadata: Metadata,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    image: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Status {
    object_refs: Vec<PackageObject>,
    capabilities: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PackageObject {
    kind: String,
    name: String,
}

impl Revision {
    fn definitions(&self) -> impl Iterator<Item = &str> {
        let defines =
            |content: &&PackageObject| ["CustomResourceDefinition", Mrd::KIND].contains(&content.kind.as_str());
        self.status.object_refs.iter().filter(defines).map(|content| content.name.as_str())
    }

    fn has_safe_start(&self) -> bool {
        has_capability(&self.status.capabilities, SAFE_START)
    }

    /// Any package can put a family's label on itself, so only its own publisher's count as its family.
    fn has_the_publisher_of(&self, other: &Self) -> bool {
        publisher(&self.spec.image).is_some_and(|ours| Some(ours) == publisher(&other.spec.image))
    }
}

/// The registry, and the first part of the path in it.
fn publisher(image: &str) -> Option<(&str, &str)> {
    let (registry, path) = image.split_once('/')?;
    Some((registry, path.split(['/', ':', '@']).next()?))
}

pub(super) struct Revisions {
    pub(super) namespace: String,
    pub(super) aggregated_apis: AggregatedApis,
}

impl Reconciler for Revisions {
    type Memory = ();
    const KEEPS_STATUS: bool = false;

    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        if ctx.object().is_deleting() {
            return Ok(Report::ready());
        }
        let revision = ctx.object().view::<Revision>()?;
        let owner = OwnerReference::controlled_by(TypeRef::of::<ProviderRevision>(), &revision.metadata);
        let denials = self.apply_roles(ctx, &revision, &owner).await?;
        let accounts = self.accounts(ctx, &owner).await?;
        apply::binding(ctx, &roles::system_name(&owner.name), &accounts, &owner).await?;
        Ok(ownership::report(&denials))
    }
}

impl Revisions {
    /// Applies the revision's roles. Returns why it gets no rights on some kinds of its own package.
    async fn apply_roles(
        &self,
        ctx: &ReconcileContext,
        revision: &Revision,
        owner: &OwnerReference,
    ) -> Result<Vec<String>, ReconcileError> {
        let mut family = with_same_label(ctx, revision, FAMILY).await?;
        family.retain(|member| member.has_the_publisher_of(revision));
        let own: BTreeSet<&str> = revision.definitions().collect();
        let names: BTreeSet<&str> =
            family.iter().flat_map(|member| member.definitions()).chain(own.iter().copied()).collect();
        // A restore from backup loses the status, which is no reason to take a running provider's rights.
        if names.is_empty() {
            return Ok(Vec::new());
        }
        let siblings = with_same_label(ctx, revision, label::PACKAGE).await?;
        let owners = family.iter().chain(&siblings).map(|related| &related.metadata.uid).chain([&owner.uid]);
        let aggregated_groups = &self.aggregated_apis.groups(ctx).await?;
        let grantee = Grantee { owners: owners.map(String::as_str).collect(), aggregated_groups };
        let crds = ctx.select(ctx.cluster().crd_changes(), Selector::default(), CRDS).await?;
        let crds: HashMap<_, _> = crds.iter().map(|crd| (crd.key().name(), crd)).collect();

        let mut kinds = BTreeSet::new();
        let mut denials = Vec::new();
        for name in names {
            let Some(kind) = Resource::defined_by(name) else { continue };
            match grantee.denial(kind, crds.get(name).map(|crd| crd.metadata()).as_deref()) {
                Some(denial) if own.contains(name) => denials.push(denial),
                // The member of the family whose kind it is reports it.
                Some(_) => {}
                None => {
                    kinds.insert(kind);
                }
            }
        }
        apply::roles(ctx, &roles::of_provider(&owner.name, &kinds, revision.has_safe_start()), owner).await?;
        Ok(denials)
    }

    /// The service accounts of the revision's Deployments.
    ///
    /// Whoever can make a Deployment can name any owner on it, so those in other namespaces do not count.
    async fn accounts(&self, ctx: &ReconcileContext, owner: &OwnerReference) -> Result<Vec<Key>, ReconcileError> {
        let api = ctx.cluster().api(&TypeRef::new("apps/v1", "Deployment")).await?;
        let here = Selector { namespace: Some(self.namespace.clone()), ..Selector::default() };
        let mut accounts = BTreeSet::new();
        for deployment in ctx.select(&api, here, DEPLOYMENTS).await? {
            if deployment.metadata().is_owned_by(&owner.uid) {
                let json = deployment.json()?;
                if let Some(name) = json["spec"]["template"]["spec"]["serviceAccountName"].as_str() {
                    accounts.insert(Key::new(Some(&self.namespace), name));
                }
            }
        }
        Ok(accounts.into_iter().collect())
    }
}

/// The revisions that have this one's value of a label, itself among them. None if it has no value.
async fn with_same_label(
    ctx: &ReconcileContext,
    revision: &Revision,
    label: &str,
) -> Result<Vec<Arc<Revision>>, ReconcileError> {
    let Some(value) = revision.metadata.labels.get(label).filter(|value| !value.is_empty()) else {
        return Ok(Vec::new());
    };
    let api = ctx.cluster().api_of::<ProviderRevision>().await?;
    let found = ctx.select(&api, Selector::label(label, value), REVISIONS).await?;
    Ok(found.iter().map(|revision| revision.view()).collect::<Result<_, _>>()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_is_of_one_organisation_in_one_registry() {
        let of = |image: &str| Revision { spec: Spec { image: image.into() }, ..Revision::default() };
        for (image, expected) in [
            ("r.example.org:5000/acme/nested/provider-b@sha256:00", true),
            ("r.example.org:5000/acme2/provider-b:v1", false),
            ("r.example.org:5000/other/acme/provider-b:v1", false),
            ("r.example.org/acme/provider-b:v1", false),
            ("acme/provider-b:v1", false),
        ] {
            assert_eq!(
                of(image).has_the_publisher_of(&of("r.example.org:5000/acme/provider-a:v1")),
                expected,
                "{image}"
            );
        }
        assert!(!of("provider-a").has_the_publisher_of(&of("provider-b")));
    }
}
