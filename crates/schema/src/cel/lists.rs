//! Kubernetes' list library, and CEL's library of lists as sets.

use std::cmp::Ordering;

use cel::common::types::{CelInt, CelList, CelOptional, DYN_TYPE, INT_TYPE, LIST_TYPE};
use cel::common::value::{CowVal, Val};
use cel::{Env, ExecutionError};
use plumb_status::cel::extend::{spend, weight};

use super::declare::{
    Declared, EnvExt, Returned, argument, boolean, integer, integer_argument, invalid, redirect, unsupported, value,
};

/// What calls of `lists.range` become, since the interpreter's own builds its list unpaid. No rule can name it.
const RANGE: &str = "@range";

type Items<'a, 'v> = &'a [Box<dyn Val + 'v>];

pub(super) fn declare(env: &mut Env) -> Declared {
    env.method(LIST_TYPE, "isSorted", [], is_sorted)?;
    env.method(LIST_TYPE, "sum", [], sum)?;
    env.method(LIST_TYPE, "min", [], |args| extreme(items(&args, 0)?, "min", Ordering::Less))?;
    env.method(LIST_TYPE, "max", [], |args| extreme(items(&args, 0)?, "max", Ordering::Greater))?;
    env.method(LIST_TYPE, "indexOf", [DYN_TYPE], |args| {
        index(items(&args, 0)?.iter().position(|item| is_argument(item.as_ref(), &args)))
    })?;
    env.method(LIST_TYPE, "lastIndexOf", [DYN_TYPE], |args| {
        index(items(&args, 0)?.iter().rposition(|item| is_argument(item.as_ref(), &args)))
    })?;
    env.method(LIST_TYPE, "first", [], |args| value(CelOptional::from(items(&args, 0)?.first().cloned())))?;
    env.method(LIST_TYPE, "last", [], |args| value(CelOptional::from(items(&args, 0)?.last().cloned())))?;
    env.add_macro(redirect("lists", "range", 1, RANGE))?;
    env.function(RANGE, [INT_TYPE], range)?;

    env.function("sets.contains", [LIST_TYPE, LIST_TYPE], |args| {
        let (left, right) = sets(&args)?;
        boolean(is_subset(right, left))
    })?;
    env.function("sets.equivalent", [LIST_TYPE, LIST_TYPE], |args| {
        let (left, right) = sets(&args)?;
        boolean(is_subset(left, right) && is_subset(right, left))
    })?;
    env.function("sets.intersects", [LIST_TYPE, LIST_TYPE], |args| {
        let (left, right) = sets(&args)?;
        boolean(left.iter().any(|item| right.contains(item)))
    })
}

fn items<'a, 'v>(args: &'a [CowVal<'_, 'v>], index: usize) -> Result<Items<'a, 'v>, ExecutionError> {
    Ok(argument::<CelList<'v>>(args, index)?.inner())
}

/// Both lists, once the comparison of every item of one with every item of the other is paid for.
fn sets<'a, 'v>(args: &'a [CowVal<'_, 'v>]) -> Result<(Items<'a, 'v>, Items<'a, 'v>), ExecutionError> {
    let left = items(args, 0)?;
    let right = items(args, 1)?;
    let once: u64 = right.iter().map(|item| weight(item.as_ref())).sum();
    spend(once.saturating_mul(left.len() as u64))?;
    Ok((left, right))
}

fn is_subset<'v>(part: Items<'_, 'v>, whole: Items<'_, 'v>) -> bool {
    part.iter().all(|item| whole.contains(item))
}

/// Whether an item equals the argument of a method.
fn is_argument(item: &dyn Val, args: &[CowVal<'_, '_>]) -> bool {
    args.get(1).is_some_and(|wanted| item.equals(wanted.as_ref()))
}

fn index<'b, 'v>(position: Option<usize>) -> Returned<'b, 'v> {
    integer(position.map_or(-1, |position| position as i64))
}

fn compare(left: &dyn Val, right: &dyn Val, function: &str) -> Result<Ordering, ExecutionError> {
    left.as_comparer().ok_or_else(|| unsupported(function))?.compare(right)
}

fn is_sorted<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    for [earlier, later] in items(&args, 0)?.array_windows() {
        if compare(earlier.as_ref(), later.as_ref(), "isSorted")?.is_gt() {
            return boolean(false);
        }
    }
    boolean(true)
}

fn extreme<'b, 'v>(items: Items<'_, 'v>, function: &str, wanted: Ordering) -> Returned<'b, 'v> {
    let (mut best, rest) = items.split_first().ok_or_else(|| invalid(function))?;
    for item in rest {
        if compare(item.as_ref(), best.as_ref(), function)? == wanted {
            best = item;
        }
    }
    Ok(CowVal::Owned(best.clone()))
}

/// An empty list does not tell the type of its items, so its sum is the integer 0.
fn sum<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    let Some((first, rest)) = items(&args, 0)?.split_first() else { return integer(0) };
    // Strings and lists can be added too, but in quadratic time, and Kubernetes has no sum of them.
    if first.as_sizer().is_some() {
        return Err(unsupported("sum"));
    }
    let mut total = first.clone();
    for item in rest {
        let next = match total.as_adder().ok_or_else(|| unsupported("sum"))?.add(item.as_ref()) {
            Ok(next) => next.into_owned(),
            Err(ExecutionError::Overflow(..)) => return Err(invalid("sum")),
            Err(error) => return Err(error),
        };
        total = next;
    }
    Ok(CowVal::Owned(total))
}

fn range<'b, 'v>(args: Vec<CowVal<'b, 'v>>) -> Returned<'b, 'v> {
    let length = integer_argument(&args, 0)?;
    spend(length.try_into().map_err(|_| unsupported("lists.range"))?)?;
    let mut items: Vec<Box<dyn Val + 'v>> = Vec::new();
    for number in 0..length {
        items.push(Box::new(CelInt::from(number)));
    }
    value(CelList::from(items))
}
