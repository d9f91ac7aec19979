//! What a cell holds at the top of an iteration, or after a loop. A *level* is a loop, a fork or an axis of the grid.
//!
//! One iteration is summed up as a condition for the cell to be clean at its end, given whether it was at the top. The
//! cell is then clean if some earlier iteration, a *witness*, made it so from nothing, and each one since has kept it
//! so. Witnesses are only guesses: the condition says that they ran, and what they did.

use rustc_hash::FxHashMap;

use super::flows::{Flow, FlowId};
use super::lemmas::Key;
use super::pasts::{GIVEN, Past, PastId, Wanted};
use super::{Holder, Load};
use crate::flow::intervals::Intervals;
use crate::flow::terms::{FALSE, Interval, Kind, LoopId, Node, ONE, TRUE, Term, Time, Var, Variable};
use crate::flow::walk::Walk;
use crate::flow::walk::views::Seen;
use crate::spec::graph::LocalId;
use crate::spec::program::{Action, Owner, RefId};

/// How many carries tie an iteration to the one before.
const MOST_LINKS: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Order {
    InTurn,
    /// All at once, on one memory.
    Threads,
    /// In no order, and perhaps each with a memory of its own.
    Programs,
}

pub struct Level {
    pub digit: Var,
    pub order: Order,
    /// Variables from this tick on may differ between its iterations.
    pub began: usize,
    pub outer: Option<usize>,
    /// For a loop, whose ends are known only once it has been read.
    pub of: Option<LoopId>,
    /// For any other level.
    pub range: [Term; 2],
    /// For each holder: its past before the level, at the top of an iteration, and at the end of that.
    pub held: FxHashMap<Holder, [PastId; 3]>,
    carries: Vec<(LocalId, Vec<Term>)>,
}

/// That a cell was clean at the top of an iteration. So was its whole line along each axis that is `wide`.
#[derive(Clone)]
pub struct Hypothesis {
    about: (Holder, usize, Wanted),
    flag: Var,
    cell: Vec<Var>,
    wide: Vec<(Var, bool)>,
}

#[derive(Clone)]
pub struct Summary {
    pub cell: Vec<Var>,
    pub wide: Vec<bool>,
    /// The conditions for it to end up clean if it was not at the top, and if it was.
    makes: Term,
    keeps: Term,
}

impl<'p> Walk<'p> {
    pub(in crate::flow::walk) fn open_level(
        &mut self,
        digit: Var,
        order: Order,
        (of, range): (Option<LoopId>, [Term; 2]),
        carries: &[LocalId],
    ) {
        let is_an_axis = matches!(self.record.terms[digit].kind, Kind::Axis | Kind::Cluster);
        let began = if is_an_axis { 0 } else { self.record.terms[digit].time.tick };
        let Some(shadow) = &mut self.shadow else { return };
        let (level, outer, mut held) = (shadow.levels.len(), shadow.open.last().copied(), FxHashMap::default());
        shadow.open.push(level);
        for (holder, before) in self.shade().now.clone() {
            let top = self.past(Past::Around { holder, level, after: false });
            self.shade().now.insert(holder, top);
            held.insert(holder, [before, top, top]);
        }
        let carries: Vec<_> =
            carries.iter().map(|&id| (id, self.locals[id.0].map_or(vec![], |it| self.shape_of(it)))).collect();
        for (id, shape) in &carries {
            let (holder, first) = (Holder::Carry(*id), self.shade().variables[id.0]);
            let [before, top] =
                [Past::Filled(first), Past::Around { holder, level, after: false }].map(|it| self.past(it));
            held.insert(holder, [before, top, top]);
            self.shade().variables[id.0] = self.whole_load(holder, top, shape, false);
        }
        self.shade().levels.push(Level { digit, order, began, outer, of, range, held, carries });
    }

    pub(super) fn whole_load(&mut self, holder: Holder, from: PastId, shape: &[Term], is_written_back: bool) -> FlowId {
        let of = if let Holder::Ref(of) = holder { of } else { RefId(0) };
        let view = Seen { of, turns: vec![], shape: shape.to_vec() }.into();
        let load = Load { holder, from, view, scope: self.scope.clone(), origin: self.origin(), is_written_back };
        self.add_load(load)
    }

    pub(super) fn add_load(&mut self, load: Load) -> FlowId {
        let (shape, loads) = (load.view.shape.clone(), &mut self.shade().loads);
        loads.push(load);
        let id = loads.len() - 1;
        self.flow(&shape, Flow::Loaded(id))
    }

