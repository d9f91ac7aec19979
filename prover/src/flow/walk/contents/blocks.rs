//! What a block holds when a step takes it, and what goes back to its array when it is left.

use super::flows::{CLEAN, Flow, FlowId, UNCLEAR};
use super::levels::Order;
use super::pasts::{BLANK, GIVEN, Past, PastId};
use super::{Birth, Holder, Store, Storing};
use crate::flow::record::{Frame, Item, Mapped, Scope};
use crate::flow::terms::{FALSE, Kind, LoopId, ONE, TRUE, Term, Terms, Var, ZERO};
use crate::flow::walk::Walk;
use crate::flow::walk::sharing::{may_store, written_by};
use crate::flow::walk::views::{How, Pick, Seen, Turn};
use crate::spec::program::{Blocked, Pipeline, RefId, Statement};
use crate::spec::{Block, Result, Target};

/// The axes along which steps follow each other, with their sizes.
pub type Digits = Vec<(Var, Term)>;

/// The end of a run of steps on one block of an output.
#[derive(Clone)]
pub struct Visit {
    pub block: RefId,
    /// The output, and the pipeline's view of it.
    pub array: (Holder, Option<Seen>),
    pub past: PastId,
    pub scope: Scope,
    /// What its index map gives, unless that is not known.
    pub index: Option<Vec<Term>>,
    pub digits: Digits,
}

impl<'p> Walk<'p> {
    /// Reads the body, as one step of the launch.
    pub(in crate::flow::walk) fn step(&mut self, grid: Option<LoopId>) -> Result<()> {
        let program = self.program;
        if self.shadow.is_none() {
            return self.block(&program.body);
        }
        let operands = std::mem::take(&mut self.record.operands);
        for blocked in program.operands.iter().filter(|it| program.is_staged(it)) {
            self.shade().now.insert(Holder::Ref(blocked.block), BLANK);
            self.shade()
                .now
                .extend(program[blocked.block].matters.as_ref().map(|_| (Holder::Blocks(blocked.block), BLANK)));
        }
        let axes = self.record.axes.clone();
        let is_in_turn = |at: usize| program.launch.target == Target::Tpu && !program.launch.grid[at].parallel;
        let first = (0..axes.len()).rfind(|&at| axes[at].1 != ONE && !is_in_turn(at)).map_or(0, |at| at + 1);
        let digits: Digits = axes[first..].iter().copied().filter(|axis| axis.1 != ONE).collect();
        for (at, &(axis, size)) in axes.iter().enumerate() {
            let of = grid.filter(|_| digits.last() == Some(&(axis, size)));
            self.open_level(axis, if at < first { Order::Programs } else { Order::InTurn }, (of, [ZERO, size]), &[]);
        }
        operands.iter().for_each(|mapped| self.take_block(mapped, None, &digits));
        self.record.operands = operands;
        self.block(&program.body)?;
        let operands = std::mem::take(&mut self.record.operands);
        operands.iter().for_each(|mapped| self.leave_block(mapped, None, &digits));
        self.record.operands = operands;
        axes.iter().for_each(|_| self.close_level());
        Ok(())
    }

    /// Before its loops are opened.
    pub(in crate::flow::walk) fn bear_blocks(&mut self, pipeline: &Pipeline) {
        for blocked in pipeline.operands.iter().filter(|_| !pipeline.inlined) {
            let Some(shadow) = &mut self.shadow else { return };
            // No wait is about a block, since it is other memory at each step.
            shadow.births.insert(blocked.block, Birth { levels: usize::MAX, ..Birth::default() });
            shadow.now.insert(Holder::Ref(blocked.block), BLANK);
        }
    }

    /// Once its loops are open, and again at the end of its body.
    pub(in crate::flow::walk) fn shade_pipeline(&mut self, pipeline: &'p Pipeline, at: usize, is_at_the_end: bool) {
        if self.shadow.is_none() || pipeline.inlined {
            return;
        }
        let own = &mut self.record.pipelines[at];
        let first = pipeline.parallel.iter().rposition(|&parallel| parallel).map_or(0, |at| at + 1);
        let digits: Digits = own.axes.iter().copied().zip(own.grid.iter().copied()).skip(first).collect();
        let (operands, shadow) = (std::mem::take(&mut own.operands), self.shade());
        let levels = shadow.open[shadow.open.len() - pipeline.grid.len()..][..first].to_vec();
        levels.into_iter().for_each(|level| shadow.levels[level].order = Order::Programs);
        for (mapped, view) in operands.iter().filter_map(|mapped| Some((mapped, mapped.blocked.of.as_ref()?))) {
            let (array, is_stored) = (self.see(view), may_store(self.program, pipeline, mapped.blocked));
            if !is_at_the_end {
                self.place_window(mapped);
                // A block is fetched some steps ahead, and written back late.
                let (holder, is_loaded) =
                    (self.holder(view.of), !mapped.blocked.operand.output || mapped.blocked.keeps_contents);
                let is_changing = Statement::all(&pipeline.body)
                    .flat_map(|it| written_by(self.program, it))
                    .any(|it| it.0 == view.of)
                    || pipeline.operands.iter().any(|it| {
                        it.of.as_ref().is_some_and(|own| own.of == view.of) && may_store(self.program, pipeline, it)
                    });
                self.shade().shared.extend((is_loaded && is_changing).then_some(holder));
                let is_far = view.remote.is_some() && self.shade().now.contains_key(&holder);
                self.take_block(mapped, Some(if is_far { None } else { Some(array) }), &digits);
            } else if is_stored {
                self.leave_block(mapped, Some((array, view.remote.is_some())), &digits);
            }
        }
        self.record.pipelines[at].operands = operands;
    }

