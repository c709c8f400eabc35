//! All that happened in one scenario.

use std::fmt::Write as _;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Instant;

use serde_json::Value;

use super::tree::{role, size};
use crate::Object;
use crate::object::text;

#[derive(Default)]
pub(super) struct Trace {
    /// The stored versions that the direct watch saw, in the order of the server's writes.
    pub(super) versions: Vec<Version>,
    /// The engine's writes that reached the API server or AWS, as the proxies saw them.
    pub(super) writes: Vec<Write>,
    /// For a person who reads it: steps and faults.
    pub(super) notes: Vec<(Instant, String)>,
}

pub(super) struct Version {
    /// Its place in the order of the server's writes.
    pub(super) revision: u64,
    /// Equals `revision`, except for a [missed deletion](Self::missed_deletion).
    pub(super) no_later_than: u64,
    pub(super) object: Arc<Value>,
    pub(super) role: String,
    /// Whether this is the object's deletion.
    pub(super) is_last: bool,
    seen: Instant,
}

/// When a request arrived.
#[derive(Clone, Copy)]
pub(super) struct Arrival {
    pub(super) time: Instant,
    pub(super) step: usize,
    /// Tells one process from the next. There is none while two of them run.
    pub(super) process: Option<usize>,
}

pub(super) struct Write {
    /// The sort of write, such as `patch-apps-status`. An AWS operation begins with a capital.
    pub(super) target: String,
    pub(super) name: String,
    pub(super) body: Value,
    pub(super) code: u16,
    /// The resource version in the reply.
    pub(super) revision: u64,
    pub(super) arrived: Arrival,
    /// When the reply was passed on, if it was.
    pub(super) answered: Option<Instant>,
}

impl Version {
    pub(super) fn new(revision: u64, object: Arc<Value>, is_last: bool) -> Self {
        Self { revision, no_later_than: revision, role: role(&object), object, is_last, seen: Instant::now() }
    }

    /// A deletion that only a list has shown, and that happened at some unknown revision of `gap`.
    ///
    /// It takes the earliest place, so that the object is not thought to have lived beside a successor.
    pub(super) fn missed_deletion(object: Arc<Value>, gap: RangeInclusive<u64>) -> Self {
        Self { no_later_than: *gap.end(), ..Self::new(*gap.start(), object, true) }
    }
}

impl Write {
    pub(super) fn succeeded(&self) -> bool {
        (200..300).contains(&self.code)
    }

    pub(super) fn is_to_aws(&self) -> bool {
        self.target.starts_with(char::is_uppercase)
    }

    pub(super) fn is_of_status(&self) -> bool {
        self.target.ends_with("-status")
    }

    pub(super) fn is_event(&self) -> bool {
        self.target == "post-events"
    }
}

impl Trace {
    /// Each kind has its own watch, so versions arrive out of order.
    pub(super) fn insert(&mut self, version: Version) {
        let place = self.versions.partition_point(|earlier| earlier.revision <= version.revision);
        self.versions.insert(place, version);
    }

    pub(super) fn note(&mut self, note: String) {
        self.notes.push((Instant::now(), note));
    }

    /// A line for each thing, with the seconds since the first.
    pub(super) fn timeline(&self) -> String {
        let writes = self.writes.iter().map(|write| {
            let reply = if write.answered.is_some() { "" } else { ", reply lost" };
            let Write { target, name, code, revision, body, .. } = write;
            (write.arrived.time, format!("engine  {target} {name}: {code} @{revision}{reply} {body}"))
        });
        let versions = self.versions.iter().map(|version| (version.seen, format!("stored  {}", describe(version))));
        let mut lines: Vec<_> = self.notes.iter().cloned().chain(writes).chain(versions).collect();
        lines.sort_by_key(|(time, _)| *time);
        let mut timeline = String::new();
        for (time, line) in &lines {
            let _ = writeln!(timeline, "{:7.3} {line}", (*time - lines[0].0).as_secs_f64());
        }
        timeline
    }
}

fn describe(version: &Version) -> String {
    let Version { revision, role, object, .. } = version;
    let condition = |it: &Value| format!("{}={}@{}", text(&it["type"]), text(&it["status"]), it["observedGeneration"]);
    let conditions: Vec<String> = object.conditions().iter().map(condition).collect();
    let phase = if version.is_last {
        " gone"
    } else if object.is_deleting() {
        " deleting"
    } else {
        ""
    };
    format!(
        "@{revision} {role} {} {}{}, generation {}, size {:?}, {}",
        text(&object["kind"]),
        object.name(),
        phase,
        object.generation(),
        size(object),
        conditions.join(" "),
    )
}
