//! What must hold of each version of each object, given all that the server had stored before it.

use serde_json::Value;

use super::{Violation, contains_secret, of_rule};
use crate::Object;
use crate::checker::{Traits, check_version};
use crate::faults::constants::THEIRS;
use crate::faults::kinds::{Kind, StatusWriter};
use crate::faults::trace::{Trace, Version};
use crate::faults::tree::{is_orphan, parent_role, parts, serves, wanted};
use crate::object::items;

type Rule = fn(&Context<'_>) -> Option<String>;

const RULES: &[(u8, Rule)] = &[
    (1, states_what_it_evaluated),
    (3, is_ready_after_its_children),
    (4, keeps_others_fields),
    (6, is_the_only_one),
    (7, is_created_after_its_reference),
    (7, is_created_after_its_dependency),
    (7, goes_after_what_it_holds),
    (8, is_deleted_for_a_reason),
    (11, keeps_secrets),
];

pub(super) fn check(trace: &Trace) -> impl Iterator<Item = Violation> {
    trace.versions.iter().enumerate().flat_map(move |(index, now)| {
        let context = Context { trace, past: &trace.versions[..index], now };
        let own = RULES.iter().filter_map(|(invariant, rule)| Some(Violation::new(*invariant, rule(&context)?)));
        let place =
            |it: Violation| Violation { what: format!("{} at revision {}: {}", now.role, now.revision, it.what), ..it };
        context.contract().into_iter().map(of_rule).chain(own).map(place).collect::<Vec<_>>()
    })
}

struct Context<'a> {
    trace: &'a Trace,
    past: &'a [Version],
    now: &'a Version,
}

impl<'a> Context<'a> {
    fn contract(&self) -> Vec<&'static str> {
        let status_writer = Kind::of(&self.now.object).status_writer;
        if self.now.is_last || status_writer == StatusWriter::Other {
            return Vec::new();
        }
        let traits = Traits { is_composite: status_writer == StatusWriter::Composer, tracks_generation: true };
        check_version(self.before(), &self.now.object, traits)
    }

    /// The version of the object that came before the one being judged.
    fn before(&self) -> Option<&'a Value> {
        self.past.iter().map(|version| &*version.object).rfind(|object| object.uid() == self.now.object.uid())
    }

    fn history(&self, role: &str) -> impl DoubleEndedIterator<Item = &'a Version> {
        self.past.iter().filter(move |version| version.role == role)
    }

    fn parent_history(&self) -> Option<impl DoubleEndedIterator<Item = &'a Version>> {
        Some(self.history(parent_role(&self.now.role)?))
    }

    /// The objects that exist beside the one being judged.
    fn others(&self) -> impl Iterator<Item = &'a Version> {
        let is_latest = |index: usize, uid: &str| self.past[index + 1..].iter().all(|later| later.object.uid() != uid);
        let latest = self.past.iter().enumerate().filter(move |(index, it)| is_latest(*index, it.object.uid()));
        latest.map(|(_, it)| it).filter(|it| !it.is_last && it.object.uid() != self.now.object.uid())
    }
}

/// The function copies the size to the status, which so shows the spec that it was given.
fn states_what_it_evaluated(context: &Context<'_>) -> Option<String> {
    let object = &*context.now.object;
    let is_composed = ["App", "XStore"].iter().any(|kind| object["kind"] == *kind) && !object.is_deleting();
    let (asked, shown) = (&object["spec"]["size"], &object["status"]["size"]);
    (is_composed && object.holds("Synced") && asked != shown)
        .then(|| format!("it is Synced for the size {asked}, with a verdict on the size {shown}"))
}

fn is_ready_after_its_children(context: &Context<'_>) -> Option<String> {
    let parent = Some(&*context.now.object).filter(|parent| parent.holds("Ready"))?;
    let behind = wanted(parent).into_iter().find(|role| !context.history(role).any(|it| serves(&it.object, parent)))?;
    Some(format!("it is Ready before {behind} has caught up"))
}

fn keeps_others_fields(context: &Context<'_>) -> Option<String> {
    let has_theirs = |object: &Value| object["metadata"]["labels"][THEIRS].is_string();
    (has_theirs(context.before()?) && !has_theirs(&context.now.object)).then(|| "another's label has gone".to_owned())
}

fn is_the_only_one(context: &Context<'_>) -> Option<String> {
    let is_new = context.before().is_none() && !context.now.role.is_empty();
    let twin = is_new.then(|| context.others().find(|other| other.role == context.now.role))??;
    Some(format!("{} is created while {} exists", context.now.object.name(), twin.object.name()))
}

fn is_created_after_its_reference(context: &Context<'_>) -> Option<String> {
    let mut parents = context.parent_history().filter(|_| context.before().is_none())?;
    // A package's objects are found by their owner references.
    let is_prepared = |parent: &Value| {
        parent["kind"] == "Configuration"
            || !items(&parent["metadata"]["finalizers"]).is_empty()
                && parent["spec"].to_string().contains(&format!("\"{}\"", context.now.object.name()))
    };
    (!parents.any(|it| is_prepared(&it.object))).then(|| "its parent has saved no finalizer and reference".to_owned())
}

fn is_created_after_its_dependency(context: &Context<'_>) -> Option<String> {
    let key = context.now.object["metadata"]["annotations"]["plumbline.dev/depends-on"].as_str()?;
    let dependency = format!("{}/{key}", parent_role(&context.now.role)?);
    let was_ready = context.history(&dependency).any(|version| version.object.holds("Ready"));
    (!was_ready).then(|| format!("it exists before {dependency} is ready"))
}

/// An Object outlasts its target, a claim its composite, a composite with an order its children, and those each other.
fn goes_after_what_it_holds(context: &Context<'_>) -> Option<String> {
    let Version { object, role, .. } = Some(context.now).filter(|now| now.is_last)?;
    let outlasts_children = ["Object", "Store"].iter().any(|kind| object["kind"] == *kind)
        || parts(object).any(|(_, part)| part["depends-on"].is_string());
    let is_child = |other: &Version| outlasts_children && parent_role(&other.role) == Some(role);
    let is_dependent = |other: &Version| {
        let key = other.object["metadata"]["annotations"]["plumbline.dev/depends-on"].as_str();
        key.is_some_and(|key| role.ends_with(&format!("/{key}"))) && is_deleted_by_engine(context)
    };
    let held = context.others().find(|other| !is_orphan(&other.object) && (is_child(other) || is_dependent(other)))?;
    Some(format!("it has gone before {}", held.role))
}

fn is_deleted_for_a_reason(context: &Context<'_>) -> Option<String> {
    let Version { object, role, is_last, .. } = context.now;
    let parent = context.parent_history().filter(|_| *is_last && is_deleted_by_engine(context))?.next_back()?;
    let is_wanted = !parent.is_last && !parent.object.is_deleting() && wanted(&parent.object).contains(role);
    (is_wanted || is_orphan(object)).then(|| "the engine has deleted it, though it is still wanted".to_owned())
}

fn is_deleted_by_engine(context: &Context<'_>) -> bool {
    let mut writes = context.trace.writes.iter();
    writes.any(|write| write.succeeded() && write.body["preconditions"]["uid"] == context.now.object.uid())
}

fn keeps_secrets(context: &Context<'_>) -> Option<String> {
    let conditions = context.now.object["status"]["conditions"].to_string();
    contains_secret(&conditions).then(|| "a condition holds a Secret's value".to_owned())
}
