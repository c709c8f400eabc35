//! Go's `fmt.Sprintf`. As in Go, a format that does not fit its operands is no error: the result says what is wrong.

use super::verbs::Spec;
use super::{Any, Error, Shape, check_length};

/// Go's limit on a width, precision or index.
const MAX_NUMBER: usize = 1_000_000;

/// What `%v` prints.
pub fn sprint<V: Any>(value: &V) -> Result<Vec<u8>, Error> {
    let mut out = Vec::new();
    Spec::plain().print(value, &mut out)?;
    Ok(out)
}

/// The operands, printed as the format asks.
pub fn sprintf<V: Any>(format: &str, operands: &[V]) -> Result<Vec<u8>, Error> {
    let out = Vec::with_capacity(format.len() + 32);
    let mut printer = Printer { rest: format, operands, next: 0, indexed: false, bad_index: false, out };
    while let Some((literal, rest)) = printer.rest.split_once('%') {
        printer.write(literal);
        printer.rest = rest;
        printer.directive()?;
    }
    printer.write(printer.rest);
    printer.report_unused()?;
    check_length(printer.out.len()).map(|()| printer.out)
}

struct Printer<'a, V> {
    /// What is left of the format.
    rest: &'a str,
    operands: &'a [V],
    next: usize,
    /// Whether any directive has named its operand, which makes it fine to leave some unused.
    indexed: bool,
    /// Whether this directive has an index that is malformed, misplaced or out of range.
    bad_index: bool,
    out: Vec<u8>,
}

impl<'a, V: Any> Printer<'a, V> {
    /// Reads `flags [index] width . [index] precision [index] verb`, and prints its operand.
    fn directive(&mut self) -> Result<(), Error> {
        self.bad_index = false;
        let mut spec = self.flags();
        let mut after_index = self.width(&mut spec);
        if self.rest.len() > 1 && self.eat('.') {
            self.bad_index |= after_index;
            after_index = self.precision(&mut spec);
        }
        if !after_index {
            self.index();
        }
        let mut characters = self.rest.chars();
        let verb = characters.next();
        self.rest = characters.as_str();
        match verb {
            None => self.write("%!(NOVERB)"),
            Some('%') => self.write("%"),
            Some(verb) if self.bad_index => self.write(&format!("%!{verb}(BADINDEX)")),
            Some(verb) => {
                spec.verb = verb;
                match self.operand() {
                    Some(operand) => spec.print(operand, &mut self.out)?,
                    None => self.write(&format!("%!{verb}(MISSING)")),
                }
            }
        }
        Ok(())
    }

    fn flags(&mut self) -> Spec {
        let flags = self.take_while(|character| "#0+- ".contains(character));
        let mut spec = Spec::plain();
        spec.sharp = flags.contains('#');
        spec.zero = flags.contains('0');
        spec.plus = flags.contains('+');
        spec.minus = flags.contains('-');
        spec.space = flags.contains(' ');
        spec
    }

    /// Reads the width. Returns whether it ended on an index, which then belongs to the verb.
    fn width(&mut self, spec: &mut Spec) -> bool {
        let after_index = self.index();
        if self.eat('*') {
            match self.integer_operand() {
                Some(width) => {
                    spec.width = width.unsigned_abs();
                    spec.minus |= width < 0;
                }
                None => self.write("%!(BADWIDTH)"),
            }
            return false;
        }
        if let Some(width) = self.number() {
            spec.width = width;
            self.bad_index |= after_index;
        }
        after_index
    }

    /// Reads the precision. Returns whether it ended on an index, which then belongs to the verb.
    fn precision(&mut self, spec: &mut Spec) -> bool {
        let after_index = self.index();
        if self.eat('*') {
            spec.precision = self.integer_operand().and_then(|precision| precision.try_into().ok());
            if spec.precision.is_none() {
                self.write("%!(BADPREC)");
            }
            return false;
        }
        spec.precision = Some(self.number().unwrap_or(0));
        after_index
    }

    /// Reads `[n]`, and returns whether it was well formed.
    fn index(&mut self) -> bool {
        if !self.eat('[') {
            return false;
        }
        self.indexed = true;
        let bracketed = self.rest.split_once(']').filter(|_| self.rest.len() > 1);
        self.rest = bracketed.map_or(self.rest, |(_, rest)| rest);
        let position = bracketed.and_then(|(digits, _)| small_number(digits));
        match position.filter(|position| (1..=self.operands.len()).contains(position)) {
            Some(position) => self.next = position - 1,
            None => self.bad_index = true,
        }
        position.is_some()
    }

    /// Reads a number. One that is too large makes Go abandon the rest of the format.
    fn number(&mut self) -> Option<usize> {
        let digits = self.take_while(|character| character.is_ascii_digit());
        let number = small_number(digits);
        if number.is_none() && !digits.is_empty() {
            self.rest = "";
        }
        number
    }

    fn operand(&mut self) -> Option<&'a V> {
        let operand = self.operands.get(self.next)?;
        self.next += 1;
        Some(operand)
    }

    fn integer_operand(&mut self) -> Option<isize> {
        let Shape::Int(number) = self.operand()?.shape() else { return None };
        isize::try_from(number).ok().filter(|number| number.unsigned_abs() <= MAX_NUMBER)
    }

    fn report_unused(&mut self) -> Result<(), Error> {
        if self.indexed || self.next >= self.operands.len() {
            return Ok(());
        }
        let mut separator = "%!(EXTRA ";
        while let Some(operand) = self.operand() {
            self.write(separator);
            separator = ", ";
            if !matches!(operand.shape(), Shape::Nil) {
                self.write(&format!("{}=", operand.type_name()));
            }
            Spec::plain().print(operand, &mut self.out)?;
        }
        self.write(")");
        Ok(())
    }

    fn eat(&mut self, character: char) -> bool {
        let Some(rest) = self.rest.strip_prefix(character) else { return false };
        self.rest = rest;
        true
    }

    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, rest) = self.rest.split_at(self.rest.find(|next| !wanted(next)).unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }

    fn write(&mut self, text: &str) {
        self.out.extend_from_slice(text.as_bytes());
    }
}

/// Parses a width, precision or index. Go applies its limit before it adds the last digit.
fn small_number(digits: &str) -> Option<usize> {
    digits.parse().ok().filter(|number| number / 10 <= MAX_NUMBER && !digits.starts_with('+'))
}
