use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;
use crate::manifest::parse_value_fully;

const TYPICAL: &str = r#"# A comment
apiVersion: parts.example.org/v1
metadata:
  annotations:
    example.org/name: p-1 # and another

    "quoted key": 'single'
spec:
  empty:
  rules:
  - id: "a\"b\\c\n"
    cidr: 10.0.1.0/24
    ports: {from: 1, to: 4.5, "json":[true, ~, "x", {}], list: [a b, -1]}
  -   - nested
      - --flag=a:b#c
  -
    later: no
  - |-
    one
  policy: |
    {
      "a": 1

    # text
    }

  arn: arn:aws:iam::1:role/a, b [c]
"#;

/// What YAML gives a meaning, and some that it does not.
const PIECES: &[&str] = &[
    " ", "  ", "\n", "\n  ", "\n    ", "\n- ", "- ", "-", ":", ": ", ":\n", "#", " #", ",", ", ", "[", "]", "{", "}",
    "\"", "'", "''", "\\", "|", "|-", "|\n", ">", "?", "? ", "&a ", "*a", "!", "%", "@", "<<: ", "---", "...", "~",
    "a", "b: ", "1", "0x1", ".5", ".inf", "null", "yes", "\t", "\r", "é",
];

/// Returns whether the shortcut took it.
fn agrees(text: &str) -> bool {
    let Some(value) = read(text) else { return false };
    assert_eq!(Ok(value), parse_value_fully(text), "{text:?}");
    true
}

#[test]
fn what_templates_usually_write_takes_the_shortcut() {
    assert!(agrees(TYPICAL) && agrees("\n# nothing\n"));
}

#[test]
fn it_agrees_with_the_full_parser_after_any_one_insertion_or_deletion() {
    for at in 0..TYPICAL.len() {
        let (before, after) = TYPICAL.split_at(at);
        agrees(&format!("{before}{}", &after[1..]));
        for piece in PIECES {
            agrees(&format!("{before}{piece}{after}"));
        }
    }
}

#[test]
fn deep_nesting_and_long_keys_are_left_to_the_full_parser() {
    for text in ["- ".repeat(100_000), format!("a: {}", "[".repeat(100_000)), format!("{}: 1", "a".repeat(2000))] {
        assert_eq!(read(&format!("{text}\n")), None);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 20_000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn it_agrees_with_the_full_parser_on_any_pieces(
        start in select(&["", "a: ", "- ", "a:\n  b: ", "a: [", "- {a: ", "- a: |\n   b\n"][..]),
        pieces in prop::collection::vec(select(PIECES), 0..8),
        end in select(&["", "]", "}", "\nb: 1", "\n- 1"][..]),
    ) {
        agrees(&format!("{start}{}{end}\n", pieces.concat()));
    }

    #[test]
    fn it_agrees_with_the_full_parser_on_any_lines(lines in prop::collection::vec((0..4usize, any::<Index>()), 1..6)) {
        const LINES: &[&str] = &["a:", "b: 1", "-", "- c", "- d:", "- - e", "f: |", "- |-", "g", "# h", "", "i: []"];
        let line = |(indent, which): &(usize, Index)| format!("{}{}\n", " ".repeat(*indent), which.get(LINES));
        agrees(&lines.iter().map(line).collect::<String>());
    }
}
