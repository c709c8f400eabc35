//! What `plumb why` says.

use std::collections::{BTreeMap, HashSet};

use anstyle::Style;
use jiff::Timestamp;
use plumb_api::wording::{count, printable, some_of};
use plumb_terminal::{Look, abridged, age, display_name, short_name};

use super::{BOLD, DIM, ODD, style_of};
use crate::cause::Contest;
use crate::{Cause, Diagnosis, Fleet, Health, Standing, Tree};

/// How many causes and contests are shown, and how much of a message, unless the look is wide.
const MAX_SHOWN: usize = 5;
const LONGEST_MESSAGE: usize = 600;

/// Why one root is not Ready.
pub fn explanation(tree: &Tree, diagnosis: &Diagnosis, look: Look) -> String {
    let mut page = Page { look, text: String::new(), is_fleet: false };
    let (root, nodes) = (tree.root(), tree.nodes());
    let (health, verdict) = match root.standing.health {
        _ if root.standing.is_settled => (Health::Ready, "Ready"),
        health @ (Health::Paused | Health::Deleting | Health::Stalled | Health::Missing | Health::Unknown) => {
            (health, health.adjective())
        }
        health if root.standing.ready == Some(true.into()) => (health, "still Ready, but has not caught up"),
        health => (health, "not Ready"),
    };
    let mut line =
        format!("{} is {}.", look.paint(BOLD, &display_name(&root.reference)), look.paint(style_of(health), verdict));
    if nodes.len() > 1 {
        let well = nodes[1..].iter().filter(|node| node.standing.health == Health::Ready).count();
        line += &format!(" Ready below it: {well} of {}.", nodes.len() - 1);
    }
    page.line(&line);
    page.diagnosis(diagnosis);
    page.text
}

/// How a fleet is doing, and why. `place` follows a noun, as in "in the cluster".
pub fn summary(fleet: &Fleet, diagnosis: &Diagnosis, place: &str, look: Look) -> String {
    let mut page = Page { look, text: String::new(), is_fleet: true };
    let total = |health: Option<Health>| -> usize {
        fleet
            .tally
            .values()
            .flatten()
            .filter(|(own, _)| health.is_none_or(|it| it == **own))
            .map(|(_, number)| number)
            .sum()
    };
    let heading = match (total(None), total(Some(Health::Ready))) {
        (0, _) => format!("There is nothing to report on {place}."),
        (all, well) if all == well => format!("All is Ready {place}."),
        (all, well) => {
            format!("{} of {all} {} not well {place}.", all - well, if all - well == 1 { "is" } else { "are" })
        }
    };
    page.line(&look.paint(BOLD, &heading));
    let width = fleet.tally.keys().map(String::len).max().unwrap_or(0);
    for (kind, tally) in &fleet.tally {
        page.line(&format!("  {:width$}  {}", printable(kind), page.tally(tally)));
    }
    fleet.gaps.iter().for_each(|gap| page.line(&look.paint(DIM, &format!("{gap}."))));
    page.diagnosis(diagnosis);
    page.text
}

/// One line on how far a tree has come, which is equal for as long as nothing changes.
pub fn progress(tree: &Tree, diagnosis: &Diagnosis) -> String {
    let ready = tree.nodes().iter().filter(|node| node.standing.health == Health::Ready).count();
    let obstacle =
        diagnosis.causes.first().map(|cause| format!("; {}: {}", subject(cause), abridged(&statement(cause), 160)));
    printable(&format!("{ready} of {} Ready{}", tree.nodes().len(), obstacle.unwrap_or_default()))
}

struct Page {
    look: Look,
    text: String,
    is_fleet: bool,
}

impl Page {
    fn line(&mut self, line: &str) {
        self.text += line;
        self.text.push('\n');
    }

