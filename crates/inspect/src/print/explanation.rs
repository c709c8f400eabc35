//! What `plumb why` says.

use std::collections::{BTreeMap, HashSet};

use anstyle::Style;
use jiff::Timestamp;
use plumb_api::wording::{count, printable, some_of};
use plumb_terminal::{Look, abridged, age, display_name, short_name};

use super::{BOLD, DIM, ODD, style_of};
use crate::cause::FieldConflict;
use crate::{Cause, Diagnosis, Fleet, Health, State, Tree};

/// How many causes and conflicts are shown, and how much of a message, unless the look is wide.
const MAX_SHOWN: usize = 5;
const LONGEST_MESSAGE: usize = 600;

/// Why one root is not Ready.
pub fn explanation(tree: &Tree, diagnosis: &Diagnosis, look: Look) -> String {
    let mut writer = Writer { look, text: String::new(), is_fleet: false };
    let root = tree.root();
    let nodes = tree.nodes();
    let (health, verdict) = match root.state.health {
        _ if root.state.is_settled => (Health::Ready, "Ready"),
        health @ (Health::Paused | Health::Deleting | Health::Stalled | Health::Missing | Health::Unknown) => {
            (health, health.adjective())
        }
        health if root.state.ready == Some(true.into()) => (health, "still Ready, but has not caught up"),
        health => (health, "not Ready"),
    };
    let mut line =
        format!("{} is {}.", look.paint(BOLD, &display_name(&root.reference)), look.paint(style_of(health), verdict));
    if nodes.len() > 1 {
        let ready = nodes[1..].iter().filter(|node| node.state.health == Health::Ready).count();
        line += &format!(" Ready below it: {ready} of {}.", nodes.len() - 1);
    }
    writer.line(&line);
    writer.diagnosis(diagnosis);
    writer.text
}

/// How a fleet is doing, and why. `place` follows a noun, as in "in the cluster".
pub fn summary(fleet: &Fleet, diagnosis: &Diagnosis, place: &str, look: Look) -> String {
    let mut writer = Writer { look, text: String::new(), is_fleet: true };
    let all: usize = fleet.counts.values().flat_map(BTreeMap::values).sum();
    let ready: usize = fleet.counts.values().filter_map(|counts| counts.get(&Health::Ready)).sum();
    let heading = match (all, ready) {
        (0, _) => format!("There is nothing to report on {place}."),
        (all, ready) if all == ready => format!("All is Ready {place}."),
        (all, ready) => {
            format!("{} of {all} {} not well {place}.", all - ready, if all - ready == 1 { "is" } else { "are" })
        }
    };
    writer.line(&look.paint(BOLD, &heading));
    let width = fleet.counts.keys().map(String::len).max().unwrap_or(0);
    for (kind, counts) in &fleet.counts {
        writer.line(&format!("  {:width$}  {}", printable(kind), writer.counts(counts)));
    }
    for omission in &fleet.omissions {
        writer.line(&look.paint(DIM, &format!("{omission}.")));
    }
    writer.diagnosis(diagnosis);
    writer.text
}

/// One line on how far a tree has come, which is equal for as long as nothing changes.
pub fn progress(tree: &Tree, diagnosis: &Diagnosis) -> String {
    let ready = tree.nodes().iter().filter(|node| node.state.health == Health::Ready).count();
    let obstacle = diagnosis
        .causes
        .first()
        .map(|cause| format!("; {}: {}", title(cause), abridged(&reason_and_message(cause), 160)));
    printable(&format!("{ready} of {} Ready{}", tree.nodes().len(), obstacle.unwrap_or_default()))
}

struct Writer {
    look: Look,
    text: String,
    is_fleet: bool,
}

impl Writer {
    fn line(&mut self, line: &str) {
        self.text += line;
        self.text.push('\n');
    }

    fn field(&mut self, label: &str, style: Style, value: &str) {
        let value = if self.look.wide { value.to_owned() } else { abridged(value, LONGEST_MESSAGE) };
        self.line(&format!("  {}{}", self.look.paint(DIM, &format!("{label:7}")), self.look.paint(style, &value)));
    }

    fn counts(&self, counts: &BTreeMap<Health, usize>) -> String {
        let part = |(health, number): (&Health, _)| {
            self.look.paint(style_of(*health), &format!("{number} {}", health.adjective()))
        };
        counts.iter().rev().map(part).collect::<Vec<_>>().join(", ")
    }

