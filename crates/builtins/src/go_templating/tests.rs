use plumb_function::protocol::{ConditionStatus, CredentialData, Credentials, Match, Target};
use serde_json::json;

use super::*;
use crate::Position;
use crate::context::EXTRA_RESOURCES;
use crate::input::ProgramCache;
use crate::testing::{request, supply};

const COMPOSITE: &str = "apiVersion: example.org/v1\nkind: App\n";
const READY: &str = "gotemplating.fn.crossplane.io/ready";

fn inline(template: &str) -> Value {
    json!({"source": "Inline", "inline": {"template": template}})
}

fn asking(input: Value) -> Request {
    let conditions =
        json!([{"type": "Ready", "status": "True", "reason": "Up", "lastTransitionTime": "2030-01-02T03:04:05Z"}]);
    let mut request = request(input, json!({"db": {"status": {"conditions": conditions}}}));
    request.observed.composite = json!({"apiVersion": "example.org/v1", "kind": "App", "spec": {"size": 2.0}}).into();
    request
}

fn answer(request: &Request) -> Response {
    ProgramCache::<Settings>::default().answer(request)
}

fn fatal(input: Value) -> String {
    answer(&asking(input)).fatal().unwrap().message.clone()
}

#[test]
fn an_output_of_tiny_maps_is_refused_before_it_is_read() {
    let maps = |count| {
        let list = format!("{{{{ repeat {count} \"\\n  - a: 1\" }}}}");
        inline(&format!("{COMPOSITE}status:\n  list: {list}"))
    };
    assert!(fatal(maps(150_000)).ends_with("would take over 96 MiB of memory"));
    assert_eq!(answer(&asking(maps(130_000))).desired.composite.resource["status"]["list"][129_999]["a"], 1);
}

fn special(kind: &str, body: &str) -> String {
    format!("---\napiVersion: {}\nkind: {kind}\n{body}\n", special::API_VERSION)
}

/// What a pipeline prints for this request.
fn printed(mut request: Request, pipeline: &str) -> String {
    request.input =
        Some(inline(&format!("{COMPOSITE}status: {{it: {{{{ {pipeline} | toString | toJson }}}} }}")).into());
    let response = answer(&request);
    assert_eq!(response.fatal(), None);
    response.desired.composite.resource["status"]["it"].as_str().unwrap().into()
}

#[test]
fn a_named_manifest_becomes_a_child_without_the_annotations_of_the_function() {
    let template = format!(
        "{{{{ range until (int .observed.composite.resource.spec.size) }}}}\n--- # one more\n{COMPOSITE}metadata:\n  annotations:\n    \
         {{{{ setResourceNameAnnotation (print \"app-\" .) }}}}\n    {READY}: \"True\"\nspec: {{public: no}}\n{{{{ end }}}}"
    );
    let children = answer(&asking(inline(&template))).desired.resources;
    assert_eq!(children.keys().collect::<Vec<_>>(), ["app-0", "app-1"]);
    let child = &children["app-1"];
    assert_eq!(
        (&child.resource["metadata"], &child.resource["spec"]),
        (&json!({"annotations": {}}), &json!({"public": false}))
    );
    assert_eq!(child.ready(), Ready::True);
}

#[test]
fn the_composite_takes_only_a_status_and_a_verdict() {
    let template = format!(
        "{COMPOSITE}metadata: {{annotations: {{{READY}: 'False'}}}}\nspec: {{a: 1}}\nstatus: {{net: {{b: 2}}}}"
    );
    let mut request = asking(inline(&template));
    request.desired.composite = json!({"status": {"net": {"a": 1, "b": 1}}}).into();
    let composite = answer(&request).desired.composite;
    assert_eq!(
        (&*composite.resource, composite.ready()),
        (&json!({"status": {"net": {"a": 1, "b": 2}}}), Ready::False)
    );
}

#[test]
fn an_earlier_verdict_on_the_composite_is_forgotten_and_one_on_a_child_is_kept() {
    let mut request = asking(inline("# nothing"));
    request.desired = request.observed.clone();
    request.desired.composite.set_ready(Ready::True);
    request.desired.resources.get_mut("db").unwrap().set_ready(Ready::True);
    let desired = answer(&request).desired;
    assert_eq!((desired.composite.ready(), desired.resources["db"].ready()), (Ready::Unspecified, Ready::True));
}

