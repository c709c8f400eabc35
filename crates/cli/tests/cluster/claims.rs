//! Claims: one composite each, whatever goes wrong, and a status that is as true as that composite's.

use plumb_function::protocol::Target;

use crate::prelude::*;

fn definition(w: &World) -> Value {
    let names = json!({"claimNames": {"kind": "Database", "plural": "databases"}});
    w.xrd("XDatabase").with(json!({"apiVersion": "apiextensions.crossplane.io/v1", "spec": names}))
}

/// Offers the claim `Database`, whose composite is an `XDatabase` composed by one function.
fn offer(w: &World, logic: impl Fn(&mut Call) + Send + Sync + 'static) -> Value {
    let function = w.function(logic);
    let xrd = w.until(&w.define(&definition(w)), "Offered", |xrd| xrd.holds("Offered"));
    let secrets = json!({"spec": {"writeConnectionSecretsToNamespace": w.id}});
    w.publish(&w.composition("XDatabase", [step(&function)]).with(secrets));
    xrd
}

fn claim(w: &World, name: &str, spec: Value) -> Value {
    w.create(&w.composite("Database", name, spec))
}

fn composites(w: &World) -> Vec<Value> {
    w.list(&w.composite("XDatabase", "", json!({})))
}

#[track_caller]
fn composite_of(w: &World, claim: &Value) -> Value {
    let bound = w.until(claim, "bound", |claim| claim["spec"]["resourceRef"].is_object());
    let name = bound["spec"]["resourceRef"]["name"].as_str().unwrap();
    w.until(&w.composite("XDatabase", name, json!({})), "there", |_| true)
}

fn naming(w: &World, composite: &str) -> Value {
    json!({"resourceRef": {"apiVersion": format!("{}/v1", w.group), "kind": "XDatabase", "name": composite}})
}

/// Composes a widget in the claim's namespace, shows its text, and publishes that as a connection detail.
fn database(call: &mut Call) {
    let namespace = call.spec("claimRef")["namespace"].clone();
    call.compose_and_await("part", widget(call.spec("size")).with(json!({"metadata": {"namespace": namespace}})));
    if let Value::String(text) = call.spec("text") {
        call.response.desired.composite.connection_details.insert("text".into(), text.clone().into_bytes());
        call.set_status("text", text);
    }
}

#[test]
fn a_claim_follows_its_composite_from_creation_to_deletion() {
    let w = world();
    offer(&w, database);
    let spec = json!({"size": 1, "text": "a", "writeConnectionSecretToRef": {"name": "db"}});
    let db = w.create(&w.composite("Database", "db", spec).with(json!({"metadata": {"labels": {"team": "a"}}})));
    let copy = w.here(secret("")).named("db");
    let waiting = w.until(&db, "naming the widget", |db| db.message("Ready").contains(": part (Widget "));
    assert_eq!((waiting.reason("Ready"), w.find(&copy)), ("Waiting", None));
    let part = finish_widget(&w, 1);
    let (ready, composite) = (w.ready(&db), composite_of(&w, &db));
    assert_eq!((&ready["status"]["text"], &w.get(&copy)["data"]["text"]), (&json!("a"), &json!("YQ==")));
    assert_eq!(ready["spec"]["compositionRevisionRef"], composite["spec"]["compositionRevisionRef"]);
    assert_eq!(composite["metadata"]["labels"]["team"], "a");
    assert_eq!(part["metadata"]["labels"]["crossplane.io/claim-name"], "db");

    // An update is not an outage, and what holds it up shows on the claim.
    w.edit(&db, json!({"size": 2, "text": "b"}));
    w.report(&w.child("part", &widget(2)), true, Err("the disk is full"));
    let lagging = w.until(&db, "blaming the disk", |db| db.message("UpToDate").ends_with("the disk is full"));
    assert!(lagging.condition("Ready")["status"] == "True" && !lagging.holds("Ready") && lagging.holds("Reconciling"));
    finish_widget(&w, 2);
    w.ready(&db);
    assert_eq!(w.get(&copy)["data"]["text"], "Yg==");

    // Removals go both ways, though not while the claim is paused.
    w.until(&w.annotate(&db, PAUSED, "true"), "paused", |db| db.fails("Synced"));
    w.patch(&db, json!({"metadata": {"labels": null}, "spec": {"text": null}}));
    w.until(&db, "paused still", |db| db.fails("Synced"));
    assert_eq!(w.get(&composite)["spec"]["text"], "b");
    w.patch(&db, json!({"metadata": {"annotations": null}}));
    assert_eq!(w.ready(&db)["status"]["text"], Value::Null);
    let composite = w.get(&composite);
    assert!(composite["spec"]["text"].is_null() && composite["metadata"]["labels"]["team"].is_null());

    w.patch(&part, json!({"metadata": {"finalizers": ["example.org/slow"]}}));
    w.edit(&db, json!({"compositeDeletePolicy": "Foreground"}));
    w.delete(&db);
    w.until(&db, "waiting for its composite", |db| db.reason("Ready") == "Deleting");
    w.until(&part, "deleted", Value::is_deleting);
    assert!(w.get(&composite).is_deleting() && w.find(&db).is_some());
    w.patch(&part, json!({"metadata": {"finalizers": null}}));
    w.gone(&db);
    assert_eq!(w.find(&composite), None);
}

