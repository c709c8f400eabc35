//! Walks a template.

use std::rc::Rc;

use super::call::{Argument, Function};
use super::run::{BYTES_PER_STEP, Run, own_weight};
use super::tree::{Branch, Callee, Node, Operand, Pipeline, Term, Variable};
use super::value::Value;
use super::{Error, MAIN, MissingKey, Outcome, Template, encode, library, scan, unsupported};
use crate::go::MAX_TEXT;

/// How deeply blocks, parentheses and included templates may nest at run time, all counted together.
const MAX_DEPTH: usize = 400;

/// How many variables can be searched for the price of a step.
const VARIABLES_PER_STEP: usize = 64;

/// The output of a template, and where its parts came from.
#[derive(Default)]
pub(crate) struct Rendered {
    pub(crate) text: Vec<u8>,
    parts: Vec<Part>,
}

struct Part {
    start: usize,
    origin: usize,
    /// Whether it is the template's own text, and not the result of an action.
    verbatim: bool,
}

impl Rendered {
    /// The place in the template that wrote this byte.
    pub(crate) fn origin(&self, offset: usize) -> usize {
        let before = &self.parts[..self.parts.partition_point(|part| part.start <= offset)];
        before.last().map_or(0, |part| part.origin + if part.verbatim { offset - part.start } else { 0 })
    }
}

pub(super) fn render(template: &Template, data: Value, missing_key: MissingKey) -> Result<Rendered, Error> {
    let (run, out) = Default::default();
    let mut evaluator = Evaluator { template, missing_key, run, out, variables: Vec::new(), depth: 0 };
    evaluator.invoke(MAIN, data, 0).map_err(|error| *error)?;
    Ok(evaluator.out)
}

/// The error is boxed to keep the frames of the recursion small.
type Evaluated<T> = Result<T, Box<Error>>;

fn placed<T>(at: usize, outcome: Outcome<T>) -> Evaluated<T> {
    outcome.map_err(|message| Box::new(Error::new(at, message)))
}

fn refuse<T>(at: usize, message: impl Into<String>) -> Evaluated<T> {
    placed(at, Err(message.into()))
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Flow {
    Next,
    Break,
    Continue,
}

struct Evaluator<'a> {
    template: &'a Template,
    missing_key: MissingKey,
    run: Rc<Run>,
    out: Rendered,
    /// Those of the template that is running, innermost last.
    variables: Vec<(Variable, Value)>,
    depth: usize,
}

