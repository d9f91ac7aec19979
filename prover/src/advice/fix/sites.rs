//! Repairs to accesses, copies and barrier operations, and to reads of tables.

use itertools::Itertools;

use super::index::{clamped, factors, is_call, is_sum, remainder_last};
use super::{Proposal, Scene};
use crate::advice::draft::{Edit, cdiv, enclosed, get, items, minus};
use crate::reference::Eval;
use crate::reference::view::{Pick, View};
use crate::spec::graph::Op;
use crate::spec::syntax::{Ast, Infix, Kind};
use crate::spec::{IndexKind, Site, Subject};

impl<'a> Scene<'a> {
    fn site(&self) -> Option<&'a Site> {
        matches!(self.subject, Subject::Site(_)).then(|| self.draft.spec.site(self.subject))
    }

    fn eval(&self) -> Eval<'a> {
        self.fault.points.last().map_or_else(|| Eval::at_start(self.world, self.subject), |at| Eval::at(self.world, at))
    }

    fn view(&self) -> Option<View<'a>> {
        Some(View::new(&mut self.eval(), self.site()?))
    }

    fn written(&self, pick: &Pick) -> Option<Ast> {
        self.draft.indexers(self.subject).concat().into_iter().find(|item| item.span == pick.index.span)
    }

    /// The index that the fault underlines: as written, with its values, and with the length of its axis.
    fn culprit(&self) -> Option<(Ast, Pick<'a>, String)> {
        let (site, view) = (self.site()?, self.view()?);
        let (at, pick) = view.picks().find_position(|pick| pick.index.span == self.fault.span)?;
        let extent = site.shape.get(at).map_or(pick.extent.to_string(), |&extent| self.draft.size(extent));
        Some((self.written(pick)?, pick.clone(), enclosed(extent)))
    }
}

/// The start and the size of `ds(start, size)`.
fn start_and_size(item: &Ast) -> Option<(&Ast, &Ast)> {
    match &item.kind {
        Kind::Call { args, .. } if is_call(item, &["ds", "dslice", "Slice"]) => args.first().zip(args.get(1)),
        _ => None,
    }
}

pub fn clamp_table_read(scene: &Scene) -> Option<Vec<Proposal>> {
    let (draft, spec, mut eval) = (scene.draft, scene.draft.spec, scene.eval());
    let nodes = spec.graph.cone(spec.exprs(scene.subject)).into_iter().map(|expr| &spec.graph[expr]);
    let (table, indices) = nodes.filter(|node| node.span == scene.fault.span).find_map(|node| match &node.op {
        Op::Read(table, indices) => Some((table.0, indices)),
        _ => None,
    })?;
    let mut written = Vec::new();
    draft.each_node(scene.subject, &mut |ast| match &ast.kind {
        Kind::Subscript(_, items) if ast.span == scene.fault.span => written.clone_from(items),
        _ => {}
    });
    let (values, table, shape) = (eval.values(indices), &spec.tables[table], &scene.world.table_shapes[table]);
    (written.len() == values.len()).then_some(())?;
    let repairs = [false, true].map(|both_ends| {
        let edits = (0..values.len()).filter(|&at| !(0..shape[at]).contains(&values[at])).map(|at| {
            let size =
                spec.graph.constant(table.shape[at]).map_or_else(|| draft.size(table.shape[at]), |n| n.to_string());
            let (last, below) = (minus(&enclosed(size), "1"), values[at] < 0);
            Edit::new(written[at].span, clamped(&written[at], below || both_ends, !below || both_ends, &last))
        });
        let change = "a read outside the table now gives its nearest entry";
        Proposal::new(format!("clamp the index into table `{}`", table.name), Some(change), edits.collect())
    });
    Some(repairs.into())
}

