//! Reading an input as it is written. Every field is optional at first, since Go reads `null` as absent.

use serde::de::{DeserializeOwned, IntoDeserializer, value};

use crate::input::InvalidInput;

/// Declares objects that refuse unknown fields.
macro_rules! objects {
    ($($name:ident { $($field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Default, serde::Deserialize)]
        #[serde(deny_unknown_fields, rename_all = "camelCase", expecting = "an object")]
        pub(crate) struct $name {
            $(pub(crate) $field: Option<$type>),*
        }
    )*};
}
pub(crate) use objects;

/// A field that must be there.
pub(crate) fn required<T>(field: &str, value: Option<T>) -> Result<T, InvalidInput> {
    value.ok_or_else(|| InvalidInput::missing(field))
}

/// A field that must be there and not be empty.
pub(crate) fn non_empty(field: &str, text: Option<String>) -> Result<String, InvalidInput> {
    required(field, text.filter(|text| !text.is_empty()))
}

/// A field that must name a variant of an enum.
pub(crate) fn choice<T: DeserializeOwned>(field: &str, name: Option<String>) -> Result<T, InvalidInput> {
    T::deserialize(non_empty(field, name)?.into_deserializer())
        .map_err(|error: value::Error| InvalidInput::new(field, error))
}

/// Compiles each item of a list, placing an error at its index.
pub(crate) fn each<T, U>(
    field: &str,
    items: Option<Vec<T>>,
    mut compile: impl FnMut(T) -> Result<U, InvalidInput>,
) -> Result<Vec<U>, InvalidInput> {
    let placed = |(index, item)| compile(item).map_err(|error| error.within(format_args!("{field}[{index}]")));
    items.unwrap_or_default().into_iter().enumerate().map(placed).collect()
}

/// Compiles a field that must be there, placing an error inside it.
pub(crate) fn nested<T, U>(
    field: &str,
    value: Option<T>,
    compile: impl FnOnce(T) -> Result<U, InvalidInput>,
) -> Result<U, InvalidInput> {
    compile(required(field, value)?).map_err(|error| error.within(field))
}
