//! Notes an input whose last, partial block no step reads. That is legal, and usually a `//` that should be `cdiv`.
//!
//! Only an axis that follows one grid axis is looked at, so a causal or a sparse kernel gets no note.

use crate::check::{self, Effort, Options};
use crate::reference::{Eval, World};
use crate::spec::graph::{Binary, Op, Var};
use crate::spec::{Block, Instance, Spec};

pub fn unread(spec: &Spec, options: &Options) -> Vec<String> {
    let (graph, mut notes) = (&spec.graph, Vec::new());
    for operand in spec.operands.iter().filter(|operand| !operand.output) {
        for (at, dim) in operand.dims.iter().enumerate() {
            let (Block::Blocked(block), &Op::Var(Var::Axis(axis))) = (dim.block, &graph[dim.index].op) else {
                continue;
            };
            let steps = spec.grid[axis].size;
            let is_short = |instance: &Instance| {
                let [extent, block, steps] =
                    [dim.extent, block, steps].map(|it| Eval::new(&World::new(spec, instance)).value(it));
                (block > 0 && extent % block != 0 && steps == extent / block && steps > 0)
                    .then_some((steps * block, extent))
            };
            let ends = match [dim.extent, block, steps].map(|size| graph.constant(size)) {
                [Some(_), Some(_), Some(_)] => {
                    is_short(&Instance { params: spec.params.iter().map(|it| it.min).collect(), tables: vec![] })
                }
                _ if matches!(graph[steps].op, Op::Binary(Binary::FloorDiv, ..)) && !graph[steps].uses.tables => {
                    uneven(spec, options).iter().find_map(is_short)
                }
                _ => None,
            };
            notes.extend(ends.map(|(from, to)| {
                let name = &operand.label.name;
                format!("no step reads `{name}` from {from} to {to} on axis {at}; if one should, round grid axis {axis} up with `cdiv`")
            }));
        }
    }
    notes
}

/// Some admitted instances with sizes that little divides.
fn uneven(spec: &Spec, options: &Options) -> Vec<Instance> {
    let Ok(Ok(least)) = check::smallest_instance(spec, &Options { effort: Effort::Quick, ..options.clone() }) else {
        return vec![];
    };
    let instances = [4099, 1, 0].map(|more| {
        let params = least.params.iter().zip(&spec.params).map(|(value, param)| (value + more).min(param.max));
        Instance { params: params.collect(), tables: least.tables.clone() }
    });
    let budget = &mut crate::reference::Budget { left: 1 << 16, cancel: &options.cancel };
    instances.into_iter().filter(|it| crate::reference::admits(&World::new(spec, it), budget) == Ok(Ok(()))).collect()
}
