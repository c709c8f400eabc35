//! The part of jq that picks a value out of an object. The whole language would let any user who can write a
//! FieldExport loop for ever, or fill the memory of a process that all users share.

use std::borrow::Cow;

use serde_json::Value;

const MAX_BYTES: usize = 1024;
/// The most results that one stage passes on. No list in a resource is nearly this long.
const MAX_RESULTS: usize = 4096;
/// `join` and `tostring` lengthen a text, and could do so again and again.
const MAX_LENGTHENING: usize = 1;

/// A parsed query: the stages that `|` separates.
#[derive(Debug)]
pub struct Query(Vec<Stage>);

/// The alternatives that `//` separates.
type Stage = Vec<Vec<Step>>;

#[derive(Debug)]
enum Step {
    Field(String),
    Index(i64),
    Each,
    /// Keeps the values in which a path equals a literal, or with `false`, in which it does not.
    Select(Vec<Step>, bool, Value),
    Literal(Value),
    Length,
    ToString,
    Join(String),
    Split(String),
}

impl Query {
    /// Parses a query. The error reads on from the name of the field that holds it.
    pub fn parse(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("is longer than {MAX_BYTES} bytes"));
        }
        let mut parser = Parser(text);
        let stages = parser.separated("|", |parser| parser.separated("//", Parser::term));
        let steps = stages.iter().flatten().flatten().flatten();
        if steps.filter(|step| matches!(step, Step::Join(_) | Step::ToString)).count() > MAX_LENGTHENING {
            return Err("can have only one join or tostring".into());
        }
        stages.filter(|_| parser.0.trim().is_empty()).map(Self).ok_or_else(|| {
            let column = text[..text.len() - parser.0.len()].chars().count() + 1;
            format!("cannot be read at column {column}; it takes paths, |, //, select, first, last, length, tostring, join and split")
        })
    }

    /// The first result, if that is a string, a boolean or an integer.
    pub fn first(&self, object: &Value) -> Option<String> {
        let mut values = vec![object.clone()];
        for stage in &self.0 {
            values = values.iter().flat_map(|value| choose(stage, value)).take(MAX_RESULTS).collect();
        }
        match values.into_iter().next()? {
            Value::String(text) => Some(text),
            other => (other.is_boolean() || other.is_i64()).then(|| other.to_string()),
        }
    }
}

/// The results of the first alternative that has any but null and false, or else those of the last.
fn choose(alternatives: &[Vec<Step>], value: &Value) -> Vec<Value> {
    let Some((last, others)) = alternatives.split_last() else { return Vec::new() };
    for steps in others {
        let mut results = run(steps, value);
        results.retain(|result| !result.is_null() && *result != false);
        if !results.is_empty() {
            return results;
        }
    }
    run(last, value)
}

fn run(steps: &[Step], value: &Value) -> Vec<Value> {
    let mut values = vec![value.clone()];
    for step in steps {
        values = values.into_iter().flat_map(|value| step.apply(value)).collect();
    }
    values
}

impl Step {
    /// Where jq would fail, there is no result.
    fn apply(&self, value: Value) -> Vec<Value> {
        let result = match (self, value) {
            (Self::Each, Value::Array(items)) => return items,
            (Self::Each, Value::Object(fields)) => return fields.into_values().collect(),
            (Self::Field(name), Value::Object(mut fields)) => fields.remove(name).unwrap_or_default(),
            (Self::Field(_) | Self::Index(_), Value::Null) => Value::Null,
            (Self::Index(index), Value::Array(items)) => {
                let place = usize::try_from(if *index < 0 { index + items.len() as i64 } else { *index });
                place.ok().and_then(|place| items.into_iter().nth(place)).unwrap_or_default()
            }
            (Self::Select(path, equal, literal), value)
                if run(path, &value).iter().any(|found| (found == literal) == *equal) =>
            {
                value
            }
            (Self::Literal(literal), _) => literal.clone(),
            (Self::Length, Value::Array(items)) => items.len().into(),
            (Self::Length, Value::String(text)) => text.chars().count().into(),
            (Self::ToString, value) => text(&value).into(),
            (Self::Join(glue), Value::Array(items)) => items.iter().map(text).collect::<Vec<_>>().join(glue).into(),
            (Self::Split(mark), Value::String(text)) => text.split(mark.as_str()).collect(),
            _ => return Vec::new(),
        };
        vec![result]
    }
}

fn text(value: &Value) -> Cow<'_, str> {
    value.as_str().map_or_else(|| value.to_string().into(), Cow::from)
}

/// A recursive-descent parser over the text that is left to read.
struct Parser<'a>(&'a str);

