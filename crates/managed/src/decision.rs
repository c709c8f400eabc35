//! What to do next, given what is known and what is permitted. Nothing here does I/O.

use crate::{Observation, Phase, Policy};

/// What is known of the object, and of this pass so far.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Facts {
    pub(crate) deleting: bool,
    /// It has our finalizer, so the thing may be ours.
    pub(crate) claimed: bool,
    /// It has other finalizers, which must go first.
    pub(crate) held: bool,
    /// A recent create may have made something that cannot be seen yet.
    pub(crate) create_in_doubt: bool,
    pub(crate) created: bool,
    pub(crate) updated: bool,
    pub(crate) deleted: bool,
}

/// The next step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Create,
    Update,
    Delete,
    /// Let the object go.
    Release,
    /// Change nothing more, and report.
    Rest(Standing),
}

/// Why nothing more is done in this pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    Paused,
    /// The thing is as the spec says.
    Matching,
    /// It differs, and may not be updated.
    Tolerated,
    /// It differs in a field that cannot be updated.
    Unchangeable,
    /// It is absent, and may not be created.
    Missing,
    AwaitingCreation,
    AwaitingChange,
    AwaitingOtherFinalizers,
    AwaitingDeletion,
}

/// The step that needs no look at the thing, if there is one. So an orphaning object goes even without credentials.
pub(crate) fn before_observing(policy: Policy, facts: Facts) -> Option<Action> {
    match facts {
        _ if policy.paused => Some(Action::Rest(Standing::Paused)),
        Facts { deleting: false, .. } => None,
        _ if !policy.delete || !facts.claimed => Some(Action::Release),
        _ => facts.held.then_some(Action::Rest(Standing::AwaitingOtherFinalizers)),
    }
}

/// The next step. `found` is `None` for a thing that is absent.
pub(crate) fn decide(policy: Policy, facts: Facts, found: Option<&Observation>) -> Action {
    before_observing(policy, facts).unwrap_or_else(|| match found {
        // Only a pass's first step has its intent saved, and a thing that was just updated is more likely hidden than gone.
        None if facts.created || facts.updated => Action::Rest(Standing::AwaitingCreation),
        None if facts.create_in_doubt && !facts.deleted => Action::Rest(Standing::AwaitingCreation),
        None if facts.deleting => Action::Release,
        None if policy.create => Action::Create,
        None => Action::Rest(Standing::Missing),
        Some(found) if facts.deleting => match found.phase {
            Phase::Steady if !facts.deleted => Action::Delete,
            _ => Action::Rest(Standing::AwaitingDeletion),
        },
        Some(found) => converge(policy, facts, found),
    })
}

fn converge(policy: Policy, facts: Facts, found: &Observation) -> Action {
    let differences = &found.differences;
    Action::Rest(match found.phase {
        Phase::Changing(_) | Phase::Deleting => Standing::AwaitingChange,
        Phase::Steady if differences.is_empty() => Standing::Matching,
        Phase::Steady if !policy.update => Standing::Tolerated,
        // The spec may well describe some other thing, so none of it is applied to this one.
        Phase::Steady if differences.iter().any(|difference| difference.create_only) => Standing::Unchangeable,
        Phase::Steady if facts.updated => Standing::AwaitingChange,
        Phase::Steady => return Action::Update,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::Difference;

    fn differing(difference: Difference) -> Observation {
        Observation { differences: vec![difference], ..Observation::default() }
    }

    #[test]
    fn the_ordinary_life_of_a_thing() {
        let live = Facts { claimed: true, ..Facts::default() };
        let (leaving, good) = (Facts { deleting: true, ..live }, Observation::default());
        let (drifted, moved) = (differing(Difference::at("size")), differing(Difference::create_only("zone")));
        let cases = [
            (Policy::FULL, live, None, Action::Create),
            (Policy::FULL, live, Some(&good), Action::Rest(Standing::Matching)),
            (Policy::FULL, live, Some(&drifted), Action::Update),
            (Policy::FULL, live, Some(&moved), Action::Rest(Standing::Unchangeable)),
            (Policy::FULL, Facts { updated: true, ..live }, Some(&drifted), Action::Rest(Standing::AwaitingChange)),
            (Policy::FULL, Facts { updated: true, ..live }, None, Action::Rest(Standing::AwaitingCreation)),
            (Policy::FULL, leaving, Some(&good), Action::Delete),
            (Policy::FULL, Facts { held: true, ..leaving }, None, Action::Rest(Standing::AwaitingOtherFinalizers)),
            (Policy::FULL, leaving, None, Action::Release),
            (Policy::OBSERVE, live, None, Action::Rest(Standing::Missing)),
            (Policy::OBSERVE, live, Some(&drifted), Action::Rest(Standing::Tolerated)),
            (Policy::OBSERVE, leaving, Some(&good), Action::Release),
        ];
        for (policy, facts, found, expected) in cases {
            assert_eq!(decide(policy, facts, found), expected, "{policy:?} {facts:?} {found:?}");
        }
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
        any::<[bool; 4]>().prop_map(|[deleting, claimed, held, create_in_doubt]| Facts {
            deleting,
            claimed,
            held,
            create_in_doubt,
            ..Facts::default()
        })
    }

    fn any_sight() -> impl Strategy<Value = Option<Observation>> {
        let difference = any::<bool>().prop_map(|create_only| Difference { field: "a".into(), create_only });
        let phases = vec![Phase::Steady, Phase::Steady, Phase::Changing("busy".into()), Phase::Deleting];
        let parts = (prop::collection::vec(difference, 0..3), prop::sample::select(phases));
        prop::option::of(parts.prop_map(|(differences, phase)| Observation { differences, phase, ..<_>::default() }))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), cases: 4096, ..ProptestConfig::default() })]

        #[test]
        fn whatever_is_seen_a_pass_ends_and_does_only_what_is_safe(
            policy in any_policy(),
            mut facts in any_start(),
            sights in prop::collection::vec(any_sight(), 3),
        ) {
            for found in &sights {
                let action = decide(policy, facts, found.as_ref());
                prop_assert_eq!(policy.paused, action == Action::Rest(Standing::Paused));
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
                        prop_assert!(policy.delete && steady && facts.deleting && facts.claimed && !facts.held);
                        prop_assert!(!std::mem::replace(&mut facts.deleted, true));
                    }
                    Action::Release => {
                        let gone = found.is_none() && (facts.deleted || !facts.create_in_doubt);
                        prop_assert!(facts.deleting && (gone || !policy.delete || !facts.claimed));
                        return Ok(());
                    }
                    Action::Rest(_) => return Ok(()),
                }
            }
            prop_assert!(false, "three looks did not end the pass");
        }
    }
}
