//! Traces the API server's refusal of an object back to its file, line and field.

use plumb_api::manifest::{self, Manifest};
use plumb_api::wording::printable;
use plumb_client::FieldError;
use plumb_object::ObjectExt;

const TYPE_MISMATCH: &str = "failed to create typed patch object: ";

/// One line for each thing that is wrong.
pub(super) fn explain(manifest: &Manifest, code: u16, message: &str, causes: &[FieldError]) -> String {
    let mut field_errors: Vec<_> = causes
        .iter()
        .filter(|cause| cause.field.contains(char::is_alphabetic) && cause.field != "<nil>")
        .map(|cause| (&*cause.field, &*cause.message))
        .collect();
    if field_errors.is_empty() {
        field_errors = message.lines().filter_map(parse_field_error).collect();
    }

    // The API server likes to quote the value that it refuses.
    let is_secret = manifest.object.kind() == "Secret";
    let line = |(field, problem): (&str, &str)| {
        let problem = if is_secret || problem.is_empty() {
            "refused (the reason is withheld, as it may quote the value)"
        } else {
            problem
        };
        let problem = without_go_syntax(problem);
        manifest::Error { origin: manifest.locate(locatable(field)), message: format!("{field}: {problem}") }
    };
    let mut lines: Vec<_> = field_errors.into_iter().map(line).collect();
    if lines.is_empty() {
        lines.push(whole_object(manifest, code, message, is_secret));
    }
    lines.iter().map(|line| printable(&line.to_string())).collect::<Vec<_>>().join("\n")
}

fn whole_object(manifest: &Manifest, code: u16, message: &str, is_secret: bool) -> manifest::Error {
    if code == 404 && message.starts_with("namespaces ") {
        return manifest.error("metadata.namespace", message);
    }
    let message = if is_secret {
        format!("refused with status {code} (the reason is withheld, as it may quote a value)")
    } else {
        message.to_owned()
    };
    manifest::Error { origin: manifest.origin.clone(), message }
}

/// Unknown fields and wrong types come without causes, as `…: .spec.size: expected numeric, got string`.
fn parse_field_error(line: &str) -> Option<(&str, &str)> {
    // The client has reworded it like this if it was about a Secret's value.
    if let Some((start, _)) = line.split_once(" must be a string").filter(|_| line.starts_with(TYPE_MISMATCH)) {
        return Some((start.rsplit(' ').next()?, "must be a string"));
    }
    let rest = line.trim_start().strip_prefix('.').or_else(|| Some(line.split_once(": .")?.1))?;
    rest.split_once(": ")
}

fn without_go_syntax(problem: &str) -> String {
    match problem.split_once("&value.valueUnstructured{Value:") {
        Some((start, value)) => format!("{start}{}", value.strip_suffix('}').unwrap_or(value)),
        None => problem.to_owned(),
    }
}

/// The part of a path before any list key such as `[name="web"]`, which a manifest cannot look up.
fn locatable(field: &str) -> &str {
    field.split_once('=').and_then(|(start, _)| start.rsplit_once('[')).map_or(field, |(list, _)| list)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn explained(kind: &str, status: Value) -> String {
        let text = format!("apiVersion: v1\nkind: {kind}\nspec:\n  size: x\n  ports:\n  - name: web\n");
        let causes: Option<Vec<FieldError>> = serde_json::from_value(status["details"]["causes"].clone()).unwrap();
        let (code, message) = (status["code"].as_u64().unwrap() as u16, status["message"].as_str().unwrap_or_default());
        explain(&manifest::parse("a.yaml", text.as_bytes()).unwrap()[0], code, message, &causes.unwrap_or_default())
    }

    #[test]
    fn a_cause_names_its_line() {
        let causes = json!([{"field": "spec.size", "message": "too small"}, {"field": "<nil>", "message": "noise"}]);
        let said = explained("App", json!({"code": 422, "details": {"causes": causes}}));
        assert!(said.starts_with("a.yaml:4") && said.ends_with("spec.size: too small"), "{said}");
    }

    #[test]
    fn fields_are_found_in_the_text_of_a_failed_apply() {
        let message = "failed to create typed patch object (/a; v1, Kind=App): errors:\n  \
            .spec.size: got &value.valueUnstructured{Value:1}\n  .spec.ports[name=\"web\"].prot: field not declared in schema";
        let said = explained("App", json!({"code": 500, "message": message}));
        let lines: Vec<_> = said.lines().collect();
        assert!(lines[0].starts_with("a.yaml:4") && lines[0].ends_with("spec.size: got 1"), "{said}");
        assert!(lines[1].starts_with("a.yaml:5") && lines[1].ends_with("prot: field not declared in schema"), "{said}");
    }

    #[test]
    fn a_secrets_value_is_not_repeated() {
        for message in ["failed (/a): .spec.size: expected string, got 4711", "cannot decode 4711"] {
            let said = explained("Secret", json!({"code": 500, "message": message}));
            assert!(said.starts_with("a.yaml:") && !said.contains("4711"), "{said}");
        }
    }
}
