//! A cost limit for an interpreter that has none.
//!
//! Compiling wraps each operand in a call that charges for the value's size, and the range of each loop in one that
//! also charges for all its iterations in advance. Once the budget is spent these calls fail,
//! so no further loop starts.

use std::cell::Cell;

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::common::types::{CelBytes, CelInt, CelList, CelMap, CelOptional, CelString, DYN_TYPE, INT_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{Env, ExecutionError, IdedExpr};

use super::budget::{self, BYTES_PER_UNIT, refusal, spend};
use super::{Error, MAX_DEPTH, pattern};

// The functions that compiling inserts. No expression can name them.
const CHARGE: &str = "@charge";
const FACTOR: &str = "@factor";
const TIMES_FACTOR: &str = "@timesFactor";
/// Functions whose work, or result, is as large as their target times an argument.
const PRODUCTS: [&str; 4] = ["replace", "join", "indexOf", "lastIndexOf"];
/// The functions whose target is a namespace, which is no value to charge for.
const NAMESPACED: [(&str, &str); 4] =
    [("optional", "of"), ("optional", "ofNonZeroValue"), ("optional", "none"), ("strings", "quote")];

thread_local! {
    /// The size of the largest argument to any of the [`PRODUCTS`] so far. Arguments are evaluated before the target.
    static LARGEST_FACTOR: Cell<u64> = const { Cell::new(0) };
}

pub(super) fn declare(mut env: Env) -> Env {
    // Only a second declaration of the name could fail, and then no metered expression would evaluate.
    let _ = env.add_overload(CHARGE, CHARGE, vec![DYN_TYPE, INT_TYPE], charge);
    let _ = env.add_overload(FACTOR, FACTOR, vec![DYN_TYPE], factor);
    let _ = env.add_overload(TIMES_FACTOR, TIMES_FACTOR, vec![DYN_TYPE], times_factor);
    pattern::declare(&mut env);
    env
}

/// Runs an evaluation on a fresh budget. The total decides, because `||` and `&&` can swallow an error.
pub(super) fn limited<T>(evaluate: impl FnOnce() -> T) -> Result<T, Error> {
    budget::reset();
    LARGEST_FACTOR.set(0);
    let outcome = evaluate();
    pattern::forget();
    if budget::is_exceeded() { Err(Error::TooCostly) } else { Ok(outcome) }
}

/// Takes a value and the cost of one iteration of a loop over it, and returns the value.
fn charge<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    if budget::is_exceeded() {
        return Err(refusal());
    }
    let [value, iteration_cost] = <[_; 2]>::try_from(arguments).map_err(|_| refusal())?;
    let iteration_cost =
        iteration_cost.downcast_ref::<CelInt>().map_or(0, |iteration_cost| iteration_cost.inner().unsigned_abs());
    let iterations = if iteration_cost > 0 { size(value.as_ref()) } else { 0 };
    spend(weight(value.as_ref()).saturating_add(iteration_cost.saturating_mul(iterations)))?;
    Ok(value)
}

fn factor<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let value = arguments.pop().ok_or_else(refusal)?;
    LARGEST_FACTOR.set(LARGEST_FACTOR.get().max(size(value.as_ref())));
    Ok(value)
}

fn times_factor<'b, 'v>(mut arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let value = arguments.pop().ok_or_else(refusal)?;
    spend(size(value.as_ref()).saturating_mul(LARGEST_FACTOR.get()) / BYTES_PER_UNIT as u64)?;
    Ok(value)
}

fn size(value: &dyn Val) -> u64 {
    value.as_sizer().map_or(0, |sized| sized.size().inner().unsigned_abs())
}

/// What it costs to read a whole value. A type from another crate gives the number of its bytes as its size.
pub fn weight(value: &dyn Val) -> u64 {
    1 + if let Some(text) = value.downcast_ref::<CelString>() {
        (text.inner().len() / BYTES_PER_UNIT) as u64
    } else if let Some(bytes) = value.downcast_ref::<CelBytes>() {
        (bytes.inner().len() / BYTES_PER_UNIT) as u64
    } else if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| weight(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        map.inner().iter().map(|(key, value)| weight(key.inner()) + weight(value.as_ref())).sum()
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.inner().map_or(0, weight)
    } else {
        size(value) / BYTES_PER_UNIT as u64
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
            let iteration_cost = visit(&mut each.loop_cond, depth)? + visit(&mut each.loop_step, depth)?;
            let once = visit(&mut each.iter_range, depth)? + visit(&mut each.result, depth)?;
            wrap(&mut each.iter_range, iteration_cost);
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
    let is_namespace = |target: &&mut IdedExpr| matches!(&target.expr, Expr::Ident(name) if NAMESPACED.contains(&(name.as_str(), call.func_name.as_str())));
    let target = call.target.as_deref_mut().filter(|target| !is_namespace(target));
    let (free, charged) = call.args.split_at_mut(free);
    let free = free.iter_mut().map(|operand| visit(operand, depth)).sum::<Result<u64, _>>()?;
    let charged = operands(charged.iter_mut().chain(target), depth)?;
    price_work(call);
    Ok(free + charged)
}

/// Charges the functions that can do far more than the sum of their operands tells.
fn price_work(call: &mut CallExpr) {
    match (call.func_name.as_str(), call.target.as_deref_mut()) {
        ("matches", _) => call.func_name = pattern::MATCHES.into(),
        ("distinct", Some(target)) => {
            pass_to(FACTOR, target, None);
            pass_to(TIMES_FACTOR, target, None);
        }
        (name, Some(target)) if PRODUCTS.contains(&name) => {
            call.args.iter_mut().for_each(|argument| pass_to(FACTOR, argument, None));
            pass_to(TIMES_FACTOR, target, None);
        }
        _ => {}
    }
}

fn operands<'a>(nodes: impl IntoIterator<Item = &'a mut IdedExpr>, depth: u16) -> Result<u64, Error> {
    let mut total = 0;
    for node in nodes {
        total += visit(node, depth)?;
        match &node.expr {
            // A loop's accumulator and a list hold what has been charged already.
            Expr::Ident(name) if name.starts_with('@') => {}
            Expr::List(_) | Expr::Literal(LiteralValue::Int(_) | LiteralValue::Boolean(_)) => {}
            _ => wrap(node, 0),
        }
    }
    Ok(total)
}

fn wrap(node: &mut IdedExpr, iteration_cost: u64) {
    let iteration_cost =
        IdedExpr { id: node.id, expr: Expr::Literal(LiteralValue::Int((iteration_cost as i64).into())) };
    pass_to(CHARGE, node, Some(iteration_cost));
}

fn pass_to(function: &str, node: &mut IdedExpr, second: Option<IdedExpr>) {
    let inner = IdedExpr { id: node.id, expr: std::mem::take(&mut node.expr) };
    let args = [inner].into_iter().chain(second).collect();
    node.expr = Expr::Call(CallExpr { func_name: function.into(), target: None, args });
}