    /// Whether a place in a block is no padding, and where it is in the array.
    pub(super) fn data_of_block(&mut self, block: RefId, place: &[Term]) -> Option<(Term, Vec<Term>)> {
        self.windows.get(&block).filter(|window| window.blocked.indirect.is_none())?;
        self.place_in_array(block, place)
    }

    /// Whether a place in an output's block may be written back, and where to. A pipeline rounds some lengths up.
    pub(super) fn sent_back(&mut self, block: RefId, place: &[Term]) -> (Term, Option<Vec<Term>>) {
        let is_bounded =
            self.windows[&block].blocked.operand.dims.iter().any(|dim| matches!(dim.block, Block::Bounded { .. }));
        self.data_of_block(block, place)
            .map_or((TRUE, None), |(inside, at)| (if is_bounded { TRUE } else { inside }, Some(at)))
    }

    fn has_no_padding(&mut self, mapped: &Mapped) -> bool {
        let mut dims = mapped.blocked.operand.dims.iter().zip(&mapped.shape);
        self.program.launch.target != Target::Tpu
            || dims.all(|(dim, &extent)| match dim.block {
                Block::Whole | Block::Squeezed => true,
                Block::Blocked(size) => {
                    let (size, terms) = (self.term(size), &self.record.terms);
                    size == extent
                        || terms.value(extent).zip(terms.value(size)).is_some_and(|(n, size)| size > 0 && n % size == 0)
                }
                Block::Element { .. } | Block::Bounded { .. } => false,
            })
    }

    /// In a pipeline, `array` has its view, unless that is on another device.
    fn take_block(&mut self, mapped: &Mapped, array: Option<Option<Seen>>, digits: &Digits) {
        let Blocked { block, operand, keeps_contents, .. } = mapped.blocked;
        let holder = Holder::Ref(*block);
        if array.is_none() && !self.program.is_staged(mapped.blocked) {
            return;
        }
        let fetched = if operand.output && !keeps_contents {
            BLANK
        } else {
            let array: FlowId = array.map_or(CLEAN, |view| view.map_or(UNCLEAR, |view| self.take(view)));
            let (shape, is_placed) = (self.terms(&self.program[*block].shape), self.windows[block].turn.is_some());
            let flow = match self.has_no_padding(mapped) {
                true if array == CLEAN || !is_placed || mapped.blocked.indirect.is_some() => self.blend(&[array]),
                _ => self.flow(&shape, Flow::Window { block: *block, array }),
            };
            if flow == CLEAN { GIVEN } else { self.past(Past::Filled(flow)) }
        };
        let (now, index) = (self.shade().now[&holder], self.index_of(mapped, digits));
        let stays =
            index.filter(|_| operand.output).map_or(FALSE, |index| self.is_like_a_neighbour(&index, digits, -1));
        let taken =
            if stays == FALSE { fetched } else { self.past(Past::Merged { test: stays, arms: [now, fetched] }) };
        self.shade().now.insert(holder, taken);
        // Whether a block that the body has written is fetched again is up to the compiler.
        let is_stored = self.sharing.stores[block.0] > usize::from(mapped.blocked.of.is_some());
        if is_stored && fetched != BLANK {
            self.shade().shared.insert(holder);
        } else if taken == GIVEN {
            self.shade().now.remove(&holder);
        }
    }

