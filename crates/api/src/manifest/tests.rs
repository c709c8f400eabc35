use std::fs;

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::composition::Composition;
use crate::testing::{seeded, tree};

const HEAD: &str = "apiVersion: v1\nkind: A\n";

fn objects(bytes: impl AsRef<[u8]>) -> Vec<Value> {
    parse("f", bytes.as_ref()).unwrap().into_iter().map(|manifest| manifest.object).collect()
}

fn data(yaml: &str) -> Value {
    objects(format!("{HEAD}data: {yaml}\n"))[0]["data"].take()
}

fn error(bytes: impl AsRef<[u8]>) -> String {
    parse("f", bytes.as_ref()).unwrap_err().to_string()
}

#[test]
fn encodings_and_line_endings_make_no_difference() {
    let text = format!("{HEAD}data: |\n  é\n  b\n");
    let expected = [json!({"apiVersion": "v1", "kind": "A", "data": "é\nb\n"})];
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(objects(&text), expected);
    assert_eq!(objects(&windows), expected);
    assert_eq!(objects(windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()), expected);
    assert_eq!(objects(windows.encode_utf16().flat_map(u16::to_be_bytes).collect::<Vec<_>>()), expected);
    assert_eq!(error(b"a: 1\nb: caf\xe9\n"), "f:2: not valid text; save the file as UTF-8");
}

#[test]
fn scalars_and_keys_mean_what_they_mean_to_kubectl() {
    assert_eq!(data("[yes, Off, n, yEs, 'no', ~, !!str on]"), json!([true, false, false, "yEs", "no", null, "on"]));
    assert_eq!(data("[0644, 0o17, 089, 0x1F, 1_000, 1e3, 2.50]"), json!([420, 15, 89, 31, 1000, 1000, 2.5]));
    assert_eq!(data("[123e4567, 2024-01-02, 1:30, 1.2.3]"), json!(["123e4567", "2024-01-02", "1:30", "1.2.3"]));
    assert_eq!(data("[!!int '3', !!binary aGk=, !mine 3]"), json!([3, "hi", "3"]));
    assert_eq!(data("{on: 1, 80: 2, a: 3, a: 4}"), json!({"true": 1, "80": 2, "a": 4}));
}

#[test]
fn anchors_and_merges_are_expanded() {
    let merged = data("[&p {a: 1, b: 1}, &q {b: 2, c: 2}, {<<: [*p, *q], c: 3}, {a: 0, <<: *p}]");
    assert_eq!(merged[2], json!({"a": 1, "b": 1, "c": 3}));
    assert_eq!(merged[3], merged[0]);
}

#[test]
fn lists_are_flattened_and_empty_documents_skipped() {
    let text = "---\n# nothing\n---\napiVersion: v1\nkind: List\nitems:\n- {apiVersion: v1, kind: A}\n\
                - apiVersion: v2\n  kind: BList\n  items:\n  - {}\n---\napiVersion: v1\nkind: AllowList\n---\n";
    let found = parse("f", text.as_bytes()).unwrap();
    let found: Vec<_> = found.iter().map(|each| format!("{} {}", each.origin, each.type_ref())).collect();
    assert_eq!(found, ["f:7 A (v1)", "f:11 B (v2)", "f:13 AllowList (v1)"]);
    assert!(objects("").is_empty());
}

#[test]
fn json_may_be_concatenated_and_keeps_its_lines() {
    let text = "{\"apiVersion\":\"v1\",\"kind\":\"A\",\"a\":[1.0,\"\\ud83d\\ude00\"]}\n\n\
                {\n\t\"apiVersion\": \"v1\",\n\t\"kind\": \"B\"\n}";
    let found = parse("f", text.as_bytes()).unwrap();
    assert_eq!(found[0].object["a"], json!([1, "😀"]));
    assert_eq!(found[1].locate("kind"), Origin { file: "f".into(), line: 5, column: 2 });
    assert_eq!(objects("{apiVersion: v1, kind: A}").len(), 1);
    assert_eq!(error("{\n\"a\": [1}"), "f:2: invalid JSON: expected `,` or `]`");
}

#[test]
fn errors_name_file_line_and_field() {
    let text = format!("{HEAD}---\n{HEAD}spec:\n  pipeline:\n  - step: a\n    functionRef:\n      name: no\n");
    let manifest = parse("f", text.as_bytes()).unwrap().remove(1);
    assert_eq!(
        manifest.decode::<Composition>().unwrap_err().to_string(),
        "f:10: spec.pipeline[0].functionRef.name: expected a string, found a boolean; put it in quotes"
    );
    assert_eq!(manifest.locate("spec.pipeline[0].absent.field"), Origin { file: "f".into(), line: 8, column: 5 });
    assert_eq!(manifest.error("spec.\x1b", "bad").to_string(), r"f:6: spec.\u{1b}: bad");
}

