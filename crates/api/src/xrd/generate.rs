//! From an XRD to the CRDs of its composites and claims.

use plumb_object::{Kind, Metadata, OwnerReference, TypeRef};
use serde_json::{Map, Value, json};

use super::machinery::Machinery;
use super::{CrdError, Names, Scope, V1, Xrd, XrdVersion, openapi};
use crate::crd::{self, Column};

/// Names of composites and claims become label values.
const MAX_NAME_LENGTH: i64 = 63;

const RULES: &str = "x-kubernetes-validations";

/// How closely a generated CRD follows Crossplane's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CrdStyle {
    /// With what the contracts need: `status.observedGeneration`, which defaults to -1, `status.plumbline` and a REASON
    /// column.
    #[default]
    Contract,
    /// Exactly as Crossplane generates it.
    Exact,
}

/// The CRD of an XRD's composites.
pub fn composite_crd(xrd: &Xrd, style: CrdStyle) -> Result<Value, CrdError> {
    let namespaced = xrd.scope() == Scope::Namespaced;
    let mut crd = generate(xrd, &xrd.metadata.name, &xrd.spec.names, namespaced, &Machinery::of_composite(xrd), style)?;
    if style == CrdStyle::Contract && xrd.scope() == Scope::LegacyCluster && xrd.spec.claim_names.is_some() {
        for version in crd["spec"]["versions"].as_array_mut().into_iter().flatten() {
            for rule in rules_mut(&mut version["schema"]["openAPIV3Schema"]) {
                exempt_generated_name(rule);
            }
        }
    }
    Ok(crd)
}

fn rules_mut(schema: &mut Value) -> &mut [Value] {
    match schema.get_mut(RULES) {
        Some(Value::Array(rules)) => rules,
        _ => &mut [],
    }
}

/// A claim's composite has a generated name, which no rule on names could expect. The claim has passed that rule.
fn exempt_generated_name(validation: &mut Value) {
    if validation["rule"].as_str().is_some_and(|rule| rule.contains("metadata.name")) {
        exempt(validation, "has(self.spec.claimRef)");
    }
}

/// The CRD of an XRD's claims.
pub fn claim_crd(xrd: &Xrd, style: CrdStyle) -> Result<Value, CrdError> {
    let names = claim_names(xrd)?;
    generate(xrd, &format!("{}.{}", names.plural, xrd.spec.group), names, true, &Machinery::of_claim(xrd), style)
}

/// The merge patch that lets a CRD which Crossplane or an earlier Plumbline generated hold all that Plumbline writes
/// to a status, unless it can already. It is for a CRD that cannot be generated anew, because its XRD's edit waits.
pub fn add_own_status_fields(crd: &Value) -> Option<Value> {
    let mut versions = crd["spec"]["versions"].clone();
    for version in versions.as_array_mut()? {
        let fields = version.pointer_mut("/schema/openAPIV3Schema/properties/status/properties")?.as_object_mut()?;
        fields.entry(crate::names::RECORD).or_insert_with(super::machinery::record_schema);
        fields.entry("observedGeneration").or_insert_with(|| json!({"type": "integer", "format": "int64"}));
    }
    (versions != crd["spec"]["versions"]).then(|| json!({"spec": {"versions": versions}}))
}

fn claim_names(xrd: &Xrd) -> Result<&Names, CrdError> {
    let Some(claim) = &xrd.spec.claim_names else {
        return Err(CrdError::new("spec.claimNames", "is needed to offer claims"));
    };
    let composite = &xrd.spec.names;
    let same = |ours: &Option<String>, theirs| ours.as_ref().is_some_and(|name| !name.is_empty()) && ours == theirs;
    let clashes = [
        ("kind", claim.kind == composite.kind),
        ("plural", claim.plural == composite.plural),
        ("singular", same(&claim.singular, &composite.singular)),
        ("listKind", same(&claim.list_kind, &composite.list_kind)),
    ];
    match clashes.into_iter().find(|(_, clash)| *clash) {
        Some((name, _)) => {
            Err(CrdError::new(format!("spec.claimNames.{name}"), format!("must differ from spec.names.{name}")))
        }
        None => Ok(claim),
    }
}

fn generate(
    xrd: &Xrd,
    name: &str,
    names: &Names,
    namespaced: bool,
    machinery: &Machinery,
    style: CrdStyle,
) -> Result<Value, CrdError> {
    check_versions(&xrd.spec.versions)?;
    let versions = xrd.spec.versions.iter().enumerate().map(|(index, each)| version(each, index, machinery, style));
    let mut names = names.clone();
    names.categories.push(machinery.category.into());
    let mut spec = json!({
        "group": xrd.spec.group,
        "names": names,
        "scope": if namespaced { "Namespaced" } else { "Cluster" },
        "versions": versions.collect::<Result<Vec<_>, _>>()?,
    });
    if let Some(conversion) = &xrd.spec.conversion {
        spec["conversion"] = json!(conversion);
    }
    Ok(json!({"apiVersion": crd::API_VERSION, "kind": crd::KIND, "metadata": metadata(xrd, name), "spec": spec}))
}

