//! Lets ordinary closures be template functions, with Go's rules for what each parameter accepts.

use std::collections::HashMap;
use std::rc::Rc;

use super::run::{BYTES_PER_STEP, Run};
use super::value::{Element, IntType, List, Map, Text, Value};
use super::{CallError, CallResult, unsupported};
use crate::go;

/// How many items of a list can be copied in one step.
const COPIES_PER_STEP: usize = 4;

pub(super) struct Argument {
    pub(super) value: Value,
    /// A number that is written in the call takes the type of its parameter. No other value is converted.
    pub(super) literal: bool,
}

/// The arguments that a function has not taken yet.
pub struct Call<'a> {
    run: &'a Rc<Run>,
    arguments: &'a [Argument],
    taken: usize,
}

type Body = Box<dyn Fn(&mut Call<'_>) -> CallResult<Value> + Send + Sync>;

pub(super) struct Function {
    pub(super) name: &'static str,
    required: usize,
    variadic: bool,
    /// For a function that is refused, the reason.
    body: CallResult<Body>,
}

impl Function {
    /// Whether a call with this many arguments can succeed.
    pub(super) fn check(&self, given: usize) -> CallResult<&Body> {
        let body = self.body.as_ref().map_err(CallError::clone)?;
        if given < self.required || (given > self.required && !self.variadic) {
            let least = if self.variadic { "at least " } else { "" };
            let plural = if self.required == 1 { "" } else { "s" };
            return Err(format!("expected {least}{} argument{plural}, and got {given}", self.required).into());
        }
        Ok(body)
    }

    pub(super) fn call(&self, run: &Rc<Run>, arguments: &[Argument]) -> CallResult<Value> {
        let result = self.check(arguments.len())?(&mut Call { run, arguments, taken: 0 })?;
        if let Value::Text(text) = &result {
            go::check_length(text.len())?;
        }
        run.charge_for_new(&result)?;
        Ok(result)
    }
}

/// The functions that templates can call, by name.
#[derive(Default)]
pub struct Library(pub(super) HashMap<&'static str, Function>);

impl Library {
    /// Adds a function under each of some names, which spaces separate.
    ///
    /// It may take a `Value`, `bool`, `isize`, `f64`, `String`, `Text`, `Rc<List>` or `Rc<Map>` for each argument, and
    /// an `Rc<Run>` besides. It returns something that converts to a `Value`, or a `Result` of that.
    pub fn add<P, F: Callable<P>>(&mut self, names: &'static str, function: F) {
        for name in names.split(' ') {
            let body = Ok(function.into_body());
            self.0.insert(name, Function { name, required: F::REQUIRED, variadic: F::VARIADIC, body });
        }
    }

    /// Adds functions that parse, and fail when they are called.
    pub(super) fn refuse(&mut self, names: &'static str, why: &CallError) {
        for name in names.split(' ') {
            self.0.insert(name, Function { name, required: 0, variadic: true, body: Err(why.clone()) });
        }
    }
}

/// A type that one argument can be passed as.
pub(super) trait FromArgument: Sized {
    const EXPECTED: &'static str;

    fn from_argument(argument: &Argument) -> Option<Self>;
}

/// A type in the signature of a function.
pub(super) trait Parameter: Sized {
    const REQUIRED: usize = 0;
    const VARIADIC: bool = false;

    fn take(call: &mut Call<'_>) -> CallResult<Self>;
}

impl<T: FromArgument> Parameter for T {
    const REQUIRED: usize = 1;

    fn take(call: &mut Call<'_>) -> CallResult<Self> {
        let argument = call.arguments.get(call.taken).ok_or("an argument is missing")?;
        call.taken += 1;
        if let Value::Text(text) = &argument.value {
            call.run.spend(text.len() / BYTES_PER_STEP)?;
        }
        T::from_argument(argument).ok_or_else(|| match &argument.value {
            Value::Text(_) if T::EXPECTED == String::EXPECTED => unsupported("text that is not UTF-8 here"),
            other => {
                format!("argument {} must be {}, and is {}", call.taken, T::EXPECTED, other.describe_type()).into()
            }
        })
    }
}

/// All further arguments.
pub(super) struct Rest<T>(pub(super) Vec<T>);

impl<T: FromArgument> Parameter for Rest<T> {
    const VARIADIC: bool = true;

    fn take(call: &mut Call<'_>) -> CallResult<Self> {
        (call.taken..call.arguments.len()).map(|_| T::take(call)).collect::<CallResult<_>>().map(Self)
    }
}

/// A copy of a list's items.
impl Parameter for Vec<Value> {
    const REQUIRED: usize = 1;

    fn take(call: &mut Call<'_>) -> CallResult<Self> {
        let items = Rc::<List>::take(call)?.items.borrow().clone();
        call.run.spend(items.len() / COPIES_PER_STEP).map(|()| items)
    }
}

/// A string that the function takes apart character by character, and so is charged a step for each byte of.
pub(super) struct Metered(pub(super) String);

impl Parameter for Metered {
    const REQUIRED: usize = 1;

    fn take(call: &mut Call<'_>) -> CallResult<Self> {
        let text = String::take(call)?;
        call.run.spend(text.len()).map(|()| Self(text))
    }
}

/// Gives a function the run, and takes no argument from the template.
impl Parameter for Rc<Run> {
    fn take(call: &mut Call<'_>) -> CallResult<Self> {
        Ok(Self::clone(call.run))
    }
}

/// Declares which values a type accepts. `$literal` names whether the argument is one.
macro_rules! accepts {
    ($($type:ty, $expected:literal, |$literal:pat_param| { $($pattern:pat $(if $guard:expr)? => $result:expr,)+ })*) => {$(
        impl $crate::call::FromArgument for $type {
            const EXPECTED: &'static str = $expected;

            fn from_argument(argument: &$crate::call::Argument) -> Option<Self> {
                let $literal = argument.literal;
                match &argument.value {
                    $($pattern $(if $guard)? => $result,)+
                    _ => None,
                }
            }
        }
    )*};
}
pub(super) use accepts;

accepts! {
    bool, "a bool", |_| {
        Value::Bool(flag) => Some(*flag),
    }
    isize, "an int", |literal| {
        Value::Int(number, IntType::Int) => (*number).try_into().ok(),
        Value::Float(number) if literal && *number as isize as f64 == *number => Some(*number as isize),
    }
    f64, "a float64", |literal| {
        Value::Float(number) => Some(*number),
        Value::Int(number, _) if literal => Some(*number as f64),
    }
    Text, "a string", |_| {
        Value::Text(text) => Some(Text::clone(text)),
    }
    String, "a string", |_| {
        Value::Text(text) => str::from_utf8(text).ok().map(str::to_owned),
    }
    Rc<List>, "a list", |_| {
        Value::List(list) => Some(Rc::clone(list)),
    }
    Rc<Map>, "a dict", |_| {
        Value::Map(map) if map.element == Element::Any => Some(Rc::clone(map)),
        Value::Missing => Some(Map::nil(Element::Any)),
    }
}

impl FromArgument for Value {
    const EXPECTED: &'static str = "a value";

    fn from_argument(argument: &Argument) -> Option<Self> {
        Some(if argument.value.is_absent() { Self::Nil } else { argument.value.clone() })
    }
}

/// What a function may return.
pub(super) trait Returned {
    fn into_result(self) -> CallResult<Value>;
}

impl<T: Into<Value>> Returned for T {
    fn into_result(self) -> CallResult<Value> {
        Ok(self.into())
    }
}

impl<T: Into<Value>, E: Into<CallError>> Returned for Result<T, E> {
    fn into_result(self) -> CallResult<Value> {
        self.map(Into::into).map_err(Into::into)
    }
}

/// A closure whose parameters are the tuple `P`.
pub trait Callable<P>: Copy {
    const REQUIRED: usize;
    const VARIADIC: bool;

    fn into_body(self) -> Body;
}

macro_rules! callable {
    ($(($($parameter:ident)*))*) => {$(
        impl<F, R: Returned, $($parameter: Parameter),*> Callable<($($parameter,)*)> for F
        where
            F: Fn($($parameter),*) -> R + Copy + Send + Sync + 'static,
        {
            const REQUIRED: usize = 0 $(+ $parameter::REQUIRED)*;
            const VARIADIC: bool = false $(|| $parameter::VARIADIC)*;

            fn into_body(self) -> Body {
                Box::new(move |_call| self($($parameter::take(_call)?),*).into_result())
            }
        }
    )*};
}

callable! { () (A) (A B) (A B C) (A B C D) (A B C D E) (A B C D E G) (A B C D E G H) }
