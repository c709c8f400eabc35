//! Kubernetes' regex library: `find` and `findAll`.

use cel::common::types::{INT_TYPE, STRING_TYPE};
use cel::common::value::CowVal;
use cel::{Env, ExecutionError};
use plumb_status::cel::extend::{spend, with_pattern};

use super::declare::{Declared, EnvExt, integer_argument, string, string_argument, string_list, value};

pub(super) fn declare(env: &mut Env) -> Declared {
    env.method(STRING_TYPE, "find", [STRING_TYPE], |args| string(find(&args, 1)?.pop().unwrap_or_default()))?;
    env.method(STRING_TYPE, "findAll", [STRING_TYPE], |args| value(string_list(find(&args, usize::MAX)?)))?;
    env.method(STRING_TYPE, "findAll", [STRING_TYPE, INT_TYPE], |args| {
        // A negative limit is no limit.
        let limit = integer_argument(&args, 2)?.try_into().unwrap_or(usize::MAX);
        value(string_list(find(&args, limit)?))
    })
}

/// The first matches, in the first argument, of the pattern in the second.
fn find(args: &[CowVal<'_, '_>], limit: usize) -> Result<Vec<String>, ExecutionError> {
    let text = string_argument(args, 0)?;
    with_pattern(string_argument(args, 1)?, |pattern| {
        let mut matches = pattern.regexp.find_all(text);
        let mut found = Vec::new();
        let mut unread = text.len();
        while found.len() < limit {
            // Each search may read to the end of the text, however short its match is.
            spend(1 + pattern.search_cost(unread))?;
            let Some(next) = matches.next() else { break };
            unread = text.len() - next.end;
            found.push(text[next].to_owned());
        }
        Ok(found)
    })
}
