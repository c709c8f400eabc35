//! From the parser's tree to ours, refusing what Go's parser refuses.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use gotmpl::TemplateError;
use gotmpl::parse::{self as parsed, BranchNode, CommandNode, Expr, ListNode, Number, Parser, PipeNode};

use super::scan::{self, Delimiters, SPACE};
use super::tree::{Branch, Callee, Command, Node, Operand, Pipeline, Term, Variable};
use super::{Error, Library, MAIN, Position, Template, library};
use crate::go::strconv;

/// More than Kubernetes stores in one object.
const MAX_SOURCE: usize = 2 << 20;

pub(super) fn template(source: &str, delimiters: Delimiters<'_>, library: &'static Library) -> Result<Template, Error> {
    if source.len() > MAX_SOURCE {
        return Err(Error::new(0, format!("a template may have at most {} MiB", MAX_SOURCE >> 20)));
    }
    let scan::Scanned { masked, texts } = scan::scan(source, delimiters)?;
    let parsed = Parser::new(&masked, delimiters.left, delimiters.right).and_then(Parser::parse);
    let (main, defined) = parsed.map_err(|error| match error {
        TemplateError::Parse { line, col, message, .. } | TemplateError::Lex { line, col, message, .. } => {
            Error::new(Position { line, column: col }.offset_in(&masked), message)
        }
        other => Error::new(0, other.to_string()),
    })?;
    let named = defined.iter().map(|define| (define.name.as_str(), &define.body)).chain([(MAIN, &main)]);
    let mut lowering = Lowering {
        source,
        library,
        texts: &texts,
        templates: named.clone().map(|(name, _)| name).collect(),
        numbers: HashMap::from([("$", Variable::ROOT)]),
        visible: Vec::new(),
        in_range: false,
        latent: Vec::new(),
    };
    let mut bodies: HashMap<String, Vec<Node>> = HashMap::new();
    let is_blank =
        |body: &[Node]| body.iter().all(|n| matches!(n, Node::Text(t) if source[t.clone()].trim().is_empty()));
    for (name, list) in named {
        lowering.visible = vec![Variable::ROOT];
        let body = lowering.list(list)?;
        if bodies.get(name).is_none_or(|earlier| is_blank(earlier)) {
            bodies.insert(name.into(), body);
        } else if !is_blank(&body) {
            return Err(Error::new(list.pos.offset, format!("the template {name:?} is defined twice")));
        }
    }
    lowering.latent.sort_by_key(|problem| problem.at);
    Ok(Template { source: source.into(), bodies, latent: lowering.latent })
}

struct Lowering<'a> {
    source: &'a str,
    library: &'static Library,
    texts: &'a [Range<usize>],
    templates: HashSet<&'a str>,
    numbers: HashMap<&'a str, Variable>,
    visible: Vec<Variable>,
    in_range: bool,
    latent: Vec<Error>,
}

impl<'a> Lowering<'a> {
    fn list(&mut self, list: &'a ListNode) -> Result<Vec<Node>, Error> {
        let mut nodes = Vec::with_capacity(list.nodes.len());
        for node in &list.nodes {
            match node {
                parsed::Node::Text(masked) => {
                    let (start, end) = (masked.pos.offset, masked.pos.offset + masked.text.len());
                    let later = &self.texts[self.texts.partition_point(|text| text.start < start)..];
                    nodes.extend(later.iter().take_while(|text| text.start < end).cloned().map(Node::Text));
                }
                other => nodes.push(self.node(other)?),
            }
        }
        Ok(nodes)
    }

    fn node(&mut self, node: &'a parsed::Node) -> Result<Node, Error> {
        match node {
            parsed::Node::Action(action) => self.pipeline(&action.pipe).map(Node::Action),
            parsed::Node::If(first) => self.choice(first, false),
            parsed::Node::With(first) => self.choice(first, true),
            parsed::Node::Range(range) => self.range(range),
            parsed::Node::Template(call) => {
                self.expect_template(&call.name, call.pos.offset);
                let data = call.pipe.as_ref().map(|pipe| self.pipeline(pipe)).transpose()?;
                Ok(Node::Template { at: call.pos.offset, name: call.name.to_string(), data })
            }
            parsed::Node::Break(_) if self.in_range => Ok(Node::Break),
            parsed::Node::Continue(_) if self.in_range => Ok(Node::Continue),
            parsed::Node::Break(pos) | parsed::Node::Continue(pos) => {
                Err(Error::new(pos.offset, "`break` and `continue` need a `range` around them"))
            }
            // The parser makes none of these inside a list.
            parsed::Node::Text(_) | parsed::Node::List(_) | parsed::Node::Define(_) => Ok(Node::Text(0..0)),
        }
    }

    /// Flattens a chain of `else if`, so that its length costs no stack.
    fn choice(&mut self, first: &'a BranchNode, sets_dot: bool) -> Result<Node, Error> {
        let (scope, mut branches, mut next) = (self.visible.len(), Vec::new(), first);
        let otherwise = loop {
            branches.push(Branch { pipeline: self.pipeline(&next.pipe)?, body: self.list(&next.body)? });
            let Some(rest) = &next.else_body else { break Vec::new() };
            match (rest.nodes.as_slice(), sets_dot) {
                ([parsed::Node::If(chained)], false) | ([parsed::Node::With(chained)], true) => next = chained,
                _ => break self.list(rest)?,
            }
        };
        self.visible.truncate(scope);
        Ok(Node::Choice { sets_dot, branches, otherwise })
    }

