//! Tables whose entries follow from parameters and earlier tables.

use super::{Fact, Spec};
use crate::spec::graph::{Expr, Op, TableId};

/// In an expression, `Var::Loop(n)` is the table's index on axis `n`. A read outside a table gives the nearest entry.
#[derive(Clone, Debug)]
pub enum Computation {
    Each(Expr),
    /// Entry `k` is the int32 sum of the expression at `0..=k`.
    RunningSum(Expr),
    /// Entry `k` is the exact sum of that table's entries `0..=k`. Only `sum()` in an assumption reads it.
    Totals(TableId),
    /// The positions of the keys in rising order of key, and of position among equal keys.
    Argsort {
        keys: TableId,
    },
    /// For each limit, the int32 sum of the amounts whose keys are at most that. With no amounts, each is 1.
    Tally {
        keys: TableId,
        limits: TableId,
        amounts: Option<TableId>,
    },
    /// For each limit, where the binary search of `jnp.searchsorted(keys, limit, side="right")` ends.
    Bisect {
        keys: TableId,
        limits: TableId,
    },
    /// Entry `v` is a position at which `places` has the value `v`, or -1 if there is none. Runs take the last.
    Writer {
        places: TableId,
    },
}

impl Computation {
    pub fn expr(&self) -> Option<Expr> {
        if let Computation::Each(expr) | Computation::RunningSum(expr) = self { Some(*expr) } else { None }
    }

    /// The tables that it names, outside any expression.
    pub fn arguments(&self) -> Vec<TableId> {
        match *self {
            Computation::Each(_) | Computation::RunningSum(_) => vec![],
            Computation::Totals(only) | Computation::Argsort { keys: only } | Computation::Writer { places: only } => {
                vec![only]
            }
            Computation::Tally { keys, limits, amounts } => [keys, limits].into_iter().chain(amounts).collect(),
            Computation::Bisect { keys, limits } => vec![keys, limits],
        }
    }
}

impl Spec {
    /// The tables that these expressions read.
    pub fn tables_in(&self, exprs: impl IntoIterator<Item = Expr>) -> impl Iterator<Item = TableId> {
        let cone = self.graph.cone(exprs.into_iter().filter(|&expr| self.graph[expr].uses.tables));
        cone.into_iter()
            .filter_map(|expr| if let Op::Read(table, _) = self.graph[expr].op { Some(table) } else { None })
    }

    /// The tables that a fact is about.
    pub fn tables_of(&self, fact: &Fact) -> impl Iterator<Item = TableId> {
        let whole = if let Fact::Sorted(stretch) | Fact::Distinct(stretch) = fact { Some(stretch.table) } else { None };
        self.tables_in(fact.exprs()).chain(whole)
    }

    /// These tables, and all that they are computed from, in order.
    pub fn with_sources(&self, tables: impl IntoIterator<Item = TableId>) -> Vec<TableId> {
        let mut needed = vec![false; self.tables.len()];
        tables.into_iter().for_each(|table| needed[table.0] = true);
        for (n, table) in self.tables.iter().enumerate().rev() {
            if let Some(how) = table.computed.as_ref().filter(|_| needed[n]) {
                self.tables_in(how.expr()).chain(how.arguments()).for_each(|source| needed[source.0] = true);
            }
        }
        (0..needed.len()).filter(|&n| needed[n]).map(TableId).collect()
    }
}
