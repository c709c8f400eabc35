//! Says what each step of a run added, changed and removed.

use std::collections::BTreeSet;

use plumb_api::wording::printable_lines;
use plumb_function::Document;
use plumb_function::protocol::{Ready, Resource, Response, Severity};
use plumb_object::ObjectRef;
use plumb_object::diff;
use plumb_object::redact::Redactor;
use serde_json::Value;

use crate::pipeline::StepResponse;
use crate::text::indented;

pub(super) fn steps(name: &str, context: &Document, responses: &[StepResponse], secrets: &Redactor) -> String {
    let start = Response { context: Some(context.clone()), ..Response::default() };
    let mut text = format!("{name}\n");
    let mut before = &start;
    for (number, StepResponse { step, function, response }) in (1..).zip(responses) {
        let changes = changes(before, response, secrets);
        let body = if changes.is_empty() { "no change".into() } else { changes.join("\n") };
        text += &format!("\n  {number}. {step} ({function})\n{}\n", indented(&body, 4));
        before = response;
    }
    printable_lines(&text) + "\n"
}

fn changes(before: &Response, after: &Response, secrets: &Redactor) -> Vec<String> {
    let (old, new) = (&before.desired, &after.desired);
    let mut parts = Vec::from_iter(section("~ composite", details(Some(&old.composite), &new.composite, secrets)));
    for key in old.resources.keys().chain(new.resources.keys()).collect::<BTreeSet<_>>() {
        parts.extend(match (old.resources.get(key), new.resources.get(key)) {
            (_, None) => Some(format!("- resource {key}")),
            (None, Some(added)) => {
                let title = format!("+ resource {key} ({})", ObjectRef::to(&added.resource).r#type);
                section(&title, details(None, added, secrets)).or(Some(title))
            }
            (earlier, Some(kept)) => section(&format!("~ resource {key}"), details(earlier, kept, secrets)),
        });
    }
    let [old, new] = [before, after].map(|response| response.context.clone().unwrap_or_default());
    parts.extend(section("~ context", fields(Some(&old), &new, secrets)));
    for condition in &after.conditions {
        parts.push(format!("condition {}: {:?} ({})", condition.r#type, condition.status(), condition.reason));
    }
    for result in &after.results {
        let severity = match result.severity() {
            Severity::Fatal => "fatal",
            Severity::Normal => "result",
            Severity::Warning | Severity::Unspecified => "warning",
        };
        parts.push(format!("{severity}: {}", secrets.hidden_in(&result.message)));
    }
    parts
}

fn section(title: &str, lines: Vec<String>) -> Option<String> {
    (!lines.is_empty()).then(|| format!("{title}\n{}", indented(&lines.join("\n"), 4)))
}

/// How one resource has changed. Connection details are named, and never shown.
fn details(before: Option<&Resource>, after: &Resource, secrets: &Redactor) -> Vec<String> {
    let mut lines = fields(before.map(|before| &*before.resource), &after.resource, secrets);
    lines.retain(|line| !line.starts_with("+ apiVersion:") && !line.starts_with("+ kind:"));
    for (key, value) in &after.connection_details {
        if before.and_then(|before| before.connection_details.get(key)) != Some(value) {
            lines.push(format!("sets the connection detail {key}"));
        }
    }
    match (before.map_or(Ready::Unspecified, Resource::ready), after.ready()) {
        (before, after) if before == after => {}
        (_, Ready::True) => lines.push("calls it ready".into()),
        (_, Ready::False) => lines.push("calls it not ready".into()),
        (_, Ready::Unspecified) => lines.push("drops the verdict on its readiness".into()),
    }
    lines
}

fn fields(before: Option<&Value>, after: &Value, secrets: &Redactor) -> Vec<String> {
    let mut changes = diff::between(before, Some(after));
    for change in &mut changes {
        change.redact(secrets);
    }
    changes.iter().filter(|change| !change.path.segments().is_empty()).map(ToString::to_string).collect()
}
