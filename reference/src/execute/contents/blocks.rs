//! What a block holds when a step takes it, and what goes back to its array when it is left.

use std::rc::Rc;

use super::patch::{Patch, Source, Taint};
use crate::execute::operands::{Feed, Framing, Window};
use crate::execute::places::Place;
use crate::execute::values::all_known;
use crate::execute::{Cause, Going, Machine, Moment};
use gridproof_model::spec::program::{Blocked, Contents, Owner, RefId};
use gridproof_model::spec::{RuleId, Target};

/// A run of steps on one block.
#[derive(Clone)]
pub struct Visit {
    /// `None` if it is not known.
    window: Option<Rc<Window>>,
    first: Vec<i128>,
    last: Moment,
    /// The block before this one, and the step that took it.
    before: Option<(Rc<Window>, Vec<i128>)>,
    /// For an aliased input: its output, which is still writing this very block back.
    stale: Option<(RefId, Cause)>,
}

impl<'p> Machine<'p> {
    /// At each step of the launch, before its blocks are taken.
    pub(in crate::execute) fn shade_step(&mut self, may_change_core: bool) -> Going {
        let (program, on_a_tpu) = (self.program, self.program.launch.target == Target::Tpu);
        if self.shadow.is_none() || (on_a_tpu && !may_change_core) {
            return Ok(());
        }
        for of in (0..program.refs.len()).map(RefId).filter(|&of| program[of].owner != Owner::Device) {
            if !self.shade().memory.written[of.0] || program.operand_of(of).is_some() {
                continue;
            }
            self.spend(1)?;
            let before = self.shade().memory.patch(of).clone();
            self.shade_birth(of);
            if on_a_tpu && program.cores.is_none_or(|cores| cores < 2) {
                // One core goes on with what it had, and a second has nothing.
                let fresh = self.shade().memory.patch(of).fold(Taint::or);
                *self.shade().memory.patch(of) = before.map(|taint| match (taint, fresh) {
                    (Taint::Blank(_) | Taint::Garbage(_), Taint::Blank(_)) => taint,
                    _ => taint.or(fresh),
                });
            }
        }
        self.judge_landings()
    }

    /// After the operand's window has moved to `step`.
    pub(in crate::execute) fn shade_fetch(&mut self, feed: &Feed<'p>, step: &[i128]) -> Going {
        let (blocked, block, moment) = (feed.blocked, feed.blocked.block, self.moment());
        let is_staged = feed.of.is_some() || self.program.is_staged(blocked);
        let window = match &self.memory.framing[block.0] {
            Framing::Known(window) if blocked.indirect.is_none() && !window.is_stray() => Some(window.clone()),
            _ => None,
        };
        let (on_a_tpu, Some(shadow)) = (self.program.launch.target == Target::Tpu, &mut self.shadow) else {
            return Ok(());
        };
        if !is_staged {
            return self.note_taken(blocked, window);
        }
        let latest = shadow.blocks.get_mut(&block);
        if let Some(visit) = latest.filter(|visit| on_a_tpu && window.is_some() && visit.window == window) {
            visit.last = moment;
            return Ok(());
        }
        let left = self.leave_block(feed)?;
        let contents = match &window {
            Some(window) => self.fetched(blocked, feed.of.as_ref(), window)?,
            None => self.fetched_from_anywhere(blocked, feed.of.as_ref())?,
        };
        if let Some((left, window)) = left.as_ref().zip(window.as_ref()).filter(|_| on_a_tpu) {
            self.note_quick_return(blocked, left, window, step);
        }
        let before = left.and_then(|left| Some((left.window?, left.first)));
        let shadow = self.shade();
        shadow.threads.note_birth(block, false);
        *shadow.memory.patch(block) = contents;
        shadow.blocks.insert(block, Visit { window, first: step.to_vec(), last: moment, before, stale: None });
        Ok(())
    }

    /// A block that is no copy only tells `unwritten` from `coverage`.
    fn note_taken(&mut self, blocked: &Blocked, window: Option<Rc<Window>>) -> Going {
        let of = blocked.block;
        if !blocked.operand.is_pipelined_output() {
            return Ok(());
        }
        let Some((window, extents)) = window.zip(self.extents(of)?) else {
            *self.shade().memory.patch(of) = Patch::MAYBE;
            return Ok(());
        };
        let take = |_: &[i128], old| if old == Taint::Blank(Source::Fresh) { Taint::Blank(Source::Taken) } else { old };
        let work =
            self.shade().memory.patch(of).paint(&extents, &window.strides().region(&window.shape()), vec![], take);
        self.spend(work)
    }

    /// The array of an operand of the launch, as it is now.
    pub(super) fn array_of(&mut self, blocked: &Blocked) -> &mut Patch {
        let is_blank = blocked.operand.output && matches!(self.program[blocked.block].contents, Contents::Garbage);
        let first = Patch::Uniform(if is_blank { Taint::Blank(Source::Fresh) } else { Taint::Clean });
        self.shade().arrays.entry(blocked.block).or_insert(first)
    }

    /// Whether a block that is taken again is read back from its array.
    fn is_restored(&mut self, blocked: &Blocked, in_a_pipeline: bool) -> bool {
        let (operand, launch) = (&blocked.operand, &{ self.program }.launch);
        let is_excused = operand.label.allows(RuleId::Revisit)
            || launch.label.allows(RuleId::Revisit)
            || self.shade().excuses_revisits;
        // A block that is taken again for no good reason is the fault of `revisit`, and is not reported twice.
        let is_at_fault =
            (!operand.aliased || is_excused) && (in_a_pipeline || !self.shade().visited_once.contains(&blocked.block));
        operand.revisit_any || (launch.target == Target::Tpu && is_at_fault)
    }

