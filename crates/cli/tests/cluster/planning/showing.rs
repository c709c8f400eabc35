//! A plan is as short as the change, and hides secrets and nothing else.

use super::*;

fn bucket(name: &str, owner: &str) -> Value {
    let metadata = json!({"name": name, "annotations": {"crossplane.io/external-name": format!("acme-{name}")}});
    widget(1).with(json!({"metadata": metadata, "spec": {"owner": owner}}))
}

#[test]
fn thirty_similar_creations_are_one_group_and_thirty_deletions_are_all_named() {
    let w = world();
    let function = w.function(|call| {
        let composite = call.composite().clone();
        if call.input("word") == "new" {
            call.compose("bucket", bucket(composite.name(), composite.uid()));
        }
        for n in 0..call.spec("size").as_f64().unwrap_or_default() as usize {
            call.compose(&format!("shard-{n}"), bucket(&format!("shard-{n}"), "shards"));
        }
    });
    w.define(&w.xrd("App"));
    w.publish(&w.composition("App", [step_saying(&function, "old")]));
    let apps = Vec::from_iter((0..30).map(|n| w.apply(&w.composite("App", &format!("app-{n}"), json!({})))));
    for app in &apps {
        w.ready(app);
    }
    let edited = w.composition("App", [step_saying(&function, "new")]);
    let sharded = |size: i64| w.composite("App", "app-0", json!({"size": size}));

    for (file, heading) in
        [(&edited, "+ create bucket: Widget, of 30 × App"), (&sharded(30), "+ create 30 × Widget, of App/app-0")]
    {
        let (_, said) = with_certificates(&w, &[file], &[]);
        assert!(said.contains(heading) && said.matches("+ create").count() == 1 && said.lines().count() < 20, "{said}");
        assert!(said.contains("varies: \"acme-") && said.contains("+ spec.size: 1"), "{said}");
        let (_, wide) = with_certificates(&w, &[file], &["-o", "wide"]);
        assert_eq!(wide.matches("\"acme-").count(), 30, "{wide}");

        let groups = plan(&w, &[file], &[], 2);
        let group = groups.values().find(|group| group["action"] == "create").unwrap();
        w.apply(file);
        for member in group["members"].as_array().unwrap() {
            let handle = w.here(widget(1)).named(member["resource"]["name"].as_str().unwrap());
            let made = w.until(&handle, "created", |_| true);
            for change in [&group["changes"], &member["changes"]].iter().flat_map(|list| list.as_array().unwrap()) {
                let path: FieldPath = change["path"].as_str().unwrap().parse().unwrap();
                assert_eq!(path.find(&made), change.get("after"));
            }
        }
        w.settle();
    }
    let (_, said) = with_certificates(&w, &[&sharded(0)], &[]);
    assert!((0..30).all(|n| said.contains(&format!("- DELETE shard-{n}: Widget"))), "{said}");
}

#[test]
fn a_two_line_edit_of_a_template_is_a_two_line_diff() {
    let w = world();
    let function = w.function(|_| {});
    let composition = |template: &str| w.composition("App", [step(&function), step_saying(&function, template)]);
    let template = String::from_iter((1..=200).map(|n| format!("line {n}\n")));
    w.define(&w.xrd("App"));
    w.publish(&composition(&template));

    let edited = composition(&template.replace("line 3\n", "three\n").replace("line 190\n", "line 190\nmore\n"));
    for format in ["text", "wide", "markdown"] {
        let (_, said) = with_certificates(&w, &[&edited], &["-o", format]);
        let lines = Vec::from_iter(said.lines().filter(|line| line.contains(" | ")).map(str::trim));
        assert_eq!(lines, ["-   3 | line 3", "+   3 | three", "+ 191 | more"], "{said}");
        assert!(said.contains("~ spec.pipeline[1].input.word:") && !said.contains("line 100"), "{said}");
    }
}

#[test]
fn a_name_or_plain_word_in_a_connection_secret_is_shown_and_a_copied_password_is_not() {
    let w = world();
    let details = json!({"bucket": "acme-orders", "attribute": "id", "password": "marlin-42-swordfish"});
    w.create(&w.here(object("v1", "Secret", "details")).with(json!({"stringData": details})));
    w.platform(|call| {
        call.compose("db", widget(1).with(json!({"spec": {"writeConnectionSecretToRef": {"name": "details"}}})));
        let details = call.request.observed.resources.get("db").map(|db| db.connection_details.clone());
        let Some(details) = details.filter(|_| call.spec("text").is_string()) else { return };
        let detail = |key: &str| String::from_utf8(details[key].clone()).unwrap();
        let metadata = json!({"annotations": {"crossplane.io/external-name": detail("bucket")}});
        let spec = json!({"hashKey": detail("attribute"), "dsn": format!("user=me pass={}", detail("password"))});
        call.compose("table", widget(2).with(json!({"metadata": metadata, "spec": spec})));
    });
    w.ready(&w.apply(&w.composite("App", "app", json!({}))));

    let edited = w.composite("App", "app", json!({"text": "with a table"}));
    for format in ["text", "wide", "json", "markdown"] {
        let (_, said) = with_certificates(&w, &[&edited], &["-o", format]);
        assert!(said.contains("\"acme-orders\"") && said.contains("\"id\""), "{said}");
        assert!(said.contains("user=me pass=(hidden)") && !said.contains("marlin"), "{said}");
    }
    w.apply(&edited);
    assert_eq!(w.child("table", &widget(2))["spec"]["hashKey"], "id");
}

#[test]
fn the_value_of_a_secret_that_a_composite_no_longer_reads_is_hidden() {
    let w = world();
    w.create(&w.here(secret("swordfish")).named("a"));
    w.create(&w.here(secret("marlin-42")).named("b"));
    w.platform(|call| {
        let name = call.spec("text").as_str().unwrap().to_owned();
        let found = call.require("source", &secret(""), Match::Name(name));
        let Some(encoded) = found.first().and_then(|source| source["data"]["value"].as_str()) else { return };
        let password = String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap();
        call.compose("copy", config_map(format!("pass={password}")));
    });
    let app = |source: &str| w.composite("App", "app", json!({"text": source}));
    w.ready(&w.apply(&app("a")));
    w.child("copy", &config_map("pass=swordfish"));

    let (code, said) = with_certificates(&w, &[&app("b")], &[]);
    assert!(code == 2 && said.contains("update copy") && said.contains("pass=(hidden)"), "{said}");
    assert!(!said.contains("swordfish") && !said.contains("marlin"), "{said}");
    w.apply(&app("b"));
    w.child("copy", &config_map("pass=marlin-42"));
}

#[test]
fn a_field_that_a_file_lacks_and_its_tool_may_remove_is_not_status_0() {
    let w = world();
    w.platform(one_config_map);
    let app = |spec| w.composite("App", "app", spec);
    w.ready(&w.create(&app(json!({"text": "a", "size": 1}))));
    w.settle();

    Planned::of(&w, &[&app(json!({"text": "a", "size": 1}))], &[], 0);
    let edited = app(json!({"text": "a"}));
    Planned::of(&w, &[&edited], &[], 2).says("warn", &edited, "spec.size");
}
