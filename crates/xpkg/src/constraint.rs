//! Ranges of versions, in the syntax that Crossplane and Helm share.
//!
//! The template engine parses this syntax too, for `semverCompare`. It has Sprig's own answers in corners such as
//! `<=*` and `^*`, where this one reads a wildcard as any version.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result, quoted};
use crate::{Version, versions};

/// Longer spellings come before their prefixes.
const OPERATORS: [(&str, Operator); 11] = [
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("!=", Operator::Not),
    ("~>", Operator::Tilde),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
    (">", Operator::Above),
    ("<", Operator::Below),
    ("=", Operator::Is),
];

/// Alternatives separated by `||`, each of terms separated by commas or spaces, as in `>=1.2, <2 || ^3`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Constraint {
    alternatives: Vec<Vec<Term>>,
    text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operator {
    Is,
    Not,
    Above,
    AtLeast,
    Below,
    AtMost,
    Tilde,
    Caret,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Term {
    operator: Operator,
    base: Version,
    /// How many of its numbers are written. With fewer than three it stands for a whole series.
    given: usize,
}

impl Constraint {
    /// Whether a version is in the range. A prerelease is only if its alternative names some prerelease.
    pub fn allows(&self, version: &Version) -> bool {
        self.alternatives.iter().any(|terms| {
            let is_eligible =
                version.prerelease.is_empty() || terms.iter().any(|term| !term.base.prerelease.is_empty());
            is_eligible && terms.iter().all(|term| term.allows(version))
        })
    }

    /// The highest tag that is a version in the range.
    pub fn highest(&self, tags: &[String]) -> Option<Version> {
        versions(tags).into_iter().rfind(|version| self.allows(version))
    }

    /// The releases that its terms name, as tags such as `v1.2.0`. The range need not allow them.
    pub fn bounds(&self) -> Vec<String> {
        let releases = self.alternatives.iter().flatten().map(|term| term.base.release);
        releases.map(|[major, minor, patch]| format!("v{major}.{minor}.{patch}")).collect()
    }
}

impl Term {
    fn allows(&self, version: &Version) -> bool {
        let Self { operator, base, given } = self;
        let series = |numbers: usize| version.release[..numbers].cmp(&base.release[..numbers]);
        let within = |numbers| version >= base && series(numbers).is_eq();
        let order = if *given == 3 { version.cmp(base) } else { series(*given) };
        match operator {
            Operator::Is => version >= base && order.is_eq(),
            Operator::Not => order.is_ne(),
            Operator::Above if *given == 0 => version > base,
            Operator::Above => order.is_gt(),
            Operator::AtLeast => version >= base,
            Operator::Below => version < base,
            Operator::AtMost => order.is_le(),
            Operator::Tilde if *given == 3 && base.release == [0; 3] => version >= base,
            Operator::Tilde => within(2.min(*given)),
            Operator::Caret => within(base.release.iter().position(|number| *number > 0).map_or(*given, |at| at + 1)),
        }
    }

    /// The term that the text starts with, and what follows it.
    fn take(text: &str) -> Option<(Self, &str)> {
        let written = OPERATORS.iter().find_map(|(sign, operator)| Some((*operator, text.strip_prefix(sign)?)));
        let (operator, rest) = written.unwrap_or((Operator::Is, text));
        let rest = rest.trim_start();
        let (word, rest) = rest.split_at(rest.find(|c: char| c == ',' || c.is_whitespace()).unwrap_or(rest.len()));
        let (base, given) = Version::pattern(word)?;
        Some((Self { operator, base, given }, rest.trim_start()))
    }
}

fn terms(alternative: &str) -> Option<Vec<Term>> {
    let (mut terms, mut text) = (Vec::new(), alternative.trim());
    loop {
        let (term, mut rest) = Term::take(text)?;
        match rest.strip_prefix("- ").filter(|_| term.operator == Operator::Is) {
            Some(upper) => {
                let (last, after) = Term::take(upper.trim_start()).filter(|(last, _)| last.operator == Operator::Is)?;
                rest = after;
                terms.extend([
                    Term { operator: Operator::AtLeast, ..term },
                    Term { operator: Operator::AtMost, ..last },
                ]);
            }
            None => terms.push(term),
        }
        if rest.is_empty() {
            return Some(terms);
        }
        text = rest.strip_prefix(',').unwrap_or(rest).trim_start();
    }
}

impl FromStr for Constraint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let problem = || Error::invalid(format!("{} is not a range of versions such as \">=1.2, <2\"", quoted(text)));
        let alternatives = text.split("||").map(terms).collect::<Option<_>>().ok_or_else(problem)?;
        Ok(Self { alternatives, text: text.into() })
    }
}

impl fmt::Display for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_hold_what_they_say() {
        for (range, inside, outside) in [
            ("v1.2.3", "1.2.3 v1.2.3+build", "1.2.4 1.2.3-rc.1"),
            ("1.2", "1.2.0 1.2.9", "1.3.0 1.1.9"),
            ("1.x", "1.0.0 v1.9", "2.0.0"),
            ("*", "0.0.0 9.9.9", "1.0.0-rc.1"),
            ("!=1.2", "1.1.0 1.3.0", "1.2.5"),
            (">1.2", "1.3.0", "1.2.9"),
            ("> 1.2.0", "1.2.1", "1.2.0"),
            ("<=1.2", "1.2.9", "1.3.0"),
            (">=v1.2, <2", "1.2.0 1.99.0", "2.0.0 1.1.0 1.5.0-rc.1"),
            (">=v1.14.0-0 <3", "1.14.0-rc.1 2.0.0-up.1 2.3.4", "1.13.9 3.0.0"),
            ("~1.2.3", "1.2.3 1.2.9", "1.2.2 1.3.0"),
            ("~>1", "1.0.0 1.9.0", "2.0.0"),
            ("^1.2.3", "1.9.0", "1.2.2 2.0.0"),
            ("^0.2.3", "0.2.9", "0.3.0"),
            ("^0.0.3", "0.0.3", "0.0.4"),
            ("^0.0", "0.0.9", "0.1.0"),
            ("^0", "0.9.0", "1.0.0"),
            ("1.2 - 1.4 || ^3", "1.2.0 1.4.7 3.1.0", "1.5.0 2.0.0"),
        ] {
            let constraint: Constraint = range.parse().unwrap();
            let allows = |version: &str| constraint.allows(&version.parse().unwrap());
            assert!(inside.split(' ').all(allows), "{range} lacks one of {inside}");
            assert!(!outside.split(' ').any(allows), "{range} has one of {outside}");
        }
    }

    #[test]
    fn other_text_is_no_range() {
        for text in ["", "latest", ">=", "1.2.3.4", "1,", "1 ||", ">=1<2", "1 - ", "1.2-", "99999999999999999999"] {
            assert!(text.parse::<Constraint>().is_err(), "{text}");
        }
    }

    #[test]
    fn the_highest_tag_is_chosen_by_precedence() {
        let tags = ["v1.9.0", "v1.10.0", "v1.10", "latest", "1.x", "v1.11.0-rc.1", "v2.0.0"].map(String::from);
        let highest =
            |range: &str| range.parse::<Constraint>().unwrap().highest(&tags).map(|version| version.to_string());
        assert_eq!(highest("^1").as_deref(), Some("v1.10.0"));
        assert_eq!(highest("^1.0.0-0").as_deref(), Some("v1.11.0-rc.1"));
        assert_eq!(highest(">2"), None);
    }
}
