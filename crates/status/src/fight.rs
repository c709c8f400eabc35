//! Tells another writer's fight for a field from an edit by hand, and paces the repairs.
//!
//! A forced apply leaves no trace of the loser, so only the applier's memory can tell that a field keeps coming back.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

/// A field that has had to be put back this often is fought over.
const REPAIRS_IN_A_FIGHT: u32 = 3;
/// A repair counts together with the last one if it follows within this time. No fight outlasts such a pause.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// A fight is over once the rival has been silent for this many times its slowest answer, and for this long at least.
const MISSED_ANSWERS: u32 = 3;
const SHORTEST_PAUSE: Duration = Duration::from_secs(10);
/// The delay between repairs doubles up to this.
const LONGEST_DELAY: Duration = Duration::from_secs(16);
/// How many fields of one object, and rivals for one field, are remembered.
const MAX_REMEMBERED: usize = 32;
/// How many of them a message names.
const MAX_NAMED: usize = 3;

/// A field that is no longer as it was applied.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Drift {
    /// Its path.
    pub field: String,
    /// The field managers that own it now. One that was removed has none.
    pub rivals: Vec<String>,
}

/// A fight over some fields of one object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fight {
    /// The fields and the rivals, for people. It has no values, which may be secret.
    pub cause: String,
    /// What to do about the object as it was last compared.
    pub repair: Repair,
    /// When that changes, or the fight ends, even if nobody writes.
    pub changes_in: Option<Duration>,
}

/// Whether to put a contested field back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Repair {
    /// It is as it should be, or the manifest has changed.
    NotNeeded,
    /// Now.
    Due,
    /// Not yet: the rival would only answer again.
    Postponed,
}

/// What has lately been put back on one object.
#[derive(Debug, Default)]
pub struct DriftHistory {
    fields: BTreeMap<String, FieldHistory>,
    /// What the last comparison found, until it is repaired.
    unrepaired: Vec<Drift>,
    repaired_at: Option<Instant>,
    /// The longest time from a repair to the next drift.
    slowest_answer: Option<Duration>,
}

#[derive(Debug, Default)]
struct FieldHistory {
    repairs: u32,
    rivals: BTreeSet<String>,
}

impl DriftHistory {
    /// Notes what a comparison has found, which may be nothing.
    pub fn compared(&mut self, drift: Vec<Drift>, now: Instant) {
        if self.unrepaired.is_empty() && !drift.is_empty() {
            self.slowest_answer = self.slowest_answer.max(self.since_repair(now));
        }
        self.unrepaired = drift;
    }

    /// Notes an apply, which has put back whatever had drifted.
    pub fn applied(&mut self, now: Instant) {
        if self.unrepaired.is_empty() {
            return;
        }
        if self.since_repair(now).is_some_and(|pause| pause > LONGEST_PAUSE) {
            self.fields.clear();
            self.slowest_answer = None;
        }
        self.repaired_at = Some(now);
        for Drift { field, rivals } in std::mem::take(&mut self.unrepaired) {
            if self.fields.len() < MAX_REMEMBERED || self.fields.contains_key(&field) {
                let history = self.fields.entry(field).or_default();
                history.repairs = history.repairs.saturating_add(1);
                history.rivals.extend(rivals.into_iter().take(MAX_REMEMBERED - history.rivals.len()));
            }
        }
    }

    /// Whether nothing in it matters any more.
    pub fn is_over(&self, now: Instant) -> bool {
        self.unrepaired.is_empty() && self.since_repair(now).is_none_or(|pause| pause >= self.pause_that_ends_it())
    }

    /// The fight, if there is one.
    pub fn fight(&self, now: Instant) -> Option<Fight> {
        let repairs = self.contested().map(|(_, history)| history.repairs).max().filter(|_| !self.is_over(now))?;
        let pause = self.since_repair(now)?;
        let delay = Duration::from_secs(2u64.saturating_pow(repairs - REPAIRS_IN_A_FIGHT + 1)).min(LONGEST_DELAY);
        let (repair, changes_in) = if self.unrepaired.is_empty() {
            (Repair::NotNeeded, self.pause_that_ends_it().checked_sub(pause))
        } else if pause < delay {
            (Repair::Postponed, delay.checked_sub(pause))
        } else {
            (Repair::Due, None)
        };
        Some(Fight { cause: self.cause(), repair, changes_in })
    }