    /// The scope must be the one around the level.
    pub(in crate::flow::walk) fn close_level(&mut self) {
        let Some(level) = self.shadow.as_mut().and_then(|shadow| shadow.open.pop()) else { return };
        let own = &self.shade().levels[level];
        let (mut held, carries) = (own.held.clone(), own.carries.clone());
        for (id, shape) in carries {
            let (holder, last) = (Holder::Carry(id), self.shade().variables[id.0]);
            let [end, after] =
                [Past::Filled(last), Past::Around { holder, level, after: true }].map(|it| self.past(it));
            held.entry(holder).and_modify(|pasts| pasts[2] = end);
            self.shade().variables[id.0] = self.whole_load(holder, after, &shape, false);
        }
        for (holder, end) in std::mem::take(&mut self.shade().now) {
            let Some([before, top, at_end]) = held.get_mut(&holder) else { continue };
            *at_end = end;
            let after = if end == *top { *before } else { self.past(Past::Around { holder, level, after: true }) };
            self.shade().now.insert(holder, after);
        }
        self.shade().levels[level].held = held;
    }

    fn steals(&mut self, level: usize) -> bool {
        self.shade().levels[level].of.is_some_and(|id| self.record.loops[id.0].changes_program)
    }

    /// Where steps can be stolen, a block may never start. Only what the loop over stolen steps does is sure to be done.
    pub(super) fn surely_runs(&mut self, mut level: Option<usize>) -> bool {
        while let Some(own) = level.filter(|&own| !self.steals(own)) {
            level = self.shade().levels[own].outer;
        }
        level.is_some() || !self.program.statements().any(|it| matches!(it.action, Action::Steal { .. }))
    }

    /// The first iteration, the one after the last, and whether there are any.
    fn ends(&mut self, level: usize) -> ([Term; 2], Term) {
        let Level { of, range, digit, .. } = self.shade().levels[level];
        let ending =
            of.filter(|id| self.record.loops[id.0].counter.is_some()).and_then(|id| self.carrying[id.0].ending);
        let (range, entered) = match ending.zip(self.record.range(digit)) {
            Some((ending, [start, _])) => ([start, self.record.terms.add(start, ending.trips)], ending.entered),
            None => (range, TRUE),
        };
        (range.map(|end| self.record.terms.resolve(end)), self.record.terms.resolve(entered))
    }

    pub(super) fn holds_around(
        &mut self,
        holder: Holder,
        level: usize,
        after: bool,
        place: &[Term],
        wanted: Wanted,
    ) -> Term {
        let own = &self.shade().levels[level];
        let ([before, top, end], order, digit) = (own.held[&holder], own.order, own.digit);
        if !after && let Some(supposed) = self.supposed((holder, level, wanted), place) {
            return supposed;
        } else if end == top || (!after && order != Order::InTurn) {
            return self.holds(before, place, wanted);
        } else if before == GIVEN
            && matches!(wanted, Wanted::Written | Wanted::WrittenHere | Wanted::Covered)
            && self.is_plain(holder)
        {
            return TRUE;
        }
        let summary = self.summary(holder, level, place.len(), wanted);
        let ([start, stop], entered) = self.ends(level);
        let (end, entered) = if after { (stop, entered) } else { (self.record.terms.var(digit), TRUE) };
        let shape = self.shape_of_holder(holder, level);
        let lines: Vec<Term> =
            summary.wide.iter().zip(shape).map(|(&wide, size)| if wide { size } else { ONE }).collect();
        // Each use of a wide axis is about all of it.
        let on_the_line = |walk: &mut Self, claim: &mut dyn FnMut(&mut Self, &[Term]) -> Term| {
            walk.for_any_index(&lines, |walk, lanes| {
                let cell = summary.wide.iter().zip(place.iter().zip(lanes));
                claim(walk, &cell.map(|(&wide, (&at, &lane))| if wide { lane } else { at }).collect::<Vec<_>>())
            })
        };

        let other = self.afresh_variable(digit);
        let keeps =
            on_the_line(self, &mut |walk, cell| walk.in_iteration(level, &summary, summary.keeps, other, cell, None));
        let kept_since = |walk: &mut Self, first: Term| {
            let ran = [entered, walk.record.terms.le(first, other), walk.record.terms.lt(other, end)];
            let ran = walk.record.terms.all(ran);
            walk.pick_one(ran, keeps, TRUE)
        };
        let (was, kept) =
            (on_the_line(self, &mut |walk, cell| walk.holds(before, cell, wanted)), kept_since(self, start));
        let mut any = self.both(was, kept);
        let is_one_memory = order != Order::Programs || wanted == Wanted::Covered || self.is_global(holder);
        if any == TRUE || summary.makes == FALSE || !is_one_memory {
            return any;
        } else if self.steals(level) && wanted == Wanted::Covered {
            // A step may be run in any iteration.
            let pairs: Vec<_> =
                summary.cell.iter().copied().zip(place.iter().copied()).chain([(digit, other)]).collect();
            let began = self.shade().levels[level].began;
            let always = self.afresh(&[summary.makes], &pairs, |it| it.time.tick >= began && !is_an_axis(it))[0];
            return self.either(any, always);
        }
        let last = self.record.terms.offset(end, -1);
        for witness in self.witnesses(holder, level, &summary, place, [start, end], after) {
            let ran = [entered, self.record.terms.le(start, witness), self.record.terms.lt(witness, end)];
            let (ran, linked) =
                (self.record.terms.all(ran), (witness == last && order == Order::InTurn).then_some(after));
            let made = on_the_line(self, &mut |walk, cell| {
                walk.in_iteration(level, &summary, summary.makes, witness, cell, linked)
            });
            let next = if order == Order::InTurn { self.record.terms.offset(witness, 1) } else { start };
            let kept = if linked.is_some() { TRUE } else { kept_since(self, next) };
            let lasts = self.both(made, kept);
            let own = self.both(ran, lasts);
            any = self.either(any, own);
        }
        any
    }

