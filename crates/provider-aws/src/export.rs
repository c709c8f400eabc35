//! FieldExport: copies one value of a resource into a ConfigMap or a Secret.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use plumb_api::crd::{self, Column};
use plumb_client::{ApiError, Key, Object, Selector};
use plumb_jq::Query;
use plumb_managed::{ErrorClass, Failure};
use plumb_object::{ObjectExt, TypeRef};
use plumb_runtime::{Controller, Predicate, ReconcileContext, ReconcileError, Reconciler, Runtime, WatchSpec};
use plumb_status::types::{READY, UP_TO_DATE};
use plumb_status::{Activity, Condition, Dialect, Report, reasons};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::controller::{self, conditions, references};
use crate::model::{CORE_GROUP, Definition, VERSION};
use crate::settings::{Scope, Settings};

const KIND: &str = "FieldExport";
const FINALIZER: &str = "finalizers.services.k8s.aws/FieldExport";

#[derive(Deserialize)]
struct Export {
    spec: Spec,
}

#[derive(Deserialize, JsonSchema)]
struct Spec {
    /// Where the value comes from.
    from: Source,
    /// Where it goes.
    to: Target,
}

#[derive(Deserialize, JsonSchema)]
struct Source {
    /// An object in the same namespace.
    resource: SourceObject,
    /// A jq path to a string, boolean or integer, such as .status.queueURL.
    path: String,
}

#[derive(Deserialize, JsonSchema)]
struct SourceObject {
    /// Its API group, which ends in services.k8s.aws.
    group: String,
    /// Its kind.
    kind: String,
    /// Its name.
    name: String,
}

#[derive(Deserialize, JsonSchema)]
struct Target {
    /// The kind of the object, which must exist.
    kind: TargetKind,
    /// Its name.
    name: String,
    /// Its namespace, if that is another.
    namespace: Option<String>,
    /// The key to set. Without one, it is the export's namespace and name, joined by a dot.
    key: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum TargetKind {
    ConfigMap,
    Secret,
}

/// One key of one object.
#[derive(PartialEq, Eq)]
struct Entry {
    kind: TargetKind,
    object: Key,
    key: String,
}

impl Target {
    fn entry(&self, export: &Key) -> Entry {
        let is_given = |text: &&str| !text.trim().is_empty();
        let namespace = self.namespace.as_deref().filter(is_given).or(export.namespace());
        let key = match self.key.as_deref().filter(is_given) {
            Some(key) => key.to_owned(),
            None => format!("{}.{}", export.namespace().unwrap_or_default(), export.name()),
        };
        Entry { kind: self.kind, object: Key::new(namespace, &self.name), key }
    }
}

pub(crate) fn crd() -> Value {
    let definition = Definition {
        group: CORE_GROUP,
        kind: KIND,
        plural: "fieldexports",
        description: "A value of a resource that is kept in a ConfigMap or a Secret.",
        namespaced: true,
        spec: crd::schema_of::<Spec>(),
        status: Some(json!({"type": "object"})),
        columns: &[Column::text("TO", ".spec.to.name")],
    };
    definition.build()
}

fn r#type() -> TypeRef {
    TypeRef::new(format!("{CORE_GROUP}/{VERSION}"), KIND)
}

