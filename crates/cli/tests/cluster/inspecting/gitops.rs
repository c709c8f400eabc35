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
