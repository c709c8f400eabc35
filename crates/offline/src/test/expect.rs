//! Compares what a step has brought about with what it expects.

use std::collections::BTreeSet;
use std::path::Path;

use plumb_api::fieldpath::Segment;
use plumb_compose::Existing;
use plumb_object::ObjectRef;
use plumb_schema::Violation;
use serde_json::Value;

use super::act::Run;
use super::format::Expectation;
use super::{matching, snapshot};
use crate::Diagnostic;
use crate::diagnostic::ViolationExt;
use crate::identity::uid_of;

impl Run<'_> {
    /// An unexpected refusal or error comes alone, because whatever else is amiss follows from it.
    pub(super) fn check(&mut self, expect: &Expectation) -> Vec<Diagnostic> {
        let mut failures = Vec::from_iter(self.refusals(expect.refused.as_deref()));
        failures.extend(self.errors(expect.error.all()));
        if !failures.is_empty() {
            return failures;
        }
        failures.extend(self.prunes(&expect.pruned));
        failures.extend(
            self.the_subject(expect).unwrap_or_else(|error| vec![self.blame(error, &["expect", "exists"], &[])]),
        );
        failures.extend(expect.children.iter().flat_map(|(key, expected)| self.one_child(key, expected)));
        failures.extend(expect.objects.iter().enumerate().flat_map(|(at, it)| self.object(at, &it.clone().into())));
        let (present, released) = (self.children.keys().cloned(), self.keys_of(&self.sandbox.journal.released));
        failures.extend(expect.keys.as_ref().and_then(|keys| self.same_keys("keys", keys, present.collect())));
        failures.extend(expect.released.as_ref().and_then(|keys| self.same_keys("released", keys, released)));
        failures.extend(self.order(&expect.deleted_in_order));
        failures.extend(expect.events.iter().enumerate().filter_map(|(index, part)| self.event(index, part)));
        // A snapshot of a step that has failed must not be written.
        if let Some(name) = expect.snapshot.as_ref().filter(|_| failures.is_empty()) {
            failures.extend(self.snapshot(name).err().map(|error| self.blame(error, &["expect", "snapshot"], &[])));
        }
        failures
    }

    fn refusals(&self, expected: Option<&str>) -> Option<Diagnostic> {
        let said: Vec<String> = self.refusal.iter().map(Violation::to_string).collect();
        if let Some(part) = expected {
            return self.mentioned(part, &said, "refusal").map(|it| self.blame(it, &["expect", "refused"], &[]));
        }
        let help = self.refusal.first()?.help.clone().unwrap_or("if that is right, add `expect.refused`".into());
        Some(self.blame(Diagnostic::error("the schema refuses this").detail(said.join("\n")).help(help), &[], &[]))
    }

    fn errors(&self, expected: &[String]) -> Vec<Diagnostic> {
        let errors = || self.sandbox.troubles().filter(|trouble| trouble.is_error());
        let said: Vec<String> = errors().map(|error| error.message.clone()).collect();
        let missing = expected.iter().filter_map(|part| self.mentioned(part, &said, "error"));
        let mut failures: Vec<Diagnostic> = missing.map(|it| self.blame(it, &["expect", "error"], &[])).collect();

        let is_expected =
            |error: &Diagnostic| self.sandbox.has_staged(error) || expected.iter().any(|it| error.message.contains(it));
        let unexpected: Vec<Diagnostic> = errors().filter(|error| !is_expected(error)).cloned().collect();
        if failures.is_empty() && !unexpected.is_empty() {
            let help =
                if expected.is_empty() { "add `expect.error`" } else { "make `expect.error` a list, and add it" };
            let error = Diagnostic::error("this step ends in an error").help(format!("if that is right, {help}"));
            failures.push(self.blame(error, &[], &[]));
            failures.extend(unexpected);
        }
        failures
    }

    fn mentioned(&self, part: &str, said: &[String], noun: &str) -> Option<Diagnostic> {
        let error = || Diagnostic::error(format!("there is no {noun} with {part:?}"));
        match said {
            _ if said.iter().any(|message| message.contains(part)) => None,
            [] => Some(error()),
            _ => Some(error().detail(format!("there is:\n{}", said.join("\n")))),
        }
    }

    fn prunes(&self, expected: &[String]) -> Option<Diagnostic> {
        let pruned = self.keys_of(&self.sandbox.journal.pruned);
        let unexpected = Vec::from_iter(pruned.iter().filter(|key| !expected.contains(key)).map(String::as_str));
        if unexpected.is_empty() {
            return self.same_keys("pruned", expected, pruned);
        }
        let keys = unexpected.join(", ");
        let error = Diagnostic::error(format!("this step deletes what the pipeline no longer returns: {keys}"));
        Some(self.blame(error.help(format!("if that is right, add `pruned: [{keys}]` under `expect`")), &[], &[]))
    }

    fn keys_of(&self, children: &[Existing]) -> BTreeSet<String> {
        let known = |child: &Existing| self.known.get(&uid_of(&child.object)).map(|(key, _)| key.clone());
        children.iter().map(|child| known(child).unwrap_or_else(|| child.key().unwrap_or_default().into())).collect()
    }

    fn same_keys(&self, field: &str, expected: &[String], found: BTreeSet<String>) -> Option<Diagnostic> {
        let expected: BTreeSet<String> = expected.iter().cloned().collect();
        let missing = expected.difference(&found).map(|key| format!("missing: {key}"));
        let lines: Vec<String> =
            missing.chain(found.difference(&expected).map(|key| format!("unexpected: {key}"))).collect();
        let error = Diagnostic::error(format!("`{field}` differs")).detail(lines.join("\n"));
        (!lines.is_empty()).then(|| self.blame(error, &["expect", field], &[]))
    }

    fn the_subject(&self, expect: &Expectation) -> Result<Vec<Diagnostic>, Diagnostic> {
        let is_inspected = expect.subject.is_some() || !expect.conditions.is_empty();
        let Some(should_exist) = expect.exists.or(is_inspected.then_some(true)) else { return Ok(Vec::new()) };
        let subject = self.subject()?;
        let object = match (self.sandbox.get(&subject), should_exist) {
            (None, false) if !is_inspected => return Ok(Vec::new()),
            (None, _) => return Err(Diagnostic::error(format!("{subject} does not exist"))),
            (Some(object), false) => {
                return Err(
                    Diagnostic::error(format!("{subject} still exists")).detail(matching::conditions_of(object))
                );
            }
            (Some(object), true) => object,
        };
        let fields = expect.subject.iter().flat_map(|expected| {
            self.fields(&subject.to_string(), &expected.clone().into(), object, &["expect", "subject"], &[])
        });
        let conditions = expect.conditions.iter().filter_map(|(r#type, expected)| {
            Some(self.blame(
                matching::condition(r#type, expected, object).err()?,
                &["expect", "conditions", r#type],
                &[],
            ))
        });
        Ok(fields.chain(conditions).collect())
    }

    fn one_child(&self, key: &str, expected: &Value) -> Vec<Diagnostic> {
        let (place, name) = (["expect", "children", key], format!("child {key:?}"));
        let error = match (self.child(key), expected) {
            (Err(_), Value::Null) => return Vec::new(),
            (Ok(child), Value::Null) => Diagnostic::error(format!("{name} exists, as {child}")),
            (Err(missing), _) => missing,
            (Ok(child), _) => {
                let object = self.sandbox.get(&child).cloned().unwrap_or_default();
                return self.fields(&name, expected, &object, &place, &[]);
            }
        };
        vec![self.blame(error, &place, &[])]
    }

    fn object(&self, index: usize, expected: &Value) -> Vec<Diagnostic> {
        let (reference, place, item) = (ObjectRef::to(expected), ["expect", "objects"], [Segment::Index(index)]);
        let Some(object) = self.sandbox.get(&reference) else {
            let error = Diagnostic::error(format!("{reference} does not exist"));
            return vec![self.blame(error.help("check its apiVersion, kind, namespace and name"), &place, &item)];
        };
        self.fields(&reference.to_string(), expected, object, &place, &item)
    }

    fn fields(
        &self,
        name: &str,
        expected: &Value,
        object: &Value,
        place: &[&str],
        item: &[Segment],
    ) -> Vec<Diagnostic> {
        let located = |mismatch: Violation| {
            let path = [item, mismatch.path.segments()].concat();
            self.blame(mismatch.about(name), place, &path)
        };
        matching::fields(expected, object).into_iter().map(located).collect()
    }

    fn order(&self, expected: &[String]) -> Option<Diagnostic> {
        let departures = self.sandbox.departures().iter();
        let gone: Vec<_> = departures.filter_map(|(uid, round)| Some((&self.known.get(uid)?.0, *round))).collect();
        let round = |key: &String| gone.iter().find(|(gone, _)| *gone == key).map(|(_, round)| *round);
        let problem = match expected.iter().find(|key| round(key).is_none()) {
            Some(key) => format!("child {key:?} did not go in this step"),
            None => {
                let [first, second] = expected.array_windows().find(|[a, b]| round(a) >= round(b))?;
                format!("child {second:?} does not wait for {first:?} to go")
            }
        };
        let waves = gone
            .chunk_by(|a, b| a.1 == b.1)
            .map(|wave| Vec::from_iter(wave.iter().map(|it| it.0.as_str())).join(" and "));
        let detail = if gone.is_empty() { "nothing went".into() } else { Vec::from_iter(waves).join(", then ") };
        Some(self.blame(Diagnostic::error(problem).detail(detail), &["expect", "deletedInOrder"], &[]))
    }

    fn event(&self, index: usize, part: &str) -> Option<Diagnostic> {
        let said: BTreeSet<_> =
            self.sandbox.journal.events.iter().map(|it| format!("{}: {}", it.reason, it.message)).collect();
        let error = self.mentioned(part, &Vec::from_iter(said), "event")?;
        Some(self.blame(error, &["expect", "events"], &[Segment::Index(index)]))
    }

    fn snapshot(&mut self, name: &str) -> Result<(), Diagnostic> {
        let file = snapshot::path(Path::new(&self.case.test.manifest.origin.file), name);
        let taken = snapshot::take(self.sandbox.get(&self.subject()?).map(|subject| &**subject), &self.children);
        match snapshot::compare(&file, &taken) {
            Err(_) if self.case.update => snapshot::write(&file, &taken).map(|()| self.updated.push(file)),
            compared => compared,
        }
    }
}
