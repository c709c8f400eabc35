//! What one patch makes of a value.

use super::*;

fn transformed(value: Value, transforms: &[Value]) -> Result<Value, String> {
    let patch = json!({"fromFieldPath": "spec.in", "toFieldPath": "out", "transforms": transforms});
    patched(json!({"in": value}), json!({"patches": [patch]})).map(|child| child["out"].clone())
}

#[track_caller]
fn gives(value: impl Into<Value>, transforms: &[Value], expected: impl Into<Value>) {
    assert_eq!(transformed(value.into(), transforms), Ok(expected.into()));
}

#[track_caller]
fn fails(value: impl Into<Value>, transforms: &[Value], expected: &str) {
    let message = transformed(value.into(), transforms).unwrap_err();
    assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
}

fn string(r#type: &str, field: &str, setting: impl Into<Value>) -> Value {
    json!({"type": "string", "string": {"type": r#type, field: setting.into()}})
}

fn format(format: &str) -> Value {
    string("Format", "fmt", format)
}

fn encode(encoding: &str) -> Value {
    string("Convert", "convert", encoding)
}

fn convert(to: &str, format: &str) -> Value {
    json!({"type": "convert", "convert": {"toType": to, "format": format}})
}

fn math(r#type: &str, field: &str, operand: i64) -> Value {
    json!({"type": "math", "math": {"type": r#type, field: operand}})
}

#[test]
fn an_observed_number_is_a_double_until_it_is_converted() {
    gives(20, &[format("%dGi")], "%!d(float64=20)Gi");
    gives(20, &[convert("int", "none"), format("%dGi")], "20Gi");
    gives(2_000_000, &[format("%v")], "2e+06");
    gives(2_000_000, &[convert("string", "none")], "2000000");
}

#[test]
fn an_integer_beyond_doubles_is_not_rounded() {
    gives(9_007_199_254_740_993_i64, &[], 9_007_199_254_740_993_i64);
    gives("9007199254740993", &[convert("int64", "none")], 9_007_199_254_740_993_i64);
}

#[test]
fn math_multiplies_and_clamps_by_the_whole_part() {
    gives(1.5, &[math("Multiply", "multiply", 2)], 3);
    gives(1, &[math("ClampMin", "clampMin", 2), format("%d")], "2");
    gives(6, &[math("ClampMax", "clampMax", 5)], 5);
    gives(1e30, &[math("ClampMax", "clampMax", 5)], 5);
    gives(5.5, &[math("ClampMax", "clampMax", 5)], 5.5);
    fails("hunter2", &[math("Multiply", "multiply", 2)], "transforms[0]: it needs a number, but the value is a string");
    fails(1e308, &[math("Multiply", "multiply", 10)], "infinite");
}

#[test]
fn a_map_needs_an_entry_that_is_not_null() {
    let sizes = [json!({"type": "map", "map": {"small": {"cpu": 1}, "none": null}})];
    gives("small", &sizes, json!({"cpu": 1}));
    fails("hunter2", &sizes, "no entry");
    fails("none", &sizes, "is null");
    fails(1, &sizes, "needs a string");
}

#[test]
fn match_takes_the_first_pattern_or_falls_back() {
    let choose = |mut settings: Value| {
        settings["patterns"] = json!([
            {"type": "literal", "literal": "eu-west", "result": 1},
            {"type": "regexp", "regexp": "^eu-", "result": 2},
        ]);
        [json!({"type": "match", "match": settings})]
    };
    gives("eu-west", &choose(json!({})), 1);
    gives("eu-north", &choose(json!({})), 2);
    gives("us", &choose(json!({})), ());
    gives("us", &choose(json!({"fallbackValue": 3})), 3);
    gives("us", &choose(json!({"fallbackTo": "Input"})), "us");
    fails("us", &choose(json!({"fallbackTo": "Input", "fallbackValue": 3})), "exclude each other");
    fails((), &choose(json!({})), "the value is null");
}

#[test]
fn strings_are_trimmed_replaced_searched_and_joined() {
    gives("a-b-a", &[string("TrimPrefix", "trim", "a-"), string("TrimSuffix", "trim", "-a")], "b");
    gives("a.b.c", &[string("Replace", "replace", json!({"search": ".", "replace": "-"}))], "a-b-c");
    let group = |group: i64| [string("Regexp", "regexp", json!({"match": r"id-(\d+)", "group": group}))];
    gives("my-id-42", &group(1), "42");
    fails("hunter2", &group(1), "does not match");
    fails("id-1", &group(-1), "no group -1");
    gives(json!(["a", 1]), &[string("Join", "join", json!({"separator": ","}))], "a,1");
    gives(json!(["a", 1]), &[string("Join", "join", json!({"separator": ", "}))], "a, 1,");
}

#[test]
fn strings_are_encoded_and_hashed() {
    gives("aB", &[encode("ToUpper")], "AB");
    gives("aB", &[encode("ToLower"), encode("ToJson")], "\"ab\"");
    gives("abc", &[encode("ToSha1"), format("%.8s")], "a9993e36");
    gives("abc", &[encode("ToSha256"), format("%.8s")], "ba7816bf");
    gives("abc", &[encode("ToSha512"), format("%.8s")], "ddaf35a1");
    gives("abc", &[encode("ToAdler32")], "38600999");
    gives(json!([1]), &[encode("ToSha1")], transformed(json!("[1]"), &[encode("ToSha1")]).unwrap());
    fails("hunter2", &[encode("FromBase64")], "not base64");
}

#[test]
fn bytes_survive_between_transforms() {
    gives("/w==", &[encode("FromBase64"), encode("ToBase64")], "/w==");
    gives("/w==", &[encode("FromBase64")], "\u{fffd}");
}

#[test]
fn conversions_follow_their_format() {
    gives("T", &[convert("bool", "none"), convert("float64", "none")], 1);
    gives(2, &[convert("bool", "none")], false);
    gives(-2.9, &[convert("int64", "none")], -2);
    gives("1Ki", &[convert("float64", "quantity")], 1024);
    gives(r#"{"a": [1.0]}"#, &[convert("object", "json")], json!({"a": [1]}));
    fails("[1]", &[convert("object", "json")], "cannot be converted to object with format json");
    fails("hunter2", &[convert("int", "none")], "cannot be converted");
    fails(1e30, &[convert("int", "none")], "cannot be converted");
}

fn merged(policy: &str, old: Value, new: Value) -> Result<Value, String> {
    let patch = json!({"fromFieldPath": "spec.in", "toFieldPath": "out", "policy": {"toFieldPath": policy}});
    patched(json!({"in": new}), json!({"base": {"out": old}, "patches": [patch]})).map(|child| child["out"].clone())
}

#[test]
fn each_policy_merges_in_its_way() {
    let old = json!({"set": "old", "off": false, "list": [1], "own": 1});
    let new = json!({"set": "new", "off": true, "list": [1, 2]});
    for (policy, set, list) in [
        ("MergeObjects", "old", json!([1])),
        ("MergeObject", "old", json!([1])),
        ("MergeObjectsAppendArrays", "old", json!([1, 1, 2])),
        ("ForceMergeObjects", "new", json!([1, 2])),
        ("ForceMergeObjectsAppendArrays", "new", json!([1, 1, 2])),
        ("AppendArray", "new", json!([1, 1, 2])),
    ] {
        let expected = json!({"set": set, "off": true, "list": list, "own": 1});
        assert_eq!(merged(policy, old.clone(), new.clone()), Ok(expected), "{policy}");
    }
    assert_eq!(merged("Replace", old, new.clone()), Ok(new));
}

#[test]
fn appending_at_the_top_leaves_out_duplicates() {
    assert_eq!(merged("AppendArray", json!([1, "a"]), json!(["a", 1, 2])), Ok(json!([1, "a", 2])));
    assert_eq!(merged("AppendArray", json!([]), json!([])), Ok(Value::Null));
    assert!(merged("AppendArray", json!("a"), json!([1])).unwrap_err().contains("cannot be appended"));
}

#[test]
fn a_wildcard_writes_to_the_fields_that_exist() {
    let with = |rules: Value| {
        let patch = json!({"fromFieldPath": "spec.zone", "toFieldPath": "rules[*].zone"});
        patched(json!({"zone": "a"}), json!({"base": {"rules": rules}, "patches": [patch]}))
    };
    assert_eq!(with(json!([{"zone": ""}, {}])).unwrap()["rules"], json!([{"zone": "a"}, {}]));
    assert!(with(json!([{}])).unwrap_err().contains("matches no field"));
}

#[test]
fn growth_is_limited() {
    fails("a", &vec![format("%[1]s%[1]s%[1]s%[1]s"); 20], "longer than 4 MiB");
    let patches = vec![json!({"fromFieldPath": "spec.text"}); 100];
    let message = patched(json!({"text": "a".repeat(1 << 20)}), json!({"patches": patches})).unwrap_err();
    assert!(message.contains("more than 64 MiB"), "{message}");
}

#[test]
fn strings_patches_and_nesting_end_just_at_their_limits() {
    let ends_at = |limit: usize, words, outcome: &dyn Fn(usize) -> Result<Value, String>| {
        assert_eq!(outcome(limit).err(), None);
        assert!(outcome(limit + 1).unwrap_err().contains(words), "{words}");
    };
    let patches = |spec, patches: Vec<Value>| patched(spec, json!({"patches": patches}));
    ends_at(4 << 20, "4 MiB", &|bytes| transformed("a".repeat(bytes - 1).into(), &[format("%s.")]));
    ends_at(10_000, "10000 patches", &|count| patches(json!({}), vec![json!({"fromFieldPath": "a"}); count]));
    ends_at(120, "120 deep", &|depth| transformed((1..depth).fold(json!(1), |inner, _| json!([inner])), &[]));
    ends_at(1024, "1024", &|index| {
        patches(json!({}), vec![json!({"fromFieldPath": "kind", "toFieldPath": format!("a[{index}]")})])
    });
    // Besides its text, the value counts as 32 bytes and the name of its field as 3.
    ends_at(64 << 20, "64 MiB", &|bytes| transformed("a".repeat(bytes - 35).into(), &[]));
}
