//! VPCs and Subnets.

use std::process::Command;

use crate::life::{Life, first};
use crate::prelude::*;

fn vpc(t: &Tenant) -> Value {
    t.manifest("ec2/VPC", json!({"cidrBlocks": ["10.0.0.0/16"]}))
}

fn subnet(t: &Tenant) -> Value {
    t.manifest("ec2/Subnet", json!({"cidrBlock": "10.0.1.0/24", "vpcRef": {"from": {"name": "it"}}}))
}

fn id<'a>(object: &'a Value, field: &str) -> &'a str {
    object["status"][field].as_str().unwrap()
}

/// The IDs of the VPCs that were made for this test.
fn vpcs(t: &Tenant) -> Vec<String> {
    let filter = [("Filter.1.Name", "tag:services.k8s.aws/namespace"), ("Filter.1.Value.1", &t.id)];
    elements(&t.moto.query("ec2", "DescribeVpcs", &filter).unwrap(), "vpcId").into_iter().map(Into::into).collect()
}

#[test]
fn a_vpc_is_created_updated_repaired_adopted_and_deleted() {
    let t = Tenant::shared();
    let life = Life {
        manifest: vpc(&t).with(json!({"spec": {"enableDNSHostnames": false}})),
        edit: json!({
            "enableDNSHostnames": true,
            "cidrBlocks": ["10.0.0.0/16", "10.1.0.0/16"],
            "disallowSecurityGroupDefaultRules": true,
            "tags": [{"key": "team", "value": "a"}],
        }),
        values: ["false", "true"],
        read: &|it| {
            let attribute = [("VpcId", id(it, "vpcID")), ("Attribute", "enableDnsHostnames")];
            first(t.moto.query("ec2", "DescribeVpcAttribute", &attribute), "value")
        },
        meddle: &|it| {
            t.moto
                .query(
                    "ec2",
                    "ModifyVpcAttribute",
                    &[("VpcId", id(it, "vpcID")), ("EnableDnsHostnames.Value", "false")],
                )
                .unwrap();
        },
        identifier: ("vpcID", "/status/vpcID"),
    };
    life.lead(&t);
}

#[test]
fn a_subnet_is_created_updated_repaired_adopted_and_deleted() {
    let t = Tenant::shared();
    let network = t.synced(&t.create(&vpc(&t)));
    let routes = first(t.moto.query("ec2", "CreateRouteTable", &[("VpcId", id(&network, "vpcID"))]), "routeTableId");
    let life = Life {
        manifest: subnet(&t),
        edit: json!({"mapPublicIPOnLaunch": true, "routeTables": [routes], "tags": [{"key": "team", "value": "a"}]}),
        values: ["false", "true"],
        read: &|it| {
            first(t.moto.query("ec2", "DescribeSubnets", &[("SubnetId.1", id(it, "subnetID"))]), "mapPublicIpOnLaunch")
        },
        meddle: &|it| {
            let off = [("SubnetId", id(it, "subnetID")), ("MapPublicIpOnLaunch.Value", "false")];
            t.moto.query("ec2", "ModifySubnetAttribute", &off).unwrap();
        },
        identifier: ("subnetID", "/status/subnetID"),
    };
    life.lead(&t);
}

#[test]
fn a_pending_vpc_says_so_in_kubectl_and_holds_its_subnet_back() {
    let t = Tenant::shared();
    let pending = t.aws.script("DescribeVpcs", |call| Some(call.perform().replacing(">available<", ">pending<")));
    let (network, part) = (t.create(&vpc(&t)), t.create(&subnet(&t)));
    let network = t.says(&network, "Ready", "False", "it is pending");
    t.says(&part, "ACK.ReferencesResolved", "Unknown", "is not ready");

    let (scratch, mut kubectl) = (Scratch::default(), Command::new(binaries().kubectl().unwrap()));
    kubectl.env_clear().env("KUBECONFIG", t.kubeconfig()).env("HOME", scratch.join(""));
    let shown = String::from_utf8(kubectl.args(["get", "vpc", "--namespace", &t.id]).output().unwrap().stdout).unwrap();
    let words: Vec<_> = shown.split_whitespace().collect();
    assert_eq!(words[..7], ["NAME", "READY", "SYNCED", "REASON", "ID", "CIDR", "AGE"]);
    assert_eq!(words[7..13], ["it", "False", "False", "UpdateRequested", id(&network, "vpcID"), "10.0.0.0/16"]);

    drop(pending);
    t.synced(&part);
    t.edit(&part, json!({"cidrBlock": "10.0.2.0/24"}));
    assert!(t.says(&part, TERMINAL, "True", "spec.cidrBlock, which can be set only at creation").fails(SYNCED));
}

#[test]
fn a_vpc_whose_create_goes_unanswered_and_unseen_is_not_made_twice() {
    let t = Tenant::shared();
    let lost = t.aws.script("CreateVpc", |call| Some(call.perform()).filter(|_| false));
    let unseen = t
        .aws
        .script_next(3, "DescribeVpcs", |_| Some(Answer::ok("<DescribeVpcsResponse><vpcSet/></DescribeVpcsResponse>")));
    let object = t.synced(&t.create(&vpc(&t)));
    drop((lost, unseen));
    assert_eq!((t.aws.mutations(), vpcs(&t)), (vec!["CreateVpc".into()], vec![id(&object, "vpcID").into()]));
    t.remove(&object);
    assert_eq!(vpcs(&t), NOTHING);
}

#[test]
fn a_kill_during_the_create_of_a_vpc_leaves_exactly_one() {
    let t = Tenant::private(&[]);
    let object = crate::safety::kill_during(&t, "CreateVpc", &vpc(&t), true);
    assert_eq!(vpcs(&t), [id(&object, "vpcID")]);
    t.remove(&object);
    assert_eq!(vpcs(&t), NOTHING);
}

#[test]
fn neither_a_restore_nor_a_replace_makes_a_second_vpc() {
    let t = Tenant::private(&[]);
    let object = t.synced(&t.create(&vpc(&t)));
    t.engine().restart_after(|| drop(crate::ownership::restore(&t, &object)));
    t.synced(&object);
    t.engine().restart_after(|| crate::ownership::replace(&t, &vpc(&t)));
    crate::ownership::held(&t, &object);

    let finalized = json!({"metadata": {"finalizers": ["finalizers.ec2.services.k8s.aws/VPC"]}});
    t.says(&t.create(&vpc(&t).named("from-ack").with(finalized)), TERMINAL, "True", "the status with its ID is gone");
    assert_eq!(vpcs(&t), [id(&object, "vpcID")]);
}
