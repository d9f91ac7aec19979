//! Writes the keys of sites that the rules about fit need.
//!
//! Most are about how the kernel is written, which terms have forgotten. So they come from the program's own views.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::buffers::{memory_of, size};
use super::document::keys_of;
use super::dropped;
use super::refusals::{self, Remark, before_the_site, dtype_of, has_a_stride, is_a_slice, is_an_index, items};
use crate::flow::record::{Note, Role, Site};
use crate::flow::visible::{self, Sight, Sights};
use crate::spec::program::{Action, Blocked, Change, Copy, Item, RefId, Statement, StatementId, Step, View};
use crate::spec::{Block, Expr, Keys, NoteKind, Program, RuleId, Target, TpuMemory};

const UNKNOWN_TILES: Remark =
    (RuleId::TpuAlignment, "gridproof does not follow the tiles of this view", NoteKind::Optional);

pub struct Fitting<'p> {
    program: &'p Program,
    statements: FxHashMap<StatementId, &'p Statement>,
    dropped: FxHashSet<StatementId>,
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

fn is_whole(step: &Step) -> bool {
    is_an_index(step) && !is_a_slice(step)
}

fn cuts_a_tiled_axis(step: &Step) -> bool {
    items(step).iter().rev().take(2).any(|item| !matches!(item, Item::Whole))
}

fn gathers(view: &View) -> bool {
    view.items().any(|item| matches!(item, Item::Array(_)))
}

impl<'p> Fitting<'p> {
    /// `None` if the program names no device.
    pub fn new(program: &'p Program) -> Option<Self> {
        program.launch.fit.as_ref()?;
        let statements = program.statements().map(|it| (it.id, it)).collect();
        let mut promised = FxHashMap::default();
        for (view, steps) in program.statements().flat_map(Statement::views).filter_map(|it| Some((it, it.no_store?))) {
            *promised.entry(view.of).or_default() |= view.steps[..steps].iter().all(is_whole);
        }
        let sights = if program.launch.target == Target::Tpu { visible::of(program) } else { Sights::default() };
        Some(Fitting { program, statements, dropped: dropped::of(program), sights, promised })
    }

    /// Adds to `notes` what the keys cannot say.
    pub fn site_keys(&self, site: &Site, notes: &mut Vec<Note>) -> Keys {
        let Some(role) = site.role else { return Keys::new() };
        let uses = site.uses.iter().map(|each| self.statements[&each.0]);
        let views = uses.flat_map(|it| views_of(it, role).into_iter().map(move |view| (it, view)));
        let views = views.filter(|(_, view)| site.uses[0].1 == Some(view.of)).collect_vec();
        let mut remarks = Vec::new();
        let keys = match views.first() {
            Some(_) if self.program.launch.target == Target::Tpu => self.on_a_tpu(site, role, &views, &mut remarks),
            Some(&(Statement { action: Action::Copy(copy), .. }, view)) => self.staged(copy, view, &mut remarks),
            _ => Keys::new(),
        };
        let (name, origin) = (&site.name, &site.origin);
        notes.extend(remarks.into_iter().unique_by(|it| it.1).map(|(rule, text, kind)| Note {
            name: name.clone(),
            rule,
            text: text.into(),
            origin: origin.clone(),
            kind,
        }));
        keys
    }

