//! What a test file says. The comments here are the descriptions in its JSON Schema.

use std::collections::BTreeMap;

use plumb_api::manifest::Manifest;
use plumb_object::ObjectExt;
use plumb_object::json::{fields, items};
use plumb_schema::check_value;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::diagnostic::ViolationExt;
use crate::{Declared, Diagnostic};

pub(super) const API_VERSION: &str = "plumbline.dev/v1";

type Object = Map<String, Value>;

/// A test of a Composition or an Operation, which `plumb test` runs without a cluster.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Test {
    /// What the test shows, in a few words.
    #[schemars(length(min = 1))]
    pub(super) name: String,
    /// The files and folders with the XRDs, Compositions, Functions, CRDs and the objects that exist, relative to this
    /// file. By default this file's folder or, if that is called tests, the one above.
    pub(super) files: Option<Vec<String>>,
    /// What happens, in order. After each step the composites run until nothing changes.
    #[schemars(length(min = 1))]
    pub(super) steps: Vec<Step>,
}

/// At most one action, and what to expect after it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub(super) struct Step {
    /// Applies an object, or the one in the files that KIND/NAME names. A composite or claim becomes the subject of
    /// the steps that follow, and a Composition makes a new revision.
    pub(super) apply: Option<Value>,
    /// Changes the subject by a merge patch, in which null removes a field.
    pub(super) edit: Option<Object>,
    /// Changes children by merge patches, as a person or another controller would. A nested child's key is PARENT/KEY.
    pub(super) edit_children: Option<BTreeMap<String, Object>>,
    /// Merges these into the status of children, as reports on their present spec.
    pub(super) status: Option<BTreeMap<String, Object>>,
    /// Makes these children Ready and Synced, for their present spec.
    pub(super) ready: Option<Vec<String>>,
    /// Makes a pipeline step return a fatal result, until it recovers.
    pub(super) fail: Option<Failure>,
    /// Makes the pipeline step of this name work again.
    pub(super) recover: Option<String>,
    /// Deletes the subject, or one of its children.
    pub(super) delete: Option<Deletion>,
    /// Runs an Operation once, and makes it the subject.
    pub(super) run: Option<OperationRun>,
    /// What must hold afterwards. A prune, an error or a refusal that is not listed here fails the test.
    #[serde(default)]
    pub(super) expect: Expectation,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Failure {
    /// The name of the pipeline step.
    pub(super) step: String,
    /// The message of the fatal result.
    pub(super) message: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct Deletion {
    /// The key of the child to delete, in place of the subject.
    pub(super) child: Option<String>,
    /// Whether to delete as kubectl delete --cascade=foreground and Argo CD do.
    #[serde(default)]
    pub(super) foreground: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub(super) struct OperationRun {
    /// The KIND/NAME of an Operation, CronOperation or WatchOperation in the files.
    pub(super) operation: String,
    /// The KIND/NAME of the object whose change starts it.
    pub(super) watched: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(deny_unknown_fields)]
pub(super) struct Expectation {
    /// Fields that the subject has. Null stands for an absent field, and a list must have exactly these items.
    pub(super) subject: Option<Object>,
    /// Whether the subject exists.
    pub(super) exists: Option<bool>,
    /// The subject's conditions by type: True, False, Unknown, null for absent, or an object with any of status,
    /// reason, message (a part of it) and current (false if it should be about an older generation).
    pub(super) conditions: BTreeMap<String, Value>,
    /// Fields that children have, by key. An empty object says that the child exists, and null that it does not.
    pub(super) children: BTreeMap<String, Value>,
    /// The keys of all children, nested ones included, in any order.
    pub(super) keys: Option<Vec<String>>,
    /// Fields that other objects have. Each has its apiVersion, kind and metadata.name, and any namespace.
    pub(super) objects: Vec<Object>,
    /// The keys of all children that this step deletes because the pipeline no longer returns them.
    pub(super) pruned: Vec<String>,
    /// The keys of all children that this step lets go of without deleting them.
    pub(super) released: Option<Vec<String>>,
    /// Keys of children that go during this step, each only after the one before it has gone.
    pub(super) deleted_in_order: Vec<String>,
    /// Parts of the reasons or messages of events in this step.
    pub(super) events: Vec<String>,
    /// A part of the error that a pipeline ends in, or for which a child is refused. For several errors, a list.
    pub(super) error: Texts,
    /// A part of the message with which the schema refuses this step's apply or edit.
    pub(super) refused: Option<String>,
    /// The name of a snapshot of the subject and its children. plumb test --update writes it.
    #[schemars(pattern(r"^[A-Za-z0-9_-]+$"))]
    pub(super) snapshot: Option<String>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub(super) enum Texts {
    One(String),
    Several(Vec<String>),
}

impl Default for Texts {
    fn default() -> Self {
        Self::Several(Vec::new())
    }
}

impl Texts {
    pub(super) fn all(&self) -> &[String] {
        match self {
            Self::One(text) => std::slice::from_ref(text),
            Self::Several(texts) => texts,
        }
    }
}

/// The JSON Schema of a test, for editors. `plumb test` holds test files to it too.
pub fn schema() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<Test>().to_value();
    simplify(&mut schema);
    schema["properties"]["apiVersion"] = json!({"type": "string", "enum": [API_VERSION]});
    schema["properties"]["kind"] = json!({"type": "string", "enum": ["Test"]});
    schema["required"] = json!(["apiVersion", "kind", "name", "steps"]);
    schema
}

/// An optional field is left out rather than null, and an editor wraps descriptions itself.
fn simplify(schema: &mut Value) {
    let Value::Object(keywords) = schema else { return };
    keywords.remove("default");
    for (keyword, value) in keywords {
        match (keyword.as_str(), &mut *value) {
            ("type", Value::Array(types)) => *value = types.first().cloned().unwrap_or_default(),
            ("description", Value::String(text)) => *text = text.replace('\n', " "),
            ("properties", Value::Object(properties)) => properties.values_mut().for_each(simplify),
            ("items" | "additionalProperties", inner) => simplify(inner),
            _ => {}
        }
    }
}

/// Whether a manifest is meant as a test. One with a mistaken apiVersion counts, so that it is refused.
pub(super) fn is_test(manifest: &Manifest) -> bool {
    let object = &manifest.object;
    object.api_version() == API_VERSION || (object.kind() == "Test" && object.get("steps").is_some())
}

pub(super) fn read(manifest: Manifest) -> Result<Declared<Test>, Diagnostic> {
    static SCHEMA: std::sync::LazyLock<Value> = std::sync::LazyLock::new(schema);
    if let Some(violation) = check_value(&manifest.object, &SCHEMA).into_iter().next() {
        return Err(violation.within(&manifest, &Default::default()));
    }
    for (index, step) in items(&manifest.object["steps"]).iter().enumerate() {
        check_step(step).map_err(|(field, error)| error.at(&manifest, &format!("steps[{index}].{field}")))?;
    }
    Declared::new(manifest)
}

/// A key without a value is usually wrong indentation, and would make a step do or check less than it seems to.
fn check_step(step: &Value) -> Result<(), (String, Diagnostic)> {
    let expectations = fields(&step["expect"]).map(|(name, value)| (format!("expect.{name}"), value));
    let mut all = fields(step).map(|(name, value)| (name.clone(), value)).chain(expectations);
    if let Some((field, _)) = all.find(|(_, value)| value.is_null()) {
        let help = if field == "delete" { "write `delete: {}`" } else { "indent what belongs to it further" };
        return Err((field.clone(), Diagnostic::error(format!("`{field}` has no value")).help(help)));
    }
    let actions: Vec<&String> = fields(step).map(|(name, _)| name).filter(|name| *name != "expect").collect();
    match actions[..] {
        [first, second, ..] => {
            let error = Diagnostic::error(format!("a step has one action, and this has `{first}` and `{second}`"));
            Err((second.clone(), error.help("start another step with `-`")))
        }
        _ => Ok(()),
    }
}