pub fn wrap_index(scene: &Scene) -> Option<Vec<Proposal>> {
    let (item, pick, extent) = scene.culprit().filter(|(_, pick, _)| !pick.index.keeps_axis())?;
    let index = scene.draft.resolve(scene.subject, &item);
    let repair = |action: &str, edit| {
        let change = "an index outside the array now wraps around";
        Proposal::new(format!("{action} the index of `{}`", scene.name()), Some(change), vec![edit])
    };
    let moved = remainder_last(&index).into_iter();
    let moved = moved.map(|text| repair("take the remainder last in", Edit::new(index.span, text)));
    // Barriers and a few slots are used as a ring, and other memory is not.
    let ring = (scene.site()?.is_barrier() || pick.extent <= super::body::MOST_SLOTS)
        && !scene.draft.spec.graph.uses(pick.index.exprs()).is_static();
    let wrapped = ring.then(|| repair("wrap", Edit::new(item.span, format!("{} % {extent}", enclosed(&item)))));
    Some(moved.chain(wrapped).collect())
}

/// `n - 1` for `-1`, which on a ref does not count from the end.
pub fn count_from_the_end(scene: &Scene) -> Option<Vec<Proposal>> {
    let (item, pick, extent) = scene.culprit().filter(|(_, pick, _)| pick.start < 0)?;
    let start = if pick.index.keeps_axis() { start_and_size(&item)?.0 } else { &item };
    scene.draft.spec.graph.uses(pick.index.exprs()).is_static().then_some(())?;
    let action = format!("count the index of `{}` from the end of its axis", scene.name());
    let edit = Edit::new(start.span, minus(&extent, &(-pick.start).to_string()));
    Some(vec![Proposal::new(action, Some(super::body::FROM_THE_END), vec![edit])])
}

/// `[n]` in a loop, for `[0:8:2]`.
pub fn loop_over_barriers(scene: &Scene) -> Option<Vec<Proposal>> {
    let (draft, view, entry) = (scene.draft, scene.view()?, scene.draft.entry(scene.subject));
    let words = draft.spec.source.text.split(|c: char| !c.is_alphanumeric() && c != '_').collect_vec();
    let names = std::iter::once("n".to_owned()).chain((1..).map(|n| format!("n{n}")));
    let unused = names.filter(|name| !words.contains(&name.as_str()));
    let (mut edits, mut loops) = (Vec::new(), Vec::new());
    // An earlier indexer has to keep its axes for those after it.
    for (pick, name) in view.indexers.last()?.iter().filter(|pick| pick.step != 1).zip(unused) {
        let (item, step) = (scene.written(pick).filter(|_| pick.size > 0)?, draft.size(pick.index.step()?));
        let range = match (start_and_size(&item), &pick.index.kind) {
            (Some((start, size)), _) => {
                edits.push(Edit::new(item.span, format!("{} + {name} * {}", enclosed(start), enclosed(&step))));
                size.to_string()
            }
            (None, IndexKind::Clipped { start, stop, .. }) => {
                edits.push(Edit::new(item.span, &name));
                // A bound that Python clips or counts from the end is given by its value.
                let bound = |written: &Option<_>, value: i128| match *written {
                    Some(bound) if scene.eval().value(bound) == value => draft.size(bound),
                    _ => value.to_string(),
                };
                let end = stop.map_or(pick.extent, |stop| {
                    crate::reference::view::clip_bound(scene.eval().value(stop), pick.extent)
                });
                format!("{}, {}, {step}", bound(start, pick.start), bound(stop, end))
            }
            _ => return None,
        };
        loops.push(format!("{name} in range({range})"));
    }
    (!loops.is_empty()).then_some(())?;
    edits.push(draft.append(entry, "loops", &loops, Some(get(entry, "index")?.span)));
    let action = format!("replace the strided slice of `{}` with a loop", scene.name());
    Some(vec![Proposal::new(action, Some("the operation now runs once on each barrier of the slice"), edits)])
}

