//! Finds the edits to an XRD that break the objects which are stored already.

use plumb_api::manifest::Manifest;
use plumb_api::xrd::Xrd;
use plumb_object::fieldpath::{FieldPath, Segment};
use plumb_object::json::{fields, items, text};
use plumb_object::{ObjectExt, ObjectRef};
use plumb_schema::{RULES, Severity, Violation};
use serde_json::{Value, json};

use crate::diagnostic::ViolationExt;
use crate::{Declared, Diagnostic, Library};

const LOWER_BOUNDS: [&str; 4] = ["minimum", "minLength", "minItems", "minProperties"];
const UPPER_BOUNDS: [&str; 4] = ["maximum", "maxLength", "maxItems", "maxProperties"];
/// Whether a change to one of these admits less cannot be told by looking.
const INCOMPARABLE: [&str; 11] = [
    "pattern",
    "format",
    "multipleOf",
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "x-kubernetes-list-type",
    "x-kubernetes-list-map-keys",
];
const PRESERVE: &str = "x-kubernetes-preserve-unknown-fields";

/// `old` holds XRDs as they are installed, and objects as they are stored.
pub(super) fn check(old: &[Manifest], library: &Library) -> Vec<Diagnostic> {
    let mut found = Vec::new();
    let mut compared = false;
    for manifest in old {
        let r#type = manifest.type_ref();
        if manifest.object.is::<Xrd>()
            && let Some(new) = library.xrds.get(manifest.object.name())
        {
            match Declared::new(manifest.clone()) {
                Ok(old) => found.extend(edits(&old, new)),
                Err(error) => found.push(error),
            }
            compared = true;
        } else if library.xrd_for(&r#type).or(library.xrd_offering(&r#type)).is_some() {
            found.extend(stored(manifest, library));
            compared = true;
        }
    }
    if !compared {
        let warning =
            Diagnostic::warning("--against holds no XRD with the name of one in the files, and no object of one");
        found.push(warning.help("give it the output of `kubectl get xrds -o yaml`, or the files before the edit"));
    }
    found
}

fn stored(manifest: &Manifest, library: &Library) -> Vec<Diagnostic> {
    let stored = format!("the stored {}", ObjectRef::to(&manifest.object));
    let invalid = format!("{stored} would no longer be valid");
    let violations = library.schemas.admit(&mut manifest.object.clone(), Some(&manifest.object));
    let located = |violation: Violation| {
        let about = if violation.is_error() { &invalid } else { &stored };
        violation.clone().about(about).at_path(manifest, &violation.path)
    };
    violations.into_iter().map(located).collect()
}

fn edits(old: &Declared<Xrd>, new: &Declared<Xrd>) -> Vec<Diagnostic> {
    let error = |field: &str, message: String| Diagnostic::error(message).at(&new.manifest, field);
    let immutable = [
        ("spec.names", old.spec.names != new.spec.names),
        ("spec.scope", old.scope() != new.scope()),
        ("spec.claimNames", old.spec.claim_names.is_some() && old.spec.claim_names != new.spec.claim_names),
    ];
    let mut found = Vec::new();
    for (field, is_changed) in immutable {
        if is_changed {
            found.push(error(field, format!("{field} cannot be changed")));
        }
    }
    for (before, written) in old.spec.versions.iter().zip(items(&old.manifest.object["spec"]["versions"])) {
        let name = &before.name;
        let Some((index, after)) = new.spec.versions.iter().enumerate().find(|(_, version)| version.name == *name)
        else {
            let removed = error("spec.versions", format!("version {name} is removed, and objects may be stored in it"));
            found.push(removed.help("keep it with `served: false` until every object has been rewritten"));
            continue;
        };
        if before.served && !after.served {
            let warning = Diagnostic::warning(format!("version {name} is no longer served, so its clients will fail"));
            found.push(warning.at(&new.manifest, &format!("spec.versions[{index}].served")));
        }
        let root: FieldPath = format!("spec.versions[{index}].schema.openAPIV3Schema").parse().unwrap_or_default();
        let mut comparison = Comparison::default();
        comparison.node(&written["schema"]["openAPIV3Schema"], root.find(&new.manifest.object).unwrap_or(&Value::Null));
        found.extend(comparison.found.into_iter().map(|violation| violation.at(&new.manifest, &root)));
    }
    found
}

#[derive(Default)]
struct Comparison {
    /// The path in the schema.
    place: Vec<Segment>,
    /// The path in an object of the field that is being compared.
    field: Vec<Segment>,
    found: Vec<Violation>,
}

impl Comparison {
    fn report(&mut self, severity: Severity, keyword: &str, problem: String, help: Option<&str>) {
        let field: FieldPath = self.field.iter().cloned().collect();
        let place = [self.place.clone(), vec![Segment::Field(keyword.into())]].concat();
        let problem = if self.field.is_empty() { problem } else { format!("{field}: {problem}") };
        self.found.push(Violation::new(severity, &place, problem).help(help.map(Into::into)));
    }

