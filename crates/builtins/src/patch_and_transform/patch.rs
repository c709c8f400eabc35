//! A patch: reads a value from one object, transforms it, and writes it to another.

use plumb_object::fieldpath::{self, FieldPath, Segment};
use serde::Deserialize;
use serde_json::Value;

use super::datum::{Datum, Numbers};
use super::failure::Failure;
use super::merge::Merge;
use super::object::{Budget, Object};
use super::schema;
use super::transform::Transform;
use crate::input::InvalidInput;
use crate::raw::{choice, each, nested, non_empty, required};
use plumb_go_template::go;

/// A patch's `type`. Which objects it connects also depends on where it stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(super) enum Type {
    FromCompositeFieldPath,
    ToCompositeFieldPath,
    FromEnvironmentFieldPath,
    ToEnvironmentFieldPath,
    CombineFromComposite,
    CombineToComposite,
    CombineFromEnvironment,
    CombineToEnvironment,
}

impl Type {
    pub(super) fn combines(self) -> bool {
        matches!(
            self,
            Self::CombineFromComposite
                | Self::CombineToComposite
                | Self::CombineFromEnvironment
                | Self::CombineToEnvironment
        )
    }
}

/// A compiled part of the input, or a mistake that the real function notices only once a run reaches it. Compositions
/// in use carry such mistakes in patches whose source is never set, so refusing them early would break those.
pub(super) type Deferred<T> = Result<T, InvalidInput>;

/// Parses the path in an input field.
pub(super) fn path(field: &str, text: &str) -> Deferred<FieldPath> {
    text.parse().map_err(|error| InvalidInput::new(field, error))
}

/// Checks a patch that is not one of a resource's own.
pub(super) fn outside_a_resource(written: schema::Patch) -> Result<schema::Patch, InvalidInput> {
    if written.patch_set_name.is_some() {
        return Err(InvalidInput::new("patchSetName", "only a resource's own patches can name a PatchSet"));
    }
    Ok(written)
}

pub(super) struct Patch {
    pub(super) r#type: Type,
    /// Whether the source must exist.
    pub(super) required: bool,
    source: Source,
    transforms: Vec<Deferred<Transform>>,
    merge: Deferred<Option<Merge>>,
    target: Deferred<FieldPath>,
    /// Whether the target's wildcards are expanded. Otherwise `*` is a field's name.
    expands: bool,
}

enum Source {
    Field(Deferred<FieldPath>),
    Combine { variables: Vec<Deferred<FieldPath>>, format: String },
}

