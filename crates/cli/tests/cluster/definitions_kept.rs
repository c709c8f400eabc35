//! What survives when XRDs, Compositions and their revisions are edited, replaced, restored and deleted.

use crate::prelude::*;

pub(crate) const ACCEPT_LOSS: &str = "plumbline.dev/accept-loss";
const EXTENSIONS_V1: &str = "apiextensions.crossplane.io/v1";

/// A version whose spec has one integer field.
fn version_with(name: &str, referenceable: bool, field: &str) -> Value {
    let mut version = version(name, referenceable);
    let spec = &mut version["schema"]["openAPIV3Schema"]["properties"]["spec"];
    spec["properties"] = json!({field: {"type": "integer"}});
    version
}

/// Waits until an edit is held, and returns the value of the annotation that would accept its loss.
#[track_caller]
pub(crate) fn asks_to_accept(w: &World, object: &Value, words: &str) -> String {
    let is_held = |it: &Value| it.holds("Stalled") && it.message("Stalled").contains(words);
    let held = w.until(object, &format!("asking about {words:?}"), is_held);
    assert_eq!(held.reason("Stalled"), "WouldDropValues");
    held.message("Stalled").rsplit_once(&format!("{ACCEPT_LOSS}=")).unwrap().1.to_owned()
}

#[test]
fn an_edit_that_would_drop_values_waits_for_that_very_loss_to_be_accepted() {
    let w = world();
    w.platform(echo_size);
    let (xrd, app) = (w.xrd("App"), w.ready(&w.app(json!({"size": 900}))));
    let versions = [version("v1", false), version_with("v2", true, "gigabytes")];
    w.edit(&xrd, json!({"versions": versions, "defaultCompositionRef": {"name": "for-v2"}}));
    let first = asks_to_accept(&w, &xrd, "drop spec.size from 1 object");
    assert!(!w.get(&xrd).holds("Ready"));

    shows(&w, &w.edit(&app, json!({"size": 901})), "size", 901);
    let second = w.ready(&w.create(&w.composite("App", "second", json!({"size": 2}))));
    assert_eq!(second["spec"]["crossplane"]["compositionRef"]["name"], w.composition("App", []).name());
    w.annotate(&xrd, ACCEPT_LOSS, &first);
    let both = asks_to_accept(&w, &xrd, "drop spec.size from 2 objects");
    consistently("the values stay", || w.get(&app)["spec"]["size"] == 901);

    w.annotate(&xrd, ACCEPT_LOSS, &both);
    assert_eq!(
        w.ready(&xrd)["status"]["controllers"]["compositeResourceType"]["apiVersion"],
        format!("{}/v2", w.group)
    );
}

#[test]
fn a_field_leaves_the_schema_once_no_claim_or_composite_holds_it() {
    let w = world();
    let claims = json!({"apiVersion": EXTENSIONS_V1, "spec": {"claimNames": {"kind": "Db", "plural": "dbs"}}});
    let xrd = w.define(&w.xrd("XDb").with(claims));
    w.publish(&w.composition("XDb", [step(&w.function(echo_size))]));
    let claim = w.ready(&w.create(&w.composite("Db", "db", json!({"size": 1, "text": "kept"}))));

    w.edit(&xrd, json!({"versions": [version_with("v1", true, "size")]}));
    asks_to_accept(&w, &xrd, &format!("spec.text from 1 object of dbs.{}", w.group));
    assert_eq!(w.get(&claim)["spec"]["text"], "kept");
    w.edit(&claim, json!({"text": null}));
    w.ready(&xrd);
}

#[test]
fn a_managed_resource_definition_drops_no_value_either() {
    let w = world();
    let kind = json!({"apiVersion": "apiextensions.crossplane.io/v1alpha1", "kind": "ManagedResourceDefinition"});
    let mrd = w.ready(&w.create(&part_crd(&w.group, "Disk").with(kind).with(json!({"spec": {"state": "Active"}}))));
    w.allow(&w.group, &["disks"]);
    let disk = w.create(&w.composite("Disk", "disk", json!({"size": 1, "tier": "fast"})));

    let mut versions = mrd["spec"]["versions"].clone();
    versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["x-kubernetes-preserve-unknown-fields"].take();
    w.edit(&mrd, json!({"versions": versions}));
    let token = asks_to_accept(&w, &mrd, "spec.tier");
    assert_eq!(w.get(&disk)["spec"]["tier"], "fast");
    w.ready(&w.annotate(&mrd, ACCEPT_LOSS, &token));
}

