//! The examples for Usages, activation and Operations, with the commands that the manual gives for them.

use super::{Up, kubectl, try_kubectl};
use crate::prelude::*;

const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples");

#[test]
fn the_examples_of_the_core_kinds_do_what_the_manual_says() {
    let scratch = Scratch::default();
    let folders = ["usages", "activation", "operations"].map(|name| format!("{EXAMPLES}/{name}"));
    let mut up = Up::start(&scratch, "output", &folders.each_ref().map(String::as_str));
    up.await_words("Press Ctrl-C");
    let kubeconfig = scratch.join("data/kubeconfig");
    let run = |arguments: &str| kubectl(&kubeconfig, arguments);
    let wait = |what: &str| run(&format!("wait --timeout=90s {what}"));

    wait("usages.protection.crossplane.io,clusterusages --all --for=condition=Ready");
    for (protected, words) in [("configmap/database", "in use by ConfigMap app"), ("namespace/audit", "seven years")] {
        let refusal = try_kubectl(&kubeconfig, &format!("delete {protected}")).unwrap_err();
        assert!(refusal.contains(words), "{refusal}");
    }
    run("delete configmap/app");
    wait("configmap/database --for=delete");

    assert_eq!(run("get mrds --output=jsonpath={.items[*].spec.state}"), "Active Inactive");
    run(r#"patch mrap/storage --type=merge --patch={"spec":{"activate":["*.example.org"]}}"#);
    wait("mrap/storage --for=condition=Ready");
    run("get --raw=/apis/messaging.example.org/v1/queues");

    wait("operation/first-password --for=condition=Succeeded");
    assert!(!run("get secret/admin --output=jsonpath={.data.password}").is_empty());
    run(r#"patch configmap/settings --patch={"data":{"colour":"blue"}}"#);
    wait("configmap/settings-backup --for=create");
    wait("configmap/settings-backup --for=jsonpath={.data.colour}=blue");
    run(r#"patch cronoperation/heartbeat --type=merge --patch={"spec":{"schedule":"@every\u00201s"}}"#);
    wait("configmap/heartbeat --for=create");
}
