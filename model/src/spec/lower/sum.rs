//! `sum(t)` and `sum(t[a:b])`, which are exact.

use super::Lowering;
use crate::spec::graph::{Binary, Expr, Op, TableId};
use crate::spec::syntax::Ast;
use crate::spec::{Error, Result, Span, limits};

/// A table of at most 2**40 entries, each an int32.
const LARGEST_TOTAL: f64 = (1u128 << 71) as f64;

impl Lowering<'_> {
    pub(super) fn sum(&mut self, call: &Ast) -> Result<Expr> {
        let span = call.span;
        if self.builder.totals.is_none() {
            return Err(Error::at(span, "`sum` is for assumptions only"));
        }
        let stretch = self.stretch(call, true)?;
        let (length, zero) = (self.tables[stretch.table.0].shape[0], self.constant(0, span)?);
        self.builder.require_countable(length)?;
        let start = stretch.start.map_or(Ok(zero), |start| self.clipped(start, zero, length, span))?;
        let stop = stretch.stop.map_or(Ok(length), |stop| self.clipped(stop, start, length, span))?;

        let constants = self.builder.graph.constant(start).zip(self.builder.graph.constant(stop));
        if let Some((start, stop)) = constants.filter(|(start, stop)| stop - start <= limits::WRITTEN_SUMMANDS) {
            return (start..stop).try_fold(zero, |sum, at| {
                let at = self.constant(at, span)?;
                let entry = self.node(Op::Read(stretch.table, [at].into()), span)?;
                self.binary(Binary::Add, sum, entry, span)
            });
        }
        let (below, within) =
            (self.sum_before(stretch.table, start, span)?, self.sum_before(stretch.table, stop, span)?);
        self.binary(Binary::Sub, within, below, span)
    }

    /// A bound of a slice as Python takes it, and no less than `least`.
    fn clipped(&mut self, bound: Expr, least: Expr, length: Expr, span: Span) -> Result<Expr> {
        let position = self.counted_from_the_end(bound, length, span)?;
        let inside = self.binary(Binary::Min, position, length, span)?;
        self.binary(Binary::Max, inside, least, span)
    }

    fn sum_before(&mut self, table: TableId, stop: Expr, span: Span) -> Result<Expr> {
        let (zero, one) = (self.constant(0, span)?, self.constant(1, span)?);
        if self.builder.graph.constant(stop) == Some(0) {
            return Ok(zero);
        }
        let summed = self.builder.totals.as_mut().expect("this is an assumption");
        if !summed.contains(&table) {
            summed.push(table);
        }
        let totals = TableId(self.tables.len() + summed.iter().take_while(|&&other| other != table).count());
        let (test, last) = (self.binary(Binary::Lt, zero, stop, span)?, self.binary(Binary::Sub, stop, one, span)?);
        let then = self.builder.leaf(Op::Read(totals, [last].into()), LARGEST_TOTAL, self.arithmetic, span)?;
        self.node(Op::Select { test, then, otherwise: zero, lazy: true }, span)
    }
}