#[test]
fn an_xrd_deleted_without_cascading_leaves_its_composites_to_the_next() {
    let w = world();
    w.platform(one_config_map);
    let (xrd, app) = (w.xrd("App"), w.ready(&w.app(json!({"text": "a"}))));
    let map = w.child("map", &config_map("a"));

    w.delete_with(&xrd, "Orphan");
    w.gone(&xrd);
    consistently("the composite stays", || !w.get(&app).is_deleting());

    let again = w.define(&xrd);
    assert_eq!(w.get(&crd(xrd.name()))["metadata"]["ownerReferences"][0]["uid"], again.uid());
    w.ready(&w.edit(&app, json!({"text": "b"})));
    assert_eq!(w.child("map", &config_map("b")).uid(), map.uid());
}

#[test]
fn deleting_an_xrd_that_others_compose_ends_and_makes_nothing_new() {
    let w = world();
    let inner = w.composite("Inner", "inner", json!({"size": 1}));
    let xrd = w.define(&w.xrd("Inner"));
    w.publish(&w.composition("Inner", [step(&w.function(echo_size))]));
    let child = inner.clone();
    w.platform(move |call| call.compose("inner", child.clone()));
    let app = w.ready(&w.app(json!({})));
    let held = json!({"metadata": {"finalizers": ["example.org/hold"]}});
    let slow = w.ready(&w.create(&w.composite("Inner", "slow", json!({"size": 1})).with(held)));

    w.delete(&xrd);
    w.failing(&app, "while its CompositeResourceDefinition is being deleted");
    assert_eq!(w.find(&inner), None);
    w.patch(&slow, json!({"metadata": {"finalizers": null}}));
    w.gone(&xrd);
}

#[test]
fn replacing_or_restoring_revisions_moves_no_composite() {
    let w = World::private(PLUMB, &[]);
    let function = w.function(|call| call.set_status("text", call.input("word")));
    w.define(&w.xrd("App"));
    let saying = |word| w.composition("App", [step_saying(&function, word)]);
    let [one, two, three] = ["one", "two", "three"].map(|word| w.publish(&saying(word)));
    let (composition, app) = (saying("three"), shows(&w, &w.app(json!({})), "text", "three"));
    let all_are_back = || {
        let owner = w.get(&composition);
        let is_owned = |it: &Value| it["metadata"]["ownerReferences"][0]["uid"] == owner.uid();
        until("the revisions are the Composition's", || {
            w.revisions(&owner).iter().filter(|it| is_owned(it)).count() == 3
        });
        assert_eq!(w.revisions(&owner).last().unwrap().name(), three.name());
    };

    for revision in [&three, &one] {
        let file = object(EXTENSIONS_V1, "CompositionRevision", revision.name());
        w.replace_with(&file.with(json!({"spec": revision["spec"]})));
        all_are_back();
    }
    let saved = w.back_up(&[&composition, &one, &two, &three]);
    for order in [[1, 2, 3, 0], [0, 1, 2, 3]] {
        w.engine().restart_after(|| w.lose(&[one.clone(), two.clone(), three.clone(), composition.clone()]));
        for index in order {
            if w.find(&saved[index]).is_none() {
                w.create(&saved[index]);
            }
            if index == 0 {
                w.ready(&composition);
            }
        }
        all_are_back();
        w.ready(&app);
    }
    for version in w.history(&app) {
        let revision = &version["spec"]["crossplane"]["compositionRevisionRef"]["name"];
        assert!(revision.is_null() || revision == three.name(), "it moved to {revision}");
    }
}

