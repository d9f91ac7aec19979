//! What a wait tells of a buffer that a copy, or another thread, has filled.
//!
//! A wait cannot return before something has arrived. So a cell is written after it, if it is written wherever anything
//! can arrive on that semaphore or barrier. Arrivals that one thread makes in a row, on one of them, count together.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Holder;
use super::lemmas::Key;
use super::levels::is_an_axis;
use super::pasts::{BLANK, Past, PastId, Wanted};
use crate::flow::record::{Frame, Scope};
use crate::flow::terms::{FALSE, Kind, Node, TRUE, Term, Time, Var, ZERO};
use crate::flow::walk::Walk;
use crate::flow::walk::sharing::written_by;
use crate::spec::program::{Action, Contents, Owner, Program, RefId, RefKind, Statement, View};

/// Past this many places that arrive on one semaphore, its waits tell nothing.
const MOST_ARRIVALS: usize = 64;

struct Arrival {
    /// `None` if it is not known, or if the arrival says nothing of this memory.
    cell: Option<Vec<Term>>,
    scope: Scope,
    open: Vec<usize>,
    pasts: FxHashMap<Holder, PastId>,
    is_remote: bool,
    /// No wait has come since.
    is_latest: bool,
}

#[derive(Default)]
pub struct Handovers {
    /// For each semaphore, the refs that it may tell of.
    about: FxHashMap<RefId, FxHashSet<RefId>>,
    arrivals: FxHashMap<RefId, Vec<Arrival>>,
    /// Each with its semaphore's cell, and whether it waits for anything.
    waits: Vec<(RefId, Vec<Term>, Term)>,
    /// The variables of each condition: a cell of the buffer, and then one of the semaphore.
    variables: FxHashMap<(Holder, RefId), Vec<Var>>,
}

impl Handovers {
    pub fn new(program: &Program) -> Self {
        let forks = program.statements().filter(|it| matches!(it.action, Action::Fork { .. }));
        let in_threads = forks.flat_map(|fork| Statement::all(fork.blocks()[0])).flat_map(|it| written_by(program, it));
        let in_threads: FxHashSet<RefId> = in_threads.map(|pair| pair.0).collect();
        let mut about = FxHashMap::<RefId, FxHashSet<RefId>>::default();
        for statement in program.statements() {
            let (end, refs) = match &statement.action {
                Action::Copy(copy) => {
                    (copy.signal.as_ref().or(copy.arrive.as_ref()), copy.destination.iter().map(|it| it.of).collect())
                }
                Action::Product(product) => (product.arrive.as_ref(), in_threads.clone()),
                Action::Arrive { barrier: end, .. } | Action::Signal { semaphore: end, .. } => {
                    (Some(end), in_threads.clone())
                }
                _ => continue,
            };
            end.into_iter().for_each(|end| about.entry(end.of).or_default().extend(&refs));
        }
        Handovers { about, ..Handovers::default() }
    }

    pub fn has_waits(&self) -> bool {
        !self.waits.is_empty()
    }
}

