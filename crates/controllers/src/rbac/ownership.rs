//! Whether a kind is really that of the XRD or the package that names it.
//!
//! A name is all that RBAC goes by, and anyone can write `clusterrolebindings.rbac.authorization.k8s.io` on a
//! definition that never takes effect. So rights are given only for a kind that is the grantee's, or that is nobody's
//! yet.

use std::collections::BTreeSet;

use plumb_api::managed::Mrd;
use plumb_api::wording::some_of;
use plumb_client::{Api, ApiError, Cluster, Selector};
use plumb_object::{Kind, Metadata, TypeRef};
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec, Watched};
use plumb_status::Report;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::roles::Resource;

/// For reading CRDs' owners, which their status does not affect.
pub(super) const CRDS: WatchSpec = WatchSpec { role: "CustomResourceDefinition", predicate: Predicate::SpecOrMetadata };
const API_SERVICES: WatchSpec = WatchSpec { role: "APIService", predicate: Predicate::SpecOrMetadata };

const KUBERNETES_DOMAINS: [&str; 2] = ["k8s.io", "kubernetes.io"];
const CORE_GROUPS: [&str; 4] =
    ["apiextensions.crossplane.io", "ops.crossplane.io", "pkg.crossplane.io", "protection.crossplane.io"];

/// The API servers that extend the cluster's. Their kinds have no CRD that could tell whose they are.
pub(super) struct AggregatedApis {
    api: Api,
    _watched: Watched,
}

impl AggregatedApis {
    pub(super) async fn watch(cluster: &Cluster) -> Result<Self, ApiError> {
        let api = cluster.api(&TypeRef::new("apiregistration.k8s.io/v1", "APIService")).await?;
        Ok(Self { _watched: Watched::new(api.clone()), api })
    }

    /// The groups that they serve. Every new group of CRDs is an APIService too, so changes wake nothing.
    pub(super) async fn groups(&self, ctx: &ReconcileContext) -> Result<BTreeSet<String>, ReconcileError> {
        #[derive(Deserialize)]
        struct ApiService {
            spec: Spec,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Spec {
            group: String,
            service: Option<IgnoredAny>,
        }
        let services = ctx.select(&self.api, Selector::default(), API_SERVICES).await?;
        ctx.forget(&self.api, Selector::default(), API_SERVICES);
        let mut groups = BTreeSet::new();
        for service in services {
            let spec = &service.view::<ApiService>()?.spec;
            if spec.service.is_some() {
                groups.insert(spec.group.clone());
            }
        }
        Ok(groups)
    }
}

/// What rights are granted for: an XRD, or a provider together with its family.
pub(super) struct Grantee<'a> {
    /// The UIDs of the objects whose CRDs count as its own.
    pub(super) owners: Vec<&'a str>,
    /// See [`AggregatedApis::groups`].
    pub(super) aggregated_groups: &'a BTreeSet<String>,
}

impl Grantee<'_> {
    /// Why it gets no rights on a kind, if it does not. `crd` is the kind's CRD, if there is one.
    pub(super) fn denial(&self, kind: Resource<'_>, crd: Option<&Metadata>) -> Option<String> {
        let why = self.denial_by_name(kind).map(String::from).or_else(|| self.denial_by_owners(crd?))?;
        Some(format!("{kind} ({why})"))
    }

    fn denial_by_name(&self, Resource { plural, group }: Resource<'_>) -> Option<&'static str> {
        let is_label =
            |text: &str| !text.is_empty() && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        let is_within = |domain| group.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
        if !is_label(plural) || !group.split('.').all(is_label) {
            Some("no CRD can have that name")
        } else if !group.contains('.') || KUBERNETES_DOMAINS.into_iter().any(is_within) {
            Some("its group is Kubernetes's")
        } else if CORE_GROUPS.contains(&group) {
            Some("its group is Plumbline's")
        } else {
            self.aggregated_groups.contains(group).then_some("another API server has its group")
        }
    }

    fn denial_by_owners(&self, crd: &Metadata) -> Option<String> {
        let is_ours = |uid: &str| self.owners.contains(&uid);
        if let Some(controller) = crd.controller() {
            let (kind, name) = (&controller.kind, &controller.name);
            return (!is_ours(&controller.uid)).then(|| format!("its CRD is controlled by {kind} {name}"));
        }
        // Between two revisions, a managed resource's CRD has only its definition as an owner.
        let is_in_transit = crd.owner_references.iter().any(|owner| is_ours(&owner.uid) || owner.kind == Mrd::KIND);
        (!is_in_transit).then(|| "its CRD was installed by something else".to_owned())
    }
}

/// Stalled if any kind was denied. Retrying would not help, and a change to the kind's CRD starts a reconcile.
pub(super) fn report(denials: &[String]) -> Report {
    if denials.is_empty() {
        return Report::ready();
    }
    Report::stalled("ForeignKind", &format!("no rights are granted on {}", some_of(denials)))
}

#[cfg(test)]
mod tests {
    use plumb_object::OwnerReference;

    use super::*;

    fn allows(name: &str, owners: Option<&[(&str, &str, bool)]>) -> bool {
        let owner = |&(kind, uid, controller): &(&str, &str, bool)| OwnerReference {
            kind: kind.into(),
            uid: uid.into(),
            controller,
            ..OwnerReference::default()
        };
        let crd =
            owners.map(|all| Metadata { owner_references: all.iter().map(owner).collect(), ..Metadata::default() });
        let grantee = Grantee { owners: vec!["ours"], aggregated_groups: &["route.openshift.io".into()].into() };
        grantee.denial(Resource::defined_by(name).unwrap(), crd.as_ref()).is_none()
    }

    #[test]
    fn names_that_are_not_a_packages_to_take_are_refused_whoever_owns_their_crd() {
        for name in [
            "clusterrolebindings.rbac.authorization.k8s.io",
            "deployments.apps",
            "pods.",
            "*.example.org",
            "disks.*",
            "disks/status.example.org",
            "things.kubernetes.io",
            "providers.pkg.crossplane.io",
            "routes.route.openshift.io",
        ] {
            assert!(!allows(name, None) && !allows(name, Some(&[("ProviderRevision", "ours", true)])), "{name}");
        }
        for name in ["clusters.cluster.x-k8s.io", "objects.kubernetes.crossplane.io", "buckets.s3.services.k8s.aws"] {
            assert!(allows(name, None), "{name}");
        }
    }

    #[test]
    fn a_crd_that_exists_is_its_controllers_and_stays_granted_between_revisions() {
        let (revision, name) = ("ProviderRevision", "disks.example.org");
        assert!(allows(name, Some(&[(revision, "theirs", false), (revision, "ours", true)])));
        assert!(allows(name, Some(&[(revision, "ours", false)])));
        assert!(allows(name, Some(&[(Mrd::KIND, "definition", false)])));

        assert!(!allows(name, Some(&[(revision, "ours", false), (revision, "theirs", true)])));
        assert!(!allows(name, Some(&[(Mrd::KIND, "definition", false), (revision, "theirs", true)])));
        assert!(!allows(name, Some(&[(revision, "theirs", false)])));
        assert!(!allows(name, Some(&[])));
    }
}