    /// In a pipeline, `array` has its view, and whether that is on another device.
    fn leave_block(&mut self, mapped: &Mapped, array: Option<(Seen, bool)>, digits: &Digits) {
        let (program, block) = (self.program, mapped.blocked.block);
        let turn = self.windows[&block].turn.clone().filter(|_| mapped.blocked.indirect.is_none());
        let (holder, shape) = (self.holder(block), self.terms(&program[block].shape));
        let Some(&past) =
            self.shade().now.get(&holder).filter(|_| array.is_some() || mapped.blocked.operand.is_pipelined_output())
        else {
            return;
        };
        let is_staged = array.is_some() || program.is_staged(mapped.blocked);
        let index = self.index_of(mapped, digits);
        let goes_on =
            index.as_ref().filter(|_| is_staged).map_or(FALSE, |index| self.is_like_a_neighbour(index, digits, 1));
        let ends = Frame::Guard(self.record.terms.not(goes_on));
        self.scope.push(ends);
        let written_back = array.is_some().then(|| self.whole_load(holder, past, &shape, true));
        let whole = (array.as_ref().map_or(holder, |it| self.holder(it.0.of)), array.clone().map(|it| it.0));
        let visit = Visit { block, array: whole, past, scope: self.scope.clone(), index, digits: digits.clone() };
        self.shade().visits.push(visit);
        self.scope.pop();

        let bounded: Vec<_> = mapped.results.iter().flatten().copied().collect();
        let turn = turn.map(|turn| Self::cut_to_length(turn, &bounded));
        match (array.zip(written_back), turn) {
            (Some(((mut view, is_remote), value)), turn) => {
                view.shape = turn.as_ref().map_or(shape, |turn| turn.after.clone());
                view = match turn {
                    Some(turn) => Seen { turns: [view.turns, vec![turn]].concat(), ..view },
                    None => Self::anywhere_in(view),
                };
                self.put(view, value, None, if is_remote { Storing::Remote } else { Storing::WriteBack });
            }
            (None, Some(turn)) => {
                let (holder, view) = (Holder::Blocks(block), Seen { of: block, shape, turns: vec![turn] }.into());
                let shadow = self.shade();
                let Some(&before) = shadow.now.get(&holder) else { return };
                shadow.stores.push(Store {
                    holder,
                    view,
                    value: CLEAN,
                    mask: None,
                    scope: vec![],
                    how: Storing::WriteBack,
                });
                let stored = Past::Stored { before, store: shadow.stores.len() - 1, level: None };
                let after = self.past(stored);
                self.shade().now.insert(holder, after);
            }
            (None, None) => {}
        }
    }

    /// A window with only as much of each bounded slice as the map asks for.
    fn cut_to_length(mut turn: Turn, results: &[Item]) -> Turn {
        if let How::Index { picks, .. } = &mut turn.how {
            for (pick, &result) in picks.iter_mut().zip(results).filter(|pair| matches!(pair.1, Item::Slice { .. })) {
                *pick = Pick::Plain(result);
            }
        }
        turn
    }

    /// `None` unless the step alone decides it.
    fn index_of(&mut self, mapped: &Mapped, digits: &Digits) -> Option<Vec<Term>> {
        let results = mapped.results.as_ref().ok().filter(|_| mapped.blocked.indirect.is_none())?;
        let terms = &mut self.record.terms;
        let index = terms.resolve_all(results.iter().flat_map(|item| item.terms()));
        let first = digits.first().filter(|_| mapped.blocked.of.is_some()).map_or(0, |digit| terms[digit.0].time.tick);
        let is_fixed =
            |var: &Var| terms[*var].time.tick < first || !matches!(terms[*var].kind, Kind::Unknown(_) | Kind::StandIn);
        terms.variables(index.iter().copied()).iter().all(is_fixed).then_some(index)
    }

    /// Whether there is a step before or after this one, and what the terms are at that step.
    pub(super) fn at_a_neighbour(&mut self, roots: &[Term], digits: &Digits, by: i32) -> (Term, Vec<Term>) {
        let (mut exists, mut values) = (FALSE, roots.to_vec());
        for (at, &(digit, size)) in digits.iter().enumerate() {
            let terms = &mut self.record.terms;
            let (now, wrapped) =
                (terms.var(digit), |terms: &mut Terms, size| if by < 0 { terms.offset(size, -1) } else { ZERO });
            let moved = terms.offset(now, by);
            let has_room = if by < 0 { terms.lt(ZERO, now) } else { terms.lt(moved, size) };
            let pairs: Vec<_> = digits[at + 1..]
                .iter()
                .map(|&(later, size)| (later, wrapped(terms, size)))
                .chain([(digit, moved)])
                .collect();
            for (value, &root) in values.iter_mut().zip(roots) {
                let there = self.record.terms.substitute(root, &pairs);
                *value = self.pick_one(has_room, there, *value);
            }
            exists = self.either(has_room, exists);
        }
        (exists, values)
    }

    pub(super) fn are_equal(&mut self, a: &[Term], b: &[Term]) -> Term {
        let each: Vec<Term> = a.iter().zip(b).map(|(&a, &b)| self.equal_numbers(a, b)).collect();
        self.record.terms.all(each)
    }

    fn is_like_a_neighbour(&mut self, index: &[Term], digits: &Digits, by: i32) -> Term {
        let (exists, there) = self.at_a_neighbour(index, digits, by);
        let is_same = self.are_equal(index, &there);
        self.both(exists, is_same)
    }
}