impl Walk<'_> {
    fn cell_of(&mut self, view: &View) -> Option<Vec<Term>> {
        let seen = self.see(view);
        seen.shape.iter().all(|&size| self.record.terms.value(size) == Some(1)).then_some(())?;
        self.back_through(&seen.turns, &vec![ZERO; seen.shape.len()])
    }

    pub(super) fn note_arrival(&mut self, on: &View, is_here: bool) {
        let pasts = self.shade().now.clone();
        let cell = self.cell_of(on).filter(|_| is_here && on.remote.is_none());
        self.add_arrival(on.of, cell, pasts, false);
    }

    /// Of a copy from another device, which writes nothing there but its destination.
    pub(super) fn note_delivery(&mut self, on: &View, store: usize) {
        let (holder, past) =
            (self.shade().stores[store].holder, self.past(Past::Stored { before: BLANK, store, level: None }));
        let cell = self.cell_of(on);
        self.add_arrival(on.of, cell, [(holder, past)].into_iter().collect(), true);
    }

    /// Something that is not modelled may arrive on it.
    pub(super) fn note_any_arrival(&mut self, on: RefId) {
        self.add_arrival(on, None, FxHashMap::default(), false);
    }

    fn add_arrival(&mut self, on: RefId, cell: Option<Vec<Term>>, pasts: FxHashMap<Holder, PastId>, is_remote: bool) {
        let (scope, shadow) = (self.scope.clone(), self.shade());
        let (open, all) = (shadow.open.clone(), shadow.handovers.arrivals.entry(on).or_default());
        all.retain(|it| {
            is_remote || it.is_remote || !it.is_latest || (&it.cell, &it.scope, &it.open) != (&cell, &scope, &open)
        });
        if all.len() <= MOST_ARRIVALS {
            all.push(Arrival { cell, scope, open, pasts, is_remote, is_latest: true });
        } else {
            all[0].cell = None;
        }
    }

    /// `blocks` says whether it waits for anything.
    pub(super) fn note_awaited(&mut self, on: &View, blocks: Term) {
        let (own, program) = (&self.program[on.of], self.program);
        let is_local = !matches!(&own.kind, RefKind::Barrier { collective, .. } if !collective.is_empty());
        let starts_empty = matches!(own.contents, Contents::Zeros | Contents::Garbage) && own.alias.is_none();
        let is_private = !matches!(own.owner, Owner::Device | Owner::Cluster);
        self.shade().handovers.arrivals.entry(on.of).or_default().iter_mut().for_each(|it| it.is_latest = false);
        let Some(cell) = self.cell_of(on).filter(|_| is_local && starts_empty && is_private && on.remote.is_none())
        else {
            return;
        };
        let shadow = self.shade();
        let (wait, born) = (shadow.handovers.waits.len(), shadow.births.get(&on.of).copied().unwrap_or_default());
        shadow.handovers.waits.push((on.of, cell, blocks));
        for of in shadow.handovers.about.get(&on.of).cloned().unwrap_or_default() {
            // An arrival may be about an earlier life of a buffer that is born more often than its semaphore.
            let lives_longer = self.shade().births.get(&of).is_some_and(|own| own.levels <= born.levels);
            let (holder, is_a_block) =
                (self.holder(of), program.operand_of(of).is_some_and(|it| program.is_staged(it)));
            if let Some(&before) = self.shade().now.get(&holder).filter(|_| lives_longer && !is_a_block) {
                let after = self.past(Past::Awaited { before, holder, wait });
                self.shade().now.insert(holder, after);
            }
        }
    }

    /// That the wait shows the cell at `place` to have been written.
    pub(super) fn handed_over(&mut self, holder: Holder, wait: usize, place: &[Term]) -> Term {
        let (on, cell, blocks) = self.shade().handovers.waits[wait].clone();
        let variables = match self.shade().handovers.variables.get(&(holder, on)) {
            Some(variables) => variables.clone(),
            None => {
                let declare = |_| self.record.terms.declare("cell", Kind::StandIn, Time::LAST, false);
                let variables: Vec<Var> = (0..place.len() + cell.len()).map(declare).collect();
                self.shade().handovers.variables.entry((holder, on)).or_insert(variables).clone()
            }
        };
        let general = self.remembered(Key::Handover(holder, on), |walk| {
            let terms: Vec<Term> = variables.iter().map(|&var| walk.record.terms.var(var)).collect();
            let count = walk.shade().handovers.arrivals[&on].len();
            (0..count).fold([FALSE, TRUE][usize::from(count > 0)], |all, arrival| {
                let own = if all == FALSE {
                    FALSE
                } else {
                    walk.written_at_arrival(holder, on, arrival, terms.split_at(place.len()))
                };
                walk.both(all, own)
            })
        });
        let pairs: Vec<_> = variables.into_iter().zip(place.iter().copied().chain(cell)).collect();
        let own = self.afresh(&[general], &pairs, |it| it.time == Time::LAST)[0];
        self.both(blocks, own)
    }

    /// For every time that this arrival is made on `cell` of the semaphore, in any thread and any iteration.
    fn written_at_arrival(&mut self, holder: Holder, on: RefId, at: usize, (place, cell): (&[Term], &[Term])) -> Term {
        let shadow = self.shade();
        let (arrival, born) =
            (&shadow.handovers.arrivals[&on][at], shadow.births.get(&on).copied().unwrap_or_default());
        let (Some(own), Some(&past)) = (arrival.cell.clone(), arrival.pasts.get(&holder)) else { return FALSE };
        let (is_remote, frames) = (arrival.is_remote, if arrival.is_remote { 0 } else { born.frames });
        let scope: Scope = arrival.scope.iter().skip(frames).copied().collect();
        let written = self.holds(past, place, Wanted::WrittenHere);
        if written == FALSE {
            return FALSE;
        }
        let mut happens = vec![self.reached(&scope)];
        happens.extend(own.into_iter().zip(cell).map(|(own, &cell)| self.equal_numbers(own, cell)));
        let happens = self.record.terms.all(happens);
        let mut condition = self.pick_one(happens, written, TRUE);
        if is_remote {
            condition = self.on_any_device(condition);
        }
        let outlives_a_step = is_remote || (born.levels == 0 && self.program.launch.target == crate::spec::Target::Tpu);
        self.afresh(&[condition], &[], |it| {
            if is_an_axis(it) { outlives_a_step } else { outlives_a_step || it.time.tick >= born.tick }
        })[0]
    }

    /// The guards of a scope, and that each of its counters is in its range.
    pub(super) fn reached(&mut self, scope: &[Frame]) -> Term {
        let mut all = Vec::new();
        for (frame, guard) in scope.iter().zip(self.record.guards(scope)) {
            if let Frame::Loop(id) = frame
                && let Some(counter) = self.record.loops[id.0].counter
                && let Some([start, stop]) = self.record.range(counter)
            {
                let (terms, now) = (&mut self.record.terms, Node::Var(counter));
                let now = terms.intern(now);
                all.extend([terms.le(start, now), terms.lt(now, stop)]);
            }
            all.push(guard);
        }
        self.record.terms.all(all)
    }

    /// Another device has other coordinates, and may have other tables.
    fn on_any_device(&mut self, term: Term) -> Term {
        let (term, mut done) = (self.record.terms.resolve(term), FxHashMap::default());
        let is_a_leaf = |node: &Node| matches!(node, Node::Param(_) | Node::Read(..) | Node::Exact(_));
        let terms = &self.record.terms;
        for part in terms.parts_where([term], |it| !is_a_leaf(&terms[it])) {
            let mut operands = self.record.terms[part].operands();
            for operand in &mut operands {
                if is_a_leaf(&self.record.terms[*operand]) && !done.contains_key(operand) {
                    done.insert(*operand, self.anything(None, None));
                }
                *operand = done[operand];
            }
            done.insert(part, self.record.terms.rebuild(part, &operands));
        }
        done[&term]
    }
}
