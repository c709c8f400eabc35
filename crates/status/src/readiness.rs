//! Whether an object is usable. Composites and `Object`s share these rules, which `docs/readiness.md` lists.

mod kinds;
#[cfg(test)]
mod tests;
mod workloads;

use plumb_object::ObjectExt;
use serde_json::Value;

use self::kinds::Rule;
use crate::{Condition, change, types};

/// What a rule says of an object. Messages are short, and equal for equal objects.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    /// Usable, as its current spec describes it.
    Ready,
    /// Usable, but a rollout is under way or its status is about an older spec. This never turns a True into False.
    CatchingUp(String),
    /// Not usable, though it may become so by itself.
    NotReady(String),
    /// Not usable until a person acts.
    Failed(String),
}

impl Readiness {
    /// Whether it is `Ready` or `CatchingUp`.
    pub fn is_usable(&self) -> bool {
        matches!(self, Self::Ready | Self::CatchingUp(_))
    }

    /// Why it is not `Ready`.
    pub fn why(&self) -> Option<&str> {
        match self {
            Self::Ready => None,
            Self::CatchingUp(why) | Self::NotReady(why) | Self::Failed(why) => Some(why),
        }
    }
}

/// Conditions that describe progress, which [`all_true`] does not require.
const PROGRESS: [&str; 3] = [types::UP_TO_DATE, types::RECONCILING, types::STALLED];
/// Conditions that are bad news when True, and final.
const FAILURES: [&str; 2] = ["Failed", "ACK.Terminal"];
/// Conditions that are bad news when True, and may pass.
const TRANSIENT_FAILURES: [&str; 3] = ["Degraded", "Error", "ACK.Recoverable"];

/// The verdict on one of Kubernetes' own kinds, and `None` for any other.
pub fn of_builtin(object: &Value) -> Option<Readiness> {
    let rule = Rule::of(object)?;
    Some(being_deleted(object).unwrap_or_else(|| rule.judge(object)))
}

/// The built-in rule if the kind has one, and otherwise what its `Ready` condition says.
pub fn derive(object: &Value) -> Readiness {
    of_builtin(object).or_else(|| being_deleted(object)).unwrap_or_else(|| by_ready_condition(object))
}

/// Ready when there are conditions and all of them are good news.
///
/// Kubernetes' own kinds follow their rule, because their conditions mislead: a healthy Node has False ones, and a
/// Deployment's are all True in the middle of a rollout.
pub fn all_true(object: &Value) -> Readiness {
    if let Some(verdict) = being_deleted(object) {
        return verdict;
    }
    let mut conditions = Condition::all_of(object);
    if change::async_failure(object).is_none() {
        // If there is a failure all the same, it is about a spec that has been replaced.
        conditions.retain(|condition| condition.r#type != types::LAST_ASYNC_OPERATION || !condition.is_false());
    }
    match Rule::of(object) {
        Some(Rule::Exists) if !conditions.is_empty() => by_all_conditions(object, &conditions),
        Some(rule) => rule.judge(object),
        None => by_all_conditions(object, &conditions),
    }
}

/// Why a built-in workload has not finished rolling out its current generation. `None` if it has, or is no workload.
pub fn rollout(object: &Value) -> Option<String> {
    match Rule::of(object)? {
        Rule::Workload(judge) => judge(object).why().map(str::to_owned),
        Rule::Exists | Rule::Status(_) => None,
    }
}

/// Says so if an object's status, or its `Ready` condition, is about an older generation.
pub fn behind(object: &Value) -> Option<String> {
    outdated(object, &Condition::of(object, types::READY))
}

/// The verdict of every rule on an object that is being deleted.
pub fn being_deleted(object: &Value) -> Option<Readiness> {
    object.is_deleting().then(|| Readiness::NotReady("it is being deleted".into()))
}

fn by_ready_condition(object: &Value) -> Readiness {
    match Condition::of(object, types::READY) {
        Some(ready) if ready.is_true() => usable(object, [&ready]),
        Some(ready) => unusable(object, describe(&ready)),
        None => unusable(object, "it has no Ready condition".into()),
    }
}

fn by_all_conditions(object: &Value, conditions: &[Condition]) -> Readiness {
    let is = |condition: &Condition, types: &[&str]| types.contains(&condition.r#type.as_str());
    let raised = |types| conditions.iter().find(|condition| condition.is_true() && is(condition, types));
    if let Some(failure) = raised(&FAILURES) {
        return failed(object, failure);
    }
    let required = || {
        conditions.iter().filter(|each| !is(each, &PROGRESS) && !is(each, &FAILURES) && !is(each, &TRANSIENT_FAILURES))
    };
    match raised(&TRANSIENT_FAILURES).or_else(|| required().find(|condition| !condition.is_true())) {
        Some(unmet) => Readiness::NotReady(describe(unmet)),
        None if required().next().is_none() => Readiness::NotReady("it has no conditions that show success".into()),
        None => outdated(object, required()).map_or(Readiness::Ready, Readiness::CatchingUp),
    }
}

fn usable<'a>(object: &Value, evidence: impl IntoIterator<Item = &'a Condition>) -> Readiness {
    if let Some(why) = outdated(object, evidence) {
        return Readiness::CatchingUp(why);
    }
    match true_condition(object, types::STALLED).or_else(|| true_condition(object, types::RECONCILING)) {
        Some(busy) => Readiness::CatchingUp(describe(&busy)),
        None => Readiness::Ready,
    }
}

fn unusable(object: &Value, why: String) -> Readiness {
    true_condition(object, types::STALLED).map_or(Readiness::NotReady(why), |stalled| failed(object, &stalled))
}

/// A failure under an older spec is not final: the edit may be its cure.
fn failed(object: &Value, cause: &Condition) -> Readiness {
    outdated(object, [cause]).map_or_else(|| Readiness::Failed(describe(cause)), Readiness::NotReady)
}

/// Says so if the status, or one of these conditions, names an older generation than the object's.
fn outdated<'a>(object: &Value, conditions: impl IntoIterator<Item = &'a Condition>) -> Option<String> {
    let generation = object.generation()?;
    let mut reported = conditions
        .into_iter()
        .filter_map(|condition| condition.observed_generation)
        .chain(object["status"]["observedGeneration"].as_i64());
    reported.any(|seen| seen < generation).then(|| format!("its status is not yet about generation {generation}"))
}

fn true_condition(object: &Value, r#type: &str) -> Option<Condition> {
    Condition::of(object, r#type).filter(Condition::is_true)
}

/// Gives the reason but not the message, which may be long, change often or quote a Secret.
fn describe(condition: &Condition) -> String {
    let Condition { r#type, status, reason, .. } = condition;
    let statement = format!("{} is {status:?}", brief(r#type));
    if reason.is_empty() { statement } else { format!("{statement} ({})", brief(reason)) }
}

/// Some controllers write whole sentences where a word belongs.
fn brief(text: &str) -> &str {
    const MAX_BYTES: usize = 80;
    text.split_at(text.floor_char_boundary(MAX_BYTES)).0
}
