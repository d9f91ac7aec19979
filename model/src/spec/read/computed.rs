//! Reads a table's `computed` key.

use super::Reader;
use crate::spec::document::Value;
use crate::spec::graph::{Arithmetic, Expr, TableId, Var};
use crate::spec::lower::{Meaning, Scope, arguments};
use crate::spec::syntax::{Ast, Kind};
use crate::spec::{Computation, Error, Result, Table, limits};

const FORMS: [&str; 5] = ["cumsum", "argsort", "tally", "bisect", "writer"];

impl Reader<'_> {
    /// `written` is the form, and then assignments that name parts of its lambda.
    pub(super) fn computation(&mut self, written: &[Value], table: &Table, scope: &Scope) -> Result<Computation> {
        let Some((form, lets)) = written.split_first() else {
            return Err(Error::at(table.span, "`computed` needs a lambda, or a call such as `cumsum(lambda k: t[k])`"));
        };
        let sizes = table.shape.iter().map(|&size| self.builder.graph.constant(size).unwrap_or(1));
        if sizes.fold(1, i128::saturating_mul) > limits::COMPUTED_ENTRIES {
            let message = format!("a computed table can have at most {} entries", limits::COMPUTED_ENTRIES);
            return Err(Error::at(table.span, message));
        }
        let (ast, rank) = (self.parse(form, |parser| parser.expression())?, table.shape.len());
        let Kind::Call { function, .. } = &ast.kind else {
            return self.entry(&ast, lets, rank, scope).map(Computation::Each);
        };
        let name = function.text.as_str();
        if let Some(part) = lets.first().filter(|_| name != "cumsum") {
            return Err(Error::at(part.span, "only a lambda has parts to name"));
        } else if rank != 1 && matches!(name, "cumsum" | "argsort" | "writer") {
            return Err(Error::at(ast.span, format!("`{name}` makes a table of rank 1, and this one has rank {rank}")));
        }
        Ok(match name {
            "cumsum" => {
                let [summand] = arguments(&ast, ["summand"], 1)?;
                Computation::RunningSum(self.entry(summand.expect("required"), lets, 1, scope)?)
            }
            "argsort" => Computation::Argsort { keys: self.source(arguments(&ast, ["keys"], 1)?[0], 1, scope)? },
            "writer" => Computation::Writer { places: self.source(arguments(&ast, ["places"], 1)?[0], 1, scope)? },
            "bisect" => {
                let [keys, limits] = arguments(&ast, ["keys", "limits"], 2)?;
                Computation::Bisect { keys: self.source(keys, 1, scope)?, limits: self.source(limits, rank, scope)? }
            }
            "tally" => {
                let [keys, limits, amounts] = arguments(&ast, ["keys", "limits", "amounts"], 2)?;
                Computation::Tally {
                    keys: self.source(keys, 1, scope)?,
                    limits: self.source(limits, rank, scope)?,
                    amounts: amounts.map(|amounts| self.source(Some(amounts), 1, scope)).transpose()?,
                }
            }
            _ => return Err(Error::unknown(function.span, "way to compute a table", name, FORMS)),
        })
    }

    fn source(&mut self, name: Option<&Ast>, rank: usize, scope: &Scope) -> Result<TableId> {
        let name = name.expect("required");
        match self.lowering(scope, Arithmetic::Exact).table(name)? {
            (table, own) if own == rank => Ok(table),
            (_, own) => Err(Error::at(name.span, format!("`{name}` has rank {own}, and this needs rank {rank}"))),
        }
    }

    fn entry(&mut self, lambda: &Ast, lets: &[Value], rank: usize, scope: &Scope) -> Result<Expr> {
        let (params, body) = match &lambda.kind {
            Kind::Lambda { params, rest: None, body } if params.len() == rank => (params, body),
            _ => return Err(Error::at(lambda.span, format!("expected a lambda of {rank} indices"))),
        };
        let mut inner = scope.inner();
        for (axis, name) in params.iter().enumerate() {
            inner.declare(&name.text, name.span, Meaning::Var(Var::Loop(axis)))?;
        }
        for value in lets {
            let binding = self.parse(value, |parser| parser.assignment())?;
            let part = self.lowering(&inner, Arithmetic::Int32).integer(&binding.value)?;
            inner.bind(&binding.name.text, Meaning::Value(part));
        }
        self.lowering(&inner, Arithmetic::Int32).integer(body)
    }

    /// Declares the tables of running totals that `sum()` has read.
    pub(super) fn declare_totals(&mut self) {
        for of in self.builder.totals.take().unwrap_or_default() {
            let Table { name, shape, span, .. } = self.tables[of.0].clone();
            let (name, computed) = (format!("{name}.totals"), Some(Computation::Totals(of)));
            self.tables.push(Table { name, shape, min: None, max: None, values: None, inexact: None, computed, span });
        }
    }
}