pub(crate) async fn start(runtime: &Runtime, settings: &Settings) -> Result<Controller, ApiError> {
    let exporter = Exporter { scope: settings.scope.clone(), crosses_namespaces: settings.crosses_namespaces };
    Ok(runtime.start(controller::profile(KIND, CORE_GROUP), runtime.cluster().api(&r#type()).await?, exporter))
}

struct Exporter {
    scope: Scope,
    crosses_namespaces: bool,
}

impl Reconciler for Exporter {
    type Memory = ();

    fn attends(&self, object: &Object) -> bool {
        self.scope.contains(object)
    }

    /// What was exported stays when the export goes.
    async fn reconcile(&self, ctx: &ReconcileContext, (): &mut ()) -> Result<Report, ReconcileError> {
        let outcome = if ctx.object().is_deleting() {
            ctx.remove_finalizer(FINALIZER).await?;
            Ok(Report::deleting("waiting for other finalizers"))
        } else {
            ctx.add_finalizer(FINALIZER).await?;
            self.export(ctx).await
        };
        let report = outcome.clone().unwrap_or_else(|failure| match &failure.class {
            ErrorClass::Terminal(reason) => Report::stalled(reason, &failure.message),
            _ => Report::failed(&failure.message),
        });
        Ok(conditions::complete(report, outcome.as_ref().err(), &*ctx.object().content()?))
    }
}

impl Exporter {
    async fn export(&self, ctx: &ReconcileContext) -> Result<Report, Failure> {
        let object = ctx.object();
        let export = object.view::<Export>().map_err(|error| invalid(error.to_string()))?;
        let Source { resource, path } = &export.spec.from;
        let entry = export.spec.to.entry(object.key());
        let query = Query::parse(path).map_err(|why| invalid(format!("spec.from.path {why}")))?;
        if !resource.group.ends_with(&format!(".{CORE_GROUP}")) {
            return Err(invalid(format!("spec.from.resource.group must end in .{CORE_GROUP}")));
        }
        let other = entry.object.namespace().filter(|_| entry.object.namespace() != object.key().namespace());
        let advice = other
            .map(|other| conditions::cross_namespace_advisory(self.crosses_namespaces, "spec.to", other))
            .transpose()?;

        let key = Key::new(object.key().namespace(), &resource.name);
        let name = format!("{} {key}", resource.kind);
        let source =
            references::read(ctx, &TypeRef::new(format!("{}/{VERSION}", resource.group), &resource.kind), &key).await;
        let report = match source.map_err(|failure| Failure::retryable(format!("{name} {}", failure.message)))? {
            None => Report::waiting(&format!("{name} does not exist")),
            Some(source) if !is_synced(&source) => catching_up(&*object.content()?, &format!("{name} is not synced")),
            Some(source) => match query.first(&source) {
                Some(value) => write(ctx, &entry, value).await?,
                None => Report::waiting(&format!("{name} has no string, boolean or integer at spec.from.path")),
            },
        };
        Ok(match advice {
            Some(advice) => report.with(advice),
            None => report,
        })
    }
}

fn invalid(message: String) -> Failure {
    Failure::terminal("InvalidSpec", message)
}

/// A read-only resource that differs from its spec is as synced as it will get.
fn is_synced(source: &Value) -> bool {
    Condition::of(source, Dialect::ACK.synced).is_some_and(|synced| {
        let is_current = synced.observed_generation.is_none_or(|seen| source.generation() == Some(seen));
        is_current && (synced.is_true() || synced.reason == reasons::UPDATE_RESTRICTED)
    })
}

/// The last value stays in place while its source changes.
fn catching_up(export: &Value, message: &str) -> Report {
    if !Condition::of(export, READY).is_some_and(|ready| ready.is_true()) {
        return Report::waiting(message);
    }
    let behind = Condition::new(UP_TO_DATE, false, reasons::CATCHING_UP).because(message);
    Report::synced().with(behind).with_activity(Activity::progressing(message))
}

async fn write(ctx: &ReconcileContext, entry: &Entry, value: String) -> Result<Report, Failure> {
    let api = ctx.cluster().api(&TypeRef::new("v1", format!("{:?}", entry.kind))).await?;
    let name = format!("{:?} {}", entry.kind, entry.object);
    let watch = WatchSpec { role: "ExportTarget", predicate: Predicate::Everything };
    let Some(target) = ctx.get_or_fetch(&api, &entry.object, watch).await? else {
        return Ok(Report::waiting(&format!("{name} does not exist")));
    };
    let value = if entry.kind == TargetKind::Secret { BASE64_STANDARD.encode(value) } else { value };
    if target.json()?["data"][&entry.key] == *value {
        return Ok(Report::ready());
    }
    if let Some(other) = conflicting_export(ctx, entry).await? {
        return Err(Failure::terminal(
            "KeyTaken",
            format!("{KIND} {other} also sets the key {:?} of {name}", entry.key),
        ));
    }
    match api.merge(&target, json!({"data": {&entry.key: value}})).await {
        Ok(_) => Ok(Report::ready()),
        // The change that was in the way starts the next reconcile.
        Err(error) if error.is_conflict() => {
            Ok(catching_up(&*ctx.object().content()?, &format!("{name} has just changed")))
        }
        Err(error) => Err(Failure::from(error).while_trying_to(format_args!("write to {name}"))),
    }
}

/// Another export that sets the same key, and comes first by name. It wins, as the two would undo each other for ever.
async fn conflicting_export(ctx: &ReconcileContext, entry: &Entry) -> Result<Option<Key>, ApiError> {
    let api = ctx.cluster().api(&r#type()).await?;
    let object = ctx.object();
    let all =
        ctx.select(&api, Selector::default(), WatchSpec { role: KIND, predicate: Predicate::SpecOrMetadata }).await?;
    let mut earlier = all.iter().take_while(|other| other.key() < object.key());
    let shares =
        |other: &Object| other.view::<Export>().is_ok_and(|export| export.spec.to.entry(other.key()) == *entry);
    Ok(earlier.find(|other| shares(other)).map(|other| other.key().clone()))
}
