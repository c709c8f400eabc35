//! One pass over a text, from match to match.

use std::borrow::Cow;
use std::ops::Range;

use regex_automata::util::captures::Captures;
use regex_automata::{Input, meta};

use crate::Regexp;

pub(crate) struct Search<'a> {
    regexp: &'a Regexp,
    text: &'a str,
    /// The text in the pattern's alphabet. Each character is where it is in `text`.
    searched: Cow<'a, str>,
    scratch: Option<Box<meta::Cache>>,
    position: usize,
    last_end: Option<usize>,
}

impl<'a> Search<'a> {
    pub(crate) fn new(regexp: &'a Regexp, text: &'a str) -> Self {
        let searched = regexp.alphabet.as_ref().map_or(Cow::Borrowed(text), |alphabet| alphabet.translate(text));
        Self { regexp, text, searched, scratch: regexp.scratch.lock().take(), position: 0, last_end: None }
    }

    pub(crate) fn next_match(&mut self) -> Option<Range<usize>> {
        self.advance(|automaton, scratch, input| Some(automaton.search_with(scratch, input)?.range()))
    }

    pub(crate) fn next_groups(&mut self) -> Option<Groups<'a>> {
        let mut captures = self.regexp.automaton.create_captures();
        let whole = self.advance(|automaton, scratch, input| {
            automaton.search_captures_with(scratch, input, &mut captures);
            Some(captures.get_match()?.range())
        })?;
        Some(Groups { names: &self.regexp.names, text: self.text, whole, captures })
    }

    fn advance(
        &mut self,
        mut find: impl FnMut(&meta::Regex, &mut meta::Cache, &Input<'_>) -> Option<Range<usize>>,
    ) -> Option<Range<usize>> {
        let automaton = &self.regexp.automaton;
        let scratch = self.scratch.get_or_insert_with(|| Box::new(automaton.create_cache()));
        while self.position <= self.text.len() {
            let found = find(automaton, scratch, &Input::new(&*self.searched).range(self.position..))?;
            let next_character = self.text.get(found.end..)?.chars().next();
            self.position = found.end + if found.is_empty() { next_character.map_or(1, char::len_utf8) } else { 0 };
            let follows_last = self.last_end.replace(found.end) == Some(found.start);
            if !(found.is_empty() && follows_last) {
                return Some(found);
            }
        }
        None
    }
}

impl Drop for Search<'_> {
    fn drop(&mut self) {
        let scratch = self.scratch.take().filter(|scratch| scratch.memory_usage() <= self.regexp.max_scratch());
        *self.regexp.scratch.lock() = scratch;
    }
}

/// One match, and what each group of the pattern took of it.
#[derive(Debug)]
pub struct Groups<'a> {
    names: &'a [Option<Box<str>>],
    text: &'a str,
    whole: Range<usize>,
    captures: Captures,
}

impl<'a> Groups<'a> {
    /// Where the whole match is.
    pub fn range(&self) -> Range<usize> {
        self.whole.clone()
    }

    /// How many groups the pattern has. The whole match counts as group 0.
    pub fn count(&self) -> usize {
        self.names.len()
    }

    /// The text of a group, if it took part in the match.
    pub fn get(&self, number: usize) -> Option<&'a str> {
        self.text.get(self.captures.get_group(number)?.range())
    }

    /// The text of the first group of this name that took part in the match.
    pub fn named(&self, name: &str) -> Option<&'a str> {
        (0..self.count()).filter(|number| self.names[*number].as_deref() == Some(name)).find_map(|it| self.get(it))
    }
}
