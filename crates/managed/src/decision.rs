//! What to do next, given what is known and what is permitted. Nothing here does I/O.

use jiff::Timestamp;
use plumb_api::names::finalizer;
use plumb_object::Metadata;

use crate::{Conventions, Creation, Observation, Phase, Policy, create_attempt};

/// What is known of the object, and of this reconcile so far.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Facts {
    /// The object is being deleted.
    pub(crate) deleting: bool,
    /// The object has our finalizer, so the resource may be ours.
    pub(crate) has_finalizer: bool,
    /// The object has other finalizers that must go before the resource is deleted.
    pub(crate) awaits_other_finalizers: bool,
    /// A recent create may have made something that cannot be seen yet.
    pub(crate) create_in_doubt: bool,
    /// This reconcile has tried to create the resource.
    pub(crate) created: bool,
    /// This reconcile has tried to update the resource.
    pub(crate) updated: bool,
    /// This reconcile has tried to delete the resource.
    pub(crate) deleted: bool,
}

impl Facts {
    /// The facts at the start of a reconcile.
    pub(crate) fn new(metadata: &Metadata, deleting: bool, conventions: &Conventions, now: Timestamp) -> Self {
        // A composite's order holds for every kind, even when foreground deletion marks all its children at once.
        let goes_first = |other: &String| {
            other == finalizer::DEPENDED_ON || (conventions.deletes_last && *other != conventions.finalizer)
        };
        Self {
            deleting,
            has_finalizer: metadata.finalizers.contains(&conventions.finalizer),
            awaits_other_finalizers: metadata.finalizers.iter().any(goes_first),
            create_in_doubt: match conventions.creation {
                Creation::Repeatable => false,
                Creation::FoundWithin(lag) => create_attempt::is_in_doubt(&metadata.annotations, lag, now),
            },
            ..Self::default()
        }
    }
}

/// The next step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Create,
    Update,
    Delete,
    /// Remove the finalizer, so that the object can go.
    Release,
    /// Change nothing more, and report.
    Stop(State),
}

/// Why nothing more is done in this reconcile.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Paused,
    /// The resource is as the spec says.
    InSync,
    /// The resource differs from the spec, and the policy does not allow an update.
    UpdateNotAllowed,
    /// The resource differs from the spec in a field that cannot be updated.
    CreateOnlyFieldDiffers,
    /// The resource is absent, and the policy does not allow creating it.
    Missing,
    AwaitingCreation,
    AwaitingChange,
    AwaitingOtherFinalizers,
    AwaitingDeletion,
}

impl State {
    /// Whether the resource exists, and is as close to the spec as the policy lets it come.
    pub(crate) fn is_converged(self) -> bool {
        matches!(self, Self::InSync | Self::UpdateNotAllowed)
    }
}

/// The step that needs no observation, if there is one. So an object that orphans its resource can be deleted even
/// without credentials.
pub(crate) fn before_observing(policy: Policy, facts: Facts) -> Option<Action> {
    if policy.paused {
        Some(Action::Stop(State::Paused))
    } else if !facts.deleting {
        None
    } else if !policy.deletes_with_object() || !facts.has_finalizer {
        Some(Action::Release)
    } else if facts.awaits_other_finalizers {
        Some(Action::Stop(State::AwaitingOtherFinalizers))
    } else {
        None
    }
}

/// The next step. `found` is `None` for a resource that is absent.
pub(crate) fn decide(policy: Policy, facts: Facts, found: Option<&Observation>) -> Action {
    if let Some(action) = before_observing(policy, facts) {
        return action;
    }
    match found {
        // Only a reconcile's first step has its intent saved, and a resource that was just updated is more likely
        // missing from a stale read than gone.
        None if facts.created || facts.updated => Action::Stop(State::AwaitingCreation),
        None if facts.create_in_doubt && !facts.deleted => Action::Stop(State::AwaitingCreation),
        None if facts.deleting => Action::Release,
        None if policy.create => Action::Create,
        None => Action::Stop(State::Missing),
        Some(found) if facts.deleting => match found.phase {
            Phase::Steady if !facts.deleted => Action::Delete,
            _ => Action::Stop(State::AwaitingDeletion),
        },
        Some(found) => converge(policy, facts, found),
    }
}