    fn diagnosis(&mut self, diagnosis: &Diagnosis) {
        let limit = if self.look.wide { usize::MAX } else { MAX_SHOWN };
        for cause in diagnosis.causes.iter().take(limit) {
            self.cause(cause);
        }
        for conflict in diagnosis.conflicts.iter().take(limit) {
            self.conflict(conflict);
        }
        let hidden = diagnosis.causes.len().saturating_sub(limit) + diagnosis.conflicts.len().saturating_sub(limit);
        if hidden > 0 {
            self.line(&format!("\n{}", self.look.paint(DIM, &format!("And {hidden} more: -o wide shows all."))));
        }
    }

    fn cause(&mut self, cause: &Cause) {
        let look = self.look;
        let plain = Style::new();
        let is_many = cause.resources.len() > 1;
        let state = look.paint(style_of(cause.health), cause.health.adjective());
        let aside = if cause.blocks { "" } else { ", though that holds nothing back" };
        let verb = if is_many { "are" } else { "is" };
        self.line(&format!(
            "\n{} {verb} {state}{}{aside}",
            look.paint(BOLD, &title(cause)),
            self.duration(cause.since)
        ));
        self.field("says", plain, &reason_and_message(cause));
        if is_many {
            self.members(cause);
        }
        if cause.path.len() > 1 {
            let others = if self.is_fleet && cause.roots > 1 {
                format!(", and under {}", count(cause.roots - 1, "other"))
            } else {
                String::new()
            };
            self.field("path", plain, &(cause.path.iter().map(short_name).collect::<Vec<_>>().join(" → ") + &others));
        }
        if let Some(step) = &cause.step {
            self.field("step", plain, step);
        }
        for event in &cause.events {
            let times = if event.count > 1 { format!(", {} times", event.count) } else { String::new() };
            let when = event.last.map(|last| format!(" ({} ago{times})", age(last, look.now))).unwrap_or_default();
            self.field("event", plain, &format!("{}{when}: {}", event.reason, event.message));
        }
        self.field("try", plain, &cause.advice.text);
        if let Some(command) = &cause.advice.command {
            self.line(&format!("{:9}{}", "", look.paint(BOLD, command)));
        }
    }

    /// The resources of one cause, and what they say that the first does not.
    fn members(&mut self, cause: &Cause) {
        let names: Vec<&str> = cause.resources.iter().map(|resource| resource.name.as_str()).collect();
        if !self.look.wide {
            let messages_differ = cause.messages.iter().any(|message| *message != cause.message);
            let hint = if messages_differ { " (-o wide shows each message)" } else { "" };
            self.field("names", Style::new(), &(some_of(names) + hint));
            return;
        }
        self.field("names", Style::new(), &names.join(", "));
        let mut shown = HashSet::from([&cause.message]);
        for (resource, message) in cause.resources.iter().zip(&cause.messages) {
            if shown.insert(message) {
                self.field("also", Style::new(), &format!("{}: {message}", display_name(resource)));
            }
        }
    }

    fn conflict(&mut self, conflict: &FieldConflict) {
        let state = self
            .look
            .paint(ODD, if conflict.is_flapping { "is being fought over" } else { "has more than one writer" });
        self.line(&format!("\n{} {state}", self.look.paint(BOLD, &display_name(&conflict.resource))));
        self.field("fields", Style::new(), &some_of(&conflict.fields));
        self.field("by", Style::new(), &some_of(&conflict.writers));
        self.field(
            "try",
            Style::new(),
            "Leave each field to one writer: stop the other, or take the field out of the Composition.",
        );
    }

    fn duration(&self, since: Option<Timestamp>) -> String {
        since.map(|since| format!(", for {}", age(since, self.look.now))).unwrap_or_default()
    }
}

/// `Bucket/logs (shop)`, `40 Bucket resources`, or `40 resources`.
fn title(cause: &Cause) -> String {
    match cause.resources.as_slice() {
        [only] => display_name(only),
        all @ [first, ..] if all.iter().all(|resource| resource.r#type.kind == first.r#type.kind) => {
            format!("{} {} resources", all.len(), first.r#type.kind)
        }
        all => count(all.len(), "resource"),
    }
}

fn reason_and_message(cause: &Cause) -> String {
    State::new(cause.health, &cause.reason, &cause.message).summary()
}
