//! Reads a stream of YAML with only one document in memory.

use std::io::{self, BufRead, Read};

use plumb_api::manifest::{self, Manifest};

use super::FILE;
use crate::error::{Error, Result};
use crate::layer::damaged;

/// The objects of a stream, each with the line that it starts on. It ends at its first error.
pub(super) struct Documents<R> {
    input: Option<R>,
    max_bytes: u64,
    /// The marker that ended the last document, and so starts the next.
    pending: Vec<u8>,
    /// How many lines come before the next document.
    lines: usize,
    ready: std::vec::IntoIter<Manifest>,
    /// How many lines come before the document that `ready` is from.
    offset: usize,
}

impl<R: BufRead> Documents<R> {
    pub(super) fn new(input: R, max_bytes: u64) -> Self {
        Self { input: Some(input), max_bytes, pending: Vec::new(), lines: 0, ready: Default::default(), offset: 0 }
    }

    /// Places an error about the latest object within the whole stream.
    pub(super) fn locate(&self, mut error: manifest::Error) -> Error {
        error.origin.line += self.offset;
        error.into()
    }

    /// The next document's text, and whether more follows. In YAML, `---` at the start of a line always starts a
    /// document, even within a scalar.
    fn next_text(&mut self, input: &mut R) -> io::Result<(Vec<u8>, bool)> {
        let mut text = std::mem::take(&mut self.pending);
        self.offset = self.lines.saturating_sub(usize::from(!text.is_empty()));
        loop {
            let start = text.len();
            // The line may be the next marker, which does not count against this document.
            let room = self.max_bytes.saturating_sub(start as u64) + b"---\r\n".len() as u64;
            if input.by_ref().take(room).read_until(b'\n', &mut text)? == 0 {
                return Ok((text, false));
            }
            self.lines += 1;
            let is_whole = text.ends_with(b"\n");
            if is_whole && matches!(&text[start..], [b'-', b'-', b'-', next, ..] if next.is_ascii_whitespace()) {
                self.pending = text.split_off(start);
                return Ok((text, true));
            }
            if text.len() as u64 > self.max_bytes {
                return Ok((text, false));
            }
        }
    }

    fn read(&mut self, mut input: R) -> Result<()> {
        let (text, has_more) = self.next_text(&mut input).map_err(damaged)?;
        if text.len() as u64 > self.max_bytes {
            return Err(Error::too_large(format!("{FILE}:{}: the document", self.offset + 1), self.max_bytes));
        }
        if text != b"---\n" {
            self.ready = manifest::parse(FILE, &text).map_err(|error| self.locate(error))?.into_iter();
        }
        self.input = has_more.then_some(input);
        Ok(())
    }
}

impl<R: BufRead> Iterator for Documents<R> {
    type Item = Result<Manifest>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            if let Some(manifest) = self.ready.next() {
                return Some(Ok(manifest));
            }
            let input = self.input.take()?;
            if let Err(error) = self.read(input) {
                return Some(Err(error));
            }
        }
    }
}
