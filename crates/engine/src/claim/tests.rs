use std::sync::LazyLock;

use plumb_api::names::CONNECTION_SECRET_TYPE;
use plumb_api::xrd::Scope;
use plumb_function::pipeline::StepResults;
use plumb_function::protocol;
use plumb_function::protocol::Target;
use plumb_status::types::{READY, UP_TO_DATE};
use plumb_status::{Activity, Completion, Report};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::Composite;
use crate::Rules;
use crate::testing::merge;

static TYPE: LazyLock<TypeRef> = LazyLock::new(|| TypeRef::new("example.org/v1", "XDatabase"));
static XRD: LazyLock<XrdSpec> = LazyLock::new(XrdSpec::default);

fn with(mut object: Value, more: Value) -> Value {
    merge(&mut object, &more);
    object
}

fn database(more: Value) -> Value {
    let metadata = json!({"name": "db", "namespace": "team", "uid": "claim-uid", "generation": 3});
    with(json!({"apiVersion": "example.org/v1", "kind": "Database", "metadata": metadata, "spec": {"size": 1}}), more)
}

fn claim(object: &Value) -> Claim<'_> {
    Claim { object, xrd: &XRD, composite_type: &TYPE }
}

/// The composite of [`database`], at generation 7.
fn composite(more: Value) -> Value {
    let made = claim(&database(json!({}))).composite("db-x", None);
    with(with(made, json!({"metadata": {"uid": "composite-uid", "generation": 7}})), more)
}

