//! Label selectors, as kubectl takes them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use plumb_object::check_labels;

const MAX_BYTES: usize = 4096;

/// Requirements on labels, all of which must be met: `a=b`, `a!=b`, `a in (b, c)`, `a notin (b, c)`, `a` and `!a`.
#[derive(Clone, Debug)]
pub struct XrdSelector {
    text: String,
    requirements: Vec<Requirement>,
}

#[derive(Clone, Debug)]
struct Requirement {
    key: String,
    /// Without them, any value will do.
    values: Option<Vec<String>>,
    is_negated: bool,
}

impl XrdSelector {
    pub(super) fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.requirements.iter().all(|Requirement { key, values, is_negated }| {
            let is_listed = |value| values.as_ref().is_none_or(|values| values.contains(value));
            labels.get(key).is_some_and(is_listed) != *is_negated
        })
    }
}

impl FromStr for XrdSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > MAX_BYTES {
            return Err(format!("a selector has at most {MAX_BYTES} bytes"));
        }
        let mut is_in_set = false;
        let parts = text.split(|c| {
            is_in_set = c == '(' || (is_in_set && c != ')');
            c == ',' && !is_in_set
        });
        let requirements = parts.map(|part| Requirement::parse(part.trim())).collect::<Result<_, _>>()?;
        Ok(Self { text: text.to_owned(), requirements })
    }
}

impl fmt::Display for XrdSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl Requirement {
    fn parse(text: &str) -> Result<Self, String> {
        let unknown = || format!("{text:?} is none of a=b, a!=b, a in (b,c), a notin (b,c), a and !a");
        if let Some(key) = text.strip_prefix('!') {
            return Self::new(key, None, true);
        }
        let (key, rest) = text.split_at(text.find(['=', '!', ' ', '(']).unwrap_or(text.len()));
        let rest = rest.trim_start();
        if rest.is_empty() {
            return if key.is_empty() { Err(unknown()) } else { Self::new(key, None, false) };
        }
        let mut operators = ["==", "=", "!=", "in", "notin"].into_iter();
        let (operator, operand) = operators.find_map(|it| Some((it, rest.strip_prefix(it)?))).ok_or_else(unknown)?;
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
        let values: Option<Vec<String>> = values.map(|values| values.iter().map(|it| it.trim().to_owned()).collect());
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
        let matches = |text: &str| text.parse::<XrdSelector>().unwrap().matches(&labels);
        for text in ["x.org/shard", "!tier", "x.org/shard == a", "tier!=a", "tier notin (a)", "empty=", "empty, !b"] {
            assert!(matches(text), "{text}");
        }
        assert!(matches("x.org/shard in (b, a),empty"));
        for text in ["tier", "!empty", "x.org/shard=b", "x.org/shard!=a", "x.org/shard notin(a,b)", "empty,tier="] {
            assert!(!matches(text), "{text}");
        }
    }

    #[test]
    fn a_malformed_selector_is_refused() {
        for text in ["", "a,", "!", "=a", "!a=b", "a b", "a in b", "a in ()", "a in (b", "a=b=c", "a>1", "é=1", "a(b)"]
        {
            assert!(text.parse::<XrdSelector>().is_err(), "{text}");
        }
        assert!("a,".repeat(3000).parse::<XrdSelector>().unwrap_err().contains("4096"));
    }
}
