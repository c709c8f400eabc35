//! What a platform team has taken away or ruled out stays so.

use super::*;

#[test]
fn a_key_that_the_xrd_stops_allowing_leaves_both_secrets_and_one_that_is_merely_missing_stays() {
    let w = world();
    let xrd = offer(&w, |call| {
        for key in call.spec("text").as_str().unwrap().split(' ') {
            call.response.desired.composite.connection_details.insert(key.into(), b"value".into());
        }
    });
    let spec = json!({"text": "admin host user", "writeConnectionSecretToRef": {"name": "copy"}});
    let claim = w.ready(&w.create(&w.composite("Database", "db", spec)));
    let secrets = w.list(&w.here(secret("")));
    assert_eq!(secrets.len(), 2);
    // As after a restore, when another manager owns the keys too.
    for secret in &secrets {
        w.apply(&w.here(object("v1", "Secret", secret.name())).with(json!({"data": secret["data"]})));
    }

    w.ready(&w.edit(&claim, json!({"text": "admin user"})));
    w.edit(&xrd, json!({"connectionSecretKeys": ["host", "user"]}));
    for secret in &secrets {
        w.until(secret, "without admin", |it| it["data"].as_object().unwrap().keys().eq(["host", "user"]));
    }
}

#[test]
fn a_pin_to_another_composition_runs_nothing_until_it_is_moved() {
    let w = world();
    let function = w.function(|call| call.set_status("text", call.input("word")));
    let xrd = w.define(&w.xrd("App"));
    let [lax, strict] = ["lax", "strict"].map(|word| {
        let name = json!({"metadata": {"name": format!("{}-{word}", w.id)}});
        w.publish(&w.composition("App", [step_saying(&function, word)]).with(name))
    });
    w.ready(&w.edit(&xrd, json!({"enforcedCompositionRef": {"name": format!("{}-strict", w.id)}})));
    let pinned = |revision: &Value| json!({"crossplane": {"compositionUpdatePolicy": "Manual", "compositionRevisionRef": {"name": revision.name()}}});
    let app = stalled(&w, &w.app(pinned(&lax)), "InvalidPin");
    assert!(app.message("Stalled").contains(strict.name()));
    assert_eq!(function.calls(), 0);
    shows(&w, &w.edit(&app, pinned(&strict)), "text", "strict");
}
