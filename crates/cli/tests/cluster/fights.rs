//! Another writer that keeps changing a field is named, is answered ever more slowly, and is forgotten when it stops.

use crate::prelude::*;

/// Sets a field of `target` whenever it has been put back, until `owner` names the fight. Returns that message.
#[track_caller]
pub(crate) fn fight(w: &World, target: &Value, patch: &Value, owner: &Value) -> String {
    eventually("the fight is named", || {
        w.patch(target, patch.clone());
        let owner = w.get(owner);
        let is_named = owner.fails("UpToDate") && owner.reason("UpToDate") == "FieldConflict";
        is_named.then(|| owner.message("UpToDate").to_owned())
    })
}

/// Checks that no version of an object has spoken of a fight.
#[track_caller]
pub(crate) fn assert_no_fight(w: &World, owner: &Value) {
    w.settle();
    assert!(w.history(owner).iter().all(|version| version.reason("UpToDate") != "FieldConflict"));
}

#[test]
fn a_fight_for_a_childs_field_is_named_holds_up_nothing_else_and_clears() {
    let w = world();
    w.platform(|call| {
        call.compose("part", widget(1));
        call.compose("map", config_map(call.spec("text")));
    });
    let app = w.ready(&w.app(json!({"text": "a"})));
    let (part, rival) = (w.child("part", &widget(1)), json!({"spec": {"size": 5}}));
    w.patch(&part, rival.clone());
    w.child("part", &widget(1));
    assert_no_fight(&w, &app);

    let message = fight(&w, &part, &rival, &app);
    assert!(message.starts_with("part (") && message.contains(r#""test" keeps changing spec.size"#), "{message}");
    hears(&w, &app, "keeps changing spec.size");
    w.edit(&app, json!({"text": "b"}));
    until("the edit is through", || w.patch(&part, rival.clone()).is_object() && w.get(&app).holds("Ready"));
    w.child("map", &config_map("b"));

    // A busy machine only lengthens the gaps, so this fails for prompt repairs and for nothing else.
    let mut wrong_since = std::time::Instant::now();
    until("a repair is put off for long", || {
        if w.get(&part)["spec"]["size"] == 1 {
            w.patch(&part, rival.clone());
            wrong_since = std::time::Instant::now();
        }
        wrong_since.elapsed().as_secs() >= 3
    });
    w.child("part", &widget(1));
    w.until(&app, "UpToDate", |app| app.holds("UpToDate"));
}

#[test]
fn a_rival_that_removes_a_field_of_a_secret_is_told_of_without_the_value() {
    let w = world();
    w.platform(|call| call.compose("login", secret("hunter2")));
    let app = w.ready(&w.app(json!({})));
    let login = w.children(&secret("")).remove("login").unwrap();
    let message = fight(&w, &login, &json!({"data": {"value": null, "theirs": "eA=="}}), &app);
    assert!(message.contains("another writer keeps removing or changing data.value."), "{message}");
    assert!(!message.contains("hunter2") && !message.contains("aHVudGVyMg"), "{message}");
}
