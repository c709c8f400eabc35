//! Whether what a spec says and what AWS reports mean the same. No I/O.

mod policy;

use serde_json::{Map, Value};

/// How the values of a field are compared.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Comparison {
    /// Data. Lists are unordered, and `false`, `0` and empty values equal absent ones.
    Data(Rules),
    /// A word, number or boolean in a string, in any spelling.
    Word,
    /// JSON in a string, with every part significant.
    Json,
    /// JSON in a string that is compared as data, where `5` and `"5"` are alike.
    Settings(Rules),
    /// An IAM policy document.
    Policy,
    /// IAM policy documents by name.
    Policies,
    /// A function that is given the spec's value and AWS's.
    Custom(fn(&Value, &Value) -> bool),
}

/// Exceptions for nested fields, by name.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rules {
    /// AWS fills these in, so they are not compared when the spec omits them.
    pub(crate) defaulted: &'static [&'static str],
    /// The order of these lists matters.
    pub(crate) ordered: &'static [&'static str],
}

impl Rules {
    pub(crate) const NONE: Self = Self { defaulted: &[], ordered: &[] };

    pub(crate) const fn defaulted(defaulted: &'static [&'static str]) -> Self {
        Self { defaulted, ordered: &[] }
    }

    pub(crate) const fn ordered(self, ordered: &'static [&'static str]) -> Self {
        Self { ordered, ..self }
    }

    /// Compares the values of the field `name`.
    pub(crate) fn same(self, name: &str, want: &Value, have: &Value) -> bool {
        match (want, have) {
            (Value::Object(_), Value::Object(_) | Value::Null) | (Value::Null, Value::Object(_)) => {
                let is_compared = |name: &&String| !(want[name].is_null() && self.defaulted.contains(&name.as_str()));
                let names = [want, have].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
                let mut names: Vec<_> = names.filter(is_compared).collect();
                names.sort_unstable();
                names.dedup();
                names.into_iter().all(|name| self.same(name, &want[name], &have[name]))
            }
            (Value::Array(want), Value::Array(have)) if want.len() == have.len() => {
                let fits = |w: usize, h: usize| self.same("", &want[w], &have[h]);
                (0..want.len()).all(|i| fits(i, i))
                    || (!self.ordered.contains(&name) && has_perfect_matching(want.len(), fits))
            }
            _ => want == have || (is_zero(want) && is_zero(have)),
        }
    }
}

impl Comparison {
    pub(crate) fn same(self, name: &str, want: &Value, have: &Value) -> bool {
        match self {
            Self::Data(rules) => rules.same(name, want, have),
            Self::Word => word(want) == word(have),
            Self::Json => want == have || documents(want, have, |want, have| want == have),
            Self::Settings(rules) => documents(want, have, |w, h| rules.same(name, &unquoted(w), &unquoted(h))),
            Self::Policy => documents(want, have, |want, have| policy::canonical(want) == policy::canonical(have)),
            Self::Policies => {
                let mut names = [want, have].into_iter().filter_map(Value::as_object).flat_map(Map::keys);
                names.all(|name| Self::Policy.same(name, &want[name], &have[name]))
            }
            Self::Custom(same) => same(want, have),
        }
    }

    /// Finds a malformed document before AWS is asked to take it. The error reads on from the field's name.
    pub(crate) fn check(self, value: &Value) -> Result<(), String> {
        match self {
            Self::Json | Self::Settings(_) | Self::Policy => match document(value) {
                Ok(Value::Object(_) | Value::Null) => Ok(()),
                Ok(_) => Err(" must be a JSON object".into()),
                Err(error) => Err(format!(" is not valid JSON: {error}")),
            },
            Self::Policies => {
                let mut entries = plumb_object::json::fields(value);
                entries.try_for_each(|(name, each)| Self::Policy.check(each).map_err(|why| format!("[{name:?}]{why}")))
            }
            _ => Ok(()),
        }
    }
}

/// Whether a value says nothing that its absence would not.
pub(crate) fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(set) => !set,
        Value::Number(number) => number.as_f64() == Some(0.0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_zero),
    }
}

/// Whether each of `count` wanted items can have a found item of its own. A greedy choice would not do: an item that
/// omits a defaulted field fits more than one.
fn has_perfect_matching(count: usize, fits: impl Fn(usize, usize) -> bool) -> bool {
    let mut matched = vec![None; count];
    (0..count).all(|wanted| augment(&mut matched, wanted, &fits))
}

