//! The function protocol, over real gRPC with mutual TLS.

use plumb_function::protocol::{Capability, MatchLabels, ResourceSelector, SchemaSelector};

use crate::prelude::*;

const BEYOND_A_DOUBLE: i64 = (1 << 53) + 1;

fn publish(w: &World, steps: impl IntoIterator<Item = Value>) {
    w.define(&w.xrd("App"));
    w.publish(&w.composition("App", steps));
}

#[test]
fn a_function_that_serves_only_v1beta1_is_called() {
    let w = world();
    let function = w.serve(Protocol::V1Beta1, echo_size);
    w.install(&function);
    publish(&w, [step(&function)]);
    assert_eq!(w.ready(&w.app(json!({"size": 4})))["status"]["size"], 4);
}

#[test]
fn each_step_gets_its_input_and_what_the_step_before_made() {
    let w = world();
    let function = w.function(|call| {
        let (word, context) = (call.input("word"), call.response.context.get_or_insert_default().make_mut());
        context["trail"] = format!("{}{}", context["trail"].as_str().unwrap_or(""), word.as_str().unwrap()).into();
        let trail = context["trail"].clone();
        call.compose(word.as_str().unwrap(), config_map(trail));
    });
    publish(&w, ["a", "b"].map(|word| step_saying(&function, word)));

    w.ready(&w.app(json!({})));
    w.child("a", &config_map("a"));
    w.child("b", &config_map("ab"));
    let requests = function.requests();
    assert_eq!(requests[0].observed, requests[1].observed, "all steps of a run see the same state");
    assert!(requests[0].desired.resources.is_empty() && !requests[0].meta.tag.is_empty());
    assert!(requests[0].meta.capabilities().any(|capability| capability == Capability::RequiredSchemas));
}

#[test]
fn a_function_observes_managed_fields() {
    let w = world();
    let function = w.function(|call| {
        one_config_map(call);
        let operation = call.observed("map")["metadata"]["managedFields"][0]["operation"].as_str().unwrap_or("none");
        call.set_status("text", operation.to_owned());
    });
    publish(&w, [step(&function)]);
    shows(&w, &w.app(json!({"text": "a"})), "text", "Apply");
}

#[test]
fn credentials_are_passed_and_a_rotation_is_noticed() {
    let w = world();
    let function = w.function(|call| {
        call.set_status("size", call.request.credentials["api"].credential_data.data["value"].len());
    });
    let token = w.create(&w.here(secret("abc").named("token")));
    let credential = json!({"name": "api", "source": "Secret", "secretRef": {"namespace": w.id, "name": "token"}});
    publish(&w, [step(&function).with(json!({"credentials": [credential]}))]);

    let app = shows(&w, &w.app(json!({})), "size", 3);
    w.patch(&token, secret("abcdef"));
    shows(&w, &app, "size", 6);
}

#[test]
fn required_resources_are_found_by_label_and_wake_the_composite_as_they_come_and_go() {
    let w = world();
    w.platform(|call| {
        let labels = MatchLabels { labels: [("tier".to_owned(), "gold".to_owned())].into() };
        let found = call.require("gold", &config_map(""), Match::Labels(labels));
        call.set_status("text", found.iter().map(Object::name).collect::<Vec<_>>().join(","));
    });
    let tier = |tier: &str| json!({"metadata": {"labels": {"tier": tier}}});
    let app = shows(&w, &w.app(json!({})), "text", "");

    let [b, a] = ["b", "a"].map(|name| w.create(&w.here(config_map("").named(name).with(tier("gold")))));
    w.create(&w.here(config_map("").named("c").with(tier("tin"))));
    shows(&w, &app, "text", "a,b");
    w.patch(&a, tier("tin"));
    shows(&w, &app, "text", "b");
    w.delete(&b);
    shows(&w, &app, "text", "");
}

#[test]
fn a_steps_own_requirements_come_with_the_first_call_and_the_old_spelling_is_answered_too() {
    let w = world();
    let namespace = w.id.clone();
    let function = w.function(move |call| {
        let (matching, namespace) = (Some(Match::Name("settings".into())), Some(namespace.clone()));
        let selector = ResourceSelector { api_version: "v1".into(), kind: "ConfigMap".into(), matching, namespace };
        call.response.requirements.extra_resources.insert("old".into(), selector);
        if let Some(found) = call.request.extra_resources.get("old") {
            call.set_status("text", found.items[0].resource["data"]["value"].clone());
        }
    });
    let settings = w.create(&w.here(config_map("north").named("settings")));
    let wanted = json!({"requirementName": "early", "apiVersion": "v1", "kind": "ConfigMap", "name": "settings", "namespace": w.id});
    publish(&w, [step(&function).with(json!({"requirements": {"requiredResources": [wanted]}}))]);

    let app = shows(&w, &w.app(json!({})), "text", "north");
    assert_eq!(function.requests()[0].required_resources["early"].items[0].resource.uid(), settings.uid());
    w.patch(&settings, config_map("south"));
    shows(&w, &app, "text", "south");
}

