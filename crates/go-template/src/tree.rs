//! A template as the evaluator walks it: functions are looked up, and literals are decoded.

use std::ops::Range;

use super::call::Function;
use super::value::Text;

pub(super) enum Node {
    /// A part of the source.
    Text(Range<usize>),
    Action(Pipeline),
    /// An `if` or a `with`, and each `else if` or `else with` after it.
    Choice {
        sets_dot: bool,
        branches: Vec<Branch>,
        otherwise: Vec<Node>,
    },
    Range {
        each: Branch,
        otherwise: Vec<Node>,
    },
    Template {
        at: usize,
        name: String,
        data: Option<Pipeline>,
    },
    Break,
    Continue,
}

pub(super) struct Branch {
    pub(super) pipeline: Pipeline,
    pub(super) body: Vec<Node>,
}

pub(super) struct Pipeline {
    pub(super) at: usize,
    pub(super) variables: Vec<Variable>,
    /// `=`, in place of `:=`.
    pub(super) assigns: bool,
    pub(super) commands: Vec<Command>,
}

pub(super) struct Command {
    pub(super) head: Operand,
    pub(super) arguments: Vec<Operand>,
}

/// A term, and the fields that are read from it.
pub(super) struct Operand {
    pub(super) at: usize,
    pub(super) term: Term,
    pub(super) fields: Vec<String>,
}

pub(super) enum Term {
    Dot,
    Variable(Variable),
    Function(Callee),
    Pipeline(Pipeline),
    Nil,
    Bool(bool),
    Int(i64),
    Float(f64),
    Text(Text),
}

#[derive(Clone, Copy)]
pub(super) enum Callee {
    And,
    Or,
    Include,
    Library(&'static Function),
}

/// Variables of one name have one number.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Variable(pub(super) usize);

impl Variable {
    /// `$`
    pub(super) const ROOT: Self = Self(0);
}
