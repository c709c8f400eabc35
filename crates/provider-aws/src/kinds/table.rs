//! DynamoDB's Table.

mod observe;
mod shapes;
mod steps;

use aws_sdk_dynamodb::primitives::DateTime;
use aws_sdk_dynamodb::types::*;

use self::steps::Step;
use super::prelude::*;

const NOT_FOUND: &[&str] = &["ResourceNotFoundException"];
const INDEXES: &str = "globalSecondaryIndexes";
const PROVISIONED: &str = "provisionedThroughput";
const ON_DEMAND: &str = "onDemandThroughput";
const KEYS: Rules = Rules::defaulted(&[PROVISIONED]).ordered(&["keySchema"]);
/// A replica inherits these from its table.
const REPLICA: Rules =
    Rules::defaulted(&[INDEXES, "kmsMasterKeyID", "provisionedThroughputOverride", "tableClassOverride"]);

pub(super) fn kind() -> Kind {
    Kind {
        service: "dynamodb",
        name: "Table",
        plural: "tables",
        description: "A table of Amazon DynamoDB.",
        identity: Identity::Name { field: "tableName", serial: Some("tableID") },
        spec: spec(),
        tags: Some(TagsAt::List),
        references: vec![Reference::new(
            "sseSpecification.kmsMasterKeyRef",
            "sseSpecification.kmsMasterKeyID",
            Referent::arn("kms", "Key"),
        )],
        status: vec![
            Field::of::<ArchivalSummary>("archivalSummary", "Why and where it was archived."),
            Field::of::<DateTime>("creationDateTime", "When it was created."),
            Field::of::<Vec<GlobalSecondaryIndexDescription>>(
                "globalSecondaryIndexesDescriptions",
                "How its indexes stand.",
            ),
            Field::text("globalTableVersion", "The version of replication in use."),
            Field::of::<i64>("itemCount", "Roughly how many items it has."),
            Field::text("latestStreamARN", "Its newest stream."),
            Field::text("latestStreamLabel", "When that stream began."),
            Field::of::<Vec<ReplicaDescription>>("replicas", "How its replicas stand."),
            Field::of::<RestoreSummary>("restoreSummary", "What it was restored from."),
            Field::text("tableID", "The ID that no other table will have."),
            Field::of::<i64>("tableSizeBytes", "Roughly how large it is."),
            Field::text("tableStatus", "Its state, such as CREATING or ACTIVE."),
        ],
        columns: vec![
            Column::text("STATUS", ".status.tableStatus"),
            Column::text("CLASS", ".spec.tableClass"),
            arn_column(),
        ],
        terminal_codes: &["InvalidParameter", "ValidationException"],
        resource: &Table,
    }
}

fn spec() -> Vec<Field> {
    vec![
        Field::text("tableName", "Its name.").required().create_only(),
        Field::of::<Vec<AttributeDefinition>>(
            "attributeDefinitions",
            "The types of its keys, and of its indexes' keys.",
        )
        .compared_as(Comparison::Custom(same_types))
        .required()
        .create_only(),
        Field::of::<Vec<KeySchemaElement>>("keySchema", "Its primary key.").with(KEYS).required().immutable(),
        Field::of::<Vec<LocalSecondaryIndex>>("localSecondaryIndexes", "Further sort keys.").with(KEYS).immutable(),
        Field::of::<Vec<GlobalSecondaryIndex>>(INDEXES, "Indexes with keys of their own.")
            .with(KEYS)
            .removable()
            .members(Members::by("indexName").with_parts(&[ON_DEMAND])),
        Field::of::<BillingMode>("billingMode", "PROVISIONED or PAY_PER_REQUEST.").or("PROVISIONED"),
        Field::of::<ProvisionedThroughput>(PROVISIONED, "The capacity of a provisioned table."),
        Field::of::<OnDemandThroughput>(ON_DEMAND, "The limits of a table that is paid per request.")
            .removable()
            .members(Members::PLAIN),
        Field::of::<StreamSpecification>("streamSpecification", "Its stream of changes.").removable(),
        Field::of::<SseSpecification>("sseSpecification", "The KMS key that encrypts it.")
            .with(Rules::defaulted(&["kmsMasterKeyID", "sseType"]))
            .removable()
            .remembered(),
        Field::of::<TableClass>("tableClass", "STANDARD or STANDARD_INFREQUENT_ACCESS.").resets_to("STANDARD"),
        Field::of::<bool>("deletionProtectionEnabled", "Whether DynamoDB refuses to delete it.").resets_to(false),
        Field::of::<Vec<CreateReplicationGroupMemberAction>>("tableReplicas", "Its copies in other regions.")
            .with(REPLICA)
            .removable()
            .members(Members::by("regionName")),
        Field::of::<TimeToLiveSpecification>("timeToLive", "The attribute that says when an item expires.").removable(),
        Field::of::<PointInTimeRecoverySpecification>("continuousBackups", "Whether it can be restored to any moment.")
            .resets_to(json!({"pointInTimeRecoveryEnabled": false})),
        Field::text("contributorInsights", "Whether CloudWatch ranks its keys: ENABLE or DISABLE.")
            .resets_to("DISABLE"),
        Field::text("resourcePolicy", "Who may use it, as JSON.")
            .compared_as(Comparison::Policy)
            .removable()
            .enforced(),
    ]
}

/// Definitions come and go with the indexes that use them. Only a change of type is a difference.
fn same_types(want: &Value, have: &Value) -> bool {
    items(want).iter().all(|new| find_by_key(have, "attributeName", new).is_none_or(|old| old == new))
}

