use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;

impl Any for Value {
    fn shape(&self) -> Shape<'_, Self> {
        match self {
            Value::Null => Shape::Nil,
            Value::Bool(flag) => Shape::Bool(*flag),
            Value::Number(number) => number.as_i64().map_or(Shape::Float(number.as_f64().unwrap()), Shape::Int),
            Value::String(text) => Shape::Text(text.as_bytes()),
            Value::Array(items) => Shape::List(Cow::Borrowed(items)),
            Value::Object(map) => Shape::Map(Cow::Owned(map.clone().into_iter().collect())),
        }
    }
}

impl json::Marshal for Value {
    fn json(&self) -> json::Json<'_, Self> {
        match self.shape() {
            Shape::Nil | Shape::Opaque => json::Json::Null,
            Shape::Bool(flag) => json::Json::Bool(flag),
            Shape::Int(number) => json::Json::Int(number),
            Shape::Float(number) => json::Json::Float(number),
            Shape::Text(text) => json::Json::Text(text.into()),
            Shape::List(items) => json::Json::List(items),
            Shape::Map(map) => json::Json::Fields(map.into_owned().into_iter().collect()),
        }
    }
}

#[track_caller]
fn prints(format: &str, operands: Value, expected: &str) {
    assert_eq!(strings::lossy(&fmt::sprintf(format, operands.as_array().unwrap()).unwrap()), expected);
}

#[test]
fn floats_turn_scientific_at_a_million() {
    prints(
        "%v %v %v %v %v",
        json!([999999.0, 1e6, 1234567.5, 0.0001, 0.00001]),
        "999999 1e+06 1.2345675e+06 0.0001 1e-05",
    );
    prints(
        "%.0f %.2f %08.1f %e %.3g %#g",
        json!([2.5, 1.0, -1.25, 12.0, 1234.0, 1.0]),
        "2 1.00 -00001.2 1.200000e+01 1.23e+03 1.00000",
    );
    prints("%x %.1X %b", json!([0.75, 1.97, 1.0]), "0x1.8p-01 0X1.0P+01 4503599627370496p-52");
}

#[test]
fn a_tie_between_shortest_forms_goes_to_the_even_digit() {
    let tie = json!(2f64.powi(50) + 0.25);
    prints("%v", json!([tie]), "1.1258999068426242e+15");
    assert_eq!(json::marshal(&tie, json::Style::Compact).unwrap(), "1125899906842624.2");
}

#[test]
fn flags_width_and_precision_apply() {
    prints(
        "%+d|%-4d|%04d|%.3d|%#x|%#o|%c|%#U",
        json!([1, 2, -3, 4, 255, 8, 233, 233]),
        "+1|2   |-003|004|0xff|010|é|U+00E9 'é'",
    );
    prints(
        "%4s|%.2s|%03s|% #x|%q|%+q|%#q",
        json!(["é", "日本語", "a", "hi", "a\n", "é", "a"]),
        r#"   é|日本|00a|0x68 0x69|"a\n"|"\u00e9"|`a`"#,
    );
    prints("%[2]s %[1]s %s|%*d", json!(["a", "b", 3, 7]), "b a b|  7");
}

#[test]
fn containers_pass_the_verb_on() {
    let nested = json!({"b": [1, null], "a": true});
    prints("%v", json!([nested]), "map[a:true b:[1 <nil>]]");
    prints("%#v", json!([nested]), r#"map[string]interface {}{"a":true, "b":[]interface {}{1, interface {}(nil)}}"#);
    prints("%02d", json!([{"k": 1}]), "map[%!d(string=0k):01]");
}

#[test]
fn mistakes_are_printed() {
    prints("%d %s %s %T", json!([3.0, 3, null, 3.0]), "%!d(float64=3) %!s(int64=3) %!s(<nil>) float64");
    prints("%s %s", json!(["a"]), "a %!s(MISSING)");
    prints("plain", json!(["a", null]), "plain%!(EXTRA string=a, <nil>)");
    prints("%[3]s %[1]*d 100%", json!(["a", 1]), "%!s(BADINDEX) %!(BADWIDTH)1 100%!(NOVERB)");
}

#[test]
fn output_is_limited() {
    prints("%1000000000d", json!([1]), "%!(NOVERB)%!(EXTRA int64=1)");
    assert_eq!(fmt::sprintf("%9000000d", &[json!(1)]), Err(Error::TooLong));
    assert_eq!(fmt::sprintf("%.1000000f", &[json!(vec![0.5; 1000])]), Err(Error::TooLong));
    assert_eq!(strings::replace_all(&[b'a'; 10_000], b"a", &[b'b'; 10_000]), Err(Error::TooLong));
    let deep = (0..=MAX_DEPTH).fold(json!(1), |inner, _| Value::Array(vec![inner]));
    assert_eq!(
        (fmt::sprint(&deep), json::marshal(&deep, json::Style::Compact)),
        (Err(Error::TooDeep), Err(Error::TooDeep))
    );
}

#[test]
fn json_escapes_html_and_has_its_own_float_notation() {
    let value = json!({"b": "<é&\u{2028}\u{1}\n", "a": [1e6, 1e21, 1e-7, 0.000001, null]});
    assert_eq!(
        json::marshal(&value, json::Style::Compact).unwrap(),
        r#"{"a":[1000000,1e+21,1e-7,0.000001,null],"b":"\u003cé\u0026\u2028\u0001\n"}"#
    );
}

#[test]
fn case_changes_one_character_for_one() {
    assert_eq!(
        (strings::to_upper("straße".as_bytes()), strings::to_lower("İΣ".as_bytes())),
        ("STRAßE".into(), "iσ".into())
    );
}

#[test]
fn floats_parse_as_go_literals() {
    for (text, number) in [("1_000.5", 1000.5), ("-0x1.8p1", -3.0), (".5", 0.5), ("+Inf", f64::INFINITY)] {
        assert_eq!(strconv::parse_float(text), Some(number), "{text}");
    }
    for text in ["", " 1", "1e400", "_1", "1__0", "0x1", "0xp1", "--1", "-nan", "i_nf"] {
        assert_eq!(strconv::parse_float(text), None, "{text}");
    }
}

#[test]
fn quantities_keep_the_rounding_of_kubernetes() {
    let cases =
        [("700m", 0.7000000000000001), ("2Gi", 2147483648.0), ("1.5Ki", 1536.0), ("-1e3", -1000.0), ("1e-99", 1e-9)];
    for (text, number) in cases {
        assert_eq!(quantity::parse(text), Some(number), "{text}");
    }
    for text in ["", "1K", "1 Gi", "1e", "1.2.3", "Ei"] {
        assert_eq!(quantity::parse(text), None, "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_printed_float_parses_back(number in prop::num::f64::NORMAL | prop::num::f64::SUBNORMAL) {
        for format in ["%v", "%x", "%#.20g", "%.16e"] {
            let text = strings::lossy(&fmt::sprintf(format, &[json!(number)]).unwrap());
            prop_assert_eq!(strconv::parse_float(&text), Some(number), "{}", text);
        }
    }

    #[test]
    fn any_format_keeps_its_leading_text(format in r"(%[-+# 0.*\[\]12]{0,5}[a-zA-Zé%]?){0,4}", number: f64, whole: i64) {
        let printed = fmt::sprintf(&format!("x{format}"), &[json!(whole), json!([number, "é", null])]);
        prop_assert!(printed.unwrap().starts_with(b"x"));
    }
}
