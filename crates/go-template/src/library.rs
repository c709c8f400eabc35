//! The functions that a template can call: Go's own, Sprig's, `toYaml`, `fromYaml` and `randomChoice`.
//!
//! Where Sprig has a function and its `must` twin, and the first panics, both are the same here: a panic fails the
//! template just as an error does.

mod comparisons;
mod constraints;
mod crypto;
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
mod text;
mod urls;
mod versions;
mod words;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::call::{Function, Library};
use super::tree::Callee;
use super::unsupported;
use super::value::{IntType, Object, Value};

impl Library {
    /// Every function that the engine has.
    pub fn standard() -> Self {
        let mut library = assemble(&[
            comparisons::add,
            crypto::add,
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
            text::add,
            urls::add,
            versions::add,
            words::add,
        ]);
        library.refuse("call", &"no value in a template is a function".into());
        library.refuse("getHostByName", &unsupported("using the network"));
        library.refuse(
            "genPrivateKey buildCustomCert genCA genCAWithKey genSelfSignedCert genSelfSignedCertWithKey genSignedCert \
         genSignedCertWithKey",
            &unsupported("making keys and certificates"),
        );
        library
    }

    /// The names of its functions, in order.
    pub fn names(&self) -> BTreeSet<&'static str> {
        self.0.keys().copied().collect()
    }
}

static OF_TIMES: LazyLock<Library> = LazyLock::new(|| assemble(&[dates::time_methods]));
static OF_DURATIONS: LazyLock<Library> = LazyLock::new(|| assemble(&[dates::duration_methods]));
static OF_VERSIONS: LazyLock<Library> = LazyLock::new(|| assemble(&[versions::methods]));
static OF_STRINGERS: LazyLock<Library> = LazyLock::new(|| assemble(&[printing::methods]));

fn assemble(parts: &[fn(&mut Library)]) -> Library {
    let mut library = Library::default();
    for add in parts {
        add(&mut library);
    }
    library
}

/// The function of this name.
pub(super) fn callee(library: &'static Library, name: &str) -> Result<Callee, String> {
    match name {
        "and" => Ok(Callee::And),
        "or" => Ok(Callee::Or),
        "include" => Ok(Callee::Include),
        _ => library.0.get(name).map(Callee::Library).ok_or_else(|| unknown(library, name)),
    }
}

fn unknown(library: &Library, name: &str) -> String {
    let scored =
        library.0.keys().map(|known| (strsim::osa_distance(&name.to_lowercase(), &known.to_lowercase()), known));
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
            Object::Struct(_) => return None,
        },
        _ => return None,
    };
    own.0.get(name).or_else(|| OF_STRINGERS.0.get(name))
}