    fn fetched(&mut self, blocked: &Blocked, of: Option<&Place<'p>>, window: &Window) -> Going<Patch> {
        let (shape, fresh) = (window.shape(), Taint::Blank(Source::Taken));
        let is_loaded = !blocked.operand.output || blocked.keeps_contents;
        if !is_loaded && !self.is_restored(blocked, of.is_some()) {
            return Ok(Patch::Uniform(fresh));
        }
        let array = match of {
            Some(place) if is_loaded => self.look(place, Taint::Clean)?,
            Some(place) => self.peek(place)?,
            None => self.array_of(blocked).clone(),
        };
        // TMA fills a block's padding with zeros.
        let is_padded = self.program.launch.target == Target::Tpu;
        let padding = |axis| if is_padded { Taint::Blank(Source::Padding(axis)) } else { Taint::Clean };
        let block = self.part(&array, &window.ends_of_data(), &window.strides(), &shape, padding)?;
        Ok(block.map(|taint| match taint {
            _ if is_loaded => taint,
            Taint::Blank(_) => fresh,
            // Only `RevisitMode.ANY` reads it back, and only if an earlier step wrote it.
            _ if blocked.operand.revisit_any && !blocked.operand.aliased => taint,
            _ => Taint::Maybe,
        }))
    }

    fn fetched_from_anywhere(&mut self, blocked: &Blocked, of: Option<&Place<'p>>) -> Going<Patch> {
        let is_exact = blocked.indirect.is_some() && !blocked.operand.output;
        let array = of.filter(|_| is_exact).map(|place| self.look(place, Taint::Clean)).transpose()?;
        Ok(array.filter(Patch::is_clean).unwrap_or(Patch::MAYBE))
    }

    /// Ends the operand's visit, if it has begun one.
    pub(in crate::execute) fn leave_block(&mut self, feed: &Feed<'p>) -> Going<Option<Visit>> {
        let (blocked, block) = (feed.blocked, feed.blocked.block);
        let Some(visit) = self.shadow.as_mut().and_then(|shadow| shadow.blocks.remove(&block)) else { return Ok(None) };
        if !(blocked.operand.output || (blocked.keeps_contents && self.shade().memory.written[block.0])) {
            return Ok(Some(visit));
        }
        let is_foreign = self.shade().memory.foreign[block.0];
        let contents = if is_foreign { Patch::MAYBE } else { self.shade().memory.patch(block).clone() };
        match (&feed.of, &visit.window) {
            (Some(place), window) => self.write_back(place, window.as_deref(), &contents)?,
            (None, None) => *self.array_of(blocked) = Patch::MAYBE,
            (None, Some(window)) => {
                let (extents, strides, shape) = (window.extents(), window.strides(), window.shape_of_data());
                let mut written = contents.clone();
                if !self.is_restored(blocked, false) {
                    self.judge_block(block, &contents, (&strides, &shape), &extents, &visit.last)?;
                    written = Patch::CLEAN;
                }
                let mut array = std::mem::replace(self.array_of(blocked), Patch::MAYBE);
                self.paint(&mut array, &extents, &strides, &shape, &written)?;
                *self.array_of(blocked) = array;
            }
        }
        Ok(Some(visit))
    }

    fn write_back(&mut self, array: &Place<'p>, window: Option<&Window>, contents: &Patch) -> Going {
        let within = window.zip(array.strides()).map(|(window, outer)| (window, outer.then(&window.strides())));
        let (Some((window, strides)), Some(extents)) = (within, self.extents(array.of)?) else {
            let Some(shape) = all_known(array.shape()) else { return self.put(array, &Patch::MAYBE) };
            let mut whole = self.peek(array)?;
            match window {
                Some(it) => self.paint(&mut whole, &shape, &it.strides(), &it.shape_of_data(), contents)?,
                None => whole = whole.map(|old| old.or(contents.fold(Taint::or))),
            }
            return self.put(array, &whole);
        };
        let shape = window.shape_of_data();
        let root = self.shade().memory.root(array.of);
        self.shade().threads.note_store(root, strides.region(&shape), contents.is_clean());
        let mut patch = std::mem::replace(self.shade().memory.patch(root), Patch::MAYBE);
        self.paint(&mut patch, &extents, &strides, &shape, contents)?;
        *self.shade().memory.patch(root) = patch;
        Ok(())
    }

    /// A block is written back while the next is in use. So an aliased input that returns after one other is stale.
    fn note_quick_return(&mut self, output: &Blocked, left: &Visit, window: &Rc<Window>, step: &[i128]) {
        let (Some(input), Some((before, first)), Some(other)) =
            (self.program[output.block].alias, &left.before, &left.window)
        else {
            return;
        };
        let is_single = |blocked: &Blocked| blocked.operand.buffers == Some(1);
        let is_prefetched = self.program.operand_of(input).is_some_and(|it| !is_single(it) && !is_single(output));
        let steps = [first.clone(), left.first.clone(), step.to_vec()];
        if let Some(visit) = self.shade().blocks.get_mut(&input).filter(|it| it.window.as_ref() == Some(window))
            && is_prefetched
            && before == window
            && visit.first == step
        {
            visit.stale = Some((output.block, Cause::Stale { block: window.index(), other: other.index(), steps }));
        }
    }

    pub(super) fn note_stale_read(&mut self, of: RefId) {
        if let Some((output, cause)) = self.shade().blocks.get_mut(&of).and_then(|visit| visit.stale.take()) {
            self.find(RuleId::Revisit, Some(output), self.statement, self.moment(), cause);
        }
    }
}
