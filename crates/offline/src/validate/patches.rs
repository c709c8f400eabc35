//! Checks the bases and patches of function-patch-and-transform against the schemas on either side.

use plumb_builtins::{PatchPath, PatchPaths, Side, ValueType, patch_paths};
use plumb_function::Document;
use plumb_object::ObjectExt;
use plumb_object::fieldpath::FieldPath;
use plumb_object::json::items;
use plumb_schema::{check_fragment, resolve};
use serde_json::Value;

use super::Validator;
use super::input::Input;
use crate::Diagnostic;
use crate::diagnostic::ViolationExt;

/// The object that a patch reads or writes.
struct Patched<'a> {
    name: String,
    schema: &'a Value,
}

impl Validator<'_> {
    pub(super) fn patches(&mut self, input: &Input<'_>, composite: Option<&Value>) {
        let resources = items(&input.value["resources"]);
        let schemas: Vec<Option<Document>> = (0..resources.len()).map(|index| self.base(input, index)).collect();
        let patched = |side: &Side| match side {
            Side::Composite => Some(Patched { name: "the composite".into(), schema: composite? }),
            Side::Environment => None,
            Side::Resource(index) => {
                let resource = resources.get(*index)?;
                let schema = schemas.get(*index)?.as_deref()?;
                Some(Patched { name: format!("{} {}", resource["base"].kind(), resource["name"]), schema })
            }
        };
        for PatchPaths { sources, target, value } in patch_paths(input.value) {
            let mut type_at = |path: &PatchPath| match field_type(&path.path, &patched(&path.side)?) {
                Ok(r#type) => r#type,
                Err(error) => {
                    self.found.push(input.locate(error, &path.field));
                    None
                }
            };
            let read: Vec<Option<&str>> = sources.iter().map(&mut type_at).collect();
            let wanted = type_at(&target);
            let written = value.and_then(|value| type_name(value).or(read.first().copied().flatten()));
            if let (Some(written), Some(wanted)) = (written, wanted)
                && !fits(written, wanted)
            {
                let error =
                    Diagnostic::error(format!("this patch writes {written} to {}, which is {wanted}", target.path));
                self.found.push(input.locate(error.help("add a transform of type convert"), &target.field));
            }
        }
    }

    /// Checks one base, and returns its schema.
    fn base(&mut self, input: &Input<'_>, index: usize) -> Option<Document> {
        let base = &input.value["resources"][index]["base"];
        if base.kind().is_empty() || base.api_version().is_empty() {
            return None;
        }
        let r#type = base.type_ref();
        let field = input.path(&format!("resources[{index}].base"));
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

/// The type of a field, if its schema gives one. The built-in reports a path that cannot be parsed.
fn field_type<'a>(path: &str, patched: &Patched<'a>) -> Result<Option<&'a str>, Diagnostic> {
    let Ok(path) = path.parse::<FieldPath>() else { return Ok(None) };
    let schema = resolve(patched.schema, &path).map_err(|violation| violation.about(&patched.name))?;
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

/// Whether a value of one type can be written to a field of another. A number may be whole, so it fits an integer.
fn fits(written: &str, wanted: &str) -> bool {
    written == wanted || [written, wanted].iter().all(|name| matches!(*name, "integer" | "number"))
}