/// Statements.
impl Evaluator<'_> {
    fn invoke(&mut self, name: &str, data: Value, at: usize) -> Evaluated<()> {
        let Some(body) = self.template.bodies.get(name) else { return refuse(at, "no template has this name") };
        let outer = std::mem::replace(&mut self.variables, vec![(Variable::ROOT, data.clone())]);
        self.block(body, &data, at)?;
        self.variables = outer;
        Ok(())
    }

    fn descend(&mut self, at: usize) -> Evaluated<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return refuse(at, format!("blocks, parentheses and templates nest more than {MAX_DEPTH} deep"));
        }
        placed(at, self.run.spend(1))
    }

    fn block(&mut self, nodes: &[Node], dot: &Value, at: usize) -> Evaluated<Flow> {
        self.descend(at)?;
        let mut flow = Flow::Next;
        for node in nodes {
            flow = self.node(node, dot)?;
            if flow != Flow::Next {
                break;
            }
        }
        self.depth -= 1;
        Ok(flow)
    }

    fn node(&mut self, node: &Node, dot: &Value) -> Evaluated<Flow> {
        let done = match node {
            Node::Text(text) => self.write(self.template.source[text.clone()].as_bytes(), text.start, true),
            Node::Action(pipeline) => self.action(pipeline, dot),
            Node::Template { at, name, data } => self.template(name, data.as_ref(), dot, *at),
            Node::Choice { sets_dot, branches, otherwise } => return self.choice(*sets_dot, branches, otherwise, dot),
            Node::Range { each, otherwise } => return self.range(each, otherwise, dot),
            Node::Break => return Ok(Flow::Break),
            Node::Continue => return Ok(Flow::Continue),
        };
        done.map(|()| Flow::Next)
    }

    fn template(&mut self, name: &str, data: Option<&Pipeline>, dot: &Value, at: usize) -> Evaluated<()> {
        let data = data.map_or(Ok(Value::Missing), |data| self.pipeline(data, dot))?;
        self.invoke(name, data, at)
    }

    fn action(&mut self, pipeline: &Pipeline, dot: &Value) -> Evaluated<()> {
        match self.pipeline(pipeline, dot)? {
            _ if !pipeline.variables.is_empty() => Ok(()),
            Value::Missing => self.write(b"<no value>", pipeline.at, false),
            value => self.write(&placed(pipeline.at, encode::printed(&value))?, pipeline.at, false),
        }
    }

    fn write(&mut self, text: &[u8], origin: usize, verbatim: bool) -> Evaluated<()> {
        let start = self.out.text.len();
        if start + text.len() > MAX_TEXT {
            return refuse(origin, format!("the output is longer than {} MiB", MAX_TEXT >> 20));
        }
        self.out.parts.push(Part { start, origin, verbatim });
        self.out.text.extend_from_slice(text);
        placed(origin, self.run.spend(1 + text.len() / BYTES_PER_STEP))
    }

    fn choice(&mut self, sets_dot: bool, branches: &[Branch], otherwise: &[Node], dot: &Value) -> Evaluated<Flow> {
        let scope = self.variables.len();
        let (mut chosen, mut inner, mut at) = (otherwise, None, 0);
        for Branch { pipeline, body } in branches {
            let value = self.pipeline(pipeline, dot)?;
            at = pipeline.at;
            if value.is_true() {
                (chosen, inner) = (body, sets_dot.then_some(value));
                break;
            }
        }
        let flow = self.block(chosen, inner.as_ref().unwrap_or(dot), at);
        self.variables.truncate(scope);
        flow
    }

    fn range(&mut self, Branch { pipeline, body }: &Branch, otherwise: &[Node], dot: &Value) -> Evaluated<Flow> {
        let outer = self.variables.len();
        let subject = self.pipeline(pipeline, dot)?;
        let entries = placed(pipeline.at, self.entries(&subject, pipeline.variables.len()))?;
        let (scope, mut ran) = (self.variables.len(), false);
        for (key, element) in entries {
            ran = true;
            self.bind(pipeline, key, &element)?;
            let flow = self.block(body, &element, pipeline.at)?;
            self.variables.truncate(scope);
            if flow == Flow::Break {
                break;
            }
        }
        // In Go, a `break` in the `else` ends only this range, and a `continue` reaches the one around it.
        let continues = !ran && self.block(otherwise, dot, pipeline.at)? == Flow::Continue;
        self.variables.truncate(outer);
        Ok(if continues { Flow::Continue } else { Flow::Next })
    }

    fn bind(&mut self, pipeline: &Pipeline, key: Value, element: &Value) -> Evaluated<()> {
        let unused = 2 - pipeline.variables.len().min(2);
        for (variable, value) in pipeline.variables.iter().zip([key, element.clone()].into_iter().skip(unused)) {
            *self.variable(*variable, pipeline.at)? = value;
        }
        Ok(())
    }

    fn entries(&self, subject: &Value, variables: usize) -> Outcome<Box<dyn Iterator<Item = (Value, Value)>>> {
        self.run.spend(own_weight(subject))?;
        Ok(match *subject {
            Value::Missing | Value::Nil => Box::new(std::iter::empty()),
            Value::List(ref list) => Box::new((0isize..).map(Value::from).zip(list.items.borrow().clone())),
            Value::Map(ref map) => Box::new(map.entries.borrow().clone().into_iter().map(|(k, v)| (k.into(), v))),
            Value::Int(..) if variables > 1 => return Err("a range over a number has only one variable".into()),
            Value::Int(count, r#type) => Box::new((0..count).map(move |n| (Value::Missing, Value::Int(n, r#type)))),
            _ => return Err(format!("cannot range over {}", subject.described())),
        })
    }
}

/// What a function or a method is given: the operands after its name, and then the value from before the `|`.
#[derive(Default)]
struct Given<'a> {
    operands: &'a [Operand],
    piped: Option<Value>,
}

impl Given<'_> {
    fn is_empty(&self) -> bool {
        self.operands.is_empty() && self.piped.is_none()
    }
}

