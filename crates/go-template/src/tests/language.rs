use super::*;

#[test]
fn what_is_absent_prints_as_no_value_but_null_has_no_fields() {
    gives(&[
        ("{{ .absent }} {{ .absent.deeper }} {{ .nothing }}", "<no value> <no value> <no value>"),
        ("{{ print .absent }}|{{ .absent | quote }}|{{ .absent | toString }}", "<nil>||<nil>"),
        ("{{ (.nothing).deeper }}", "<no value>"),
    ]);
    fails(&[("{{ .nothing.deeper }}", "cannot read .deeper of null"), ("{{ .name.deeper }}", "of string")]);
}

#[test]
fn an_option_makes_a_missing_key_an_error() {
    let strictly = |source| render_on(source, &json!({"a": {}}), MissingKey::Error);
    assert_eq!(strictly("{{ .a.b }}").unwrap_err(), "line 1, column 4: there is no key \"b\"");
    assert_eq!(strictly("{{ index .a \"b\" }}").unwrap(), "<no value>");
}

#[test]
fn values_print_as_in_go() {
    gives(&[
        ("{{ .tags }} {{ .zones }} {{ .size }} {{ .ratio }}", "map[app:shop tier:web] [b a] 3 0.5"),
        ("{{ 1e6 }} {{ 0x1F }} {{ 017 }} {{ 1_000 }} {{ 'a' }} {{ 2.0 }}", "1e+06 31 15 1000 97 2"),
        ("{{ print 1 2 \"a\" 3 }} {{ `a\\n` }} {{ \"\\x41\\u00e9\" }}", "1 2a3 a\\n Aé"),
    ]);
}

#[test]
fn dashes_trim_only_what_go_counts_as_space() {
    gives(&[("a \n{{- 1 -}}\t\r\n b", "a1b"), ("\u{a0}{{- 1 }} {{-1}}", "\u{a0}1 -1"), ("a {{- /* }} */ -}} b", "ab")]);
}

#[test]
fn blocks_choose_and_repeat() {
    gives(&[
        ("{{ if .absent }}a{{ else if .size }}b{{ else }}c{{ end }}", "b"),
        ("{{ with .nothing }}a{{ else with .tags }}{{ .app }} {{ $.size }}{{ end }}", "shop 3"),
        ("{{ range $key, $value := .tags }}{{ $key }}={{ $value }};{{ end }}", "app=shop;tier=web;"),
        ("{{ range .absent }}a{{ else }}none{{ end }}", "none"),
        ("{{ range 9 }}{{ if eq . 1 }}{{ continue }}{{ else if eq . 3 }}{{ break }}{{ end }}{{ . }}{{ end }}", "02"),
    ]);
}

#[test]
fn a_declaration_ends_with_its_block_and_an_assignment_does_not() {
    gives(&[("{{ $a := 1 }}{{ $b := 1 }}{{ if true }}{{ $a := 2 }}{{ $b = 2 }}{{ end }}{{ $a }}{{ $b }}", "12")]);
    fails(&[("{{ if true }}{{ $a := 1 }}{{ end }}{{ $a }}", "$a is not defined here")]);
}

#[test]
fn and_and_or_stop_early_and_give_a_value() {
    gives(&[("{{ or .absent .name (fail \"no\") }} {{ and .size 0 (fail \"no\") }} {{ 2 | and 1 }}", "shop 0 2")]);
}

#[test]
fn templates_can_be_called_and_included() {
    let count = "{{ define \"down\" }}{{ . }}{{ if . }}{{ template \"down\" sub . 1 }}{{ end }}{{ end }}";
    gives(&[
        (&format!("{count}{{{{ include \"down\" 2 | quote }}}}"), "\"210\""),
        ("{{ block \"b\" .name }}{{ $ }}{{ end }}", "shop"),
    ]);
}

#[test]
fn only_a_number_written_in_the_call_changes_its_type() {
    gives(&[("{{ repeat 2.0 \"a\" }} {{ repeat (int .size) \"a\" }} {{ eq .size 3 }}", "aa aaa true")]);
    fails(&[
        ("{{ repeat .size \"a\" }}", "argument 1 must be an int, and is int64"),
        ("{{ eq .ratio 1 }}", "cannot compare float64 with int"),
        ("{{ upper .absent }}", "is no value"),
    ]);
}

#[test]
fn mistakes_have_a_line_and_a_column() {
    fails(&[
        ("a\n  {{ if .size }}", "line 2, column 3: this `if` has no `end`"),
        ("é{{ end }}b", "line 1, column 2: this `end` has no block"),
        ("\n\n{{ .name | qoute }}", "line 3, column 12: there is no function `qoute`; did you mean `quote`?"),
        ("{{ env \"HOME\" }}", "templates cannot read the environment"),
        ("{{ .name", "line 1, column 1: this action is not closed"),
        ("{{ break }}", "need a `range`"),
        ("{{ define \"a\" }}\n{{ div 1 0 }}{{ end }}{{ include \"a\" . }}", "line 2, column 4: div: division by zero"),
    ]);
}

#[test]
fn no_message_quotes_a_value() {
    for call in
        ["until .name", ".name.x", "range .name }}{{ end", "semver .name", "mustFromJson .name", "index .zones .name"]
    {
        let error = render(&format!("{{{{ {call} }}}}")).unwrap_err();
        assert!(!error.contains("shop"), "{error}");
    }
}
