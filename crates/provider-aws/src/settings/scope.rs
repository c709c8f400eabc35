//! Which objects are this process's business.

use std::collections::BTreeMap;

use plumb_runtime::Object;

/// The default is all of them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    pub(crate) namespaces: Vec<String>,
    pub(crate) labels: Vec<LabelTest>,
}

impl Scope {
    pub(crate) fn contains(&self, object: &Object) -> bool {
        let is_home = |namespace: &String| object.key().namespace() == Some(namespace);
        (self.namespaces.is_empty() || self.namespaces.iter().any(is_home))
            && self.labels.iter().all(|test| test.passes(&object.metadata().labels))
    }
}

/// One requirement of a label selector.
#[derive(Clone, Debug)]
pub(crate) struct LabelTest {
    key: String,
    /// `None` stands for any value.
    values: Option<Vec<String>>,
    is_negated: bool,
}

impl LabelTest {
    /// Reads a selector as kubectl takes it, such as `team=a,tier notin (test,demo),!legacy`.
    pub(crate) fn parse_all(selector: &str) -> Result<Vec<Self>, String> {
        let mut is_in_set = false;
        let requirements = selector.split(|letter| {
            is_in_set = letter == '(' || (is_in_set && letter != ')');
            letter == ',' && !is_in_set
        });
        let parse = |text| Self::parse(text).ok_or_else(|| format!("{text:?} is not a requirement, such as team=a"));
        requirements.map(str::trim).filter(|text| !text.is_empty()).map(parse).collect()
    }

    fn parse(text: &str) -> Option<Self> {
        let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_./".contains(letter);
        let (is_absence, text) = text.strip_prefix('!').map_or((false, text), |rest| (true, rest.trim()));
        let (key, rest) = text.split_at(text.find(|letter| !is_plain(letter)).unwrap_or(text.len()));
        let rest = rest.trim();
        let set = |operator| rest.strip_prefix(operator)?.trim().strip_prefix('(')?.strip_suffix(')');
        let one = |operator| rest.strip_prefix(operator);
        let (values, is_negated) = match (one("!=").or(set("notin")), one("==").or(one("=")).or(set("in"))) {
            _ if rest.is_empty() => (None, is_absence),
            (Some(values), _) if !is_absence => (Some(values), true),
            (_, Some(values)) if !is_absence => (Some(values), false),
            _ => return None,
        };
        let values: Option<Vec<String>> = values.map(|list| list.split(',').map(|value| value.trim().into()).collect());
        let is_valid = !key.is_empty() && values.iter().flatten().all(|value| value.chars().all(is_plain));
        is_valid.then(|| Self { key: key.into(), values, is_negated })
    }

    fn passes(&self, labels: &BTreeMap<String, String>) -> bool {
        let is_listed = |value| self.values.as_ref().is_none_or(|values| values.contains(value));
        labels.get(&self.key).is_some_and(is_listed) != self.is_negated
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn selectors_mean_what_they_mean_to_kubectl() {
        let labels = [("team".to_owned(), "a".to_owned())].into();
        let selects = |text| LabelTest::parse_all(text).unwrap().iter().all(|test| test.passes(&labels));
        for text in ["", "team", "team=a", "team == a", "tier!=x", "!tier", "team in (b, a),tier notin (x,y)"] {
            assert!(selects(text), "{text}");
        }
        for text in ["tier", "!team", "team!=a", "team notin (a)", "team=a,tier=x"] {
            assert!(!selects(text), "{text}");
        }
        for text in ["=a", "team a", "team in (a", "!team=a", "team=a b", "é"] {
            assert!(LabelTest::parse_all(text).is_err(), "{text}");
        }
    }
}
