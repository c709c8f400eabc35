//! References, which wake their users, and FieldExports.

use crate::prelude::*;

const RESOLVED: &str = "ACK.ReferencesResolved";

#[test]
fn a_referent_wakes_its_user_when_it_appears_and_when_it_changes() {
    let t = Tenant::shared();
    let user = t.create(&queue(&t).with(json!({"spec": {"policyRef": {"from": {"name": "it"}}}})));
    t.says(&user, RESOLVED, "Unknown", &format!("Policy {}/it does not exist", t.id));
    let referent = t.create(&policy(&t, "sqs:SendMessage"));
    assert!(t.synced(&user).holds(RESOLVED));

    // Its next resync is ten minutes away.
    t.edit(&referent, json!({"policyDocument": allowing("sqs:GetQueueUrl")}));
    until("the queue follows", || queue_attribute(&t, "Policy").to_string().contains("GetQueueUrl"));
    assert_eq!(t.get(&user)["spec"], user["spec"], "no resolved value is saved");

    t.remove(&referent);
    t.says(&user, RESOLVED, "Unknown", "does not exist");
    assert!(queue_attribute(&t, "Policy").to_string().contains("GetQueueUrl"));
    t.remove(&user);
}

#[test]
fn a_secret_wakes_its_user_and_is_never_shown() {
    let t = Tenant::shared();
    let hidden = "hunter2@example.org";
    t.create(&topic(&t));
    let spec = json!({"protocol": "email", "topicRef": {"from": {"name": "it"}}, "endpointSecretRef": {"name": "to", "key": "value"}});
    let object = t.create(&t.manifest("sns/Subscription", spec));
    t.says(&object, TERMINAL, "True", &format!("spec.endpointSecretRef: Secret {}/to does not exist", t.id));

    let quoting = t
        .aws
        .script("Subscribe", move |call| Some(call.refuse(403, "AuthorizationError").replacing("scripted", hidden)));
    t.create(&t.here(secret(hidden).named("to")));
    t.says(&object, RECOVERABLE, "True", "AuthorizationError: (redacted)");
    drop(quoting);
    let object = t.synced(&object);
    assert!(
        t.moto
            .query("sns", "GetSubscriptionAttributes", &[("SubscriptionArn", arn(&object))])
            .unwrap()
            .contains(hidden)
    );
    assert!(!format!("{}{}", json!([t.history(&object), t.events(&object)]), t.engine().log()).contains("hunter2"));
}

#[test]
fn a_role_takes_its_policies_from_another_namespace_with_advice() {
    let (t, other) = (Tenant::shared(), Tenant::shared());
    let shared = other.synced(&other.create(&policy(&other, "s3:GetObject")));
    let refs = json!({"policyRefs": [{"from": {"name": "it", "namespace": other.id}}]});
    let object = t.synced(&t.create(&role(&t).with(json!({"spec": refs}))));
    assert_eq!(object.reason("ACK.Advisory"), "CrossNamespaceOptInRequired");
    let attached = t.moto.query("iam", "ListAttachedRolePolicies", &[("RoleName", &t.id)]).unwrap();
    assert_eq!(elements(&attached, "PolicyArn"), [arn(&shared)]);

    let alone = t.synced(&t.edit(&object, json!({"policyRefs": null})));
    assert!(alone.fails("ACK.Advisory") && alone.holds(RESOLVED), "conditions stay once they are set");
}

fn export(t: &Tenant, name: &str, path: &str, to: Value) -> Value {
    let from = json!({"resource": {"group": "sqs.services.k8s.aws", "kind": "Queue", "name": "it"}, "path": path});
    t.create(&t.manifest("FieldExport", json!({"from": from, "to": to.with(json!({"name": "out"}))})).named(name))
}

#[test]
fn an_export_waits_for_both_ends_and_then_follows_its_source() {
    let t = Tenant::shared();
    let delay = export(&t, "delay", ".spec.delaySeconds", json!({"kind": "configmap"}));
    t.says(&delay, "Ready", "False", &format!("Queue {}/it does not exist", t.id));
    let source = t.create(&queue(&t).with(json!({"spec": {"delaySeconds": "5"}})));
    t.says(&delay, "Ready", "False", &format!("ConfigMap {}/out does not exist", t.id));
    let map = t.create(&t.here(config_map("stays").named("out")));
    t.synced(&delay);
    let key = format!("{}.delay", t.id);
    assert_eq!(t.get(&map)["data"], json!({"value": "stays", &key: "5"}));

    let hidden = t.create(&t.here(secret("stays").named("out")));
    t.synced(&export(&t, "hidden", ".spec.delaySeconds", json!({"kind": "secret", "key": "delay"})));
    assert_eq!(t.get(&hidden)["data"]["delay"], "NQ==");

    t.edit(&source, json!({"delaySeconds": "9"}));
    t.until(&map, "following", |map| map["data"][&key] == "9");
    t.remove(&delay);
    assert_eq!(t.get(&map)["data"][&key], "9");
}

#[test]
fn an_export_with_a_bad_path_or_a_taken_key_says_so() {
    let t = Tenant::shared();
    t.create(&queue(&t));
    t.create(&t.here(config_map("").named("out")));
    let to = json!({"kind": "configmap", "key": "shared"});
    t.says(
        &export(&t, "endless", "repeat(.)", to.clone().with(json!({"key": "a"}))),
        TERMINAL,
        "True",
        "spec.from.path",
    );
    t.synced(&export(&t, "first", ".status.queueARN", to.clone()));
    t.says(&export(&t, "second", ".status.queueURL", to), TERMINAL, "True", "first also sets the key");
}
