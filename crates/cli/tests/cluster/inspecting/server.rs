//! What the server behind `plumb ui` lets out, and to whom.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::*;

/// The whole answer to one request line, such as `GET /`.
fn ask(server: &str, host: &str, request: &str) -> String {
    let (mut stream, mut answer) = (TcpStream::connect(server).unwrap(), String::new());
    stream.write_all(format!("{request} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n").as_bytes()).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn it_answers_only_reads_with_its_token_and_its_own_name_and_keeps_secret_values() {
    let f = Foreign::default();
    object_with_secret(&f, "login");
    let mut ui = Running::start(here(&f, "ui"));
    let address = ui.address();
    let (server, token) = address.trim_start_matches("http://").split_once("/?").unwrap();
    let status = |host: &str, request: &str| ask(server, host, request)[9..12].to_owned();

    assert_has(
        &ask(server, server, &format!("GET /?{token}")),
        &["200 OK", "content-security-policy: default-src 'none'"],
    );
    for path in ["/", "/api/fleet", "/api/tree", "/api/object"] {
        for wrong in ["", "token=", &token[..token.len() - 1]] {
            assert_eq!(status(server, &format!("GET {path}?{wrong}")), "401", "{path}?{wrong}");
        }
        assert_eq!(status("127.0.0.1.example.org", &format!("GET {path}?{token}")), "403");
        assert_eq!(status(server, &format!("POST {path}?{token}")), "405");
    }
    for (id, expected) in [("nonsense", "400"), ("Nothing.org/a/b", "404"), ("Secret/default/none", "404")] {
        assert_eq!(status("localhost:1", &format!("GET /api/object?{token}&id={id}")), expected, "{id}");
    }
    let object = "Object.kubernetes.m.crossplane.io";
    for (kind, more) in [("Secret", ""), (object, ""), (object, "&target=yes")] {
        let answer = ask(server, server, &format!("GET /api/object?{token}&id={kind}/{}/login{more}", f.id));
        assert!(answer.contains("password: (hidden)") && !answer.contains(PASSWORD), "{answer}");
    }
    assert_eq!(f.writes(), []);
    let port = server.rsplit(':').next().unwrap();
    assert_has(&complaint(here(&f, &format!("ui --port {port}"))), &["cannot listen", "--port"]);
}
