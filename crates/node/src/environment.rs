//! A container's variables and command line, by Kubernetes' rules.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use plumb_object::json::{items, text};
use serde_json::Value;

use crate::sources::{SourceRef, Sources};
use crate::workload::Workload;

/// Linux takes no longer variable or argument. Without a limit, variables that repeat each other could fill the memory.
const MAX_LENGTH: usize = 128 * 1024;

pub(crate) type Variables = BTreeMap<String, String>;

pub(crate) fn variables(workload: &Workload, sources: &Sources) -> Result<Variables> {
    let lossy = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    let mut variables = Variables::new();
    for set in items(&workload.container()["envFrom"]) {
        let Some(source) = SourceRef::find_in(set) else { continue };
        for (key, value) in sources.all(&source)? {
            variables.insert(format!("{}{key}", text(&set["prefix"])), lossy(value));
        }
    }
    for variable in items(&workload.container()["env"]) {
        let name = text(&variable["name"]);
        let from = &variable["valueFrom"];
        let value = match SourceRef::find_in(from) {
            Some(source) => sources.one(&source, text(&source.details["key"])).map(|value| value.map(lossy)),
            None if from.is_null() => expand(text(&variable["value"]), &variables).map(Some),
            None if from["resourceFieldRef"].is_object() => Ok(None),
            None => field(workload, text(&from["fieldRef"]["fieldPath"])).map(Some),
        };
        let value = value.with_context(|| format!("cannot set its variable {name}"))?;
        if let Some(value) = value {
            variables.insert(name.to_owned(), value);
        }
    }
    Ok(variables)
}

/// A container's `command` or `args`.
pub(crate) fn words(list: &Value, variables: &Variables) -> Result<Vec<String>> {
    items(list).iter().map(|word| expand(text(word), variables)).collect()
}

/// The value of a `fieldRef`. The pod has the name and the UID of its Deployment.
fn field(workload: &Workload, path: &str) -> Result<String> {
    let entry = path.strip_prefix("metadata.").and_then(|rest| rest.strip_suffix("']")?.split_once("['"));
    let value = match (path, entry) {
        (_, Some((map, key))) => text(&workload.template()["metadata"][map][key]),
        ("metadata.name", _) => workload.name(),
        ("metadata.namespace", _) => workload.namespace(),
        ("metadata.uid", _) => workload.uid(),
        ("spec.serviceAccountName", _) => workload.service_account(),
        ("spec.nodeName", _) => "localhost",
        ("status.podIP" | "status.podIPs" | "status.hostIP" | "status.hostIPs", _) => "127.0.0.1",
        _ => bail!("`plumb up` does not know its source"),
    };
    Ok(value.to_owned())
}

/// Replaces each `$(NAME)` that is known, and each `$$` by `$`.
fn expand(mut rest: &str, variables: &Variables) -> Result<String> {
    let mut expanded = String::new();
    while let Some((before, after)) = rest.split_once('$') {
        expanded += before;
        let reference = after.strip_prefix('(').and_then(|inner| inner.split_once(')'));
        rest = match reference {
            Some((name, after)) => {
                expanded += &variables.get(name).cloned().unwrap_or_else(|| format!("$({name})"));
                after
            }
            None => {
                expanded.push('$');
                after.strip_prefix('$').unwrap_or(after)
            }
        };
        if expanded.len() > MAX_LENGTH {
            bail!("a value expands to more than {MAX_LENGTH} bytes");
        }
    }
    Ok(expanded + rest)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::workload;

    fn resolved(container: Value) -> Result<Vec<String>> {
        let sources = Sources([(("Secret", "login".into()), [("user".into(), b"$(A)".to_vec())].into())].into());
        let variables = variables(&workload(container, json!([])), &sources)?;
        Ok(variables.iter().map(|(name, value)| format!("{name}={value}")).collect())
    }

    #[test]
    fn variables_come_from_values_earlier_variables_fields_and_secrets() {
        let container = json!({"envFrom": [{"prefix": "X_", "secretRef": {"name": "login"}}], "env": [
            {"name": "A", "value": "/tls"},
            {"name": "B", "value": "$(A)/server $$(A) $(C) $( 5$"},
            {"name": "C", "valueFrom": {"fieldRef": {"fieldPath": "metadata.labels['pkg.crossplane.io/function']"}}},
            {"name": "D", "valueFrom": {"secretKeyRef": {"name": "login", "key": "user"}}},
            {"name": "E", "valueFrom": {"configMapKeyRef": {"name": "login", "key": "user", "optional": true}}},
        ]});
        assert_eq!(
            resolved(container).unwrap(),
            ["A=/tls", "B=/tls/server $(A) $(C) $( 5$", "C=f", "D=$(A)", "X_user=$(A)"]
        );
    }

    #[test]
    fn what_is_absent_or_endless_is_named() {
        let complaint = |env: Value| format!("{:#}", resolved(json!({"env": env})).unwrap_err());
        let from = |name, key| json!([{"name": "A", "valueFrom": {"secretKeyRef": {"name": name, "key": key}}}]);
        assert_eq!(complaint(from("login", "pin")), "cannot set its variable A: the Secret login has no key pin");
        assert!(complaint(from("other", "user")).ends_with("the Secret other, which does not exist"));
        assert!(complaint(vec![json!({"name": "A", "value": "$(A)$(A)"}); 64].into()).contains("expands to more than"));
    }
}
