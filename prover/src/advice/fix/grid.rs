//! Repairs to the grid: the order of its axes, their sizes and their semantics.

use itertools::Itertools;

use super::index::is_call;
use super::{Proposal, Scene};
use crate::advice::draft::{Edit, items};
use crate::reference::blocks::Layout;
use crate::spec::document::Value;
use crate::spec::graph::{Op, Var};
use crate::spec::syntax::{Ast, Infix, Kind};
use crate::spec::{Subject, Target};

const OTHER_STEPS: &str = "the grid runs other steps than before";

impl Scene<'_> {
    fn axes(&self) -> std::ops::Range<usize> {
        0..self.draft.spec.grid.len()
    }

    fn sizes(&self) -> &[Value] {
        items(&self.draft.root, "grid")
    }

    /// The grid axes that the subject does not use.
    pub(super) fn ignored_axes(&self) -> Vec<usize> {
        let used = self.draft.spec.graph.uses(self.draft.spec.exprs(self.subject)).axes;
        self.axes().filter(|axis| used >> axis & 1 == 0).collect()
    }

    /// "grid axis 0" or "grid axes 0 and 2".
    pub(super) fn named(axes: &[usize]) -> String {
        format!("grid {} {}", if axes.len() == 1 { "axis" } else { "axes" }, axes.iter().join(" and "))
    }

    /// Puts the axes in a new order wherever the spec lists or numbers them.
    fn reorder(&self, order: &[usize]) -> Option<Vec<Edit>> {
        let (draft, mut edits) = (self.draft, Vec::new());
        (!order.is_sorted()).then_some(())?;
        for list in ["grid", "grid_names", "dimension_semantics"].map(|key| items(&draft.root, key)) {
            edits.extend(list.iter().zip(order).map(|(to, &from)| Edit::new(to.span, draft.text(list[from].span))));
        }
        for subject in draft.spec.subjects().filter(|&subject| subject != Subject::Grid) {
            draft.each_node(subject, &mut |ast| match &ast.kind {
                // A lambda that ends in `*_` may name fewer axes than the grid has.
                Kind::Lambda { params, .. } if !params.is_empty() => {
                    let names = order.iter().map(|&from| params.get(from).map_or("_", |name| &name.text)).join(", ");
                    edits.push(Edit::new(params[0].span.to(params[params.len().min(order.len()) - 1].span), names));
                }
                Kind::Call { args, keywords, .. } if is_call(ast, &["program_id", "num_programs"]) => {
                    for axis in args.iter().chain(keywords.iter().map(|keyword| &keyword.1)) {
                        let moved = order.iter().position(|&from| axis.to_string() == from.to_string());
                        // An axis that is not a plain number cannot be followed, and this edit is then refused.
                        edits.push(Edit::new(axis.span, moved.map_or("None".into(), |to| to.to_string())));
                    }
                }
                _ => {}
            });
        }
        Some(edits)
    }
}

pub fn move_innermost(scene: &Scene) -> Option<Vec<Proposal>> {
    let ignored = scene.ignored_axes();
    let choices = ignored.iter().map(|&axis| vec![axis]).chain([ignored.clone()]).chain(scene.axes().map(|n| vec![n]));
    let repairs = choices.unique().filter_map(|moved| {
        let order = scene.axes().filter(|axis| !moved.contains(axis)).chain(moved.iter().copied()).collect_vec();
        let action = format!("move {} innermost, and renumber any `program_id` to match", Scene::named(&moved));
        Some(Proposal::new(action, None, scene.reorder(&order)?))
    });
    Some(repairs.collect())
}

pub fn parallel_first(scene: &Scene) -> Option<Vec<Proposal>> {
    let order = scene.axes().sorted_by_key(|&axis| !scene.draft.spec.grid[axis].parallel).collect_vec();
    let action = "move the parallel axes to the front of the grid, and renumber any `program_id` to match";
    Some(vec![Proposal::new(action.into(), None, scene.reorder(&order)?)])
}

