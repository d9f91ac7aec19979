//! One line of a program's body.

use super::{Ast, Name, Parser};
use crate::spec::Result;

#[derive(Debug)]
pub enum Line {
    Blank,
    Pass,
    Assign {
        targets: Vec<Ast>,
        values: Vec<Ast>,
    },
    Call(Ast),
    If(Ast),
    Elif(Ast),
    Else,
    /// `if test: break`.
    Break(Ast),
    For {
        counters: Vec<Name>,
        over: Ast,
    },
    While(Ast),
    Scope(Vec<Name>),
}

impl Parser<'_> {
    pub fn line(&mut self) -> Result<Line> {
        let line = if self.at_end() {
            return Ok(Line::Blank);
        } else if self.eat("pass") {
            return Ok(Line::Pass);
        } else if self.eat("if") {
            Line::If(self.expression()?)
        } else if self.eat("elif") {
            Line::Elif(self.expression()?)
        } else if self.eat("else") {
            Line::Else
        } else if self.eat("while") {
            Line::While(self.expression()?)
        } else if self.eat("for") {
            let counters = self.names("in")?;
            self.expect("in")?;
            Line::For { counters, over: self.expression()? }
        } else if self.eat_word_before_a_name("scope") {
            Line::Scope(self.names(":")?)
        } else {
            return self.simple_line();
        };
        self.expect(":")?;
        Ok(match line {
            Line::If(test) if self.eat("break") => Line::Break(test),
            line => line,
        })
    }

    fn simple_line(&mut self) -> Result<Line> {
        let mut targets = self.expressions()?;
        if targets.len() == 1 && self.at_end() {
            return Ok(Line::Call(targets.remove(0)));
        }
        self.expect("=")?;
        Ok(Line::Assign { targets, values: self.expressions()? })
    }

    fn expressions(&mut self) -> Result<Vec<Ast>> {
        let mut items = vec![self.expression()?];
        while self.eat(",") {
            items.push(self.expression()?);
        }
        Ok(items)
    }

    fn names(&mut self, end: &str) -> Result<Vec<Name>> {
        let mut names = Vec::new();
        while !self.is_at(end) && (names.is_empty() || self.eat(",")) {
            names.push(self.name()?);
        }
        Ok(names)
    }
}
