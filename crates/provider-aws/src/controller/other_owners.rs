//! Finds other objects in the cluster that manage the same resource. Two would undo each other's updates, and deleting
//! either would take the resource from the other.

use plumb_client::{Key, Object, Selector};
use plumb_managed::Failure;
use plumb_object::ObjectRef;
use plumb_runtime::{Predicate, ReconcileContext, WatchSpec};
use plumb_status::Condition;
use serde_json::Value;

use super::conditions::TERMINAL;
use super::ownership::{self, Ownership};
use super::record::FieldRecord;
use super::{options, recovery};
use crate::aws::Aws;
use crate::model::{Kind, Live};

const REFUSED: &str = "ManagedByAnother";
const WATCH: WatchSpec = WatchSpec { role: "Rival", predicate: Predicate::SpecOrMetadata };

/// Another object that holds the resource, and is not read-only.
pub(super) struct OtherOwner {
    pub(super) key: Key,
    pub(super) is_deleting: bool,
    pub(super) is_adopted: bool,
    /// Whether it has been managing the resource under this program's checks.
    pub(super) is_established: bool,
}

impl OtherOwner {
    pub(super) fn refusal(&self, kind: &Kind) -> Failure {
        let name = self.key.name();
        let namespace = self.key.namespace().unwrap_or_default();
        let object = format!("{}.{} {name} --namespace {namespace}", kind.plural, kind.group());
        let reference = ObjectRef::new(kind.r#type(), Some(namespace), name);
        let retain = reference.kubectl_annotate().plural(kind.plural).set(options::DELETION_POLICY, "retain");
        let message = format!(
            "it already exists, and is managed by {} {}; to hand it over, run: {retain} && kubectl delete {object}",
            kind.name, self.key,
        );
        Failure::terminal(REFUSED, message)
    }
}

/// Whether an object was last found to have lost its resource to another. It has no say in deleting it then, even if
/// that other is going too, and may be retaining it.
pub(super) fn was_refused(object: &Value) -> bool {
    Condition::of(object, TERMINAL).is_some_and(|terminal| terminal.is_true() && terminal.reason == REFUSED)
}

/// The first other owner that `counts`. If there is one, a change to it starts the next reconcile.
pub(super) async fn find(
    ctx: &ReconcileContext,
    kind: &Kind,
    aws: &Aws,
    live: &Live,
    counts: impl Fn(&OtherOwner) -> bool,
) -> Result<Option<OtherOwner>, Failure> {
    let api = ctx.cluster().api(&kind.r#type()).await?;
    let object = ctx.object();
    for other in ctx.select(&api, Selector::default(), WATCH).await? {
        if other.key() != object.key()
            && let Some(other_owner) = as_other_owner(&other, kind, aws, live)?
            && counts(&other_owner)
        {
            return Ok(Some(other_owner));
        }
    }
    ctx.forget(&api, Selector::default(), WATCH);
    Ok(None)
}

fn as_other_owner(other: &Object, kind: &Kind, aws: &Aws, live: &Live) -> Result<Option<OtherOwner>, Failure> {
    // Nearly every object is ruled out by its metadata, which is parsed only once.
    if ownership::names_another_resource(&other.metadata(), &live.id) {
        return Ok(None);
    }
    let content = other.content()?;
    let status = &content["status"];
    let metadata = recovery::repaired_metadata(&other.metadata(), status);
    let ownership = Ownership::read(kind, &metadata, status);
    let is_here = match (status["ackResourceMetadata"]["arn"].as_str(), ownership.location()) {
        (Some(arn), _) => Some(arn) == live.arn.as_deref(),
        (None, Some((account, region))) => account == aws.account && (region == aws.region() || kind.is_global()),
        (None, None) => true,
    };
    if !is_here || !ownership.owns(kind, live) || options::says_read_only(&metadata) {
        return Ok(None);
    }
    Ok(Some(OtherOwner {
        key: other.key().clone(),
        is_deleting: other.is_deleting(),
        is_adopted: ownership.is_adopted,
        is_established: FieldRecord::read(&metadata.annotations).is_some_and(|record| record.is_established()),
    }))
}