#[test]
fn a_claim_can_pin_a_revision_and_let_go_of_it_and_outlives_a_change_of_version() {
    let w = world();
    let function = w.function(|call| call.set_status("text", call.input("word")));
    let xrd = w.define(&definition(&w));
    let publish = |word| w.publish(&w.composition("XDatabase", [step_saying(&function, word)]));
    let old = publish("old");
    let db = shows(&w, &claim(&w, "db", json!({})), "text", "old");
    let new = publish("new");
    let follows = |revision: &Value| {
        w.until(&db, "on the revision", |db| {
            db.holds("Ready")
                && db["spec"]["compositionRevisionRef"]["name"] == revision.name()
                && db["status"]["text"] == revision["spec"]["pipeline"][0]["input"]["word"]
        })
    };
    follows(&new);

    w.edit(&db, json!({"compositionUpdatePolicy": "Manual", "compositionRevisionRef": {"name": old.name()}}));
    follows(&old);
    // As `kubectl replace` does with a file that names no revision. The pin holds.
    assert_eq!(w.ready(&w.edit(&db, json!({"compositionRevisionRef": null})))["status"]["text"], "old");
    w.edit(&db, json!({"compositionUpdatePolicy": null}));
    follows(&new);

    let composite = composite_of(&w, &db);
    w.edit(&xrd, json!({"versions": [version("v1", false), version("v2", true)]}));
    let moved = |db: &Value| db["spec"]["resourceRef"]["apiVersion"] == format!("{}/v2", w.group);
    w.until(&db, "served as v2", moved);
    w.ready(&w.edit(&db, json!({"size": 2})));
    assert_eq!(Vec::from_iter(composites(&w).iter().map(Value::uid)), [composite.uid()]);
    assert_eq!(w.get(&composite)["spec"]["size"], 2);
}

#[test]
fn what_functions_aim_at_the_claim_reaches_it_even_from_a_failed_run() {
    let w = world();
    offer(&w, |call| {
        let Value::String(text) = call.spec("text") else { return };
        call.set_condition("Internal", "Known");
        call.set_condition(&text, "Known");
        call.response.add_result(Severity::Normal, "for the platform");
        call.response.add_result(Severity::Warning, format!("for the team: {text}"));
        call.response.conditions[1].set_target(Target::CompositeAndClaim);
        call.response.results[1].set_target(Target::CompositeAndClaim);
        if text == "OverQuota" {
            call.fatal("the quota is used up");
        }
    });
    let db = w.ready(&claim(&w, "db", json!({"text": "Routed"})));
    assert!(db.holds("Routed") && db.condition("Internal").is_null());
    hears(&w, &db, "for the team: Routed");

    let failed = w.until(&w.edit(&db, json!({"text": "OverQuota"})), "over quota", |db| db.holds("OverQuota"));
    assert!(failed.message("UpToDate").ends_with("the quota is used up") && !failed.holds("Ready"));
    assert!(failed.states("Routed", "Unknown"));
    hears(&w, &db, "for the team: OverQuota");

    let quiet = w.ready(&w.edit(&db, json!({"text": null})));
    assert_eq!(quiet.conditions().len(), 3, "{quiet:#}");
    let said = Vec::from_iter(w.events(&db).iter().map(|event| event["message"].as_str().unwrap().to_owned()));
    assert_eq!(said.iter().filter(|message| message.contains("for the")).count(), 2, "{said:?}");
}

