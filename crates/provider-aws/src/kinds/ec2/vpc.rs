//! EC2's VPC.

use aws_sdk_ec2::types::*;

use super::{associated, filter, lookup, switch};
use crate::aws::Aws;
// EC2's types have a `Comparison` too.
use crate::compare::Comparison;
use crate::kinds::prelude::*;
use crate::model::State;

const BLOCKS: &str = "cidrBlocks";
const NO_DEFAULT_RULES: &str = "disallowSecurityGroupDefaultRules";
const AMAZON_IPV6: &str = "amazonProvidedIPv6CIDRBlock";
/// EC2 reads and writes these one in each call.
const SWITCHES: [(&str, VpcAttributeName); 3] = [
    ("enableDNSSupport", VpcAttributeName::EnableDnsSupport),
    ("enableDNSHostnames", VpcAttributeName::EnableDnsHostnames),
    ("enableNetworkAddressUsageMetrics", VpcAttributeName::EnableNetworkAddressUsageMetrics),
];

pub(in crate::kinds) fn kind() -> Kind {
    Kind {
        service: "ec2",
        name: "VPC",
        plural: "vpcs",
        description: "A virtual network of Amazon EC2.",
        identity: Identity::Generated { key: "vpcID" },
        spec: vec![
            Field::of::<Vec<String>>(BLOCKS, "Its IPv4 ranges. The one that was first at creation must stay.")
                .required()
                .enforced()
                .members(Members::PLAIN),
            Field::of::<Tenancy>("instanceTenancy", "default or dedicated. It can change only to default.")
                .resets_to("default"),
            Field::of::<bool>("enableDNSSupport", "Whether Amazon's resolver answers in it.").resets_to(true),
            Field::of::<bool>("enableDNSHostnames", "Whether its instances get public host names.").resets_to(false),
            Field::of::<bool>("enableNetworkAddressUsageMetrics", "Whether CloudWatch counts its addresses.")
                .resets_to(false),
            Field::of::<bool>(NO_DEFAULT_RULES, "Whether the default security group loses the rules it came with.")
                .compared_as(Comparison::Custom(|want, have| want == false || have == true)),
            Field::of::<bool>(AMAZON_IPV6, "Whether Amazon gives it an IPv6 range.").create_only(),
            Field::text("ipv4IPAMPoolID", "The IPAM pool of its first IPv4 range.").unreported(),
            Field::of::<i32>("ipv4NetmaskLength", "The size of the range from that pool.").unreported(),
            Field::text("ipv6CIDRBlock", "Its IPv6 range, from ipv6Pool.").unreported(),
            Field::text("ipv6CIDRBlockNetworkBorderGroup", "Where its IPv6 range is advertised.").unreported(),
            Field::text("ipv6IPAMPoolID", "The IPAM pool of its IPv6 range.").unreported(),
            Field::of::<i32>("ipv6NetmaskLength", "The size of the range from that pool.").unreported(),
            Field::text("ipv6Pool", "The pool of your own IPv6 addresses.").unreported(),
        ],
        tags: Some(TagsAt::List),
        references: vec![],
        status: vec![
            Field::of::<Vec<VpcCidrBlockAssociation>>("cidrBlockAssociationSet", "How its IPv4 ranges stand."),
            Field::text("dhcpOptionsID", "Its DHCP options."),
            Field::of::<Vec<VpcIpv6CidrBlockAssociation>>("ipv6CIDRBlockAssociationSet", "How its IPv6 ranges stand."),
            Field::of::<bool>("isDefault", "Whether it is the region's default VPC."),
            Field::text("ownerID", "The account that owns it."),
            Field::of::<bool>("securityGroupDefaultRulesExist", "Whether the default security group has such rules."),
            Field::text("state", "pending or available."),
            Field::text("vpcID", "Its ID."),
        ],
        columns: vec![
            Column::text("ID", ".status.vpcID"),
            Column::text("CIDR", ".status.cidrBlockAssociationSet[0].cidrBlock"),
            Column::text("STATE", ".status.state").wide(),
        ],
        terminal_codes: &["InvalidParameterValue", "InvalidParameterCombination", "InvalidVpc.Range"],
        resource: &VpcResource,
    }
}

struct VpcResource;

#[async_trait]
impl Resource for VpcResource {
    fn normalize(&self, spec: &mut Value) -> Result<()> {
        let is_missing = items(&spec[BLOCKS]).is_empty() && spec["ipv4IPAMPoolID"].is_null();
        if is_missing { Err(Error::terminal(format!("spec.{BLOCKS} needs a range"))) } else { Ok(()) }
    }