/// Expressions.
impl Evaluator<'_> {
    fn pipeline(&mut self, pipeline: &Pipeline, dot: &Value) -> Evaluated<Value> {
        self.descend(pipeline.at)?;
        let mut piped = None;
        for command in &pipeline.commands {
            if matches!(command.head.term, Term::Nil) {
                return refuse(command.head.at, "`nil` can only be an argument");
            }
            let value = self.operand(&command.head, dot, Given { operands: &command.arguments, piped })?;
            piped = Some(if value.is_absent() { Value::Missing } else { value });
        }
        self.depth -= 1;
        self.store(pipeline, piped.unwrap_or(Value::Missing))
    }

    fn store(&mut self, pipeline: &Pipeline, value: Value) -> Evaluated<Value> {
        for variable in &pipeline.variables {
            if pipeline.assigns {
                *self.variable(*variable, pipeline.at)? = value.clone();
            } else {
                self.variables.push((*variable, value.clone()));
            }
        }
        Ok(value)
    }

    fn variable(&mut self, wanted: Variable, at: usize) -> Evaluated<&mut Value> {
        placed(at, self.run.spend(self.variables.len() / VARIABLES_PER_STEP))?;
        match self.variables.iter_mut().rfind(|(variable, _)| *variable == wanted) {
            Some((_, value)) => Ok(value),
            None => refuse(at, format!("${} is not defined here", scan::first_word(&self.template.source[at + 1..]))),
        }
    }

    fn operand(&mut self, operand: &Operand, dot: &Value, given: Given<'_>) -> Evaluated<Value> {
        placed(operand.at, self.run.spend(1 + operand.fields.len()))?;
        match (&operand.term, operand.fields.is_empty()) {
            (Term::Function(callee), true) => self.call(*callee, dot, given, operand.at),
            (_, true) if given.is_empty() => self.term(operand, dot),
            (_, true) => refuse(operand.at, "this is not a function, and so takes no arguments"),
            (_, false) => self.chain(operand, dot, given),
        }
    }

    fn term(&mut self, Operand { at, term, .. }: &Operand, dot: &Value) -> Evaluated<Value> {
        match term {
            Term::Dot => Ok(dot.clone()),
            Term::Variable(variable) => self.variable(*variable, *at).cloned(),
            Term::Function(callee) => self.call(*callee, dot, Given::default(), *at),
            Term::Pipeline(pipeline) => self.pipeline(pipeline, dot),
            Term::Nil => Ok(Value::Missing),
            Term::Bool(flag) => Ok(Value::Bool(*flag)),
            Term::Int(number) => Ok(Value::from(*number as isize)),
            Term::Float(number) => Ok(Value::Float(*number)),
            Term::Text(text) => Ok(Value::Text(text.clone())),
        }
    }

    /// Follows the fields. The last one gets the arguments.
    fn chain(&mut self, operand: &Operand, dot: &Value, mut given: Given<'_>) -> Evaluated<Value> {
        let mut value = self.term(operand, dot)?;
        for (position, name) in operand.fields.iter().enumerate() {
            let given =
                if position + 1 == operand.fields.len() { std::mem::take(&mut given) } else { Given::default() };
            value = match library::method(&value, name) {
                Some(method) => self.apply(method, Some(value), dot, given, operand.at)?,
                None => placed(operand.at, self.field(&value, name, !given.is_empty()))?,
            };
        }
        Ok(value)
    }

    fn field(&self, of: &Value, name: &str, has_arguments: bool) -> Outcome<Value> {
        let absent = |zero| match self.missing_key {
            MissingKey::NoValue => Ok(Value::Missing),
            MissingKey::Zero => Ok(zero),
            MissingKey::Error => Err(format!("there is no key {name:?}")),
        };
        match of {
            Value::Missing => absent(Value::Missing),
            Value::Map(_) | Value::Object(_) if has_arguments => Err(format!(".{name} takes no arguments")),
            Value::Map(map) => map.get(name).map_or_else(|| absent(map.zero()), Ok),
            Value::Object(object) => {
                object.field(name).ok_or_else(|| unsupported(format!(".{name} of {}", of.described())))
            }
            _ => Err(format!("cannot read .{name} of {}", of.described())),
        }
    }

    fn call(&mut self, callee: Callee, dot: &Value, given: Given<'_>, at: usize) -> Evaluated<Value> {
        match callee {
            Callee::And | Callee::Or if given.is_empty() => refuse(at, "expected at least 1 argument"),
            Callee::And => self.first_that_is(false, dot, given),
            Callee::Or => self.first_that_is(true, dot, given),
            Callee::Include => self.include(dot, given, at),
            Callee::Library(function) => self.apply(function, None, dot, given, at),
        }
    }

    /// `and` and `or`, which evaluate no further than they must.
    fn first_that_is(&mut self, truth: bool, dot: &Value, given: Given<'_>) -> Evaluated<Value> {
        let mut last = Value::Missing;
        for operand in given.operands {
            last = self.operand(operand, dot, Given::default())?;
            if last.is_true() == truth {
                return Ok(last);
            }
        }
        Ok(given.piped.unwrap_or(last))
    }

    fn include(&mut self, dot: &Value, given: Given<'_>, at: usize) -> Evaluated<Value> {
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
        given: Given<'_>,
        at: usize,
    ) -> Evaluated<Value> {
        let arguments = self.arguments(on, dot, given)?;
        placed(at, function.call(&self.run, &arguments).map_err(|why| format!("{}: {why}", function.name)))
    }

    fn arguments(&mut self, receiver: Option<Value>, dot: &Value, given: Given<'_>) -> Evaluated<Vec<Argument>> {
        let computed = |value| Argument { value, literal: false };
        let mut arguments = Vec::with_capacity(given.operands.len() + 1);
        arguments.extend(receiver.map(computed));
        for operand in given.operands {
            let literal = matches!(operand.term, Term::Int(_) | Term::Float(_));
            arguments.push(Argument { value: self.operand(operand, dot, Given::default())?, literal });
        }
        arguments.extend(given.piped.map(computed));
        Ok(arguments)
    }
}
