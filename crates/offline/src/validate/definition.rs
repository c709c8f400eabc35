//! Checks the schema in an XRD, which the API server looks at only once it has become a CRD.

use plumb_api::xrd::{Xrd, schema_keywords};
use plumb_object::fieldpath::{FieldPath, Segment};
use plumb_object::json::{fields, items, text};
use plumb_schema::{RULES, Rule, Severity, Violation, apply_defaults, check_value, resolve};
use serde_json::Value;

use super::annotations;
use crate::diagnostic::ViolationExt;
use crate::text::{nearest, suggest};
use crate::{Declared, Diagnostic};

const TYPES: [&str; 6] = ["array", "boolean", "integer", "number", "object", "string"];
/// The keywords of JSON Schema that Kubernetes refuses.
const UNSUPPORTED: [&str; 6] = ["$ref", "additionalItems", "definitions", "dependencies", "id", "patternProperties"];

pub(super) fn check(xrd: &Declared<Xrd>) -> Vec<Diagnostic> {
    let mut found = annotations::prune_defaults(&xrd.manifest, &xrd.metadata);
    let name = format!("{}.{}", xrd.spec.names.plural, xrd.spec.group);
    if xrd.metadata.name != name {
        let error = Diagnostic::error("an XRD's name must be its plural, a dot and its group");
        found.push(error.at(&xrd.manifest, "metadata.name").help(format!("call it {name}")));
    }
    for (index, version) in items(&xrd.manifest.object["spec"]["versions"]).iter().enumerate() {
        if xrd.spec.versions.iter().take(index).any(|earlier| version["name"] == earlier.name) {
            let error = Diagnostic::error(format!("an earlier version is called {} too", version["name"]));
            found.push(error.at(&xrd.manifest, &format!("spec.versions[{index}].name")));
        }
        let mut linter = SchemaLinter::default();
        linter.node(&version["schema"]["openAPIV3Schema"]);
        let root: FieldPath = format!("spec.versions[{index}].schema.openAPIV3Schema").parse().unwrap_or_default();
        found.extend(linter.found.into_iter().map(|violation| violation.at(&xrd.manifest, &root)));
    }
    found
}

#[derive(Default)]
struct SchemaLinter {
    path: Vec<Segment>,
    found: Vec<Violation>,
}

impl SchemaLinter {
    fn report(&mut self, severity: Severity, keyword: &[Segment], problem: impl Into<String>, help: Option<String>) {
        self.found.push(Violation::new(severity, &[&self.path, keyword].concat(), problem).help(help));
    }

    fn node(&mut self, schema: &Value) {
        if !schema.is_object() {
            return;
        }
        self.keywords(schema);
        // The CRD makes objects of the root and of its own fields, such as `spec`, so those need no type.
        if !matches!(&self.path[..], [] | [_, _]) || schema.get("type").is_some() {
            self.structure(schema);
        }
        self.values(schema);
        for (index, rule) in items(&schema[RULES]).iter().enumerate() {
            self.rule(index, rule, schema);
        }
        for (name, property) in fields(&schema["properties"]) {
            self.below(&["properties", name], property);
        }
        for keyword in ["items", "additionalProperties"] {
            self.below(&[keyword], &schema[keyword]);
        }
    }

    fn below(&mut self, keys: &[&str], schema: &Value) {
        let depth = self.path.len();
        self.path.extend(keys.iter().map(|key| field(key)));
        self.node(schema);
        self.path.truncate(depth);
    }

    fn keywords(&mut self, schema: &Value) {
        for (keyword, value) in fields(schema) {
            if UNSUPPORTED.contains(&keyword.as_str()) || (keyword == "uniqueItems" && *value == true) {
                let help = (keyword == "uniqueItems").then(|| "use `x-kubernetes-list-type: set`".into());
                self.report(Severity::Error, &[field(keyword)], format!("Kubernetes does not allow `{keyword}`"), help);
            } else if !schema_keywords().any(|known| known.eq_ignore_ascii_case(keyword)) {
                let help = match nearest(keyword, schema_keywords()) {
                    _ if value.get("type").is_some() => Some("if it is a field, put it under `properties`".into()),
                    nearest => nearest.map(|nearest| format!("did you mean `{nearest}`?")),
                };
                self.report(
                    Severity::Warning,
                    &[field(keyword)],
                    format!("`{keyword}` is no keyword, and is ignored"),
                    help,
                );
            }
        }
    }

