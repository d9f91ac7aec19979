//! Repairs to an operand's index map.

use itertools::Itertools;

use super::index::{clamped, factors, is_call, remainder_last};
use super::{Proposal, Scene};
use crate::advice::draft::{Edit, enclosed, items, minus};
use crate::reference::blocks::Layout;
use crate::spec::graph::{Binary, Op};
use crate::spec::syntax::{Ast, Kind};
use crate::spec::{Block, Dim};

const OTHER_BLOCKS: Option<&str> = Some("steps get other blocks than before");

impl Scene<'_> {
    fn dims(&self) -> &[Dim] {
        &self.draft.spec.operand(self.subject).dims
    }

    /// What the index map returns for each dimension, as written.
    fn results(&self) -> Option<Vec<Ast>> {
        let Kind::Lambda { body, .. } = self.draft.index_map(self.subject)?.kind else { return None };
        Some(match body.kind {
            Kind::Tuple(items) | Kind::List(items) => items,
            _ => vec![*body],
        })
    }

    /// The same, seen through `let` names.
    fn resolved_results(&self) -> Option<Vec<Ast>> {
        Some(self.results()?.iter().map(|result| self.draft.resolve(self.subject, result)).collect())
    }
}

/// `i` for `i * 128`.
pub fn drop_multiplication(scene: &Scene) -> Option<Vec<Proposal>> {
    let (graph, layout) = (&scene.draft.spec.graph, Layout::new(scene.world, scene.subject));
    let mut eval = crate::reference::Eval::new(scene.world);
    let (mut by_block_size, mut all) = (Vec::new(), Vec::new());
    for ((result, dim), sizes) in scene.resolved_results()?.iter().zip(scene.dims()).zip(&layout.dims) {
        let (Op::Binary(Binary::Mul, a, b), factors, true) = (&graph[dim.index].op, factors(result), sizes.tile) else {
            continue;
        };
        let (factor, kept) = match (graph[*a].uses.is_static(), graph[*b].uses.is_static(), &factors[..]) {
            (false, true, [kept @ .., _]) if !kept.is_empty() => (*b, kept),
            (true, false, [_, kept]) => (*a, std::slice::from_ref(kept)),
            _ => continue,
        };
        let text = if let [only] = kept { only.to_string() } else { kept.iter().map(enclosed).join(" * ") };
        all.push(Edit::new(result.span, text));
        by_block_size.extend(all.last().filter(|_| eval.value(factor) == sizes.size).cloned());
    }
    let repair =
        |what, edits| Proposal::new(format!("drop the {what} in the map of `{}`", scene.name()), OTHER_BLOCKS, edits);
    let others = (all != by_block_size).then(|| repair("multiplication", all));
    Some([repair("multiplication by the block size", by_block_size)].into_iter().chain(others).collect())
}

/// `i * 128` for `i`, where the map must return an element.
pub fn multiply(scene: &Scene) -> Option<Vec<Proposal>> {
    let (draft, results) = (scene.draft, scene.results()?);
    let edits = results.iter().zip(scene.dims()).filter_map(|(result, dim)| {
        let Block::Element { size, .. } = dim.block else { return None };
        let (size, resolved) = (enclosed(draft.size(size)), draft.resolve(scene.subject, result));
        let step = match factors(&resolved)[..] {
            _ if draft.spec.graph[dim.index].uses.is_static() => return None,
            [step] | [step, Ast { kind: Kind::Int(_), .. }] | [Ast { kind: Kind::Int(_), .. }, step] => step,
            _ => return None,
        };
        Some(Edit::new(result.span, format!("{} * {size}", enclosed(step))))
    });
    let action = format!("advance the window of `{}` by its own size", scene.name());
    Some(vec![Proposal::new(action, OTHER_BLOCKS, edits.collect())])
}

pub fn swap_results(scene: &Scene) -> Option<Vec<Proposal>> {
    let (draft, results, layout) = (scene.draft, scene.results()?, Layout::new(scene.world, scene.subject));
    let axes = |at: usize| draft.spec.graph[scene.dims()[at].index].uses.axes;
    let plausible = |&(a, b): &(usize, usize)| {
        axes(a).count_ones() <= 1
            && axes(b).count_ones() <= 1
            && axes(a) != axes(b)
            && layout.dims[a].count != layout.dims[b].count
    };
    let repairs = (0..results.len()).tuple_combinations().filter(plausible).map(|(a, b)| {
        let edits = [(a, b), (b, a)].map(|(to, from)| Edit::new(results[to].span, &results[from]));
        Proposal::new(format!("swap axes {a} and {b} in the map of `{}`", scene.name()), OTHER_BLOCKS, edits.into())
    });
    Some(repairs.collect())
}

