use super::*;

/// Checks what pipelines print.
#[track_caller]
fn print(cases: &[(&str, &str)]) {
    for (pipeline, expected) in cases {
        gives(&[(&format!("{{{{ {pipeline} }}}}"), expected)]);
    }
}

#[test]
fn a_dict_is_changed_wherever_it_is_held() {
    gives(&[
        (r#"{{ $t := .tags }}{{ $_ := set $t "a" 1 }}{{ $_ := unset $t "app" }}{{ .tags }}"#, "map[a:1 tier:web]"),
        (r#"{{ $_ := set (deepCopy .tags) "a" 1 }}{{ len .tags }}"#, "2"),
        (r#"{{ $d := merge dict . }}{{ $_ := set $d.tags "app" 1 }}{{ .tags.app }}"#, "1"),
    ]);
}

#[test]
fn merge_fills_in_what_is_empty_and_merge_overwrite_replaces() {
    let pair = r#"(dict "a" false "b" 1 "c" (dict "x" 1)) (dict "a" true "b" nil "c" (dict "x" 2 "y" 2))"#;
    print(&[
        (&format!("merge {pair}"), "map[a:true b:1 c:map[x:1 y:2]]"),
        (&format!("mergeOverwrite {pair}"), "map[a:true b:<nil> c:map[x:2 y:2]]"),
        (r#"dig "tags" "none" "else" ."#, "else"),
        (
            r#"list (pick .tags "app" "x") (omit .tags "app") (keys .tags) (get .tags "x" | quote)"#,
            r#"[map[app:shop] map[tier:web] [app tier] ""]"#,
        ),
    ]);
    fails(&[(r#"{{ dig "nothing" "a" 1 . }}"#, "found null")]);
}

#[test]
fn lists_keep_their_go_types() {
    print(&[
        ("list (has 3 (list .size)) (has (int64 3) (list .size))", "[false true]"),
        ("list (rest list) (concat) list (slice list 1) | toJson", "[null,null,[],null]"),
        (r#"list 1 nil "a" 1 "" | uniq | join "-""#, "1-a-"),
        ("chunk 2 (until 5)", "[[0 1] [2 3] [4]]"),
        (
            r#"list (typeOf (splitList "," "a")) (split "," "a,b")._1 (sortAlpha .zones) .zones"#,
            "[[]string b [a b] [b a]]",
        ),
    ]);
    fails(&[(r#"{{ slice "text" 1 }}"#, "must be a list"), ("{{ index .zones 2 }}", "the length is 2")]);
}

#[test]
fn strings_are_cut_by_bytes() {
    print(&[
        (r#"list (trunc 3 "aéb") (trunc -2 "abc") (substr 1 9 "abc") (len "é")"#, "[aé bc bc 2]"),
        (r#"list (abbrev 6 "abcdefgh") (abbrevboth 5 9 "abcdefghijklmnop")"#, "[abc... ...fgh...]"),
        (r#"nindent 2 "a\nb\n""#, "\n  a\n  b\n  "),
        (r#"replace "" "-" "aé""#, "-a-é-"),
        (r#"wrap 5 "one two unbreakable x""#, "one\ntwo\nunbreakable\nx"),
        (r#"wrapWith 3 "|" "abcdefg""#, "abc|def|g"),
        (r#"list (clean "/../a//b/..") (dir "a") (base "a/b.c/") (ext "a.b/c")"#, "[/a . b.c ]"),
    ]);
}

#[test]
fn words_change_case() {
    print(&[
        (r#"snakecase "HTTPServer2xx myS3Bucket""#, "http_server_2xx_my_s3_bucket"),
        (r#"kebabcase "vpcID_v1.Beta""#, "vpc-id-v1.beta"),
        (r#"camelcase "_my-API__name""#, "_MyApi_Name"),
        (r#"title "a_b c-d e's""#, "A_b C-D E'S"),
    ]);
}

#[test]
fn numbers_convert_leniently_and_add_up_in_decimal() {
    print(&[
        (
            r#"list (int "010") (int "2.0") (int "2.5") (int 2.9) (atoi "010") (int true) (toDecimal 644)"#,
            "[8 2 0 2 10 1 420]",
        ),
        (
            "list (addf 0.1 0.2) (divf 2 3) (mulf 1.1 1.1) (div 7 2) (divf -1 8)",
            "[0.3 0.6666666666666667 1.21 3 -0.125]",
        ),
        ("list (round 2.345 1) (round -2.1 0) (ceil 1.2) (maxf 1 2.5)", "[2.3 -3 2 2.5]"),
        ("list (seq 3) (seq 6 -3 0) (untilStep 0 5 -1)", "[1 2 3 6 3 0 []]"),
    ]);
}

#[test]
fn what_go_would_answer_with_nonsense_is_an_error() {
    fails(&[
        ("{{ int 1e21 }}", "does not fit an integer"),
        ("{{ chunk -2 .zones }}", "must be positive"),
        (r#"{{ htpasswd "a:b" "c" }}"#, "cannot hold a colon"),
        (r#"{{ derivePassword 1 "huge" "a" "b" "c" }}"#, "the type must be"),
    ]);
}

#[test]
fn json_and_yaml_are_written_as_by_go() {
    print(&[
        (r#"list (toJson "<é>") (toRawJson "<é>")"#, r#"["\u003cé\u003e" "<é>"]"#),
        (r#"list (fromJson "1000000") (fromJson "{") (fromYaml "1000000")"#, "[1e+06 <nil> 1000000]"),
        (r#"dict "a10" (list (dict "k" "no")) "a9" "x\ny" | toYaml"#, "a9: |-\n    x\n    y\na10:\n    - k: \"no\"\n"),
        (
            r#"fromYaml "a: &a {x: yes, y: 1}\nb: {y: 2, <<: *a}" | toJson"#,
            r#"{"a":{"x":"yes","y":1},"b":{"x":"yes","y":2}}"#,
        ),
    ]);
    fails(&[(r#"{{ fromYaml "a: 1\na: 2" }}"#, "a key is repeated"), (r#"{{ fromYaml "[a:]" }}"#, "put it in quotes")]);
}

#[test]
fn bad_base_64_decodes_to_its_error() {
    print(&[
        (r#"list (b64dec "YQ==") (b32dec (b32enc "abc"))"#, "[a abc]"),
        (r#"b64dec "YWJjYQ""#, "illegal base64 data at input byte 4"),
        (r#"b64dec "YQ==x""#, "illegal base64 data at input byte 4"),
        (r#"b64dec "Y-""#, "illegal base64 data at input byte 1"),
    ]);
}

#[test]
fn patterns_replace_and_split() {
    print(&[
        (r#"regexReplaceAll "(?P<n>a)(b)" "cabc" "${2}$n$$|$1x|$""#, "cba$||$c"),
        (
            r#"list (regexSplit "" "abc" -1) (regexSplit "," "a,b," 2) (regexFindAll "\\d" "1a2" -1)"#,
            "[[a b c] [a b,] [1 2]]",
        ),
        (r#"regexMatch "(" "(""#, "false"),
        (r#"regexMatch `^[\p{L}\p{Z}\p{N}_.:/=+\-@]{1,128}$` "Größe 1""#, "true"),
    ]);
    fails(&[(r#"{{ mustRegexMatch "(" "" }}"#, "mustRegexMatch: ")]);
}

#[test]
fn times_are_read_and_written_by_layouts() {
    let time = r#"(toDate "02 Jan 06 3:04:05PM -0700" "31 jan 24 1:02:03.5AM +0200")"#;
    print(&[
        (time, "2024-01-31 01:02:03.5 +0200 +0200"),
        (&format!(r#"date "Monday _2 002 15:04:05.000 Z07:00" {time}"#), "Tuesday 30 030 23:02:03.500 Z"),
        (&format!(r#"({time}.AddDate 0 1 0).Format "Jan 2""#), "Mar 2"),
        (&format!(r#"{time}.Sub (dateModify "-1h0m1.5s" {time})"#), "1h0m1.5s"),
        (r#"toDate "2006-01-02" "2023-02-29""#, "0001-01-01 00:00:00 +0000 UTC"),
        (r#"list (htmlDate 86400) (duration "95") (duration 95) (durationRound "49h")"#, "[1970-01-02 1m35s 0s 2d]"),
    ]);
}

#[test]
fn versions_meet_constraints() {
    let cases = [
        ("^1.2", "v1.9", true),
        ("^0.2", "0.3.0", false),
        ("~1.2.3", "1.3.0", false),
        (">1.2", "1.2.9", false),
        (">=1.0", "1.30.1-eks", false),
        (">=1.0-0", "1.30.1-eks", true),
        ("1.x, !=1.4 || 3 - 4", "4.9.0", true),
    ];
    for (constraint, version, allowed) in cases {
        print(&[(&format!("semverCompare {constraint:?} {version:?}"), &allowed.to_string())]);
    }
    print(&[(r#"list (semver "v1.2").IncMinor (semver "1.2.3-rc.1").Prerelease"#, "[1.3.0 rc.1]")]);
}

#[test]
fn urls_come_apart_and_back_together() {
    let url = r#"(urlParse "HTTPS://me:p%40ss@[::1]:8443/a%20b?q=%z#top")"#;
    print(&[
        (&format!("list {url}.hostname {url}.path {url}.userinfo"), "[::1 /a b me:p%40ss]"),
        (&format!("urlJoin {url}"), "https://me:p%40ss@[::1]:8443/a%20b?q=%z#top"),
        (r#"list (urlquery "a b&é") (html "<'>") (js "'=")"#, r"[a+b%26%C3%A9 &lt;&#39;&gt; \'\u003D]"),
    ]);
}

#[test]
fn random_values_have_their_shape_and_differ() {
    print(&[
        (r#"randAlphaNum 40 | regexMatch "^[0-9A-Za-z]{40}$""#, "true"),
        (r#"uuidv4 | regexMatch "^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$""#, "true"),
        ("eq (randBytes 16) (randBytes 16)", "false"),
        (r#"list (randInt 4 5) (randomChoice "a") (shuffle "cab" | splitList "" | sortAlpha)"#, "[4 a [a b c]]"),
    ]);
}

#[test]
fn secrets_can_be_read_back() {
    print(&[(r#"encryptAES "key" "sixteen bytes..." | decryptAES "key""#, "sixteen bytes...")]);
    let line = render(r#"{{ htpasswd "me" "word" }}"#).unwrap();
    assert!(line.starts_with("me:$2a$10$") && bcrypt::verify("word", &line[3..]).unwrap(), "{line}");
}
