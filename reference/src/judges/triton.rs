//! What Triton lowering refuses.

use super::site;
use crate::eval::product;
use crate::view::View;
use crate::{Eval, Fault, tuple};
use gridproof_model::spec::{Block, Subject};

pub fn pow2(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let site = site(eval, subject);
    let shape = View::new(eval, site).shape;
    let fine = shape.contains(&0) || shape.iter().all(|size| size.count_ones() == 1);
    let message = format!("`{}` has shape {}, which Triton cannot hold", site.label.name, tuple(&shape));
    (!fine).then(|| Fault::new(site.index_span, message, format!("{} elements is not a power of two", product(&shape))))
}

pub fn grid(eval: &mut Eval, _: Subject) -> Option<Fault> {
    let mut grid = eval.world.grid.clone();
    grid[..eval.spec().vmapped].reverse();
    grid.rotate_left(eval.spec().vmapped);
    let last_too_large = grid.iter().rposition(|&size| size > 65535).map_or(0, |at| at + 1);
    let merged = &grid[..grid.len().saturating_sub(2).max(last_too_large)];
    let label = format!("{} merge into CUDA's x axis, which must stay below 2**31 - 1", tuple(merged));
    (product(merged) >= i32::MAX.into()).then(|| {
        Fault::new(
            eval.spec().label.span,
            format!("the grid {} is too large to launch", tuple(&eval.world.grid)),
            label,
        )
    })
}

pub fn features(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let spec = eval.spec();
    let (span, feature) = if subject == Subject::Grid {
        (spec.grid.iter().find(|axis| spec.graph[axis.size].uses.tables)?.span, "a dynamic grid bound")
    } else {
        let operand = spec.operand(subject);
        let padded = operand
            .dims
            .iter()
            .find(|dim| matches!(dim.block, Block::Element { low, high, .. } if eval.values(&[low, high]) != [0, 0]));
        match padded {
            Some(dim) => (dim.block_span, "`Element` padding"),
            None if spec.graph.uses(operand.map()).tables => (operand.map_span, "scalar prefetch"),
            None if operand.buffers.is_some() || operand.lookahead || operand.revisit_any => {
                (operand.label.span, "`pipeline_mode`")
            }
            None => return None,
        }
    };
    Some(Fault::new(span, format!("`{}` uses {feature}", spec.label(subject).name), "Triton does not support this"))
}
