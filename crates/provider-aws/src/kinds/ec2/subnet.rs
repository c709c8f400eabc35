//! EC2's Subnet.

use aws_sdk_ec2::operation::modify_subnet_attribute::builders::ModifySubnetAttributeFluentBuilder as Modify;
use aws_sdk_ec2::types::*;

use super::{associated, filter, lookup, switch};
use crate::aws::Aws;
use crate::kinds::prelude::*;

const ROUTES: &str = "routeTables";
const POOL: &str = "customerOwnedIPv4Pool";

type Setter = fn(Modify, AttributeBooleanValue) -> Modify;

/// EC2 changes these one in each call.
const SWITCHES: [(&str, &str, Setter); 5] = [
    (
        "assignIPv6AddressOnCreation",
        "Whether new interfaces get an IPv6 address.",
        Modify::assign_ipv6_address_on_creation,
    ),
    ("mapPublicIPOnLaunch", "Whether new instances get a public address.", Modify::map_public_ip_on_launch),
    ("enableDNS64", "Whether IPv4 hosts resolve to made-up IPv6 addresses.", Modify::enable_dns64),
    (
        "enableResourceNameDNSARecord",
        "Whether host names have A records.",
        Modify::enable_resource_name_dns_a_record_on_launch,
    ),
    (
        "enableResourceNameDNSAAAARecord",
        "Whether they have AAAA records.",
        Modify::enable_resource_name_dns_aaaa_record_on_launch,
    ),
];

pub(in crate::kinds) fn kind() -> Kind {
    let mut spec = vec![
        Field::text("vpcID", "The VPC that it is part of.").create_only(),
        Field::text("cidrBlock", "Its IPv4 range.").create_only(),
        Field::text("ipv6CIDRBlock", "Its IPv6 range.").create_only(),
        Field::of::<bool>("ipv6Native", "Whether it has IPv6 only.").create_only(),
        Field::text("availabilityZone", "Its zone, by name.").create_only(),
        Field::text("availabilityZoneID", "Its zone, by ID.").create_only(),
        Field::text("outpostARN", "The Outpost that it is on.").create_only(),
        Field::text(POOL, "The pool of your own addresses that new interfaces get one from.").resets_to(""),
        Field::of::<HostnameType>("hostnameType", "What host names are made from: ip-name or resource-name."),
        Field::of::<Vec<String>>(ROUTES, "The ID of its route table, if not the VPC's main one.")
            .removable()
            .enforced(),
    ];
    spec.extend(SWITCHES.map(|(name, description, _)| Field::of::<bool>(name, description).resets_to(false)));
    let referent = |kind, value| Referent::Resource { service: "ec2", kind, value };
    Kind {
        service: "ec2",
        name: "Subnet",
        plural: "subnets",
        description: "A subnet of a VPC.",
        identity: Identity::Generated { key: "subnetID" },
        spec,
        tags: Some(TagsAt::List),
        references: vec![
            Reference::new("vpcRef", "vpcID", referent("VPC", "/status/vpcID")),
            Reference::new("routeTableRefs", ROUTES, referent("RouteTable", "/status/routeTableID")),
        ],
        status: vec![
            Field::of::<i32>("availableIPAddressCount", "How many of its IPv4 addresses are free."),
            Field::of::<bool>("defaultForAZ", "Whether it is its zone's default subnet."),
            Field::of::<i32>("enableLniAtDeviceIndex", "The position of local network interfaces."),
            Field::of::<Vec<SubnetIpv6CidrBlockAssociation>>(
                "ipv6CIDRBlockAssociationSet",
                "How its IPv6 ranges stand.",
            ),
            Field::of::<bool>("mapCustomerOwnedIPOnLaunch", "Whether new interfaces get an address of your own."),
            Field::text("ownerID", "The account that owns it."),
            Field::of::<PrivateDnsNameOptionsOnLaunch>("privateDNSNameOptionsOnLaunch", "How new instances are named."),
            Field::text("state", "pending or available."),
            Field::text("subnetID", "Its ID."),
        ],
        columns: vec![
            Column::text("ID", ".status.subnetID"),
            Column::text("CIDR", ".spec.cidrBlock"),
            Column::text("STATE", ".status.state").wide(),
        ],
        terminal_codes: &[
            "InvalidParameterValue",
            "InvalidParameterCombination",
            "InvalidCustomerOwnedIpv4PoolID.Malformed",
        ],
        resource: &SubnetResource,
    }
}

