//! What is expected of a pattern here is what Go's `regexp` package gives.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const AWS_TAG: &str = r"^[\p{L}\p{Z}\p{N}_.:/=+\-@]{1,128}$";

fn all(pattern: &str, text: &str) -> Vec<String> {
    compile(pattern).unwrap().find_all(text).map(|found| text[found].to_owned()).collect()
}

#[test]
fn patterns_mean_what_they_mean_in_go() {
    for (pattern, text, expected) in [
        (r"\d+", "٣12", &["12"][..]),
        (r"\w+\b", "caféx", &["caf", "x"]),
        (r"\s", "\u{a0}\x0b\t", &["\t"]),
        (r"a{,2}}", "aa{,2}}", &["a{,2}}"]),
        (r"a{01}", "a{01}", &["a{01}"]),
        (r"[a&&b[]+", "a&[b", &["a&[b"]),
        (r"[]\d-]+", "x]1-", &["]1-"]),
        (r"[\w-.]+", "a-b.c d", &["a-b.c", "d"]),
        (r"\Q.*\E\<\101", "a.*<A", &[".*<A"]),
        (r"(?i)(?P<1st>É)\P{^Greek}[[:digit:]]", "éα1", &["éα1"]),
        (r"(?i)[^k]", "kK\u{212a}x", &["x"]),
        (r"(a(?i)b|c)d", "aBd Cd cD", &["aBd", "Cd"]),
        (r"a(?m)*", "aab", &["aa", ""]),
        (r"(?U)a+|b+?", "aabb", &["a", "a", "bb"]),
        (r"a$", "a\na\n", &[]),
        (r"(?m)^a$", "a\na\r\n", &["a"]),
        (r"[^\x{d800}-\x{dfff}\p{Cs}]", "é", &["é"]),
        (r"a*", "éaaé", &["", "aa", ""]),
        (r"[ab]*a\d*|[ab]*b\d*", "ab", &["a", "b"]),
        (r"\p{Lu}é\p{Ll}+|世", "Жéßя世界Жèß", &["Жéßя", "世"]),
    ] {
        assert_eq!(all(pattern, text), expected, "{pattern}");
    }
}

#[test]
fn what_go_refuses_is_refused() {
    let patterns = r"a** a{2}{3} * (?i)+ (?x)a (?=a) (?<!a) (?-) \1 \8 \Z \u0041 \x4 \x{110000} a{1001} a{2,1} [a [z-a]
        [a-\d] (a a) [[:nope:]] (a{100}){11} \p{Alphabetic} \p{IsLatin} \p{Grek} \p{sc=Greek} (?P<a-b>c) \";
    for pattern in patterns.split_whitespace() {
        assert!(matches!(compile(pattern), Err(Error::Syntax(_))), "{pattern}");
    }
}

#[test]
fn a_counted_unicode_class_stays_small() {
    let tag = compile(AWS_TAG).unwrap();
    let fits = ["Größe:\u{a0}東京 ٣", &"𐐀".repeat(128), &"é".repeat(129), "a€", ""].map(|text| tag.is_match(text));
    assert_eq!(fits, [true, true, false, false, false]);
    assert!(tag.size() < 256 << 10, "{}", tag.size());
    assert!(compile(&AWS_TAG.replace("128", "1000")).unwrap().is_match(&"é".repeat(1000)));

    let host = compile(r"^[\w.-]{1,253}$").unwrap();
    assert_eq!(["db-1.example.org", "josé", &"a".repeat(254)].map(|text| host.is_match(text)), [true, false, false]);
}

#[test]
fn groups_keep_their_numbers_and_may_share_a_name() {
    let regexp = compile(r"(x){0}(?P<n>\pL)\d|(?P<n>\d)(y){0}").unwrap();
    let found: Vec<Groups<'_>> = regexp.find_all_groups("é1 2").collect();
    assert_eq!(Vec::from_iter(found.iter().map(|groups| groups.named("n"))), [Some("é"), Some("2")]);
    assert_eq!(
        Vec::from_iter((0..found[0].count()).map(|it| found[0].get(it))),
        [Some("é1"), None, Some("é"), None, None]
    );
}

#[test]
fn a_pattern_is_limited_as_written_as_nested_and_as_compiled() {
    let refusal = |pattern: String| compile(&pattern).err();
    let written = |bytes: usize| refusal(format!("[{}]", "a".repeat(bytes - 2)));
    assert_eq!([65_536, 65_537].map(written), [None, Some(Error::TooLong)]);
    let nested = |depth: usize| refusal(format!("{}\\pL{}", "(a|b".repeat(depth), ")".repeat(depth)));
    assert_eq!([100, 101, 10_000].map(nested), [None, Some(Error::TooDeep), Some(Error::TooDeep)]);
    assert_eq!(refusal(format!("a{}", "*(?i)".repeat(10_000))), Some(Error::TooDeep));
    for (part, times) in [("a{1000}", 1000), (r"\pL", 20_000), (r"(?i)[\0-\x{10ffff}]", 3000), ("(a)", 10_000)] {
        assert_eq!(refusal(part.repeat(times)), Some(Error::TooLarge), "{part}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn a_quoted_pattern_matches_itself(text in r"[\PC&&[^E]]{0,12}") {
        let quoted = compile(&format!(r"^\Q{text}\E$")).unwrap();
        prop_assert!(quoted.is_match(&text));
    }

    #[test]
    fn the_alphabet_changes_no_match(
        pattern in r"((\\pL|\\p\{Greek\}|\\PN|\[\^é\]|\[α-ω世\]|é|世|𐐀|a|\.)[*+?]?\|?){1,6}",
        text in "[aé世界αΩ𐐀٣€😀 ]{0,12}",
    ) {
        let plain = meta::Builder::new().build_from_hir(&parse::pattern(&pattern).unwrap().tree).unwrap();
        let expected = Vec::from_iter(plain.find_iter(&text).map(|found| found.range()));
        prop_assert_eq!(Vec::from_iter(compile(&pattern).unwrap().find_all(&text)), expected);
    }
}