#[test]
fn required_schemas_come_from_the_api_server_and_are_empty_for_unknown_kinds() {
    let w = world();
    let function = w.platform(|call| {
        for kind in ["ConfigMap", "Nonsense"] {
            let selector = SchemaSelector { api_version: "v1".into(), kind: kind.into() };
            call.response.requirements.schemas.insert(kind.into(), selector);
        }
    });
    w.ready(&w.app(json!({})));

    let schemas = function.requests().swap_remove(1).required_schemas;
    let fields = &schemas["ConfigMap"].openapi_v3.as_ref().unwrap()["properties"];
    assert_eq!(fields["data"]["type"], "object");
    assert!(fields["metadata"].to_string().contains("resourceVersion"), "references are inlined");
    assert_eq!(schemas["Nonsense"].openapi_v3, None);
}

#[test]
fn a_message_of_20_mib_travels_both_ways() {
    const LENGTH: usize = 20 << 20;
    let w = world();
    let sender = w.function(|call| call.response.context = Some(json!({"load": "x".repeat(LENGTH)}).into()));
    let receiver = w.function(|call| {
        let context = call.response.context.take().unwrap();
        call.set_status("size", context["load"].as_str().unwrap().len());
    });
    publish(&w, [step(&sender), step(&receiver)]);
    assert_eq!(w.ready(&w.app(json!({})))["status"]["size"], LENGTH);
}

#[test]
fn whole_numbers_stay_whole_and_one_that_the_protocol_rounds_is_refused() {
    let w = world();
    w.platform(|call| call.compose("part", widget(call.spec("size"))));
    let app = w.ready(&w.app(json!({"size": 1_i64 << 53})));
    let part = w.child("part", &widget(1_i64 << 53));

    w.edit(&app, json!({"size": 7}));
    w.child("part", &widget(7));
    w.edit(&app, json!({"size": BEYOND_A_DOUBLE}));
    let refused = w.failing(&app, &BEYOND_A_DOUBLE.to_string());
    assert!(refused.message("Synced").contains("spec.size") && !refused.holds("Ready"));
    assert_eq!(w.get(&part)["spec"]["size"], 7);
}

#[test]
fn results_become_events_once() {
    let w = world();
    w.platform(|call| {
        echo_size(call);
        call.response.add_result(Severity::Warning, "the old image is deprecated");
    });
    let app = w.ready(&w.app(json!({"size": 1})));
    let warnings = || {
        let is_ours = |event: &Value| event["message"].as_str().unwrap().contains("the old image is deprecated");
        w.events(&app).into_iter().filter(is_ours).collect::<Vec<_>>()
    };
    let event = eventually("the result is an event", || warnings().pop());
    assert_eq!([&event["type"], &event["reason"]], ["Warning", "ComposeResources"]);

    w.annotate(&app, "example.org/nudge", "1");
    w.settle();
    assert_eq!(warnings(), [event], "a pass that changes nothing is no event");
}

#[test]
fn the_endpoint_annotation_is_followed_when_it_changes() {
    let w = world();
    let old = w.function(|call| call.set_status("text", "old"));
    publish(&w, [step(&old)]);
    let app = shows(&w, &w.app(json!({})), "text", "old");

    let new = w.serve(Protocol::V1, |call| call.set_status("text", "new"));
    w.annotate(&object("pkg.crossplane.io/v1", "Function", &old.name), "plumbline.dev/endpoint", &new.endpoint());
    shows(&w, &app, "text", "new");
}

#[test]
fn the_active_function_revision_gives_the_endpoint() {
    let w = world();
    let [old, new] = ["old", "new"].map(|word| w.serve(Protocol::V1, move |call| call.set_status("text", word)));
    let (name, image) = (&old.name, "registry.invalid/test/function:v1");
    let metadata =
        json!({"metadata": {"annotations": {PAUSED: "true"}, "labels": {"pkg.crossplane.io/package": name}}});
    let package = |kind, name: &str, spec| {
        w.create(&object("pkg.crossplane.io/v1", kind, name).with(metadata.clone()).with(json!({"spec": spec})))
    };
    package("Function", name, json!({"package": image}));
    let [first, second] = [(1, &old, "Active"), (2, &new, "Inactive")].map(|(number, function, state)| {
        let spec = json!({"desiredState": state, "image": image, "revision": number});
        let status = json!({"endpoint": format!("dns:///{}", function.endpoint()), "capabilities": ["composition"]});
        w.set_status(&package("FunctionRevision", &format!("{name}-{number}"), spec), status)
    });
    publish(&w, [step(&old)]);

    let app = shows(&w, &w.app(json!({})), "text", "old");
    w.edit(&first, json!({"desiredState": "Inactive"}));
    w.edit(&second, json!({"desiredState": "Active"}));
    shows(&w, &app, "text", "new");
}

#[test]
fn the_response_cache_answers_an_identical_request_until_its_ttl_ends() {
    let w = World::private(PLUMB, &["--enable-function-response-cache"]);
    let lasting = w.function(|call| call.set_ttl(3600));
    let fleeting = w.function(|call| call.set_ttl(1));
    publish(&w, [step(&lasting), step(&fleeting)]);
    let app = w.ready(&w.app(json!({})));
    let await_runs = |runs| {
        let wanted = fleeting.calls() + runs;
        until("the short TTL has ended", || fleeting.calls() >= wanted);
    };

    await_runs(2);
    let calls = lasting.calls();
    await_runs(2);
    assert_eq!(lasting.calls(), calls);
    assert!(w.engine().metric("function_run_function_response_cache_hits_total", &[&lasting.name]) >= 2.0);
    w.ready(&w.edit(&app, json!({"size": 2})));
    assert!(lasting.calls() > calls, "another request gets no cached answer");
}
