//! `check`, and the `take-over` that goes by it.

use super::*;

const AUTO_READY: &str = "crossplane-contrib/function-auto-ready:v0.7.0";

/// Each finding as its level, its reason and the names of its objects.
#[track_caller]
fn check(site: &Site, status: i32) -> (Vec<String>, String) {
    let said = site.migrate(&["check", "-o", "json"], status);
    let line = |finding: &Value| {
        let names = finding["objects"].as_array().unwrap().iter().map(|object| &object["name"]);
        let words = [&finding["level"], &finding["reason"]].into_iter().chain(names);
        words.map(|word| word.as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    (serde_json::from_str::<Value>(&said).unwrap()["findings"].as_array().unwrap().iter().map(line).collect(), said)
}

/// Like most functions, it goes by `Ready` alone.
fn lenient(call: &mut Call) {
    let name = call.composite().name().to_owned();
    call.compose(&name, widget(call.spec("size")).named(&name));
}

#[test]
fn check_writes_nothing_and_take_over_stops_crossplane_only_when_nothing_would_change() {
    let site = Site::start();
    assert!(site.migrate(&["check"], 1).contains("this is no Crossplane cluster"));
    site.migrate(&["check", "--no-such-flag"], 1);

    let engine = site.engine();
    let (composer, idler) = (TestFunction::insecure(lenient), TestFunction::insecure(|_| {}));
    site.install("composer", AUTO_READY, &composer);
    site.install("idler", AUTO_READY, &idler);
    let built_in = json!({"spec": {"package": format!("registry.invalid/{AUTO_READY}")}});
    site.ready(&site.create(&object("pkg.crossplane.io/v1", "Function", "built-in").with(built_in)));
    site.define("App", json!({"scope": "Namespaced"}), &["composer", "idler", "built-in"]);
    let apps = ["fine", "lagging"].map(|name| site.order("App", name, json!({"size": 1})));
    stop(engine);

    let part = |name| placed(widget(1).named(name));
    let failing = condition("Synced", "False", "ReconcileError").with(json!({"message": "quota exceeded"}));
    site.set_status(&part("lagging"), json!({"conditions": [condition("Ready", "True", "Available"), failing]}));
    site.patch(&part("fine"), json!({"spec": {"size": 7}}));
    let theirs = ["core", "start", "--leader-election", "--enable-pipeline-inspector"];
    let crossplane =
        [site.deployment("crossplane", &theirs, 2), site.deployment("crossplane-rbac", &["rbac", "start"], 1)];
    site.create(&object("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "extra").with(json!({
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "edit"},
        "subjects": [{"kind": "ServiceAccount", "namespace": SYSTEM, "name": "crossplane"}],
    })));

    let everything = || site.all(&[apps[0].clone(), widget(1), crd(""), crossplane[0].clone()]);
    let before = everything();
    let (findings, said) = check(&site, 2);
    let expected = "blocker Change fine, warning Rights extra, warning HeldBack lagging, warning Flag, \
                    warning BuiltInDiffers fine lagging, note Version, note Tried, note BuiltInAgrees idler, \
                    note BuiltIn built-in";
    assert_eq!(findings.join(", "), expected, "{said}");
    assert!(["quota exceeded", "spec.size", "no pipeline inspector"].iter().all(|it| said.contains(it)), "{said}");
    let said = site.migrate(&["take-over", "--yes"], 2);
    assert!(said.contains("these would be changed") && said.contains("install it first"), "{said}");
    assert_eq!(everything(), before);

    site.patch(&part("fine"), json!({"spec": {"size": 1}}));
    let plumbline = site.deployment("plumbline", &["run", "--leader-election"], 0);
    let replicas = || [&crossplane[0], &crossplane[1], &plumbline].map(|it| site.get(it)["spec"]["replicas"].clone());
    assert!(site.migrate(&["take-over"], 1).contains("pass --yes"));
    assert!(site.migrate(&["take-over", "--dry-run"], 0).contains("1. Stop 2 Deployments"));
    assert_eq!(replicas(), [2, 1, 0]);

    site.apply(&object("v1", "ServiceAccount", "default").with(json!({"metadata": {"namespace": SYSTEM}})));
    let pod = site.create(&object("v1", "Pod", "straggler").with(json!({
        "metadata": {"namespace": SYSTEM, "labels": {"pod": "crossplane"}},
        "spec": {"containers": [{"name": "main", "image": "registry.invalid/it:v1"}]},
    })));
    assert!(site.migrate(&["take-over", "--yes", "--timeout=0s"], 1).contains("the pods of Deployment/crossplane"));
    assert_eq!(replicas(), [0, 0, 0]);
    site.delete(&pod);
    assert!(site.migrate(&["take-over", "--yes", "--timeout=0s"], 1).contains("to be available"));
    site.set_status(&plumbline, json!({"replicas": 1, "readyReplicas": 1, "availableReplicas": 1}));
    assert!(site.migrate(&["take-over", "--yes"], 0).contains("Nothing is left"));
    assert_eq!(replicas(), [0, 0, 1]);
}

#[test]
fn check_leaves_to_the_package_the_steps_that_need_it_and_names_them() {
    let site = Site::start();
    let (engine, package) = (site.engine(), TestFunction::insecure(|_| {}));
    site.install("templates", "crossplane-contrib/function-go-templating:v0.12.2", &package);
    site.define("App", json!({"scope": "Namespaced"}), &["templates"]);
    let step = |name: &str, template: &str| {
        let input = json!({"source": "Inline", "inline": {"template": template}});
        let input = object("gotemplating.fn.crossplane.io/v1beta1", "GoTemplate", "input").with(input);
        json!({"step": name, "functionRef": {"name": "templates"}, "input": input})
    };
    let pipeline = [step("plain", " "), step("keys", r#"{{ $_ := genCA "a" 1 }}"#)];
    site.patch(&object(EXTENSIONS, "Composition", "apps"), json!({"spec": {"pipeline": pipeline}}));
    site.order("App", "shop", json!({}));
    until("the new revision has run", || package.requests().iter().any(|request| request.input.is_some()));
    stop(engine);

    let (findings, said) = check(&site, 0);
    assert!(findings.contains(&"note BuiltInPartly templates".to_owned()), "{said}");
    assert!(said.contains(r#"step \"keys\""#) && !said.contains(r#"step \"plain\""#), "{said}");
}