#[test]
fn output_may_be_a_stream_of_json() {
    let object = |key: &str| json!({"apiVersion": "example.org/v1", "kind": "App", "status": {key: 1}});
    for separator in ["", "\n---\n"] {
        let response = answer(&asking(inline(&format!("{}{separator}{}", object("a"), object("b")))));
        assert_eq!(response.desired.composite.resource["status"], json!({"a": 1, "b": 1}));
    }
}

#[test]
fn special_kinds_set_details_and_conditions() {
    let conditions = "conditions: [{type: Seeded, status: 'False', reason: Empty, target: CompositeAndClaim}]";
    let template = special("CompositeConnectionDetails", "data: {user: Ym9i, cut: 'Ym9i!'}")
        + &special("ClaimConditions", conditions);
    let response = answer(&asking(inline(&template)));
    assert_eq!(response.desired.composite.connection_details.values().collect::<Vec<_>>(), [b"bob", b"bob"]);
    let condition = &response.conditions[0];
    assert_eq!((condition.status(), condition.target()), (ConditionStatus::False, Target::CompositeAndClaim));
    assert!(fatal(inline(&special("ClaimConditions", "conditions: [{type: Ready}]"))).ends_with("Ready is reserved"));
}

#[test]
fn contexts_merge_at_every_depth_unless_the_step_was_given_an_empty_one() {
    let template = special("Context", "data: {old: {a: 1}, new: 1}") + &special("Context", "data: {old: {b: 1}}");
    let after = |given: Value| {
        let request = Request { context: Some(given.into()), ..asking(inline(&template)) };
        answer(&request).context.unwrap().into_value()
    };
    assert_eq!(after(json!({"old": {"c": 1}})), json!({"old": {"a": 1, "b": 1, "c": 1}, "new": 1}));
    assert_eq!(after(json!({})), json!({"old": {"b": 1}, "new": 1}));
}

