//! Writes the keys of sites that the rules about fit need.
//!
//! Most are about how the kernel is written, which terms have forgotten. So they come from the program's own views.

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::buffers::{memory_of, size};
use super::document::keys_of;
use crate::flow::record::{Note, Role, Site};
use crate::flow::visible::{self, Sight, Sights};
use crate::spec::program::{Action, Blocked, Change, Copy, Item, RefId, Statement, View};
use crate::spec::{Block, Dtype, Expr, Keys, NoteKind, Program, RuleId, Target, TpuMemory};

pub struct Fitting<'p> {
    program: &'p Program,
    /// By their numbers.
    statements: Vec<&'p Statement>,
    sights: Sights,
    /// The refs with a promise of no store, and whether that is for the whole ref.
    promised: FxHashMap<RefId, bool>,
}

/// What the compiler sees of a view on one axis of its array.
#[derive(Clone, Copy)]
struct Cut {
    offset: Sight,
    size: Sight,
    is_whole: bool,
}

fn is_whole(change: &Change) -> bool {
    matches!(change, Change::Index { items, .. } if items.iter().all(|item| matches!(item, Item::Whole)))
}

fn is_an_index(change: &Change) -> bool {
    matches!(change, Change::Index { .. })
}

impl<'p> Fitting<'p> {
    /// `None` if the program names no device.
    pub fn new(program: &'p Program) -> Option<Self> {
        program.launch.fit.as_ref()?;
        let statements = program.statements().sorted_by_key(|it| it.id).collect_vec();
        let mut promised = FxHashMap::default();
        for (view, steps) in statements.iter().flat_map(|it| it.views()).filter_map(|it| Some((it, it.no_store?))) {
            *promised.entry(view.of).or_default() |= view.steps[..steps].iter().all(|step| is_whole(&step.change));
        }
        let sights = if program.launch.target == Target::Tpu { visible::of(program) } else { Sights::default() };
        Some(Fitting { program, statements, sights, promised })
    }

