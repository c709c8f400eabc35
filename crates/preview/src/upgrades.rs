//! Warns of new packages, whose contents a plan does not fetch.

use plumb_api::package::{Configuration, Function};
use plumb_object::json::text;
use plumb_object::{ObjectExt, ObjectRef};
use serde_json::Value;

use crate::effect::Effect;

const CONFIGURATION: &str = "the contents of its new package are not planned, and its XRDs and Compositions may change \
                             or delete anything; to see what, plan those files";
const FUNCTION: &str = "the contents of its new package are not planned, and the pipelines that call it may change or \
                        delete anything; to see what, run it yourself and pass --endpoint";

/// A warning, if a write gives a Configuration or a Function a package that the plan cannot look into.
pub(crate) fn warn_of_new_package(stored: Option<&Value>, written: &Value) -> Option<Effect> {
    let package = &written["spec"]["package"];
    if stored.is_some_and(|stored| stored["spec"]["package"] == *package) {
        return None;
    }
    let why = if written.is::<Configuration>() {
        CONFIGURATION
    } else if written.is::<Function>() && stored.is_some() && plumb_builtins::named(text(package)).is_none() {
        FUNCTION
    } else {
        return None;
    };
    Some(Effect::incomplete(&ObjectRef::to(written), why))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn warns(kind: &str, old: &str, new: &str) -> bool {
        let package = |name| json!({"apiVersion": "pkg.crossplane.io/v1", "kind": kind, "spec": {"package": name}});
        warn_of_new_package(Some(&package(old)), &package(new)).is_some()
    }

    #[test]
    fn a_new_package_gets_a_warning_unless_a_built_in_serves_it() {
        let built_in = "xpkg.crossplane.io/crossplane-contrib/function-go-templating:v0.12.2";
        assert!(warns("Configuration", "example.org/a:v1", "example.org/a:v2"));
        assert!(!warns("Configuration", "example.org/a:v1", "example.org/a:v1"));
        assert!(warns("Function", built_in, "example.org/a:v2"));
        assert!(!warns("Function", "example.org/a:v1", built_in));
    }
}
