use plumb_terminal::{Look, Syntax};
use serde_json::Value;

use super::*;
use crate::Diagnosis;
use crate::testing::{composing, failing, ready, tree, unready};

const UNRULY: &str = "<b>\"a\" \\N &lt; `b`\x1b[2J\u{9b}1m\u{202e}\r\nend";

fn plain() -> Look {
    Look { colour: false, width: None, wide: false, now: "2026-01-01T03:05:00Z".parse().unwrap() }
}

#[test]
fn the_table_has_crossplanes_columns_and_ends_with_the_contradictions() {
    let (a, b) = (ready("Bucket", "a"), ready("Bucket", "b"));
    let database = composing(unready("Database", "db", "a, b"), [&a, &b]);
    let app = composing(unready("App", "app", "db"), [&database, &ready("Secret", "gone")]);
    assert_eq!(
        table(&[tree([&app, &database, &a, &b])], plain()),
        "\
NAME                  SYNCED   READY   STATUS
App/app (ns)          True     False   Creating: Unready resources: db
├─ Database/db (ns)   True     False   Creating: Unready resources: a, b [contradiction]
│  ├─ Bucket/a (ns)   True     True    Available
│  └─ Bucket/b (ns)   True     True    Available
└─ Secret/gone (ns)   -        -       Missing: it does not exist

Contradiction: Database/db (ns) lists a, b as unready, but both are Ready, for 3h5m (since 2026-01-01T00:00:00Z).
"
    );
}

#[test]
fn a_message_stays_text_in_every_format() {
    let trees = [tree([&failing("App", "app", UNRULY)])];
    let (diagnosis, document) = (Diagnosis::with_flags(&trees, ""), tree_document(&trees[0]));
    let (json, yaml) = (Syntax::Json.write(&document), Syntax::Yaml.write(&document));
    let (why, waiting) = (explanation(&trees[0], &diagnosis, plain()), progress(&trees[0], &diagnosis));
    for text in [&table(&trees, plain()), &dot(&trees), &json, &yaml, &why, &waiting] {
        assert!(text.contains("<b>") && !text.contains(['\x1b', '\u{9b}', '\u{202e}', '\r']), "{text:?}");
    }
    assert_eq!(serde_json::from_str::<Value>(&json).unwrap()["standing"]["message"], UNRULY);
    assert!(dot(&trees).contains(r#"<b>\"a\" \\N &amp;lt;"#));
}

#[test]
fn colour_moves_no_column() {
    let trees = [tree([&failing("App", "äpp", "no")])];
    let coloured = table(&trees, Look { colour: true, ..plain() });
    let stripped: String = coloured.split('\x1b').map(|part| part.split_once('m').map_or(part, |it| it.1)).collect();
    assert_ne!(coloured, stripped);
    assert_eq!(stripped, table(&trees, plain()));
}

#[test]
fn messages_that_were_taken_for_alike_are_all_in_wide_and_in_json() {
    let (size, zone) = (r#"invalid value "db.t3.micro""#, r#"invalid value "eu-west-9""#);
    let children = [failing("Database", "x", size), failing("Bucket", "y", zone), failing("Bucket", "z", zone)];
    let trees = [tree([&composing(unready("App", "app", "x, y, and z"), &children)].into_iter().chain(&children))];
    let diagnosis = Diagnosis::with_flags(&trees, "");
    assert!(explanation(&trees[0], &diagnosis, plain()).contains("x, y, z (-o wide shows each message)"));
    let wide = explanation(&trees[0], &diagnosis, Look { wide: true, ..plain() });
    assert!(wide.contains(&format!("{size}\n  names  x, y, z\n  also   Bucket/y (ns): {zone}\n  path")), "{wide}");
    assert_eq!(diagnosis_document(&diagnosis, None, None)["causes"][0]["messages"], Value::from([size, zone, zone]));
}
