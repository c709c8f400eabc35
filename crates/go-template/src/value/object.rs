//! The Go structs that functions return.

use std::any::Any;
use std::rc::Rc;

use super::Value;
use crate::go::time::Time;
use crate::version::Version;

/// A value of one of Go's struct types.
#[derive(Clone, PartialEq)]
pub enum Object {
    /// A `time.Time`.
    Time(Time),
    /// Kubernetes' wrapper of a time. It has the same methods, but Sprig does not know it.
    WrappedTime(Time),
    /// A `semver.Version`.
    Version {
        /// The version itself.
        version: Version,
        /// Whether Go has a pointer to it. `semver` gives a pointer, and its methods give values.
        pointer: bool,
    },
    /// A struct that one of the host's functions returns.
    Struct(Rc<dyn Struct>),
}

/// A Go struct that the host defines. It has fields, and no methods.
pub trait Struct: Any {
    /// What `typeOf` says.
    fn go_type(&self) -> &'static str;
    /// Its public fields, in the order of their declaration.
    fn fields(&self) -> Vec<(&'static str, Value)>;
    /// The fields that its JSON has, under their names there.
    fn json_fields(&self) -> Vec<(String, Value)>;
    /// Go's `==`.
    fn equals(&self, other: &dyn Any) -> bool;
}

impl PartialEq for dyn Struct {
    fn eq(&self, other: &Self) -> bool {
        self.equals(other)
    }
}

impl Object {
    pub(crate) fn go_type(&self) -> &'static str {
        match self {
            Self::Time(_) => "time.Time",
            Self::WrappedTime(_) => "v1.Time",
            Self::Version { pointer: true, .. } => "*semver.Version",
            Self::Version { pointer: false, .. } => "semver.Version",
            Self::Struct(custom) => custom.go_type(),
        }
    }

    /// What its `String` method gives, if it has one.
    pub(crate) fn string(&self) -> Option<String> {
        match self {
            Self::Time(time) | Self::WrappedTime(time) => Some(time.to_string()),
            Self::Version { version, .. } => Some(version.to_string()),
            Self::Struct(_) => None,
        }
    }

    /// Its public fields, in the order of their declaration.
    pub(crate) fn fields(&self) -> Vec<(&'static str, Value)> {
        match self {
            Self::Time(_) | Self::Version { .. } => Vec::new(),
            Self::WrappedTime(time) => vec![("Time", Self::Time(time.clone()).into())],
            Self::Struct(custom) => custom.fields(),
        }
    }

    pub(crate) fn field(&self, name: &str) -> Option<Value> {
        self.fields().into_iter().find(|(field, _)| *field == name).map(|(_, value)| value)
    }
}
