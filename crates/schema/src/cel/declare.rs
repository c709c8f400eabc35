//! What the libraries share: declaring functions, reading their arguments and returning their results.

use std::cmp::Ordering;

use cel::common::ast::{CallExpr, Expr};
use cel::common::functions::Function;
use cel::common::types::{CelBool, CelInt, CelList, CelString, Type};
use cel::common::value::{CowVal, FromVal, StaticVal, Val};
use cel::parser::Macro;
use cel::{DeclarationError, Env, ExecutionError};

/// The message of the errors that [`invalid`] makes.
pub(super) const INVALID_ARGUMENT: &str = "invalid argument";

pub(super) type Declared = Result<(), DeclarationError>;
pub(super) type Returned<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

/// Makes a Rust type a CEL type that only functions can look into. Two values are equal if `PartialEq` says so.
///
/// The last argument gives the number of bytes that a value holds on the heap, for the cost meter.
macro_rules! opaque_type {
    ($constant:ident, $rust:ty, $name:literal, $bytes:expr) => {
        const $constant: cel::common::types::Type =
            cel::common::types::Type::simple_type(cel::common::types::Kind::Opaque, $name);

        impl cel::common::value::StaticVal for $rust {}

        impl cel::common::traits::Sizer for $rust {
            fn size(&self) -> cel::common::types::CelInt {
                let bytes: fn(&Self) -> usize = $bytes;
                (bytes(self) as i64).into()
            }
        }

        impl cel::common::value::Val for $rust {
            fn get_type(&self) -> &cel::common::types::Type {
                Self::cel_type()
            }

            fn cel_type() -> &'static cel::common::types::Type {
                static TYPE: cel::common::types::Type = $constant;
                &TYPE
            }

            fn as_sizer(&self) -> Option<&dyn cel::common::traits::Sizer> {
                Some(self)
            }

            fn equals(&self, other: &dyn cel::common::value::Val) -> bool {
                other.downcast_ref::<Self>() == Some(self)
            }

            fn clone_as_boxed<'v>(&self) -> Box<dyn cel::common::value::Val + 'v> {
                Box::new(self.clone())
            }

            fn as_any(&self) -> Option<&dyn std::any::Any> {
                Some(self)
            }
        }
    };
}
pub(super) use opaque_type;

/// Shorter ways to declare functions. The interpreter calls one only with arguments of the declared types.
pub(super) trait EnvExt {
    /// Declares `name(arguments)`, where the name may have a namespace, as `sets.contains` has.
    fn function<const N: usize>(&mut self, name: &str, arguments: [Type; N], call: Function) -> Declared;

    /// Declares `target.name(arguments)`. `call` gets the target as its first argument.
    fn method<const N: usize>(&mut self, target: Type, name: &str, arguments: [Type; N], call: Function) -> Declared;
}

impl EnvExt for Env {
    fn function<const N: usize>(&mut self, name: &str, arguments: [Type; N], call: Function) -> Declared {
        if let Some((namespace, function)) = name.split_once('.') {
            self.add_macro(redirect(namespace, function, N, name))?;
        }
        self.add_overload(name, &overload_id(name, &arguments), arguments.into(), call)
    }

    fn method<const N: usize>(&mut self, target: Type, name: &str, arguments: [Type; N], call: Function) -> Declared {
        let id = overload_id(&format!("{}.{name}", target.name()), &arguments);
        self.add_member_overload(name, &id, target, arguments.into(), call)
    }
}

fn overload_id(name: &str, arguments: &[Type]) -> String {
    let types: Vec<&str> = arguments.iter().map(Type::name).collect();
    format!("{name}({})", types.join(","))
}

/// Parses `namespace.function(..)` as a plain call of `callee`. The cost meter would take the namespace for a variable.
pub(super) fn redirect(namespace: &str, function: &str, arity: usize, callee: &str) -> Macro {
    let namespace = namespace.to_owned();
    let callee = callee.to_owned();
    Macro::receiver(function, arity, move |helper, target, arguments| {
        if !target.as_ref().is_some_and(|target| matches!(&target.expr, Expr::Ident(name) if *name == namespace)) {
            return Ok(None);
        }
        let call = CallExpr { func_name: callee.clone(), target: None, args: std::mem::take(arguments) };
        Ok(Some(helper.next_expr(Expr::Call(call))))
    })
}

/// Declares `compareTo`, `isLessThan` and `isGreaterThan`.
pub(super) fn comparisons<T: StaticVal + Ord>(env: &mut Env) -> Declared {
    fn compare<T: StaticVal + Ord>(args: &[CowVal<'_, '_>]) -> Result<Ordering, ExecutionError> {
        Ok(argument::<T>(args, 0)?.cmp(argument::<T>(args, 1)?))
    }
    let own = || T::cel_type().to_owned();
    env.method(own(), "compareTo", [own()], |args| integer(compare::<T>(&args)? as i64))?;
    env.method(own(), "isLessThan", [own()], |args| boolean(compare::<T>(&args)?.is_lt()))?;
    env.method(own(), "isGreaterThan", [own()], |args| boolean(compare::<T>(&args)?.is_gt()))
}

pub(super) fn argument<'a, 'v, T: FromVal<'a, 'v>>(
    args: &'a [CowVal<'_, 'v>],
    index: usize,
) -> Result<&'a T, ExecutionError> {
    let found = args.get(index).and_then(|argument| argument.as_ref().downcast_ref::<T>());
    found.ok_or_else(|| ExecutionError::InternalError("an argument is not of its declared type".into()))
}

pub(super) fn string_argument<'a>(args: &'a [CowVal<'_, '_>], index: usize) -> Result<&'a str, ExecutionError> {
    Ok(argument::<CelString<'_>>(args, index)?.inner())
}

pub(super) fn integer_argument(args: &[CowVal<'_, '_>], index: usize) -> Result<i64, ExecutionError> {
    Ok(*argument::<CelInt>(args, index)?.inner())
}

pub(super) fn value<'b, 'v>(value: impl Val + 'v) -> Returned<'b, 'v> {
    Ok(CowVal::owned(value))
}

pub(super) fn boolean<'b, 'v>(result: bool) -> Returned<'b, 'v> {
    value(CelBool::from(result))
}

pub(super) fn integer<'b, 'v>(result: i64) -> Returned<'b, 'v> {
    value(CelInt::from(result))
}

pub(super) fn string<'b, 'v>(result: impl Into<String>) -> Returned<'b, 'v> {
    value(CelString::from(result.into()))
}

pub(super) fn string_list<'v>(strings: impl IntoIterator<Item = String>) -> CelList<'v> {
    let mut items: Vec<Box<dyn Val + 'v>> = Vec::new();
    for string in strings {
        items.push(Box::new(CelString::from(string)));
    }
    CelList::from(items)
}

/// The error of a function whose argument the API server refuses too.
pub(super) fn invalid(function: &str) -> ExecutionError {
    ExecutionError::function_error(function, INVALID_ARGUMENT)
}

/// The error of a function whose argument only the API server can handle. It leaves the rule undecided.
pub(super) fn unsupported(function: &str) -> ExecutionError {
    ExecutionError::function_error(function, "unsupported argument")
}