    fn node(&mut self, old: &Value, new: &Value) {
        let was = text(&old["type"]);
        let is = text(&new["type"]);
        if !is.is_empty() && was != is && (was, is) != ("integer", "number") {
            let was = if was.is_empty() { "any" } else { was };
            return self.report(
                Severity::Error,
                "type",
                format!("its type changes from {was} to {is}"),
                Some("add a new field"),
            );
        }
        self.breaking_edits(old, new);
        self.risky_edits(old, new);
        let others = &new["additionalProperties"];
        let is_open = new[PRESERVE] == true || others.is_object();
        for (name, before) in fields(&old["properties"]) {
            match new["properties"].get(name) {
                Some(after) => self.below(&["properties", name], Segment::Field(name.clone()), before, after),
                None if others.is_object() => {
                    self.below(&["additionalProperties"], Segment::Field(name.clone()), before, others)
                }
                None if is_open => {}
                None => {
                    let problem = format!("the field `{name}` is removed, so stored objects lose its value");
                    self.report(Severity::Error, "properties", problem, Some("keep it, and describe it as deprecated"));
                }
            }
        }
        for keyword in ["items", "additionalProperties"] {
            if old[keyword].is_object() && new[keyword].is_object() {
                self.below(&[keyword], Segment::Wildcard, &old[keyword], &new[keyword]);
            }
        }
        if old[PRESERVE] == true && !old["additionalProperties"].is_object() && others.is_object() {
            self.below(&["additionalProperties"], Segment::Wildcard, &json!({PRESERVE: true}), others);
        }
        if (old[PRESERVE] == true || old["additionalProperties"].is_object()) && !is_open {
            self.report(
                Severity::Error,
                PRESERVE,
                "it no longer keeps unknown fields, so stored objects lose them".into(),
                None,
            );
        }
    }

    fn below(&mut self, keywords: &[&str], step: Segment, old: &Value, new: &Value) {
        let depth = self.place.len();
        self.place.extend(keywords.iter().map(|keyword| Segment::Field((*keyword).into())));
        self.field.push(step);
        self.node(old, new);
        self.field.pop();
        self.place.truncate(depth);
    }

    /// Reports the edits after which some object that was valid is not.
    fn breaking_edits(&mut self, old: &Value, new: &Value) {
        for name in items(&new["required"]).iter().filter(|name| !items(&old["required"]).contains(name)).map(text) {
            if new["properties"][name].get("default").is_none() {
                let problem = format!("the field `{name}` becomes required, and stored objects may lack it");
                self.report(Severity::Error, "required", problem, Some("give it a default"));
            }
        }
        let before = items(&old["enum"]);
        let after = items(&new["enum"]);
        let lost = Vec::from_iter(before.iter().filter(|value| !after.contains(value)).map(Value::to_string));
        match (before, after) {
            ([], [_, ..]) => self.report(Severity::Error, "enum", "it is now limited to an enum".into(), None),
            (_, [_, ..]) if !lost.is_empty() => {
                self.report(Severity::Error, "enum", format!("it no longer allows {}", lost.join(", ")), None)
            }
            _ => {}
        }
        for keyword in LOWER_BOUNDS.into_iter().chain(UPPER_BOUNDS) {
            let is_tighter = match (old[keyword].as_f64(), new[keyword].as_f64()) {
                (_, None) => false,
                (None, Some(_)) => true,
                (Some(was), Some(now)) if LOWER_BOUNDS.contains(&keyword) => now > was,
                (Some(was), Some(now)) => now < was,
            };
            if is_tighter {
                self.report(Severity::Error, keyword, format!("{keyword} is tightened to {}", new[keyword]), None);
            }
        }
        if old["nullable"] == true && new["nullable"] != true {
            self.report(Severity::Error, "nullable", "it may no longer be null".into(), None);
        }
    }

    /// Warns of the edits whose harm depends on what the stored objects hold.
    fn risky_edits(&mut self, old: &Value, new: &Value) {
        let help = Some("check the stored objects by adding them to --against");
        let constrains = |value: &Value| !value.is_null() && *value != false && *value != "atomic";
        for keyword in
            INCOMPARABLE.into_iter().filter(|keyword| constrains(&new[keyword]) && new[keyword] != old[keyword])
        {
            self.report(Severity::Warning, keyword, format!("{keyword} changes, and stored objects may not fit"), help);
        }
        let is_new = |rule: &&Value| items(&old[RULES]).iter().all(|known| known["rule"] != rule["rule"]);
        for rule in items(&new[RULES]).iter().filter(is_new) {
            self.report(
                Severity::Warning,
                RULES,
                format!("stored objects may break the new rule {}", rule["rule"]),
                help,
            );
        }
        if old["default"].is_null() && !new["default"].is_null() {
            let problem = "it gains a default, which stored objects that leave it out take on at once".into();
            self.report(Severity::Warning, "default", problem, None);
        }
    }
}
