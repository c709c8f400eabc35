//! Shrinks Unicode to the few kinds of character that one pattern can tell apart.
//!
//! The automaton reads bytes, so `\p{L}` takes it hundreds of states, and `\p{L}{1,256}` takes 256 times as many. But
//! characters that are in just the same classes of a pattern are interchangeable. One stand-in for each such kind
//! replaces them all, in the pattern and in the text. A stand-in has as many bytes as what it replaces, so a match is at
//! the same place in both texts. ASCII stays as it is.

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;

use regex_syntax::hir::{Capture, Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind};

/// The characters that take two, three and four bytes.
const WIDTHS: [RangeInclusive<char>; 3] = ['\u{80}'..='\u{7ff}', '\u{800}'..='\u{ffff}', '\u{10000}'..=char::MAX];
/// A pattern whose classes have no more ranges than this beyond ASCII is small as it is.
const FEW_RANGES: usize = 4;
/// Each class is compared with each run. A pattern with more pairs of them is compiled as it is.
const MAX_PAIRS: usize = 2_000_000;

/// The ranges of a class beyond ASCII, in order.
type Ranges = Vec<(char, char)>;

#[derive(Debug)]
pub(crate) struct Alphabet {
    /// Runs of interchangeable characters, in order: the first of each, and their stand-in.
    runs: Vec<(char, char)>,
}

impl Alphabet {
    /// The alphabet of a pattern that is better off with one.
    pub(crate) fn of(tree: &Hir) -> Option<Self> {
        let mut classes = BTreeSet::new();
        collect_classes(tree, &mut classes);
        if classes.iter().all(|ranges| ranges.len() <= FEW_RANGES) {
            return None;
        }
        let edges = classes.iter().flatten().flat_map(|&(first, last)| [Some(first), (last..=char::MAX).nth(1)]);
        let starts: BTreeSet<char> = edges.flatten().chain(WIDTHS.map(|width| *width.start())).collect();
        if starts.len() * classes.len() > MAX_PAIRS {
            return None;
        }

        let mut runs = Vec::new();
        for width in WIDTHS {
            let mut stand_ins: HashMap<Vec<bool>, char> = HashMap::new();
            for &start in starts.range(width.clone()) {
                let membership = classes.iter().map(|ranges| contains(ranges, start)).collect();
                // There are never more kinds than characters, and neighbouring stand-ins share their states.
                let unused = width.clone().nth(stand_ins.len())?;
                runs.push((start, *stand_ins.entry(membership).or_insert(unused)));
            }
        }
        Some(Self { runs })
    }

    pub(crate) fn size(&self) -> usize {
        size_of_val(self.runs.as_slice())
    }

    pub(crate) fn translate<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if text.is_ascii() {
            return Cow::Borrowed(text);
        }
        let stand_in = |character: char| {
            let earlier = &self.runs[..self.runs.partition_point(|(start, _)| *start <= character)];
            earlier.last().map_or(character, |(_, stand_in)| *stand_in)
        };
        text.chars().map(stand_in).collect()
    }

    /// The pattern that matches a translated text just where this one matches the text itself.
    pub(crate) fn rewrite(&self, tree: &Hir) -> Hir {
        let all = |parts: &[Hir]| parts.iter().map(|part| self.rewrite(part)).collect();
        match tree.kind() {
            HirKind::Literal(bytes) => Hir::literal(self.translate(&String::from_utf8_lossy(&bytes.0)).as_bytes()),
            HirKind::Class(Class::Unicode(class)) => Hir::class(Class::Unicode(self.rewrite_class(class))),
            HirKind::Repetition(repetition) => Hir::repetition(repetition.with(self.rewrite(&repetition.sub))),
            HirKind::Capture(Capture { index, sub, .. }) => {
                Hir::capture(Capture { index: *index, name: None, sub: Box::new(self.rewrite(sub)) })
            }
            HirKind::Concat(parts) => Hir::concat(all(parts)),
            HirKind::Alternation(parts) => crate::parse::alternation(all(parts)),
            HirKind::Empty | HirKind::Look(_) | HirKind::Class(Class::Bytes(_)) => tree.clone(),
        }
    }

    fn rewrite_class(&self, class: &ClassUnicode) -> ClassUnicode {
        let mut stand_ins = BTreeSet::new();
        for (first, last) in beyond_ascii(class) {
            let from_first = &self.runs[self.runs.partition_point(|(start, _)| *start < first)..];
            stand_ins.extend(from_first.iter().take_while(|(start, _)| *start <= last).map(|(_, stand_in)| *stand_in));
        }
        let ascii = class.iter().filter(|range| range.start().is_ascii());
        let ascii = ascii.map(|range| ClassUnicodeRange::new(range.start(), range.end().min('\x7f')));
        ClassUnicode::new(ascii.chain(stand_ins.into_iter().map(|only| ClassUnicodeRange::new(only, only))))
    }
}

/// A literal character counts as a class of one.
fn collect_classes(tree: &Hir, classes: &mut BTreeSet<Ranges>) {
    match tree.kind() {
        HirKind::Literal(bytes) => {
            let text = String::from_utf8_lossy(&bytes.0);
            classes.extend(text.chars().filter(|only| !only.is_ascii()).map(|only| vec![(only, only)]));
        }
        HirKind::Class(Class::Unicode(class)) => {
            classes.insert(beyond_ascii(class).collect());
        }
        other => other.subs().iter().for_each(|part| collect_classes(part, classes)),
    }
}

fn beyond_ascii(class: &ClassUnicode) -> impl Iterator<Item = (char, char)> {
    class.iter().filter(|range| !range.end().is_ascii()).map(|range| (range.start().max('\u{80}'), range.end()))
}

fn contains(ranges: &Ranges, character: char) -> bool {
    let candidate = ranges.partition_point(|(_, last)| *last < character);
    ranges.get(candidate).is_some_and(|(first, _)| *first <= character)
}
