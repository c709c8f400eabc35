//! Checks the bases and patches of function-patch-and-transform against the schemas on either side.

use plumb_api::fieldpath::FieldPath;
use plumb_builtins::{PatchPath, PatchPaths, Side, ValueType, patch_paths};
use plumb_function::Document;
use plumb_object::ObjectRef;
use plumb_object::json::{items, text};
use plumb_schema::{check_fragment, resolve};
use serde_json::Value;

use super::Validator;
use super::pipeline::Input;
use crate::Diagnostic;
use crate::diagnostic::ViolationExt;

/// What a path leads into.
struct Subject<'a> {
    name: String,
    schema: &'a Value,
}

impl Validator<'_> {
    pub(super) fn patches(&mut self, input: &Input<'_>, composite: Option<&Value>) {
        let resources = items(&input.value["resources"]);
        let schemas: Vec<Option<Document>> = (0..resources.len()).map(|index| self.base(input, index)).collect();
        let subject = |side: &Side| match side {
            Side::Composite => Some(Subject { name: "the composite".into(), schema: composite? }),
            Side::Environment => None,
            Side::Resource(index) => {
                let (resource, schema) = (resources.get(*index)?, schemas.get(*index)?.as_deref()?);
                Some(Subject { name: format!("{} {}", text(&resource["base"]["kind"]), resource["name"]), schema })
            }
        };
        for PatchPaths { sources, target, value } in patch_paths(input.value) {
            let mut type_at = |path: &PatchPath| {
                let found = field_type(&path.path, &subject(&path.side)?);
                found.map_err(|miss| self.found.push(input.blame(miss, &path.field))).ok()?
            };
            let read: Vec<Option<&str>> = sources.iter().map(&mut type_at).collect();
            let wanted = type_at(&target);
            let written = value.and_then(|value| type_name(value).or(read.first().copied().flatten()));
            if let Some((written, wanted)) = written.zip(wanted).filter(|(written, wanted)| !fits(written, wanted)) {
                let error =
                    Diagnostic::error(format!("this patch writes {written} to {}, which is {wanted}", target.path));
                self.found.push(input.blame(error.help("add a transform of type convert"), &target.field));
            }
        }
    }

    /// Checks one base, and returns its schema.
    fn base(&mut self, input: &Input<'_>, index: usize) -> Option<Document> {
        let (base, field) = (&input.value["resources"][index]["base"], input.path(&format!("resources[{index}].base")));
        let r#type = Some(ObjectRef::to(base).r#type).filter(|it| !it.kind.is_empty() && !it.api_version.is_empty())?;
        self.note_kind(&r#type, input.manifest, &format!("{field}.kind"));
        let schema = self.library.schemas.get(&r#type).map(|kind| kind.schema);
        let violations = match &schema {
            Some(schema) => check_fragment(base, schema),
            None => Vec::from_iter(self.library.schemas.unknown_version(&r#type)),
        };
        let root: FieldPath = field.parse().unwrap_or_default();
        self.found.extend(violations.into_iter().map(|violation| violation.within(input.manifest, &root)));
        schema
    }
}

/// The type of a field, if its schema gives one. The built-in has a say on a path that cannot be parsed.
fn field_type<'a>(path: &str, subject: &Subject<'a>) -> Result<Option<&'a str>, Diagnostic> {
    let Ok(path) = path.parse::<FieldPath>() else { return Ok(None) };
    let schema = resolve(subject.schema, &path).map_err(|miss| miss.about(&subject.name))?;
    Ok(schema["type"].as_str().filter(|_| schema["format"] != "int-or-string"))
}

fn type_name(value: ValueType) -> Option<&'static str> {
    match value {
        ValueType::Unchanged => None,
        ValueType::String => Some("string"),
        ValueType::Integer => Some("integer"),
        ValueType::Number => Some("number"),
        ValueType::Boolean => Some("boolean"),
        ValueType::Object => Some("object"),
        ValueType::Array => Some("array"),
    }
}

/// A number may well be whole.
fn fits(written: &str, wanted: &str) -> bool {
    written == wanted || [written, wanted].iter().all(|name| matches!(*name, "integer" | "number"))
}