impl Parser<'_> {
    fn consume(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_start();
        let Some(rest) = self.0.strip_prefix(token) else { return false };
        self.0 = rest;
        true
    }

    fn closed_by<T>(&mut self, inner: Option<T>, token: &str) -> Option<T> {
        let inner = inner?;
        self.consume(token).then_some(inner)
    }

    fn separated<T>(&mut self, separator: &str, item: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.consume(separator) {
            items.push(item(self)?);
        }
        Some(items)
    }

    fn term(&mut self) -> Option<Vec<Step>> {
        let step = match () {
            () if self.0.trim_start().starts_with('.') => return self.suffixes(Vec::new()),
            () if self.consume("select(") => self.selection()?,
            () if self.consume("join(") => Step::Join(self.argument()?),
            () if self.consume("split(") => Step::Split(self.argument()?),
            () if self.consume("first") => Step::Index(0),
            () if self.consume("last") => Step::Index(-1),
            () if self.consume("length") => Step::Length,
            () if self.consume("tostring") => Step::ToString,
            () => return Some(vec![Step::Literal(self.literal()?)]),
        };
        self.suffixes(vec![step])
    }

    fn suffixes(&mut self, mut steps: Vec<Step>) -> Option<Vec<Step>> {
        loop {
            if self.consume("[") {
                steps.push(self.subscript()?);
            } else if self.consume(".") {
                let end = self.0.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
                let (name, rest) = self.0.split_at(end.unwrap_or(self.0.len()));
                self.0 = rest;
                match name {
                    "" if rest.starts_with('"') => steps.push(Step::Field(self.literal()?.as_str()?.into())),
                    "" if rest.starts_with('.') => return None,
                    "" => {}
                    name => steps.push(Step::Field(name.into())),
                }
            } else if !self.consume("?") {
                return Some(steps);
            }
        }
    }

    fn subscript(&mut self) -> Option<Step> {
        if self.consume("]") {
            return Some(Step::Each);
        }
        let key = self.literal()?;
        self.closed_by(key.as_str().map(|name| Step::Field(name.into())).or(key.as_i64().map(Step::Index)), "]")
    }

    fn selection(&mut self) -> Option<Step> {
        let path = self.suffixes(Vec::new())?;
        let equal = if self.consume("==") { true } else { self.consume("!=").then_some(false)? };
        let step = Step::Select(path, equal, self.literal()?);
        self.closed_by(Some(step), ")")
    }

    /// The argument of `join` or `split`. It must be short, so that joining cannot multiply a text by much.
    fn argument(&mut self) -> Option<String> {
        let text = self.literal()?.as_str().filter(|text| (1..=16).contains(&text.len())).map(Into::into);
        self.closed_by(text, ")")
    }

    /// A string, a number, a boolean or null, as in JSON.
    fn literal(&mut self) -> Option<Value> {
        let rest = self.0.trim_start();
        let end = if rest.starts_with('"') {
            let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
            strings.next()?.ok().map(|_| strings.byte_offset())?
        } else {
            rest.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-').unwrap_or(rest.len())
        };
        let value = serde_json::from_str(&rest[..end]).ok()?;
        self.0 = &rest[end..];
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn object() -> Value {
        json!({"a.b": {"on": false}, "arn": "x:y:z", "tags": [{"key": "k", "value": "1"}, {"key": "l", "value": "2"}]})
    }

    #[test]
    fn a_value_is_picked_as_jq_would() {
        let cases = [
            (".arn", Some("x:y:z")),
            (r#".["a.b"].on"#, Some("false")),
            (r#"."a.b"?.on // "off""#, Some("off")),
            (".tags[-1].value", Some("2")),
            (".tags[].key", Some("k")),
            (r#".tags[] | select(.key == "l") | .value"#, Some("2")),
            (r#".tags[] | select(.key != "k").key"#, Some("l")),
            (r#".arn | split(":") | last"#, Some("z")),
            (r#".arn | split(":") | join("/")"#, Some("x/y/z")),
            (".tags | length", Some("2")),
            (r#".["a.b"] | tostring"#, Some(r#"{"on":false}"#)),
            (".missing.deeper // .arn", Some("x:y:z")),
            (".tags", None),
            (".tags[2]", None),
            (".arn.field", None),
        ];
        for (text, expected) in cases {
            assert_eq!(Query::parse(text).unwrap().first(&object()).as_deref(), expected, "{text}");
        }
    }

    #[test]
    fn the_rest_of_jq_is_refused_with_its_column() {
        for (text, column) in [("status.arn", 1), (".a | env", 6), (".a + .b", 4), ("..", 2), (".tags[0", 8), ("", 1)] {
            let error = Query::parse(text).unwrap_err();
            assert!(error.starts_with(&format!("cannot be read at column {column};")), "{text}: {error}");
        }
    }

    #[test]
    fn a_query_has_at_most_1024_bytes() {
        assert_eq!([1024, 1025].map(|bytes| Query::parse(&format!("{:bytes$}", ".a")).is_ok()), [true, false]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn no_text_panics(text in r#"(\.|\[|\]|"|é|\||//|tags|-1|select\(|==|\)|\\| ){0,12}"#) {
            match Query::parse(&text) {
                Ok(query) => prop_assert_eq!(query.first(&object()), query.first(&object())),
                Err(error) => prop_assert!(error.starts_with("cannot be read at column")),
            }
        }
    }
}
