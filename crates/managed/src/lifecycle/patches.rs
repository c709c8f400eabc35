//! What the lifecycle saves on the object before and after a change. Nothing here does I/O.

use jiff::Timestamp;
use plumb_api::names::annotation::EXTERNAL_NAME;
use plumb_object::Metadata;
use serde_json::{Map, Value, json};

use crate::create_attempt::{self, AnnotationPatch};
use crate::decision::Action;
use crate::{Conventions, Created, Creation, ErrorClass, Failure};

/// The annotations that the lifecycle adds to the provider's own before it takes `action`.
pub(super) fn before_action(
    mut annotations: AnnotationPatch,
    stored: &Metadata,
    conventions: &Conventions,
    action: Action,
    now: Timestamp,
) -> AnnotationPatch {
    if conventions.defaults_external_name && !stored.annotations.contains_key(EXTERNAL_NAME) {
        annotations.entry(EXTERNAL_NAME.into()).or_insert_with(|| Some(stored.name.clone()));
    }
    if action == Action::Create && conventions.creation != Creation::Repeatable {
        annotations.extend(create_attempt::pending(now));
    }
    annotations
}

/// The annotations that record the outcome of a create.
pub(super) fn after_create(outcome: &Result<Created, Failure>, creation: Creation, now: Timestamp) -> AnnotationPatch {
    let mut annotations = match outcome {
        _ if creation == Creation::Repeatable => AnnotationPatch::new(),
        Ok(_) => create_attempt::succeeded(now),
        Err(failure) => match failure.class {
            // The wait for the resource to appear starts again, from the end of the call.
            ErrorClass::InDoubt => create_attempt::pending(now),
            ErrorClass::Stale => AnnotationPatch::new(),
            ErrorClass::Retryable | ErrorClass::Terminal(_) => create_attempt::failed(now),
        },
    };
    if let Ok(created) = outcome {
        annotations.extend(created.annotations.clone());
    }
    annotations
}

/// The merge patch that saves annotations, a further finalizer and a patch to the spec. `None` if there is nothing new.
pub(super) fn object_patch(
    stored: &Metadata,
    mut annotations: AnnotationPatch,
    finalizer: Option<&str>,
    spec: Option<Value>,
) -> Option<Value> {
    annotations.retain(|key, value| stored.annotations.get(key) != value.as_ref());
    let mut metadata = Map::new();
    if !annotations.is_empty() {
        metadata.insert("annotations".into(), json!(annotations));
    }
    if let Some(finalizer) = finalizer {
        let mut finalizers = stored.finalizers.clone();
        finalizers.push(finalizer.to_owned());
        metadata.insert("finalizers".into(), finalizers.into());
    }
    match spec {
        Some(spec) => Some(json!({"metadata": metadata, "spec": spec})),
        None if metadata.is_empty() => None,
        None => Some(json!({"metadata": metadata})),
    }
}

#[cfg(test)]
mod tests {
    use plumb_runtime::ReconcileError;

    use super::*;

    const NOW: Timestamp = Timestamp::UNIX_EPOCH;

    fn annotation(key: &str, value: Option<&str>) -> AnnotationPatch {
        [(key.to_owned(), value.map(str::to_owned))].into()
    }

    fn stored(key: &str, value: &str) -> Metadata {
        Metadata {
            name: "queue".into(),
            annotations: [(key.to_owned(), value.to_owned())].into(),
            finalizers: vec!["other".into()],
            ..Metadata::default()
        }
    }

    #[test]
    fn the_external_name_defaults_only_where_neither_the_object_nor_the_provider_has_one() {
        let saved = |own, stored: Metadata, defaults_external_name| {
            let conventions = Conventions { defaults_external_name, ..Conventions::crossplane() };
            before_action(own, &stored, &conventions, Action::Update, NOW)
        };
        let from_provider = annotation(EXTERNAL_NAME, Some("q-1"));
        assert_eq!(saved([].into(), stored("a", "b"), true), annotation(EXTERNAL_NAME, Some("queue")));
        assert_eq!(saved(from_provider.clone(), stored("a", "b"), true), from_provider);
        assert!(saved([].into(), stored(EXTERNAL_NAME, "chosen"), true).is_empty());
        assert!(saved([].into(), stored("a", "b"), false).is_empty());
    }

    #[test]
    fn a_create_is_recorded_beforehand_unless_it_is_repeatable() {
        let saved =
            |conventions| before_action([].into(), &stored(EXTERNAL_NAME, "q"), conventions, Action::Create, NOW);
        let crossplane = Conventions::crossplane();
        let repeatable = Conventions { creation: Creation::Repeatable, ..Conventions::crossplane() };
        assert_eq!(saved(&crossplane), create_attempt::pending(NOW));
        assert!(saved(&repeatable).is_empty());
    }

    #[test]
    fn a_create_counts_as_failed_only_if_it_certainly_made_nothing() {
        let saved = |outcome| after_create(&outcome, Conventions::crossplane().creation, NOW);
        assert_eq!(saved(Ok(Created::default())), create_attempt::succeeded(NOW));
        assert_eq!(saved(Err(Failure::retryable("refused"))), create_attempt::failed(NOW));
        assert_eq!(saved(Err(Failure::terminal("Invalid", "refused"))), create_attempt::failed(NOW));
        assert_eq!(saved(Err(Failure::in_doubt("timed out"))), create_attempt::pending(NOW));
        assert!(saved(Err(ReconcileError::Stale.into())).is_empty());
    }

    #[test]
    fn a_repeatable_create_saves_only_what_the_provider_returns() {
        let annotations = annotation("id", Some("q-1"));
        let created = Ok(Created { annotations: annotations.clone() });
        assert_eq!(after_create(&created, Creation::Repeatable, NOW), annotations);
        assert!(after_create(&Err(Failure::in_doubt("timed out")), Creation::Repeatable, NOW).is_empty());
    }

    #[test]
    fn a_patch_has_only_what_is_new_and_keeps_other_finalizers() {
        let patch = |annotations, finalizer, spec| object_patch(&stored("a", "b"), annotations, finalizer, spec);
        assert_eq!(patch(annotation("a", Some("b")), None, None), None);
        assert_eq!(patch(annotation("absent", None), None, None), None);
        assert_eq!(patch(annotation("a", None), None, None), Some(json!({"metadata": {"annotations": {"a": null}}})));
        assert_eq!(patch([].into(), Some("ours"), None), Some(json!({"metadata": {"finalizers": ["other", "ours"]}})));
        assert_eq!(
            patch([].into(), None, Some(json!({"size": 1}))),
            Some(json!({"metadata": {}, "spec": {"size": 1}}))
        );
    }
}
