//! Which Composition, and which revision of it, a composite uses.

use plumb_api::UpdatePolicy;
use plumb_api::composition::CompositionRevision;
use plumb_api::names::{finalizer, label};
use plumb_api::xrd::{Scope, XrdSpec};
use plumb_object::json::set;
use plumb_object::{ObjectRef, TypeRef};
use serde_json::{Value, json};

use crate::Composite;
use crate::composite::restore::has_been_evaluated;
pub use crate::composite::rules::Labels;

/// The outcome of choosing, as the composite records it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Selection {
    /// The Composition. A composite that is pinned to a revision may do without.
    pub composition: Option<String>,
    /// The revision.
    pub revision: String,
    /// The XRD's default revision selector, if it has just been adopted.
    pub default_revision_labels: Option<Labels>,
    /// The revision's `writeConnectionSecretsToNamespace`.
    pub secret_namespace: Option<String>,
}

impl Composite<'_> {
    /// With its label, its choice of Composition, and what follows from that.
    #[must_use]
    pub fn with_selection(mut self, selection: &Selection) -> Self {
        if self.label(label::COMPOSITE).is_none() {
            self.set(&["metadata", "labels", label::COMPOSITE], self.name().into());
        }
        if let Some(composition) = &selection.composition {
            self.set_crossplane_spec(&["compositionRef", "name"], composition.as_str().into());
        }
        self.set_crossplane_spec(&["compositionRevisionRef", "name"], selection.revision.as_str().into());
        if let Some(labels) = &selection.default_revision_labels {
            self.set_crossplane_spec(&["compositionRevisionSelector", "matchLabels"], json!(labels));
        }
        if let Some(namespace) = &selection.secret_namespace
            && self.rules.scope == Scope::LegacyCluster
            && self.crossplane_spec()["writeConnectionSecretToRef"].is_null()
        {
            self.set_crossplane_spec(
                &["writeConnectionSecretToRef"],
                json!({"name": self.uid(), "namespace": namespace}),
            );
        }
        self
    }
}

/// Refuses a revision that is for another kind. An XRD's versions share one shape, so the version does not matter.
pub(crate) fn check_type(revision: &CompositionRevision, own_type: &TypeRef) -> Result<(), String> {
    let made_for = &revision.spec.composite_type_ref;
    if !made_for.is_same_kind(own_type) {
        return Err(format!("CompositionRevision {} is for {made_for}, not {own_type}", revision.metadata.name));
    }
    Ok(())
}

/// A `Manual` composite that is pinned to a revision of another Composition than the one that it must use. Running the
/// pin would get round that choice, and moving on is what `Manual` forbids, so a person decides.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct PinMismatch {
    /// The Composition that it must use.
    pub(crate) composition: String,
    explanation: String,
}

impl PinMismatch {
    /// The mismatch in a selection, if there is one.
    pub(crate) fn of(selection: &Selection, revision: &CompositionRevision, xrd: &XrdSpec) -> Option<Self> {
        let composition = selection.composition.clone()?;
        let origin = revision.metadata.labels.get(label::COMPOSITION_NAME).filter(|origin| **origin != composition)?;
        let source = if xrd.enforced_composition_ref.is_some() { "its XRD enforces" } else { "its compositionRef is" };
        let explanation = format!(
            "it is pinned to revision {} of Composition {origin:?}, but {source} {composition:?}, so neither runs",
            selection.revision
        );
        Some(Self { composition, explanation })
    }

    /// Explains the mismatch, with the command that pins the composite to `newest`, a revision of the right
    /// Composition.
    pub(crate) fn message(&self, composite: &Composite<'_>, newest: &str) -> String {
        format!("{}. To move it: {}", self.explanation, pin_command(composite, newest))
    }
}

/// The question for a `Manual` composite that was replaced, and has no record of the revision that it was pinned to.
pub(crate) fn lost_pin(composite: &Composite<'_>, xrd: &XrdSpec, selection: &Selection) -> Option<String> {
    let was_replaced = has_been_evaluated(&composite.object) && !composite.has_finalizer(finalizer::COMPOSITE);
    if !was_replaced || !is_manual(composite, xrd) || current_revision(composite).is_some() {
        return None;
    }
    let command = pin_command(composite, &selection.revision);
    Some(format!("it is Manual, and a replacement has wiped its pin. To take the newest revision: {command}"))
}

/// The command that pins a composite to a revision. It patches the claim if there is one, since that passes its pin
/// down.
fn pin_command(composite: &Composite<'_>, revision: &str) -> String {
    let target = composite.claim().unwrap_or_else(|| ObjectRef::to(&composite.object));
    let mut patch = Value::Null;
    set(&mut patch, &[composite.crossplane_spec_path(), &["compositionRevisionRef", "name"]].concat(), revision.into());
    let patch = patch.to_string();
    format!(
        "kubectl patch {} --type merge --patch {}",
        target.for_kubectl(),
        shlex::try_quote(&patch).unwrap_or_default()
    )
}

impl Selection {
    /// The outcome of choosing this revision.
    pub fn new(
        composite: &Composite<'_>,
        xrd: &XrdSpec,
        composition: Option<String>,
        revision: &CompositionRevision,
    ) -> Self {
        Self {
            composition,
            revision: revision.metadata.name.clone(),
            default_revision_labels: default_revision_labels(composite, xrd),
            secret_namespace: revision.spec.write_connection_secrets_to_namespace.clone(),
        }
    }
}

