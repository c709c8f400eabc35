//! `KIND`, `KIND NAME` and `KIND/NAME`.

use anyhow::{Context, Result, anyhow, bail};
use futures::{StreamExt, TryStreamExt, stream};
use plumb_api::wording::some_of;
use plumb_object::{ObjectExt, ObjectRef};
use plumb_terminal::display_name;
use serde_json::Value;

use super::{Filter, Scope, Session};

/// A category can stand for a thousand kinds.
const KINDS_AT_ONCE: usize = 16;

/// What the user asked about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// `TYPE[.VERSION][.GROUP]`, or a category.
    pub kind: String,
    /// Without it, all objects of the kind are meant.
    pub name: Option<String>,
}

impl Target {
    /// Reads a command's one or two words.
    pub fn parse(first: &str, second: Option<&str>) -> Result<Self> {
        let (kind, name) = match (first.split_once('/'), second) {
            (Some(_), Some(second)) => bail!("{first:?} has a name already, so {second:?} is one too many"),
            (Some((kind, name)), None) => (kind, Some(name)),
            (None, name) => (first, name),
        };
        if kind.is_empty() || name.is_some_and(|name| name.is_empty() || name.contains('/')) {
            bail!("write KIND NAME or KIND/NAME, and give the namespace with -n");
        }
        Ok(Self { kind: kind.to_owned(), name: name.map(str::to_owned) })
    }

    /// The named object, or else all of the kind in the session's namespace or in every one.
    pub async fn find(&self, session: &Session, all_namespaces: bool) -> Result<Vec<Value>> {
        let namespace = Some(session.namespace()).filter(|_| !all_namespaces);
        let kinds = session.catalog().resolve(&self.kind)?;
        let scopes: Vec<Scope> = kinds.into_iter().map(|resource| Scope::new(resource, namespace)).collect();
        match &self.name {
            Some(_) if all_namespaces => bail!("a name needs one namespace, so it does not go with --all-namespaces"),
            Some(name) => Ok(vec![find_by_name(session, &scopes, name).await?]),
            None => {
                let lists = stream::iter(&scopes).map(|scope| session.list(scope, &Filter::All));
                lists.buffered(KINDS_AT_ONCE).try_concat().await.with_context(|| format!("cannot list {}", self.kind))
            }
        }
    }
}

/// Where several groups have the kind, the first that has the name is meant.
async fn find_by_name(session: &Session, scopes: &[Scope], name: &str) -> Result<Value> {
    let reference = |scope: &Scope| ObjectRef::new(scope.resource.r#type.clone(), scope.namespace.as_deref(), name);
    let mut failure = None;
    for reference in scopes.iter().map(reference) {
        match session.get(&reference).await {
            Ok(Some(object)) => return Ok(object),
            Ok(None) => {}
            Err(error) => {
                failure.get_or_insert(anyhow!("cannot read {}: {error}", display_name(&reference)));
            }
        }
    }
    if let Some(failure) = failure {
        return Err(failure);
    }
    let scope = scopes.first().context("no kind was named")?;
    bail!(
        "{} does not exist{}",
        display_name(&reference(scope)),
        namespace_hint(session, scope, name).await.unwrap_or_default()
    )
}

/// A forgotten `-n` is the usual reason for a miss.
async fn namespace_hint(session: &Session, scope: &Scope, name: &str) -> Option<String> {
    scope.namespace.as_ref()?;
    let everywhere = Scope::new(scope.resource.clone(), None);
    let same_name = session.list(&everywhere, &Filter::Fields(format!("metadata.name={name}"))).await.ok()?;
    let flags = some_of(same_name.iter().map(|object| format!("-n {}", object.namespace().unwrap_or_default())));
    (!flags.is_empty()).then(|| format!("; try {flags}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_given_once() {
        assert_eq!(Target::parse("app/a", None).unwrap(), Target::parse("app", Some("a")).unwrap());
        assert_eq!(Target::parse("app", None).unwrap().name, None);
        for (first, second) in [("app/a", Some("b")), ("app/", None), ("/a", None), ("app/ns/a", None), ("", None)] {
            assert!(Target::parse(first, second).is_err(), "{first}");
        }
    }
}
