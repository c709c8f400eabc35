use super::*;

#[test]
fn endless_work_runs_out_of_steps() {
    fails(&[
        ("{{ until 9999999999 }}", "million steps"),
        (r#"{{ $l := repeat 999999 "\n" }}{{ range 99 }}{{ $l = list $l }}{{ end }}{{ toYaml $l }}"#, "million steps"),
        (r#"{{ range 9999999999 }}{{ $_ := repeat 4000000 "a" }}{{ end }}"#, "million steps"),
        (
            r#"{{ $m := dict (repeat 4000000 "a") 1 }}{{ range 200000 }}{{ range $m }}{{ end }}{{ end }}"#,
            "million steps",
        ),
        ("{{ $l := list 1 }}{{ range 99 }}{{ $l = concat $l $l }}{{ end }}", "million steps"),
    ]);
}

#[test]
fn work_that_is_cheap_in_steps_ends_at_the_deadline() {
    let searches = ["regexFindAll $p $t -1", "regexSplit $p $t -1", r#"regexReplaceAll $p $t """#];
    let searches = searches
        .map(|it| format!(r#"{{{{ $p := ".*[^A-Z]|[A-Z]" }}}}{{{{ $t := repeat 1000000 "A" }}}}{{{{ {it} }}}}"#));
    let endless = ("{{ range 9999999999 }}{{ 1 }}{{ end }}".to_owned(), 0);
    for (source, patience) in searches.map(|source| (source, 200)).into_iter().chain([endless]) {
        let template = Template::parse(&source, Delimiters::new("", ""), &LIBRARY).unwrap();
        let deadline = Some(Instant::now() + std::time::Duration::from_millis(patience));
        let error = template.render(Value::Nil, Options { deadline, ..Options::default() }).err().unwrap();
        assert!(error.message.contains("ran out of time"), "{source}: {error:?}");
    }
}

#[test]
fn text_has_a_limit() {
    fails(&[
        (r#"{{ repeat 9999999999 "a" }}"#, "longer than 4 MiB"),
        (r#"{{ range 5 }}{{ repeat 1000000 "a" }}{{ end }}"#, "the output is longer than 4 MiB"),
        (
            r#"{{ $l := repeat 9999 "a" }}{{ range 99 }}{{ $l = list $l $l }}{{ end }}{{ toYaml $l }}"#,
            "longer than 4 MiB",
        ),
    ]);
}

#[test]
fn recursion_ends_before_the_stack_does() {
    fails(&[
        (r#"{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}"#, "nest more than"),
        (r#"{{ define "a" }}{{ print (or (include "a" .).x) }}{{ end }}{{ include "a" . }}"#, "nest more than"),
        (&"{{ if 1 }}".repeat(9999), "at most"),
        (&format!("{{{{ {}1{} }}}}", "(".repeat(9999), ")".repeat(9999)), "depth"),
    ]);
}

#[test]
fn the_deepest_template_that_is_allowed_fits_the_stack() {
    let (blocks, parentheses) = (|count| "{{ if 1 }}".repeat(count), "(print ".repeat(97) + "1" + &")".repeat(97));
    gives(&[
        (&format!("{}1{}{}", blocks(98), "{{ else if 0 }}".repeat(152), "{{ end }}".repeat(98)), "1"),
        (
            &format!(
                "{{{{ if 0 }}}}{}{{{{ else }}}}{{{{ {parentheses} }}}}{{{{ end }}}}",
                "{{ else if 0 }}".repeat(249)
            ),
            "1",
        ),
    ]);
}

#[test]
fn a_dict_that_holds_itself_is_an_error_to_walk() {
    for walk in [".", "toJson .", "toYaml .", "deepCopy .", "merge . ."] {
        fails(&[(&format!(r#"{{{{ $_ := set . "self" . }}}}{{{{ {walk} }}}}"#), "nests more than")]);
    }
}

#[test]
fn a_dict_that_holds_itself_is_freed() {
    let data = Value::from_object(&json!({}));
    let Value::Map(map) = &data else { unreachable!() };
    let watcher = std::rc::Rc::downgrade(map);
    let template = Template::parse(r#"{{ $_ := set . "self" . }}"#, Delimiters::new("", ""), &LIBRARY).unwrap();
    template.render(data, Options::default()).unwrap();
    assert_eq!(watcher.strong_count(), 0);
}

#[test]
fn a_very_deep_value_is_freed_without_recursion() {
    gives(&[("{{ $l := 1 }}{{ range 50000 }}{{ $l = list $l }}{{ end }}done", "done")]);
}

/// Checks that the template which is made for a limit works, and that the one for the next number does not.
#[track_caller]
fn ends_at(limit: usize, words: &str, source: impl Fn(usize) -> String) {
    assert_eq!(render(&source(limit)).err(), None, "{words}");
    fails(&[(&source(limit + 1), words)]);
}

#[test]
fn sizes_end_just_at_their_limits() {
    ends_at(2 << 20, "at most 2 MiB", |bytes| "a".repeat(bytes));
    ends_at(4 << 20, "longer than 4 MiB", |bytes| format!(r#"{{{{ $_ := repeat {bytes} "a" }}}}"#));
    ends_at(4 << 20, "the output is longer", |bytes| format!(r#"a{{{{ repeat {} "a" }}}}"#, bytes - 1));
}

#[test]
fn nesting_ends_just_at_its_limits() {
    ends_at(99, "depth", |depth| "{{ if 1 }}".repeat(depth) + &"{{ end }}".repeat(depth));
    ends_at(99, "depth", |depth| format!("{{{{ {}1{} }}}}", "(".repeat(depth), ")".repeat(depth)));
    ends_at(250, "at most 250", |depth| format!("{{{{ if 0 }}}}{}{{{{ end }}}}", "{{ else if 0 }}".repeat(depth - 1)));
    ends_at(400, "more than 400", |depth| {
        let link = |n| format!(r#"{{{{ define "{n}" }}}}{{{{ template "{}" }}}}{{{{ end }}}}"#, n + 1);
        (2..depth).map(link).collect::<String>()
            + &format!(r#"{{{{ block "{depth}" 1 }}}}{{{{ end }}}}{{{{ template "2" }}}}"#)
    });
    for walk in ["print $a", "toJson $a", "toYaml $a", "deepCopy $a", "deepEqual $a $b"] {
        let (start, wrap) = ("{{ $a := 1 }}{{ $b := 1 }}", "{{ $a = list $a }}{{ $b = list $b }}{{ end }}");
        ends_at(200, "more than 200", |depth| format!("{start}{{{{ range {depth} }}}}{wrap}{{{{ $_ := {walk} }}}}"));
    }
}

#[test]
fn steps_end_just_at_their_limit() {
    let run = Run::new(Options::default());
    assert!(run.spend(10_000_000).is_ok() && run.spend(1).is_err());
}