#[test]
fn what_a_claim_cannot_have_is_named_and_nothing_is_overwritten() {
    let w = world();
    offer(&w, |call| drop(call.response.desired.composite.connection_details.insert("key".into(), b"k".into())));
    let theirs = w.create(&w.here(secret("theirs")).named("taken"));
    let db = claim(&w, "db", json!({"writeConnectionSecretToRef": {"name": "taken"}}));
    assert!(w.failing(&db, "exists and is not of type").fails("Ready"));
    assert_eq!(w.get(&theirs), theirs);
    w.delete(&theirs);
    w.ready(&db);

    // The copy is mended, like any child.
    let copy = w.get(&theirs);
    w.patch(&copy, json!({"data": {"key": "eA=="}}));
    w.until(&copy, "mended", |now| now["data"] == copy["data"]);

    let lost = claim(&w, "lost", json!({"compositionRef": {"name": "absent"}}));
    w.until(&lost, "naming the Composition", |lost| lost.message("Ready").ends_with("\"absent\" does not exist"));
    for (index, name) in ["Not_A_Name", "a/b", ".."].into_iter().enumerate() {
        let misnamed = w.failing(&claim(&w, &format!("misnamed-{index}"), naming(&w, name)), name);
        w.delete(&misnamed);
        w.gone(&misnamed);
    }
}