    fn field(&mut self, label: &str, style: Style, value: &str) {
        let value = if self.look.wide { value.to_owned() } else { abridged(value, LONGEST_MESSAGE) };
        self.line(&format!("  {}{}", self.look.paint(DIM, &format!("{label:7}")), self.look.paint(style, &value)));
    }

    fn tally(&self, tally: &BTreeMap<Health, usize>) -> String {
        let part = |(health, number): (&Health, _)| {
            self.look.paint(style_of(*health), &format!("{number} {}", health.adjective()))
        };
        tally.iter().rev().map(part).collect::<Vec<_>>().join(", ")
    }

    fn diagnosis(&mut self, diagnosis: &Diagnosis) {
        let limit = if self.look.wide { usize::MAX } else { MAX_SHOWN };
        diagnosis.causes.iter().take(limit).for_each(|cause| self.cause(cause));
        diagnosis.contests.iter().take(limit).for_each(|contest| self.contest(contest));
        let hidden = diagnosis.causes.len().saturating_sub(limit) + diagnosis.contests.len().saturating_sub(limit);
        if hidden > 0 {
            self.line(&format!("\n{}", self.look.paint(DIM, &format!("And {hidden} more: -o wide shows all."))));
        }
    }

    fn cause(&mut self, cause: &Cause) {
        let (look, plain, is_many) = (self.look, Style::new(), cause.resources.len() > 1);
        let state = look.paint(style_of(cause.health), cause.health.adjective());
        let aside = if cause.blocks { "" } else { ", though that holds nothing back" };
        let verb = if is_many { "are" } else { "is" };
        self.line(&format!(
            "\n{} {verb} {state}{}{aside}",
            look.paint(BOLD, &subject(cause)),
            self.duration(cause.since)
        ));
        self.field("says", plain, &statement(cause));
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
        cause.step.iter().for_each(|step| self.field("step", plain, step));
        for event in &cause.events {
            let times = if event.count > 1 { format!(", {} times", event.count) } else { String::new() };
            let when = event.last.map(|last| format!(" ({} ago{times})", age(last, look.now))).unwrap_or_default();
            self.field("event", plain, &format!("{}{when}: {}", event.reason, event.message));
        }
        self.field("try", plain, &cause.advice.text);
        cause.advice.command.iter().for_each(|command| self.line(&format!("{:9}{}", "", look.paint(BOLD, command))));
    }

    /// The resources of one cause, and what they say that the first does not.
    fn members(&mut self, cause: &Cause) {
        let names: Vec<&str> = cause.resources.iter().map(|resource| resource.name.as_str()).collect();
        let mut said = HashSet::from([&cause.message]);
        let mut others = cause.resources.iter().zip(&cause.messages).filter(|(_, message)| said.insert(*message));
        if self.look.wide {
            self.field("names", Style::new(), &names.join(", "));
            others.for_each(|(resource, message)| {
                self.field("also", Style::new(), &format!("{}: {message}", display_name(resource)))
            });
        } else {
            let hint = others.next().map_or("", |_| " (-o wide shows each message)");
            self.field("names", Style::new(), &(some_of(names) + hint));
        }
    }

    fn contest(&mut self, contest: &Contest) {
        let state =
            self.look.paint(ODD, if contest.is_fight { "is being fought over" } else { "has more than one writer" });
        self.line(&format!("\n{} {state}", self.look.paint(BOLD, &display_name(&contest.resource))));
        self.field("fields", Style::new(), &some_of(&contest.fields));
        self.field("by", Style::new(), &some_of(&contest.writers));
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
fn subject(cause: &Cause) -> String {
    match cause.resources.as_slice() {
        [only] => display_name(only),
        all @ [first, ..] if all.iter().all(|it| it.r#type.kind == first.r#type.kind) => {
            format!("{} {} resources", all.len(), first.r#type.kind)
        }
        all => count(all.len(), "resource"),
    }
}

fn statement(cause: &Cause) -> String {
    Standing::new(cause.health, &cause.reason, &cause.message).summary()
}
