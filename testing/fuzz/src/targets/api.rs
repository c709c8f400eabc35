//! Paths, durations, YAML and schemas.

use plumb_api::managed::Pattern;
use plumb_api::xrd::{CrdStyle, Xrd, claim_crd, composite_crd};
use plumb_api::{manifest, parse_duration};
use plumb_object::TypeRef;
use plumb_object::fieldpath::FieldPath;
use serde_json::{Value, json};

use crate::Outcome;

pub(super) fn field_path(input: &[u8]) -> Outcome {
    let path: FieldPath = str::from_utf8(input)?.parse()?;
    assert_eq!(path.to_string().parse().as_ref(), Ok(&path), "a path prints as an equal path");
    let before = json!({"spec": {"ports": [{"name": "a"}, null], "none": null, "labels": {"x.y/z": "b"}}});
    assert!(path.expand(&before).unwrap_or_default().iter().all(|found| found.get(&before).is_ok()));
    let mut after = before.clone();
    match path.set(&mut after, "new".into()) {
        Ok(()) if !path.segments().is_empty() => assert_eq!(path.remove(&mut after), Ok(Some("new".into()))),
        _ => assert_eq!(after, before, "a refused write changes nothing"),
    }
    Ok(())
}

pub(super) fn duration(input: &[u8]) -> Outcome {
    let duration = parse_duration(str::from_utf8(input)?)?;
    assert_eq!(parse_duration(&format!("{}ns", duration.as_nanos())), Ok(duration));
    Ok(())
}

pub(super) fn manifest(input: &[u8]) -> Outcome {
    for manifest in manifest::parse("input.yaml", input)? {
        assert!(manifest.locate("spec.items[1].name").line > 0);
        reads_back(&manifest.object);
    }
    Ok(())
}

/// Reading first makes numbers what they are in a manifest, and refuses what is too deep to be one.
pub(super) fn yaml(input: &[u8]) -> Outcome {
    let data: Value = serde_json::from_slice(input)?;
    manifest(json!({"apiVersion": "v1", "kind": "A", "data": data}).to_string().as_bytes())
}

fn reads_back(object: &Value) {
    let written = plumb_api::yaml::to_string(object);
    // The writer equals Go's byte for byte, and that leaves a key which means "merge" without quotes.
    if !written.contains("<<:") {
        assert_eq!(manifest::parse_value(&written).as_ref(), Ok(object), "{written:?}");
    }
}

pub(super) fn xrd(input: &[u8]) -> Outcome {
    let xrd: Xrd = plumb_api::decode(&serde_json::from_slice(input)?)?;
    for style in [CrdStyle::default(), CrdStyle::Exact] {
        let claim = xrd.spec.claim_names.as_ref().map(|_| claim_crd(&xrd, style)).transpose();
        for crd in [composite_crd(&xrd, style)?].into_iter().chain(claim?) {
            assert_eq!(crd["spec"]["versions"].as_array().map(Vec::len), Some(xrd.spec.versions.len()));
        }
    }
    Ok(())
}

pub(super) fn openapi(input: &[u8]) -> Outcome {
    plumb_api::openapi::schema_of(&serde_json::from_slice(input)?, &TypeRef::new("v1", "A")).ok_or("no schema")?;
    Ok(())
}

pub(super) fn activation_pattern(input: &[u8]) -> Outcome {
    let text = str::from_utf8(input)?;
    let name = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa.s3.aws.example.org";
    let matches = text.parse::<Pattern>()?.matches(name);
    assert!(text.contains(['*', '?', '[', '\\']) || matches == (text == name));
    Ok(())
}
