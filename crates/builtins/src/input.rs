//! Reading a step's input, once for each revision.

use std::collections::HashMap;
use std::fmt::{self, Display};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use plumb_api::names::annotation::RUNTIME;
use plumb_function::protocol::{Request, Response, Severity};
use plumb_function::{CallError, Function};
use plumb_go_template::Position;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::managed_fields;
use crate::run_env::RunEnv;

/// A function, as its input configures it.
pub(crate) trait Program: Sized + Send + Sync + 'static {
    /// Whether it can read more of an object's metadata than its identity and the paths in its input.
    const MAY_READ_ANYTHING: bool = false;
    /// Whether its package takes input that it cannot. Only then are pipelines searched for such input.
    const MAY_LACK: bool = false;

    /// Validates the input, and does all the work that does not depend on a composite.
    ///
    /// Input that the package would take, and that no run of the built-in can, is an [`InvalidInput::lack`].
    fn compile(input: &Value) -> Result<Self, InvalidInput>;

    /// Turns the response that changes nothing into the answer. An error becomes a fatal result.
    fn run(&self, request: &Request, response: &mut Response, env: &RunEnv) -> Result<(), String>;

    /// The mistakes that compiling let through, because they fail only a run that reaches them.
    fn latent_problems(&self) -> Vec<InvalidInput> {
        Vec::new()
    }

    /// The first thing that only the package has, and that compiling let through because not every run needs it.
    fn latent_lack(&self) -> Option<InvalidInput> {
        None
    }
}

/// The advice that ends a message about something that a built-in cannot do.
pub(crate) fn run_the_package() -> String {
    format!("annotate the Function `{RUNTIME}: package` to run it in place of the built-in")
}

/// The reason of the fatal result of a run that has met something which only the package has.
const LACK: &str = "PackageNeeded";

/// Ends a run that has met something which only the package has. The response must not have been added to yet.
pub(crate) fn give_up(response: &mut Response, lack: &str) {
    response.add_result(Severity::Fatal, format!("{lack}; {}", run_the_package()));
    if let Some(result) = response.results.last_mut() {
        result.reason = Some(LACK.into());
    }
}

/// What a built-in has lacked in a run, if that is why it failed. The package can be asked the same.
pub fn lack_in(response: &Response) -> Option<&str> {
    let fatal = response.fatal().filter(|fatal| fatal.reason.as_deref() == Some(LACK))?;
    fatal.message.strip_suffix(&format!("; {}", run_the_package()))
}

/// A part of the input that a built-in does not understand.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "invalid input: {field}{}{}{problem}. If the real function accepts this, {}",
    if field.is_empty() { "" } else { ": " },
    position.map(|position| format!("{position}: ")).unwrap_or_default(),
    run_the_package()
)]
pub(crate) struct InvalidInput {
    field: String,
    position: Option<Position>,
    problem: String,
    is_lack: bool,
}

/// A mistake in a step's input, or something in it that only the package has.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputProblem {
    /// The path within the input, such as `resources[0].patches[2].type`. Empty for the input as a whole.
    pub field: String,
    /// What is wrong.
    pub message: String,
    /// For a template, the place within the text of that field.
    pub position: Option<Position>,
    /// Whether it fails only the runs that reach it. Otherwise every run fails.
    pub latent: bool,
    /// Whether the input is right, and the built-in lacks what it needs.
    pub is_lack: bool,
}

impl Display for InputProblem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.field.is_empty() {
            write!(f, "{}: ", self.field)?;
        }
        if let Some(position) = self.position {
            write!(f, "{position}: ")?;
        }
        f.write_str(&self.message)
    }
}

/// What is wrong with an input, without running it.
pub(crate) fn check<P: Program>(input: &Value) -> Vec<InputProblem> {
    let (problems, latent) = match P::compile(input) {
        Ok(program) => (program.latent_problems(), true),
        Err(invalid) => (vec![invalid], false),
    };
    problems.into_iter().map(|problem| problem.into_public(latent)).collect()
}

/// What an input needs that only the package has. One that fails to compile for a mistake lacks nothing.
fn lack_of<P: Program>(compiled: &Result<P, InvalidInput>) -> Option<InputProblem> {
    match compiled {
        Ok(program) => program.latent_lack().map(|lack| lack.into_public(true)),
        Err(invalid) => invalid.is_lack.then(|| invalid.clone().into_public(false)),
    }
}

impl InvalidInput {
    pub(crate) fn new(field: impl Into<String>, problem: impl Display) -> Self {
        Self { field: field.into(), position: None, problem: problem.to_string(), is_lack: false }
    }

    /// Input that is right, and needs something that only the package has.
    pub(crate) fn lack(field: impl Into<String>, problem: impl Display) -> Self {
        Self { is_lack: true, ..Self::new(field, problem) }
    }

    /// What the built-in lacks, unless this is a mistake.
    pub(crate) fn as_lack(&self) -> Option<String> {
        self.is_lack.then(|| self.clone().into_public(false).to_string())
    }

    fn into_public(self, latent: bool) -> InputProblem {
        let Self { field, position, problem, is_lack } = self;
        InputProblem { field, message: problem, position, latent, is_lack }
    }

    pub(crate) fn at(self, position: Position) -> Self {
        Self { position: Some(position), ..self }
    }

    pub(crate) fn missing(field: &str) -> Self {
        Self::new(field, "a value is required")
    }

    /// Puts a parent's path before that of the field.
    pub(crate) fn within(self, parent: impl Display) -> Self {
        Self { field: format!("{parent}.{}", self.field), ..self }
    }
}

/// Decodes an input, naming the field that does not fit.
pub(crate) fn decode<T: DeserializeOwned>(input: &Value) -> Result<T, InvalidInput> {
    serde_path_to_error::deserialize(input)
        .map_err(|error| InvalidInput::new(error.path().to_string().trim_start_matches('.'), error.inner()))
}