fn saying(conditions: &[(&str, &str, i64, &str)]) -> Value {
    let entry = |(r#type, status, generation, message): &(&str, &str, i64, &str)| {
        let reason = if *status == "False" { "ResourceFailing" } else { "Fine" };
        json!({"type": r#type, "status": status, "reason": reason, "observedGeneration": generation, "message": message})
    };
    json!({"status": {"conditions": Value::from_iter(conditions.iter().map(entry))}})
}

/// The claim after its patch, and what it then applies.
fn sync(object: &Value, xrd: &XrdSpec, live: &Value) -> (Value, Value) {
    let patched = with(object.clone(), Claim { xrd, ..claim(object) }.patch(live).unwrap_or(json!({})));
    let after = Claim { xrd, ..claim(&patched) };
    assert_eq!(after.patch(live), None, "one patch is enough");
    let applied = after.composite("db-x", Some(live));
    (patched, applied)
}

#[test]
fn names_fit_a_label_and_differ_between_namesakes() {
    let long = database(json!({"metadata": {"name": format!("{}.{}", "a".repeat(56), "b".repeat(6))}}));
    assert!(claim(&long).names().all(|name| name.len() <= 63 && name[56..].starts_with('-')));
    let first = |uid: &str| claim(&database(json!({"metadata": {"uid": uid}}))).names().next();
    assert_eq!(first("a"), first("a"));
    assert_ne!(first("a"), first("b"));
}

#[test]
fn a_binding_is_by_group_kind_namespace_and_name() {
    let object = database(json!({}));
    let binding = |entry| claim(&object).binding(&composite(json!({"spec": {"claimRef": entry}})));
    assert_eq!(binding(json!({"apiVersion": "example.org/v2"})), Binding::Ours);
    assert_eq!(binding(json!({"namespace": "other"})), Binding::Taken);
    assert_eq!(binding(Value::Null), Binding::Free);
}

#[test]
fn a_nested_composite_is_not_free() {
    let owned = json!({"ownerReferences": [{"uid": "parent", "controller": true}]});
    for metadata in [owned, json!({"annotations": {annotation::COMPOSED_BY: "XPlatform.example.org/a"}})] {
        let nested = composite(json!({"metadata": metadata, "spec": {"claimRef": null}}));
        assert_eq!(claim(&database(json!({}))).binding(&nested), Binding::Taken);
        assert!(Claim::judge_taken(&nested).error().unwrap().contains("is part of another resource"));
    }
}

#[test]
fn a_usages_marks_stay_on_the_claim() {
    let (labels, annotations) = ("crossplane.io/in-use", annotation::DELETION_ATTEMPT);
    let object =
        database(json!({"metadata": {"labels": {labels: "true"}, "annotations": {annotations: "Background"}}}));
    assert_eq!(claim(&object).composite("db-x", None), claim(&database(json!({}))).composite("db-x", None));
}

#[test]
fn only_what_is_about_the_composite_goes_down() {
    let object = database(json!({
        "metadata": {
            "labels": {"team": "a", "app.kubernetes.io/name": "b", "crossplane.io/claim-namespace": "forged"},
            "annotations": {"note": "c", "kubectl.kubernetes.io/last": "d", "plumbline.dev/composed-by": "e"},
        },
        "spec": {
            "compositeDeletePolicy": "Foreground",
            "writeConnectionSecretToRef": {"name": "s"},
            "compositionRevisionRef": {"name": "r"},
            "resourceRefs": [{"name": "somebody-elses"}],
        },
    }));
    let applied = claim(&object).composite("db-x", None);
    let labels = json!({"team": "a", "crossplane.io/claim-name": "db", "crossplane.io/claim-namespace": "team"});
    assert_eq!(applied["metadata"], json!({"name": "db-x", "labels": labels, "annotations": {"note": "c"}}));
    let reference = json!({"apiVersion": "example.org/v1", "kind": "Database", "name": "db", "namespace": "team"});
    assert_eq!(applied["spec"], json!({"size": 1, "claimRef": reference}));
}

#[test]
fn the_composites_choices_come_up_unless_they_are_the_claims_to_make() {
    let refs = |composition: &str, revision: &str| json!({"spec": {"compositionRef": {"name": composition}, "compositionRevisionRef": {"name": revision}}});
    let names =
        |object: &Value| ["compositionRef", "compositionRevisionRef"].map(|it| object["spec"][it]["name"].clone());
    let live = composite(refs("theirs", "theirs-1"));
    let opinionated = database(refs("mine", "mine-1"));
    assert_eq!(names(&sync(&database(json!({})), &XRD, &live).0), ["theirs", "theirs-1"]);

    let (patched, applied) = sync(&opinionated, &XRD, &live);
    assert_eq!((names(&patched), names(&applied)), ([json!("mine"), json!("theirs-1")], [json!("mine"), Value::Null]));

    let pinned = with(opinionated.clone(), json!({"spec": {"compositionUpdatePolicy": "Manual"}}));
    assert_eq!(names(&sync(&pinned, &XRD, &live).1), ["mine", "mine-1"]);

    let enforced_composition_ref = serde_json::from_value(json!({"name": "theirs"})).unwrap();
    let (patched, applied) = sync(&opinionated, &XrdSpec { enforced_composition_ref, ..XRD.clone() }, &live);
    assert_eq!((&names(&patched)[0], &names(&applied)[0]), (&json!("theirs"), &Value::Null));
}

#[test]
fn a_revision_selector_that_is_withdrawn_gives_way_to_the_default() {
    const FIELD: &str = "compositionRevisionSelector";
    let selector = json!({"matchLabels": {"channel": "stable"}});
    let fields = json!({"f:spec": {"f:compositionRevisionSelector": {}}});
    let managers = json!([{"manager": "apiextensions.crossplane.io/claim", "fieldsV1": fields}]);
    let live = composite(json!({"metadata": {"managedFields": managers}, "spec": {FIELD: selector}}));
    assert_eq!(sync(&database(json!({})), &XRD, &live).1["spec"][FIELD], Value::Null);
    let default = json!({"matchLabels": {"channel": "general"}});
    let default_composition_revision_selector = serde_json::from_value(default.clone()).unwrap();
    let xrd = XrdSpec { default_composition_revision_selector, ..XRD.clone() };
    assert_eq!(sync(&database(json!({})), &xrd, &live).1["spec"][FIELD], default);
}

#[test]
fn an_external_name_is_given_once() {
    let named = |name: &str| json!({"metadata": {"annotations": {"crossplane.io/external-name": name}}});
    let annotations = |object: Value| object["metadata"]["annotations"].clone();
    let object = database(named("asked"));
    assert_eq!(annotations(claim(&object).composite("db-x", None)), annotations(named("asked")));
    let (patched, applied) = sync(&object, &XRD, &composite(named("given")));
    assert_eq!([annotations(patched), annotations(applied)], [0, 0].map(|_| annotations(named("given"))));
}

#[test]
fn the_deepest_cause_and_the_users_fields_come_up() {
    let said =
        saying(&[("Synced", "True", 7, ""), ("Ready", "False", 7, ""), ("UpToDate", "False", 7, "disk: is full")]);
    let status = json!({"status": {"host": "h", "observedGeneration": 7, "connectionDetails": {}}});
    let report = claim(&database(json!({}))).judge(&with(composite(said), status), None);
    for (r#type, reason) in [(READY, "Waiting"), (UP_TO_DATE, "ResourceFailing")] {
        let condition = report.condition(r#type).unwrap();
        assert_eq!((&*condition.reason, &*condition.message), (reason, "XDatabase db-x: disk: is full"));
    }
    assert_eq!(json!(report.fields), json!({"host": "h"}));
}

#[test]
fn a_functions_condition_is_restated_only_for_the_spec_that_it_is_about() {
    let judge = |generation| -> Report {
        let said = saying(&[("Routed", "True", generation, ""), ("Private", "True", 7, "")]);
        let shared = json!({"status": {"claimConditionTypes": ["Routed", "Missing"]}});
        claim(&database(json!({}))).judge(&with(composite(said), shared), None)
    };
    assert!(judge(7).condition("Routed").is_some() && judge(7).condition("Private").is_none());
    assert_eq!((judge(6).condition("Routed"), judge(6).completion), (None, Completion::Failed));
}

#[test]
fn a_failed_run_adds_to_the_conditions_for_the_claim_and_a_complete_one_replaces_them() {
    let aimed = |r#type: &str, target: Target| protocol::Condition {
        r#type: r#type.into(),
        target: Some(target.into()),
        ..protocol::Condition::default()
    };
    let conditions =
        [("New", Target::CompositeAndClaim), ("Ready", Target::CompositeAndClaim), ("Own", Target::Composite)];
    let results =
        StepResults { conditions: conditions.map(|(it, target)| aimed(it, target)).into(), ..StepResults::default() };
    let listed = |scope, fields| {
        let rules = Rules::new(scope);
        let stored = Composite::new(json!({"status": {"claimConditionTypes": ["Old"]}}), &rules);
        json!(with_audience(Report { fields, ..Report::synced() }, &stored, &results).amendments)
    };
    assert_eq!(listed(Scope::LegacyCluster, None), json!({"claimConditionTypes": ["Old", "New"]}));
    assert_eq!(listed(Scope::LegacyCluster, Some(Default::default())), json!({"claimConditionTypes": ["New"]}));
    assert_eq!(listed(Scope::Cluster, None), json!({}));
}

#[test]
fn a_secret_is_copied_only_from_the_composites_own_and_only_over_the_claims_own() {
    let object = database(json!({"spec": {"writeConnectionSecretToRef": {"name": "s", "namespace": "ignored"}}}));
    let copy = |source: &Value, live: Option<&Value>| claim(&object).copy_of(&composite(json!({})), source, live);
    let owned_by = |uid: &str| {
        let metadata = json!({"ownerReferences": [{"uid": uid, "controller": true}]});
        json!({"metadata": metadata, "type": CONNECTION_SECRET_TYPE, "data": {"a": "Yg=="}})
    };
    let source = owned_by("composite-uid");
    let made = copy(&source, None).unwrap().unwrap();
    assert_eq!((&made["metadata"]["namespace"], &made["data"]), (&json!("team"), &source["data"]));
    assert_eq!(copy(&source, Some(&made)), Ok(None));
    assert!(copy(&owned_by("other"), None).unwrap_err().contains("not that composite's"));
    assert!(copy(&source, Some(&owned_by("other"))).unwrap_err().contains("is controlled by"));
    assert!(copy(&source, Some(&json!({"type": "Opaque"}))).unwrap_err().contains("is not of type"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn ready_advances_only_with_the_composite_and_falls_only_with_it(
        said in [(); 3].map(|()| (prop::sample::select(vec!["True", "False", "Unknown"]), 6..=7i64)),
        (was_ready, failed, deleting) in any::<(bool, bool, bool)>(),
    ) {
        let [synced, ready, up_to_date] = said;
        let conditions = [("Synced", synced), ("Ready", ready), ("UpToDate", up_to_date)];
        let live = composite(saying(&conditions.map(|(r#type, (status, generation))| (r#type, status, generation, "why"))));
        let live = with(live, json!({"metadata": {"deletionTimestamp": deleting.then_some("now")}}));
        let object = database(saying(&[("Ready", if was_ready { "True" } else { "False" }, 2, "")]));
        let report = claim(&object).judge(&live, failed.then_some("refused"));

        let usable = ready.0 == "True" && !deleting;
        let expected = if usable && ready.1 == 7 && !failed { Some(true) } else { (!usable || !was_ready).then_some(false) };
        prop_assert_eq!(report.condition(READY).map(|it| it.is_true()), expected);
        prop_assert!(report.conditions.iter().all(|it| it.is_true() || !it.message.is_empty()));
        if expected != Some(true) {
            prop_assert!(report.activity != Activity::Settled && report.condition(UP_TO_DATE).unwrap().is_false());
        }
    }
}