    async fn read(&self, request: &Request<'_>) -> Result<Option<Live>> {
        let aws = request.aws;
        let list = |token| aws.ec2().describe_vpcs().filters(lookup(request, "vpc-id")).set_next_token(token).send();
        let Some(vpc) = aws.pages(list, |page| (page.vpcs, page.next_token)).await?.pop() else { return Ok(None) };
        let id = from_response(vpc.vpc_id.clone(), "the VPC's ID")?;
        let status = status(&vpc);
        let (spec, state) = (spec(request, &vpc, &status), super::state(&status));
        let (arn, tags) = (Some(aws.arn("ec2", &format!("vpc/{id}"))), Some(tags::from_sdk(&vpc.tags)));
        let mut live = Live { id, arn, spec, status, tags, state };
        if matches!(live.state, State::Available | State::Busy(_)) && !request.is_for_deletion() {
            read_settings(request, &mut live).await?;
        }
        Ok(Some(live))
    }

    async fn create(&self, request: &Request<'_>, tags: &Tags) -> Result<Creation> {
        let create = (request.aws.ec2().create_vpc())
            .set_cidr_block(Shape::parse(&request.spec[BLOCKS][0])?)
            .set_instance_tenancy(request.get("instanceTenancy")?)
            .set_amazon_provided_ipv6_cidr_block(request.get(AMAZON_IPV6)?)
            .set_ipv4_ipam_pool_id(request.text("ipv4IPAMPoolID"))
            .set_ipv4_netmask_length(request.get("ipv4NetmaskLength")?)
            .set_ipv6_cidr_block(request.text("ipv6CIDRBlock"))
            .set_ipv6_cidr_block_network_border_group(request.text("ipv6CIDRBlockNetworkBorderGroup"))
            .set_ipv6_ipam_pool_id(request.text("ipv6IPAMPoolID"))
            .set_ipv6_netmask_length(request.get("ipv6NetmaskLength")?)
            .set_ipv6_pool(request.text("ipv6Pool"))
            .tag_specifications(super::tagged(ResourceType::Vpc, tags)?);
        let vpc = request.aws.call(create.customize().config_override(without_retries!(aws_sdk_ec2)).send()).await?.vpc;
        Ok(Creation::New(from_response(vpc.and_then(|vpc| vpc.vpc_id), "the VPC's ID")?))
    }

    async fn update(&self, request: &Request<'_>, change: &Change<'_>) -> Result<()> {
        let (aws, ec2, id) = (request.aws, request.aws.ec2(), &change.live.id);
        if change.has(BLOCKS) {
            update_blocks(aws, change.live, &request.spec[BLOCKS]).await?;
        }
        if change.has("instanceTenancy") {
            if request.spec["instanceTenancy"] != "default" {
                return Err(Error::terminal("spec.instanceTenancy can change only to default"));
            }
            aws.call(ec2.modify_vpc_tenancy().vpc_id(id).instance_tenancy(VpcTenancy::Default).send()).await?;
        }
        for (name, attribute) in SWITCHES {
            if change.has(name) {
                let (modify, value) = (ec2.modify_vpc_attribute().vpc_id(id), switch(request.get(name)?));
                let modify = match attribute {
                    VpcAttributeName::EnableDnsSupport => modify.enable_dns_support(value),
                    VpcAttributeName::EnableDnsHostnames => modify.enable_dns_hostnames(value),
                    _ => modify.enable_network_address_usage_metrics(value),
                };
                aws.call(modify.send()).await?;
            }
        }
        if change.has(NO_DEFAULT_RULES) {
            revoke_default_rules(aws, id).await?;
        }
        super::update_tags(request, change).await
    }

    async fn delete(&self, request: &Request<'_>, live: &Live) -> Result<Deletion> {
        let delete = request.aws.ec2().delete_vpc().vpc_id(&live.id);
        request.aws.call(delete.send()).await.or_absent(&["InvalidVpcID.NotFound"]).map(|_| Deletion::Done)
    }
}

fn status(vpc: &Vpc) -> Value {
    object([
        ("cidrBlockAssociationSet", vpc.cidr_block_association_set.json()),
        ("dhcpOptionsID", vpc.dhcp_options_id.json()),
        ("ipv6CIDRBlockAssociationSet", vpc.ipv6_cidr_block_association_set.json()),
        ("isDefault", vpc.is_default.json()),
        ("ownerID", vpc.owner_id.json()),
        ("state", vpc.state.json()),
        ("vpcID", vpc.vpc_id.json()),
    ])
}

