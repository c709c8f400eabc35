//! What a revision makes of the objects in its package, and of those that are already in the cluster.

use plumb_api::crd;
use plumb_api::managed::{Mrd, State};
use plumb_api::package::{PackageKind, PackageOptions};
use plumb_object::json::{self, text};
use plumb_object::{Kind, ObjectExt, OwnerReference};
use serde_json::{Value, json};

use crate::json::{at, default};
use crate::workload::PORT;

pub(super) const WEBHOOK_KINDS: [&str; 2] = ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"];
const CONFIGURATION_KINDS: [&str; 6] = [
    "CompositeResourceDefinition",
    "Composition",
    "ManagedResourceActivationPolicy",
    "Operation",
    "CronOperation",
    "WatchOperation",
];
const DELETE_POLICY: &str = "defaultCompositeDeletePolicy";
/// The kinds that configure a provider, and are not managed resources.
const PLAIN_KINDS: [&str; 4] =
    ["ProviderConfig", "ClusterProviderConfig", "ProviderConfigUsage", "ClusterProviderConfigUsage"];
/// The groups that no package may define kinds in, since it could then rewrite or delete one of our CRDs.
const RESERVED_GROUPS: [&str; 4] =
    ["apiextensions.crossplane.io", "ops.crossplane.io", "pkg.crossplane.io", "protection.crossplane.io"];

/// Where the API server finds a package's webhooks.
#[derive(Clone, Debug, Default)]
pub(super) struct Webhooks {
    pub(super) namespace: String,
    pub(super) service: String,
    /// In base64.
    pub(super) ca_bundle: String,
}

/// How one revision owns the objects of its package, and what it changes in them.
pub(super) struct Ownership<'a> {
    pub(super) kind: PackageKind,
    pub(super) revision: OwnerReference,
    /// The package's name, which is all that a restored revision knows of it.
    pub(super) package_name: &'a str,
    /// The package, which owns the objects too, so that they outlast the revision that brought them.
    pub(super) package: Option<OwnerReference>,
    /// See [`crate::permanent_owner`].
    pub(super) permanent_owner: OwnerReference,
    /// The UIDs of the package's other revisions.
    pub(super) siblings: Vec<&'a str>,
    pub(super) options: &'a PackageOptions,
    /// The state of the ManagedResourceDefinitions that CRDs become, if they do.
    pub(super) definitions: Option<State>,
    pub(super) webhooks: Webhooks,
}

impl Ownership<'_> {
    /// The object as the cluster should have it, or nothing for a kind that this kind of package cannot install.
    pub(super) fn desired(&self, mut object: Value) -> Result<Option<Value>, String> {
        let kind = object.kind().to_owned();
        let is_definition = kind == crd::KIND || kind == Mrd::KIND;
        let is_webhook = WEBHOOK_KINDS.contains(&kind.as_str());
        let is_allowed = match self.kind {
            PackageKind::Configuration => CONFIGURATION_KINDS.contains(&kind.as_str()),
            PackageKind::Provider => is_definition || is_webhook,
            PackageKind::Function => kind == crd::KIND,
        };
        if !is_allowed {
            return Ok(None);
        }
        let (metadata, group) = (object["metadata"].take(), text(&object["spec"]["group"]));
        if RESERVED_GROUPS.contains(&group) {
            return Err(format!("its {kind} {} is in the reserved group {group}", text(&metadata["name"])));
        }
        let kept = ["name", "labels", "annotations"].into_iter().filter(|field| !metadata[field].is_null());
        object["metadata"] = kept.map(|field| (field, metadata[field].clone())).collect();
        json::remove(&mut object, &["status"]);
        for (key, value) in &self.options.common_labels {
            object.set_label(key, value);
        }
        for (key, value) in &self.options.common_annotations {
            object.set_annotation(key, value);
        }

        if is_webhook {
            self.point_webhooks_at_service(&mut object);
        } else if is_definition && object["spec"]["conversion"]["strategy"] == "Webhook" {
            self.point_at_service(at(&mut object, "spec.conversion.webhook.clientConfig"));
        }
        let is_managed = kind == crd::KIND && !PLAIN_KINDS.contains(&text(&object["spec"]["names"]["kind"]));
        if let Some(state) = self.definitions.filter(|_| is_managed) {
            object["apiVersion"] = Mrd::API_VERSION.into();
            object["kind"] = Mrd::KIND.into();
            *at(&mut object, "spec.state") = json!(state);
        }
        Ok(Some(object))
    }

    /// Points a webhook configuration at the package's Service. Packages all name theirs alike, so it is renamed too.
    fn point_webhooks_at_service(&self, configuration: &mut Value) {
        let name = format!("crossplane-{}-{}", self.kind.name().to_lowercase(), self.package_name);
        configuration.set_metadata("name", name);
        for webhook in configuration.get_mut("webhooks").and_then(Value::as_array_mut).into_iter().flatten() {
            self.point_at_service(at(webhook, "clientConfig"));
        }
    }

    fn point_at_service(&self, client: &mut Value) {
        let Webhooks { namespace, service, ca_bundle } = &self.webhooks;
        // A revision that is checked before any certificate exists has none, and an MRD refuses an empty one.
        *at(client, "caBundle") = if ca_bundle.is_empty() { Value::Null } else { ca_bundle.as_str().into() };
        *at(client, "service.namespace") = namespace.as_str().into();
        *at(client, "service.name") = service.as_str().into();
        *at(client, "service.port") = PORT.into();
    }

    /// Who controls an object, unless that is a revision of this package.
    pub(super) fn other_controller<'o>(&self, owners: &'o [OwnerReference]) -> Option<&'o OwnerReference> {
        let is_same_package = |uid: &str| uid == self.revision.uid || self.siblings.contains(&uid);
        owners.iter().find(|owner| owner.controller && !is_same_package(&owner.uid))
    }

    /// An object's owners once the revision and its package are among them.
    pub(super) fn owners(&self, present: &[OwnerReference], controls: bool) -> Vec<OwnerReference> {
        let mut owners = present.to_vec();
        for joining in [&self.revision].into_iter().chain(&self.package) {
            if !owners.iter().any(|owner| owner.uid == joining.uid) {
                owners.push(OwnerReference { controller: false, ..joining.clone() });
            }
        }
        if controls {
            for owner in &mut owners {
                owner.controller = owner.uid == self.revision.uid;
            }
        }
        owners
    }
}