struct SubnetResource;

#[async_trait]
impl Resource for SubnetResource {
    fn normalize(&self, spec: &mut Value) -> Result<()> {
        match (&spec["vpcID"], items(&spec[ROUTES])) {
            (Value::Null, _) => Err(Error::terminal("one of spec.vpcID and spec.vpcRef is required")),
            (_, [_, _, ..]) => {
                Err(Error::terminal(format!("spec.{ROUTES} can have only one entry, as a subnet has one route table")))
            }
            _ => Ok(()),
        }
    }

    async fn read(&self, request: &Request<'_>) -> Result<Option<Live>> {
        let aws = request.aws;
        let list =
            |token| aws.ec2().describe_subnets().filters(lookup(request, "subnet-id")).set_next_token(token).send();
        let Some(subnet) = aws.pages(list, |page| (page.subnets, page.next_token)).await?.pop() else {
            return Ok(None);
        };
        let id = from_response(subnet.subnet_id.clone(), "the subnet's ID")?;
        let status = status(&subnet);
        let mut spec = spec(&subnet, &status);
        if !request.is_for_deletion() {
            set(
                &mut spec,
                ROUTES,
                routing(aws, &id).await?.and_then(|association| association.route_table_id).into_iter().collect(),
            );
        }
        let (arn, tags) = (Some(aws.arn("ec2", &format!("subnet/{id}"))), Some(tags::from_sdk(&subnet.tags)));
        Ok(Some(Live { id, arn, spec, state: super::state(&status), status, tags }))
    }

    async fn create(&self, request: &Request<'_>, tags: &Tags) -> Result<Creation> {
        // An adopted spec has both, and EC2 takes only one.
        let zone_id = request.text("availabilityZoneID").filter(|_| request.text("availabilityZone").is_none());
        let create = (request.aws.ec2().create_subnet())
            .set_vpc_id(request.text("vpcID"))
            .set_cidr_block(request.text("cidrBlock"))
            .set_ipv6_cidr_block(request.text("ipv6CIDRBlock"))
            .set_ipv6_native(request.get("ipv6Native")?)
            .set_availability_zone(request.text("availabilityZone"))
            .set_availability_zone_id(zone_id)
            .set_outpost_arn(request.text("outpostARN"))
            .tag_specifications(super::tagged(ResourceType::Subnet, tags)?);
        let subnet =
            request.aws.call(create.customize().config_override(without_retries!(aws_sdk_ec2)).send()).await?.subnet;
        Ok(Creation::New(from_response(subnet.and_then(|subnet| subnet.subnet_id), "the subnet's ID")?))
    }

    async fn update(&self, request: &Request<'_>, change: &Change<'_>) -> Result<()> {
        let (aws, id) = (request.aws, &change.live.id);
        let modify = || aws.ec2().modify_subnet_attribute().subnet_id(id);
        for (name, _, setter) in SWITCHES {
            if change.has(name) {
                aws.call(setter(modify(), switch(request.get(name)?)).send()).await?;
            }
        }
        if change.has("hostnameType") {
            aws.call(modify().set_private_dns_hostname_type_on_launch(request.get("hostnameType")?).send()).await?;
        }
        if change.has(POOL) {
            let pool = request.text(POOL);
            aws.call(
                modify()
                    .map_customer_owned_ip_on_launch(switch(pool.is_some()))
                    .set_customer_owned_ipv4_pool(pool)
                    .send(),
            )
            .await?;
        }
        if change.has(ROUTES) {
            route(aws, id, request.spec[ROUTES][0].as_str()).await?;
        }
        super::update_tags(request, change).await
    }