    /// Whether nothing but stores ever changes it.
    fn is_plain(&mut self, holder: Holder) -> bool {
        matches!(holder, Holder::Ref(of) if self.is_global(holder) && self.program[of].holds_data())
    }

    fn is_global(&self, holder: Holder) -> bool {
        matches!(holder, Holder::Ref(of) if self.program[of].owner == Owner::Device)
    }

    fn shape_of_holder(&mut self, holder: Holder, level: usize) -> Vec<Term> {
        match holder {
            Holder::Ref(of) => self.extents(of, false),
            Holder::Blocks(of) => self.extents(of, true),
            Holder::Carry(id) => {
                self.shade().levels[level].carries.iter().find(|it| it.0 == id).expect("it is carried").1.clone()
            }
        }
    }

    /// The hypothesis for the top of a level, if its summary is being worked out.
    fn supposed(&mut self, about: (Holder, usize, Wanted), place: &[Term]) -> Option<Term> {
        let proof = &mut self.shade().proof;
        let at = proof.hypotheses.iter().rposition(|it| it.0.about == about)?;
        proof.reliances += 1;
        // Another summary of this level is about another iteration.
        if proof.hypotheses[at + 1..].iter().any(|it| it.0.about.1 <= about.1) {
            return Some(FALSE);
        }
        let Hypothesis { flag, cell, wide, .. } = proof.hypotheses[at].0.clone();
        let mut all = vec![self.record.terms.var(flag)];
        for (axis, ((own, (is_wide, _)), &at_axis)) in cell.into_iter().zip(wide).zip(place).enumerate() {
            let terms = &mut self.record.terms;
            let (is_wide, is_same) = (terms.var(is_wide), terms.var(own));
            let (is_astray, is_same) = (!terms.variables([at_axis]).contains(&own), terms.eq(at_axis, is_same));
            all.push(if at_axis == terms.var(own) { TRUE } else { terms.or(is_wide, is_same) });
            self.shade().proof.hypotheses[at].0.wide[axis].1 |= is_astray;
        }
        Some(self.record.terms.all(all))
    }

    fn summary(&mut self, holder: Holder, level: usize, rank: usize, wanted: Wanted) -> Summary {
        let position = self.remembered(Key::Summary(holder, level, wanted), |walk| {
            let terms = &mut walk.record.terms;
            let mut declare = |boolean| terms.declare("cell", Kind::StandIn, Time::LAST, boolean);
            let (cell, flag): (Vec<Var>, _) = ((0..rank).map(|_| declare(false)).collect(), declare(true));
            let wide = (0..rank).map(|_| (declare(true), false)).collect();
            let place: Vec<Term> = cell.iter().map(|&var| terms.var(var)).collect();
            let hypothesis = Hypothesis { about: (holder, level, wanted), flag, cell: cell.clone(), wide };
            let shadow = walk.shade();
            let (end, reliances) = (shadow.levels[level].held[&holder][2], shadow.proof.reliances);
            let is_outermost = shadow.proof.hypotheses.is_empty();
            shadow.proof.hypotheses.push((hypothesis, FxHashMap::default()));
            let condition = walk.holds(end, &place, wanted);
            let proof = &mut walk.shade().proof;
            let wide = proof.hypotheses.pop().expect("it was just added").0.wide;
            if is_outermost {
                proof.reliances = reliances;
            }
            let [makes, keeps] = [FALSE, TRUE].map(|was_clean| {
                let flags = wide.iter().map(|&(var, is_wide)| (var, [FALSE, TRUE][usize::from(is_wide)]));
                walk.afresh(&[condition], &flags.chain([(flag, was_clean)]).collect::<Vec<_>>(), |_| false)[0]
            });
            let summaries = &mut walk.shade().proof.summaries;
            summaries.push(Summary { cell, wide: wide.into_iter().map(|it| it.1).collect(), makes, keeps });
            let position = summaries.len() - 1;
            walk.record.terms.int(position as i32)
        });
        let position = self.record.terms.value(position).expect("it is a position");
        self.shade().proof.summaries[position as usize].clone()
    }

