//! Manners in a shell: colour, pipes, help and completions.

use super::*;

/// What a shell command prints on a terminal, which `script` provides.
fn on_a_terminal(f: &Foreign, line: &str) -> String {
    let mut script = tool("script");
    script.args(["--quiet", "--return", "--command", line, "/dev/null"]).env_remove("NO_COLOR");
    script.env("PLUMB", PLUMB).env("KUBECONFIG", f.kubeconfig()).env("TERM", "xterm").env("SHELL", "/bin/sh");
    success(script)
}

#[test]
fn colour_is_for_terminals_that_want_it() {
    let f = Foreign::default();
    f.failing("App", "app", "no");
    for verb in ["trace", "why"] {
        let line = format!(r#""$PLUMB" {verb} app/app -n {}"#, f.id);
        assert_has(&on_a_terminal(&f, &line), &["\x1b[31m"]);
        for plain in [format!("NO_COLOR=1 {line}"), format!("{line} | cat")] {
            let said = on_a_terminal(&f, &plain);
            assert!(said.contains("App/app") && !said.contains('\x1b'), "{plain}: {said:?}");
        }
    }
}

#[test]
fn a_closed_pipe_is_a_quiet_end_but_hides_no_verdict() {
    let f = Foreign::default();
    f.add("App", "app", &["Stalled=True Broken"]);
    let unread = |mut command: Command| {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        command.stdout(writer).output().unwrap()
    };
    let offline = ["completions bash", "argocd", "--help"].map(|words| command(Path::new(""), words));
    for command in
        ["trace app/app", "trace app/app --watch", "why"].map(|words| here(&f, words)).into_iter().chain(offline)
    {
        let output = unread(command);
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
    assert_eq!(unread(here(&f, "why app/app --wait")).status.code(), Some(1));
}

#[test]
fn help_has_examples_and_bash_completes_flags_and_their_values() {
    for verb in ["trace", "why", "ui", "up", "run", "render", "validate", "test", "argocd", "completions"] {
        assert_has(&success(command(Path::new(""), &format!("{verb} --help"))), &["Examples:"]);
    }
    let complete = r#"source <("$0" completions bash); COMP_WORDS=(plumb "$@"); COMP_CWORD=$#
        _plumb plumb "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[*]}""#;
    for (typed, offered) in [("tr", "trace\n"), ("why --wa", "--wait\n"), ("trace -o d", "default dot\n")] {
        let mut bash = Command::new("bash");
        bash.args(["-c", complete, PLUMB]).args(typed.split(' '));
        assert_eq!(success(bash), offered);
    }
}