    /// Adds to `notes` what the keys cannot say.
    pub fn site_keys(&self, site: &Site, notes: &mut Vec<Note>) -> Keys {
        let Some(role) = site.role else { return Keys::new() };
        let uses = site.uses.iter().map(|each| self.statements[each.0.0]);
        let views = uses.flat_map(|it| views_of(it, role).into_iter().map(move |view| (it, view)));
        let views = views.filter(|(_, view)| site.uses[0].1 == Some(view.of)).collect_vec();
        let Some(&(first, view)) = views.first() else { return Keys::new() };
        let copy = if let Action::Copy(copy) = &first.action { Some(&**copy) } else { None };
        if self.program.launch.target != Target::Tpu {
            return copy.map(|copy| self.staged(copy, view)).unwrap_or_default();
        }
        let mut note = |rule, text: &str, kind| {
            notes.push(Note { name: site.name.clone(), rule, text: text.into(), origin: site.origin.clone(), kind });
        };
        let Some(memory) = memory_of(self.program, view.of) else { return Keys::new() };
        let (is_copied, stores) = (!matches!(role, Role::Load | Role::Store), role == Role::Store);
        let mut keys = keys_of(json!({ "stores": stores }));
        match self.promised.get(&view.of).filter(|_| !is_copied) {
            Some(&is_whole) if is_whole || views.iter().any(|it| it.1.no_store.is_some()) => {
                keys.insert("no_store".into(), true.into());
            }
            Some(_) if stores => {
                let reason = "gridproof does not compare this store with the part that is annotated `no_store`";
                note(RuleId::NoStore, reason, NoteKind::Optional);
            }
            _ => {}
        }

        let cuts = views.iter().map(|&(statement, view)| self.cuts(statement, view, is_copied)).collect_vec();
        let has_a_stride = view.items().any(|item| matches!(item, Item::Slice { stride, .. } if *stride != 1));
        let is_static = !has_a_stride && cuts.iter().flatten().all(|cut| cut.offset.is_constant);
        let is_scalar = view.steps.last().map_or(&self.program[view.of].shape, |step| &step.shape).is_empty();
        let is_plain = match memory {
            TpuMemory::Vmem => is_static && !(stores && is_scalar),
            TpuMemory::Smem => is_scalar || self.program[view.of].dtype.is_none(),
            TpuMemory::Hbm | TpuMemory::Shared => false,
        };
        // A site gives one element for a mask or an index array, and its shape before any later reshape.
        let site_rank =
            site.chain.last().map_or(site.shape.len(), |items| items.iter().filter(|it| it.keeps_axis()).count());
        let has_the_shape = site_rank == view.steps.last().map_or(site_rank, |step| step.shape.len());
        if (is_plain && !is_copied) || view.items().any(|item| matches!(item, Item::Array(_))) {
            return if keys.contains_key("no_store") { keys } else { Keys::new() };
        } else if (!has_the_shape && !is_copied) || cuts.iter().any(|cuts| cuts.len() != site.shape.len().min(2)) {
            note(RuleId::TpuAlignment, "gridproof does not follow the tiles of this view", NoteKind::Optional);
            return keys;
        }
        let visible = (0..cuts[0].len()).map(|axis| {
            // A load may be from any row that the compiler can work out within its tile.
            let remainders = !is_copied && axis + 1 < cuts[0].len();
            let all = || cuts.iter().map(|cuts| cuts[axis]);
            let most: Option<Vec<i128>> = all().map(|cut| cut.offset.at_most(remainders)).collect();
            let sizes = all().filter(|cut| !cut.size.is_constant).map(|cut| cut.size.at_least() as i64);
            Value::from(keys_of(json!({
                "constant": all().all(|cut| cut.offset.is_constant),
                "at_least": all().map(|cut| cut.offset.at_least() as i64).min(),
                "at_most": most.and_then(|each| each.into_iter().max()).map(|it| it as i64),
                "size": sizes.min(),
            })))
        });
        let other =
            copy.and_then(|copy| if role == Role::Source { copy.destination.as_ref() } else { Some(&copy.source) });
        let meets_smem = other.is_some_and(|other| memory_of(self.program, other.of) == Some(TpuMemory::Smem));
        let tiled_axes = if meets_smem { 0 } else { self.tiled_axes(view) };
        keys.extend(keys_of(
            json!({ "space": memory.word(), "tiled_axes": tiled_axes, "visible": visible.collect_vec() }),
        ));

        // The two ends are compared at one of them, which a reshape must not hide.
        let ends_in_an_index =
            |view: &View| view.steps.iter().skip_while(|it| !is_an_index(&it.change)).all(|it| is_an_index(&it.change));
        let is_the_place = |other: &View| ends_in_an_index(view) && (role == Role::Source || !ends_in_an_index(other));
        let is_comparable =
            |other: &&View| is_the_place(other) && !other.items().any(|it| matches!(it, Item::Array(_)));
        if let Some(other) = other.filter(is_comparable) {
            let pairs = self.shape(view).into_iter().zip(self.shape(other));
            if pairs
                .clone()
                .any(|(a, b)| (a.1.is_constant && b.1.is_dynamic()) || (b.1.is_constant && a.1.is_dynamic()))
            {
                note(
                    RuleId::TpuDma,
                    "a DMA has a dynamic size at one end, and a static one at the other",
                    NoteKind::Rejected,
                );
            }
            let own = self.shape(view).into_iter().map(|it| it.0.is_null()).chain(std::iter::repeat(false));
            let shape = self
                .shape(other)
                .into_iter()
                .zip(own)
                .map(|(it, is_dynamic)| if is_dynamic { Value::Null } else { it.0 });
            let dtype = self.dtype(other).or(self.dtype(view)).map(|dtype| dtype.name);
            keys.insert("other_end".into(), keys_of(json!({ "shape": shape.collect_vec(), "dtype": dtype })).into());
        }
        keys
    }

    /// For an operand of a pipeline that copies its blocks.
    pub fn operand_keys(&self, blocked: &Blocked) -> Keys {
        let Some(view) = blocked.of.as_ref().filter(|_| !blocked.keeps_contents && blocked.indirect.is_none()) else {
            return Keys::new();
        };
        // A view that is cut on its tiled axes has other tiles than its shape suggests.
        let is_cut = view.steps.iter().any(|step| match &step.change {
            Change::Index { items, .. } => items.iter().rev().take(2).any(|item| !matches!(item, Item::Whole)),
            _ => true,
        });
        let is_known = !is_cut && memory_of(self.program, blocked.block) == Some(TpuMemory::Vmem);
        let space = memory_of(self.program, view.of).map(TpuMemory::word);
        keys_of(json!({ "space": space, "tiled_axes": if is_known { self.tiled_axes(view) } else { 0 } }))
    }

