//! The kinds of Amazon EC2. It makes up their IDs, and takes no idempotency token for either, so each is found again by
//! the tag that it was created with.

pub(super) mod subnet;
pub(super) mod vpc;

use aws_sdk_ec2::types::*;

use super::prelude::*;
use crate::model::State;

string_enums! { HostnameType, SubnetCidrBlockStateCode, SubnetState, Tenancy, VpcCidrBlockStateCode, VpcState }

shapes! {
    Tag { key, value }
    VpcCidrBlockAssociation { association_id as "associationID", cidr_block, cidr_block_state }
    VpcCidrBlockState { state, status_message }
    VpcIpv6CidrBlockAssociation {
        association_id as "associationID", ipv6_cidr_block as "ipv6CIDRBlock",
        ipv6_cidr_block_state as "ipv6CIDRBlockState", ipv6_pool, network_border_group,
    }
    SubnetIpv6CidrBlockAssociation {
        association_id as "associationID", ipv6_cidr_block as "ipv6CIDRBlock",
        ipv6_cidr_block_state as "ipv6CIDRBlockState",
    }
    SubnetCidrBlockState { state, status_message }
    PrivateDnsNameOptionsOnLaunch {
        enable_resource_name_dns_a_record as "enableResourceNameDNSARecord",
        enable_resource_name_dns_aaaa_record as "enableResourceNameDNSAAAARecord", hostname_type,
    }
}

fn filter(name: &str, value: &str) -> Filter {
    Filter::builder().name(name).values(value).build()
}

/// Picks a resource by its ID, which `by_id` is the filter for, or else by its owner.
fn lookup(request: &Request<'_>, by_id: &str) -> Filter {
    request.id.map_or_else(|| filter(&format!("tag:{}", tags::OWNER), request.token), |id| filter(by_id, id))
}

fn switch(on: bool) -> AttributeBooleanValue {
    AttributeBooleanValue::builder().value(on).build()
}

fn tagged(r#type: ResourceType, tags: &Tags) -> Result<TagSpecification> {
    Ok(TagSpecification::builder().resource_type(r#type).set_tags(tags::to_sdk(tags)?).build())
}

async fn update_tags(request: &Request<'_>, change: &Change<'_>) -> Result<()> {
    let (aws, ec2, id) = (request.aws, request.aws.ec2(), &change.live.id);
    let keys = change.tags.remove.iter().map(|key| Tag::builder().key(key).build()).collect();
    let untag = ec2.delete_tags().resources(id).set_tags(Some(keys));
    let tag = ec2.create_tags().resources(id).set_tags(tags::to_sdk(&change.tags.set)?);
    change.tags.apply(aws.call(untag.send()), aws.call(tag.send())).await
}

/// The associations of CIDR blocks that are in force. EC2 goes on listing others for a while.
fn associated<'a>(associations: &'a Value, state: &'a str) -> impl Iterator<Item = &'a Value> {
    items(associations)
        .iter()
        .filter(move |it| it[state]["state"] == "associated" || it[state]["state"] == "associating")
}

/// The state of a VPC or a subnet, going by its status.
fn state(status: &Value) -> State {
    let sets = [("cidrBlockAssociationSet", "cidrBlockState"), ("ipv6CIDRBlockAssociationSet", "ipv6CIDRBlockState")];
    let mut blocks =
        sets.into_iter().flat_map(|(set, state)| items(&status[set]).iter().map(move |it| &it[state]["state"]));
    match status["state"].as_str().unwrap_or_default() {
        "available" if blocks.any(|state| state == "associating" || state == "disassociating") => {
            State::Busy("its CIDR blocks are changing".into())
        }
        "available" => State::Available,
        "pending" => State::Pending("it is pending".into()),
        other => State::Blocked(format!("it is {other}")),
    }
}
