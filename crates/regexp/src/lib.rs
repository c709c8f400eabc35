//! Regular expressions with the syntax and meaning that they have in Go, and so in Kubernetes and Crossplane.
//!
//! Every pattern that a user writes goes through [`compile`]: in CEL, in templates, in transforms and in schemas.
//! `parse` reads Go's syntax, `alphabet` keeps Unicode classes small, and the `regex-automata` crate searches.

mod alphabet;
mod cache;
mod class;
mod parse;
mod search;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;
use regex_automata::meta;

use self::alphabet::Alphabet;
use self::cache::Cache;
pub use self::search::Groups;
use self::search::Search;

/// The longest pattern.
pub const MAX_WRITTEN_BYTES: usize = 64 << 10;
/// The largest automaton. A counted repetition is spelt out in it.
pub const MAX_COMPILED_BYTES: usize = 4 << 20;
/// A search may note where each group is for each state, so this limits the groups times the compiled size.
const MAX_SEARCH_BYTES: usize = 64 << 20;
/// What the process keeps of compiled patterns.
const CACHE_BYTES: usize = 16 << 20;
/// The working memory that even the smallest pattern may keep from one search for the next.
const MIN_SCRATCH_BYTES: usize = 32 << 10;

/// Why a pattern cannot be used. It never quotes the pattern, which may be made of a Secret's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Go refuses it too.
    #[error("{0}")]
    Syntax(&'static str),
    /// It is past a limit of ours.
    #[error("the pattern is longer than {} KiB", MAX_WRITTEN_BYTES >> 10)]
    TooLong,
    /// It is past a limit of ours.
    #[error("the pattern nests more than {} deep", parse::MAX_DEPTH)]
    TooDeep,
    /// It is past a limit of ours.
    #[error("the pattern is larger than {} MiB once compiled", MAX_COMPILED_BYTES >> 20)]
    TooLarge,
}

/// Compiles a pattern, or finds it among those that the process has compiled lately.
pub fn compile(source: &str) -> Result<Arc<Regexp>, Error> {
    static CACHE: LazyLock<Cache> = LazyLock::new(|| Cache::new(CACHE_BYTES));
    if source.len() > MAX_WRITTEN_BYTES {
        return Err(Error::TooLong);
    }
    CACHE.get_or_compile(source)
}

/// A compiled pattern. A search takes time in proportion to the text.
#[derive(Debug)]
pub struct Regexp {
    automaton: meta::Regex,
    alphabet: Option<Alphabet>,
    /// The name of each group, by number. Several groups may have one name.
    names: Vec<Option<Box<str>>>,
    /// The working memory of the last search. The library's own pool of those would grow past the cache's limit.
    scratch: Mutex<Option<Box<meta::Cache>>>,
}

impl Regexp {
    fn new(source: &str) -> Result<Self, Error> {
        let parse::Parsed { mut tree, names } = parse::pattern(source)?;
        let alphabet = Alphabet::of(&tree);
        if let Some(alphabet) = &alphabet {
            tree = alphabet.rewrite(&tree);
        }
        // Searching for a pattern's literals first pays only on long texts, and takes long to set up.
        let config = meta::Config::new().nfa_size_limit(Some(MAX_COMPILED_BYTES)).auto_prefilter(false);
        let automaton = meta::Builder::new().configure(config).build_from_hir(&tree).map_err(|_| Error::TooLarge)?;
        if automaton.memory_usage().saturating_mul(names.len()) > MAX_SEARCH_BYTES {
            return Err(Error::TooLarge);
        }
        Ok(Self { automaton, alphabet, names, scratch: Mutex::default() })
    }

    /// Its compiled size in bytes, which the cost of compiling it and of a search follows.
    pub fn size(&self) -> usize {
        self.automaton.memory_usage() + self.alphabet.as_ref().map_or(0, Alphabet::size)
    }

    fn max_scratch(&self) -> usize {
        MIN_SCRATCH_BYTES + self.size()
    }

    /// Whether it matches anywhere in the text.
    pub fn is_match(&self, text: &str) -> bool {
        self.find(text).is_some()
    }

    /// The leftmost match.
    pub fn find<'t>(&self, text: &'t str) -> Option<&'t str> {
        text.get(self.find_all(text).next()?)
    }

    /// Where the successive matches are. An empty one right after another does not count.
    pub fn find_all<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Range<usize>> {
        let mut search = Search::new(self, text);
        std::iter::from_fn(move || search.next_match())
    }

    /// The successive matches, each with its groups.
    pub fn find_all_groups<'a>(&'a self, text: &'a str) -> impl Iterator<Item = Groups<'a>> {
        let mut search = Search::new(self, text);
        std::iter::from_fn(move || search.next_groups())
    }
}
