//! The health check for Argo CD, in Lua 5.1 with no more libraries than Argo CD gives it.

use super::*;

const SANDBOX: &str = r#"
    getmetatable("").__index = nil
    local check = assert(loadstring(os.getenv("SCRIPT")))
    local health = setfenv(check, {obj = obj, ipairs = ipairs, pairs = pairs, type = type, table = table})()
    io.write(health.status, ": ", health.message or "")"#;

fn literal(value: &Value) -> String {
    let table = |entries: Vec<String>| format!("{{{}}}", entries.join(","));
    match value {
        Value::Null => "nil".to_owned(),
        Value::String(text) => format!("'{}'", String::from_iter(text.bytes().map(|byte| format!("\\{byte:03}")))),
        Value::Array(items) => table(items.iter().map(literal).collect()),
        Value::Object(fields) => {
            table(fields.iter().map(|(name, it)| format!("[{}]={}", literal(&json!(name)), literal(it))).collect())
        }
        other => other.to_string(),
    }
}

fn read_yaml(text: &str) -> Value {
    let scratch = Scratch::default();
    plumb_api::manifest::read(&[scratch.write("it.yaml", text)]).unwrap().remove(0).object
}

fn health(object: &Value) -> String {
    let script = success(command(Path::new(""), "argocd --script"));
    let program = format!("local obj = {}{SANDBOX}", literal(object));
    let lua = tool("lua5.1").args(["-e", &program]).env("SCRIPT", script).output();
    let Output { stdout, stderr, .. } = lua.unwrap();
    String::from_utf8([stdout, stderr].concat()).unwrap()
}

#[test]
fn the_patch_holds_the_script_for_the_users_groups_and_the_providers_kinds() {
    let argocd = |arguments| command(Path::new(""), arguments);
    let patch = read_yaml(&success(argocd("argocd a.example.org *.b.org/App")));
    let settings = patch["data"]["resource.customizations"].as_str().unwrap();
    let checks = read_yaml(&format!("apiVersion: v1\nkind: Settings\n{settings}"));
    for pattern in ["a.example.org/*", "*.b.org/App", "*.services.k8s.aws/*", "kubernetes.m.crossplane.io/Object"] {
        assert_eq!(checks[pattern]["health.lua"], success(argocd("argocd --script")), "{pattern}");
    }
    assert_eq!(argocd("argocd App").output().unwrap().status.code(), Some(2));
}

