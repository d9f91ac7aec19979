//! The shapes of tables as terms, for facts that read them.

use rustc_hash::FxHashMap;

use super::{Node, Term, Terms, ZERO};
use crate::spec::Spec;
use crate::spec::graph::{Binary, Expr, Graph, Op};

impl Terms {
    /// An axis whose size is neither a number nor a parameter is taken to be as long as int32 allows.
    pub fn shape(&mut self, graph: &Graph, shape: &[Expr]) -> Vec<Term> {
        let sizes = shape.iter().map(|&size| match (graph.constant(size), &graph[size].op) {
            (None, &Op::Param(id)) => {
                let param = self.intern(Node::Param(id));
                self.intern(Node::Exact(param))
            }
            (size, _) => self.int(size.and_then(|size| size.try_into().ok()).unwrap_or(i32::MAX)),
        });
        sizes.collect()
    }

    /// The same wherever `root` is defined and its reads are in bounds. A fact is stated of values that the kernel never
    /// has, too, and must not be a fault at those.
    pub fn with_reads_clamped(&mut self, launch: &Spec, root: Term) -> Term {
        let (root, mut done) = (self.total(root), FxHashMap::default());
        let is_open = |term: Term| self.traits(term).may_fault && self.traits(term).has_variables;
        for term in self.parts_where([root], is_open) {
            let mut operands: Vec<Term> = self[term].operands().iter().map(|it| *done.get(it).unwrap_or(it)).collect();
            if let Node::Read(table, _) = self[term]
                && let Some(table) = launch.tables.get(table.0)
            {
                for (at, size) in operands.iter_mut().zip(self.shape(&launch.graph, &table.shape)) {
                    let (last, above) = (self.offset(size, -1), self.binary(Binary::Max, *at, ZERO));
                    *at = self.binary(Binary::Min, above, last);
                }
            }
            let is_a_promise = matches!(self[term], Node::Binary(Binary::MultipleOf, ..));
            done.insert(term, if is_a_promise { operands[0] } else { self.rebuild(term, &operands) });
        }
        *done.get(&root).unwrap_or(&root)
    }
}