    /// One of a summary's conditions, for `cell` in the iteration `number`. If that is the latest, it may be `linked`
    /// to the carries that it left: after the loop, or at the top of the next iteration.
    fn in_iteration(
        &mut self,
        level: usize,
        summary: &Summary,
        condition: Term,
        number: Term,
        cell: &[Term],
        linked: Option<bool>,
    ) -> Term {
        if condition == TRUE || condition == FALSE {
            return condition;
        } else if self.is_overworked() {
            return FALSE;
        }
        let steals = self.steals(level);
        let Level { digit, began, of, .. } = self.shade().levels[level];
        let is_inner = move |it: &Variable| if is_an_axis(it) { steals } else { it.time.tick >= began };
        let (mut roots, mut left) = (vec![condition], Vec::new());
        let terms = &mut self.record.terms;
        let resolved = terms.resolve(condition);
        let has_state = terms.variables([resolved]).into_iter().any(|var| self.record.state_of(var).is_some());
        if let Some((own, after)) = of.map(|id| &self.carrying[id.0]).zip(linked).filter(|_| has_state) {
            for (at, carry) in own.carries.iter().enumerate() {
                let terms = &mut self.record.terms;
                let now = terms.var(carry.stand_in);
                let Some(now) = (if after { own.results.get(at).copied() } else { Some(now) }) else { continue };
                let now = terms.resolve(now);
                if left.len() < MOST_LINKS
                    && terms.variables([now]).into_iter().any(|var| self.record.state_of(var).is_some())
                {
                    left.push(now);
                    roots.push(carry.update);
                }
            }
        }
        let pairs: Vec<_> = summary.cell.iter().copied().zip(cell.iter().copied()).chain([(digit, number)]).collect();
        let roots = self.afresh(&roots, &pairs, is_inner);
        let links: Vec<Term> =
            left.into_iter().zip(&roots[1..]).map(|(now, &then)| self.equal_numbers(now, then)).collect();
        let links = self.record.terms.all(links);
        self.pick_one(links, roots[0], TRUE)
    }

    pub(super) fn equal_numbers(&mut self, a: Term, b: Term) -> Term {
        let terms = &mut self.record.terms;
        let [a, b] = [a, b].map(|term| terms.number(term));
        if a == b { TRUE } else { terms.eq(a, b) }
    }

    /// Any of the values that a variable can have.
    pub(super) fn afresh_variable(&mut self, var: Var) -> Term {
        let own = self.record.terms.var(var);
        let Interval { low, high } =
            Intervals::new(&self.record, &self.program.launch).of(own).unwrap_or(Interval::ANY);
        self.anything(Some(low as i32), Some(high as i32))
    }

    /// With the `given` values put in, and a new variable for each other one that `is_own`.
    pub(super) fn afresh(
        &mut self,
        roots: &[Term],
        given: &[(Var, Term)],
        is_own: impl Fn(&Variable) -> bool,
    ) -> Vec<Term> {
        let roots = self.record.terms.resolve_all(roots.iter().copied());
        let mut done: FxHashMap<Term, Term> =
            given.iter().map(|&(var, term)| (self.record.terms.var(var), term)).collect();
        let terms = &self.record.terms;
        for term in
            terms.parts_where(roots.iter().copied(), |it| terms.traits(it).has_variables && !done.contains_key(&it))
        {
            let (terms, new) = (&self.record.terms, |operand: &Term| *done.get(operand).unwrap_or(operand));
            let new = match terms[term] {
                Node::Var(var) if !matches!(terms[var].kind, Kind::StandIn) && is_own(&terms[var]) => {
                    self.afresh_variable(var)
                }
                Node::Var(_) => term,
                Node::Select { test, then, otherwise, .. }
                    if new(&then) == new(&otherwise) || [TRUE, FALSE].contains(&new(&test)) =>
                {
                    new(if new(&test) == FALSE { &otherwise } else { &then })
                }
                ref node => {
                    let operands: Vec<Term> = node.operands().iter().map(new).collect();
                    self.record.terms.rebuild(term, &operands)
                }
            };
            done.insert(term, new);
        }
        roots.iter().map(|root| *done.get(root).unwrap_or(root)).collect()
    }
}

pub fn is_an_axis(variable: &Variable) -> bool {
    matches!(variable.kind, Kind::Axis | Kind::Cluster)
}
