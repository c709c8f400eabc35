use serde_json::{Value, json};

use super::to_string;

fn scalar(value: impl Into<Value>) -> String {
    to_string(&json!([value.into()]))[2..].strip_suffix('\n').unwrap().to_owned()
}

#[test]
fn lists_under_keys_are_not_indented() {
    let value = json!({"a": [{"b": [], "c": {"d": null}}, [1, true]], "e": {}});
    assert_eq!(to_string(&value), "a:\n- b: []\n  c:\n    d: null\n- - 1\n  - true\ne: {}\n");
    assert_eq!(to_string(&Value::Null), "null\n");
}

#[test]
fn keys_are_in_natural_order() {
    let value = json!({"a10": 0, "a2": 0, "aB": 0, "a_": 0, "a": 0, "a101": 0, "a19": 0});
    assert_eq!(to_string(&value).replace(": 0\n", " "), "a a_ a2 a10 a19 a101 aB ");
}

#[test]
fn strings_are_quoted_only_when_they_must_be() {
    for text in ["a:b", "a#b", "-a", "1.2.3", "é", "2023-02-29", "1:60", "it's"] {
        assert_eq!(scalar(text), text);
    }
    for text in ["", "no", "~", "1e3", "0x1F", "1_0", "12:30", "2024-02-29", "2024-01-02T03:04:05Z"] {
        assert_eq!(scalar(text), format!("\"{text}\""));
    }
    for text in ["a: b", "a #b", "*", "{{ a }}", " a", "a:", "-", "---a"] {
        assert_eq!(scalar(text), format!("'{text}'"));
    }
    assert_eq!(scalar("'a'"), "'''a'''");
    assert_eq!(scalar("a\t😀\u{1}"), r#""a\t\U0001F600\x01""#);
}

#[test]
fn several_lines_make_a_block_unless_one_ends_in_a_space() {
    assert_eq!(scalar("a\n\n b\n"), "|\n  a\n\n   b");
    assert_eq!(scalar(" a\nb"), "|2-\n   a\n  b");
    assert_eq!(scalar("a\n\n"), "|+\n  a\n");
    assert_eq!(scalar("a \nb"), r#""a \nb""#);
}

#[test]
fn long_lines_fold_after_eighty_columns() {
    let word = "x".repeat(78);
    assert_eq!(scalar(format!("{word} a b")), format!("{word} a\n  b"));
    assert_eq!(scalar(format!("\t{word}  a")), format!("\"\\t{word}\n  \\ a\""));
}

#[test]
fn long_keys_are_explicit() {
    let key = "k".repeat(129);
    assert_eq!(to_string(&json!({&key: [1, 2]})), format!("? {key}\n: - 1\n  - 2\n"));
}

#[test]
fn numbers_are_spelt_as_in_go() {
    let numbers = [3.0, -0.0, 0.0001, 0.00001, 123456.5, 1234567.5, 1e19, 1e20].map(scalar);
    assert_eq!(numbers.join(" "), "3 0 0.0001 1e-05 123456.5 1.2345675e+06 10000000000000000000 1e+20");
    assert_eq!(scalar(-866014722587214.0 - 0.25), "-8.660147225872142e+14");
}

#[test]
fn unicode_separators_are_escaped_except_for_a_hash() {
    let value = json!({"a": "b\u{2028}c", "d": "e\nf\u{2029}"});
    assert_eq!(to_string(&value), "a: \"b\\Lc\"\nd: \"e\\nf\\P\"\n");
    assert_eq!(crate::manifest::parse_value(&to_string(&value)).unwrap(), value);
    assert_eq!(super::to_exact_string(&value), "a: 'b\u{2028}  c'\nd: |\n  e\n  f\u{2029}");
    assert_eq!(super::v3::Node::Text("a\u{2028}b".into()).to_document(), "\"a\\Lb\"\n");
}