    fn structure(&mut self, schema: &Value) {
        let has =
            |keyword: &str| fields(schema).any(|(key, value)| key.eq_ignore_ascii_case(keyword) && *value != false);
        match schema["type"].as_str() {
            None if !has("type")
                && !has("x-kubernetes-int-or-string")
                && !has("x-kubernetes-preserve-unknown-fields") =>
            {
                self.report(Severity::Error, &[], "this field has no `type`", suggest("", TYPES));
            }
            Some(name) if !TYPES.contains(&name) => {
                self.report(Severity::Error, &[field("type")], format!("{name:?} is not a type"), suggest(name, TYPES));
            }
            Some("array") if !has("items") => self.report(Severity::Error, &[], "an array needs `items`", None),
            _ => {}
        }
        let extra = &schema["additionalProperties"];
        if self.path.len() > 2 && fields(&schema["properties"]).next().is_some() && !extra.is_null() && *extra != true {
            let problem = "`additionalProperties` cannot stand beside `properties`";
            self.report(Severity::Error, &[field("additionalProperties")], problem, None);
        }
    }

    fn values(&mut self, schema: &Value) {
        if let Some(Err(why)) = schema["pattern"].as_str().map(plumb_regexp::compile) {
            let (severity, message) = match why {
                plumb_regexp::Error::Syntax(_) => (Severity::Error, format!("this is no regular expression: {why}")),
                _ => (Severity::Warning, format!("values cannot be checked against this: {why}")),
            };
            self.report(severity, &[field("pattern")], message, None);
        }
        let properties = || fields(&schema["properties"]).map(|(name, _)| name.as_str());
        let is_closed = !self.path.is_empty()
            && properties().next().is_some()
            && schema["x-kubernetes-preserve-unknown-fields"] != true;
        for (index, name) in items(&schema["required"]).iter().map(text).enumerate() {
            if is_closed && !properties().any(|declared| declared == name) {
                let problem = format!("`{name}` is required, and is not among the properties");
                self.report(
                    Severity::Error,
                    &[field("required"), Segment::Index(index)],
                    problem,
                    suggest(name, properties()),
                );
            }
        }
        if let Some(mut default) = schema.get("default").filter(|default| !default.is_null()).cloned() {
            apply_defaults(&mut default, schema);
            for violation in check_value(&default, schema).into_iter().filter(Violation::is_error) {
                self.report(
                    Severity::Error,
                    &[field("default")],
                    format!("the default is not valid: {violation}"),
                    violation.help,
                );
            }
        }
    }

    fn rule(&mut self, index: usize, validation: &Value, schema: &Value) {
        let place = [field(RULES), Segment::Index(index), field("rule")];
        let rule = match Rule::compile(text(&validation["rule"])) {
            Ok(rule) => rule,
            Err(error @ plumb_status::cel::Error::Syntax { .. }) => {
                return self.report(Severity::Error, &place, error.to_string(), None);
            }
            Err(error) => return self.report(Severity::Unchecked, &place, error.to_string(), None),
        };
        // The top two levels gain the fields that the CRD adds, and escaped names are not the schema's.
        let is_plain = |names: &&Vec<&str>| {
            !names
                .iter()
                .any(|name| name.contains("__") || ADDED_FIELD_PREFIXES.iter().any(|prefix| name.starts_with(prefix)))
        };
        let selections = rule.selections();
        let mut paths = selections.iter().filter(is_plain).map(|names| names.iter().map(|name| field(name)).collect());
        if let Some(miss) = paths.find_map(|path: FieldPath| resolve(schema, &path).err()) {
            self.report(Severity::Error, &place, format!("this rule reads {miss}"), miss.help);
        }
    }
}

/// How the names of the fields start that a CRD has, and its XRD does not declare.
const ADDED_FIELD_PREFIXES: [&str; 7] =
    ["crossplane", "composit", "resourceRef", "claim", "writeConnection", "conditions", "connectionDetails"];

fn field(name: &str) -> Segment {
    Segment::Field(name.to_owned())
}