pub fn mark_arbitrary(scene: &Scene) -> Option<Vec<Proposal>> {
    let (spec, ignored) = (scene.draft.spec, scene.ignored_axes());
    let parallel = scene.axes().filter(|&axis| spec.target == Target::Tpu && spec.grid[axis].parallel).collect_vec();
    let shared = parallel.iter().copied().filter(|axis| ignored.contains(axis)).collect_vec();
    // The parallel axes must stay a prefix, so they are given up from the last.
    let choices = (0..parallel.len()).rev().map(|from| parallel[from..].to_vec());
    let choices = Some(shared).filter(|_| scene.subject != Subject::Grid).into_iter().chain(choices);
    let repairs = choices.unique().map(|axes| {
        let edits = axes.iter().map(|&axis| Edit::new(spec.grid[axis].span, "\"arbitrary\"")).collect();
        Proposal::new(format!("mark {} \"arbitrary\"", Scene::named(&axes)), None, edits)
    });
    Some(repairs.collect())
}

/// `cdiv` for `//`.
pub fn round_up(scene: &Scene) -> Option<Vec<Proposal>> {
    let ignored = scene.ignored_axes();
    let rounded = scene.axes().filter(|axis| !ignored.contains(axis)).filter_map(|axis| {
        let Ast { span, kind: Kind::Chain(first, mut rest) } =
            scene.draft.parse(&scene.sizes()[axis], |p| p.expression())?
        else {
            return None;
        };
        let (_, divisor) = rest.pop_if(|link| link.0 == Infix::FloorDiv)?;
        let dividend = if rest.is_empty() { *first } else { Ast { span, kind: Kind::Chain(first, rest) } };
        Some((axis, Edit::new(span, format!("cdiv({dividend}, {divisor})"))))
    });
    let (axes, edits): (Vec<usize>, Vec<Edit>) = rounded.unzip();
    let change = "the kernel now runs on a partial last block too, whose padding it may have to mask";
    Some(vec![Proposal::new(format!("round {} up with `cdiv`", Scene::named(&axes)), Some(change), edits)])
}

/// The grid axis that each dimension's index is, with the dimension, where the axis has a static size.
fn plain_axes(scene: &Scene) -> Vec<(usize, usize)> {
    let spec = scene.draft.spec;
    let dims = spec.operand(scene.subject).dims.iter().enumerate();
    let plain = dims.filter_map(|(at, dim)| match spec.graph[dim.index].op {
        Op::Var(Var::Axis(axis)) if spec.graph[spec.grid[axis].size].uses.is_static() => Some((axis, at)),
        _ => None,
    });
    plain.unique_by(|pair| pair.0).collect()
}

pub fn swap_sizes(scene: &Scene) -> Option<Vec<Proposal>> {
    let (layout, grid, sizes) = (Layout::new(scene.world, scene.subject), &scene.world.grid, scene.sizes());
    let crossed = |&((a, x), (b, y)): &((usize, usize), (usize, usize))| {
        grid[a] != grid[b] && (grid[a], grid[b]) == (layout.dims[y].count, layout.dims[x].count)
    };
    let repairs = plain_axes(scene).into_iter().tuple_combinations().filter(crossed).map(|((a, _), (b, _))| {
        let edits = [(a, b), (b, a)].map(|(to, from)| Edit::new(sizes[to].span, scene.draft.text(sizes[from].span)));
        Proposal::new(format!("swap the sizes of {}", Scene::named(&[a, b])), Some(OTHER_STEPS), edits.into())
    });
    Some(repairs.collect())
}

/// Gives an axis one step for each block that it counts.
pub fn resize(scene: &Scene) -> Option<Vec<Proposal>> {
    let (draft, layout, all) = (scene.draft, Layout::new(scene.world, scene.subject), plain_axes(scene));
    let wrong = all.iter().copied().filter(|&(axis, at)| scene.world.grid[axis] != layout.dims[at].count).collect_vec();
    (!wrong.is_empty()).then_some(())?;
    let repairs = [wrong, all].into_iter().dedup().filter_map(|pairs| {
        let (axes, edits): (Vec<usize>, Vec<Edit>) = pairs
            .iter()
            .map(|&(axis, at)| {
                Some((axis, draft.set(&scene.sizes()[axis], &draft.block_count(&layout.operand.dims[at])?)))
            })
            .collect::<Option<_>>()?;
        let action = format!("give {} one step for each block of `{}`", Scene::named(&axes), scene.name());
        Some(Proposal::new(action, Some(OTHER_STEPS), edits))
    });
    Some(repairs.collect())
}
