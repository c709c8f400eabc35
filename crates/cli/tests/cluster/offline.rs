//! `plumb render`, `validate` and `test`, on copies of a small platform. Only `agreement` needs a cluster.

mod agreement;
mod examples;
mod functions;
mod packages;
mod render;
mod test;
mod validate;

use std::fs;
use std::process::Command;

use crate::prelude::*;

const PLATFORM: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/offline/platform");

/// The start of a template that sets the App's `status.url` to what follows.
const SET_URL: &str = "apiVersion: example.org/v1\nkind: App\nstatus:\n  url: ";

/// A folder with the platform: an App is a Disk and, once that is ready, a Cache, which is another Disk.
struct Project(Scratch);

/// How a command ended.
#[derive(Debug)]
struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Project {
    fn new() -> Self {
        let scratch = Scratch::default();
        for entry in fs::read_dir(PLATFORM).unwrap().map(Result::unwrap) {
            fs::copy(entry.path(), scratch.join(entry.file_name())).unwrap();
        }
        Self(scratch)
    }

    fn write(&self, file: &str, text: impl ToString) -> &Self {
        self.0.write(file, text.to_string());
        self
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.join(file)).unwrap()
    }

    /// Replaces the first occurrence of some text in a file.
    #[track_caller]
    fn edit(&self, file: &str, from: &str, to: &str) -> &Self {
        assert!(self.read(file).contains(from), "{file} lacks {from:?}");
        self.write(file, self.read(file).replacen(from, to, 1))
    }

    /// Ends the App's pipeline with a Go template, whose credential `login` is the Secret in `login.yaml`.
    fn template(&self, template: &str) -> &Self {
        let function = self.read("functions.yaml").replace("name: patch", "name: go");
        let secret = object("v1", "Secret", "login")
            .with(json!({"metadata": {"namespace": "default"}, "stringData": {"password": "hun\"ter2"}}));
        let step = json!({
            "step": "template",
            "functionRef": {"name": "go"},
            "credentials": [{"name": "login", "source": "Secret", "secretRef": {"namespace": "default", "name": "login"}}],
            "input": {"apiVersion": "gotemplating.fn.crossplane.io/v1beta1", "kind": "GoTemplate", "source": "Inline", "inline": {"template": template}},
        });
        self.write("go.yaml", function.replace("patch-and-transform:v0.10.8", "go-templating:v0.12.2"))
            .write("login.yaml", secret)
            .write("composition.yaml", format!("{}    - {step}\n", self.read("composition.yaml")))
    }

    /// The only programs that it can find are those in the project, so no real container engine is ever started.
    /// Nor is any registry asked.
    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(PLUMB);
        command.args(arguments.split(' ')).current_dir(self.0.join("")).env("PATH", self.0.join(""));
        command.env("PLUMB_OFFLINE", "true").env("XDG_CACHE_HOME", self.0.join(".cache"));
        command
    }

    fn plumb(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }
}

impl Ran {
    fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }
    #[track_caller]
    fn expect(self, code: i32, words: &[&str]) -> Self {
        let said = format!("{}{}", self.out, self.err);
        assert_eq!(self.code, code, "{said}");
        words.iter().for_each(|words| assert!(said.contains(words), "it does not say {words:?}:\n{said}"));
        self
    }

    #[track_caller]
    fn documents(self) -> Vec<Value> {
        let printed = plumb_api::manifest::parse("output", self.expect(0, &[]).out.as_bytes()).unwrap();
        printed.into_iter().map(|manifest| manifest.object).collect()
    }
}

fn kinds(documents: &[Value]) -> Vec<&str> {
    documents.iter().map(|document| document["kind"].as_str().unwrap()).collect()
}
