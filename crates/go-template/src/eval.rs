//! Walks a template.

mod expression;

use std::rc::Rc;

use super::run::{BYTES_PER_STEP, Run, shallow_cost};
use super::tree::{Branch, Node, Pipeline, Variable};
use super::value::Value;
use super::{CallError, CallResult, Error, MAIN, MissingKey, Options, Template, encode};
use crate::go::MAX_TEXT;

/// How deeply blocks, parentheses and included templates may nest at run time, all counted together.
const MAX_DEPTH: usize = 400;

/// The output of a template, and where its parts came from.
#[derive(Default)]
pub struct Rendered {
    /// The output, which need not be UTF-8.
    pub text: Vec<u8>,
    parts: Vec<Part>,
}

/// A loop can make millions, and neither a template nor its output is near 4 GiB.
struct Part {
    start: u32,
    origin: u32,
    /// Whether it is the template's own text, and not the result of an action.
    verbatim: bool,
}

impl Rendered {
    /// The place in the template that wrote this byte.
    pub fn origin(&self, offset: usize) -> usize {
        let before = &self.parts[..self.parts.partition_point(|part| part.start as usize <= offset)];
        before
            .last()
            .map_or(0, |part| part.origin as usize + if part.verbatim { offset - part.start as usize } else { 0 })
    }
}

pub(super) fn render(template: &Template, data: Value, options: Options) -> Result<Rendered, Error> {
    let mut evaluator = Evaluator {
        template,
        missing_key: options.missing_key,
        run: Rc::new(Run::new(options)),
        out: Rendered::default(),
        variables: Vec::new(),
        depth: 0,
    };
    evaluator.invoke(MAIN, data, 0).map_err(|error| *error)?;
    Ok(evaluator.out)
}

/// The error is boxed to keep the frames of the recursion small.
type EvalResult<T> = Result<T, Box<Error>>;

fn at_offset<T>(at: usize, outcome: CallResult<T>) -> EvalResult<T> {
    outcome.map_err(|message| Box::new(Error::new(at, message)))
}

fn refuse<T>(at: usize, message: impl Into<CallError>) -> EvalResult<T> {
    at_offset(at, Err(message.into()))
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
    /// The variables of the template that is running, innermost last.
    variables: Vec<(Variable, Value)>,
    depth: usize,
}

impl Evaluator<'_> {
    fn invoke(&mut self, name: &str, data: Value, at: usize) -> EvalResult<()> {
        let Some(body) = self.template.bodies.get(name) else { return refuse(at, "no template has this name") };
        let outer = std::mem::replace(&mut self.variables, vec![(Variable::ROOT, data.clone())]);
        self.block(body, &data, at)?;
        self.variables = outer;
        Ok(())
    }

    fn descend(&mut self, at: usize) -> EvalResult<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return refuse(at, format!("blocks, parentheses and templates nest more than {MAX_DEPTH} deep"));
        }
        at_offset(at, self.run.spend(1))
    }

    fn block(&mut self, nodes: &[Node], dot: &Value, at: usize) -> EvalResult<Flow> {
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

    fn node(&mut self, node: &Node, dot: &Value) -> EvalResult<Flow> {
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

    fn template(&mut self, name: &str, data: Option<&Pipeline>, dot: &Value, at: usize) -> EvalResult<()> {
        let data = data.map_or(Ok(Value::Missing), |data| self.pipeline(data, dot))?;
        self.invoke(name, data, at)
    }

    fn action(&mut self, pipeline: &Pipeline, dot: &Value) -> EvalResult<()> {
        match self.pipeline(pipeline, dot)? {
            _ if !pipeline.variables.is_empty() => Ok(()),
            Value::Missing => self.write(b"<no value>", pipeline.at, false),
            value => self.write(&at_offset(pipeline.at, encode::printed(&value))?, pipeline.at, false),
        }
    }

    fn write(&mut self, text: &[u8], origin: usize, verbatim: bool) -> EvalResult<()> {
        let start = self.out.text.len();
        if start + text.len() > MAX_TEXT {
            return refuse(origin, format!("the output is longer than {} MiB", MAX_TEXT >> 20));
        }
        self.out.parts.push(Part { start: start as u32, origin: origin as u32, verbatim });
        self.out.text.extend_from_slice(text);
        at_offset(origin, self.run.spend(1 + text.len() / BYTES_PER_STEP))
    }

    fn choice(&mut self, sets_dot: bool, branches: &[Branch], otherwise: &[Node], dot: &Value) -> EvalResult<Flow> {
        let scope = self.variables.len();
        let mut chosen = otherwise;
        let mut inner = None;
        let mut at = 0;
        for Branch { pipeline, body } in branches {
            let value = self.pipeline(pipeline, dot)?;
            at = pipeline.at;
            if value.is_true() {
                chosen = body;
                inner = sets_dot.then_some(value);
                break;
            }
        }
        let flow = self.block(chosen, inner.as_ref().unwrap_or(dot), at);
        self.variables.truncate(scope);
        flow
    }

    fn range(&mut self, Branch { pipeline, body }: &Branch, otherwise: &[Node], dot: &Value) -> EvalResult<Flow> {
        let outer = self.variables.len();
        let collection = self.pipeline(pipeline, dot)?;
        let entries = at_offset(pipeline.at, self.entries(&collection, pipeline.variables.len()))?;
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

    fn bind(&mut self, pipeline: &Pipeline, key: Value, element: &Value) -> EvalResult<()> {
        let unused = 2 - pipeline.variables.len().min(2);
        for (variable, value) in pipeline.variables.iter().zip([key, element.clone()].into_iter().skip(unused)) {
            *self.variable(*variable, pipeline.at)? = value;
        }
        Ok(())
    }

    fn entries(&self, collection: &Value, variables: usize) -> CallResult<Box<dyn Iterator<Item = (Value, Value)>>> {
        self.run.spend(shallow_cost(collection))?;
        Ok(match *collection {
            Value::Missing | Value::Nil => Box::new(std::iter::empty()),
            Value::List(ref list) => Box::new((0isize..).map(Value::from).zip(list.items.borrow().clone())),
            Value::Map(ref map) => Box::new(map.entries.borrow().clone().into_iter().map(|(k, v)| (k.into(), v))),
            Value::Int(..) if variables > 1 => return Err("a range over a number has only one variable".into()),
            Value::Int(count, r#type) => Box::new((0..count).map(move |n| (Value::Missing, Value::Int(n, r#type)))),
            _ => return Err(format!("cannot range over {}", collection.describe_type()).into()),
        })
    }
}
