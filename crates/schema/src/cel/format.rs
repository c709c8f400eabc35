//! Kubernetes' library of named formats, as in `format.dns1123Label().validate(self)`.

use std::borrow::Cow;

use cel::Env;
use cel::common::types::{CelOptional, STRING_TYPE};
use plumb_object::check_labels;

use super::declare::{Declared, EnvExt, argument, opaque_type, string_argument, string_list, value};
use super::url::is_url;
use crate::formats::{is_dns_label, is_dns_subdomain};

#[derive(Clone, Debug, PartialEq)]
struct Format(String);

opaque_type!(FORMAT, Format, "kubernetes.NamedFormat", |format| format.0.len());

pub(super) fn declare(env: &mut Env) -> Declared {
    // A function can carry no state, so each format needs one of its own.
    macro_rules! constructors {
        ($($name:literal)*) => {
            $(env.function(concat!("format.", $name), [], |_| value(Format($name.into())))?;)*
        };
    }
    constructors!("dns1123Label" "dns1123Subdomain" "dns1035Label");
    constructors!("dns1123LabelPrefix" "dns1123SubdomainPrefix" "dns1035LabelPrefix");
    constructors!("qualifiedName" "labelValue" "uri" "uuid" "byte" "date" "datetime");
    env.function("format.named", [STRING_TYPE], |args| {
        let name = string_argument(&args, 0)?;
        match fits(name, "") {
            Some(_) => value(CelOptional::of(Box::new(Format(name.into())))),
            None => value(CelOptional::none()),
        }
    })?;
    env.method(FORMAT, "validate", [STRING_TYPE], |args| {
        let Format(name) = argument(&args, 0)?;
        if fits(name, string_argument(&args, 1)?) == Some(true) {
            return value(CelOptional::none());
        }
        value(CelOptional::of(Box::new(string_list([format!("must have the format {name}")]))))
    })
}

/// Nothing, if there is no such format.
fn fits(format: &str, text: &str) -> Option<bool> {
    let matches = |source| plumb_regexp::compile(source).is_ok_and(|regex| regex.is_match(text));
    Some(match format {
        "dns1123Label" => is_dns_label(text),
        "dns1123Subdomain" => is_dns_subdomain(text),
        "dns1035Label" => is_dns_label(text) && text.starts_with(|first: char| first.is_ascii_lowercase()),
        "dns1123LabelPrefix" => fits("dns1123Label", &completed(text))?,
        "dns1123SubdomainPrefix" => fits("dns1123Subdomain", &completed(text))?,
        "dns1035LabelPrefix" => fits("dns1035Label", &completed(text))?,
        "qualifiedName" => is_label(text, ""),
        "labelValue" => is_label("key", text),
        "uri" => is_url(text),
        "uuid" => matches("^[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){3}-?[[:xdigit:]]{12}$"),
        "byte" => text.len().is_multiple_of(4) && matches("^[A-Za-z0-9+/]+={0,2}$"),
        "date" => matches(r"^\d{4}-\d\d-\d\d$") && text.parse::<jiff::civil::Date>().is_ok(),
        "datetime" => {
            matches(r"^[\d-]{10}[Tt]([01]\d|2[0-3])(:[0-5]\d){2}(.\d+)?([Zz]|[+-]\d\d:\d\d)$")
                && fits("date", text.get(..10)?)?
        }
        _ => return None,
    })
}

/// A name that starts with a prefix. The API server puts one letter in place of a final dash and what precedes it.
fn completed(prefix: &str) -> Cow<'_, str> {
    let mut characters = prefix.chars();
    match (characters.next_back(), characters.next_back()) {
        (Some('-'), Some(before)) if before.is_ascii() => format!("{}a", characters.as_str()).into(),
        _ => prefix.into(),
    }
}

fn is_label(key: &str, value: &str) -> bool {
    check_labels(&[(key.to_owned(), value.to_owned())].into()).is_ok()
}