fn spec(request: &Request<'_>, vpc: &Vpc, status: &Value) -> Value {
    let first = vpc.cidr_block.json();
    let others = associated(&status["cidrBlockAssociationSet"], "cidrBlockState").map(|it| &it["cidrBlock"]);
    // A range that a pool chose is in no spec.
    let is_chosen = request.states("ipv4IPAMPoolID") && !items(&request.spec[BLOCKS]).contains(&first);
    let blocks = (!is_chosen).then_some(&first).into_iter().chain(others.filter(|block| **block != first));
    let mut ipv6 = associated(&status["ipv6CIDRBlockAssociationSet"], "ipv6CIDRBlockState");
    object([
        (BLOCKS, blocks.cloned().collect()),
        ("instanceTenancy", vpc.instance_tenancy.json()),
        (AMAZON_IPV6, ipv6.any(|it| it["ipv6Pool"].as_str().is_none_or(|pool| pool == "Amazon")).into()),
    ])
}

async fn read_settings(request: &Request<'_>, live: &mut Live) -> Result<()> {
    let aws = request.aws;
    for (name, attribute) in SWITCHES {
        if request.states(name) || request.purpose == Purpose::Adopt {
            let found =
                aws.call(aws.ec2().describe_vpc_attribute().vpc_id(&live.id).attribute(attribute).send()).await?;
            let value =
                found.enable_dns_support.or(found.enable_dns_hostnames).or(found.enable_network_address_usage_metrics);
            set(&mut live.spec, name, value.and_then(|value| value.value).json());
        }
    }
    let exist = !default_rules(aws, &live.id).await?.is_empty();
    set(&mut live.spec, NO_DEFAULT_RULES, (!exist).into());
    set(&mut live.status, "securityGroupDefaultRulesExist", exist.into());
    Ok(())
}

async fn update_blocks(aws: &Aws, live: &Live, want: &Value) -> Result<()> {
    let (added, removed) = attachments(want, &live.spec[BLOCKS]);
    let associations = &live.status["cidrBlockAssociationSet"];
    if let Some(first) = associations[0]["cidrBlock"].as_str().filter(|first| removed.contains(first)) {
        return Err(Error::terminal(format!("spec.{BLOCKS} must keep {first}, which can be set only at creation")));
    }
    let in_force: Vec<_> = associated(associations, "cidrBlockState").collect();
    for old in in_force {
        if old["cidrBlock"].as_str().is_some_and(|block| removed.contains(&block)) {
            let disassociate =
                aws.ec2().disassociate_vpc_cidr_block().set_association_id(Shape::parse(&old["associationID"])?);
            aws.call(disassociate.send()).await?;
        }
    }
    for block in added {
        aws.call(aws.ec2().associate_vpc_cidr_block().vpc_id(&live.id).cidr_block(block).send()).await?;
    }
    Ok(())
}

/// The rules that a default security group comes with: everything from its own members, and everything to any IPv4
/// address. ACK leaves the rule for IPv6, so workloads may depend on it.
async fn default_rules(aws: &Aws, vpc: &str) -> Result<Vec<SecurityGroupRule>> {
    let groups =
        aws.ec2().describe_security_groups().filters(filter("vpc-id", vpc)).filters(filter("group-name", "default"));
    let groups =
        aws.pages(|token| groups.clone().set_next_token(token).send(), |page| (page.security_groups, page.next_token));
    let group = from_response(groups.await?.pop().and_then(|group| group.group_id), "the default security group")?;
    let list = |token| {
        aws.ec2().describe_security_group_rules().filters(filter("group-id", &group)).set_next_token(token).send()
    };
    let mut rules = aws.pages(list, |page| (page.security_group_rules, page.next_token)).await?;
    rules.retain(|rule| {
        let to_anywhere = rule.cidr_ipv4() == Some("0.0.0.0/0");
        let from_members = rule.referenced_group_info().and_then(|it| it.group_id()) == Some(&group);
        rule.ip_protocol() == Some("-1") && if rule.is_egress == Some(true) { to_anywhere } else { from_members }
    });
    Ok(rules)
}

async fn revoke_default_rules(aws: &Aws, vpc: &str) -> Result<()> {
    for SecurityGroupRule { group_id, security_group_rule_id, is_egress, .. } in default_rules(aws, vpc).await? {
        let ids = security_group_rule_id.map(|id| vec![id]);
        if is_egress == Some(true) {
            aws.call(
                aws.ec2().revoke_security_group_egress().set_group_id(group_id).set_security_group_rule_ids(ids).send(),
            )
            .await?;
        } else {
            aws.call(
                aws.ec2()
                    .revoke_security_group_ingress()
                    .set_group_id(group_id)
                    .set_security_group_rule_ids(ids)
                    .send(),
            )
            .await?;
        }
    }
    Ok(())
}
