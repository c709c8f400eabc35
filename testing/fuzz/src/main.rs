//! Runs the target that `PLUMB_FUZZ` names under libFuzzer, in the current folder. `scripts/fuzz` builds and starts it.

#![no_main]

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};
use plumb_fuzz::{Mutator, Outcome, TARGETS, Target};

struct Session {
    target: &'static Target,
    mutator: Mutator,
    /// libFuzzer cannot save an input that overflows the stack, so each is saved before it runs.
    last_input: File,
}

static SESSION: LazyLock<Session> = LazyLock::new(|| {
    Session::start().unwrap_or_else(|error| {
        eprintln!("{error}");
        std::process::exit(2)
    })
});

impl Session {
    fn start() -> Outcome<Self> {
        let Ok(name) = std::env::var("PLUMB_FUZZ") else {
            for target in TARGETS {
                println!("{}", target.name);
            }
            std::process::exit(0)
        };
        let target = TARGETS.iter().find(|target| target.name == name).ok_or(format!("there is no target {name}"))?;
        let seeds = (target.seeds)()?;
        fs::create_dir_all("corpus")?;
        for (number, seed) in seeds.iter().enumerate() {
            fs::write(format!("corpus/seed-{number}"), seed)?;
        }
        allow_contained_panics();
        Ok(Self { target, mutator: Mutator::new(&seeds), last_input: File::create("last-input")? })
    }

    fn run(&self, input: &[u8]) {
        drop(self.last_input.write_all_at(input, 0).and_then(|()| self.last_input.set_len(input.len() as u64)));
        // A refusal is no fault, but formatting it could panic.
        drop((self.target.run)(input).map_err(|error| error.to_string()));
    }
}

/// The product turns a panic of the CEL library into an error. One that it does not catch still aborts.
fn allow_contained_panics() {
    let abort = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let file = panic.location().map_or("", |place| place.file());
        if !["/cel-", "/antlr4rust-"].iter().any(|library| file.contains(library)) {
            abort(panic);
        }
    }));
}

fuzz_target!(init: LazyLock::force(&SESSION), |input: &[u8]| SESSION.run(input));

fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let own = (!seed.is_multiple_of(4)).then(|| SESSION.mutator.mutate(&data[..size], seed.into()));
    match own.filter(|mutated| mutated.len() <= max_size) {
        Some(mutated) => {
            data[..mutated.len()].copy_from_slice(&mutated);
            mutated.len()
        }
        None => fuzzer_mutate(data, size, max_size),
    }
});
