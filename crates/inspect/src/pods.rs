//! The pods below a workload or a package revision that is not well: which to ask for, and which to show.
//!
//! A healthy workload costs no request. One that is not gets a [`Survey`], whose size does not grow with its replicas.

mod read;

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use plumb_api::names::label;
use plumb_object::ObjectExt;
use plumb_object::json::{fields, items, text};
use plumb_status::Condition;
use serde_json::Value;

pub(crate) use self::read::survey;
use crate::event::Event;
use crate::state::{FAILED_CREATE, pod};
use crate::timestamp::parse_time;
use crate::{Health, State};

/// How many pods of one workload are read, and how many of those are shown.
const MAX_READ: usize = 500;
const MAX_SHOWN: usize = 5;

/// A kind that is, or has, pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Subject {
    Pod,
    /// Its pods belong to its ReplicaSets.
    Deployment,
    ReplicaSet,
    /// A StatefulSet or a DaemonSet.
    Set,
    Job,
    /// The revision of a Provider or a Function.
    Revision,
}

impl Subject {
    fn of(object: &Value) -> Option<Self> {
        Some(match (object.type_ref().group(), object.kind()) {
            ("", "Pod") => Self::Pod,
            ("apps", "Deployment") => Self::Deployment,
            ("apps", "ReplicaSet") => Self::ReplicaSet,
            ("apps", "StatefulSet" | "DaemonSet") => Self::Set,
            ("batch", "Job") => Self::Job,
            ("pkg.crossplane.io", "ProviderRevision" | "FunctionRevision") => Self::Revision,
            _ => return None,
        })
    }

    /// Whether only its events say that a pod was refused. The others have the condition `ReplicaFailure`.
    fn tells_of_refusals_in_events(self) -> bool {
        matches!(self, Self::Set | Self::Job)
    }
}

/// Whether pods may be why an object is in its state.
pub(crate) fn may_explain(object: &Value, state: &State) -> bool {
    if !matches!(state.health, Health::Pending | Health::Failing | Health::Stalled) {
        return false;
    }
    match Subject::of(object) {
        None => false,
        Some(Subject::Pod) => state.needs_events(),
        Some(Subject::Revision) => {
            let is_broken = Condition::of(object, "RevisionHealthy").is_some_and(|healthy| healthy.is_false());
            object["spec"]["desiredState"] == "Active" && !is_broken
        }
        Some(_) => true,
    }
}

/// The label selector of an object's pods. A revision's are in a namespace that it does not name.
fn selector(owner: &Value) -> Option<String> {
    if Subject::of(owner)? == Subject::Revision {
        return Some(format!("{}={}", label::PACKAGE_REVISION, owner.name()));
    }
    let selector = &owner["spec"]["selector"];
    let labels = fields(&selector["matchLabels"]).map(|(key, value)| format!("{key}={}", text(value)));
    let expressions = items(&selector["matchExpressions"]).iter().map(|expression| {
        let (key, values) = (text(&expression["key"]), Vec::from_iter(items(&expression["values"]).iter().map(text)));
        match text(&expression["operator"]) {
            "Exists" => key.to_owned(),
            "DoesNotExist" => format!("!{key}"),
            operator => format!("{key} {} ({})", operator.to_lowercase(), values.join(",")),
        }
    });
    Some(Vec::from_iter(labels.chain(expressions)).join(",")).filter(|selector| !selector.is_empty())
}

/// Whether a pod that a selector matches is another's, as when a chart gives its Deployment and its Job the same labels.
fn is_foreign(pod: &Value, owner: &Value) -> bool {
    let Some(controller) = pod.controller() else { return false };
    match Subject::of(owner) {
        Some(Subject::Revision) => false,
        // Kubernetes names a ReplicaSet by its Deployment and a hash, which spares reading it.
        Some(Subject::Deployment) => {
            let deployment = controller.name.rsplit_once('-').map(|(deployment, _hash)| deployment);
            controller.kind != "ReplicaSet" || deployment != Some(owner.name())
        }
        _ => controller.uid != owner.uid(),
    }
}