impl Patch {
    pub(super) fn compile(written: schema::Patch) -> Result<Self, InvalidInput> {
        let name = written.r#type.filter(|name| !name.is_empty());
        let r#type = name.map_or(Ok(Type::FromCompositeFieldPath), |name| choice("type", Some(name)))?;
        let target = written.to_field_path.or_else(|| written.from_field_path.clone());
        let (source, target) = if r#type.combines() {
            (nested("combine", written.combine, Source::combine)?, non_empty("toFieldPath", target)?)
        } else {
            let from = non_empty("fromFieldPath", written.from_field_path)?;
            (Source::Field(path("fromFieldPath", &from)), target.unwrap_or_default())
        };
        let policy = written.policy.unwrap_or_default();
        let patch = Self {
            r#type,
            required: policy.from_field_path.as_deref() == Some("Required"),
            source,
            transforms: written.transforms.into_iter().flatten().map(Transform::compile).collect(),
            merge: Merge::compile(policy.to_field_path),
            target: path("toFieldPath", &target),
            expands: !r#type.combines() && target.contains("[*]"),
        };
        // The real function validates neither the transforms nor the policy of a patch that combines.
        if !r#type.combines() {
            patch.validate(policy.from_field_path.as_deref())?;
        }
        Ok(patch)
    }

    fn validate(&self, from_policy: Option<&str>) -> Result<(), InvalidInput> {
        each("transforms", Some(self.transforms.iter().collect()), |late| late.as_ref().map_err(InvalidInput::clone))?;
        self.merge.clone()?;
        match from_policy {
            None | Some("Optional" | "Required") => Ok(()),
            Some(_) => Err(InvalidInput::new("policy.fromFieldPath", "expected `Optional` or `Required`")),
        }
    }

    /// The mistakes that a run would find.
    pub(super) fn latent_problems(&self) -> Vec<InvalidInput> {
        let sources = match &self.source {
            Source::Field(path) => std::slice::from_ref(path),
            Source::Combine { variables, .. } => variables,
        };
        let mut problems = Vec::new();
        for path in sources.iter().chain([&self.target]) {
            if let Err(problem) = path {
                problems.push(problem.clone());
            }
        }
        for (index, transform) in self.transforms.iter().enumerate() {
            if let Err(problem) = transform {
                problems.push(problem.clone().within(format_args!("transforms[{index}]")));
            }
        }
        if let Err(problem) = &self.merge {
            problems.push(problem.clone());
        }
        problems
    }

    pub(super) fn apply(&self, from: &Object, to: &mut Object, budget: &mut Budget) -> Result<(), Failure> {
        let value = self.value(from)?;
        let (merge, target) = (*self.merge.as_ref()?, self.target.as_ref()?);
        if self.expands {
            let targets = target.expand(&to.document)?;
            if targets.is_empty() {
                return Err(format!("toFieldPath {target} matches no field that exists").into());
            }
            for target in &targets {
                to.write(target, value.clone(), merge, budget)?;
            }
        } else {
            to.write(target, value, merge, budget)?;
        }
        to.numbers = Numbers::Integers;
        if to.has_kind() {
            Ok(())
        } else {
            Err("the patched object has no valid apiVersion and kind".to_owned().into())
        }
    }

    fn value(&self, from: &Object) -> Result<Datum, Failure> {
        let mut value = self.source.read(from)?;
        for (index, transform) in self.transforms.iter().enumerate() {
            let transformed = transform.as_ref().map_err(InvalidInput::to_string).and_then(|step| step.apply(value));
            value = transformed.map_err(|why| format!("transforms[{index}]: {why}"))?;
        }
        // The real function passes a copied value through JSON first, which decides what counts as a duplicate.
        if matches!((&self.source, &self.merge), (Source::Field(_), Ok(Some(_)))) {
            value = Datum::read(&value.into_json().map_err(String::from)?, Numbers::Integers);
        }
        Ok(value)
    }
}

impl Source {
    fn combine(written: schema::Combine) -> Result<Self, InvalidInput> {
        if non_empty("strategy", written.strategy)? != "string" {
            return Err(InvalidInput::new("strategy", "expected `string`"));
        }
        let format = required("string", written.string)?.fmt.unwrap_or_default();
        let variables = each("variables", written.variables, |variable| {
            Ok(path("combine.variables", &non_empty("fromFieldPath", variable.from_field_path)?))
        })?;
        required("variables", variables.first())?;
        Ok(Self::Combine { variables, format })
    }

    fn read(&self, from: &Object) -> Result<Datum, Failure> {
        let read = |path: &Deferred<FieldPath>| Ok(Datum::read(get(path.as_ref()?, &from.document)?, from.numbers));
        match self {
            Self::Field(path) => read(path),
            Self::Combine { variables, format } => {
                let values = variables.iter().map(read).collect::<Result<Vec<_>, Failure>>()?;
                Ok(Datum::Text(go::fmt::sprintf(format, &values).map_err(String::from)?))
            }
        }
    }
}

/// Words a miss as the real function does, because the words end up in events that people search for.
fn get<'a>(path: &FieldPath, object: &'a Value) -> Result<&'a Value, Failure> {
    path.get(object).map_err(|error| {
        if let fieldpath::Error::NotFound(missing) = &error
            && let Some((Segment::Field(_) | Segment::Wildcard, parent)) = missing.segments().split_last()
            && let parent = parent.iter().cloned().collect::<FieldPath>()
            && parent.find(object).is_some_and(Value::is_null)
        {
            return Failure::Missing(format!("{parent}: expected map, got nil"));
        }
        error.into()
    })
}