/// What replaces `live`: the content of `desired`, with the metadata that others have added and any activation.
pub(super) fn merged_with_live(mut desired: Value, live: &Value) -> Value {
    let given = std::mem::replace(&mut desired["metadata"], live["metadata"].clone());
    desired.remove_metadata("managedFields");
    for part in ["labels", "annotations"] {
        for (key, value) in json::fields(&given[part]) {
            desired["metadata"][part][key] = value.clone();
        }
    }
    // The stored version has this default and v2 has none, so leaving it out would count as an edit.
    if live["spec"][DELETE_POLICY] == "Background" {
        default(&mut desired, &format!("spec.{DELETE_POLICY}"), "Background");
    }
    if live.kind() == Mrd::KIND && live["spec"]["state"] == "Active" {
        *at(&mut desired, "spec.state") = "Active".into();
    }
    desired
}

#[cfg(test)]
mod tests {
    use super::*;

    fn owner(uid: &str, controller: bool) -> OwnerReference {
        OwnerReference { kind: "Provider".into(), name: uid.into(), uid: uid.into(), controller, ..Default::default() }
    }

    fn ownership(options: &PackageOptions) -> Ownership<'_> {
        Ownership {
            kind: PackageKind::Provider,
            revision: owner("new", true),
            package_name: "package",
            package: Some(owner("package", true)),
            permanent_owner: OwnerReference::default(),
            siblings: vec!["old"],
            options,
            definitions: Some(State::Inactive),
            webhooks: Webhooks { namespace: "n".into(), service: "s".into(), ca_bundle: "b".into() },
        }
    }

    #[test]
    fn managed_kinds_become_definitions_and_stay_active_once_they_are() {
        let options = PackageOptions::default();
        let desired = |group, kind| {
            let spec = json!({"group": group, "names": {"kind": kind}, "conversion": {"strategy": "Webhook"}});
            ownership(&options).desired(json!({"kind": crd::KIND, "metadata": {"name": "a", "uid": "u"}, "spec": spec}))
        };
        let bucket = desired("g", "Bucket").unwrap().unwrap();
        assert_eq!((text(&bucket["kind"]), text(&bucket["spec"]["state"])), (Mrd::KIND, "Inactive"));
        assert_eq!(bucket["metadata"], json!({"name": "a"}));
        assert_eq!(bucket["spec"]["conversion"]["webhook"]["clientConfig"]["service"]["name"], "s");
        let live = json!({"kind": Mrd::KIND, "metadata": {"finalizers": ["f"]}, "spec": {"state": "Active", "old": 1}});
        let replacement = merged_with_live(bucket, &live);
        assert_eq!((text(&replacement["spec"]["state"]), &replacement["spec"]["old"]), ("Active", &Value::Null));
        assert_eq!(replacement["metadata"], live["metadata"]);

        assert_eq!(desired("g", "ProviderConfig").unwrap().unwrap()["kind"], crd::KIND);
        assert!(desired("pkg.crossplane.io", "Lock").unwrap_err().contains("reserved"));
        assert_eq!(ownership(&options).desired(json!({"kind": "ClusterRoleBinding"})), Ok(None));
    }

    #[test]
    fn control_passes_between_siblings_only() {
        let options = PackageOptions::default();
        let (ownership, present) = (ownership(&options), [owner("old", true)]);
        assert_eq!(
            ownership.owners(&present, true),
            [owner("old", false), owner("new", true), owner("package", false)]
        );
        assert_eq!(
            ownership.owners(&present, false),
            [owner("old", true), owner("new", false), owner("package", false)]
        );
        assert!(
            ownership.other_controller(&present).is_none()
                && ownership.other_controller(&[owner("other", true)]).is_some()
        );
    }
}