    fn on_a_tpu(&self, site: &Site, role: Role, views: &[(&Statement, &View)], remarks: &mut Vec<Remark>) -> Keys {
        let (program, (first, view)) = (self.program, views[0]);
        let Some(memory) = memory_of(program, view.of) else { return Keys::new() };
        let (is_copied, stores) = (!matches!(role, Role::Load | Role::Store), role == Role::Store);
        let is_strided = view.steps.iter().any(has_a_stride);
        let cuts = views.iter().map(|&(statement, view)| self.cuts(statement, view, is_copied)).collect_vec();
        let is_scalar = view.steps.last().map_or(&program[view.of].shape, |step| &step.shape).is_empty();
        let is_taken = match memory {
            TpuMemory::Vmem => !(stores && is_scalar),
            TpuMemory::Smem => is_scalar || program[view.of].dtype.is_none(),
            TpuMemory::Hbm | TpuMemory::Shared => false,
        };
        if views.iter().all(|it| self.dropped.contains(&it.0.id)) {
            let rule = if is_copied { RuleId::TpuDma } else { RuleId::TpuAccess };
            let is_fine = !is_copied && is_taken && refusals::of_an_access(program, first, view, false).is_none();
            let text = "a constant keeps this from running, and lowering may or may not look at it";
            remarks.extend((!is_fine).then_some((rule, text, NoteKind::Optional)));
            return Keys::new();
        }

        let mut keys = keys_of(json!({ "stores": stores }));
        match self.promised.get(&view.of).filter(|_| !is_copied) {
            Some(&is_whole) if is_whole || views.iter().any(|it| it.1.no_store.is_some()) => {
                keys.insert("no_store".into(), true.into());
            }
            Some(_) if stores => {
                let reason = "gridproof does not compare this store with the part that is annotated `no_store`";
                remarks.push((RuleId::NoStore, reason, NoteKind::Optional));
            }
            _ => {}
        }

        if !is_copied && views.iter().any(|it| it.1.space_cast) {
            let reason = "gridproof does not follow to which memory this view is cast";
            remarks.extend([(RuleId::TpuAccess, reason, NoteKind::Optional), UNKNOWN_TILES]);
            return keys;
        }

        let is_static = !is_strided && cuts.iter().flatten().all(|cut| cut.offset.is_constant);
        let is_plain = (is_taken && !is_copied && (is_static || memory == TpuMemory::Smem)) || gathers(view);
        // A site gives one element for a mask or an index array, and its shape before any later reshape.
        let site_rank =
            site.chain.last().map_or(site.shape.len(), |items| items.iter().filter(|it| it.keeps_axis()).count());
        let has_the_shape = is_copied || site_rank == view.steps.last().map_or(site_rank, |step| step.shape.len());
        let is_placed = !is_plain && has_the_shape && cuts.iter().all(|cuts| cuts.len() == site.shape.len().min(2));
        for &(statement, view) in views.iter().filter(|it| !gathers(it.1)) {
            remarks.extend(match role {
                Role::Load | Role::Store => refusals::of_an_access(program, statement, view, is_placed),
                Role::Source | Role::Destination => refusals::of_an_end(program, view),
            });
            let is_tiled = is_copied || memory == TpuMemory::Vmem;
            remarks.extend((is_tiled && before_the_site(view).iter().any(cuts_a_tiled_axis)).then_some(UNKNOWN_TILES));
        }
        if is_plain {
            return if keys.contains_key("no_store") { keys } else { Keys::new() };
        } else if !is_placed {
            let ends = (RuleId::TpuDma, "gridproof does not follow the shape of this end of a DMA", NoteKind::Optional);
            remarks.extend([UNKNOWN_TILES].into_iter().chain(is_copied.then_some(ends)));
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
        let other = match &first.action {
            Action::Copy(copy) if role == Role::Source => copy.destination.as_ref(),
            Action::Copy(copy) => Some(&copy.source),
            _ => None,
        };
        let meets_smem = other.is_some_and(|other| memory_of(self.program, other.of) == Some(TpuMemory::Smem));
        let tiled_axes = if meets_smem { 0 } else { self.tiled_axes(view) };
        keys.extend(keys_of(
            json!({ "space": memory.word(), "tiled_axes": tiled_axes, "visible": visible.collect_vec() }),
        ));
        let is_comparable = |end: &View| !gathers(end) && !refusals::hides_an_axis(program, end);
        if let Some(other) = other.filter(|other| is_comparable(view) && is_comparable(other)) {
            keys.extend(self.other_end(view, other, role, remarks).map(|end| ("other_end".to_owned(), end.into())));
        }
        keys
    }

    /// The two ends of a DMA are compared at one of them, which a reshape must not hide.
    fn other_end(&self, view: &View, other: &View, role: Role, remarks: &mut Vec<Remark>) -> Option<Keys> {
        let shows = |view: &View| view.steps.iter().skip_while(|it| !is_an_index(it)).all(is_an_index);
        if if shows(view) == shows(other) { role != Role::Source } else { !shows(view) } {
            return None;
        }
        let (own, theirs) = (self.shape(view), self.shape(other));
        let [own_type, their_type] = [view, other].map(|end| dtype_of(self.program, end));
        let mut remark = |text, is_certain| {
            remarks.push((RuleId::TpuDma, text, if is_certain { NoteKind::Rejected } else { NoteKind::Optional }));
        };
        for (a, b) in own.iter().zip(&theirs).filter(|(a, b)| a.0.is_null() != b.0.is_null()) {
            if a.1.is_dynamic() || b.1.is_dynamic() {
                remark("a DMA has a dynamic size at one end, and a static one at the other", true);
            } else {
                remark("a DMA has a static size at one end, and at the other one that lowering may not fold", false);
            }
        }
        if shows(view) {
            let is_dynamic = own.iter().map(|it| it.0.is_null()).chain(std::iter::repeat(false));
            let shape = theirs.into_iter().zip(is_dynamic).map(|(it, no)| if no { Value::Null } else { it.0 });
            let dtype = their_type.or(own_type).map(|dtype| dtype.name);
            return Some(keys_of(json!({ "shape": shape.collect_vec(), "dtype": dtype })));
        }
        let differing = own.iter().zip(&theirs).filter(|(a, b)| a.0 != b.0).collect_vec();
        if own.len() != theirs.len()
            || own_type.zip(their_type).is_some_and(|(a, b)| !a.is_alike_on_a_tpu(b))
            || differing.iter().any(|(a, b)| a.0.is_number() && b.0.is_number())
        {
            remark("the two ends of a DMA differ in shape or type", true);
        } else if !differing.is_empty() {
            remark("gridproof does not compare the symbolic sizes of a DMA whose ends are both reshaped", false);
        }
        None
    }

    /// For an operand of a pipeline that copies its blocks.
    pub fn operand_keys(&self, blocked: &Blocked) -> Keys {
        let Some(view) = blocked.of.as_ref().filter(|_| !blocked.keeps_contents && blocked.indirect.is_none()) else {
            return Keys::new();
        };
        // A view that is cut on its tiled axes has other tiles than its shape suggests.
        let is_cut = view.steps.iter().any(|step| !is_an_index(step) || cuts_a_tiled_axis(step));
        let is_known = !is_cut && memory_of(self.program, blocked.block) == Some(TpuMemory::Vmem);
        let space = memory_of(self.program, view.of).map(TpuMemory::word);
        keys_of(json!({ "space": space, "tiled_axes": if is_known { self.tiled_axes(view) } else { 0 } }))
    }

    fn staged(&self, copy: &Copy, view: &View, remarks: &mut Vec<Remark>) -> Keys {
        let ends_in_a_slice = view.steps.iter().rev().take_while(|step| is_an_index(step)).any(is_a_slice);
        let is_transposed = refusals::is_transposed(view);
        let shape = view.steps.last().map_or(&[][..], |step| &step.shape);
        // Warpgroup lowering may choose tiles of 8 rows itself, and a part of one such row of tiles has no gap.
        let rows = shape.iter().rev().nth(1).and_then(|&rows| self.program.graph.constant(rows));
        let is_known =
            !view.layout.tiling.is_empty() || self.program.launch.lane_lowering || rows.is_none_or(|it| it > 8);
        let tiling = view.layout.tiling.iter().map(|&size| size as i64).collect_vec();
        let applies = copy.tma && ends_in_a_slice && !is_transposed && is_known && tiling.len() <= shape.len();
        let unseen = if applies { before_the_site(view) } else { &view.steps };
        let is_cut_across = is_transposed && view.steps.iter().skip_while(|step| is_an_index(step)).any(is_a_slice);
        if copy.tma && (is_cut_across || unseen.iter().any(|step| refusals::may_leave_gaps(self.program, step))) {
            let reason = "this slice may have gaps, and gridproof does not follow how lowering lays it out";
            remarks.push((RuleId::TmaContiguous, reason, NoteKind::Optional));
        }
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

    fn tiled_axes(&self, view: &View) -> usize {
        // A block of `pallas_call` keeps its squeezed axes in memory, with a length of 1.
        let dims = self.program.operand_of(view.of).map_or(&[][..], |blocked| &blocked.operand.dims);
        let squeezed = dims.iter().rev().take(2).position(|dim| matches!(dim.block, Block::Squeezed));
        let is_reshaped = !view.steps.iter().all(is_an_index);
        if is_reshaped { 0 } else { squeezed.unwrap_or(2).min(self.program[view.of].shape.len()) }
    }

    /// For the last two axes of the array that the view's last indices are into.
    fn cuts(&self, statement: &Statement, view: &View, is_copied: bool) -> Vec<Cut> {
        let end = view.steps.iter().rposition(is_a_slice);
        let end = end.map_or(if is_copied { view.steps.len() } else { 0 }, |last| last + 1);
        let start = view.steps[..end].iter().rposition(|step| !is_an_index(step)).map_or(0, |at| at + 1);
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
                // Every index but the last of a load or store makes a view, as those of a DMA do. The compiler may fold
                // that into the access, so it is never surely refused.
                let is_a_view = !is_copied && at + 1 < view.steps.len();
                let offset = if is_a_view { offset.as_a_slice(size) } else { offset };
                let may_fold = is_a_view || (!is_copied && !before.is_whole);
                cuts[axis] = Cut { offset: if may_fold { offset.if_kept() } else { offset }, size, is_whole: false };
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
