use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

/// No text of several lines starts with a space or a line break. In a list, Go writes those wrongly, and so do we.
fn any_json() -> impl Strategy<Value = serde_json::Value> {
    let text = prop_oneof![
        "[ -~é]{0,12}",
        "a[ a\n#]{0,8}",
        select(vec!["no", "1.0", "~", "2001-02-03", "0x1", "- a"]).prop_map(String::from)
    ];
    let leaf = prop_oneof![
        Just(json!(null)),
        any::<bool>().prop_map(Into::into),
        any::<i32>().prop_map(Into::into),
        any::<i16>().prop_map(|whole| json!(f64::from(whole) + 0.25)),
        text.prop_map(Into::into),
    ];
    leaf.prop_recursive(3, 24, 4, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Into::into),
            prop::collection::btree_map("[a-z0-9 ]{0,3}", inner, 0..4).prop_map(FromIterator::from_iter),
        ]
    })
}

fn on(source: &str, data: serde_json::Value) -> Result<String, String> {
    render_on(source, &data, MissingKey::default())
}

const TOKENS: &[&str] = &[
    "{{",
    "}}",
    "{{- ",
    " -}}",
    " ",
    "\n",
    "é",
    "(",
    ")",
    "|",
    ".",
    ".tags",
    "$",
    "$a",
    ":=",
    "=",
    ",",
    "if ",
    "else",
    "end",
    "range ",
    "with ",
    "define ",
    "template ",
    "break",
    "\"a\"",
    "\"",
    "`",
    "'",
    "1",
    "-",
    "nil",
    "list ",
    "/*",
    "*/",
    "{{ end }}",
    "{{ if . }}",
];

const OPERANDS: &[&str] = &[
    "nil",
    ".",
    ".name",
    ".size",
    ".nothing",
    ".zones",
    ".tags",
    "0",
    "-1",
    "7",
    "0.5",
    "1e300",
    "true",
    "\"\"",
    "\"é/%\"",
    "\"\\xff\"",
    "9223372036854775807",
    "-9223372036854775807",
    "now",
    "(semver \"1\")",
    "(split \"\" \"ab\")",
];

/// Their work is slow on purpose, or grows with an operand until the steps run out.
const SLOW: &[&str] =
    &["bcrypt", "htpasswd", "derivePassword", "randAlpha", "randAlphaNum", "randAscii", "randNumeric"];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn text_between_actions_is_kept(before in "[^{]{0,20}", after in "[^{]{0,20}") {
        prop_assert_eq!(render(&format!("{before}{{{{ 1 }}}}{after}")), Ok(format!("{before}1{after}")));
    }

    #[test]
    fn a_value_survives_json_and_yaml(value in any_json()) {
        for trip in ["toJson .v", ".v | toPrettyJson | fromJson | toJson", ".v | toYaml | fromYaml | toJson"] {
            let written = on(&format!("{{{{ {trip} }}}}"), json!({"v": value})).unwrap();
            prop_assert_eq!(&serde_json::from_str::<serde_json::Value>(&written).unwrap(), &value, "{}", trip);
        }
    }

    #[test]
    fn a_copy_equals_its_original_until_it_is_changed(value in any_json()) {
        let source = r#"{{ $c := deepCopy . }}{{ deepEqual $c . }} {{ deepEqual (set $c "new" 1) . }}"#;
        prop_assert_eq!(on(source, json!({"v": value})).unwrap(), "true false");
    }

    #[test]
    fn splitting_and_joining_undo_each_other(text in "[abé,]{0,12}", by in "[a,]{0,2}") {
        prop_assert_eq!(on("{{ splitList .by .text | join .by }}", json!({"text": text, "by": by})).unwrap(), text);
    }

    #[test]
    fn decimal_arithmetic_is_exact(a in -99_999..99_999, b in 1..99_999) {
        let data = json!({"a": f64::from(a) / 100.0, "b": f64::from(b) / 1000.0});
        let source = "{{ eq (subf (addf .a .b) .b) (float64 .a) }} {{ eq (divf (mulf .a .b) .b) (float64 .a) }}";
        prop_assert_eq!(on(source, data).unwrap(), "true true");
    }

    #[test]
    fn a_time_survives_its_layout(seconds in -9_000_000_000i64..90_000_000_000) {
        let source = r#"{{ $l := "Mon Jan _2 3:04:05pm 2006 Z07:00" }}{{ date $l .t | mustToDate $l | unixEpoch }}"#;
        prop_assert_eq!(on(source, json!({"t": seconds})).unwrap(), seconds.to_string());
    }

    #[test]
    fn any_source_renders_or_is_blamed_at_a_place_in_it(tokens in prop::collection::vec(select(TOKENS), 0..12)) {
        let source = format!("{{{{ {} }}}}", tokens.concat());
        let template = Template::parse(&source, Delimiters::new("", ""), &LIBRARY);
        if let Err(error) = template.and_then(|it| it.render(Value::from_object(&json!({})), Options { missing_key: MissingKey::Zero, ..Options::default() })) {
            prop_assert!(source.is_char_boundary(error.at) && !error.message.is_empty(), "{:?}", error);
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 60, ..ProptestConfig::default() })]

    #[test]
    fn every_function_answers_or_is_named_in_the_error(operands in prop::collection::vec(select(OPERANDS), 0..4)) {
        for name in LIBRARY.names().into_iter().filter(|name| !SLOW.contains(name)) {
            if let Err(error) = render(&format!("{{{{ $_ := {name} {} }}}}", operands.join(" "))) {
                prop_assert!(error.starts_with(&format!("line 1, column 10: {name}: ")), "{}", error);
            }
        }
    }
}
