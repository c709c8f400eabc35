//! Fields that a service keeps in one map of strings, as SQS and SNS do.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::compare::Comparison;
use crate::model::{Change, Field, Request};

pub(crate) type Attributes = BTreeMap<String, String>;

/// A field that is an attribute. AWS's name for it is ACK's, with a capital first letter.
pub(crate) fn attribute(name: &str, description: &str) -> Field {
    let (first, rest) = name.split_at_checked(1).unwrap_or_default();
    attribute_as(name, &(first.to_uppercase() + rest), description)
}

/// A field that is an attribute, under a name of AWS's own.
pub(crate) fn attribute_as(name: &str, attribute: &str, description: &str) -> Field {
    let mut field = Field::text(name, description).compared_as(Comparison::Word);
    field.attribute = Some(attribute.into());
    field
}

/// The values that attributes give to some fields.
pub(crate) fn read(fields: &[Field], attributes: &Attributes) -> Value {
    let value = |field: &Field| attributes.get(field.attribute.as_ref()?).filter(|value| !value.is_empty());
    fields.iter().filter_map(|field| Some((field.name.clone(), value(field)?.clone()))).collect()
}

/// The attributes of a new resource. Both services refuse the switches of FIFO resources on others, even turned off.
pub(crate) fn initial(request: &Request<'_>) -> Attributes {
    let is_moot = |(name, value): &(String, String)| {
        (name.starts_with("Fifo") || name == "ContentBasedDeduplication") && value.eq_ignore_ascii_case("false")
    };
    let stated = request.kind.spec.iter().filter_map(|field| field.attribute.clone().zip(request.text(&field.name)));
    stated.filter(|attribute| !is_moot(attribute)).collect()
}

/// The attributes to set. An empty value removes one.
pub(crate) fn changed(request: &Request<'_>, change: &Change<'_>) -> Attributes {
    let changed = request.kind.spec.iter().filter(|field| change.has(&field.name));
    let wanted = |field: &Field| field.wanted(&request.spec[&field.name]).as_str().unwrap_or_default().to_owned();
    changed.filter_map(|field| Some((field.attribute.clone()?, wanted(field)))).collect()
}