/// Why a survey lacks something.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Gap {
    /// The user may not list this resource.
    Forbidden(&'static str),
    /// The list of this resource failed, with this message.
    Failed(&'static str, String),
    /// It has more pods than are read.
    Truncated,
    /// The trees have more such workloads than are surveyed.
    Skipped,
}

impl Gap {
    fn clause(&self) -> String {
        match self {
            Self::Forbidden(resource) => format!("you may not list its {resource}"),
            Self::Failed(resource, error) => format!("its {resource} cannot be read: {error}"),
            Self::Truncated => format!("only the first {MAX_READ} of its pods were examined"),
            Self::Skipped => "it was not examined further, as too many workloads are unwell".to_owned(),
        }
    }
}

/// What was found below one version of an object.
#[derive(Debug, Default)]
pub(crate) struct Survey {
    /// That version.
    pub(crate) resource_version: String,
    /// The pods to show.
    pub(crate) pods: Vec<Arc<Value>>,
    /// How many more are not well.
    pub(crate) omitted: usize,
    /// When the last of all its pods was created.
    last_created: Option<Timestamp>,
    /// The warnings about the object and those pods, by UID and latest first.
    warnings: HashMap<String, Vec<Event>>,
    /// What could not be read of them, by UID.
    gaps: HashMap<String, Gap>,
}

impl Survey {
    /// A survey that has found nothing, for a reason.
    pub(crate) fn lacking(owner: &Value, gap: Gap) -> Self {
        Self { gaps: [(owner.uid().to_owned(), gap)].into(), ..Self::of(owner, Vec::new()) }
    }

    /// Chooses among the pods that an object's selector matches.
    pub(crate) fn of(owner: &Value, mut pods: Vec<Value>) -> Self {
        pods.retain(|pod| !is_foreign(pod, owner));
        let last_created = pods.iter().filter_map(created).max();
        let has_ended = |pod: &Value| matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed");
        // Pods that were evicted long ago stay beside their replacements. Only for a Job is a failed pod the news.
        if Subject::of(owner) != Some(Subject::Job) && !pods.iter().all(has_ended) {
            pods.retain(|pod| !has_ended(pod));
        }
        let mut unwell = Vec::from_iter(pods.into_iter().map(|pod| (State::of(&pod, None), pod)));
        unwell.retain(|(state, _)| state.is_unhealthy());
        // Every rollout has pods on their way out.
        if unwell.iter().any(|(_, pod)| !pod.is_deleting()) {
            unwell.retain(|(_, pod)| !pod.is_deleting());
        }
        // One pod of each reason comes before a second of any.
        unwell.sort_by_key(|(state, pod)| Reverse((state.health, created(pod))));
        let mut reasons = HashSet::new();
        let (firsts, others): (Vec<_>, Vec<_>) =
            unwell.into_iter().partition(|(state, _)| reasons.insert(state.reason.clone()));
        let omitted = (firsts.len() + others.len()).saturating_sub(MAX_SHOWN);
        let mut pods = Vec::from_iter(firsts.into_iter().chain(others).take(MAX_SHOWN).map(|(_, pod)| Arc::new(pod)));
        pods.sort_by(|a, b| a.name().cmp(b.name()));
        let resource_version = owner.resource_version().to_owned();
        Self { resource_version, pods, omitted, last_created, ..Self::default() }
    }

    /// The surveyed object and those of its pods whose events may say more than their status.
    fn in_need_of_events<'a>(&'a self, owner: &'a Value) -> impl Iterator<Item = &'a Value> {
        let is_needed = |subject: Subject| subject == Subject::Pod || subject.tells_of_refusals_in_events();
        let pods = self.pods.iter().map(|pod| &**pod).filter(|pod| State::of(pod, None).needs_events());
        Subject::of(owner).is_some_and(is_needed).then_some(owner).into_iter().chain(pods)
    }

    /// Adds what the events of the surveyed object, or of one of its pods, have turned out to be.
    pub(crate) fn add_events(&mut self, uid: String, events: Result<Vec<Event>, Gap>) {
        match events {
            Ok(events) => drop(self.warnings.insert(uid, events.into_iter().filter(|it| it.is_warning).collect())),
            Err(gap) => drop(self.gaps.entry(uid).or_insert(gap)),
        }
    }

    /// What could not be read of the surveyed object, or of one of its pods, and may be the cause of its state.
    pub(crate) fn gap_in(&self, object: &Value, state: &State) -> Option<&Gap> {
        let has_own_cause =
            state.pod_fault.is_some() && state.health > Health::Pending || state.reason == FAILED_CREATE;
        self.gaps.get(object.uid()).filter(|_| !has_own_cause)
    }

    /// The state of the surveyed object, or of one of its pods, with all that the survey adds to its status.
    pub(crate) fn refine(&self, object: &Value, own: State) -> State {
        let warnings = self.warnings.get(object.uid()).map_or(&[][..], Vec::as_slice);
        let better = match Subject::of(object) {
            Some(Subject::Pod) => pod::state_of(object, warnings),
            // A Job that has failed by its pods has had some, even if they have been deleted since.
            Some(Subject::Job) if own.health == Health::Stalled && object["status"]["failed"].as_i64() > Some(0) => {
                None
            }
            _ => self.refusal(warnings).map(|refusal| State::refused(own.health, &refusal.message)),
        };
        let mut state = match better {
            Some(State { health, reason, message, pod_fault, since, .. }) => {
                State { health, reason, message, pod_fault, since: since.or(own.since), ..own }
            }
            None => own,
        };
        if let Some(gap) = self.gap_in(object, &state) {
            let parts = [state.message, gap.clause()];
            state.message = Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("; ");
        }
        state
    }

    /// The latest refusal of a pod, unless one has been created since.
    fn refusal<'a>(&self, warnings: &'a [Event]) -> Option<&'a Event> {
        warnings.iter().find(|event| event.reason == FAILED_CREATE && event.last >= self.last_created)
    }
}

fn created(pod: &Value) -> Option<Timestamp> {
    pod.creation_timestamp().and_then(parse_time)
}

#[cfg(test)]
mod tests;