#[test]
fn required_resources_are_asked_for_and_then_shared() {
    let wanted = "requirements:\n  one: {kind: A, matchName: a, namespace: ns}\n  all: {kind: B}";
    let mut request = asking(inline(&special("ExtraResources", wanted)));
    let asked = answer(&request).requirements;
    assert_eq!(asked.resources["one"].namespace.as_deref(), Some("ns"));
    assert!(matches!(&asked.resources["all"].matching, Some(Match::Labels(by)) if by.labels.is_empty()));
    assert_eq!(asked.extra_resources.keys().collect::<Vec<_>>(), ["all"]);

    supply(&mut request, "one", &[json!({"a": 1})]);
    supply(&mut request, "all", &[]);
    let shared = json!({"one": {"items": [{"resource": {"a": 1}}]}, "all": {}});
    assert_eq!(answer(&request).context.unwrap()[EXTRA_RESOURCES], shared);
    assert_eq!(printed(request.clone(), "toJson .extraResources"), shared.to_string());
    assert_eq!(
        printed(request, r#"list (getExtraResources . "one") (getExtraResources . "all") | toJson"#),
        r#"[[{"resource":{"a":1}}],null]"#
    );
}

#[test]
fn helpers_read_children_conditions_and_credentials() {
    let mut request = asking(json!({}));
    let data = [("user".to_owned(), b"bob".to_vec())].into();
    request.observed.resources.get_mut("db").unwrap().connection_details.clone_from(&data);
    request.credentials.insert("login".into(), Credentials { credential_data: CredentialData { data } });
    let yaml = "type: Ready\nstatus: \"True\"\nlasttransitiontime: \"2030-01-02T03:04:05Z\"\nreason: Up\nmessage: \"\"\nobservedgeneration: 0\n";
    for (pipeline, expected) in [
        (r#"getResourceCondition "Ready" .observed.resources.db | toYaml"#, yaml),
        (r#"eq (getComposedResource . "db" | getResourceCondition "Ready").Status "True""#, "true"),
        (r#"(getResourceCondition "Ready" .observed.resources.none).Status"#, "Unknown"),
        (
            r#"list (getCompositeResource .).spec (getComposedResource . "none" | toJson) .desired"#,
            "[map[size:2] null map[]]",
        ),
        (".observed.resources.db.connectionDetails.user", "Ym9i"),
        (r#"(getCredentialData . "login").user"#, "bob"),
    ] {
        assert_eq!(printed(request.clone(), pipeline), expected, "{pipeline}");
    }
}

#[test]
fn a_template_may_come_from_the_environment_with_other_delimiters() {
    let input = json!({"source": "Environment", "environment": {"key": "t"}, "delims": {"left": "[[", "right": "]]"}, "ttl": "2m"});
    let context = json!({ENVIRONMENT: {"t": format!("{COMPOSITE}status: {{a: '{{{{ [[ add 1 2 ]] }}}}'}}")}});
    let response = answer(&Request { context: Some(context.into()), ..asking(input.clone()) });
    assert_eq!(response.desired.composite.resource["status"]["a"], "{{ 3 }}");
    assert_eq!(response.ttl(), Some(Duration::from_secs(120)));
    assert_eq!(fatal(input), "no earlier step has made an environment");
}

#[test]
fn bad_output_is_blamed_on_the_place_in_the_template_that_wrote_it() {
    for (text, expected) in [
        ("{{ repeat 9 \"\\n\" }}kind: A\n\tb: 1", "line 2, column 1: in the output: this line is indented with a tab"),
        ("{{ if false }}\n\n{{ end }}\n# note\nkind: A", "line 5, column 1: A: the annotation gotemplating"),
        (
            "kind: A\nmetadata: {annotations: {port: 80}}",
            "line 1, column 1: A: the annotation \"port\" must be a string",
        ),
        ("---\n{{- \"a: 1\" }}", "line 1, column 1: only a comment may follow `---`"),
        ("a: 1", "line 1, column 1: this document needs"),
    ] {
        let message = fatal(json!({"source": "Inline", "inline": {"templates": ["# first", text]}}));
        assert!(message.starts_with(&format!("inline.templates[1]: {expected}")), "{message}");
    }
}

#[test]
fn a_fatal_result_leaves_the_desired_state_alone() {
    let response = answer(&asking(inline(&format!("{COMPOSITE}status: {{a: 1}}\n---\nkind: Nameless"))));
    assert!(response.fatal().is_some() && response.desired == Default::default());
}

#[test]
fn input_that_is_not_understood_names_its_field_and_the_way_out() {
    let strict = json!({"source": "Inline", "inline": {"template": "a"}, "options": ["missingkey=strict"]});
    for (input, field) in
        [(json!({"source": "FileSystem"}), "source"), (json!({"source": "Inline"}), "inline"), (strict, "options[0]")]
    {
        let message = fatal(input);
        assert!(
            message.starts_with(&format!("invalid input: {field}: ")) && message.contains("runtime: package"),
            "{message}"
        );
    }
}

#[test]
fn checking_finds_what_does_not_parse_and_what_would_fail_if_reached() {
    let check = |template| {
        let problems = input::check::<Settings>(&inline(template)).into_iter();
        problems.map(|problem| (problem.position.unwrap(), problem.latent)).collect::<Vec<_>>()
    };
    let at = |line, column| Position { line, column };
    assert_eq!(check("a\n{{ if }}{{ end }}"), [(at(2, 9), false)]);
    assert_eq!(
        check("{{ if .x }}\n{{ trunc 3 }}\n{{ include \"no\" . }}{{ end }}"),
        [(at(2, 4), true), (at(3, 12), true)]
    );
    assert_eq!(check("{{ \"a\" | trunc 3 }}"), []);
}

/// The answers under two tags.
async fn with_env(tags: [&str; 2], request: &Request) -> [Response; 2] {
    let [old, new] = tags.map(|tag| crate::named(&format!("upbound/function-go-templating:{tag}")).unwrap().function());
    [old.run(request).await.unwrap(), new.run(request).await.unwrap()]
}

#[tokio::test]
async fn an_old_release_gives_no_verdict_on_the_composite() {
    let request = asking(inline(&format!("{COMPOSITE}metadata: {{annotations: {{{READY}: 'True'}}}}")));
    for tags in [["v0.11.9", "v0.12.0"], ["v0.2.0", "latest"], ["v0.10.0@sha256:0a", "v0.0.0-20300102-0a1b"]] {
        let verdicts = with_env(tags, &request).await.map(|it| it.desired.composite.ready());
        assert_eq!(verdicts, [Ready::Unspecified, Ready::True], "{tags:?}");
    }
}

#[tokio::test]
async fn labels_match_only_in_the_stated_namespace_in_every_release() {
    let wanted = "requirements: {it: {apiVersion: v1, kind: Secret, matchLabels: {a: b}, namespace: team}}";
    let [old, new] = with_env(["v0.11.9", "v0.12.0"], &asking(inline(&special("ExtraResources", wanted)))).await;
    for asked in [&old.requirements.extra_resources, &old.requirements.resources, &new.requirements.resources] {
        assert_eq!(asked["it"].namespace.as_deref(), Some("team"));
    }
}

#[tokio::test]
async fn an_old_release_requires_without_a_namespace_and_shares_nothing() {
    let wanted = "requirements: {it: {apiVersion: v1, kind: Secret, matchName: a, namespace: b}}";
    let mut request = asking(inline(&special("ExtraResources", wanted)));
    supply(&mut request, "it", &[json!({})]);
    let answers = with_env(["v0.11.9", "v0.12.0"], &request).await;
    assert_eq!(answers.each_ref().map(|it| it.requirements.resources["it"].namespace.as_deref()), [None, Some("b")]);
    let shares = |it: Response| it.context.is_some_and(|context| context.get(EXTRA_RESOURCES).is_some());
    assert_eq!(answers.map(shares), [false, true]);
}

#[tokio::test]
async fn an_old_release_composes_no_child_of_the_composites_own_kind() {
    let template = format!("{COMPOSITE}metadata: {{annotations: {{{RESOURCE_NAME}: a}}}}\nstatus: {{it: here}}");
    let [old, new] = with_env(["v0.7.0", "v0.8.0"], &asking(inline(&template))).await.map(|it| it.desired);
    assert_eq!([old.resources.len(), new.resources.len()], [0, 1]);
    assert_eq!(old.composite.resource["status"]["it"], "here");
}

#[tokio::test]
async fn an_old_release_finds_no_condition_on_a_bare_resource() {
    let status = r#"status: {it: "{{ (getResourceCondition "Ready" .observed.resources.db.resource).Status }}"}"#;
    let answers = with_env(["v0.10.1", "v0.11.0"], &asking(inline(&format!("{COMPOSITE}{status}")))).await;
    assert_eq!(answers.map(|it| it.desired.composite.resource["status"]["it"].clone()), ["Unknown", "True"]);
}

#[test]
fn what_the_built_in_cannot_do_says_how_to_run_the_package() {
    for call in [
        r#"getHostByName "localhost""#,
        r#"genCA "a" 1"#,
        r#"snakecase "é""#,
        "now.Location",
        r#"fromYaml "1: a""#,
        r#"printf "%#v" now"#,
    ] {
        let message = fatal(inline(&format!("{{{{ {call} }}}}")));
        assert!(message.contains("plumbline.dev/runtime: package"), "{message}");
    }
    assert!(!fatal(inline(r#"{{ fail "no" }}"#)).contains("plumbline.dev/runtime"));
}

#[test]
fn each_of_its_own_functions_answers_or_is_named_in_the_error() {
    let operands = ["", "nil", ".", ".observed", ".absent", "-1", "0.5", "now", r#""""#, r#""é/[%""#, r#""\xff""#];
    for name in functions::LIBRARY.names().difference(&plumb_go_template::Library::standard().names()) {
        for first in operands {
            for second in operands {
                let response = answer(&asking(inline(&format!("{{{{ $_ := {name} {first} {second} }}}}"))));
                let blame = format!("inline.template: line 1, column 10: {name}: ");
                assert!(response.fatal().is_none_or(|fatal| fatal.message.starts_with(&blame)), "{response:?}");
            }
        }
    }
}

#[test]
fn the_status_of_a_missing_condition_is_no_verdict() {
    let status = r#"{{ (getResourceCondition "Ready" .observed.resources.none).Status }}"#;
    let template = format!("{COMPOSITE}metadata: {{annotations: {{{RESOURCE_NAME}: a, {READY}: '{status}'}}}}");
    let response = answer(&asking(inline(&template)));
    assert_eq!((response.fatal(), response.desired.resources["a"].ready()), (None, Ready::Unspecified));
}

#[test]
fn a_composites_annotation_overrides_the_ttl() {
    for (written, annotated, seconds) in [
        ("2m", None, Some(120)),
        ("soon", None, None),
        ("2m", Some("30s"), Some(30)),
        ("2m", Some("1ns"), Some(1)),
        ("2m", Some("0"), None),
        ("2m", Some("soon"), None),
    ] {
        let mut input = inline(COMPOSITE);
        input["ttl"] = written.into();
        let mut request = asking(input);
        if let Some(annotated) = annotated {
            request.observed.composite.resource.make_mut().set_annotation(TTL, annotated);
        }
        let response = answer(&request);
        assert_eq!((response.fatal(), response.ttl()), (None, seconds.map(Duration::from_secs)), "{annotated:?}");
    }
}