pub fn pad_slice(scene: &Scene) -> Option<Vec<Proposal>> {
    let (draft, view, (site, transfer)) = (scene.draft, scene.view()?, scene.draft.spec.copy(scene.subject));
    let axis = if transfer.is_multicast() { 0 } else { transfer.valid_axis(site)? };
    let blocks =
        transfer.collective.iter().try_fold(1i64, |n, &at| n.checked_mul(scene.world.cluster[at].try_into().ok()?))?;
    let padded = |size: &str| match cdiv(size, &blocks.to_string()) {
        shares if shares.parse::<i64>().is_ok() => {
            shares.parse::<i128>().map_or(shares, |n| (n * i128::from(blocks)).to_string())
        }
        shares => format!("{shares} * {blocks}"),
    };
    let pick = view.indexers.last().and_then(|last| last.iter().filter(|pick| pick.index.keeps_axis()).nth(axis));
    let item = pick.and_then(|pick| scene.written(pick));
    let (what, edit) = match (item.as_ref().and_then(start_and_size), &item) {
        (Some((_, size)), _) => ("slice", Edit::new(size.span, padded(&size.to_string()))),
        (_, Some(Ast { span, kind: Kind::Slice([start, Some(stop), None]) })) => {
            let start = start.as_ref().map_or("0".into(), ToString::to_string);
            let size = padded(&if start == "0" { stop.to_string() } else { minus(&enclosed(stop), &start) });
            (
                "slice",
                if start == "0" {
                    Edit::new(stop.span, size)
                } else {
                    Edit::new(*span, format!("ds({start}, {size})"))
                },
            )
        }
        _ => {
            let at = view.axes().get(axis)?.0;
            (
                "array",
                draft.set(items(draft.entry(scene.subject), "shape").get(at)?, &padded(&draft.size(site.shape[at]))),
            )
        }
    };
    let action = format!("pad the {what} of `{}` to a multiple of {blocks} on axis {axis}", scene.name());
    Some(vec![Proposal::new(action, Some("the copy moves padding too, which the kernel must ignore"), vec![edit])])
}

pub fn fit_buffer(scene: &Scene) -> Option<Vec<Proposal>> {
    let (mut shape, (site, transfer)) = (scene.view()?.shape, scene.draft.spec.copy(scene.subject));
    if let Some(axis) = transfer.valid_axis(site) {
        transfer.collective.iter().for_each(|&at| shape[axis] /= scene.world.cluster[at]);
    }
    let edit = Edit::new(transfer.smem_shape.as_ref()?.1, format!("{shape:?}"));
    let action = format!("give the buffer of `{}` the shape of one block's share", scene.name());
    Some(vec![Proposal::new(action, Some("the buffer has another shape"), vec![edit])])
}

/// Takes the index that the first block of the cluster has.
pub fn drop_block_offset(scene: &Scene) -> Option<Vec<Proposal>> {
    let (draft, (_, transfer)) = (scene.draft, scene.draft.spec.copy(scene.subject));
    let names = transfer.collective.iter().filter_map(|&at| draft.spec.cluster[at].name.as_deref()).collect_vec();
    let lets = draft.lets(scene.subject).into_iter().map(|binding| binding.value);
    let edits = draft.indexers(scene.subject).concat().into_iter().chain(lets).filter_map(|old| {
        let mut new = old.clone();
        at_zero(&mut new, &names).then(|| Edit::new(old.span, new))
    });
    let action = format!("give every block the same slice of `{}`", scene.name());
    Some(vec![Proposal::new(action, Some("the copy alone now offsets each block's share"), edits.collect())])
}

/// Sets the named cluster axes to 0, and tidies up. Returns whether there were any.
fn at_zero(ast: &mut Ast, names: &[&str]) -> bool {
    let is_zero = |ast: &Ast| matches!(ast.kind, Kind::Int(0));
    let named = match &ast.kind {
        Kind::Name(name) => names.contains(&name.as_str()),
        Kind::Call { args, .. } if is_call(ast, &["axis_index"]) => {
            args.iter().any(|arg| matches!(&arg.kind, Kind::Str(name) if names.contains(&name.as_str())))
        }
        _ => false,
    };
    let inside = ast.children_mut().into_iter().fold(false, |any, child| crate::deep(|| at_zero(child, names)) | any);
    if named || (inside && factors(ast).into_iter().any(is_zero)) {
        ast.kind = Kind::Int(0);
    } else if inside
        && is_sum(ast)
        && let Kind::Chain(first, rest) = &mut ast.kind
    {
        rest.retain(|link| !is_zero(&link.1));
        if is_zero(first) && rest.first().is_some_and(|link| link.0 == Infix::Add) {
            **first = rest.remove(0).1;
        }
        if rest.is_empty() {
            ast.kind = first.kind.clone();
        }
    }
    named || inside
}