    fn range(&mut self, range: &'a BranchNode) -> Result<Node, Error> {
        let scope = self.visible.len();
        let pipeline = self.pipeline(&range.pipe)?;
        let outer = std::mem::replace(&mut self.in_range, true);
        let each = Branch { pipeline, body: self.list(&range.body)? };
        self.in_range = outer;
        let otherwise = range.else_body.as_ref().map(|list| self.list(list)).transpose()?.unwrap_or_default();
        self.visible.truncate(scope);
        Ok(Node::Range { each, otherwise })
    }

    fn pipeline(&mut self, pipe: &'a PipeNode) -> Result<Pipeline, Error> {
        let at = pipe.pos.offset;
        let mut variables = Vec::new();
        for name in &pipe.decl {
            let unused = Variable(self.numbers.len());
            let variable = *self.numbers.entry(name).or_insert(unused);
            if pipe.is_assign && !self.visible.contains(&variable) {
                self.latent.push(Error::new(at, format!("{name} is assigned, but was never declared with `:=`")));
            }
            variables.push(variable);
        }
        self.visible.extend(&variables);
        let stages = pipe.commands.iter().enumerate();
        let commands = stages.map(|(stage, command)| self.command(command, stage > 0)).collect::<Result<_, _>>()?;
        Ok(Pipeline { at, variables, assigns: pipe.is_assign, commands })
    }

    fn command(&mut self, command: &'a CommandNode, piped: bool) -> Result<Command, Error> {
        let mut operands = command.args.iter().map(|operand| self.operand(operand));
        let head = operands.next().ok_or_else(|| Error::new(command.pos.offset, "a command is missing"))??;
        let arguments: Vec<_> = operands.collect::<Result<_, _>>()?;
        if let Some(joined) = arguments.iter().find(|argument| !self.source[..argument.at].ends_with(SPACE)) {
            let hint = "a space is missing before this; a key with unusual characters needs `index`";
            return Err(Error::new(joined.at, hint));
        }
        match (&head.term, arguments.first()) {
            _ if !head.fields.is_empty() => {}
            (Term::Function(Callee::Include), Some(Operand { term: Term::Text(name), at, .. })) => {
                self.expect_template(&String::from_utf8_lossy(name), *at);
            }
            (Term::Function(Callee::Library(function)), _) => {
                if let Err(why) = function.check(arguments.len() + usize::from(piped)) {
                    self.latent.push(Error::new(head.at, why.in_function(function.name)));
                }
            }
            (Term::Function(_) | Term::Variable(_) | Term::Pipeline(_), _) => {}
            _ if piped => return Err(Error::new(head.at, "only a function can follow `|`")),
            _ => {}
        }
        Ok(Command { head, arguments })
    }

    fn operand(&mut self, expression: &'a Expr) -> Result<Operand, Error> {
        let at = expression.pos().offset;
        let (term, fields) = match expression {
            Expr::Pipe(_, pipe) => (Term::Pipeline(self.pipeline(pipe)?), &[][..]),
            Expr::Chain(_, inner, fields) => (self.operand(inner)?.term, &fields[..]),
            Expr::Field(_, fields) | Expr::Variable(_, _, fields) => (self.simple_term(expression)?, &fields[..]),
            _ => (self.simple_term(expression)?, &[][..]),
        };
        Ok(Operand { at, term, fields: fields.iter().map(ToString::to_string).collect() })
    }

    fn simple_term(&self, expression: &Expr) -> Result<Term, Error> {
        let at = expression.pos().offset;
        let written = &self.source[at..];
        let term = match expression {
            Expr::Variable(_, name, _) => {
                let variable = self.numbers.get(name.as_str()).filter(|variable| self.visible.contains(variable));
                variable.map(|variable| Term::Variable(*variable)).ok_or_else(|| format!("{name} is not defined here"))
            }
            Expr::Identifier(_, name) => library::callee(self.library, name).map(Term::Function),
            Expr::String(..) => {
                let text = scan::quoted_length(written).and_then(|length| strconv::unquote(&written[..length]));
                text.map(|text| Term::Text(text.into())).ok_or_else(|| "this string has an invalid escape".into())
            }
            Expr::Number(_, number) => self::number(*number, written),
            Expr::Bool(_, flag) => Ok(Term::Bool(*flag)),
            Expr::Nil(_) => Ok(Term::Nil),
            _ if written.starts_with("..") => Err("a field name is missing".into()),
            _ => Ok(Term::Dot),
        };
        term.map_err(|message| Error::new(at, message))
    }

    fn expect_template(&mut self, name: &str, at: usize) {
        if !self.templates.contains(name) {
            self.latent.push(Error::new(at, format!("no template is called {name:?}")));
        }
    }
}

fn number(number: Number, written: &str) -> Result<Term, String> {
    let digits = scan::first_word(written.trim_start_matches(['+', '-']));
    match number {
        Number::Int(number) if written.starts_with('\'') || strconv::parse_int(digits).is_some() => {
            Ok(Term::Int(number))
        }
        Number::Float(number) if number.is_finite() => Ok(Term::Float(number)),
        _ => Err("this number is malformed or too large".into()),
    }
}