    fn staged(&self, copy: &Copy, view: &View) -> Keys {
        let is_sliced = view.steps.last().is_some_and(|step| is_an_index(&step.change) && !is_whole(&step.change));
        let is_transposed = view.steps.iter().any(|step| matches!(step.change, Change::Transpose { .. }));
        let shape = view.steps.last().map_or(&[][..], |step| &step.shape);
        // Warpgroup lowering may choose tiles of 8 rows itself, and a part of one such row of tiles has no gap.
        let rows = shape.iter().rev().nth(1).and_then(|&rows| self.program.graph.constant(rows));
        let is_known =
            !view.layout.tiling.is_empty() || self.program.launch.lane_lowering || rows.is_none_or(|it| it > 8);
        let tiling = view.layout.tiling.iter().map(|&size| size as i64).collect_vec();
        let applies = copy.tma && is_sliced && !is_transposed && is_known && tiling.len() <= shape.len();
        applies.then(|| ("staged".to_owned(), Value::from(tiling))).into_iter().collect()
    }

    fn sight(&self, expr: Expr) -> Sight {
        self.sights.get(&expr).copied().unwrap_or(Sight::number(1))
    }

    /// Each size as a spec writes it, or null, with what the compiler sees of it.
    fn shape(&self, view: &View) -> Vec<(Value, Sight)> {
        let sizes = view.steps.last().map_or(&self.program[view.of].shape, |step| &step.shape).iter();
        let is_static = |each: Expr| self.program.graph[each].uses.is_static() && self.sight(each).is_constant;
        sizes
            .map(|&each| (if is_static(each) { size(self.program, each) } else { Value::Null }, self.sight(each)))
            .collect()
    }

    fn dtype(&self, view: &View) -> Option<Dtype> {
        let recast = view.steps.iter().rev().find_map(|step| match step.change {
            Change::Recast { dtype, .. } => dtype,
            _ => None,
        });
        recast.or(self.program[view.of].dtype)
    }

    fn tiled_axes(&self, view: &View) -> usize {
        // A block of `pallas_call` keeps its squeezed axes in memory, with a length of 1.
        let dims = self.program.operand_of(view.of).map_or(&[][..], |blocked| &blocked.operand.dims);
        let squeezed = dims.iter().rev().take(2).position(|dim| matches!(dim.block, Block::Squeezed));
        let is_reshaped = !view.steps.iter().all(|step| is_an_index(&step.change));
        if is_reshaped { 0 } else { squeezed.unwrap_or(2).min(self.program[view.of].shape.len()) }
    }

    /// For the last two axes of the array that the view's last indices are into.
    fn cuts(&self, statement: &Statement, view: &View, is_copied: bool) -> Vec<Cut> {
        let end = view.steps.iter().rposition(|step| is_an_index(&step.change) && !is_whole(&step.change));
        let end = end.map_or(if is_copied { view.steps.len() } else { 0 }, |last| last + 1);
        let start = view.steps[..end].iter().rposition(|step| !is_an_index(&step.change)).map_or(0, |at| at + 1);
        let rank = start.checked_sub(1).map_or(&self.program[view.of].shape, |at| &view.steps[at].shape).len();
        let mut cuts = vec![Cut { offset: Sight::number(0), size: Sight::number(0), is_whole: true }; rank];
        let mut open = (0..rank).collect_vec();
        for (at, step) in view.steps.iter().enumerate().take(end).skip(start) {
            let Change::Index { items, .. } = &step.change else { continue };
            for (&axis, item) in open.iter().zip(items) {
                let (start, size) = match *item {
                    Item::At(start) => (self.sight(start), Sight::number(1)),
                    Item::Slice { start, size, .. } => (self.sight(start), self.sight(size)),
                    Item::Whole | Item::Array(_) => continue,
                };
                let before = cuts[axis];
                let offset = if before.is_whole { start } else { before.offset.plus(start).as_a_slice(before.size) };
                // Every index but the last of a load or store makes a view, as those of a DMA do.
                let is_a_view = !is_copied && at + 1 < view.steps.len();
                cuts[axis] =
                    Cut { offset: if is_a_view { offset.as_a_slice(size) } else { offset }, size, is_whole: false };
            }
            open = open.into_iter().zip(items).filter(|it| !matches!(it.1, Item::At(_))).map(|it| it.0).collect();
        }
        if matches!(&statement.action, Action::Read(read) if read.into.is_none()) {
            cuts.iter_mut().for_each(|cut| cut.offset = cut.offset.if_kept());
        }
        cuts.split_off(rank.saturating_sub(2))
    }
}

fn views_of(statement: &Statement, role: Role) -> Vec<&View> {
    match (&statement.action, role) {
        (Action::Copy(copy), Role::Source) => vec![&copy.source],
        (Action::Copy(copy), _) => copy.destination.iter().collect(),
        // This one stands for whatever a ref was filled with, and is no store of the kernel's.
        (Action::Write(write), _) if write.value.is_none() => vec![],
        _ => statement.views(),
    }
}