    async fn delete(&self, request: &Request<'_>, live: &Live) -> Result<Deletion> {
        let delete = request.aws.ec2().delete_subnet().subnet_id(&live.id);
        request.aws.call(delete.send()).await.or_absent(&["InvalidSubnetID.NotFound"]).map(|_| Deletion::Done)
    }
}

fn status(subnet: &Subnet) -> Value {
    object([
        ("availableIPAddressCount", subnet.available_ip_address_count.json()),
        ("defaultForAZ", subnet.default_for_az.json()),
        ("enableLniAtDeviceIndex", subnet.enable_lni_at_device_index.json()),
        ("ipv6CIDRBlockAssociationSet", subnet.ipv6_cidr_block_association_set.json()),
        ("mapCustomerOwnedIPOnLaunch", subnet.map_customer_owned_ip_on_launch.json()),
        ("ownerID", subnet.owner_id.json()),
        ("privateDNSNameOptionsOnLaunch", subnet.private_dns_name_options_on_launch.json()),
        ("state", subnet.state.json()),
        ("subnetID", subnet.subnet_id.json()),
    ])
}

fn spec(subnet: &Subnet, status: &Value) -> Value {
    let ipv6 = associated(&status["ipv6CIDRBlockAssociationSet"], "ipv6CIDRBlockState").next();
    let naming = ["hostnameType", "enableResourceNameDNSARecord", "enableResourceNameDNSAAAARecord"];
    let fields = [
        ("vpcID", subnet.vpc_id.json()),
        ("cidrBlock", subnet.cidr_block.json()),
        ("ipv6CIDRBlock", json!(ipv6.map(|it| &it["ipv6CIDRBlock"]))),
        ("ipv6Native", subnet.ipv6_native.json()),
        ("availabilityZone", subnet.availability_zone.json()),
        ("availabilityZoneID", subnet.availability_zone_id.json()),
        ("outpostARN", subnet.outpost_arn.json()),
        (POOL, subnet.customer_owned_ipv4_pool.json()),
        ("assignIPv6AddressOnCreation", subnet.assign_ipv6_address_on_creation.json()),
        ("mapPublicIPOnLaunch", subnet.map_public_ip_on_launch.json()),
        ("enableDNS64", subnet.enable_dns64.json()),
    ];
    object(fields.into_iter().chain(naming.map(|name| (name, status["privateDNSNameOptionsOnLaunch"][name].clone()))))
}

/// The subnet's association with a route table, unless it follows the VPC's main one.
async fn routing(aws: &Aws, subnet: &str) -> Result<Option<RouteTableAssociation>> {
    let list = |token| {
        aws.ec2().describe_route_tables().filters(filter("association.subnet-id", subnet)).set_next_token(token).send()
    };
    let tables = aws.pages(list, |page| (page.route_tables, page.next_token)).await?;
    let has_ended = |it: &RouteTableAssociation| {
        let state = it.association_state().and_then(|state| state.state());
        state.is_some_and(|state| !state.as_str().starts_with("associat"))
    };
    let mut all = tables.into_iter().flat_map(|table| table.associations).flatten();
    Ok(all.find(|it| it.subnet_id() == Some(subnet) && !has_ended(it)))
}

/// One table replaces another in a single call, so that no traffic follows the main one in between.
async fn route(aws: &Aws, subnet: &str, table: Option<&str>) -> Result<()> {
    let ec2 = aws.ec2();
    match (routing(aws, subnet).await?.and_then(|association| association.route_table_association_id), table) {
        (None, None) => Ok(()),
        (None, Some(new)) => {
            aws.call(ec2.associate_route_table().subnet_id(subnet).route_table_id(new).send()).await.map(drop)
        }
        (Some(old), None) => aws.call(ec2.disassociate_route_table().association_id(old).send()).await.map(drop),
        (Some(old), Some(new)) => aws
            .call(ec2.replace_route_table_association().association_id(old).route_table_id(new).send())
            .await
            .map(drop),
    }
}