/// The `ttl` field of an input.
pub(crate) fn ttl(written: Option<String>) -> Result<Option<Duration>, InvalidInput> {
    let ttl = written.filter(|ttl| !ttl.is_empty()).map(|ttl| plumb_api::parse_duration(&ttl));
    ttl.transpose().map_err(|error| InvalidInput::new("ttl", error))
}

/// The `ttl` field of an input, for a function whose package ignores one that it cannot read.
pub(crate) fn lenient_ttl(written: Option<&str>) -> Option<Duration> {
    plumb_api::parse_duration(written?).ok()
}

type Compiled<P> = Arc<Result<P, InvalidInput>>;

/// The programs of the inputs that are in use, by the address of the input.
///
/// An entry's `Weak` keeps that address from being reused, and tells when the revision is gone.
pub(crate) struct ProgramCache<P> {
    entries: Arc<Mutex<HashMap<usize, Entry<P>>>>,
    env: RunEnv,
}

struct Entry<P> {
    input: Weak<Value>,
    program: Compiled<P>,
    reads_managed_fields: bool,
    lack: Option<InputProblem>,
}

impl<P> Default for ProgramCache<P> {
    fn default() -> Self {
        Self { entries: Arc::default(), env: RunEnv::default() }
    }
}

#[async_trait]
impl<P: Program> Function for ProgramCache<P> {
    async fn run(&self, request: &Request) -> Result<Response, CallError> {
        Ok(catch_unwind(AssertUnwindSafe(|| self.answer(request))).unwrap_or_else(|_| {
            let mut response = Response::to(request);
            response.add_result(Severity::Fatal, format!("the built-in did not finish; {}", run_the_package()));
            response
        }))
    }
}

impl<P: Program> ProgramCache<P> {
    /// A handle that shares the compiled programs, and runs them in another environment.
    pub(crate) fn with_env(&self, env: RunEnv) -> Self {
        Self { entries: Arc::clone(&self.entries), env }
    }

    /// Runs the program of the request's input.
    pub(crate) fn answer(&self, request: &Request) -> Response {
        let program = match &request.input {
            Some(input) => self.get(input.shared()),
            None => Arc::new(P::compile(&Value::Object(Map::new()))),
        };
        let mut response = Response::to(request);
        let outcome = match program.as_ref() {
            Ok(program) => program.run(request, &mut response, &self.env),
            Err(invalid) => Err(invalid.to_string()),
        };
        if let Err(message) = outcome {
            response.desired = request.desired.clone();
            response.add_result(Severity::Fatal, message);
        }
        response
    }

    /// Whether a run with this input may look at the `managedFields` of what it observes.
    pub(crate) fn reads_managed_fields(&self, input: Option<&Arc<Value>>) -> bool {
        P::MAY_READ_ANYTHING || input.is_some_and(|input| self.with_entry(input, |entry| entry.reads_managed_fields))
    }

    /// What this input needs that only the package has.
    pub(crate) fn lack(&self, input: &Arc<Value>) -> Option<InputProblem> {
        if P::MAY_LACK { self.with_entry(input, |entry| entry.lack.clone()) } else { None }
    }

    fn get(&self, input: &Arc<Value>) -> Compiled<P> {
        self.with_entry(input, |entry| Arc::clone(&entry.program))
    }

    fn with_entry<T>(&self, input: &Arc<Value>, read: impl FnOnce(&Entry<P>) -> T) -> T {
        let address = Arc::as_ptr(input).addr();
        if let Some(entry) = self.entries.lock().get(&address) {
            return read(entry);
        }
        // Compiled outside the lock, so that a large input holds up no other composition.
        let program = P::compile(input);
        let entry = Entry {
            input: Arc::downgrade(input),
            lack: lack_of(&program),
            program: Arc::new(program),
            reads_managed_fields: managed_fields::are_reachable_from(input),
        };
        self.release_unused();
        read(self.entries.lock().entry(address).or_insert(entry))
    }

    /// Drops the programs whose inputs have gone.
    pub(crate) fn release_unused(&self) {
        self.entries.lock().retain(|_, entry| entry.input.strong_count() > 0);
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    struct Copy(Value);

    impl Program for Copy {
        fn compile(input: &Value) -> Result<Self, InvalidInput> {
            Ok(Self(input.clone()))
        }

        fn run(&self, _: &Request, _: &mut Response, _: &RunEnv) -> Result<(), String> {
            Err(self.0.to_string())
        }
    }

    #[test]
    fn an_input_is_compiled_once_and_forgotten_after_its_revision() {
        let programs = ProgramCache::<Copy>::default();
        let input = Arc::new(json!(1));
        let first = programs.get(&input);
        assert!(Arc::ptr_eq(&first, &programs.get(&input)));
        drop(input);
        programs.get(&Arc::new(json!(2)));
        assert_eq!((Arc::strong_count(&first), programs.entries.lock().len()), (1, 1));
    }

    #[test]
    fn the_last_program_is_forgotten_too() {
        let programs = ProgramCache::<Copy>::default();
        let program = programs.get(&Arc::new(json!(1)));
        programs.release_unused();
        assert_eq!(Arc::strong_count(&program), 1);
    }

    #[test]
    fn an_input_changed_in_place_is_compiled_again() {
        let programs = ProgramCache::<Copy>::default();
        let mut request = Request { input: Some(json!(1).into()), ..Request::default() };
        assert_eq!(programs.answer(&request).fatal().unwrap().message, "1");
        *request.input.as_mut().unwrap().make_mut() = json!(2);
        assert_eq!(programs.answer(&request).fatal().unwrap().message, "2");
    }
}