    fn contested(&self) -> impl Iterator<Item = (&String, &FieldHistory)> {
        self.fields.iter().filter(|(_, history)| history.repairs >= REPAIRS_IN_A_FIGHT)
    }

    fn since_repair(&self, now: Instant) -> Option<Duration> {
        Some(now.saturating_duration_since(self.repaired_at?))
    }

    fn pause_that_ends_it(&self) -> Duration {
        match self.slowest_answer.filter(|_| self.contested().next().is_some()) {
            Some(answer) => answer.saturating_mul(MISSED_ANSWERS).clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
            None => LONGEST_PAUSE,
        }
    }

    fn cause(&self) -> String {
        let fields = named(self.contested().map(|(field, _)| field.clone()).collect());
        let rivals: BTreeSet<&String> = self.contested().flat_map(|(_, history)| &history.rivals).collect();
        let quoted = named(rivals.iter().map(|rival| format!("{rival:?}")).collect());
        let who = match rivals.len() {
            0 => "another writer keeps removing or changing".to_owned(),
            1 => format!("the field manager {quoted} keeps changing"),
            _ => format!("the field managers {quoted} keep changing"),
        };
        format!("{who} {fields}. Stop that, or leave the field out of the manifest")
    }
}

/// The rest are not counted, since each new count would cost a status write.
fn named(mut names: Vec<String>) -> String {
    let rest = if names.len() > MAX_NAMED { " and more" } else { "" };
    names.truncate(MAX_NAMED);
    names.join(", ") + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Scene {
        history: DriftHistory,
        start: Instant,
    }

    impl Scene {
        /// `hpa` changes a field at each of these seconds, and it is put back at once.
        fn after(repairs: &[(u64, &str)]) -> Self {
            let mut scene = Self { history: DriftHistory::default(), start: Instant::now() };
            for (second, field) in repairs {
                scene.drifts(*second, field);
                scene.history.applied(scene.at(*second));
            }
            scene
        }

        fn at(&self, second: u64) -> Instant {
            self.start + Duration::from_secs(second)
        }

        fn drifts(&mut self, second: u64, field: &str) {
            self.history.compared(vec![Drift { field: field.into(), rivals: vec!["hpa".into()] }], self.at(second));
        }

        fn fight(&self, second: u64) -> Option<Fight> {
            self.history.fight(self.at(second))
        }
    }

    #[test]
    fn only_one_field_that_keeps_coming_back_is_a_fight() {
        assert_eq!(Scene::after(&[(0, "a"), (1, "a")]).fight(1), None);
        assert_eq!(Scene::after(&[(0, "a"), (1, "b"), (2, "c")]).fight(2), None);
        assert_eq!(Scene::after(&[(0, "a"), (100, "a"), (200, "a")]).fight(200), None);
        let fight = Scene::after(&[(0, "a"), (1, "b"), (2, "a"), (3, "a")]).fight(3).unwrap();
        assert!(fight.cause.starts_with(r#"the field manager "hpa" keeps changing a. "#), "{}", fight.cause);
    }

    #[test]
    fn a_fight_ends_after_a_pause_that_fits_the_rivals_pace() {
        let fast = Scene::after(&[(0, "a"), (0, "a"), (0, "a")]);
        assert_eq!(fast.fight(4).unwrap().changes_in, Some(Duration::from_secs(6)));
        assert_eq!(fast.fight(10), None);
        let slow = Scene::after(&[(0, "a"), (15, "a"), (30, "a")]);
        assert_eq!([74, 75].map(|second| slow.fight(second).is_some()), [true, false]);
    }

    #[test]
    fn one_answer_that_comes_early_by_chance_does_not_end_a_slow_fight() {
        assert!(Scene::after(&[(0, "a"), (15, "a"), (16, "a")]).fight(30).is_some());
    }

    #[test]
    fn repairs_slow_down_and_never_stop_while_the_message_stays() {
        let mut scene = Scene::after(&[(0, "a"), (0, "a"), (0, "a")]);
        let cause = scene.fight(0).unwrap().cause;
        let mut repaired = Vec::new();
        for second in 0..70 {
            scene.drifts(second, "a");
            let fight = scene.fight(second).unwrap();
            assert_eq!(fight.cause, cause);
            if fight.repair == Repair::Due {
                scene.history.applied(scene.at(second));
                scene.drifts(second, "a");
                repaired.push(second);
            }
        }
        assert_eq!(repaired, [2, 6, 14, 30, 46, 62]);
    }
}