struct Table;

#[async_trait]
impl Resource for Table {
    fn normalize(&self, spec: &mut Value) -> Result<()> {
        shapes::normalize(spec);
        Ok(())
    }

    async fn read(&self, request: &Request<'_>) -> Result<Option<Live>> {
        observe::read(request).await
    }

    async fn create(&self, request: &Request<'_>, tags: &Tags) -> Result<Creation> {
        let name: String = request.get("tableName")?;
        let create = (request.aws.dynamodb().create_table().table_name(&name))
            .set_attribute_definitions(request.get("attributeDefinitions")?)
            .set_key_schema(request.get("keySchema")?)
            .set_local_secondary_indexes(request.get("localSecondaryIndexes")?)
            .set_global_secondary_indexes(request.get(INDEXES)?)
            .set_billing_mode(request.get("billingMode")?)
            .set_provisioned_throughput(request.get(PROVISIONED)?)
            .set_on_demand_throughput(request.get(ON_DEMAND)?)
            .set_stream_specification(request.get("streamSpecification")?)
            .set_sse_specification(request.get("sseSpecification")?)
            .set_table_class(request.get("tableClass")?)
            .set_deletion_protection_enabled(request.get("deletionProtectionEnabled")?)
            .set_resource_policy(request.text("resourcePolicy"))
            .set_tags(tags::to_sdk(tags)?);
        request.aws.call(create.customize().config_override(without_retries!(aws_sdk_dynamodb)).send()).await?;
        Ok(Creation::New(name))
    }

    async fn update(&self, request: &Request<'_>, change: &Change<'_>) -> Result<()> {
        let step = steps::next(request.spec, &change.live.spec, |field| change.has(field))?;
        update_settings(request, change).await?;
        match step {
            Some(step) => apply_step(request, &change.live.id, &step).await,
            None => Ok(()),
        }
    }

    /// Replicas go first, one in each reconcile.
    async fn delete(&self, request: &Request<'_>, live: &Live) -> Result<Deletion> {
        const PROTECTED: &str = "deletionProtectionEnabled";
        let step = if live.spec[PROTECTED] != true {
            steps::next(&Value::Null, &live.spec, |field| field == "tableReplicas")?
        } else if request.spec[PROTECTED] == false {
            Some(json!({PROTECTED: false}))
        } else {
            return Err(Error::retryable(format!("it is protected: set spec.{PROTECTED} to false, or retain it")));
        };
        match step {
            Some(step) => apply_step(request, &live.id, &step).await?,
            None => {
                let delete = request.aws.dynamodb().delete_table().table_name(&live.id);
                request.aws.call(delete.send()).await.or_absent(NOT_FOUND)?;
            }
        }
        Ok(Deletion::UnderWay)
    }
}

async fn apply_step(request: &Request<'_>, name: &str, step: &Step) -> Result<()> {
    let step = Request { spec: step, ..*request };
    let update = (request.aws.dynamodb().update_table().table_name(name))
        .set_attribute_definitions(step.get("attributeDefinitions")?)
        .set_billing_mode(step.get("billingMode")?)
        .set_provisioned_throughput(step.get(PROVISIONED)?)
        .set_on_demand_throughput(step.get(ON_DEMAND)?)
        .set_global_secondary_index_updates(step.get(INDEXES)?)
        .set_stream_specification(step.get("streamSpecification")?)
        .set_sse_specification(step.get("sseSpecification")?)
        .set_table_class(step.get("tableClass")?)
        .set_deletion_protection_enabled(step.get("deletionProtectionEnabled")?)
        .set_replica_updates(step.get("tableReplicas")?);
    request.aws.call(update.send()).await.map(drop)
}

/// Updates the settings that have calls of their own, and leave the table active.
async fn update_settings(request: &Request<'_>, change: &Change<'_>) -> Result<()> {
    let (aws, db, name) = (request.aws, request.aws.dynamodb(), &change.live.id);
    let arn = from_response(change.live.arn.as_deref(), "the table's ARN")?;
    let untag = db.untag_resource().resource_arn(arn).set_tag_keys(change.tags.removed());
    let tag = db.tag_resource().resource_arn(arn).set_tags(tags::to_sdk(&change.tags.set)?);
    change.tags.apply(aws.call(untag.send()), aws.call(tag.send())).await?;
    if change.has("resourcePolicy") {
        match request.text("resourcePolicy") {
            Some(policy) => {
                aws.call(db.put_resource_policy().resource_arn(arn).policy(policy).send()).await.map(drop)?
            }
            None => aws.call(db.delete_resource_policy().resource_arn(arn).send()).await.map(drop)?,
        }
    }
    if change.has("continuousBackups") {
        let update = db.update_continuous_backups().table_name(name);
        aws.call(update.set_point_in_time_recovery_specification(request.get("continuousBackups")?).send()).await?;
    }
    if change.has("contributorInsights") {
        let update = db.update_contributor_insights().table_name(name);
        aws.call(update.set_contributor_insights_action(request.get("contributorInsights")?).send()).await?;
    }
    if change.has("timeToLive") {
        let next = steps::time_to_live(&request.spec["timeToLive"], &change.live.spec["timeToLive"]);
        let update = db.update_time_to_live().table_name(name).set_time_to_live_specification(Shape::parse(&next)?);
        // DynamoDB takes one such change an hour, and refuses another with the code for a bad request.
        let too_soon =
            |error: Error| if error.code == "ValidationException" { Error::retryable(error.message) } else { error };
        aws.call(update.send()).await.map_err(too_soon)?;
    }
    Ok(())
}
