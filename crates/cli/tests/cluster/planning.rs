//! `plumb plan`: it writes nothing, and applying does what it said.

mod deleting;
mod pruning;
mod showing;

use std::collections::{BTreeMap, BTreeSet};
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use plumb_object::fieldpath::FieldPath;

use crate::prelude::*;

const UNKNOWN: &str = "(known after apply)";

/// Returns the exit status, and all that was printed.
fn run(w: &World, manifests: &[&Value], flags: &[&str]) -> (i32, String) {
    let scratch = Scratch::default();
    let file = scratch.write("files.yaml", String::from_iter(manifests.iter().map(|it| format!("---\n{it}\n"))));
    let mut command = Command::new(PLUMB);
    let output = command.env("KUBECONFIG", w.kubeconfig()).args(["plan", "-f"]).arg(file).args(flags).output().unwrap();
    (output.status.code().unwrap_or(-1), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

fn with_certificates(w: &World, manifests: &[&Value], flags: &[&str]) -> (i32, String) {
    let certificates = format!("--tls-client-certs-dir={}", w.function_credentials().folder().display());
    run(w, manifests, &[flags, &[&certificates]].concat())
}

/// The groups, each under its action and its key or, without one, its kind.
#[track_caller]
fn plan(w: &World, manifests: &[&Value], flags: &[&str], status: i32) -> BTreeMap<String, Value> {
    let (code, said) = with_certificates(w, manifests, &[flags, &["-o", "json"]].concat());
    assert_eq!(code, status, "{said}");
    let titled = |group: &Value| {
        let what = group["key"].as_str().or(group["members"][0]["resource"]["kind"].as_str());
        (format!("{} {}", group["action"].as_str().unwrap(), what.unwrap()), group.clone())
    };
    let document: Value = serde_json::from_str(&said).unwrap();
    let groups: BTreeMap<_, _> = document["groups"].as_array().unwrap().iter().map(titled).collect();
    assert_eq!(groups.len(), document["groups"].as_array().unwrap().len(), "like effects are one group: {said}");
    groups
}

/// An object's kind and name.
pub(crate) type Id = (String, String);

pub(crate) fn id(object: &Value) -> Id {
    (object["kind"].as_str().unwrap().to_owned(), object.name().to_owned())
}

/// A plan in JSON, in which several groups may have one title.
#[derive(Debug)]
pub(crate) struct Planned(Vec<Value>);

impl Planned {
    #[track_caller]
    pub(crate) fn of(w: &World, manifests: &[&Value], flags: &[&str], status: i32) -> Self {
        let (code, said) = with_certificates(w, manifests, &[flags, &["-o", "json", "-n", &w.id]].concat());
        assert_eq!(code, status, "{said}");
        Self(serde_json::from_str::<Value>(&said).unwrap()["groups"].as_array().unwrap().clone())
    }

    #[track_caller]
    pub(crate) fn deleting(w: &World, manifests: &[&Value], status: i32) -> Self {
        Self::of(w, manifests, &["--delete"], status)
    }

    fn members(&self, action: &str) -> Vec<(Id, &Value)> {
        let mut members = Vec::new();
        for group in self.0.iter().filter(|group| group["action"] == action) {
            for member in group["members"].as_array().unwrap() {
                let field = |name: &str| member["resource"][name].as_str().unwrap().to_owned();
                members.push(((field("kind"), field("name")), group));
            }
        }
        members
    }

    /// The objects with this action, each of which must be listed once.
    #[track_caller]
    pub(crate) fn ids(&self, action: &str) -> BTreeSet<Id> {
        let ids: BTreeSet<Id> = self.members(action).into_iter().map(|(id, _)| id).collect();
        assert_eq!(ids.len(), self.members(action).len(), "{self:?}");
        ids
    }

    /// Checks that an object has an action, with `words` in a note.
    #[track_caller]
    pub(crate) fn says(&self, action: &str, object: &Value, words: &str) {
        let has_words = |group: &Value| group["notes"].to_string().contains(words);
        let found = self.members(action).into_iter().any(|(member, group)| member == id(object) && has_words(group));
        assert!(found, "no {action} of {:?} with {words:?} in {}", id(object), json!(self.0));
    }

    /// Checks that `change` deletes just those objects of some kinds that the plan lists, in the test's namespace.
    #[track_caller]
    pub(crate) fn comes_true(&self, w: &World, kinds: &[Value], change: impl FnOnce()) {
        let existing = || -> BTreeSet<Id> {
            let of_kind = |like: &Value| {
                let objects = w.list(&w.here(like.clone()));
                Vec::from_iter(objects.iter().map(|object| (id(like).0, object.name().to_owned())))
            };
            kinds.iter().flat_map(of_kind).collect()
        };
        let before = existing();
        let mut foretold = self.ids("delete");
        foretold.retain(|(kind, _)| kinds.iter().any(|like| like["kind"] == *kind));
        assert!(foretold.is_subset(&before), "{foretold:?} are not all in {before:?}");
        change();
        until(&format!("{foretold:?} have gone"), || existing().is_disjoint(&foretold));
        w.settle();
        assert_eq!(&before - &existing(), foretold);
    }
}

fn titles(groups: &BTreeMap<String, Value>) -> Vec<&str> {
    groups.keys().map(String::as_str).collect()
}

fn after(group: &Value, path: &str) -> Value {
    group["changes"].as_array().unwrap().iter().find(|change| change["path"] == path).unwrap()["after"].clone()
}

fn annotated(child: Value, name: &str, value: &str) -> Value {
    child.with(json!({"metadata": {"annotations": {format!("plumbline.dev/{name}"): value}}}))
}

/// An `App` is some ConfigMaps and a `Db`, and what they are depends on the word in its Composition.
fn two_levels(call: &mut Call) {
    let composite = call.composite().clone();
    let db = |size: i64| json!({"apiVersion": composite["apiVersion"], "kind": "Db", "spec": {"size": size}});
    if composite["kind"] == "Db" {
        call.compose("disk", widget(call.spec("size")));
        return call.set_status("size", call.spec("size"));
    }
    let is_old = call.input("word") == "old";
    call.compose("db", db(if is_old { 1 } else { 2 }));
    call.compose("same", config_map("same"));
    call.compose("size", config_map(call.observed("db")["status"]["size"].to_string()));
    if !call.observed("cache").is_null() {
        call.compose("warmer", config_map("while there is a cache"));
    }
    if is_old {
        call.compose("cache", db(5));
        call.compose("held", annotated(config_map("held"), "prune", "hold"));
        call.compose("freed", annotated(config_map("freed"), "prune", "orphan"));
    } else {
        call.compose("added", config_map("added"));
    }
}

/// Every object of the test, by kind and name.
fn everything(w: &World) -> BTreeMap<(String, String), Value> {
    let kinds = [w.composite("App", "", json!({})), w.composite("Db", "", json!({})), widget(0), config_map("")];
    let objects = kinds.into_iter().flat_map(|like| {
        let kind = like["kind"].as_str().unwrap().to_owned();
        w.list(&w.here(like)).into_iter().map(move |object| ((kind.clone(), object.name().to_owned()), object))
    });
    objects.collect()
}

#[test]
fn planning_writes_nothing_and_applying_does_just_what_it_said() {
    let w = world();
    let function = w.function(two_levels);
    let composition = |kind, word| w.composition(kind, [step_saying(&function, word)]);
    for kind in ["Db", "App"] {
        w.define(&w.xrd(kind));
        w.publish(&composition(kind, "old"));
    }
    let apps = ["a", "b", "pinned"].map(|name| w.ready(&w.create(&w.composite("App", name, json!({})))));
    w.ready(&w.edit(&apps[2], json!({"crossplane": {"compositionUpdatePolicy": "Manual"}})));
    w.settle();
    let (before, revisions) = (everything(&w), w.revisions(&composition("App", "old")));

    assert!(plan(&w, &[&composition("App", "old")], &[], 0).is_empty());
    let groups = plan(&w, &[&composition("App", "new")], &[], 2);
    let expected = "create added, delete cache, delete disk, delete warmer, hold held, release freed, skip App, \
                    update Composition, update db, update disk, update size";
    assert_eq!(titles(&groups).join(", "), expected);
    assert_eq!((everything(&w), w.revisions(&composition("App", "old"))), (before.clone(), revisions));

    w.publish(&composition("App", "new"));
    apps[..2].iter().for_each(|app| drop(w.until(app, "holding", |app| app.reason("UpToDate") == "PruneHeld")));
    until("the deletions are done", || everything(&w).len() == before.len() - 4);
    w.settle();
    let (now, mut foretold) = (everything(&w), BTreeSet::new());
    for group in groups.values().filter(|group| group["key"].is_string() && group["action"] != "hold") {
        for resource in group["members"].as_array().unwrap().iter().map(|member| &member["resource"]) {
            let id = (resource["kind"].as_str().unwrap().to_owned(), resource["name"].as_str().unwrap().to_owned());
            assert_eq!(before.contains_key(&id), group["action"] != "create", "{id:?}");
            assert_eq!(now.contains_key(&id), group["action"] != "delete", "{id:?}");
            for change in group["changes"].as_array().unwrap() {
                let path: FieldPath = change["path"].as_str().unwrap().parse().unwrap();
                assert_eq!(before.get(&id).and_then(|object| path.find(object)), change.get("before"), "{id:?}");
                assert_eq!(path.find(&now[&id]), change.get("after"), "{id:?}");
            }
            foretold.insert(id);
        }
    }
    let differing = before.keys().chain(now.keys()).filter(|id| id.0 != "App" && before.get(id) != now.get(id));
    assert_eq!(differing.cloned().collect::<BTreeSet<_>>(), foretold);
}

#[test]
fn a_new_platform_is_planned_whole_with_what_cannot_be_known_marked() {
    let w = world();
    let function = w.function(|call| {
        let composite = call.composite().clone();
        call.compose("owner", config_map(format!("made for {}", composite.uid())).named("owner"));
        if call.observed("owner").condition("Ready")["status"] == "True" {
            call.compose("late", config_map("late"));
        }
        let volume = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
        call.compose("volume", json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": volume}));
        call.compose("user", config_map(call.observed("volume")["status"]["phase"].to_string()));
    });
    let files = [&w.composite("App", "app", json!({})), &w.composition("App", [step(&function)]), &w.xrd("App")];
    let groups = plan(&w, &files, &[], 2);

    let name = |title: &str| groups[title]["members"][0]["resource"]["name"].clone();
    assert_eq!([name("create App"), name("create owner"), name("create user")], ["app", "owner", UNKNOWN]);
    assert_eq!(after(&groups["create owner"], "data.value"), UNKNOWN);
    assert_eq!(after(&groups["create user"], "data.value"), UNKNOWN);
    assert_eq!(after(&groups["create volume"], "spec.resources.requests.storage"), "1Gi");
    assert_eq!((name("create late"), after(&groups["create late"], "data.value")), (UNKNOWN.into(), "late".into()));
    assert_eq!(w.find(&w.xrd("App")), None);
}

#[test]
fn refusals_and_failures_are_shown_and_end_with_status_1() {
    let w = world();
    w.platform(|call| match call.spec("text").as_str() {
        Some(text) => call.fatal(text),
        None => one_widget(call),
    });
    ready_app(&w);
    let app = |spec| w.composite("App", "app", spec);

    let refused = plan(&w, &[&app(json!({"size": -1}))], &[], 1);
    assert!(refused["refuse part"]["notes"][0].as_str().unwrap().contains("spec.size"), "{refused:?}");
    let (_, said) = with_certificates(&w, &[&app(json!({"text": "no\x1b[2J"}))], &[]);
    assert!(said.contains("! FAILED App") && said.contains(r"fatal result: no\u{1b}[2J"), "{said}");
    let (_, said) = with_certificates(&w, &[&app(json!({"sise": 2}))], &[]);
    assert!(said.contains("files.yaml:2") && said.contains("spec.sise"), "{said}");
    let (code, said) = run(&w, &[&app(json!({})).with(json!({"kind": "Apps"}))], &[]);
    assert!(code == 1 && said.contains("files.yaml:2") && said.contains("did you mean App?"), "{said}");
    assert_eq!(run(&w, &[&app(json!({}))], &["--no-such-flag"]).0, 1, "a slip must not read as changes");
}

#[test]
fn no_secret_value_is_shown_even_where_a_function_copies_it() {
    let w = world();
    w.create(&w.here(secret("swordfish")).named("source"));
    w.platform(|call| {
        let found = call.require("source", &secret(""), Match::Name("source".into()));
        let Some(encoded) = found.first().and_then(|source| source["data"]["value"].as_str()) else { return };
        let password = String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap();
        call.compose("url", config_map(format!("db://me:{password}@host")));
        call.compose("copy", secret(&format!("{password}-derived")));
    });
    w.ready(&w.app(json!({})));

    for format in ["text", "json", "markdown"] {
        let edited = w.here(secret("marlin-42")).named("source");
        let (code, said) = with_certificates(&w, &[&edited], &["-o", format, "-n", &w.id]);
        assert!(code == 2 && said.contains("db://me:(hidden)@host") && said.contains("copy"), "{said}");
        let leaks = ["swordfish", "marlin", "c3dvcmRmaXNo", "bWFybGlu"];
        assert!(leaks.iter().all(|value| !said.contains(value)), "{said}");
    }
}

#[test]
fn an_xrd_edit_shows_what_its_defaults_change_and_what_no_longer_fits() {
    let w = world();
    w.platform(|call| call.compose("map", config_map(call.spec("text").to_string())));
    w.ready(&w.app(json!({"size": 7})));
    let fields = json!({"text": {"default": "new"}, "size": {"maximum": 5}});
    let schema = json!({"schema": {"openAPIV3Schema": {"properties": {"spec": {"properties": fields}}}}});
    let xrd = w.xrd("App").with(json!({"spec": {"versions": [version("v1", true).with(schema)]}}));

    let groups = plan(&w, &[&xrd], &[], 2);
    assert_eq!(titles(&groups), ["update CompositeResourceDefinition", "update map", "warn App"]);
    assert_eq!(after(&groups["update map"], "data.value"), r#""new""#);
    assert!(groups["warn App"]["notes"][0].as_str().unwrap().contains("spec.size"), "{groups:?}");
}

#[test]
fn a_claim_is_followed_to_its_composites_children_with_the_right_to_read_alone() {
    let w = world();
    let function = w.function(|call| {
        let namespace = call.spec("claimRef")["namespace"].clone();
        call.compose("part", widget(call.spec("size")).with(json!({"metadata": {"namespace": namespace}})));
    });
    let offer = json!({"claimNames": {"kind": "Db", "plural": "dbs"}});
    let xrd = w.define(&w.xrd("XDb").with(json!({"apiVersion": "apiextensions.crossplane.io/v1", "spec": offer})));
    w.until(&xrd, "Offered", |xrd| xrd.holds("Offered"));
    w.publish(&w.composition("XDb", [step(&function)]));
    w.ready(&w.apply(&w.composite("Db", "db", json!({"size": 1, "text": "dropped"}))));
    let rbac = |kind| object("rbac.authorization.k8s.io/v1", kind, &w.id);
    let reading = json!([{"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list"]}]);
    w.create(&rbac("ClusterRole").with(json!({"rules": reading})));
    let binding =
        json!({"roleRef": {"kind": "ClusterRole", "name": w.id}, "subjects": [{"kind": "User", "name": w.id}]});
    w.create(&rbac("ClusterRoleBinding").with(binding));

    for (flags, notes) in [(&[][..], 0), (&["--as", &w.id][..], 1)] {
        let groups = plan(&w, &[&w.composite("Db", "db", json!({"size": 2}))], flags, 2);
        assert_eq!(titles(&groups), ["update (composite)", "update Db", "update part"]);
        let changes =
            json!([{"path": "spec.size", "before": 1, "after": 2}, {"path": "spec.text", "before": "dropped"}]);
        assert_eq!(groups["update (composite)"]["changes"], changes);
        assert_eq!(after(&groups["update part"], "spec.size"), 2);
        assert_eq!(groups["update part"]["notes"].as_array().unwrap().len(), notes, "{groups:?}");
    }
}

#[test]
fn a_function_in_the_cluster_is_reached_through_a_forwarded_port() {
    let w = world();
    let function = w.serve(Protocol::V1, one_config_map);
    let port: u16 = function.endpoint().rsplit(':').next().unwrap().parse().unwrap();
    let (service, namespace) = FUNCTION_SERVICE.split_once('.').unwrap();
    let there = |kind, name| object("v1", kind, name).with(json!({"metadata": {"namespace": namespace}}));
    let pem = |name| std::fs::read_to_string(w.function_credentials().folder().join(name)).unwrap();
    let certificates = Value::from_iter(["tls.crt", "tls.key", "ca.crt"].map(|name| (name, pem(name))));
    w.apply(&there("Secret", "crossplane-tls-client").with(json!({"stringData": certificates})));
    let ports = json!([{"port": 9443, "targetPort": "grpc"}]);
    w.create(&there("Service", service).with(json!({"spec": {"selector": {"app": w.id}, "ports": ports}})));

    // Only in the files, so that the engine never looks this name up.
    let declared = object("pkg.crossplane.io/v1", "Function", &function.name).with(json!({
        "metadata": {"annotations": {"plumbline.dev/endpoint": format!("dns:///{FUNCTION_SERVICE}:9443")}},
        "spec": {"package": "registry.invalid/test/function:v1"},
    }));
    let (app, composition) = (w.composite("App", "app", json!({"text": "a"})), w.composition("App", [step(&function)]));
    let (files, flags) = ([&w.xrd("App"), &composition, &declared, &app], ["-n", &w.id]);
    assert!(run(&w, &files, &flags).1.contains("has no ready pod"));

    let kubelet = Kubelet::start(w.function_credentials());
    w.set_status(&w.create(&object("v1", "Node", &w.id)), kubelet.node_status());
    let container = json!({"name": "a", "image": "a", "ports": [{"name": "grpc", "containerPort": port}]});
    let pod = json!({"metadata": {"labels": {"app": w.id}}, "spec": {"nodeName": w.id, "containers": [container]}});
    let pod = eventually("its service account exists", || w.try_create(&there("Pod", &w.id).with(pod.clone())).ok());
    w.set_status(&pod, json!({"conditions": [{"type": "Ready", "status": "True"}]}));
    let (_, said) = run(&w, &files, &flags);
    assert!(said.contains("+ create map: ConfigMap") && said.contains(r#"+ data.value: "a""#), "{said}");
}

#[test]
fn a_composite_that_reads_anothers_child_is_planned_on_request() {
    let w = world();
    w.platform(|call| {
        if call.spec("text").is_string() {
            return call.compose("shared", config_map(call.spec("text")).named("shared"));
        }
        let found = call.require("shared", &config_map(""), Match::Name("shared".into()));
        found.iter().for_each(|shared| call.compose("copy", config_map(shared["data"]["value"].clone())));
    });
    let writer = |text| w.composite("App", "writer", json!({"text": text}));
    w.ready(&w.apply(&writer("a")));
    w.app(json!({}));
    w.child("copy", &config_map("a"));

    assert_eq!(titles(&plan(&w, &[&writer("b")], &[], 2)), ["update App", "update shared"]);
    let groups = plan(&w, &[&writer("b")], &["--follow-readers", "-n", &w.id], 2);
    assert_eq!(after(&groups["update copy"], "data.value"), "b");
}

#[test]
fn under_crossplane_a_child_marked_hold_is_said_to_be_deleted() {
    let w = World::private(PLUMB, &[]);
    w.platform(|_| {});
    w.engine().restart_after(|| {
        let references = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "db"}]);
        let manifest = w.composite("App", "app", json!({"crossplane": {"resourceRefs": references}}));
        let app = w.report(&w.apply(&manifest), true, Ok(()));
        let owner = json!({"apiVersion": app["apiVersion"], "kind": "App", "name": "app", "uid": app.uid(), "controller": true});
        let marks = json!({"ownerReferences": [owner], "annotations": {"crossplane.io/composition-resource-name": "db"}});
        w.create(&annotated(w.here(config_map("")).named("db"), "prune", "hold").with(json!({"metadata": marks})));

        let groups = plan(&w, &[&manifest], &[], 2);
        assert!(groups["delete db"]["notes"][0].as_str().unwrap().starts_with("Crossplane runs"), "{groups:?}");
        w.delete(&app);
    });
}
