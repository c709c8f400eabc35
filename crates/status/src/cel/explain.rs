//! Turns the interpreter's errors into ones that point into the expression and reveal no value.

use cel::common::ast::{Expr, SourceInfo};
use cel::{Context, ExecutionError, IdedExpr, ParseErrors};

use super::pattern::MATCHES;
use super::{Error, Place, VARIABLE};

const EXCERPT_LENGTH: usize = 30;

impl Place {
    pub(super) fn at(source: &str, line: usize, column: usize) -> Self {
        let text = source.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        // An expression that ends too early is shown by its end.
        let start = Some(column.saturating_sub(1)).filter(|start| *start < text.chars().count());
        let start = start.unwrap_or_else(|| text.chars().count().saturating_sub(EXCERPT_LENGTH));
        Self { line, column, excerpt: text.chars().skip(start).take(EXCERPT_LENGTH).collect() }
    }

    pub(super) fn of(part: &IdedExpr, info: &SourceInfo) -> Self {
        let offset = info.offset_for(part.id).map_or(0, |(start, _)| start as usize);
        let (before, _) = info.source.split_at(info.source.floor_char_boundary(offset));
        let column = before.chars().rev().take_while(|character| *character != '\n').count() + 1;
        Self::at(&info.source, before.matches('\n').count() + 1, column)
    }
}

pub(super) fn syntax(source: &str, errors: &ParseErrors) -> Error {
    if errors.errors.iter().any(|error| error.msg.to_lowercase().contains("recursion")) {
        return Error::TooDeep;
    }
    let ((line, column), message) = errors.errors.first().map_or(((1, 1), ""), |error| (error.pos, &error.msg));
    // What follows is a list of every token that could have come next.
    let problem = message.split(" expecting {").next().unwrap_or_default().chars().take(200).collect();
    Error::Syntax { place: Place::at(source, line.unsigned_abs().max(1), column.unsigned_abs().max(1)), problem }
}

/// The innermost part that fails by itself with the same error. The interpreter keeps no positions.
pub(super) fn failing_part<'a>(node: &'a IdedExpr, context: &Context, error: &ExecutionError) -> &'a IdedExpr {
    let parts: Vec<&IdedExpr> = match &node.expr {
        Expr::Call(call) => call.target.as_deref().into_iter().chain(&call.args).collect(),
        Expr::Select(select) => vec![&select.operand],
        Expr::List(list) => list.elements.iter().collect(),
        Expr::Comprehension(each) => vec![&each.iter_range],
        _ => Vec::new(),
    };
    let failing = parts.into_iter().find(|part| context.resolve(part).err().as_ref() == Some(error));
    failing.map_or(node, |part| failing_part(part, context, error))
}

pub(super) fn problem(error: &ExecutionError, source: &str) -> String {
    match error {
        // A key that is not in the expression came from the object.
        ExecutionError::NoSuchKey(key) if source.contains(key.as_str()) => format!("there is no field {key:?}"),
        ExecutionError::NoSuchKey(_) => "there is no such field".into(),
        ExecutionError::UndeclaredReference(name) => format!("{name:?} is unknown; the only variable is `{VARIABLE}`"),
        ExecutionError::NoSuchOverload(overload) => overload.to_string().replace(MATCHES, "matches"),
        ExecutionError::UnexpectedType { got, want } => format!("found {got}, expected {want}"),
        ExecutionError::FunctionError { function, message } if function == MATCHES => {
            format!("the regular expression cannot be used: {message}")
        }
        ExecutionError::FunctionError { function, .. } => format!("{function} cannot handle its argument"),
        ExecutionError::IndexOutOfBounds(_) => "the index is out of range".into(),
        ExecutionError::DivisionByZero(_) | ExecutionError::RemainderByZero(_) => "division by zero".into(),
        ExecutionError::Overflow(..) => "the result overflows".into(),
        ExecutionError::DuplicateKey(_) => "a key is repeated".into(),
        _ => "the operation does not apply to values of these types".into(),
    }
}
