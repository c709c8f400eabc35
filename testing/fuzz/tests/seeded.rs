//! Every seed, and the same mutations of them on each run.

use std::panic::catch_unwind;

use plumb_fuzz::{Mutator, TARGETS};

/// For each target. One with more seeds than this gets one mutation of each.
const MUTATIONS: usize = 40;

#[test]
fn every_seed_is_accepted() {
    let mut refusals = Vec::new();
    for target in TARGETS {
        let seeds = (target.seeds)().unwrap();
        assert!(!seeds.is_empty(), "{} has no seed", target.name);
        for (number, seed) in seeds.iter().enumerate() {
            refusals.extend((target.run)(seed).err().map(|error| format!("{}[{number}]: {error}", target.name)));
        }
    }
    assert!(refusals.is_empty(), "{}", refusals.join("\n"));
}

#[test]
fn no_mutation_causes_a_panic() {
    let mut faults = Vec::new();
    for target in TARGETS {
        let seeds = (target.seeds)().unwrap();
        let mutator = Mutator::new(&seeds);
        for (seed, number) in seeds.iter().cycle().take(MUTATIONS.max(seeds.len())).zip(0..) {
            let input = mutator.mutate(seed, number);
            if catch_unwind(|| (target.run)(&input).map_err(|error| error.to_string())).is_err() {
                faults.push(format!("{}: {}", target.name, input.escape_ascii()));
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}