#[test]
fn a_claim_costs_four_writes_and_a_restart_none() {
    let w = World::private(PLUMB, &[]);
    offer(&w, database);
    let db = claim(&w, "db", json!({"size": 1}));
    w.until(&db, "naming the widget", |db| db.message("Ready").contains(": part (Widget "));
    finish_widget(&w, 1);
    w.ready(&db);

    let settled = w.settle();
    let count = |resource: &str| w.writes().iter().filter(|write| write.resource == resource).count();
    // One of the composite's two is its own. On a busy machine, the claim rightly says that its composite is slow.
    let says_slow =
        |it: &&Value| !it.conditions().is_empty() && !it.holds("Ready") && !it.message("Ready").contains("part");
    let slow = w.history(&db).iter().filter(says_slow).count();
    assert_eq!([count("databases"), count("xdatabases") - 1, count("databases/status") - slow], [1, 1, 2]);

    w.engine().restart_after(|| {});
    let passes = format!(r#"controller="claim/xdatabases.{}""#, w.group);
    until("the claim has had a pass", || w.engine().metric("controller_runtime_reconcile_total", &[&passes]) > 0.0);
    w.settle();
    assert_eq!(w.writes()[settled..], []);
}

#[test]
fn a_crash_between_recording_the_composite_and_creating_it_leaves_one() {
    let w = World::private(PLUMB, &[]);
    offer(&w, echo_size);
    let refused = w.proxy().inject(Requests::writes(&format!("{}/v1/xdatabases", w.group)), Effect::Fail(500));
    let db = w.failing(&claim(&w, "db", json!({"size": 1})), "cannot apply XDatabase db-");
    w.engine().restart_after(|| drop(refused));
    w.ready(&db);
    assert_eq!(Vec::from_iter(composites(&w).iter().map(Value::name)), [&db["spec"]["resourceRef"]["name"]]);
}

#[test]
fn no_fault_gives_a_claim_two_composites_or_a_composite_two_claims() {
    let w = world();
    let xrd = offer(&w, echo_size);
    let (of_claims, of_composites) = (format!("/namespaces/{}/databases", w.id), format!("{}/v1/xdatabases", w.group));

    let refused = w.proxy().inject(Requests::writes(&of_claims), Effect::Fail(500));
    let db = w.failing(&claim(&w, "db", json!({"size": 1})), "cannot record its composite");
    assert_eq!(composites(&w), [] as [Value; 0]);
    let faults = [
        w.proxy().inject(Requests::watches(&w.group), Effect::Lag),
        w.proxy().inject(Requests::writes(&of_claims).next(1), Effect::LoseReply),
        w.proxy().inject(Requests::writes(&of_composites).next(1), Effect::LoseReply),
    ];
    drop(refused);
    w.ready(&db);
    drop(faults);
    let composite = composite_of(&w, &db);

    // As `kubectl replace` does.
    w.patch(&db, json!({"metadata": {"finalizers": null}, "spec": {"resourceRef": null, "size": 2}}));
    shows(&w, &db, "size", 2);
    assert_eq!(composites(&w).iter().map(Value::uid).collect::<Vec<_>>(), [composite.uid()]);

    // Both find the name free, and the slower must not take what the faster has made.
    let gate = Gate::default();
    let _held =
        w.proxy().inject(Requests::writes(&format!("{of_composites}/wanted")).next(1), Effect::Hold(gate.clone()));
    let slower = claim(&w, "slower", naming(&w, "wanted").with(json!({"size": 3})));
    gate.await_arrivals(1);
    let faster = w.ready(&claim(&w, "faster", naming(&w, "wanted").with(json!({"size": 4}))));
    gate.open();
    let slower = w.failing(&slower, "is bound to another claim");
    assert!(slower.holds("Stalled") && slower["status"]["size"].is_null());
    w.delete(&slower);
    w.gone(&slower);
    let wanted = composite_of(&w, &faster);
    assert!(!wanted.is_deleting() && w.history(&wanted).iter().all(|it| it["spec"]["claimRef"]["name"] == "faster"));

    // A composite that is nobody's is bound, and one that is deleted by hand comes back.
    let spare = w.create(&w.composite("XDatabase", "spare", json!({"size": 5, "text": "kept"})));
    let late = shows(&w, &claim(&w, "late", naming(&w, "spare").with(json!({"size": 6}))), "size", 6);
    assert_eq!((composite_of(&w, &late).uid(), &w.get(&spare)["spec"]["text"]), (spare.uid(), &json!("kept")));
    w.delete(&spare);
    w.until(&spare, "made again", |again| again.uid() != spare.uid());

    w.edit(&xrd, json!({"claimNames": null}));
    w.failing(&xrd, "spec.claimNames has been removed");
    shows(&w, &w.edit(&db, json!({"size": 7})), "size", 7);
    w.delete(&xrd);
    w.gone(&xrd);
    assert_eq!(w.find(&crd(&format!("databases.{}", w.group))), None);
}

#[test]
fn a_claim_whose_binding_is_refused_gets_neither_secret_nor_status() {
    let w = world();
    offer(&w, |call| {
        call.response.desired.composite.connection_details.insert("key".into(), b"k".into());
        call.set_status("text", "private");
    });
    let spare = w.ready(&w.create(&w.composite("XDatabase", "spare", json!({}))));
    let refused = w.proxy().inject(Requests::writes(&w.path(&spare)), Effect::Fail(403));
    let spec = naming(&w, "spare").with(json!({"writeConnectionSecretToRef": {"name": "db"}}));
    let db = w.failing(&claim(&w, "db", spec), "cannot apply XDatabase spare");
    let copy = w.here(secret("")).named("db");
    assert_eq!((w.find(&copy), &db["status"]["text"]), (None, &Value::Null));

    drop(refused);
    assert_eq!(w.ready(&db)["status"]["text"], "private");
    assert!(w.find(&copy).is_some());
}

#[test]
fn a_fight_for_a_field_of_its_composite_is_named() {
    let w = world();
    offer(&w, echo_size);
    let claim = w.ready(&claim(&w, "db", json!({"size": 1})));
    let message = crate::fights::fight(&w, &composite_of(&w, &claim), &json!({"spec": {"size": 5}}), &claim);
    assert!(message.contains(r#""test" keeps changing spec.size"#), "{message}");
}

#[test]
fn a_claim_that_nests_too_deeply_says_so_and_takes_its_composite_with_it() {
    let w = World::private(PLUMB, &[]);
    offer(&w, echo_size);
    let claim = w.ready(&claim(&w, "db", json!({"size": 1})));
    let composite = composite_of(&w, &claim);
    w.failing(&w.edit(&claim, json!({"extra": crate::limits::nested(123)})), "would nest more than 122 deep");
    for deepened in [&composite, &claim] {
        w.failing(&w.edit(deepened, json!({"extra": crate::limits::nested(140)})), "nests more than 127 deep");
    }
    w.delete(&claim);
    w.gone(&claim);
    w.gone(&composite);
}