/// A kind that the patch leaves out falls to Argo CD's own check, which ignores generations.
#[test]
fn the_patch_covers_every_core_kind_that_is_reconciled_and_that_people_write() {
    let patch = read_yaml(&success(command(Path::new(""), "argocd")));
    let settings = patch["data"]["resource.customizations"].as_str().unwrap();
    let checks = read_yaml(&format!("apiVersion: v1\nkind: Settings\n{settings}"));
    for crd in plumb_api::crds() {
        let spec = &crd["spec"];
        let (group, kind) = (spec["group"].as_str().unwrap(), spec["names"]["kind"].as_str().unwrap());
        let status = &spec["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["status"];
        let is_reconciled = status["properties"]["observedGeneration"]["default"] == -1;
        let is_generated = kind.ends_with("Revision") || ["Lock", "ManagedResourceDefinition"].contains(&kind);
        assert_eq!(checks.get(format!("{group}/{kind}")).is_some(), is_reconciled && !is_generated, "{kind}");
    }
}

#[test]
fn under_crossplane_and_ack_their_own_kinds_are_healthy_without_ready() {
    let with = |kind: &str, status: &str| json!({"status": {"conditions": [{"type": kind, "status": status}]}});
    for kind in ["Established", "Healthy", "Succeeded", "Scheduling", "Watching"] {
        assert_has(&health(&with(kind, "True")), &["Healthy: "]);
        assert_has(&health(&with(kind, "False")), &["Progressing: "]);
    }
    for (version, kind) in
        [("apiextensions.crossplane.io/v1", "Composition"), ("services.k8s.aws/v1alpha1", "FieldExport")]
    {
        let silent = json!({"apiVersion": version, "kind": kind});
        assert_has(&health(&silent), &["Healthy: "]);
        let unseen = silent.with(json!({"metadata": {"generation": 1}, "status": {"observedGeneration": -1}}));
        assert_has(&health(&unseen), &["Progressing: "]);
    }
}

#[test]
fn empty_management_policies_suspend_what_they_pause() {
    let object = |policies: Value, status: &str, reason: &str| {
        let synced = json!({"type": "Synced", "status": status, "reason": reason, "observedGeneration": 2});
        json!({
            "metadata": {"generation": 2},
            "spec": {"managementPolicies": policies},
            "status": {"observedGeneration": 1, "conditions": [synced]},
        })
    };
    assert_has(&health(&object(json!([]), "False", "ReconcilePaused")), &["Suspended: "]);
    assert_has(&health(&object(json!([]), "True", "ReconcileSuccess")), &["Progressing: "]);
    assert_has(&health(&object(json!(["*"]), "False", "ReconcilePaused")), &["Progressing: "]);
}

#[test]
fn it_judges_crossplanes_and_acks_conditions_by_generation() {
    /// A type, a status and a generation, which is 0 if none is reported.
    type Said<'a> = (&'a str, &'a str, i64);
    let cases: [(&[Said], &str); 13] = [
        (&[], "Progressing"),
        (&[("Ready", "True", 0), ("Synced", "True", 0)], "Healthy"),
        (&[("Ready", "True", 1), ("Synced", "True", 2)], "Progressing"),
        (&[("Ready", "True", 0), ("Synced", "True", 1)], "Progressing"),
        (&[("Ready", "True", 2), ("Synced", "False", 2)], "Degraded: Synced"),
        (&[("Ready", "True", 1), ("Synced", "False", 1)], "Progressing"),
        (&[("Ready", "True", 2), ("Reconciling", "True", 2)], "Progressing: Reconciling"),
        (&[("Ready", "True", 0), ("AsyncOperation", "False", 0)], "Progressing: AsyncOperation"),
        (&[("Ready", "True", 2), ("UpToDate", "False", 2)], "Healthy: UpToDate"),
        (&[("Ready", "False", 2), ("Stalled", "True", 2)], "Degraded: Stalled"),
        (&[("ACK.ResourceSynced", "True", 0)], "Healthy"),
        (&[("Ready", "False", 0), ("ACK.Terminal", "True", 0)], "Degraded: ACK.Terminal"),
        (&[("ACK.ResourceSynced", "Unknown", 0), ("ACK.Recoverable", "True", 0)], "Progressing: ACK.Recoverable"),
    ];
    for (conditions, expected) in cases {
        let condition = |&(kind, status, at): &Said| json!({"type": kind, "status": status, "message": kind, "observedGeneration": (at > 0).then_some(at)});
        let status = json!({"conditions": conditions.iter().map(condition).collect::<Value>()});
        let verdict = health(&json!({"metadata": {"generation": 2}, "status": status}));
        assert!(verdict.starts_with(expected), "{conditions:?}: {verdict}");
    }
    assert!(health(&json!({"metadata": {}})).starts_with("Progressing"));
}

#[test]
fn on_plumbline_it_is_healthy_only_once_each_edit_has_arrived() {
    let w = world();
    w.platform(one_widget);
    let is = |object: &Value, expected: &str| assert_has(&health(object), &[expected]);
    let app = w.app(json!({"size": 1}));
    is(&app, "Progressing");
    finish_widget(&w, 1);
    is(&w.ready(&app), "Healthy");
    is(&w.edit(&app, json!({"size": 2})), "Progressing: Waiting for the controller");
    is(&w.until(&app, "catching up", |app| app.holds("Reconciling")), "Progressing: part (Widget");
    finish_widget(&w, 2);
    is(&w.ready(&app), "Healthy");
    w.edit(&app, json!({"size": -1}));
    is(&w.failing(&app, "size"), "Degraded");
    is(&w.annotate(&app, PAUSED, "true"), "Suspended");
}

#[test]
fn on_plumbline_a_failing_child_holds_up_a_rollout_and_afterwards_only_shows_in_the_message() {
    let w = world();
    w.platform(one_widget);
    let app = w.app(json!({"size": 1}));
    let part = w.report(&w.child("part", &widget(1)), false, Err("no quota"));
    let failing = w.until(&app, "blaming the part", |app| app.message("UpToDate").ends_with("no quota"));
    assert_has(&health(&failing), &["Progressing: part (Widget", "no quota"]);

    w.report(&part, true, Ok(()));
    w.ready(&app);
    w.report(&part, true, Err("expired"));
    let is_settled = |app: &Value| app.message("UpToDate").ends_with("expired") && !app.holds("Reconciling");
    assert_has(&health(&w.until(&app, "blaming the part", is_settled)), &["Healthy: part (Widget", "expired"]);
}

#[test]
fn on_plumbline_a_definition_is_healthy_only_once_its_edit_is_served() {
    let w = world();
    let xrd = w.ready(&w.define(&w.xrd("App")));
    assert_has(&health(&xrd), &["Healthy: "]);
    let mut versions = xrd["spec"]["versions"].clone();
    versions[0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["extra"]["type"] = json!("objct");
    assert_has(&health(&w.edit(&xrd, json!({"versions": versions}))), &["Progressing: Waiting for the controller"]);
    assert_has(&health(&w.failing(&xrd, "objct")), &["Degraded: ", "objct"]);
}
