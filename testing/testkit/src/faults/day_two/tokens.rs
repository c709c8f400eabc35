//! The invariants of day-two schedules, checked on every stored version. No I/O.

use std::collections::HashMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::Object;
use crate::faults::constants::SECRET_VALUE;
use crate::faults::invariants::{Violation, contains_secret};
use crate::faults::kinds::revision;
use crate::faults::trace::Version;
use crate::faults::tree::role;
use crate::object::text;

/// The invariant that a token vanishes or changes only when the script has asked for that.
pub(super) const TOKENS_STAY: u8 = 18;

/// An object that must stay, with its token.
#[derive(Clone, Debug)]
pub(super) struct Holder {
    pub(super) role: String,
    uid: String,
    /// Empty for an object that holds nothing itself, but whose deletion would take what does.
    token: String,
    since: u64,
    /// The server's revision when the script asked for its end.
    pub(super) released_at: Option<u64>,
}

impl Holder {
    /// Guards an object from this stored version on.
    pub(super) fn of(object: &Value) -> Self {
        Self {
            role: role(object),
            uid: object.uid().to_owned(),
            token: token_of(object).to_owned(),
            since: revision(object),
            released_at: None,
        }
    }

    fn check(&self, version: &Version) -> Option<String> {
        let is_guarded = version.object.uid() == self.uid
            && version.no_later_than >= self.since
            && self.released_at.is_none_or(|released_at| version.no_later_than <= released_at);
        if !is_guarded {
            return None;
        }
        let what = if version.is_last || version.object.is_deleting() {
            "is deleted"
        } else if token_of(&version.object).is_empty() && !self.token.is_empty() {
            "has lost its token"
        } else if token_of(&version.object) != self.token {
            "has another token"
        } else {
            return None;
        };
        let (role, revision) = (&self.role, version.no_later_than);
        Some(format!("{role} {what} at revision {revision}, and the script has not asked for that"))
    }
}

pub(super) fn new_token() -> String {
    format!("token-{:016x}", fastrand::u64(..))
}

/// A token as a Secret's `data` has it. It is one that the check for leaks knows.
pub(super) fn new_secret_token() -> String {
    BASE64_STANDARD.encode(format!("{SECRET_VALUE}{}", new_token()))
}

/// An object's token, which is empty if it has none.
pub(super) fn token_of(object: &Value) -> &str {
    match text(&object["kind"]) {
        "Secret" | "ConfigMap" => text(&object["data"]["token"]),
        "Widget" => text(&object["spec"]["token"]),
        _ => text(&object["spec"]["text"]),
    }
}

/// The patch by which an application would store data in an object that has none yet, if its kind holds any.
pub(super) fn patch_with_token(object: &Value) -> Option<Value> {
    match text(&object["kind"]) {
        _ if !token_of(object).is_empty() => None,
        "Secret" => Some(json!({"data": {"token": new_secret_token()}})),
        "ConfigMap" => Some(json!({"data": {"token": new_token()}})),
        "Widget" => Some(json!({"spec": {"token": new_token()}})),
        _ => None,
    }
}

/// The first violation of each invariant. `versions` are in the order of the server's writes.
pub(super) fn check(versions: &[Version], holders: &[Holder]) -> Vec<Violation> {
    let lost = versions.iter().find_map(|version| holders.iter().find_map(|holder| holder.check(version)));
    let lost = lost.map(|what| Violation::new(TOKENS_STAY, what));
    let twice = made_twice(versions).map(|what| Violation::new(6, what));
    lost.into_iter().chain(twice).collect()
}

fn made_twice(versions: &[Version]) -> Option<String> {
    let mut existing: HashMap<&str, &Value> = HashMap::new();
    for version in versions.iter().filter(|version| !version.role.is_empty()) {
        let other = existing.insert(&version.role, &version.object).filter(|it| it.uid() != version.object.uid());
        if let Some(other) = other {
            let (role, old, new) = (&version.role, other.name(), version.object.name());
            return Some(format!("{role} exists twice at revision {}, as {old} and {new}", version.revision));
        }
        if version.is_last {
            existing.remove(version.role.as_str());
        }
    }
    None
}