/// `i * num_j + j` for `j`, or for `i`. The array grows only if it has no room.
pub fn flatten(scene: &Scene) -> Option<Vec<Proposal>> {
    let (draft, spec, results) = (scene.draft, scene.draft.spec, scene.results()?);
    let Kind::Lambda { params, .. } = draft.index_map(scene.subject)?.kind else { return None };
    let (mut fitting, mut growing) = (Vec::new(), Vec::new());
    for (axis, (at, dim)) in scene.ignored_axes().into_iter().cartesian_product(scene.dims().iter().enumerate()) {
        let (used, result) = (spec.graph[dim.index].uses.axes, &results[at]);
        if used.count_ones() > 1 || !dim.block.is_tile() || !spec.graph[spec.grid[axis].size].uses.is_static() {
            continue;
        }
        let written = params.get(axis).map(|name| name.text.clone());
        let name = written.filter(|name| name != "_").unwrap_or(format!("program_id({axis})"));
        let size = |axis: usize| enclosed(draft.size(spec.grid[axis].size));
        let flat = match used.trailing_zeros() as usize {
            _ if used == 0 => name,
            other if other > axis => format!("{name} * {} + {result}", size(other)),
            _ => format!("{} * {} + {name}", enclosed(result), size(axis)),
        };
        let action = format!("flatten {} into the map of `{}`", Scene::named(&[axis]), scene.name());
        let edit = Edit::new(result.span, flat);
        let change = "steps that shared a block now have one each";
        fitting.push(Proposal::new(action.clone(), Some(change), vec![edit.clone()]));
        let (extent, steps) = (enclosed(draft.size(dim.extent)), size(axis));
        let product = extent.parse::<i64>().ok().zip(steps.parse().ok()).and_then(|(a, b)| a.checked_mul(b));
        let larger = product.map_or(format!("{steps} * {extent}"), |product| product.to_string());
        let shape = draft.set(items(draft.entry(scene.subject), "shape").get(at)?, &larger);
        let change = "the output grows, and steps that shared a block now have one each";
        growing.push(Proposal::new(action + ", and enlarge it", Some(change), vec![edit, shape]));
    }
    Some([fitting, growing].concat())
}

/// `i * num_j + j` for a mixture of the two axes that has another stride.
pub fn correct_stride(scene: &Scene) -> Option<Vec<Proposal>> {
    let (draft, spec, results) = (scene.draft, scene.draft.spec, scene.results()?);
    let Kind::Lambda { params, .. } = draft.index_map(scene.subject)?.kind else { return None };
    let repairs = results.iter().zip(scene.dims()).filter_map(|(result, dim)| {
        let uses = spec.graph[dim.index].uses;
        let (outer, inner) = (0..spec.grid.len()).filter(|axis| uses.axes >> axis & 1 == 1).collect_tuple()?;
        let size = spec.grid[inner].size;
        (dim.block.is_tile() && !uses.tables && !uses.partial && spec.graph[size].uses.is_static()).then_some(())?;
        let flat =
            format!("{} * {} + {}", params.get(outer)?.text, enclosed(draft.size(size)), params.get(inner)?.text);
        let action =
            format!("flatten {} in row-major order in the map of `{}`", Scene::named(&[outer, inner]), scene.name());
        Some(Proposal::new(action, OTHER_BLOCKS, vec![Edit::new(result.span, flat)]))
    });
    Some(repairs.collect())
}

pub fn wrap_blocks(scene: &Scene) -> Option<Vec<Proposal>> {
    let action = format!("take the remainder last in the map of `{}`", scene.name());
    let results = scene.resolved_results()?;
    let edits =
        results.iter().flat_map(|result| remainder_last(result).into_iter().map(|text| Edit::new(result.span, text)));
    Some(edits.map(|edit| Proposal::new(action.clone(), OTHER_BLOCKS, vec![edit])).collect())
}

/// Only where a table says which block to take. Its padding and its lengths are clamped in real kernels, and any other
/// clamp would only hide a wrong grid or map.
pub fn clamp_blocks(scene: &Scene) -> Option<Vec<Proposal>> {
    let operand = scene.draft.spec.operand(scene.subject);
    (!operand.output && scene.draft.spec.graph.uses(operand.map()).tables).then_some(())?;
    let (draft, results, layout) = (scene.draft, scene.results()?, Layout::new(scene.world, scene.subject));
    let corners = [vec![0; scene.world.grid.len()], scene.world.grid.iter().map(|size| size - 1).collect()];
    let steps = corners.iter().chain(scene.fault.points.last().map(|point| &point.step));
    let windows = steps.map(|step| layout.window_at(step)).collect_vec();
    let edits = |both_ends: bool| {
        let dims = results.iter().zip(scene.dims()).enumerate();
        let edits = dims.filter_map(|(at, (result, dim))| {
            let below = windows.iter().any(|window| window[at] < 0);
            let above = windows.iter().any(|window| i128::from(window[at]) >= layout.dims[at].count);
            let last = match dim.block {
                Block::Element { size, .. } => minus(&draft.size(dim.extent), &draft.size(size)),
                _ => minus(&enclosed(draft.block_count(dim)?), "1"),
            };
            (below || above)
                .then(|| Edit::new(result.span, clamped(result, below || both_ends, above || both_ends, &last)))
        });
        edits.collect_vec()
    };
    let change =
        "a step that was out of bounds now gets the nearest block; skip it with `pl.when` if it must not count";
    let action = format!("clamp the block index of `{}`", scene.name());
    Some(
        [false, true]
            .map(edits)
            .into_iter()
            .dedup()
            .map(|edits| Proposal::new(action.clone(), Some(change), edits))
            .collect(),
    )
}

/// `b` for `where(test, a, b)`.
pub fn drop_special_case(scene: &Scene) -> Option<Vec<Proposal>> {
    let action = format!("drop the special case in the map of `{}`", scene.name());
    let edits = scene.resolved_results()?.into_iter().flat_map(|result| {
        let arms = match &result.kind {
            Kind::Conditional { then, otherwise, .. } => vec![&**otherwise, then],
            Kind::Call { args, .. } if is_call(&result, &["where", "select"]) => args.iter().skip(1).rev().collect(),
            _ => vec![],
        };
        // A constant arm is the special case itself.
        let general = arms.into_iter().filter(|arm| !matches!(arm.kind, Kind::Int(_)));
        general.map(|arm| Edit::new(result.span, arm)).collect_vec()
    });
    Some(edits.map(|edit| Proposal::new(action.clone(), OTHER_BLOCKS, vec![edit])).collect())
}
