//! Splits a template's output into documents, as Kubernetes' decoder of YAML or JSON does.

use std::ops::Range;

use plumb_api::manifest;
use plumb_go_template::Position;
use serde_json::Value;

/// Ordinary manifests take two thirds of this when the output is as long as it may be. Tiny maps would take 400 MiB.
const MAX_TREE_BYTES: usize = 96 << 20;

pub(super) struct Document {
    pub(super) object: Value,
    /// Where its content starts in the output.
    pub(super) offset: usize,
}

/// An offset in the output, and what is wrong there.
type Fault = (usize, String);

/// The documents that are not empty.
pub(super) fn read(output: &[u8]) -> Result<Vec<Document>, Fault> {
    let output = str::from_utf8(output).map_err(|error| (error.valid_up_to(), "the output is not UTF-8".to_owned()))?;
    let mut ranges = leading_json(output);
    // Only after two objects does the decoder take it for settled that the output is JSON.
    let rest = ranges.last().map_or(0, |range| range.end);
    if ranges.len() > 1 && !output[rest..].trim().is_empty() {
        return Err((rest, "the output is not valid JSON".into()));
    }
    ranges.extend(yaml_ranges(output, rest)?);
    let texts: Vec<&str> = ranges.iter().map(|range| &output[range.clone()]).collect();
    if manifest::would_exceed(&texts, MAX_TREE_BYTES) {
        let limit = MAX_TREE_BYTES >> 20;
        return Err((
            0,
            format!("the output has so many maps and items that they would take over {limit} MiB of memory"),
        ));
    }
    let mut documents = Vec::new();
    for range in ranges {
        let document = document(output, range)?;
        if !document.object.is_null() {
            documents.push(document);
        }
    }
    Ok(documents)
}

fn leading_json(output: &str) -> Vec<Range<usize>> {
    let (mut ranges, mut start) = (Vec::new(), 0);
    let mut stream = serde_json::Deserializer::from_str(output).into_iter::<serde::de::IgnoredAny>();
    while output[start..].trim_start().starts_with('{') && matches!(stream.next(), Some(Ok(_))) {
        ranges.push(start..stream.byte_offset());
        start = stream.byte_offset();
    }
    ranges
}

/// The YAML documents from `start` on. Any line that starts with `---` separates two, even inside a string.
fn yaml_ranges(output: &str, mut start: usize) -> Result<Vec<Range<usize>>, Fault> {
    let (mut ranges, mut at) = (Vec::new(), start);
    for line in output[start..].split_inclusive('\n') {
        if let Some(rest) = line.strip_prefix("---").map(str::trim) {
            if !rest.is_empty() && !rest.starts_with('#') {
                return Err((
                    at,
                    "only a comment may follow `---` on its line; has a `-` in a delimiter trimmed the line break?"
                        .into(),
                ));
            }
            ranges.push(start..at);
            start = at + line.len();
        }
        at += line.len();
    }
    ranges.push(start..at);
    Ok(ranges)
}

fn document(output: &str, range: Range<usize>) -> Result<Document, Fault> {
    let text = &output[range.clone()];
    // A block of text at the very end gets its line break.
    let ended = if text.ends_with('\n') { text } else { &format!("{text}\n") };
    let object = manifest::parse_value(ended).map_err(|error| {
        let position = Position { line: error.origin.line, column: error.origin.column };
        (range.start + position.offset_in(text), format!("in the output: {}", error.message))
    })?;
    let is_blank = |line: &&str| matches!(line.trim_start().chars().next(), None | Some('#'));
    Ok(Document {
        object,
        offset: range.start + text.split_inclusive('\n').take_while(is_blank).map(str::len).sum::<usize>(),
    })
}
