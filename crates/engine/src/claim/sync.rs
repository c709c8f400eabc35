//! What flows from a claim's spec and metadata down to its composite, and what flows back up.

use plumb_api::UpdatePolicy;
use plumb_api::names::{annotation, finalizer, label, manager};
use plumb_object::json::set;
use plumb_object::{ObjectExt, ObjectRef};
use serde_json::{Map, Value, json};

use super::Claim;
use crate::metadata::add_finalizer;
use crate::patch::additions;

const COMPOSITION: &str = "compositionRef";
const REVISION: &str = "compositionRevisionRef";
const REVISION_SELECTOR: &str = "compositionRevisionSelector";
/// The fields of a claim's spec that are about the claim itself.
const OWN_FIELDS: [&str; 3] = ["compositeDeletePolicy", "resourceRef", "writeConnectionSecretToRef"];
/// The fields of a composite's spec that say what it may touch. A schema that is open would let a claim set them.
const COMPOSITES_FIELDS: [&str; 2] = ["claimRef", "resourceRefs"];
/// Annotations that are about the claim itself. Most it carries when it is composed, and its composite is nobody's
/// child.
const OWN_ANNOTATIONS: [&str; 8] = [
    annotation::RESTORE_COMPLETE,
    annotation::CHANGED_AT,
    annotation::LAST_CHANGE,
    annotation::MOVED_FROM,
    annotation::COMPOSED_BY,
    annotation::DEPENDS_ON,
    annotation::PRUNE,
    annotation::READY_WHEN,
];
/// What a Usage of the claim leaves on it. On the composite, it could replay a deletion that nobody has tried.
const USAGE_MARKS: [&str; 2] = [label::IN_USE, annotation::DELETION_ATTEMPT];

impl Claim<'_> {
    /// The merge patch that gives the claim its finalizer, the reference to its composite, and what that has chosen.
    /// It must be saved before the composite is created.
    pub(crate) fn patch(&self, composite: &Value) -> Option<Value> {
        let mut claim = self.object.clone();
        add_finalizer(&mut claim, finalizer::CLAIM);
        set(&mut claim, &["spec", "resourceRef"], ObjectRef::to(composite).to_entry(false));
        if let Some(name) = external_name(composite) {
            claim.set_annotation(annotation::EXTERNAL_NAME, name);
        }
        for field in [COMPOSITION, REVISION, REVISION_SELECTOR] {
            if let Some(chosen) = self.copied_from_composite(field, composite) {
                set(&mut claim, &["spec", field], chosen);
            }
        }
        additions(self.object, &claim)
    }

    /// Everything that the claim says of its composite. Applied on the server, it removes what it no longer says.
    pub(crate) fn composite(&self, name: &str, live: Option<&Value>) -> Value {
        let live = live.unwrap_or(&Value::Null);
        let claim = ObjectRef::to(self.object);
        let mut labels = self.propagated_metadata("labels");
        labels.insert(label::CLAIM_NAME.into(), claim.name.as_str().into());
        labels.insert(label::CLAIM_NAMESPACE.into(), claim.namespace.as_deref().into());
        let mut annotations = self.propagated_metadata("annotations");
        annotations.retain(|key, _| !OWN_ANNOTATIONS.contains(&key.as_str()));
        // Whatever has been named outside the cluster is never renamed.
        if let Some(name) = external_name(live) {
            annotations.insert(annotation::EXTERNAL_NAME.to_owned(), name.into());
        }

        let mut spec = self.object["spec"].as_object().cloned().unwrap_or_default();
        spec.retain(|field, _| self.propagates(field, live));
        // A choice that is no longer the claim's stands until the composite makes another. If the apply dropped it, the
        // server would leave a null in the object that the composite once wrote, and then refuse that.
        for field in [COMPOSITION, REVISION].into_iter().filter(|field| was_applied_by_claim(field, live)) {
            spec.entry(field).or_insert_with(|| live["spec"][field].clone());
        }
        spec.insert("claimRef".into(), claim.to_entry(true));
        let mut composite = json!({
            "apiVersion": self.composite_type.api_version,
            "kind": self.composite_type.kind,
            "metadata": {"name": name, "labels": labels},
            "spec": spec,
        });
        if !annotations.is_empty() {
            composite.set_metadata("annotations", annotations);
        }
        composite
    }

    /// Whether a field of the claim's spec is copied to its composite.
    fn propagates(&self, field: &str, composite: &Value) -> bool {
        match field {
            COMPOSITION => self.xrd.enforced_composition_ref.is_none(),
            REVISION => self.is_pinned(composite),
            _ => !OWN_FIELDS.contains(&field) && !COMPOSITES_FIELDS.contains(&field),
        }
    }

    /// The composite's choice that is copied to a field of the claim, if any is.
    fn copied_from_composite(&self, field: &str, composite: &Value) -> Option<Value> {
        let chosen = || Some(composite["spec"][field].clone()).filter(|chosen| !chosen.is_null());
        match field {
            _ if !self.propagates(field, composite) => chosen(),
            _ if !self.object["spec"][field].is_null() => None,
            // A pin that the claim leaves open stays the composite's to move.
            REVISION => None,
            // A selector that came down must not come back up once the claim drops it. The default takes its place.
            REVISION_SELECTOR if was_applied_by_claim(field, composite) => {
                let default = self.xrd.default_composition_revision_selector.as_ref()?;
                Some(json!({"matchLabels": default.match_labels}))
            }
            _ => chosen(),
        }
    }

    /// Whether the update policy is Manual. The claim's own comes first, so that one edit can both turn to Manual and
    /// name a revision.
    fn is_pinned(&self, composite: &Value) -> bool {
        match [self.object, composite].iter().find_map(|object| object["spec"]["compositionUpdatePolicy"].as_str()) {
            Some(policy) => policy == "Manual",
            None => self.xrd.default_composition_update_policy == Some(UpdatePolicy::Manual),
        }
    }

    /// The `labels` or `annotations` that are copied to the composite. Kubernetes' own, such as kubectl's last applied
    /// configuration, are about the claim.
    fn propagated_metadata(&self, field: &str) -> Map<String, Value> {
        let mut entries = self.object["metadata"][field].as_object().cloned().unwrap_or_default();
        entries.retain(|key, _| {
            let domain = key.split_once('/').map_or(key.as_str(), |(domain, _)| domain);
            !domain.ends_with("kubernetes.io") && !domain.ends_with("k8s.io") && !USAGE_MARKS.contains(&key.as_str())
        });
        entries
    }
}

/// Whether the claim's last apply stated a field of the composite's spec, and nobody has changed it since.
fn was_applied_by_claim(field: &str, composite: &Value) -> bool {
    let mut managers = composite.managed_fields().iter();
    managers.any(|entry| {
        entry["manager"] == manager::CLAIM && entry["fieldsV1"]["f:spec"][format!("f:{field}")].is_object()
    })
}

fn external_name(object: &Value) -> Option<&str> {
    object.annotation(annotation::EXTERNAL_NAME).filter(|name| !name.is_empty())
}
