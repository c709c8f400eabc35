//! Compares what a step has brought about with what it expects.

use std::collections::BTreeSet;
use std::path::Path;

use plumb_engine::Existing;
use plumb_object::ObjectRef;
use plumb_object::fieldpath::Segment;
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
        let mut failures = Vec::from_iter(self.check_refusal(expect.refused.as_deref()));
        failures.extend(self.check_errors(expect.error.all()));
        if !failures.is_empty() {
            return failures;
        }
        failures.extend(self.check_pruned(&expect.pruned));
        match self.check_subject(expect) {
            Ok(mismatches) => failures.extend(mismatches),
            Err(error) => failures.push(self.locate(error, &["expect", "exists"], &[])),
        }
        for (key, expected) in &expect.children {
            failures.extend(self.check_child(key, expected));
        }
        for (index, expected) in expect.objects.iter().enumerate() {
            failures.extend(self.check_object(index, &expected.clone().into()));
        }
        if let Some(keys) = &expect.keys {
            failures.extend(self.check_keys("keys", keys, self.children.keys().cloned().collect()));
        }
        if let Some(keys) = &expect.released {
            failures.extend(self.check_keys("released", keys, self.keys_of(&self.sandbox.recorded.released)));
        }
        failures.extend(self.check_deletion_order(&expect.deleted_in_order));
        for (index, part) in expect.events.iter().enumerate() {
            failures.extend(self.check_event(index, part));
        }
        // A snapshot of a step that has failed must not be written.
        if failures.is_empty()
            && let Some(name) = &expect.snapshot
            && let Err(error) = self.check_snapshot(name)
        {
            failures.push(self.locate(error, &["expect", "snapshot"], &[]));
        }
        failures
    }

    fn check_refusal(&self, expected: Option<&str>) -> Option<Diagnostic> {
        let messages: Vec<String> = self.refusal.iter().map(Violation::to_string).collect();
        if let Some(part) = expected {
            return self
                .require_mention(part, &messages, "refusal")
                .map(|error| self.locate(error, &["expect", "refused"], &[]));
        }
        let help = self.refusal.first()?.help.clone().unwrap_or("if that is right, add `expect.refused`".into());
        Some(self.locate(Diagnostic::error("the schema refuses this").detail(messages.join("\n")).help(help), &[], &[]))
    }

    fn check_errors(&self, expected: &[String]) -> Vec<Diagnostic> {
        let errors = || self.sandbox.problems().filter(|problem| problem.is_error());
        let messages: Vec<String> = errors().map(|error| error.message.clone()).collect();
        let missing = expected.iter().filter_map(|part| self.require_mention(part, &messages, "error"));
        let mut failures: Vec<Diagnostic> =
            missing.map(|error| self.locate(error, &["expect", "error"], &[])).collect();

        let is_expected = |error: &Diagnostic| {
            self.sandbox.is_injected(error) || expected.iter().any(|part| error.message.contains(part))
        };
        let unexpected: Vec<Diagnostic> = errors().filter(|error| !is_expected(error)).cloned().collect();
        if failures.is_empty() && !unexpected.is_empty() {
            let help =
                if expected.is_empty() { "add `expect.error`" } else { "make `expect.error` a list, and add it" };
            let error = Diagnostic::error("this step ends in an error").help(format!("if that is right, {help}"));
            failures.push(self.locate(error, &[], &[]));
            failures.extend(unexpected);
        }
        failures
    }

    /// An error, unless one of the messages contains `part`.
    fn require_mention(&self, part: &str, messages: &[String], noun: &str) -> Option<Diagnostic> {
        let error = || Diagnostic::error(format!("there is no {noun} with {part:?}"));
        match messages {
            _ if messages.iter().any(|message| message.contains(part)) => None,
            [] => Some(error()),
            _ => Some(error().detail(format!("there is:\n{}", messages.join("\n")))),
        }
    }

    fn check_pruned(&self, expected: &[String]) -> Option<Diagnostic> {
        let pruned = self.keys_of(&self.sandbox.recorded.pruned);
        let unexpected = Vec::from_iter(pruned.iter().filter(|key| !expected.contains(key)).map(String::as_str));
        if unexpected.is_empty() {
            return self.check_keys("pruned", expected, pruned);
        }
        let keys = unexpected.join(", ");
        let error = Diagnostic::error(format!("this step deletes what the pipeline no longer returns: {keys}"));
        Some(self.locate(error.help(format!("if that is right, add `pruned: [{keys}]` under `expect`")), &[], &[]))
    }

    fn keys_of(&self, children: &[Existing]) -> BTreeSet<String> {
        let known = |child: &Existing| self.known.get(&uid_of(&child.object)).map(|(key, _)| key.clone());
        children.iter().map(|child| known(child).unwrap_or_else(|| child.key().unwrap_or_default().into())).collect()
    }

    fn check_keys(&self, field: &str, expected: &[String], found: BTreeSet<String>) -> Option<Diagnostic> {
        let expected: BTreeSet<String> = expected.iter().cloned().collect();
        let missing = expected.difference(&found).map(|key| format!("missing: {key}"));
        let lines: Vec<String> =
            missing.chain(found.difference(&expected).map(|key| format!("unexpected: {key}"))).collect();
        let error = Diagnostic::error(format!("`{field}` differs")).detail(lines.join("\n"));
        (!lines.is_empty()).then(|| self.locate(error, &["expect", field], &[]))
    }

    fn check_subject(&self, expect: &Expectation) -> Result<Vec<Diagnostic>, Diagnostic> {
        let is_inspected = expect.subject.is_some() || !expect.conditions.is_empty();
        if expect.exists.is_none() && !is_inspected {
            return Ok(Vec::new());
        }
        let should_exist = expect.exists.unwrap_or(true);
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
        let mut mismatches = match &expect.subject {
            Some(expected) => {
                self.check_fields(&subject.to_string(), &expected.clone().into(), object, &["expect", "subject"], &[])
            }
            None => Vec::new(),
        };
        for (r#type, expected) in &expect.conditions {
            if let Err(error) = matching::condition(r#type, expected, object) {
                mismatches.push(self.locate(error, &["expect", "conditions", r#type], &[]));
            }
        }
        Ok(mismatches)
    }

    fn check_child(&self, key: &str, expected: &Value) -> Vec<Diagnostic> {
        let place = ["expect", "children", key];
        let name = format!("child {key:?}");
        let error = match (self.child(key), expected) {
            (Err(_), Value::Null) => return Vec::new(),
            (Ok(child), Value::Null) => Diagnostic::error(format!("{name} exists, as {child}")),
            (Err(missing), _) => missing,
            (Ok(child), _) => {
                let object = self.sandbox.get(&child).cloned().unwrap_or_default();
                return self.check_fields(&name, expected, &object, &place, &[]);
            }
        };
        vec![self.locate(error, &place, &[])]
    }

    fn check_object(&self, index: usize, expected: &Value) -> Vec<Diagnostic> {
        let reference = ObjectRef::to(expected);
        let place = ["expect", "objects"];
        let item = [Segment::Index(index)];
        let Some(object) = self.sandbox.get(&reference) else {
            let error = Diagnostic::error(format!("{reference} does not exist"));
            return vec![self.locate(error.help("check its apiVersion, kind, namespace and name"), &place, &item)];
        };
        self.check_fields(&reference.to_string(), expected, object, &place, &item)
    }

    fn check_fields(
        &self,
        name: &str,
        expected: &Value,
        object: &Value,
        place: &[&str],
        item: &[Segment],
    ) -> Vec<Diagnostic> {
        let located = |mismatch: Violation| {
            let path = [item, mismatch.path.segments()].concat();
            self.locate(mismatch.about(name), place, &path)
        };
        matching::fields(expected, object).into_iter().map(located).collect()
    }

    fn check_deletion_order(&self, expected: &[String]) -> Option<Diagnostic> {
        let deletions = self.sandbox.deletions().iter();
        let gone: Vec<_> = deletions.filter_map(|(uid, round)| Some((&self.known.get(uid)?.0, *round))).collect();
        let round = |key: &String| gone.iter().find(|(gone, _)| *gone == key).map(|(_, round)| *round);
        let problem = match expected.iter().find(|key| round(key).is_none()) {
            Some(key) => format!("child {key:?} did not go in this step"),
            None => {
                let [first, second] = expected.array_windows().find(|[a, b]| round(a) >= round(b))?;
                format!("child {second:?} does not wait for {first:?} to go")
            }
        };
        let mut rounds = Vec::new();
        for together in gone.chunk_by(|(_, earlier), (_, later)| earlier == later) {
            let keys: Vec<&str> = together.iter().map(|(key, _)| key.as_str()).collect();
            rounds.push(keys.join(" and "));
        }
        let detail = if gone.is_empty() { "nothing went".into() } else { rounds.join(", then ") };
        Some(self.locate(Diagnostic::error(problem).detail(detail), &["expect", "deletedInOrder"], &[]))
    }

    fn check_event(&self, index: usize, part: &str) -> Option<Diagnostic> {
        let messages: BTreeSet<_> =
            self.sandbox.recorded.events.iter().map(|event| format!("{}: {}", event.reason, event.message)).collect();
        let error = self.require_mention(part, &Vec::from_iter(messages), "event")?;
        Some(self.locate(error, &["expect", "events"], &[Segment::Index(index)]))
    }

    fn check_snapshot(&mut self, name: &str) -> Result<(), Diagnostic> {
        let file = snapshot::path(Path::new(&self.case.test.manifest.origin.file), name);
        let taken = snapshot::take(self.sandbox.get(&self.subject()?).map(|subject| &**subject), &self.children);
        match snapshot::compare(&file, &taken) {
            Err(_) if self.case.update => {
                snapshot::write(&file, &taken)?;
                self.updated.push(file);
                Ok(())
            }
            compared => compared,
        }
    }
}
