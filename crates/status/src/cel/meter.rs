//! A cost limit for an interpreter that has none.
//!
//! Compiling wraps each operand in a call that charges for the value's size, and the range of each loop in one that
//! also charges for all its turns in advance. Once the budget is spent these calls fail, so no further loop starts.

use std::cell::Cell;

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::common::types::{CelBytes, CelInt, CelList, CelMap, CelOptional, CelString, DYN_TYPE, INT_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{Env, ExecutionError, IdedExpr};

use super::{Error, MAX_COST, MAX_DEPTH};

/// No expression can name it.
const CHARGE: &str = "@charge";
const NAMESPACES: [&str; 2] = ["optional", "strings"];
const BYTES_PER_UNIT: usize = 16;
/// `matches` compiles its pattern on every call.
const REGEX_COST: u64 = 1000;

thread_local! {
    /// The interpreter calls plain functions, which can carry no state of their own.
    static SPENT: Cell<u64> = const { Cell::new(0) };
}

pub(super) fn declare(mut env: Env) -> Env {
    // Only a second declaration of the name could fail, and then no metered expression would evaluate.
    let _ = env.add_overload(CHARGE, CHARGE, vec![DYN_TYPE, INT_TYPE], charge);
    env
}

/// Runs an evaluation on a fresh budget. The total decides, because `||` and `&&` can swallow an error.
pub(super) fn limited<T>(evaluate: impl FnOnce() -> T) -> Result<T, Error> {
    SPENT.set(0);
    let outcome = evaluate();
    if SPENT.get() > MAX_COST { Err(Error::TooCostly) } else { Ok(outcome) }
}

/// Takes a value and the cost of one turn of a loop over it, and returns the value.
fn charge<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let refusal = || ExecutionError::InternalError(String::new());
    let [value, turn] = <[_; 2]>::try_from(arguments).ok().filter(|_| SPENT.get() <= MAX_COST).ok_or_else(refusal)?;
    let turn = turn.downcast_ref::<CelInt>().map_or(0, |turn| turn.inner().unsigned_abs());
    let turns = value.as_sizer().filter(|_| turn > 0).map_or(0, |sized| sized.size().inner().unsigned_abs());
    SPENT.set(SPENT.get().saturating_add(weight(value.as_ref())).saturating_add(turn.saturating_mul(turns)));
    if SPENT.get() > MAX_COST { Err(refusal()) } else { Ok(value) }
}

fn weight(value: &dyn Val) -> u64 {
    1 + if let Some(text) = value.downcast_ref::<CelString>() {
        (text.inner().len() / BYTES_PER_UNIT) as u64
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        (bytes.inner().len() / BYTES_PER_UNIT) as u64
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| weight(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, value)| weight(key.inner()) + weight(value.as_ref())).sum()
    } else {
        value.downcast_ref::<CelOptional>().and_then(CelOptional::inner).map_or(0, weight)
    }
}

/// Adds the charges to a parsed expression.
pub(super) fn install(tree: &mut IdedExpr) -> Result<(), Error> {
    visit(tree, 0).map(drop)
}

/// Returns the cost of the expression's own text.
fn visit(node: &mut IdedExpr, depth: u16) -> Result<u64, Error> {
    if depth > MAX_DEPTH {
        return Err(Error::TooDeep);
    }
    let depth = depth + 1;
    let below = match &mut node.expr {
        Expr::Call(call) => visit_call(call, depth)?,
        Expr::Select(select) => visit(&mut select.operand, depth)?,
        Expr::List(list) => operands(&mut list.elements, depth)?,
        Expr::Map(map) => {
            let entries = map.entries.iter_mut().filter_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => Some([&mut entry.key, &mut entry.value]),
                EntryExpr::StructField(_) => None,
            });
            operands(entries.flatten(), depth)?
        }
        Expr::Comprehension(each) => {
            let turn = visit(&mut each.loop_cond, depth)? + visit(&mut each.loop_step, depth)?;
            let once = visit(&mut each.iter_range, depth)? + visit(&mut each.result, depth)?;
            wrap(&mut each.iter_range, turn);
            once + operands([&mut each.accu_init], depth)?
        }
        // No message type is declared, so a struct fails before its fields are evaluated.
        Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => 0,
    };
    Ok(1 + below)
}

fn visit_call(call: &mut CallExpr, depth: u16) -> Result<u64, Error> {
    // These only look at, or into, their first operand. What they yield is charged where it is used.
    let free = match call.func_name.as_str() {
        operators::CONDITIONAL | operators::LOGICAL_AND | operators::LOGICAL_OR | operators::NOT_STRICTLY_FALSE => {
            call.args.len()
        }
        operators::INDEX => call.args.len().min(1),
        _ => 0,
    };
    let (free, charged) = call.args.split_at_mut(free);
    let free = free.iter_mut().map(|operand| visit(operand, depth)).sum::<Result<u64, _>>()?;
    let extra = if call.func_name == "matches" { REGEX_COST } else { 0 };
    Ok(free + extra + operands(charged.iter_mut().chain(call.target.as_deref_mut()), depth)?)
}

fn operands<'a>(nodes: impl IntoIterator<Item = &'a mut IdedExpr>, depth: u16) -> Result<u64, Error> {
    nodes.into_iter().try_fold(0, |total, node| {
        let cost = visit(node, depth)?;
        match &node.expr {
            // A loop's accumulator and a list hold what has been charged already, and a namespace is no value.
            Expr::Ident(name) if name.starts_with('@') || NAMESPACES.contains(&name.as_str()) => {}
            Expr::List(_) | Expr::Literal(LiteralValue::Int(_) | LiteralValue::Boolean(_)) => {}
            _ => wrap(node, 0),
        }
        Ok(total + cost)
    })
}

fn wrap(node: &mut IdedExpr, turn: u64) {
    let turn = IdedExpr { id: node.id, expr: Expr::Literal(LiteralValue::Int((turn as i64).into())) };
    let inner = IdedExpr { id: node.id, expr: std::mem::take(&mut node.expr) };
    node.expr = Expr::Call(CallExpr { func_name: CHARGE.into(), target: None, args: vec![inner, turn] });
}