/// Whether any status has shown a Secret's token.
pub(super) fn check_leaks(versions: &[Version]) -> Option<Violation> {
    let leaking = versions.iter().find(|version| contains_secret(&version.object["status"].to_string()))?;
    Some(Violation::new(11, format!("the status of {} holds a Secret's value", leaking.role)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::faults::trace::Trace;
    use crate::faults::tree::ROLE;
    use crate::faults::watch_state::WatchState;
    use crate::manifests::{With, widget};

    fn disk(uid: &str, revision: u64, token: Option<&str>) -> Value {
        let metadata = json!({
            "name": uid, "uid": uid, "resourceVersion": revision.to_string(), "annotations": {ROLE: "root/disk"},
        });
        widget(1).with(json!({"metadata": metadata, "spec": {"token": token}}))
    }

    fn stored(object: Value) -> Version {
        Version::new(revision(&object), object.into(), false)
    }

    fn deleted(object: Value) -> Version {
        Version::new(revision(&object), object.into(), true)
    }

    /// The violations of a disk that is created, gets its token at revision 2, and then has the `later` versions.
    fn violations(later: Vec<Version>, released_at: Option<u64>) -> Vec<String> {
        let holder = Holder { released_at, ..Holder::of(&disk("a", 2, Some("data"))) };
        let mut versions = vec![stored(disk("a", 1, None)), stored(disk("a", 2, Some("data")))];
        versions.extend(later);
        check(&versions, &[holder]).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_token_that_stays_breaks_nothing() {
        assert_eq!(violations(vec![stored(disk("a", 3, Some("data")))], None), [""; 0]);
    }

    #[test]
    fn a_token_that_changes_or_vanishes_is_caught_even_if_it_comes_back() {
        let marked = disk("a", 3, Some("data")).with(json!({"metadata": {"deletionTimestamp": "now"}}));
        for (version, words) in [
            (stored(disk("a", 3, Some("other"))), "has another token"),
            (stored(disk("a", 3, None)), "has lost its token"),
            (stored(marked), "is deleted"),
            (deleted(disk("a", 3, Some("data"))), "is deleted"),
        ] {
            let found = violations(vec![version, stored(disk("a", 4, Some("data")))], None);
            assert!(found[0].starts_with(&format!("invariant 18: root/disk {words} at revision 3")), "{found:?}");
        }
    }

    #[test]
    fn a_request_excuses_only_what_comes_after_it() {
        let remade = || vec![deleted(disk("a", 5, Some("data"))), stored(disk("b", 6, None))];
        assert_eq!(violations(remade(), Some(4)), [""; 0]);
        assert_eq!(violations(remade(), Some(5)).len(), 1);
    }

    /// The violations of a disk whose watch has a gap from revision 2 to 9, after which a list shows `listed`.
    fn violations_after_a_gap(listed: Vec<Value>, released_at: Option<u64>) -> Vec<u8> {
        let first = disk("a", 2, Some("data"));
        let holder = Holder { released_at, ..Holder::of(&first) };
        let mut watch = WatchState::default();
        let mut trace = Trace::default();
        trace.insert(watch.on_event("ADDED", first));
        for version in watch.on_list(listed, 9) {
            if version.object.name() != "another-schedules" {
                trace.insert(version);
            }
        }
        check(&trace.versions, &[holder]).iter().map(|violation| violation.invariant).collect()
    }

    #[test]
    fn a_gap_in_the_watch_invents_no_breach_and_hides_none() {
        let restored = disk("b", 6, Some("data"));
        for revision in [3, 8] {
            let listed = vec![disk("another-schedules", revision, None), restored.clone()];
            assert_eq!(violations_after_a_gap(listed, Some(4)), [0_u8; 0]);
        }
        assert_eq!(violations_after_a_gap(vec![restored.clone()], None), [TOKENS_STAY]);
        assert_eq!(violations_after_a_gap(vec![restored.clone()], Some(9)), [TOKENS_STAY]);
        assert_eq!(violations_after_a_gap(vec![disk("a", 3, Some("data")), restored], None), [6]);
    }

    #[test]
    fn a_second_object_is_caught_even_if_it_goes_again() {
        let found = violations(vec![stored(disk("b", 3, None)), deleted(disk("b", 4, None))], None);
        assert_eq!(found, ["invariant 6: root/disk exists twice at revision 3, as a and b"]);
    }

    #[test]
    fn a_secrets_token_in_a_status_is_caught() {
        let showing = |token: String| [stored(disk("a", 1, None).with(json!({"status": {"seen": token}})))];
        assert!(check_leaks(&showing(new_secret_token())).is_some());
        assert!(check_leaks(&showing(new_token())).is_none());
    }
}