#[test]
fn common_mistakes_are_explained() {
    let cases = [
        ("a:\n\tb: 1\n", "f:2: this line is indented with a tab; YAML allows only spaces"),
        ("a:\n  b: 1\n\tc: 1\n", "f:3: this line is indented with a tab; YAML allows only spaces"),
        ("\napiVersion: v1\n", "f:2: not a Kubernetes object: missing field `kind`"),
        (
            "apiversion: v1\nkind: A\n",
            "f:1: not a Kubernetes object: missing field `apiVersion`; is `apiversion` a misspelling of it?",
        ),
        ("a:\u{a0}1\nb: 2\n", "f:1: this line has a no-break space (U+00A0) where YAML needs an ordinary one"),
        ("// note\n{\n  \"a\": 1\n}\n", "f:1: neither YAML nor JSON has // comments"),
        ("- a\n", "f:1: expected an object with an apiVersion and a kind, found a list"),
        ("kind: A\nkind: B\n", "f:2: kind: appears twice; is a `---` missing between two objects?"),
        ("a: {{ .b }}\n", "f:1: a key must be a string; if this is a {{ template }}, render or quote it"),
        ("a: .inf\n", "f:1: .inf is not a number that JSON can hold; put it in quotes"),
        ("a: [arn:aws:]\n", "f:1: readers of YAML disagree on what this text means; put it in quotes"),
        ("a: {?b: 1}\n", "f:1: readers of YAML disagree on what this text means; put it in quotes"),
        (
            "a: &b@c\n",
            "f:1: an anchor may have only letters, digits, `-` and `_`; if this is a value, put it in quotes",
        ),
        ("a: &a [*a]\n", "f:1: an alias cannot be inside its own anchor"),
    ];
    for (text, expected) in cases {
        assert_eq!(error(text), expected);
    }
}

#[test]
fn size_depth_and_aliases_are_limited() {
    assert!(text(&vec![b' '; MAX_FILE_BYTES]).is_ok());
    assert_eq!(error(vec![b' '; MAX_FILE_BYTES + 1]), "f: a file may have at most 32 MiB");
    let nested = |levels| "[".repeat(levels) + &"]".repeat(levels);
    assert!(data(&nested(MAX_DEPTH - 1)).is_array());
    for levels in [MAX_DEPTH, 100_000] {
        assert!(error(format!("a: {}", nested(levels))).ends_with("at most 100 levels deep"));
        assert!(error(format!("{{\"a\": {}}}", nested(levels))).ends_with("at most 100 levels deep"));
    }
    assert!(error(format!("a: &a {}\nb: [*a]", nested(MAX_DEPTH - 1))).ends_with("at most 100 levels deep"));
    let doubling: String = (1..60).map(|n| format!("k{n}: &k{n} [*k{0}, *k{0}]\n", n - 1)).collect();
    assert!(error(format!("k0: &k0 x\n{doubling}")).ends_with("at most 1000000 values"));
}

#[test]
fn folders_are_read_in_order() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["c.json", "a/z.yml", "b.yaml", "notes.txt", ".github/ci.yaml", "empty/README"] {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("apiVersion: v1\nkind: {name}")).unwrap();
    }
    let found = read(&[folder.path().into(), folder.path().join("notes.txt")]).unwrap();
    let kinds: Vec<_> = found.iter().map(|manifest| manifest.type_ref().kind).collect();
    assert_eq!(kinds, ["a/z.yml", "b.yaml", "c.json", "notes.txt"]);
    let error = |name| read(&[folder.path().join(name)]).unwrap_err().to_string();
    assert!(error("empty").ends_with("empty: the folder has no .yaml, .yml or .json file"));
    assert!(error("gone.yaml").contains("gone.yaml: cannot be read: "));
}

const SYNTAX: &str = r#"([-:?,\[\]{}"'|>#%!\n\t é]|&a |\*a|<<: |---|a: ){0,24}"#;
const TRICKY: &str = r#"([-:#'"\\ \n\t01.eyné😀]|word |2024-1-2|<|\{){0,40}"#;

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn what_is_written_reads_back(data in tree("[a-z0-9 :#\n]{0,6}|k{129}", TRICKY)) {
        let object = json!({"apiVersion": "v1", "kind": "A", "data": data});
        prop_assert_eq!(&objects(crate::yaml::to_string(&object))[0], &object);
        prop_assert_eq!(&objects(format!("{object:#}"))[0], &object);
    }

    #[test]
    fn any_text_is_read_or_refused_at_one_of_its_lines(text in SYNTAX) {
        if let Err(error) = parse("f", text.as_bytes()) {
            prop_assert!((1..=text.lines().count() + 1).contains(&error.origin.line), "{error}");
        }
    }
}
