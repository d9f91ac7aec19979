//! The blocks that Pallas hands to a body, at the steps of the launch and of a pipeline.

use itertools::Itertools;

use super::lattice::Pick;
use super::places::{Manner, Spot};
use super::script::{is_in_place, take_the_same_blocks};
use super::{Going, Recorder};
use crate::execute::arrays::positions;
use crate::execute::operands::{Feed, Window};
use crate::execute::values::{Datum, all_known};
use crate::order::{Access, Engine, OpKind, Transfer};
use gridproof_model::spec::program::{Action, Blocked, Pipeline, RefId, Statement};
use gridproof_model::spec::{Block, Dim, RuleId, Target};

/// One operand, during one pass over its grid.
pub struct Supplier<'p> {
    blocked: &'p Blocked,
    /// If the integers of its blocks are needed.
    feed: Option<Feed<'p>>,
    /// The array, if that is watched and the body or a pipeline touches it directly.
    array: Option<Spot>,
    is_copied: bool,
    /// Once it has a block: its window, if that is followed.
    latest: Option<Option<Window>>,
}

impl<'p> Recorder<'p> {
    /// `None` if nothing is needed of it.
    pub(super) fn supplier(
        &mut self,
        blocked: &'p Blocked,
        changing: &[RefId],
        is_inlined: bool,
    ) -> Going<Option<Supplier<'p>>> {
        let (program, block) = (self.program, blocked.block);
        let is_copied = blocked.of.as_ref().map_or(program.is_staged(blocked), |_| !is_in_place(program, blocked));
        let feed = self.slice.valued[block.0].then(|| self.machine.feed(blocked, changing, is_inlined)).transpose()?;
        let is_watched = self.slice.watched[block.0] && !is_inlined;
        let array = match &blocked.of {
            Some(view) if self.slice.watched[view.of.0] && !is_inlined => {
                let host = self.host(view, None)?;
                Some(self.spot(view, host.as_ref())?)
            }
            None if is_watched && !is_copied && program.launch.target != Target::Tpu => {
                Some(self.allocation(block, None).map(|it| self.whole(it))?)
            }
            _ => None,
        };
        let is_needed = feed.is_some() || array.is_some() || (is_watched && is_copied);
        Ok(is_needed.then_some(Supplier { blocked, feed, array, is_copied, latest: None }))
    }

    /// Moves to a step. Returns the part of the array that is copied for it, if that is a new one.
    pub(super) fn supply(
        &mut self,
        supplier: &mut Supplier<'p>,
        step: &[i128],
        changing: &[RefId],
    ) -> Going<Option<Access>> {
        let (blocked, block) = (supplier.blocked, supplier.blocked.block);
        if let Some(feed) = &mut supplier.feed {
            self.machine.fetch(feed, step, changing)?;
        }
        if supplier.array.is_none() && !self.slice.watched[block.0] {
            return Ok(None);
        }
        self.machine.spend(16)?;
        let window = if blocked.indirect.is_some() { None } else { self.machine.window(blocked, changing)? };
        if window.is_some() && supplier.latest.as_ref() == Some(&window) {
            return Ok(None);
        } else if supplier.is_copied && self.slice.watched[block.0] {
            self.change_block(blocked, supplier.latest.as_ref().map(|latest| latest.is_some() && window.is_some()))?;
        }
        let mut part = supplier.array.clone();
        if let Some(part) = &mut part {
            part.index(&picks(blocked, window.as_ref(), supplier.is_copied));
        }
        supplier.latest = Some(window);
        if !supplier.is_copied {
            self.frames[block.0] = part;
            return Ok(None);
        }
        let how = Manner { writes: blocked.operand.output, clips: true, ..Manner::default() };
        part.map_or(Ok(None), |part| self.access_at(&part, how))
    }

    /// An output's buffer is written back at once. Any buffer may be used again at any time. `surely` is `None` at first.
    fn change_block(&mut self, blocked: &Blocked, surely: Option<bool>) -> Going {
        if let Some(surely) = surely {
            let old = self.allocation(blocked.block, None)?;
            if blocked.operand.output {
                self.touch_all(old, false, surely)?;
            }
            self.touch_all(old, true, false)?;
        }
        // If the block may be the same, so may its buffer.
        if surely == Some(true) || (surely.is_none() && blocked.of.is_some()) {
            self.bear(blocked.block);
        }
        Ok(())
    }

    pub(super) fn pipeline(&mut self, statement: &'p Statement, pipeline: &'p Pipeline) -> Going {
        let grid = pipeline.grid.iter().map(|&size| self.known(size)).collect::<Going<Vec<_>>>()?;
        let written = self.machine.effects(statement)?;
        let suppliers =
            pipeline.operands.iter().map(|blocked| self.supplier(blocked, &written.written, pipeline.inlined));
        let mut suppliers: Vec<Supplier> = suppliers.filter_map(Result::transpose).collect::<Going<_>>()?;
        let (start, outer) = (self.ops().len(), self.machine.counters.len());
        self.emit(OpKind::Start(Transfer::new(Engine::Pipeline, vec![]).into()))?;
        let counter = |&id| crate::execute::Counter { statement: statement.id, variable: Some(id), value: 0 };
        self.machine.counters.extend(pipeline.counters.iter().map(counter));
        let (grid, is_shared) = (all_known(&grid), pipeline.parallel.contains(&true));
        // Only then does it make no difference when, between its start and its end, a block is copied.
        let is_exact = grid.is_some() && !is_shared && !self.meddles(pipeline);
        // For each access, its operand and the number of its step.
        let (mut copies, mut turn) = (Vec::new(), 0);
        let mut run = |own: &mut Self, step: &[i128]| {
            (own.machine.statement, turn) = (Some(statement.id), turn + 1);
            for (operand, supplier) in suppliers.iter_mut().enumerate() {
                let access = own.supply(supplier, step, &written.written)?;
                copies.extend(access.clone().map(|access| (operand, turn, access)));
                if let (Some(access), OpKind::Start(transfer)) = (access, &mut own.ops()[start].kind) {
                    transfer.accesses.push(Access { is_exact: is_exact && access.is_exact, ..access });
                }
            }
            own.block(&pipeline.body)
        };
        let outcome = match &grid {
            Some(grid) => positions(grid).try_for_each(|step| {
                self.machine.spend(8 + step.len())?;
                let counters = pipeline.counters.iter().zip(&step).enumerate();
                counters.for_each(|(axis, (&id, &value))| self.machine.set_counter(outer + axis, id, value));
                if is_shared {
                    self.perhaps(statement, "which core takes each step", |own| run(own, &step))
                } else {
                    run(self, &step)
                }
            }),
            None => {
                pipeline.counters.iter().for_each(|id| self.machine.variables[id.0] = Datum::UNFOLLOWED);
                self.repeat_unsure(statement, &[], |own| run(own, &[]))
            }
        };
        outcome?;
        self.machine.statement = Some(statement.id);
        self.compare_operands(&suppliers, &copies, grid.is_some() && !is_shared)?;
        self.machine.counters.truncate(outer);
        for supplier in suppliers.iter().filter(|it| it.is_copied && it.latest.is_some()) {
            if self.slice.watched[supplier.blocked.block.0] {
                self.change_block(supplier.blocked, Some(true))?;
            }
        }
        self.emit(OpKind::Finish(start))
    }

    /// A pipeline fetches early and writes back late. So two of its operands may share memory only if a block is read no
    /// later than the step that writes it. Unless `is_in_order`, it is not known which step comes first.
    fn compare_operands(
        &mut self,
        suppliers: &[Supplier],
        copies: &[(usize, usize, Access)],
        is_in_order: bool,
    ) -> Going {
        let memory =
            |supplier: &Supplier| Some(self.ledger.trace.allocations[supplier.array.as_ref()?.allocation].memory);
        let pairs = (0..suppliers.len()).cartesian_product(0..suppliers.len()).filter(|&(a, b)| {
            a != b && suppliers[b].blocked.operand.output && memory(&suppliers[a]) == memory(&suppliers[b])
        });
        for (own, output) in pairs.collect_vec() {
            let [a, b] = [own, output].map(|at| &suppliers[at]);
            let reads = !a.blocked.operand.output;
            let is_in_step = a.array.as_ref().map(|it| &it.lattice) == b.array.as_ref().map(|it| &it.lattice)
                && take_the_same_blocks(&self.program.graph, a.blocked, b.blocked);
            if reads && is_in_step {
                continue;
            }
            let [first, second] = [own, output].map(|at| copies.iter().filter(|it| it.0 == at).collect_vec());
            self.machine.spend(first.len() * second.len() / 4)?;
            let meets = first.iter().cartesian_product(&second).any(|(a, b)| {
                !(reads && is_in_order && a.1 <= b.1 && a.2.is_exact) && a.2.region.meets(&b.2.region) != Some(false)
            });
            if meets {
                let [a, b] = [a, b].map(|it| &it.blocked.operand.label.name);
                let reason =
                    format!("the pipeline{} may copy `{a}` while it writes `{b}` to the same memory", self.at_line());
                self.ledger.doubt(Some(RuleId::BufferRace), || reason);
            }
        }
        Ok(())
    }

    /// Whether a pipeline's body synchronises, or touches the arrays that it copies.
    fn meddles(&self, pipeline: &Pipeline) -> bool {
        let memory = |of: RefId| self.script.memory_of[of.0];
        let copied = pipeline
            .operands
            .iter()
            .filter(|blocked| !is_in_place(self.program, blocked))
            .flat_map(|blocked| &blocked.of);
        let arrays: Vec<RefId> = copied.map(|view| memory(view.of)).collect();
        Statement::all(&pipeline.body).any(|statement| {
            matches!(statement.action, Action::Opaque { .. })
                || statement
                    .views()
                    .iter()
                    .any(|view| !self.program[view.of].holds_data() || arrays.contains(&memory(view.of)))
        })
    }
}

/// A block as an index into its array. The body sees no squeezed axis.
fn picks(blocked: &Blocked, window: Option<&Window>, is_copied: bool) -> Vec<Pick> {
    let Some(window) = window else {
        let unknown = |dim: &Dim| match dim.block {
            Block::Squeezed => Pick::At(None),
            Block::Whole => Pick::Whole,
            _ => Pick::Slice { start: None, size: None, stride: 1 },
        };
        return blocked.operand.dims.iter().map(unknown).collect();
    };
    let (strides, mut sizes) =
        (window.strides(), if is_copied { window.shape_of_data() } else { window.shape() }.into_iter());
    let pick = |(axis, &start): (usize, &i128)| match strides.axes.iter().any(|kept| kept.0 == axis) {
        true => Pick::Slice { start: Some(start), size: sizes.next(), stride: 1 },
        false => Pick::At(Some(start)),
    };
    strides.origin.iter().enumerate().map(pick).collect()
}
