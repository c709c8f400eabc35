//! The `kubectl annotate` commands that messages suggest.

use std::borrow::Cow;
use std::fmt;

use super::ObjectRef;

/// Displays as `kubectl annotate OBJECT --overwrite KEY=VALUE...`, quoted so that it can be pasted into a shell.
#[derive(Clone, Debug)]
#[must_use]
pub struct AnnotateCommand<'a> {
    object: &'a ObjectRef,
    plural: Option<&'a str>,
    /// Arguments that are quoted already.
    annotations: Vec<String>,
}

impl<'a> AnnotateCommand<'a> {
    pub(super) fn new(object: &'a ObjectRef) -> Self {
        Self { object, plural: None, annotations: Vec::new() }
    }

    /// Names the object as `PLURAL.GROUP/NAME`. The default is `KIND.GROUP NAME`.
    pub fn plural(mut self, plural: &'a str) -> Self {
        self.plural = Some(plural);
        self
    }

    /// Adds an annotation to set.
    pub fn set(mut self, key: &str, value: &str) -> Self {
        let argument = format!("{key}={value}");
        // shlex would quote any word with `=` in it, which is needless in an argument.
        let is_plain = quoted(key) == key && quoted(value) == value;
        self.annotations.push(if is_plain { argument } else { quoted(&argument).into_owned() });
        self
    }
}

impl fmt::Display for AnnotateCommand<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("kubectl annotate ")?;
        if let Some(plural) = self.plural {
            let resource = format!("{plural}.{}", self.object.r#type.group());
            f.write_str(&quoted(&format!("{}/{}", resource.trim_end_matches('.'), self.object.name)))?;
            if let Some(namespace) = &self.object.namespace {
                write!(f, " --namespace {}", quoted(namespace))?;
            }
        } else {
            f.write_str(&self.object.for_kubectl())?;
        }
        f.write_str(" --overwrite")?;
        for annotation in &self.annotations {
            write!(f, " {annotation}")?;
        }
        Ok(())
    }
}

/// Quoting fails only on a NUL, which no name has.
fn quoted(word: &str) -> Cow<'_, str> {
    shlex::try_quote(word).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::TypeRef;

    #[test]
    fn the_object_is_named_by_its_kind_or_its_plural() {
        let disk = ObjectRef::new(TypeRef::new("example.org/v1", "Disk"), Some("shop"), "a");
        assert_eq!(
            disk.kubectl_annotate().set("x.org/prune", "delete").to_string(),
            "kubectl annotate disk.example.org a --namespace shop --overwrite x.org/prune=delete"
        );
        let namespace = ObjectRef::new(TypeRef::new("v1", "Namespace"), None, "a");
        assert_eq!(
            namespace.kubectl_annotate().plural("namespaces").set("a", "b").set("c", r#"{"d":1}"#).to_string(),
            r#"kubectl annotate namespaces/a --overwrite a=b 'c={"d":1}'"#
        );
    }

    #[test]
    fn a_shell_reads_each_argument_as_one_word() {
        let role = ObjectRef::new(TypeRef::new("v1", "Role"), Some("a b"), "it's $(c)");
        let words = shlex::split(&role.kubectl_annotate().plural("roles").set("k", "; d").to_string()).unwrap();
        assert_eq!(words[2..], ["roles/it's $(c)", "--namespace", "a b", "--overwrite", "k=; d"]);
    }
}
