//! The constraints of `semverCompare`, such as `>=1.2, <2 || ~3.1`. They differ from Cargo's in many corners.

use std::sync::LazyLock;

use regex::Regex;
use semver::Version;

use crate::{CallResult, version};

const MALFORMED: &str = "this is not a version constraint";

/// The numbers, which may be wildcards, and then the pre-release and the build.
const PARTIAL: &str = r"(v?[0-9xX*]+(?:\.[0-9xX*]+){0,2})((?:-[0-9A-Za-z.-]+)?(?:\+[0-9A-Za-z.-]+)?)";

struct Syntax {
    /// `1.2 - 1.4`
    span: Regex,
    /// A term, and what separates it from the next.
    term: Regex,
}

static SYNTAX: LazyLock<Option<Syntax>> = LazyLock::new(|| {
    let span = Regex::new(&format!(r"{PARTIAL}\s+-\s+{PARTIAL}")).ok()?;
    let term = Regex::new(&format!(r"^\s*(!=|>=|=>|<=|=<|~>|[=><~^]?)\s*{PARTIAL}(\s*,|\s+|$)")).ok()?;
    Some(Syntax { span, term })
});

/// Whether all terms of some alternative hold. A pre-release needs an alternative that names one.
pub(super) fn allow(constraint: &str, version: &Version) -> CallResult<bool> {
    let syntax = SYNTAX.as_ref().ok_or(MALFORMED)?;
    let constraint = syntax.span.replace_all(constraint, ">=$1$2, <=$3$4");
    let alternatives = constraint.split("||").map(|text| terms(syntax, text)).collect::<Option<Vec<_>>>();
    Ok(alternatives.ok_or(MALFORMED)?.iter().any(|terms| {
        let considered = version.pre.is_empty() || terms.iter().any(|term| !term.bound.pre.is_empty());
        considered && terms.iter().all(|term| term.holds(version))
    }))
}

struct Term<'a> {
    operator: &'a str,
    /// With zeros for what is left out.
    bound: Version,
    /// How many numbers come before the first that is a wildcard or left out.
    given: usize,
}

fn terms<'a>(syntax: &Syntax, mut text: &'a str) -> Option<Vec<Term<'a>>> {
    let mut terms = Vec::new();
    loop {
        let (whole, [operator, numbers, suffix, separator]) = syntax.term.captures(text)?.extract();
        let numbers =
            numbers.trim_start_matches('v').split('.').take_while(|number| !matches!(*number, "x" | "X" | "*"));
        let numbers: Vec<_> = numbers.collect();
        let bound = if numbers.is_empty() { format!("0{suffix}") } else { numbers.join(".") + suffix };
        terms.push(Term { operator, bound: version::parse(&bound).ok()?, given: numbers.len() });
        text = &text[whole.len()..];
        if text.is_empty() && !separator.ends_with(',') {
            return Some(terms);
        }
    }
}

impl Term<'_> {
    fn holds(&self, version: &Version) -> bool {
        let [found, bound] = [version, &self.bound].map(|each| [each.major, each.minor, each.patch]);
        let by_first = |count: usize| found[..count].cmp(&bound[..count]);
        let order = version.cmp_precedence(&self.bound);
        let within = |count| order.is_ge() && by_first(count).is_eq();
        match (self.operator, self.given) {
            ("<", _) => order.is_lt(),
            (">=" | "=>", _) => order.is_ge(),
            (">", 0 | 3) => order.is_gt(),
            (">", given) => by_first(given).is_gt(),
            ("<=" | "=<", 3) => order.is_le(),
            ("<=" | "=<", given) => by_first(if given == 1 { 1 } else { 2 }).is_le(),
            ("!=", 1) => by_first(1).is_ne(),
            ("!=", 2) => by_first(2).is_ne() || version.pre != self.bound.pre,
            ("!=", _) => order.is_ne(),
            // Up to the first number that is not zero, or else the last that is given.
            ("^", given) => within((1..3).find(|count| bound[count - 1] > 0 || *count == given).unwrap_or(3)),
            ("" | "=", 3) => order.is_eq(),
            (_, 0 | 3) if bound == [0; 3] => order.is_ge(),
            (_, given) => within(given.min(2)),
        }
    }
}
