//! Finds the steps that need a Function's package, because their input or one of their runs asks for what its built-in
//! lacks.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use plumb_api::NameRef;
use plumb_api::composition::{CompositionRevision, RevisionNumber};
use plumb_api::names::{annotation, label};
use plumb_api::operation::{CronOperation, Operation, WatchOperation};
use plumb_api::package::{Function, LACK_PREFIX, lack_annotation};
use plumb_client::{ApiError, Object, Selector};
use plumb_object::json::{items, text};
use plumb_object::{Kind, ObjectExt};
use plumb_runtime::{Predicate, ReconcileContext, ReconcileError, WatchSpec};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::BuiltinFunctions;

const COMPOSITES: WatchSpec = WatchSpec { role: "CompositeResource", predicate: Predicate::SpecOrMetadata };

/// What is known of the pipelines that might call one Function. Each is compiled once for each generation.
#[derive(Default)]
pub(crate) struct Demand {
    /// The image whose built-in was asked.
    image: String,
    /// By the UID and generation of an object with a pipeline: its steps that call the Function.
    steps: HashMap<(String, i64), Vec<Step>>,
}

#[derive(Clone, Debug, PartialEq)]
struct Step {
    name: String,
    /// What its input needs that the built-in lacks.
    lack: Option<String>,
    /// The annotation on the Function that says what one of its runs has lacked.
    annotation: String,
}

impl Demand {
    /// Why the package must run, if it must. What runs have noted on the Function goes once no such step is in use.
    ///
    /// A CronOperation or WatchOperation counts between its runs too, so that no run has to wait for a pod.
    pub(super) async fn read(
        &mut self,
        ctx: &ReconcileContext,
        builtins: &dyn BuiltinFunctions,
        function: &Function,
    ) -> Result<Option<String>, ReconcileError> {
        if self.image != function.spec.package {
            *self = Self { image: function.spec.package.clone(), ..Self::default() };
        }
        let revisions = all::<CompositionRevision>(ctx).await?;
        let mut holders: Vec<_> = revisions.iter().map(|object| (CompositionRevision::KIND, object.clone())).collect();
        if builtins.serve_operations() {
            for (kind, objects) in [
                (CronOperation::KIND, all::<CronOperation>(ctx).await?),
                (WatchOperation::KIND, all::<WatchOperation>(ctx).await?),
                (Operation::KIND, all::<Operation>(ctx).await?),
            ] {
                holders.extend(objects.into_iter().filter(|object| may_run(object)).map(|object| (kind, object)));
            }
        }

        let noted = &function.metadata.annotations;
        let mut outdated: BTreeSet<&String> = noted.keys().filter(|key| key.starts_with(LACK_PREFIX)).collect();
        let (mut known, mut needs) = (HashMap::new(), Vec::new());
        for (kind, holder) in holders {
            let version = (holder.uid().to_owned(), holder.generation());
            let steps = if let Some(steps) = self.steps.get(&version) {
                steps.clone()
            } else {
                // After a restart every pipeline is new, and other reconciles must not wait for them all.
                tokio::task::yield_now().await;
                let lack = |input: &Value| builtins.lack(&self.image, input);
                calling_steps(&holder.content().unwrap_or_default(), &function.metadata.name, lack)
            };
            let lacking: Vec<_> = steps
                .iter()
                .filter_map(|step| Some((step, step.lack.as_ref().or(noted.get(&step.annotation))?)))
                .collect();
            if !lacking.is_empty() && (kind != CompositionRevision::KIND || is_used(ctx, &holder, &revisions).await?) {
                for (step, lack) in lacking {
                    needs.push(format!("{kind} {}, step {:?}: {lack}", holder.key(), step.name));
                    outdated.remove(&step.annotation);
                }
            }
            known.insert(version, steps);
        }
        self.steps = known;
        if !outdated.is_empty() {
            let removals: Value = outdated.into_iter().map(|key| (key.as_str(), Value::Null)).collect();
            ctx.patch_object(json!({"metadata": {"annotations": removals}})).await?;
        }
        Ok(describe(&needs))
    }
}

async fn all<K: Kind>(ctx: &ReconcileContext) -> Result<Vec<Arc<Object>>, ReconcileError> {
    let watch = WatchSpec { role: K::KIND, predicate: Predicate::SpecOrMetadata };
    Ok(ctx.select(&ctx.cluster().api_of::<K>().await?, Selector::default(), watch).await?)
}

