//! A patch: reads a value from one object, transforms it, and writes it to another.

use plumb_api::fieldpath::{self, FieldPath, Segment};
use serde::Deserialize;
use serde_json::Value;

use super::datum::{Datum, Numbers};
use super::merge::Merge;
use super::object::{Budget, Object};
use super::schema;
use super::transform::Transform;
use crate::input::Invalid;
use crate::written::{choice, each, filled, nested, required};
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

/// A mistake that the real function notices only once a run reaches it. Compositions in use carry such mistakes in
/// patches whose source is never set, so refusing them early would break those.
pub(super) type Late<T> = Result<T, Invalid>;

/// Parses the path in an input field.
pub(super) fn path(field: &str, text: &str) -> Late<FieldPath> {
    text.parse().map_err(|error| Invalid::new(field, error))
}

/// Checks a patch that is not one of a resource's own.
pub(super) fn outside_a_resource(written: schema::Patch) -> Result<schema::Patch, Invalid> {
    if written.patch_set_name.is_some() {
        return Err(Invalid::new("patchSetName", "only a resource's own patches can name a PatchSet"));
    }
    Ok(written)
}

/// Why a patch wrote nothing.
pub(super) enum Failure {
    /// There is no value at this path, which the policy may allow.
    Missing(String),
    Error(String),
}

impl From<String> for Failure {
    fn from(why: String) -> Self {
        Self::Error(why)
    }
}

impl From<&Invalid> for Failure {
    fn from(invalid: &Invalid) -> Self {
        Self::Error(invalid.to_string())
    }
}

impl From<fieldpath::Error> for Failure {
    fn from(error: fieldpath::Error) -> Self {
        if error.is_not_found() { Self::Missing(error.to_string()) } else { Self::Error(error.to_string()) }
    }
}

impl Failure {
    pub(super) fn why(&self) -> &str {
        let (Self::Missing(why) | Self::Error(why)) = self;
        why
    }
}

pub(super) struct Patch {
    pub(super) r#type: Type,
    /// Whether the source must exist.
    pub(super) required: bool,
    source: Source,
    transforms: Vec<Late<Transform>>,
    merge: Late<Option<Merge>>,
    target: Late<FieldPath>,
    /// Whether the target's wildcards are expanded. Otherwise `*` is a field's name.
    expands: bool,
}

enum Source {
    Field(Late<FieldPath>),
    Combine { variables: Vec<Late<FieldPath>>, format: String },
}

impl Patch {
    pub(super) fn compile(written: schema::Patch) -> Result<Self, Invalid> {
        let name = written.r#type.filter(|name| !name.is_empty());
        let r#type = name.map_or(Ok(Type::FromCompositeFieldPath), |name| choice("type", Some(name)))?;
        let target = written.to_field_path.or_else(|| written.from_field_path.clone());
        let (source, target) = if r#type.combines() {
            (nested("combine", written.combine, Source::combine)?, filled("toFieldPath", target)?)
        } else {
            let from = filled("fromFieldPath", written.from_field_path)?;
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

    fn validate(&self, from_policy: Option<&str>) -> Result<(), Invalid> {
        each("transforms", Some(self.transforms.iter().collect()), |late| late.as_ref().map_err(Invalid::clone))?;
        self.merge.clone()?;
        match from_policy {
            None | Some("Optional" | "Required") => Ok(()),
            Some(_) => Err(Invalid::new("policy.fromFieldPath", "expected `Optional` or `Required`")),
        }
    }

    /// The mistakes that a run would find.
    pub(super) fn latent_problems(&self) -> Vec<Invalid> {
        let sources = match &self.source {
            Source::Field(path) => std::slice::from_ref(path),
            Source::Combine { variables, .. } => variables,
        };
        let paths = sources.iter().chain([&self.target]).filter_map(|path| path.clone().err());
        let transforms = self.transforms.iter().enumerate().filter_map(|(index, transform)| {
            Some(transform.as_ref().err()?.clone().within(format_args!("transforms[{index}]")))
        });
        paths.chain(transforms).chain(self.merge.clone().err()).collect()
    }

    pub(super) fn apply(&self, from: &Object, to: &mut Object, budget: &mut Budget) -> Result<(), Failure> {
        let value = self.value(from)?;
        let (merge, target) = (*self.merge.as_ref()?, self.target.as_ref()?);
        if self.expands {
            let targets = target.expand(&to.document)?;
            if targets.is_empty() {
                return Err(format!("toFieldPath {target} matches no field that exists").into());
            }
            targets.iter().try_for_each(|target| to.write(target, value.clone(), merge, budget))?;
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
            let transformed = transform.as_ref().map_err(Invalid::to_string).and_then(|step| step.apply(value));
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
    fn combine(written: schema::Combine) -> Result<Self, Invalid> {
        if filled("strategy", written.strategy)? != "string" {
            return Err(Invalid::new("strategy", "expected `string`"));
        }
        let format = required("string", written.string)?.fmt.unwrap_or_default();
        let variables = each("variables", written.variables, |variable| {
            Ok(path("combine.variables", &filled("fromFieldPath", variable.from_field_path)?))
        })?;
        required("variables", variables.first())?;
        Ok(Self::Combine { variables, format })
    }

    fn read(&self, from: &Object) -> Result<Datum, Failure> {
        let read = |path: &Late<FieldPath>| Ok(Datum::read(get(path.as_ref()?, &from.document)?, from.numbers));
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
