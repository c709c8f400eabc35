//! An object's JSON, stored as its difference from another object of its kind.
//!
//! Objects of one kind share most of their text: field names, `managedFields`, conditions. Compressed against a sample,
//! one takes a fraction of its size, and comes back in a few microseconds.

use std::borrow::Cow;
use std::sync::Arc;

use lz4_flex::block::{compress_with_dict, decompress_with_dict};

/// A shorter text has too little to save.
const MIN_BYTES: usize = 256;
/// LZ4 looks back 64 KiB, which must cover the sample and the text's own beginning.
const MAX_SAMPLE_BYTES: usize = 32 << 10;
/// A text that shrinks by less than this factor has something that the sample lacks.
const GOOD_RATIO: usize = 4;

#[derive(Clone, Debug)]
pub(super) enum Text {
    Plain(Box<str>),
    Compressed { sample: Arc<[u8]>, difference: Box<[u8]>, length: usize },
}

impl Text {
    pub(super) fn get(&self) -> Cow<'_, str> {
        match self {
            Self::Plain(text) => Cow::Borrowed(text),
            Self::Compressed { sample, difference, length } => {
                // Neither step can fail on what was compressed here. An empty text would be reported as unreadable.
                let bytes = decompress_with_dict(difference, *length, sample).unwrap_or_default();
                Cow::Owned(String::from_utf8(bytes).unwrap_or_default())
            }
        }
    }

    pub(super) fn len(&self) -> usize {
        match self {
            Self::Plain(text) => text.len(),
            Self::Compressed { length, .. } => *length,
        }
    }

    pub(super) fn is_worth_compressing(&self) -> bool {
        matches!(self, Self::Plain(text) if text.len() >= MIN_BYTES)
    }
}

/// Compresses the objects of one kind, each against a sample of the others.
#[derive(Default)]
pub struct Compressor {
    sample: Arc<[u8]>,
    poor_matches: u64,
}

impl Compressor {
    pub(super) fn compress(&mut self, text: &str) -> Text {
        let mut difference = compress_with_dict(text.as_bytes(), &self.sample);
        if difference.len() * GOOD_RATIO > text.len() || self.sample.is_empty() {
            self.poor_matches += 1;
            // A sample lives as long as any text that refers to it, so new ones are taken ever more rarely.
            if self.poor_matches.is_power_of_two() {
                self.sample = text.as_bytes()[..text.len().min(MAX_SAMPLE_BYTES)].into();
                difference = compress_with_dict(text.as_bytes(), &self.sample);
            }
        }
        // Copied, as shrinking the buffer in place would not give its room back.
        Text::Compressed { sample: self.sample.clone(), difference: difference.as_slice().into(), length: text.len() }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    fn noise(random: &mut fastrand::Rng, chars: usize) -> String {
        (0..chars).map(|_| random.char('!'..='ÿ')).collect()
    }

    #[test]
    fn a_text_like_the_sample_costs_little_more_than_what_differs() {
        let (mut compressor, common) = (Compressor::default(), noise(&mut fastrand::Rng::with_seed(1), 2000));
        compressor.compress(&format!("first {common}"));
        let second = compressor.compress(&format!("second {common}"));
        assert!(matches!(&second, Text::Compressed { difference, .. } if difference.len() < 50));
        assert_eq!(second.get(), format!("second {common}"));
    }

    #[test]
    fn texts_with_nothing_in_common_come_back_whole_and_leave_few_samples() {
        let (mut compressor, mut random) = (Compressor::default(), fastrand::Rng::with_seed(2));
        let lengths = [0, 1, MAX_SAMPLE_BYTES, 100_000].into_iter().chain(300..600);
        let texts: Vec<String> = lengths.map(|length| noise(&mut random, length)).collect();
        let compressed: Vec<Text> = texts.iter().map(|text| compressor.compress(text)).collect();
        assert!(compressed.iter().map(Text::get).eq(texts));
        let address = |text: &Text| match text {
            Text::Compressed { sample, .. } => Some(sample.as_ptr()),
            Text::Plain(_) => None,
        };
        assert_eq!(compressed.iter().map(address).collect::<HashSet<_>>().len(), 9);
    }
}