fn may_run(operation: &Object) -> bool {
    !operation.is_deleting() && !operation.metadata().annotations.contains_key(annotation::FINISHED)
}

/// The steps of an object's pipeline that call `function` with an input.
fn calling_steps(holder: &Value, function: &str, lack: impl Fn(&Value) -> Option<String>) -> Vec<Step> {
    let spec = holder["spec"].get("operationTemplate").map_or(&holder["spec"], |template| &template["spec"]);
    let calling = items(&spec["pipeline"]).iter().filter(|step| step["functionRef"]["name"] == function);
    let described = |step: &Value| {
        let input = step.get("input")?;
        Some(Step { name: text(&step["step"]).to_owned(), lack: lack(input), annotation: lack_annotation(input) })
    };
    calling.filter_map(described).collect()
}

/// Whether a revision is its Composition's newest, or one that a composite has selected. Old revisions are kept for
/// ever, and must not keep a pod running.
async fn is_used(ctx: &ReconcileContext, revision: &Object, all: &[Arc<Object>]) -> Result<bool, ReconcileError> {
    let number = |revision: &Object| revision.view::<RevisionNumber>().map(|number| number.get()).ok();
    let metadata = revision.metadata();
    let composition = metadata.labels.get(label::COMPOSITION_NAME).map_or("", String::as_str);
    let is_superseded = all
        .iter()
        .any(|other| other.has_label(label::COMPOSITION_NAME, composition) && number(other) > number(revision));
    if !is_superseded {
        return Ok(true);
    }
    let r#type = revision.content()?["spec"]["compositeTypeRef"].type_ref();
    let api = match ctx.cluster().api_in_any_version(&r#type).await {
        Ok(Some(api)) => api,
        Ok(None) | Err(ApiError::Unserved { .. }) => {
            ctx.wake_on_crd_changes().await;
            return Ok(false);
        }
        Err(error) => return Err(error.into()),
    };
    let composites = ctx.select(&api, Selector::default(), COMPOSITES).await?;
    let mut selections = composites.iter().filter_map(|composite| composite.view::<Composite>().ok());
    Ok(selections.any(|composite| composite.revision() == Some(&metadata.name)))
}

/// As much of a composite as names its revision.
#[derive(Deserialize)]
struct Composite {
    spec: Machinery,
}

/// A LegacyCluster composite has the reference in its spec, and any other under `spec.crossplane`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Machinery {
    composition_revision_ref: Option<NameRef>,
    crossplane: Option<Box<Machinery>>,
}

impl Composite {
    fn revision(&self) -> Option<&String> {
        let nested = self.spec.crossplane.as_ref().and_then(|nested| nested.composition_revision_ref.as_ref());
        nested.or(self.spec.composition_revision_ref.as_ref()).map(|reference| &reference.name)
    }
}

fn describe(needs: &[String]) -> Option<String> {
    let first = needs.first()?;
    Some(match needs.len() {
        1 => format!("the package serves one step, and the built-in all others. It is in {first}"),
        count => format!("the package serves {count} steps, and the built-in all others. The first is in {first}"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_functions_steps_count_in_a_pipeline_or_a_template_of_one() {
        let step = |name, function, input| json!({"step": name, "functionRef": {"name": function}, "input": input});
        let bare = json!({"step": "bare", "functionRef": {"name": "f"}});
        let pipeline = json!([step("a", "f", "keys"), step("b", "g", "keys"), step("c", "f", "plain"), bare]);
        for spec in [json!({"pipeline": pipeline}), json!({"operationTemplate": {"spec": {"pipeline": pipeline}}})] {
            let lack = |input: &Value| (input != "plain").then(|| "no keys".to_owned());
            let steps = calling_steps(&json!({"spec": spec}), "f", lack);
            let found = Vec::from_iter(steps.iter().map(|step| (step.name.as_str(), step.lack.as_deref())));
            assert_eq!(found, [("a", Some("no keys")), ("c", None)]);
        }
    }

    #[test]
    fn a_composite_of_either_scope_names_its_revision() {
        let selected = json!({"compositionRevisionRef": {"name": "r"}});
        for (spec, expected) in [(json!({"crossplane": selected}), Some("r")), (selected, Some("r")), (json!({}), None)]
        {
            let composite: Composite = plumb_api::decode(&json!({"spec": spec})).unwrap();
            assert_eq!(composite.revision().map(String::as_str), expected);
        }
    }
}