/// The next step for a resource that exists, and whose object is not being deleted.
fn converge(policy: Policy, facts: Facts, found: &Observation) -> Action {
    let differences = &found.differences;
    match found.phase {
        Phase::Changing(_) | Phase::Deleting => Action::Stop(State::AwaitingChange),
        Phase::Steady if differences.is_empty() => Action::Stop(State::InSync),
        Phase::Steady if !policy.update => Action::Stop(State::UpdateNotAllowed),
        // The spec may well describe some other resource, so none of it is applied to this one.
        Phase::Steady if differences.iter().any(|difference| difference.create_only) => {
            Action::Stop(State::CreateOnlyFieldDiffers)
        }
        Phase::Steady if facts.updated => Action::Stop(State::AwaitingChange),
        Phase::Steady => Action::Update,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::{Difference, FINALIZER};

    fn differing(difference: Difference) -> Observation {
        Observation { differences: vec![difference], ..Observation::default() }
    }

    #[test]
    fn the_ordinary_life_of_a_resource() {
        let live = Facts { has_finalizer: true, ..Facts::default() };
        let (deleting, good) = (Facts { deleting: true, ..live }, Observation::default());
        let (drifted, moved) = (differing(Difference::at("size")), differing(Difference::create_only("zone")));
        let cases = [
            (Policy::FULL, live, None, Action::Create),
            (Policy::FULL, live, Some(&good), Action::Stop(State::InSync)),
            (Policy::FULL, live, Some(&drifted), Action::Update),
            (Policy::FULL, live, Some(&moved), Action::Stop(State::CreateOnlyFieldDiffers)),
            (Policy::FULL, Facts { updated: true, ..live }, Some(&drifted), Action::Stop(State::AwaitingChange)),
            (Policy::FULL, Facts { updated: true, ..live }, None, Action::Stop(State::AwaitingCreation)),
            (Policy::FULL, deleting, Some(&good), Action::Delete),
            (
                Policy::FULL,
                Facts { awaits_other_finalizers: true, ..deleting },
                None,
                Action::Stop(State::AwaitingOtherFinalizers),
            ),
            (Policy::FULL, deleting, None, Action::Release),
            (Policy::OBSERVE, live, None, Action::Stop(State::Missing)),
            (Policy::OBSERVE, live, Some(&drifted), Action::Stop(State::UpdateNotAllowed)),
            (Policy::OBSERVE, deleting, Some(&good), Action::Release),
        ];
        for (policy, facts, found, expected) in cases {
            assert_eq!(decide(policy, facts, found), expected, "{policy:?} {facts:?} {found:?}");
        }
    }

    #[test]
    fn a_dependents_finalizer_always_goes_first_and_any_other_only_by_convention() {
        let facts = |finalizers: &[&str], deletes_last| {
            let finalizers = finalizers.iter().map(|name| (*name).to_owned()).collect();
            let conventions = Conventions { deletes_last, ..Conventions::crossplane() };
            let facts =
                Facts::new(&Metadata { finalizers, ..Metadata::default() }, true, &conventions, Timestamp::UNIX_EPOCH);
            (facts.has_finalizer, facts.awaits_other_finalizers)
        };
        assert_eq!(facts(&[], true), (false, false));
        assert_eq!(facts(&[FINALIZER], true), (true, false));
        assert_eq!(facts(&[FINALIZER, "example.org/other"], true), (true, true));
        assert_eq!(facts(&[FINALIZER, "example.org/other"], false), (true, false));
        assert_eq!(facts(&[FINALIZER, finalizer::DEPENDED_ON], false), (true, true));
    }

    #[test]
    fn a_repeatable_create_is_never_in_doubt() {
        let now = Timestamp::UNIX_EPOCH;
        let annotations = create_attempt::pending(now).into_iter().filter_map(|(key, time)| Some((key, time?)));
        let metadata = Metadata { annotations: annotations.collect(), ..Metadata::default() };
        let repeatable = Conventions { creation: Creation::Repeatable, ..Conventions::crossplane() };
        assert!(Facts::new(&metadata, false, &Conventions::crossplane(), now).create_in_doubt);
        assert!(!Facts::new(&metadata, false, &repeatable, now).create_in_doubt);
    }

    fn any_policy() -> impl Strategy<Value = Policy> {
        (any::<[bool; 4]>(), prop::bool::weighted(0.1)).prop_map(
            |([create, update, delete, late_initialize], paused)| Policy {
                create,
                update,
                delete,
                late_initialize,
                paused,
            },
        )
    }

    fn any_start() -> impl Strategy<Value = Facts> {
        any::<[bool; 4]>().prop_map(|[deleting, has_finalizer, awaits_other_finalizers, create_in_doubt]| Facts {
            deleting,
            has_finalizer,
            awaits_other_finalizers,
            create_in_doubt,
            ..Facts::default()
        })
    }

    fn any_observation() -> impl Strategy<Value = Option<Observation>> {
        let difference = any::<bool>().prop_map(|create_only| Difference { field: "a".into(), create_only });
        let phases = vec![Phase::Steady, Phase::Steady, Phase::Changing("busy".into()), Phase::Deleting];
        let parts = (prop::collection::vec(difference, 0..3), prop::sample::select(phases));
        prop::option::of(parts.prop_map(|(differences, phase)| Observation { differences, phase, ..<_>::default() }))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), cases: 4096, ..ProptestConfig::default() })]

        #[test]
        fn whatever_is_seen_a_reconcile_ends_and_does_only_what_is_safe(
            policy in any_policy(),
            mut facts in any_start(),
            observations in prop::collection::vec(any_observation(), 3),
        ) {
            for found in &observations {
                let action = decide(policy, facts, found.as_ref());
                prop_assert_eq!(policy.paused, action == Action::Stop(State::Paused));
                let steady = found.as_ref().is_some_and(|found| found.phase == Phase::Steady);
                match action {
                    Action::Create => {
                        prop_assert!(policy.create && found.is_none() && !facts.deleting && !facts.create_in_doubt);
                        prop_assert!(!facts.updated && !std::mem::replace(&mut facts.created, true));
                    }
                    Action::Update => {
                        prop_assert!(policy.update && steady && !facts.deleting);
                        prop_assert!(!std::mem::replace(&mut facts.updated, true));
                    }
                    Action::Delete => {
                        prop_assert!(policy.delete && steady && facts.deleting && facts.has_finalizer && !facts.awaits_other_finalizers);
                        prop_assert!(!std::mem::replace(&mut facts.deleted, true));
                    }
                    Action::Release => {
                        let gone = found.is_none() && (facts.deleted || !facts.create_in_doubt);
                        prop_assert!(facts.deleting && (gone || !policy.delete || !facts.has_finalizer));
                        return Ok(());
                    }
                    Action::Stop(_) => return Ok(()),
                }
            }
            prop_assert!(false, "three observations did not end the reconcile");
        }
    }
}
