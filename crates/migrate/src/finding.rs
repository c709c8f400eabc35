//! What a person should know before a switch.

use std::collections::BTreeMap;

use plumb_api::wording::{count, printable, some_of};
use plumb_object::ObjectRef;
use plumb_terminal::display_name;
use serde::Serialize;
use serde_json::{Value, json};

/// How many objects a finding names in plain text before it counts the rest.
const NAMED: usize = 5;

/// How much a finding matters, from least to most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// It is good to know.
    Note,
    /// Something will work differently, or could not be checked.
    Warning,
    /// Something would be changed, lost or stop working.
    Blocker,
}

/// One statement, which may hold for many objects.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Finding {
    /// How much it matters.
    pub level: Level,
    /// What it is about, in a word that programs can rely on.
    pub reason: &'static str,
    /// What it is about, for people.
    pub message: String,
    /// The fields or causes involved.
    pub details: Vec<String>,
}

/// Findings, each with the objects that it holds for.
#[derive(Debug, Default)]
pub struct Findings(BTreeMap<Finding, Vec<ObjectRef>>);

impl Level {
    pub(crate) fn finding(self, reason: &'static str, message: impl Into<String>) -> Finding {
        Finding { level: self, reason, message: message.into(), details: Vec::new() }
    }
}

impl Finding {
    pub(crate) fn with(self, details: impl IntoIterator<Item = String>) -> Self {
        Self { details: details.into_iter().collect(), ..self }
    }
}

impl Findings {
    /// A finding about the cluster as a whole.
    pub(crate) fn add(&mut self, finding: Finding) {
        self.0.entry(finding).or_default();
    }

    pub(crate) fn about(&mut self, object: ObjectRef, finding: Finding) {
        self.0.entry(finding).or_default().push(object);
    }

    /// How many there are of a level.
    pub fn count(&self, level: Level) -> usize {
        self.0.keys().filter(|finding| finding.level == level).count()
    }

    /// Each blocker in one line, for a condition's message.
    pub(crate) fn blockers(&self) -> Vec<String> {
        let blockers = self.0.iter().filter(|(finding, _)| finding.level == Level::Blocker);
        let line = |(finding, objects): (&Finding, &Vec<ObjectRef>)| {
            format!("{}: {}", some_of(objects.iter().map(display_name)), finding.message)
        };
        blockers.map(line).collect()
    }

    /// The findings for a terminal. What matters most comes last, where it stays on the screen.
    pub fn text(&self, wide: bool) -> String {
        let mut text = String::new();
        for (Finding { level, message, details, .. }, objects) in &self.0 {
            let word = match level {
                Level::Note => "note",
                Level::Warning => "warning",
                Level::Blocker => "BLOCKER",
            };
            let named = if wide { objects.len() } else { objects.len().min(NAMED) };
            let rest = (named < objects.len()).then(|| format!("and {} more", objects.len() - named));
            let lines = objects[..named].iter().map(display_name).chain(rest).chain(details.iter().cloned());
            text += &format!("{word}: {}\n", printable(message));
            text.extend(lines.map(|line| format!("    {}\n", printable(&line))));
        }
        text
    }

    /// The counts, such as `1 blocker, 2 warnings`.
    pub fn summary(&self) -> String {
        format!("{}, {}", count(self.count(Level::Blocker), "blocker"), count(self.count(Level::Warning), "warning"))
    }

    /// The findings for a program. What matters most comes first, and nothing is left out.
    pub fn json(&self) -> Value {
        let entry = |(finding, objects): (&Finding, &Vec<ObjectRef>)| {
            let mut entry = json!(finding);
            entry["objects"] = json!(objects);
            entry
        };
        let findings: Value = self.0.iter().rev().map(entry).collect();
        json!({"blockers": self.count(Level::Blocker), "warnings": self.count(Level::Warning), "findings": findings})
    }

    #[cfg(test)]
    pub(crate) fn reasons(&self) -> Vec<(Level, &'static str)> {
        self.0.keys().map(|finding| (finding.level, finding.reason)).collect()
    }
}

#[cfg(test)]
mod tests {
    use plumb_object::TypeRef;

    use super::*;

    #[test]
    fn equal_findings_are_one_and_the_clusters_text_stays_text() {
        let mut findings = Findings::default();
        for number in 0..7 {
            let app = ObjectRef::new(TypeRef::new("v1", "App"), None, &format!("app-{number}"));
            findings.about(app, Level::Blocker.finding("Bad", "bad\x1b[2J").with(["why\nnote: fine".to_owned()]));
        }
        findings.add(Level::Note.finding("Fine", "fine"));
        let text = findings.text(false);
        assert!(text.starts_with("note: fine\nBLOCKER: bad\\u{1b}[2J\n    App/app-0\n"), "{text}");
        assert!(text.ends_with("    and 2 more\n    why note: fine\n"), "{text}");
        assert!(findings.text(true).contains("app-6"));
        assert_eq!(findings.summary(), "1 blocker, 0 warnings");
        assert_eq!(findings.json()["findings"][0]["objects"][6]["name"], "app-6");
    }
}
