//! Each slip and each refusal gives a condition that names the field or the action.

use crate::prelude::*;

#[test]
fn a_bad_spec_is_refused_by_its_field_before_aws_is_called() {
    let t = Tenant::shared();
    let cases = [
        (queue(&t), json!({"policy": "{\n oops"}), "spec.policy is not valid JSON: key must be a string at line 2"),
        (role(&t), json!({"inlinePolicies": {"mine": "[]"}}), r#"spec.inlinePolicies["mine"] must be a JSON object"#),
        (bucket(&t), json!({"lifecycle": {"rules": [{"id": "a"}]}}), "spec.lifecycle.rules[0].status is required"),
        (
            topic(&t),
            json!({"policy": "{}", "policyRef": {"from": {"name": "a"}}}),
            "spec.policyRef and spec.policy exclude",
        ),
        (policy(&t, "s3:*"), json!({"policyDocument": "[".repeat(50_000)}), "spec.policyDocument is not valid JSON"),
        (directed(table(&t), &[("region", "example.org/")]), json!({}), "services.k8s.aws/region is refused"),
    ];
    for (manifest, spec, words) in cases {
        let object = t.says(&t.create(&manifest.with(json!({"spec": spec}))), TERMINAL, "True", words);
        assert!(object.fails("Ready"));
        t.remove(&object);
    }
    assert!(t.aws.calls().is_empty());
}

#[test]
fn a_bad_edit_loses_nothing_and_does_not_block_deletion() {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&queue(&t).with(json!({"spec": {"policy": allowing("sqs:SendMessage")}}))));
    let before = queue_attribute(&t, "Policy");
    t.says(&t.edit(&object, json!({"policy": "{"})), TERMINAL, "True", "spec.policy");
    assert_eq!(queue_attribute(&t, "Policy"), before);
    t.remove(&object);
    assert_eq!(t.aws.mutations(), ["CreateQueue", "DeleteQueue"]);
}

#[test]
fn adopting_what_does_not_exist_creates_nothing() {
    let t = Tenant::shared();
    let fields = json!({"name": t.id}).to_string();
    let object = t.create(&directed(role(&t), &[("adoption-policy", "adopt"), ("adoption-fields", &fields)]));
    t.says(&object, "Ready", "False", &format!("Role {} does not exist", t.id));
    t.remove(&object);
    assert_eq!(t.aws.mutations(), NOTHING);
}

#[test]
fn expired_credentials_and_nonsense_answers_name_the_action_and_clear() {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&role(&t)));
    let expired = t.aws.refuse("", 403, "ExpiredToken");
    t.nudge(&object);
    t.says(&object, RECOVERABLE, "True", "iam:GetRole failed: ExpiredToken");
    let nonsense = t.aws.script("", |_| Some(Answer::ok("<html>Sign in to this network")));
    drop(expired);
    t.nudge(&object);
    t.says(&object, RECOVERABLE, "True", "iam:GetRole failed: HTTP 200, with an unreadable answer");
    drop(nonsense);
    t.nudge(&object);
    assert!(t.synced(&object).fails(RECOVERABLE));
    assert_eq!(t.aws.mutations(), ["CreateRole"]);
}
