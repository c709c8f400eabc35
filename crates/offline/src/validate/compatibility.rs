//! Finds the edits to an XRD that break the objects which are stored already.

use plumb_api::fieldpath::{FieldPath, Segment};
use plumb_api::manifest::Manifest;
use plumb_api::xrd::Xrd;
use plumb_object::ObjectRef;
use plumb_object::json::{fields, items, text};
use plumb_schema::{RULES, Severity, Violation};
use serde_json::{Value, json};

use crate::diagnostic::ViolationExt;
use crate::library::is;
use crate::{Declared, Diagnostic, Library};

const LOWER_BOUNDS: [&str; 4] = ["minimum", "minLength", "minItems", "minProperties"];
const UPPER_BOUNDS: [&str; 4] = ["maximum", "maxLength", "maxItems", "maxProperties"];
/// Whether a change to one of these admits less cannot be told by looking.
const OPAQUE: [&str; 11] = [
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
    let (mut found, mut compared) = (Vec::new(), false);
    for manifest in old {
        let r#type = manifest.type_ref();
        if let Some(new) = library.xrds.get(text(&manifest.object["metadata"]["name"])).filter(|_| is::<Xrd>(manifest))
        {
            found.extend(Declared::new(manifest.clone()).map_or_else(|error| vec![error], |old| edits(&old, new)));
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
    let fixed = [
        ("spec.names", old.spec.names != new.spec.names),
        ("spec.scope", old.scope() != new.scope()),
        ("spec.claimNames", old.spec.claim_names.is_some() && old.spec.claim_names != new.spec.claim_names),
    ];
    let changed = fixed.into_iter().filter(|(_, changed)| *changed);
    let mut found = Vec::from_iter(changed.map(|(field, _)| error(field, format!("{field} cannot be changed"))));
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
    /// The way through the schema.
    place: Vec<Segment>,
    /// The way through an object.
    field: Vec<Segment>,
    found: Vec<Violation>,
}

impl Comparison {
    fn say(&mut self, severity: Severity, keyword: &str, problem: String, help: Option<&str>) {
        let field: FieldPath = self.field.iter().cloned().collect();
        let place = [self.place.clone(), vec![Segment::Field(keyword.into())]].concat();
        let problem = if self.field.is_empty() { problem } else { format!("{field}: {problem}") };
        self.found.push(Violation { severity, ..Violation::error(&place, problem).help(help.map(Into::into)) });
    }

    fn node(&mut self, old: &Value, new: &Value) {
        let (was, is) = (text(&old["type"]), text(&new["type"]));
        if !is.is_empty() && was != is && (was, is) != ("integer", "number") {
            let was = if was.is_empty() { "any" } else { was };
            return self.say(
                Severity::Error,
                "type",
                format!("its type changes from {was} to {is}"),
                Some("add a new field"),
            );
        }
        self.narrowing(old, new);
        self.doubts(old, new);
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
                    self.say(Severity::Error, "properties", problem, Some("keep it, and describe it as deprecated"));
                }
            }
        }
        for keyword in
            ["items", "additionalProperties"].into_iter().filter(|it| old[it].is_object() && new[it].is_object())
        {
            self.below(&[keyword], Segment::Wildcard, &old[keyword], &new[keyword]);
        }
        if old[PRESERVE] == true && !old["additionalProperties"].is_object() && others.is_object() {
            self.below(&["additionalProperties"], Segment::Wildcard, &json!({PRESERVE: true}), others);
        }
        if (old[PRESERVE] == true || old["additionalProperties"].is_object()) && !is_open {
            self.say(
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

    /// The edits after which some object that was valid is not.
    fn narrowing(&mut self, old: &Value, new: &Value) {
        for name in items(&new["required"]).iter().filter(|name| !items(&old["required"]).contains(name)).map(text) {
            if new["properties"][name].get("default").is_none() {
                let problem = format!("the field `{name}` becomes required, and stored objects may lack it");
                self.say(Severity::Error, "required", problem, Some("give it a default"));
            }
        }
        let (before, after) = (items(&old["enum"]), items(&new["enum"]));
        let lost = Vec::from_iter(before.iter().filter(|value| !after.contains(value)).map(Value::to_string));
        match (before, after) {
            ([], [_, ..]) => self.say(Severity::Error, "enum", "it is now limited to an enum".into(), None),
            (_, [_, ..]) if !lost.is_empty() => {
                self.say(Severity::Error, "enum", format!("it no longer allows {}", lost.join(", ")), None)
            }
            _ => {}
        }
        for (keyword, sign) in LOWER_BOUNDS.map(|it| (it, 1.0)).into_iter().chain(UPPER_BOUNDS.map(|it| (it, -1.0))) {
            if new[keyword].as_f64().is_some_and(|now| old[keyword].as_f64().is_none_or(|was| now * sign > was * sign))
            {
                self.say(Severity::Error, keyword, format!("{keyword} is tightened to {}", new[keyword]), None);
            }
        }
        if old["nullable"] == true && new["nullable"] != true {
            self.say(Severity::Error, "nullable", "it may no longer be null".into(), None);
        }
    }

    /// The edits that only the stored objects themselves can clear.
    fn doubts(&mut self, old: &Value, new: &Value) {
        let help = Some("check the stored objects by adding them to --against");
        let constrains = |value: &Value| !value.is_null() && *value != false && *value != "atomic";
        for keyword in OPAQUE.into_iter().filter(|keyword| constrains(&new[keyword]) && new[keyword] != old[keyword]) {
            self.say(Severity::Warning, keyword, format!("{keyword} changes, and stored objects may not fit"), help);
        }
        let is_new = |rule: &&Value| items(&old[RULES]).iter().all(|known| known["rule"] != rule["rule"]);
        for rule in items(&new[RULES]).iter().filter(is_new) {
            self.say(Severity::Warning, RULES, format!("stored objects may break the new rule {}", rule["rule"]), help);
        }
        if old["default"].is_null() && !new["default"].is_null() {
            let problem = "it gains a default, which stored objects that leave it out take on at once".into();
            self.say(Severity::Warning, "default", problem, None);
        }
    }
}
