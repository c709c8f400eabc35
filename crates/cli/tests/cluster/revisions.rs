//! Composition revisions, and how a composite comes by one.

use std::sync::Arc;

use crate::prelude::*;

/// A function that shows in the composite's status which pipeline ran.
fn parrot(w: &World) -> Arc<TestFunction> {
    w.function(|call| call.set_status("text", call.input("word")))
}

/// Publishes a Composition of its own for each word, labelled with it.
fn publish_each(w: &World, words: &[&str]) {
    let function = parrot(w);
    for word in words {
        let metadata = json!({"metadata": {"name": format!("{}-{word}", w.id), "labels": {"word": word}}});
        w.publish(&w.composition("App", [step_saying(&function, word)]).with(metadata));
    }
}

fn app_with(w: &World, name: &str, machinery: Value) -> Value {
    w.create(&w.composite("App", name, json!({"crossplane": machinery})))
}

#[test]
fn revisions_are_numbered_and_a_revert_renumbers_the_old_one() {
    let w = world();
    let function = parrot(&w);
    w.define(&w.xrd("App"));
    let saying = |word| w.composition("App", [step_saying(&function, word)]);
    let first = w.publish(&saying("one"));
    let hash = first["metadata"]["labels"]["crossplane.io/composition-hash"].as_str().unwrap();
    assert_eq!((first.name(), hash.len()), (&*format!("{}-app-{}", w.id, &hash[..7]), 63));
    assert_eq!(first["metadata"]["ownerReferences"][0]["uid"], w.get(&saying("one")).uid());
    w.until(&first, "valid", |revision| revision.holds("ValidPipeline"));
    let app = shows(&w, &w.app(json!({})), "text", "one");

    let second = w.publish(&saying("two"));
    shows(&w, &app, "text", "two");
    let reverted = w.publish(&saying("one"));
    assert_eq!([&first, &second, &reverted].map(|revision| &revision["spec"]["revision"]), [1, 2, 3]);
    assert_eq!((reverted.uid(), w.revisions(&saying("one")).len()), (first.uid(), 2));
    assert_eq!(shows(&w, &app, "text", "one")["spec"]["crossplane"]["compositionRevisionRef"]["name"], first.name());
}

#[test]
fn a_manual_composite_moves_only_when_told() {
    let w = world();
    let function = parrot(&w);
    w.define(&w.xrd("App"));
    w.publish(&w.composition("App", [step_saying(&function, "one")]));
    let manual = w.ready(&app_with(&w, "manual", json!({"compositionUpdatePolicy": "Manual"})));
    let automatic = w.ready(&w.app(json!({})));

    let second = w.publish(&w.composition("App", [step_saying(&function, "two")]));
    shows(&w, &automatic, "text", "two");
    assert_eq!(w.ready(&w.edit(&manual, json!({"size": 1})))["status"]["text"], "one");
    w.edit(&manual, json!({"crossplane": {"compositionRevisionRef": {"name": second.name()}}}));
    shows(&w, &manual, "text", "two");
}

#[test]
fn a_revision_selector_follows_its_channel() {
    let w = world();
    let function = parrot(&w);
    w.define(&w.xrd("App"));
    let release = |word, channel| {
        let labels = json!({"metadata": {"labels": {"channel": channel}}});
        w.publish(&w.composition("App", [step_saying(&function, word)]).with(labels));
    };
    release("one", "stable");
    release("two", "beta");

    let app = app_with(&w, "app", json!({"compositionRevisionSelector": {"matchLabels": {"channel": "stable"}}}));
    assert_eq!(w.ready(&app)["status"]["text"], "one");
    release("three", "stable");
    shows(&w, &app, "text", "three");
}

#[test]
fn a_reference_beats_a_selector_which_beats_the_default() {
    let w = world();
    let name = |word: &str| json!({"name": format!("{}-{word}", w.id)});
    w.define(&w.xrd("App").with(json!({"spec": {"defaultCompositionRef": name("usual")}})));
    publish_each(&w, &["usual", "labelled", "named"]);
    let selector = json!({"compositionSelector": {"matchLabels": {"word": "labelled"}}});

    let both = selector.clone().with(json!({"compositionRef": name("named")}));
    for (word, machinery) in [("usual", json!({})), ("labelled", selector), ("named", both)] {
        let app = w.ready(&app_with(&w, word, machinery));
        assert_eq!(app["status"]["text"], word);
        assert_eq!(app["spec"]["crossplane"]["compositionRef"], name(word));
    }
}

#[test]
fn an_enforced_composition_overrides_the_composites_choice() {
    let w = world();
    w.define(&w.xrd("App").with(json!({"spec": {"enforcedCompositionRef": {"name": format!("{}-law", w.id)}}})));
    publish_each(&w, &["law", "wish"]);
    let app = app_with(&w, "app", json!({"compositionRef": {"name": format!("{}-wish", w.id)}}));
    assert_eq!(w.ready(&app)["status"]["text"], "law");
}

#[test]
fn a_composite_without_a_composition_says_so_and_takes_the_first_that_comes() {
    let w = world();
    w.define(&w.xrd("App"));
    let app = w.failing(&w.app(json!({})), "omposition");
    assert!(!app.holds("Ready"));
    publish_each(&w, &["late"]);
    assert_eq!(w.ready(&app)["status"]["text"], "late");
}