#[test]
fn a_claim_gets_its_composite_whatever_the_schema_asks_of_names() {
    let w = world();
    let rule = json!({"rule": "self.metadata.name == self.spec.text"});
    let name = json!({"type": "object", "properties": {"name": {"type": "string", "maxLength": 12}}});
    let root = json!({"x-kubernetes-validations": [rule], "properties": {"metadata": name}});
    let versions = [version("v1", true).with(json!({"schema": {"openAPIV3Schema": root}}))];
    let spec = json!({"claimNames": {"kind": "Db", "plural": "dbs"}, "versions": versions});
    w.define(&w.xrd("XDb").with(json!({"apiVersion": EXTENSIONS_V1, "spec": spec})));
    w.publish(&w.composition("XDb", [step(&w.function(echo_size))]));

    for kind in ["Db", "XDb"] {
        let refusal = w.try_create(&w.composite(kind, "orders", json!({"text": "other"}))).unwrap_err();
        assert!(refusal.message.contains("failed rule: self.metadata.name"), "{}", refusal.message);
    }
    w.ready(&w.create(&w.composite("Db", "twelve-chars", json!({"text": "twelve-chars", "size": 1}))));
}

#[test]
fn a_composition_whose_name_fits_no_label_is_refused() {
    let w = world();
    let composition = w.composition("App", [json!({"functionRef": {"name": "absent"}})]);
    let refusal = w.try_create(&composition.clone().named(&format!("{:x<64}", w.id))).unwrap_err();
    assert!(refusal.message.contains("metadata.name"), "{}", refusal.message);
    w.publish(&composition.named(&format!("{:x<63}", w.id)));
}

#[test]
fn a_held_edit_keeps_composites_on_their_revision_and_is_still_held_after_a_restore() {
    let w = World::private(PLUMB, &[]);
    let function = w.platform(echo_size);
    let (xrd, app) = (w.xrd("App"), w.ready(&w.app(json!({"size": 900}))));
    let revision = |app: &Value| app["spec"]["crossplane"]["compositionRevisionRef"].clone();
    w.edit(&xrd, json!({"versions": [version_with("v1", true, "gigabytes")]}));
    asks_to_accept(&w, &xrd, "spec.size");
    w.publish(&w.composition("App", [step_saying(&function, "gigabytes")]));
    assert_eq!(revision(&shows(&w, &w.edit(&app, json!({"size": 901})), "size", 901)), revision(&app));

    let saved = w.back_up(&[&app, &crd(xrd.name()), &xrd]);
    w.engine().restart_after(|| {
        w.lose(&saved);
        // It has no objects left, so there is no need to wait for the API server to look for any.
        drop(w.try_patch(&saved[1], json!({"metadata": {"finalizers": null}})));
        w.gone(&saved[1]);
    });
    w.until(&w.create(&saved[2]), "waiting", |it| it.message("Stalled").contains("for its CRD to be restored"));
    w.create(&saved[1]);
    asks_to_accept(&w, &xrd, "a restore may not be complete");
    assert_eq!(eventually("its kind is served", || w.try_create(&saved[0]).ok())["spec"]["size"], 901);
}

#[test]
fn an_xrd_whose_version_is_not_served_can_be_deleted() {
    let w = world();
    w.platform(echo_size);
    w.ready(&w.app(json!({"size": 1})));
    let xrd = w.edit(&w.xrd("App"), json!({"versions": [version("v1", true).with(json!({"served": false}))]}));
    w.until(&xrd, "unserved", |xrd| xrd.fails("Established"));
    w.delete(&xrd);
    w.gone(&xrd);
}

/// The garbage collector may not hear of a composite's end before its CRD has gone, and would then leave its children.
#[test]
fn a_composite_whose_kind_is_going_deletes_its_children_itself_once_other_finalizers_are_done() {
    let w = world();
    w.platform(one_config_map);
    let held = json!({"metadata": {"finalizers": ["example.org/backup"]}});
    let app = w.ready(&w.create(&w.composite("App", "app", json!({"text": "a"})).with(held.clone())));
    let map = w.child("map", &config_map("a"));
    // It keeps the controller running until the first one's event has been sent.
    let last = w.ready(&w.create(&w.composite("App", "last", json!({"text": "b"})).with(held)));

    w.delete(&w.xrd("App"));
    until("it waits for the backup", || w.get(&app).to_string().contains("other finalizers: example.org/backup"));
    assert!(!w.get(&map).is_deleting());

    let only_ours = json!({"metadata": {"finalizers": ["composite.apiextensions.crossplane.io"]}});
    w.patch(&app, only_ours.clone());
    w.gone(&map);
    let is_ours = |event: &Value| event["message"].as_str().unwrap().ends_with("together with its XRD");
    until("it says that it has deleted the child", || w.events(&app).iter().any(is_ours));
    w.patch(&last, only_ours);
    w.gone(&w.xrd("App"));
}