/// Gives one more wanted item a found item, by a breadth-first search for a chain of reassignments that frees one.
/// `matched` has, for each found item, the wanted item that it is assigned to.
fn augment(matched: &mut [Option<usize>], wanted: usize, fits: impl Fn(usize, usize) -> bool) -> bool {
    // Each entry is a found item, and the position in the queue of the entry that led to it.
    let mut queue: Vec<(usize, Option<usize>)> = Vec::new();
    let mut seen = vec![false; matched.len()];
    let mut displaced = wanted;
    let mut position: Option<usize> = None;
    loop {
        for (found, seen) in seen.iter_mut().enumerate() {
            if !*seen && fits(displaced, found) {
                *seen = true;
                queue.push((found, position));
            }
        }
        let next = position.map_or(0, |position| position + 1);
        let Some(&(mut found, mut previous)) = queue.get(next) else { return false };
        if let Some(holder) = matched[found] {
            displaced = holder;
            position = Some(next);
            continue;
        }
        while let Some(step) = previous {
            matched[found] = matched[queue[step].0];
            (found, previous) = queue[step];
        }
        matched[found] = Some(wanted);
        return true;
    }
}

/// One spelling for a word, number or boolean in a string. `false` is empty, as services leave out a switch that is
/// off.
fn word(value: &Value) -> String {
    let word = value.as_str().unwrap_or_default().trim().to_ascii_lowercase();
    match word.parse::<i64>() {
        Ok(number) => number.to_string(),
        Err(_) if word == "false" => String::new(),
        Err(_) => word,
    }
}

fn document(value: &Value) -> serde_json::Result<Value> {
    let text = value.as_str().map(str::trim).filter(|text| !text.is_empty());
    let parsed = text.map_or(Ok(Value::Null), serde_json::from_str)?;
    Ok(if parsed.as_object().is_some_and(Map::is_empty) { Value::Null } else { parsed })
}

fn documents(want: &Value, have: &Value, same: impl Fn(Value, Value) -> bool) -> bool {
    document(want).ok().zip(document(have).ok()).is_some_and(|(want, have)| same(want, have))
}

fn unquoted(value: Value) -> Value {
    match value {
        Value::String(text) => text.parse::<i64>().map_or(Value::String(text), Value::from),
        Value::Array(items) => items.into_iter().map(unquoted).collect(),
        Value::Object(fields) => fields.into_iter().map(|(name, value)| (name, unquoted(value))).collect(),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    const RULES: Rules = Rules::defaulted(&["id"]).ordered(&["steps"]);

    #[test]
    fn data_is_compared_by_meaning() {
        let cases = [
            (json!({"a": [1, 2]}), json!({"a": [2, 1]}), true),
            (json!({"steps": [1, 2]}), json!({"steps": [2, 1]}), false),
            (json!({"a": [1, 1]}), json!({"a": [1, 2]}), false),
            (json!({"days": 1}), json!({"days": 1, "years": 0, "filter": {"prefix": ""}, "on": false}), true),
            (json!({"days": 1}), json!({"days": 1, "id": "made-up"}), true),
            (json!({"days": 1, "id": "mine"}), json!({"days": 1, "id": "other"}), false),
            (json!({"days": 1}), json!({"days": 1, "prefix": "removed"}), false),
            (json!(null), json!({"rules": []}), true),
            (json!(null), json!({"rules": [{"id": "a"}]}), false),
            (json!([{"n": 1}, {"n": 1, "id": "a"}]), json!([{"n": 1, "id": "a"}, {"n": 1, "id": "b"}]), true),
        ];
        for (want, have, expected) in cases {
            assert_eq!(RULES.same("", &want, &have), expected, "{want} and {have}");
        }
    }

    #[test]
    fn words_and_settings_may_be_respelt() {
        assert!(Comparison::Word.same("", &json!("05"), &json!("5")));
        assert!(Comparison::Word.same("", &json!("False"), &Value::Null));
        assert!(!Comparison::Word.same("", &json!("0"), &json!("30")));
        let (quoted, bare) = (json!(r#"{"count": "5"}"#), json!(r#"{"count":5}"#));
        assert!(Comparison::Settings(Rules::NONE).same("", &quoted, &bare));
        assert!(!Comparison::Json.same("", &quoted, &bare));
        assert!(Comparison::Json.same("", &Value::Null, &json!("{}")));
    }

    #[test]
    fn a_malformed_document_is_located() {
        let error = Comparison::Policies.check(&json!({"fine": "{}", "bad": "{\n  oops"})).unwrap_err();
        assert_eq!(error, r#"["bad"] is not valid JSON: key must be a string at line 2 column 3"#);
        assert!(Comparison::Policy.check(&json!("[".repeat(100_000))).unwrap_err().contains("recursion limit"));
    }

    fn by_trying_all(fits: &[Vec<bool>], taken: u32) -> bool {
        let Some((first, rest)) = fits.split_first() else { return true };
        (0..first.len()).any(|place| first[place] && taken & 1 << place == 0 && by_trying_all(rest, taken | 1 << place))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn items_pair_up_whenever_they_can(fits in prop::collection::vec(prop::collection::vec(any::<bool>(), 5), 5)) {
            prop_assert_eq!(has_perfect_matching(5, |w, h| fits[w][h]), by_trying_all(&fits, 0));
        }
    }
}
