//! Roles and Policies.

use crate::life::{Life, first};
use crate::prelude::*;

fn versions(t: &Tenant, policy: &Value) -> Vec<String> {
    let listing = t.moto.query("iam", "ListPolicyVersions", &[("PolicyArn", arn(policy))]).unwrap();
    elements(&listing, "VersionId").into_iter().map(Into::into).collect()
}

#[test]
fn a_role_is_created_updated_repaired_adopted_and_deleted() {
    let t = Tenant::shared();
    let managed = [("PolicyName", &*t.id), ("PolicyDocument", &allowing("s3:GetObject"))];
    let managed = first(t.moto.query("iam", "CreatePolicy", &managed), "Arn").unwrap();
    let name = ("RoleName", &*t.id);
    let life = Life {
        manifest: role(&t)
            .with(json!({"spec": {"path": "/apps/", "inlinePolicies": {"old": allowing("sqs:SendMessage")}}})),
        edit: json!({
            "description": "Reads",
            "maxSessionDuration": 7200,
            "assumeRolePolicyDocument": trusting("lambda.amazonaws.com"),
            "policies": [managed],
            "permissionsBoundary": managed,
            "inlinePolicies": {"old": null, "new": allowing("sns:Publish")},
            "tags": [{"key": "team", "value": "a"}],
        }),
        values: ["old", "new"],
        read: &|_| Some(elements(&t.moto.query("iam", "ListRolePolicies", &[name]).ok()?, "member").join(",")),
        meddle: &|_| {
            let policy = [name, ("PolicyName", "old"), ("PolicyDocument", &allowing("sqs:SendMessage"))];
            t.moto.query("iam", "PutRolePolicy", &policy).unwrap();
        },
        identifier: ("name", "/spec/name"),
    };
    life.lead(&t);
}

#[test]
fn a_policy_is_created_updated_repaired_adopted_and_deleted() {
    let t = Tenant::shared();
    let life = Life {
        manifest: policy(&t, "s3:GetObject").with(json!({"spec": {"path": "/apps/", "description": "Reads"}})),
        edit: json!({"policyDocument": allowing("s3:PutObject"), "tags": [{"key": "team", "value": "a"}]}),
        values: ["GetObject", "PutObject"],
        read: &|it| {
            let version = first(t.moto.query("iam", "GetPolicy", &[("PolicyArn", arn(it))]), "DefaultVersionId")?;
            let document =
                t.moto.query("iam", "GetPolicyVersion", &[("PolicyArn", arn(it)), ("VersionId", &version)]).ok()?;
            ["GetObject", "PutObject"].into_iter().find(|action| document.contains(action)).map(Into::into)
        },
        meddle: &|it| {
            let version =
                [("PolicyArn", arn(it)), ("PolicyDocument", &allowing("s3:GetObject")), ("SetAsDefault", "true")];
            t.moto.query("iam", "CreatePolicyVersion", &version).unwrap();
        },
        identifier: ("arn", "/status/ackResourceMetadata/arn"),
    };
    life.lead(&t);
}

#[test]
fn a_sixth_version_of_a_policy_takes_the_place_of_the_oldest() {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&policy(&t, "s3:Get1")));
    for number in 2..=7 {
        t.synced(&t.edit(&object, json!({"policyDocument": allowing(&format!("s3:Get{number}"))})));
    }
    assert_eq!(versions(&t, &object), ["v3", "v4", "v5", "v6", "v7"]);
    assert_eq!(t.get(&object)["status"]["defaultVersionID"], "v7");
}

#[test]
fn an_edit_of_a_create_only_field_is_reported_and_never_called_synced() {
    let t = Tenant::shared();
    let object = t.synced(&t.create(&policy(&t, "s3:GetObject").with(json!({"spec": {"path": "/a/"}}))));
    t.edit(&object, json!({"path": "/b/"}));
    let refused = t.says(&object, "UpToDate", "False", "spec.path, which can be set only at creation");
    assert!(refused.fails(SYNCED) && refused.holds(TERMINAL) && refused.holds("Stalled") && !refused.holds("Ready"));
    assert_eq!(t.aws.mutations(), ["CreatePolicy"]);

    t.remove(&object);
    assert!(t.moto.query("iam", "GetPolicy", &[("PolicyArn", arn(&object))]).is_err(), "the first one is deleted");
}

#[test]
fn a_name_that_is_taken_under_another_path_is_terminal() {
    let t = Tenant::shared();
    let _taken = t.aws.refuse("CreatePolicy", 409, "EntityAlreadyExists");
    let object = t.says(&t.create(&policy(&t, "s3:GetObject")), TERMINAL, "True", "EntityAlreadyExists");
    assert_eq!(object.reason(TERMINAL), "AlreadyExists");
    consistently("it is not tried again", || t.aws.mutations() == ["CreatePolicy", "CreatePolicy"]);
    t.remove(&object);
}
