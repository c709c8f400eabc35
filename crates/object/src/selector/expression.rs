//! Label selectors, as kubectl takes them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use crate::check_labels;

const MAX_BYTES: usize = 4096;

/// Requirements on labels, all of which must be met: `a=b`, `a!=b`, `a in (b, c)`, `a notin (b, c)`, `a` and `!a`.
///
/// The default has none, and so matches everything.
#[derive(Clone, Debug, Default)]
pub struct LabelExpression {
    text: String,
    requirements: Vec<Requirement>,
}

#[derive(Clone, Debug)]
struct Requirement {
    key: String,
    /// `None` stands for any value.
    values: Option<Vec<String>>,
    is_negated: bool,
}

impl LabelExpression {
    /// Parses a selector in which empty requirements are ignored, so that the empty text matches everything.
    pub fn parse_allowing_empty(text: &str) -> Result<Self, String> {
        Self::from_requirements(text, split(text).into_iter().filter(|part| !part.is_empty()))
    }

    fn from_requirements<'a>(text: &str, parts: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("a selector has at most {MAX_BYTES} bytes"));
        }
        let requirements = parts.into_iter().map(Requirement::parse).collect::<Result<_, _>>()?;
        Ok(Self { text: text.to_owned(), requirements })
    }

    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.requirements.iter().all(|Requirement { key, values, is_negated }| {
            let is_listed = |value| values.as_ref().is_none_or(|values| values.contains(value));
            labels.get(key).is_some_and(is_listed) != *is_negated
        })
    }
}

/// Refuses the empty text, which is more likely an unset variable than a wish to select everything.
impl FromStr for LabelExpression {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::from_requirements(text, split(text))
    }
}

/// Splits at the commas that are outside parentheses.
fn split(text: &str) -> Vec<&str> {
    let mut parts = Vec::new();
    let mut start = 0;
    let mut is_in_set = false;
    for (position, character) in text.char_indices() {
        match character {
            '(' => is_in_set = true,
            ')' => is_in_set = false,
            ',' if !is_in_set => {
                parts.push(text[start..position].trim());
                start = position + 1;
            }
            _ => {}
        }
    }
    parts.push(text[start..].trim());
    parts
}

impl fmt::Display for LabelExpression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Requirement {
    fn parse(text: &str) -> Result<Self, String> {
        let unknown =
            || format!("{text:?} is not a requirement, such as a=b, a!=b, a in (b,c), a notin (b,c), a or !a");
        if let Some(key) = text.strip_prefix('!') {
            return Self::new(key, None, true);
        }
        let (key, rest) = text.split_at(text.find(['=', '!', ' ', '(']).unwrap_or(text.len()));
        let rest = rest.trim_start();
        if rest.is_empty() {
            return if key.is_empty() { Err(unknown()) } else { Self::new(key, None, false) };
        }
        let operators = ["==", "=", "!=", "in", "notin"];
        let operator = operators.into_iter().find(|operator| rest.starts_with(operator)).ok_or_else(unknown)?;
        let operand = &rest[operator.len()..];
        let values = match operator {
            "in" | "notin" => {
                let set = operand.trim_start().strip_prefix('(').and_then(|set| set.strip_suffix(')'));
                set.filter(|set| !set.trim().is_empty()).ok_or_else(unknown)?.split(',').collect()
            }
            _ => vec![operand],
        };
        Self::new(key, Some(values), matches!(operator, "!=" | "notin"))
    }

    fn new(key: &str, values: Option<Vec<&str>>, is_negated: bool) -> Result<Self, String> {
        let key = key.trim().to_owned();
        let values: Option<Vec<String>> =
            values.map(|values| values.iter().map(|value| value.trim().to_owned()).collect());
        for value in values.clone().unwrap_or_else(|| vec![String::new()]) {
            check_labels(&[(key.clone(), value)].into())?;
        }
        Ok(Self { key, values, is_negated })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_mean_what_they_mean_to_kubectl() {
        let labels = [("x.org/shard".to_owned(), "a".to_owned()), ("empty".to_owned(), String::new())].into();
        let matches = |text: &str| text.parse::<LabelExpression>().unwrap().matches(&labels);
        for text in ["x.org/shard", "!tier", "x.org/shard == a", "tier!=a", "tier notin (a)", "empty=", "empty, !b"] {
            assert!(matches(text), "{text}");
        }
        assert!(matches("x.org/shard in (b, a),empty"));
        for text in ["tier", "!empty", "x.org/shard=b", "x.org/shard!=a", "x.org/shard notin(a,b)", "empty,tier="] {
            assert!(!matches(text), "{text}");
        }
    }

    #[test]
    fn empty_requirements_can_be_allowed() {
        let labels = [("team".to_owned(), "a".to_owned())].into();
        let selects = |text| LabelExpression::parse_allowing_empty(text).unwrap().matches(&labels);
        for text in ["", "team,", "team=a", "team == a", "tier!=x", "!tier", "team in (b, a),tier notin (x,y)"] {
            assert!(selects(text), "{text}");
        }
        for text in ["tier", "!team", "team!=a", "team notin (a)", "team=a,tier=x"] {
            assert!(!selects(text), "{text}");
        }
        for text in ["=a", "team a", "team in (a", "!team=a", "team=a b", "é"] {
            assert!(LabelExpression::parse_allowing_empty(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_malformed_selector_is_refused() {
        for text in ["", "a,", "!", "=a", "!a=b", "a b", "a in b", "a in ()", "a in (b", "a=b=c", "a>1", "é=1", "a(b)"]
        {
            assert!(text.parse::<LabelExpression>().is_err(), "{text}");
        }
        assert!("a,".repeat(3000).parse::<LabelExpression>().unwrap_err().contains("4096"));
    }
}
