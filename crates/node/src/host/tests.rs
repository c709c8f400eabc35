use std::fs::{self, Permissions};

use serde_json::{Value, json};

use super::*;
use crate::sources::Sources;
use crate::testing::workload;

/// What would be run for a container, with `~` for the pod's folder.
fn command_for(container: Value) -> Result<String> {
    let temp = tempfile::tempdir().unwrap();
    let root = temp.path().join("image");
    for (file, content) in [("image/bin/fn", "\x7fELF"), ("image/script", "#!/bin/sh"), ("outside", "\x7fELF")] {
        files::write(&temp.path().join(file), content.as_bytes()).unwrap();
        fs::set_permissions(temp.path().join(file), Permissions::from_mode(0o755)).unwrap();
    }
    let words = |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect();
    let process = plumb_xpkg::Process {
        entrypoint: words(&["fn", "serve"]),
        cmd: words(&["--quiet"]),
        env: words(&["PATH=/sbin:/bin", "SCRIPT=/script", "OTHER=/absent"]),
        working_dir: String::new(),
        user: String::new(),
    };
    let mounts = vec![Mount { source: temp.path().join("certs"), target: "/tls".into(), is_writable: false }];
    let workload = workload(container, json!([]));
    let launch = Launch::new(&workload, &Sources::default(), mounts, temp.path().into(), PathBuf::new())?;
    let command = format!("{:?}", UnpackedImage { root, process }.command(&Launch { port: 7, ..launch })?);
    Ok(command.replace(temp.path().to_str().unwrap(), "~").replace('"', ""))
}

#[test]
fn paths_of_the_image_and_of_mounts_become_paths_of_this_machine() {
    let container = json!({"args": ["--key=$(DIR)/key", "/tls", "/tlsx"], "env": [{"name": "DIR", "value": "/tls"}]});
    let command = command_for(container).unwrap();
    for part in [
        "env -i ",
        "DIR=~/certs ",
        "HOME=~/home ",
        "OTHER=/absent PATH=~/image/sbin:~/image/bin SCRIPT=~/image/script ",
    ] {
        assert!(command.contains(part), "{part} in {command}");
    }
    assert!(
        command.ends_with(" ~/image/bin/fn serve --key=~/certs/key ~/certs /tlsx --address=127.0.0.1:7"),
        "{command}"
    );
}

#[test]
fn a_containers_command_replaces_all_of_the_images() {
    assert!(command_for(json!({})).unwrap().ends_with("fn serve --quiet --address=127.0.0.1:7"));
    assert!(command_for(json!({"command": ["./bin/fn"]})).unwrap().ends_with("~/image/bin/fn --address=127.0.0.1:7"));
}

#[test]
fn only_a_binary_of_the_image_is_run() {
    let complaint = |program| command_for(json!({"command": [program]})).unwrap_err().to_string();
    assert!(complaint("/script").contains("only a container engine can run it"));
    for program in ["../outside", "/../outside", "/bin/sh", "sh"] {
        assert_eq!(complaint(program), format!("its image has no executable file {program}"));
    }
}
