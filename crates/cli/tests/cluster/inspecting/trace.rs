//! `plumb trace`.

use std::io::Write;
use std::process::Stdio;

use super::*;

#[test]
fn it_leads_from_a_claim_through_composites_to_targets_and_ack_kinds_and_writes_nothing() {
    let f = Foreign::default();
    f.add("VPC", "main", &["ACK.Terminal=True  the CIDR is invalid", "ACK.ResourceSynced=False"]);
    let subnet = f.add("Subnet", "a", &["ACK.ReferencesResolved=Unknown  the VPC is terminal"]);
    f.patch(&subnet, json!({"spec": {"vpcRef": {"from": {"name": "main"}}}}));
    let children = [f.composite("Network", "net", "a", &[subnet]), object_with_secret(&f, "login")];
    let composite = f.composite("XShop", &f.id, "net", &children);
    let claim = f.add("Shop", "shop", &[Foreign::READY[0], "Ready=False Waiting"]);
    f.patch(&claim, json!({"spec": {"resourceRef": Foreign::reference(&composite)}}));

    assert_eq!(
        plumb(&f, "trace shop shop"),
        "\
NAME SYNCED READY STATUS
Shop/shop (ns) True False Waiting
└─ XShop/ns True False Creating: Unready resources: net
├─ Network/net (ns) True False Creating: Unready resources: a
│ └─ Subnet/a (ns) - - ACK.ReferencesResolved: the VPC is terminal
│ └─ VPC/main (ns) False False ACK.Terminal: the CIDR is invalid
└─ Object/login (ns) True True Available
└─ Secret/login (ns) - True Exists
"
    );
    let path = "path Shop/shop → XShop/ns → Network/net → Subnet/a → VPC/main";
    assert_has(&plumb(&f, "why shop/shop"), &["VPC/main (ns) is stalled, for 2", path]);
    for format in ["json", "yaml"] {
        let document = plumb(&f, &format!("trace shop/shop -o {format}"));
        assert!(document.contains("password") && !document.contains(PASSWORD), "{document}");
    }
    assert_eq!(f.writes(), []);
}

#[test]
fn it_marks_what_is_paused_stale_or_contradicted() {
    let f = Foreign::default();
    let (paused, edited) = (f.ready("Instance", "paused"), f.ready("Instance", "edited"));
    f.patch(&paused, json!({"metadata": {"annotations": {PAUSED: "true"}}}));
    f.set_status(&edited, edited["status"].clone().with(json!({"observedGeneration": 1})));
    f.patch(&edited, json!({"spec": {"size": 2}}));
    f.composite("App", "app", "a, b", &[f.ready("Bucket", "a"), f.ready("Bucket", "b"), paused, edited]);
    let contradiction = "Contradiction: App/app (ns) lists a, b as unready, but both are Ready, for 2";
    let marks = ["[paused]", "[stale: the status is about generation 1, not 2]", "[contradiction]", contradiction];
    assert_has(&plumb(&f, "trace app app"), &marks);
}

#[test]
fn what_is_forbidden_missing_or_circular_shows_as_such_and_the_rest_still_prints() {
    let f = Foreign::default();
    let (app, database) = (f.ready("App", "app"), f.ready("Database", "db"));
    let unserved = object("nowhere.org/v1", "Thing", "t");
    let misnamed = f.manifest("Network", "../apps/app");
    f.refer(&app, &[f.ready("Bucket", "b"), f.manifest("Network", "gone"), unserved, misnamed, database.clone()]);
    f.refer(&database, &[app]);
    admit_reader(&f, &["get"]);
    let lines = ["Forbidden: ", "Missing: it does not exist", "UnknownKind: ", "is not a valid name", "Cycle: "];
    assert_has(&success(as_reader(&f, "trace app/app")), &lines);
}

#[test]
fn kinds_and_names_are_given_as_to_kubectl_and_slips_get_a_hint() {
    let f = Foreign::default();
    let name = format!("{}-db", f.id);
    f.ready("Database", &name);
    for words in [format!("db {name}"), format!("databases.platform.example.org/{name}"), "composite".to_owned()] {
        assert_has(&plumb(&f, &format!("trace {words}")), &["Database/ns-db (ns)"]);
    }
    assert_has(&complaint(here(&f, "trace databsae x")), &["did you mean database.platform.example.org?"]);
    assert_has(&complaint(command(&f.kubeconfig(), &format!("trace db {name}"))), &[&format!("try -n {}", f.id)]);
    assert_has(&complaint(here(&f, "trace db --context other")), &["no context \"other\""]);
    assert_has(&complaint(command(Path::new("/no/such/file"), "trace db")), &["/no/such/file"]);
    assert!(!complaint(here(&f, "trace db/\x1b[2J")).contains('\x1b'));
}

#[test]
fn many_children_are_read_with_one_list_or_else_one_by_one() {
    let f = Foreign::default();
    f.composite("App", "app", "", &Vec::from_iter((0..15).map(|n| f.ready("Bucket", &format!("b{n}")))));
    let buckets = format!("/namespaces/{}/buckets", f.id);
    for refused in [Requests::reads(&format!("{buckets}/")), Requests::reads(&buckets).next(1)] {
        let _fault = f.proxy().inject(refused, Effect::Fail(403));
        assert_eq!(plumb(&f, "trace app/app").matches("True True Available").count(), 16);
    }
}

#[test]
fn watching_shows_changes_and_new_children_and_ends_with_the_root() {
    let f = Foreign::default();
    let bucket = f.failing("Bucket", "b", "first trouble");
    let app = f.composite("App", "app", "b", std::slice::from_ref(&bucket));
    let mut watch = Running::start(here(&f, "trace app/app --watch"));
    watch.says("first trouble");
    f.state(&bucket, &["Synced=False ReconcileError second trouble"]);
    watch.says("second trouble");
    f.refer(&app, &[bucket, f.manifest("Instance", "late")]);
    watch.says("it does not exist");
    f.failing("Instance", "late", "third trouble");
    watch.says("third trouble");
    f.delete(&app);
    assert_eq!(watch.end(), Some(0));
    assert!(!watch.said().contains('\x1b'));
}

#[test]
fn a_message_stays_text_for_terminals_parsers_and_graphviz() {
    let f = Foreign::default();
    f.failing("App", "app", UNRULY);
    for command in ["trace app/app", "trace app/app -o wide", "trace app/app -o yaml", "why app/app", "why -o json"] {
        let said = plumb(&f, command);
        assert!(said.contains("<img src=x") && !said.contains('\x1b'), "{command}: {said:?}");
    }
    let document: Value = serde_json::from_str(&success(here(&f, "trace app/app -o json"))).unwrap();
    assert_eq!(document["object"].message("Synced"), UNRULY);

    f.state(&f.manifest("App", "app"), &["Synced=False No <b>\"a\"]; \\N &lt;"]);
    let mut dot = tool("dot").arg("-Tsvg").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    dot.stdin.take().unwrap().write_all(plumb(&f, "trace app/app -o dot").as_bytes()).unwrap();
    let picture = String::from_utf8(dot.wait_with_output().unwrap().stdout).unwrap();
    assert_has(&picture, &["No: &lt;b&gt;&quot;a&quot;]; \\N &amp;lt;"]);
}
