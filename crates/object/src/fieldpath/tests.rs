use proptest::prelude::*;
use serde_json::{Value, json};

use super::Segment::{Field, Index, Wildcard};
use super::*;
use crate::testing::{seeded, tree};

fn path(text: &str) -> FieldPath {
    text.parse().unwrap()
}

#[test]
fn brackets_hold_indexes_names_and_wildcards() {
    let field = |name: &str| Field(name.into());
    assert_eq!(path("a[0][*].b").segments(), [field("a"), Index(0), Wildcard, field("b")]);
    assert_eq!(path("a['x.y/z']").segments(), [field("a"), field("x.y/z")]);
    assert_eq!(path("a.0['1'][+2][-3]").segments(), ["a", "0", "1", "+2", "-3"].map(field));
    assert_eq!(path("[123456789012]").segments(), [field("123456789012")]);
    assert_eq!(path("a[0]b.*").segments(), [field("a"), Index(0), field("b"), Wildcard]);
}

#[test]
fn bad_syntax_names_its_position() {
    for (text, position) in [(".a", 0), ("a.", 1), ("a..b", 2), ("a.[0]", 2), ("a[]", 1), ("a[0", 1), ("a]", 1)] {
        assert!(matches!(text.parse::<FieldPath>(), Err(Error::Syntax { position: p, .. }) if p == position), "{text}");
    }
    assert!("a[b[c]]".parse::<FieldPath>().is_err());
}

#[test]
fn depth_and_written_indexes_are_limited() {
    assert_eq!(path(&"[0]".repeat(MAX_DEPTH)).segments().len(), MAX_DEPTH);
    assert_eq!("[0]".repeat(MAX_DEPTH + 1).parse::<FieldPath>(), Err(Error::TooDeep));
    let mut object = json!({});
    path("a[1024]").set(&mut object, json!(1)).unwrap();
    let error = path("a[1025]").set(&mut object, json!(1)).unwrap_err();
    assert_eq!(error.to_string(), "a[1025]: the highest index that can be written is 1024");
    assert!(path("a[1025]").get(&object).unwrap_err().is_not_found());
}

#[test]
fn absence_differs_from_a_wrong_type() {
    let object = json!({"list": [1], "none": null, "text": "x"});
    let outcome = |text| path(text).get(&object).map_err(|e| (e.is_not_found(), e.to_string())).unwrap_err();
    assert_eq!(outcome("gone.deeper"), (true, "gone: no such field".into()));
    assert_eq!(outcome("list[1]"), (true, "list[1]: no such element".into()));
    assert_eq!(outcome("none.a"), (true, "none.a: no such field".into()));
    assert_eq!(outcome("none[0]"), (false, "none: not an array".into()));
    assert_eq!(outcome("text.a"), (false, "text: not an object".into()));
    assert_eq!(outcome("[0]"), (false, "the top level: not an array".into()));
}

#[test]
fn set_fills_padding_but_not_a_null_field() {
    let mut object = json!({"none": null});
    path("a[1].b").set(&mut object, json!(1)).unwrap();
    path("a[0][0]").set(&mut object, json!(2)).unwrap();
    assert!(path("none.b").set(&mut object, json!(3)).is_err());
    assert_eq!(object, json!({"a": [[2], {"b": 1}], "none": null}));
}

#[test]
fn remove_closes_the_gap_and_ignores_absence() {
    let mut object = json!({"a": [1, 2, 3]});
    assert_eq!(path("a[1]").remove(&mut object), Ok(Some(json!(2))));
    assert_eq!(path("a[7]").remove(&mut object), Ok(None));
    assert_eq!(path("b.c").remove(&mut object), Ok(None));
    assert!(path("a.b").remove(&mut object).is_err());
    assert_eq!(object, json!({"a": [1, 3]}));
}

#[test]
fn wildcards_expand_to_what_exists() {
    let object = json!({"a": [{"p": {"x.y": 1, "*": 2}}, {}, {"p": [3]}], "none": null, "n": 1});
    let expand = |text| path(text).expand(&object).map(|all| all.iter().map(ToString::to_string).collect::<Vec<_>>());
    assert_eq!(expand("a[*].p[*]").unwrap(), ["a[0].p[*]", "a[0].p[x.y]", "a[2].p[0]"]);
    assert!(expand("gone[*]").unwrap().is_empty());
    assert!(expand("none[*]").unwrap_err().is_not_found());
    assert!(!expand("n[*]").unwrap_err().is_not_found());
}

const PATHS: &str = r"[ab](\.[ab]|\[[0-2]\]){0,3}";

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_parses_prints_as_an_equal_path(text in r#"([a0é*'".\[\]]|\[[a0.*']{1,3}\]){0,6}"#) {
        if let Ok(parsed) = text.parse::<FieldPath>() {
            prop_assert_eq!(path(&parsed.to_string()), parsed);
        }
    }

    #[test]
    fn set_is_seen_by_get_or_changes_nothing(a in tree("[ab]", "x"), text in PATHS) {
        let before = json!({"a": a});
        let mut after = before.clone();
        match path(&text).set(&mut after, json!("new")) {
            Ok(()) => prop_assert_eq!(path(&text).get(&after).unwrap(), "new"),
            Err(_) => prop_assert_eq!(after, before),
        }
    }

    #[test]
    fn get_find_and_remove_agree(a in tree("[ab]", "x"), text in PATHS) {
        let (object, path): (Value, _) = (json!({"a": a}), path(&text));
        prop_assert_eq!(path.get(&object).ok(), path.find(&object));
        prop_assert_eq!(path.remove(&mut object.clone()).ok().flatten(), path.find(&object).cloned());
    }

    #[test]
    fn expanded_paths_are_concrete_and_exist(a in tree("[ab*]", "x"), text in r"a(\.[ab]|\[[0*]\]){0,3}") {
        let object = json!({"a": a});
        for found in path(&text).expand(&object).unwrap_or_default() {
            prop_assert!(!found.has_wildcard() && found.get(&object).is_ok());
        }
    }
}
