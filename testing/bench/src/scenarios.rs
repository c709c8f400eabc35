//! What is measured.

mod contention;
mod shapes;
mod sizes;
mod upkeep;

pub(crate) use self::sizes::COMPOSITES;
use crate::Setup;
use crate::table::Table;

/// The scenario that is plotted.
pub(crate) const GROWTH: &str = "growth";

/// How many composites the base fleet has.
const FLEET: usize = 200;
/// How many waits a percentile is taken from.
const SAMPLES: usize = 100;

type Scenario = fn(&Setup) -> Table;

pub(crate) const SCENARIOS: [(&str, Scenario); 15] = [
    ("fleet", sizes::fleet),
    (GROWTH, sizes::growth),
    ("templated", sizes::templated),
    ("huge", sizes::huge),
    ("wide", shapes::wide),
    ("deep", shapes::deep),
    ("heavy", shapes::heavy),
    ("xrds", shapes::xrds),
    ("bystanders", shapes::bystanders),
    ("fairness", contention::fairness),
    ("distance", contention::distance),
    ("throttled", contention::throttled),
    ("crds", shapes::crds),
    ("package", upkeep::package),
    ("handover", upkeep::handover),
];