fn check_versions(versions: &[XrdVersion]) -> Result<(), CrdError> {
    let mut referenceable = versions.iter().enumerate().filter(|(_, version)| version.referenceable);
    match (referenceable.next(), referenceable.next()) {
        (None, _) => Err(CrdError::new("spec.versions", "one version must have referenceable: true")),
        (Some((first, _)), Some((second, _))) => Err(CrdError::new(
            format!("spec.versions[{second}].referenceable"),
            format!("only one version can be referenceable, and spec.versions[{first}] already is"),
        )),
        (Some(_), None) => Ok(()),
    }
}

fn metadata(xrd: &Xrd, name: &str) -> Metadata {
    let extra = xrd.spec.metadata.clone().unwrap_or_default();
    Metadata {
        name: name.into(),
        labels: xrd.metadata.labels.clone().into_iter().chain(extra.labels).collect(),
        annotations: extra.annotations,
        owner_references: vec![OwnerReference::controlled_by(TypeRef::new(V1, Xrd::KIND), &xrd.metadata)],
        ..Metadata::default()
    }
}

fn version(version: &XrdVersion, index: usize, machinery: &Machinery, style: CrdStyle) -> Result<Value, CrdError> {
    let field = format!("spec.versions[{index}].schema.openAPIV3Schema");
    let declared = version.open_api().ok_or_else(|| CrdError::new(&field, "every version needs a schema"))?;
    let mut schema = schema(&openapi::normalize(declared, &field)?, machinery);
    let mut columns = version.additional_printer_columns.clone();
    columns.extend([Column::condition("SYNCED", "Synced"), Column::condition("READY", "Ready")]);
    if style == CrdStyle::Contract {
        columns.push(Column::reason("REASON", "Synced"));
        allow_status_without_fields(&mut schema["properties"]["status"], version.declares_observed_generation());
        schema["properties"]["status"]["properties"][crate::names::RECORD] = super::machinery::record_schema();
    }
    columns.extend(machinery.columns.iter().cloned().chain([Column::age()]));

    let mut generated = json!({
        "name": version.name,
        "served": version.served,
        "storage": version.referenceable,
        "schema": {"openAPIV3Schema": schema},
        "additionalPrinterColumns": columns,
        "subresources": {"status": {}},
    });
    if version.deprecated == Some(true) {
        generated["deprecated"] = true.into();
    }
    if let Some(warning) = &version.deprecation_warning {
        generated["deprecationWarning"] = json!(warning);
    }
    if let Some(scale) = version.subresources.as_ref().and_then(|subresources| subresources.scale.as_ref()) {
        generated["subresources"]["scale"] = json!(scale);
    }
    Ok(generated)
}

/// Only some keywords of the top level, of `spec` and of `status` carry over. Everything beneath them does.
fn schema(declared: &Value, machinery: &Machinery) -> Value {
    const SHARED: [&str; 5] = ["description", "properties", "required", "oneOf", RULES];
    let fields = &declared["properties"];
    let name_length = fields["metadata"]["properties"]["name"]["maxLength"].as_i64().unwrap_or(MAX_NAME_LENGTH);
    let mut spec = object_with(&fields["spec"], SHARED.into_iter().chain(["x-kubernetes-preserve-unknown-fields"]));
    let mut status = object_with(&fields["status"], SHARED);
    for (part, added) in [(&mut spec, &machinery.spec), (&mut status, &machinery.status)] {
        for (name, field) in added {
            part["properties"][name] = field.clone();
        }
    }
    let mut root = object_with(declared, ["description", RULES]);
    root["required"] = json!(["spec"]);
    root["properties"] = json!({
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {
            "type": "object",
            "properties": {"name": {"type": "string", "maxLength": name_length.min(MAX_NAME_LENGTH)}},
        },
        "spec": spec,
        "status": status,
    });
    root
}

fn object_with<'a>(declared: &Value, keywords: impl IntoIterator<Item = &'a str>) -> Value {
    let kept = keywords.into_iter().filter_map(|keyword| Some((keyword.to_owned(), declared.get(keyword)?.clone())));
    kept.chain([("type".to_owned(), json!("object"))]).collect::<Map<_, _>>().into()
}

/// A status exists, by default or with conditions alone, before functions have filled in any field of it.
fn allow_status_without_fields(status: &mut Value, declares_observed_generation: bool) {
    if let Some(keywords) = status.as_object_mut() {
        keywords.remove("required");
        keywords.remove("oneOf");
    }
    if !declares_observed_generation {
        crd::default_observed_generation(status);
        for rule in rules_mut(status) {
            exempt_default_status(rule);
        }
    }
}

/// The API server refuses a CRD whose default breaks a rule. So a rule on the whole status starts to apply when it
/// would without the default: once a status has been written, which always has conditions.
fn exempt_default_status(validation: &mut Value) {
    let Some(rule) = validation["rule"].as_str() else { return };
    let needs_old = rule.contains("oldSelf") && validation["optionalOldSelf"] != true;
    exempt(validation, if needs_old { "!has(oldSelf.conditions)" } else { "!has(self.conditions)" });
}

/// Makes a rule pass wherever a CEL condition holds, and leaves its message as it was.
fn exempt(validation: &mut Value, condition: &str) {
    let Some(rule) = validation["rule"].as_str().map(str::to_owned) else { return };
    // The rule may end in a comment.
    validation["rule"] = format!("{condition} || ({rule}\n)").into();
    if validation.get("message").is_none() {
        validation["message"] =
            format!("failed rule: {}", rule.split_whitespace().collect::<Vec<_>>().join(" ")).into();
    }
}
