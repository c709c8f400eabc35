//! Pipelines, and the operands and calls in them.

use super::{EvalResult, Evaluator, at_offset, refuse};
use crate::call::{Argument, Function};
use crate::tree::{Callee, Operand, Pipeline, Term, Variable};
use crate::value::Value;
use crate::{CallResult, MissingKey, library, scan, unsupported};

/// How many variables can be searched for the price of a step.
const VARIABLES_PER_STEP: usize = 64;

/// What a function or a method is given: the operands after its name, and then the value from before the `|`.
#[derive(Default)]
struct CallArguments<'a> {
    operands: &'a [Operand],
    piped: Option<Value>,
}

impl CallArguments<'_> {
    fn is_empty(&self) -> bool {
        self.operands.is_empty() && self.piped.is_none()
    }
}

impl Evaluator<'_> {
    pub(super) fn pipeline(&mut self, pipeline: &Pipeline, dot: &Value) -> EvalResult<Value> {
        self.descend(pipeline.at)?;
        let mut piped = None;
        for command in &pipeline.commands {
            if matches!(command.head.term, Term::Nil) {
                return refuse(command.head.at, "`nil` can only be an argument");
            }
            let value = self.operand(&command.head, dot, CallArguments { operands: &command.arguments, piped })?;
            piped = Some(if value.is_absent() { Value::Missing } else { value });
        }
        self.depth -= 1;
        self.store(pipeline, piped.unwrap_or(Value::Missing))
    }

    fn store(&mut self, pipeline: &Pipeline, value: Value) -> EvalResult<Value> {
        for variable in &pipeline.variables {
            if pipeline.assigns {
                *self.variable(*variable, pipeline.at)? = value.clone();
            } else {
                self.variables.push((*variable, value.clone()));
            }
        }
        Ok(value)
    }

    pub(super) fn variable(&mut self, wanted: Variable, at: usize) -> EvalResult<&mut Value> {
        at_offset(at, self.run.spend(self.variables.len() / VARIABLES_PER_STEP))?;
        match self.variables.iter_mut().rfind(|(variable, _)| *variable == wanted) {
            Some((_, value)) => Ok(value),
            None => refuse(at, format!("${} is not defined here", scan::first_word(&self.template.source[at + 1..]))),
        }
    }

    fn operand(&mut self, operand: &Operand, dot: &Value, given: CallArguments<'_>) -> EvalResult<Value> {
        at_offset(operand.at, self.run.spend(1 + operand.fields.len()))?;
        match (&operand.term, operand.fields.is_empty()) {
            (Term::Function(callee), true) => self.call(*callee, dot, given, operand.at),
            (_, true) if given.is_empty() => self.term(operand, dot),
            (_, true) => refuse(operand.at, "this is not a function, and so takes no arguments"),
            (_, false) => self.chain(operand, dot, given),
        }
    }

    fn term(&mut self, Operand { at, term, .. }: &Operand, dot: &Value) -> EvalResult<Value> {
        match term {
            Term::Dot => Ok(dot.clone()),
            Term::Variable(variable) => self.variable(*variable, *at).cloned(),
            Term::Function(callee) => self.call(*callee, dot, CallArguments::default(), *at),
            Term::Pipeline(pipeline) => self.pipeline(pipeline, dot),
            Term::Nil => Ok(Value::Missing),
            Term::Bool(flag) => Ok(Value::Bool(*flag)),
            Term::Int(number) => Ok(Value::from(*number as isize)),
            Term::Float(number) => Ok(Value::Float(*number)),
            Term::Text(text) => Ok(Value::Text(text.clone())),
        }
    }

    /// Follows the fields. The last one gets the arguments.
    fn chain(&mut self, operand: &Operand, dot: &Value, mut given: CallArguments<'_>) -> EvalResult<Value> {
        let mut value = self.term(operand, dot)?;
        for (position, name) in operand.fields.iter().enumerate() {
            let given = if position + 1 == operand.fields.len() {
                std::mem::take(&mut given)
            } else {
                CallArguments::default()
            };
            value = match library::method(&value, name) {
                Some(method) => self.apply(method, Some(value), dot, given, operand.at)?,
                None => at_offset(operand.at, self.field(&value, name, !given.is_empty()))?,
            };
        }
        Ok(value)
    }

    fn field(&self, of: &Value, name: &str, has_arguments: bool) -> CallResult<Value> {
        let absent = |zero| match self.missing_key {
            MissingKey::NoValue => Ok(Value::Missing),
            MissingKey::Zero => Ok(zero),
            MissingKey::Error => Err(format!("there is no key {name:?}").into()),
        };
        match of {
            Value::Missing => absent(Value::Missing),
            Value::Map(_) | Value::Object(_) if has_arguments => Err(format!(".{name} takes no arguments").into()),
            Value::Map(map) => map.get(name).map_or_else(|| absent(map.zero()), Ok),
            Value::Object(object) => {
                object.field(name).ok_or_else(|| unsupported(format!(".{name} of {}", of.describe_type())))
            }
            _ => Err(format!("cannot read .{name} of {}", of.describe_type()).into()),
        }
    }

    fn call(&mut self, callee: Callee, dot: &Value, given: CallArguments<'_>, at: usize) -> EvalResult<Value> {
        match callee {
            Callee::And | Callee::Or if given.is_empty() => refuse(at, "expected at least 1 argument"),
            Callee::And => self.short_circuit(false, dot, given),
            Callee::Or => self.short_circuit(true, dot, given),
            Callee::Include => self.include(dot, given, at),
            Callee::Library(function) => self.apply(function, None, dot, given, at),
        }
    }

    /// `and` and `or`, which evaluate no further than they must.
    fn short_circuit(&mut self, truth: bool, dot: &Value, given: CallArguments<'_>) -> EvalResult<Value> {
        let mut last = Value::Missing;
        for operand in given.operands {
            last = self.operand(operand, dot, CallArguments::default())?;
            if last.is_true() == truth {
                return Ok(last);
            }
        }
        Ok(given.piped.unwrap_or(last))
    }

    fn include(&mut self, dot: &Value, given: CallArguments<'_>, at: usize) -> EvalResult<Value> {
        let arguments = self.arguments(None, dot, given)?;
        let [Argument { value: Value::Text(name), .. }, Argument { value: data, .. }] = arguments.as_slice() else {
            return refuse(at, "include: expected the name of a template, and its data");
        };
        let outer = std::mem::take(&mut self.out);
        self.invoke(&String::from_utf8_lossy(name), if data.is_absent() { Value::Missing } else { data.clone() }, at)?;
        Ok(std::mem::replace(&mut self.out, outer).text.into())
    }

    fn apply(
        &mut self,
        function: &Function,
        on: Option<Value>,
        dot: &Value,
        given: CallArguments<'_>,
        at: usize,
    ) -> EvalResult<Value> {
        let arguments = self.arguments(on, dot, given)?;
        at_offset(at, function.call(&self.run, &arguments).map_err(|why| why.in_function(function.name)))
    }

    fn arguments(
        &mut self,
        receiver: Option<Value>,
        dot: &Value,
        given: CallArguments<'_>,
    ) -> EvalResult<Vec<Argument>> {
        let computed = |value| Argument { value, literal: false };
        let mut arguments = Vec::with_capacity(given.operands.len() + 1);
        if let Some(receiver) = receiver {
            arguments.push(computed(receiver));
        }
        for operand in given.operands {
            let literal = matches!(operand.term, Term::Int(_) | Term::Float(_));
            arguments.push(Argument { value: self.operand(operand, dot, CallArguments::default())?, literal });
        }
        if let Some(piped) = given.piped {
            arguments.push(computed(piped));
        }
        Ok(arguments)
    }
}
