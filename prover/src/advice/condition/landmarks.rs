//! The sizes in a spec that a condition is likely to mention.

use itertools::Itertools;

use crate::advice::draft::Draft;
use crate::check::Check;
use crate::reference::{Eval, World};
use crate::spec::graph::{Binary, Op};
use crate::spec::{Block, Expr, Subject};

const MOST_OF_A_KIND: usize = 8;

/// `cdiv(size, per)`, as the author would write it.
#[derive(Clone)]
pub struct Amount {
    pub text: String,
    size: Expr,
    per: Option<Expr>,
}

pub struct Landmarks {
    /// Block sizes, and whatever else is divided by.
    pub divisors: Vec<Amount>,
    /// Lengths of axes, in blocks and in elements.
    pub limits: Vec<Amount>,
    /// The numbers that are added to something, or taken from it, with both signs.
    pub offsets: Vec<i128>,
    /// The parameters that something divides.
    pub divided: Vec<usize>,
}

impl Amount {
    pub fn value(&self, world: &World) -> i128 {
        let mut eval = Eval::new(world);
        let per = self.per.map_or(1, |per| eval.value(per).max(1));
        (eval.value(self.size) + per - 1).div_euclid(per)
    }
}

impl Landmarks {
    pub fn new(draft: &Draft, open: &[&Check]) -> Self {
        let (spec, graph) = (draft.spec, &draft.spec.graph);
        let plain = |size: Expr| Amount { text: draft.size(size), size, per: None };
        let (mut divisors, mut limits) = (spec.cluster.iter().map(|axis| axis.size).collect_vec(), Vec::new());
        let mut computed = spec.grid.iter().map(|axis| axis.size).collect_vec();
        let (mut dividends, mut offsets) = (Vec::new(), Vec::new());
        for subject in open.iter().map(|check| check.subject).dedup() {
            computed.extend(spec.exprs(subject));
            match subject {
                Subject::Operand(n) => {
                    for dim in &spec.operands[n].dims {
                        if let (Block::Blocked(size), Some(text)) = (dim.block, draft.block_count(dim)) {
                            divisors.push(size);
                            dividends.extend((graph.constant(size) != Some(1)).then_some(dim.extent));
                            limits.push(Amount { text, size: dim.extent, per: Some(size) });
                        }
                        limits.push(plain(dim.extent));
                    }
                }
                Subject::Site(n) => limits.extend(spec.sites[n].shape.iter().copied().map(plain)),
                Subject::Grid | Subject::Note(_) => {}
            }
        }
        for expr in graph.cone(computed) {
            match graph[expr].op {
                Op::Binary(op, dividend, divisor) if op.divides() && graph[divisor].uses.is_static() => {
                    divisors.push(divisor);
                    dividends.push(dividend);
                }
                Op::Binary(Binary::Add | Binary::Sub, a, b) => {
                    offsets.extend([a, b].into_iter().filter_map(|side| graph.constant(side)).flat_map(|n| [n, -n]));
                }
                // The shape of a known table has no text of its own.
                Op::Read(table, _) if spec.tables[table.0].values.is_none() => {
                    limits.extend(spec.tables[table.0].shape.iter().copied().map(plain));
                }
                _ => {}
            }
        }
        let few = |amounts: Vec<Amount>| {
            amounts.into_iter().unique_by(|each| each.text.clone()).take(MOST_OF_A_KIND).collect()
        };
        let param = |expr| if let Op::Param(id) = graph[expr].op { Some(id.0) } else { None };
        let divided = graph.cone(dividends).into_iter().filter_map(param).collect();
        let offsets = offsets.into_iter().unique().take(MOST_OF_A_KIND).collect();
        Landmarks { offsets, divided, divisors: few(divisors.into_iter().map(plain).collect()), limits: few(limits) }
    }
}