/// One object by its name, or the best of those with some labels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Choice {
    /// This one.
    Named(String),
    /// Any Composition with these labels, or the newest revision.
    Labelled(Labels),
}

/// The XRD's enforced Composition, else the composite's own, else the XRD's default unless there is a selector or a
/// pin.
pub fn composition(composite: &Composite<'_>, xrd: &XrdSpec) -> Choice {
    let selector = labels(&composite.crossplane_spec()["compositionSelector"]);
    let enforced = xrd.enforced_composition_ref.as_ref().map(|enforced| enforced.name.as_str());
    let is_open = selector.is_none() && !matches!(revision(composite, xrd), Choice::Named(_));
    let default = xrd.default_composition_ref.as_ref().filter(|_| is_open).map(|default| default.name.as_str());
    match enforced.or(name(composite, "compositionRef")).or(default) {
        Some(name) => Choice::Named(name.to_owned()),
        None => Choice::Labelled(selector.unwrap_or_default()),
    }
}

/// A Manual composite keeps the revision that it has. Only an Automatic one heeds a selector.
pub fn revision(composite: &Composite<'_>, xrd: &XrdSpec) -> Choice {
    match (is_manual(composite, xrd), current_revision(composite)) {
        (true, Some(pinned)) => Choice::Named(pinned.to_owned()),
        (true, None) => Choice::Labelled(Labels::new()),
        (false, _) => {
            let own = labels(&composite.crossplane_spec()["compositionRevisionSelector"]);
            Choice::Labelled(own.or_else(|| default_revision_labels(composite, xrd)).unwrap_or_default())
        }
    }
}

fn is_manual(composite: &Composite<'_>, xrd: &XrdSpec) -> bool {
    match composite.crossplane_spec()["compositionUpdatePolicy"].as_str() {
        Some(policy) => policy == "Manual",
        None => xrd.default_composition_update_policy == Some(UpdatePolicy::Manual),
    }
}

/// The XRD's default revision selector, for a composite that has never had a revision or a selector.
pub(crate) fn default_revision_labels(composite: &Composite<'_>, xrd: &XrdSpec) -> Option<Labels> {
    let is_new =
        current_revision(composite).is_none() && composite.crossplane_spec()["compositionRevisionSelector"].is_null();
    xrd.default_composition_revision_selector.as_ref().filter(|_| is_new).map(|default| default.match_labels.clone())
}

/// The revision that a composite has recorded.
pub fn current_revision<'a>(composite: &'a Composite<'_>) -> Option<&'a str> {
    name(composite, "compositionRevisionRef")
}

fn name<'a>(composite: &'a Composite<'_>, reference: &str) -> Option<&'a str> {
    composite.crossplane_spec()[reference]["name"].as_str()
}

fn labels(selector: &Value) -> Option<Labels> {
    let pairs = selector.as_object()?.get("matchLabels").and_then(Value::as_object).into_iter().flatten();
    Some(pairs.filter_map(|(name, value)| Some((name.clone(), value.as_str()?.to_owned()))).collect())
}

#[cfg(test)]
mod tests {

    use super::*;
    use crate::testing::NAMESPACED;

    fn choices(crossplane_spec: Value, mut xrd: Value) -> (Choice, Choice) {
        xrd["group"] = json!("example.org");
        xrd["names"] = json!({"kind": "App", "plural": "apps"});
        xrd["versions"] = json!([]);
        let xrd = serde_json::from_value(xrd).unwrap();
        let composite = Composite::new(json!({"spec": {"crossplane": crossplane_spec}}), &NAMESPACED);
        (composition(&composite, &xrd), revision(&composite, &xrd))
    }

    fn named(name: &str) -> Choice {
        Choice::Named(name.into())
    }

    fn tier(value: &str) -> Choice {
        Choice::Labelled([("tier".into(), value.into())].into())
    }

    #[test]
    fn compositions_are_chosen_in_crossplanes_order() {
        let own = json!({"compositionRef": {"name": "own"}});
        let default = json!({"defaultCompositionRef": {"name": "default"}});
        assert_eq!(choices(own.clone(), json!({"enforcedCompositionRef": {"name": "enforced"}})).0, named("enforced"));
        assert_eq!(choices(own, default.clone()).0, named("own"));
        assert_eq!(choices(json!({}), default.clone()).0, named("default"));
        assert_eq!(choices(json!({"compositionSelector": {"matchLabels": {"tier": "a"}}}), default).0, tier("a"));
    }

    #[test]
    fn only_manual_pins_and_the_default_selector_is_for_newcomers() {
        let used = json!({"compositionRevisionRef": {"name": "r1"}});
        let default = json!({"defaultCompositionRevisionSelector": {"matchLabels": {"tier": "stable"}}});
        assert_eq!(choices(used.clone(), json!({"defaultCompositionUpdatePolicy": "Manual"})).1, named("r1"));
        assert_eq!(choices(used, default.clone()).1, Choice::Labelled(Labels::new()));
        assert_eq!(choices(json!({}), default).1, tier("stable"));
    }
}
