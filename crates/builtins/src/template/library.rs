//! The functions that a template can call: Go's own, Sprig's, and the helpers of function-go-templating.
//!
//! Where Sprig has a function and its `must` twin, and the first panics, both are the same here: a panic fails the
//! template just as an error does.

mod comparisons;
mod constraints;
mod crossplane;
mod dates;
mod decimal;
mod dicts;
mod encodings;
mod lists;
mod numbers;
mod paths;
mod patterns;
mod printing;
mod random;
mod secrets;
mod text;
mod urls;
pub(super) mod versions;
mod words;

use std::sync::LazyLock;

use super::call::{Function, Library};
use super::object::Object;
use super::tree::Callee;
use super::value::{IntType, Value};
use super::{Outcome, unsupported};

static FUNCTIONS: LazyLock<Library> = LazyLock::new(|| {
    let mut library = assemble(&[
        comparisons::add,
        crossplane::add,
        dates::add,
        decimal::add,
        dicts::add,
        encodings::add,
        lists::add,
        numbers::add,
        paths::add,
        patterns::add,
        printing::add,
        random::add,
        secrets::add,
        text::add,
        urls::add,
        versions::add,
        words::add,
    ]);
    library.refuse("call", "no value in a template is a function");
    library.refuse("getHostByName", &unsupported("using the network"));
    library.refuse(
        "genPrivateKey buildCustomCert genCA genCAWithKey genSelfSignedCert genSelfSignedCertWithKey genSignedCert \
         genSignedCertWithKey",
        &unsupported("making keys and certificates"),
    );
    library
});

static OF_TIMES: LazyLock<Library> = LazyLock::new(|| assemble(&[dates::time_methods]));
static OF_DURATIONS: LazyLock<Library> = LazyLock::new(|| assemble(&[dates::duration_methods]));
static OF_VERSIONS: LazyLock<Library> = LazyLock::new(|| assemble(&[versions::methods]));
static OF_STRINGERS: LazyLock<Library> = LazyLock::new(|| assemble(&[printing::methods]));

fn assemble(parts: &[fn(&mut Library)]) -> Library {
    let mut library = Library::default();
    parts.iter().for_each(|add| add(&mut library));
    library
}

/// The function of this name.
pub(super) fn callee(name: &str) -> Outcome<Callee> {
    match name {
        "and" => Ok(Callee::And),
        "or" => Ok(Callee::Or),
        "include" => Ok(Callee::Include),
        _ => FUNCTIONS.0.get(name).map(Callee::Library).ok_or_else(|| unknown(name)),
    }
}

fn unknown(name: &str) -> String {
    let scored =
        FUNCTIONS.0.keys().map(|known| (strsim::osa_distance(&name.to_lowercase(), &known.to_lowercase()), known));
    let hint = match (name, scored.min()) {
        ("env" | "expandenv", _) => "; templates cannot read the environment".into(),
        ("required" | "tpl" | "lookup" | "toToml", _) => "; only Helm has one".into(),
        (_, Some((distance, nearest))) if distance <= name.len() / 3 => format!("; did you mean `{nearest}`?"),
        _ => String::new(),
    };
    format!("there is no function `{name}`{hint}")
}

/// The method of this name. It takes the value as its first argument.
pub(super) fn method(of: &Value, name: &str) -> Option<&'static Function> {
    let own: &'static Library = match of {
        Value::Int(_, IntType::Duration) => &OF_DURATIONS,
        Value::Int(_, IntType::Month | IntType::Weekday) => &OF_STRINGERS,
        Value::Object(object) => match **object {
            Object::Version { .. } => &OF_VERSIONS,
            // Kubernetes' wrapper hides these behind methods that a template cannot reach.
            Object::WrappedTime(_) if matches!(name, "IsZero" | "Before" | "Equal") => return None,
            Object::Time(_) | Object::WrappedTime(_) => &OF_TIMES,
            Object::Condition(_) => return None,
        },
        _ => return None,
    };
    own.0.get(name).or_else(|| OF_STRINGERS.0.get(name))
}

/// The names of all functions, in order.
#[cfg(test)]
pub(super) fn names() -> std::collections::BTreeSet<&'static str> {
    FUNCTIONS.0.keys().copied().collect()
}
