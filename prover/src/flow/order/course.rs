//! The events of a trail, nested in their loops.
//!
//! Inside a loop, its variables mean any one iteration. After it they mean the last, so a claim there can use all that
//! the body says of that iteration, and only the top of an iteration needs an invariant.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use crate::flow::record::{Frame, Record, Scope, Stage};
use crate::flow::terms::{FALSE, Kind, LoopId, ONE, TRUE, Term, Var, ZERO};
use crate::flow::walk::{Event, Trail};
use crate::spec::Program;

pub struct Course<'t> {
    /// Each comes after those inside it. The last is no loop: it is all that one core does in turn.
    pub laps: Vec<Lap<'t>>,
    /// The parallel axes, with their sizes, if different cores may take them.
    pub shared: Vec<(Var, Term)>,
    watched: FxHashSet<Var>,
}

pub enum Step<'t> {
    /// With the guards between it and the top of its loop's body.
    Event(Term, &'t Event),
    Lap(usize),
}

/// A loop, or the axes of the grid that one core surely takes in order. Its terms are resolved.
pub struct Lap<'t> {
    pub steps: Vec<Step<'t>>,
    /// `None` for the grid.
    pub of: Option<LoopId>,
    /// Whether it runs at all, in this iteration of the loop around it.
    pub entered: Term,
    /// Whether its variables are those of an iteration, given that it runs. And the same with nothing given.
    pub within: Term,
    pub reach: Term,
    pub is_first: Term,
    pub continues: Term,
    /// Its counter or its axes, the slowest first, each with its first value and its bound.
    pub indices: Vec<(Var, [Term; 2])>,
    /// How many iterations came before this one, and how many there are. The grid has neither.
    pub counted: Option<[Term; 2]>,
    /// What chooses the first value of each carry. On the grid that is not `is_first`, since a core keeps its state.
    pub is_fresh: Term,
    /// Each variable that differs between iterations, with its value in the next.
    pub next: Vec<(Var, Term)>,
    /// Those with no closed form.
    pub carries: Vec<Carry>,
    /// Each unknown that is a carry after the loop, with its value.
    pub results: Vec<(Var, Term)>,
}

/// Its value before the loop, at the top of an iteration, and at the end of that.
pub struct Carry {
    pub initial: Term,
    pub now: Term,
    pub update: Term,
}

impl<'t> Course<'t> {
    pub fn new(program: &Program, trail: &'t Trail, record: &mut Record) -> Self {
        let watched = record.terms.variables(trail.watched.values().flatten().copied()).into_iter().collect();
        let mut course = Course { laps: vec![], shared: vec![], watched };
        let axes = course.share_out(program, trail, record);
        let mut steps = course.nest(trail, record, &trail.events, 0, TRUE);
        if !axes.is_empty() {
            course.laps.push(Lap { steps, ..grid(trail, record, &axes) });
            steps = vec![Step::Lap(course.laps.len() - 1)];
        }
        course.laps.push(Lap { steps, ..Lap::once() });
        course
    }

    /// Returns the axes that a core takes in order, from their first step to their last.
    fn share_out(&mut self, program: &Program, trail: &Trail, record: &mut Record) -> Vec<(Var, Term)> {
        let moving = (0..program.launch.grid.len()).filter(|&at| record.axes[at].1 != ONE).collect_vec();
        let is_shared = |at: &usize| program.launch.grid[*at].parallel || program.core_axes.contains(at);
        let (shared, own): (Vec<usize>, Vec<usize>) = moving.iter().partition(|at| is_shared(at));
        let pick = |axes: &[usize]| axes.iter().map(|&at| record.axes[at]).collect_vec();
        let Some(&last) = shared.last() else { return pick(&moving) };
        let mut sizes = shared.iter().map(|&at| record.terms.value(record.axes[at].1));
        let shares = sizes.fold_options(1i128, |count, size| count.saturating_mul(size.into()));
        let (is_alone, has_own_cores) =
            match program.cores.filter(|_| program.core_axes.is_empty() && !program.sparse_core) {
                Some(cores) => (cores == 1, shares.is_some_and(|shares| shares <= cores)),
                None => (false, shared.iter().all(|at| program.core_axes.contains(at))),
            };
        self.shared = if is_alone { vec![] } else { pick(&shared) };
        let (axes, begins_at) = match (is_alone, has_own_cores) {
            (true, _) => (pick(&moving), pick(&shared)),
            (_, true) => (pick(&own), vec![]),
            _ => return pick(&own.into_iter().filter(|&at| at > last).collect_vec()),
        };
        // The walk left it open at which index of the parallel axes a core begins. Here that is known.
        let terms = &mut record.terms;
        let zeros = begins_at.into_iter().map(|(axis, _)| (terms.var(axis), ZERO)).collect_vec();
        let zeros = zeros.into_iter().map(|(axis, zero)| terms.eq(axis, zero)).collect_vec();
        let begins = terms.all(zeros);
        for var in terms.variables([trail.loops[0].is_first]) {
            if terms.unknown(var).is_some() {
                terms.define(var, begins);
            }
        }
        axes
    }

    /// The events all lie in the loops that their first `depth` frames name.
    fn nest(
        &mut self,
        trail: &Trail,
        record: &mut Record,
        mut events: &'t [(Scope, Event)],
        depth: usize,
        reach: Term,
    ) -> Vec<Step<'t>> {
        let mut steps = Vec::new();
        while let Some((scope, event)) = events.first() {
            let inner = (depth..scope.len()).find(|&at| matches!(scope[at], Frame::Loop(_)));
            let guards = record.guards(&scope[depth..inner.unwrap_or(scope.len())]);
            let guards = record.terms.resolve_all(guards);
            let when = record.terms.all(guards);
            let Some((at, Frame::Loop(id))) = inner.map(|at| (at, scope[at])) else {
                steps.push(Step::Event(when, event));
                events = &events[1..];
                continue;
            };
            let count = events.iter().take_while(|(scope, _)| scope.get(at) == Some(&Frame::Loop(id))).count();
            let lap = a_loop(trail, record, id, when, reach);
            let inside = crate::deep(|| self.nest(trail, record, &events[..count], at + 1, lap.reach));
            self.laps.push(Lap { steps: inside, ..lap });
            steps.push(Step::Lap(self.laps.len() - 1));
            events = &events[count..];
        }
        steps
    }

    pub fn root(&self) -> usize {
        self.laps.len() - 1
    }

    /// Whether `inner` is that lap, or lies inside it.
    pub fn holds(&self, outer: usize, inner: usize) -> bool {
        let first = std::iter::successors(Some(outer), |&lap| self.laps[lap].inner().next()).last();
        first.is_some_and(|first| (first..=outer).contains(&inner))
    }

    /// Whether a variable has one value for a whole run of a loop.
    pub fn is_outside(&self, record: &Record, var: Var, lap: usize) -> bool {
        let own = &self.laps[lap];
        match (&record.terms[var].kind, own.of) {
            _ if self.watched.contains(&var) => true,
            (Kind::Axis, _) => own.indices.iter().all(|index| index.0 != var),
            (_, Some(id)) => record.are_fixed(&[var], id, &[]),
            (_, None) => false,
        }
    }

    pub fn is_watched(&self, var: Var) -> bool {
        self.watched.contains(&var)
    }

    pub fn is_fixed(&self, record: &Record, term: Term, lap: usize) -> bool {
        record.terms.variables([term]).into_iter().all(|var| self.is_outside(record, var, lap))
    }

    /// What a term will be at the top of the next iteration. `None` unless it is settled at the top of this one.
    pub fn in_the_next(&self, record: &mut Record, term: Term, lap: usize) -> Option<Term> {
        let own = &self.laps[lap];
        let later = record.terms.replace(term, &[(own.is_fresh, FALSE)]);
        let is_known = |var: Var| own.next.iter().any(|pair| pair.0 == var) || self.is_outside(record, var, lap);
        let is_settled = record.terms.variables([later]).into_iter().all(is_known);
        is_settled.then(|| record.terms.substitute(later, &own.next))
    }

    /// The events in a loop, each with the condition that its variables are those of a moment at which it happens.
    pub fn events_in(&self, record: &mut Record, lap: usize) -> Vec<(Term, &'t Event)> {
        let (mut found, mut pending) = (Vec::new(), vec![(self.laps[lap].within, lap)]);
        while let Some((outer, lap)) = pending.pop() {
            for step in &self.laps[lap].steps {
                match *step {
                    Step::Event(when, event) => found.push((record.terms.all([outer, when]), event)),
                    Step::Lap(inner) => {
                        let own = &self.laps[inner];
                        pending.push((record.terms.all([outer, own.entered, own.within]), inner));
                    }
                }
            }
        }
        found
    }
}

impl Lap<'_> {
    /// The loops right inside it.
    pub fn inner(&self) -> impl Iterator<Item = usize> {
        self.steps.iter().filter_map(|step| if let Step::Lap(inner) = step { Some(*inner) } else { None })
    }

    fn once() -> Self {
        Lap {
            steps: vec![],
            of: None,
            entered: TRUE,
            within: TRUE,
            reach: TRUE,
            is_first: TRUE,
            continues: FALSE,
            indices: vec![],
            counted: None,
            is_fresh: FALSE,
            next: vec![],
            carries: vec![],
            results: vec![],
        }
    }
}

/// The carries of a loop that have no closed form, at one stage.
fn unknowns(record: &mut Record, of: LoopId, stage: Stage) -> Vec<(Var, Term)> {
    let own = record.states.iter().filter(|state| (state.of, state.stage) == (of, stage));
    let open = own.filter_map(|state| Some((state.unknown?, state.value)));
    let open = open.filter(|&(unknown, _)| record.terms.definition(unknown).is_none()).collect_vec();
    let terms = &mut record.terms;
    let resolved = open.into_iter().map(|(unknown, value)| (unknown, terms.resolve(value))).collect_vec();
    resolved.into_iter().map(|(unknown, value)| (unknown, terms.number(value))).collect()
}

fn carries(record: &mut Record, running: &[(Var, Term)]) -> Vec<Carry> {
    let carry = |&(unknown, update): &(Var, Term)| {
        let state = &record.states[record.state_of(unknown)?];
        let (initial, now) = (state.initial?, record.terms.var(state.stand_in?));
        let [initial, now] = [initial, now].map(|term| record.terms.resolve(term));
        Some(Carry { initial, now, update })
    };
    running.iter().filter_map(carry).collect()
}

fn a_loop<'t>(trail: &Trail, record: &mut Record, id: LoopId, when: Term, outer: Term) -> Lap<'t> {
    let (bounds, counter) = (&trail.loops[id.0], record.loops[id.0].counter.expect("only the grid has none"));
    let [start, stop] = record.range(counter).expect("a counter has a range");
    let ending = bounds.ending;
    let [start, stop, guard, is_first, entered, continues, trips] =
        [start, stop, record.loops[id.0].guard, bounds.is_first, ending.entered, ending.continues, ending.trips]
            .map(|term| record.terms.resolve(term));
    let (mut next, results) = (unknowns(record, id, Stage::Running), unknowns(record, id, Stage::Last));
    let carries = carries(record, &next);
    let terms = &mut record.terms;
    let now = terms.var(counter);
    next.push((counter, terms.offset(now, 1)));
    let within = [terms.le(start, now), terms.lt(now, stop), guard];
    let (entered, within) = (terms.all([when, entered]), terms.all(within));
    Lap {
        steps: vec![],
        of: Some(id),
        entered,
        within,
        reach: terms.all([outer, entered, within]),
        is_first,
        continues,
        indices: vec![(counter, [start, stop])],
        counted: Some([terms.sub(now, start), trips]),
        is_fresh: is_first,
        next,
        carries,
        results,
    }
}

fn grid<'t>(trail: &Trail, record: &mut Record, axes: &[(Var, Term)]) -> Lap<'t> {
    let mut next = unknowns(record, LoopId(0), Stage::Running);
    let carries = carries(record, &next);
    let (terms, mut all_wrap, mut firsts, mut inside) = (&mut record.terms, TRUE, Vec::new(), Vec::new());
    for &(axis, size) in axes.iter().rev() {
        let now = terms.var(axis);
        let following = terms.offset(now, 1);
        let wraps = terms.le(size, following);
        let moved = terms.choose(wraps, ZERO, following);
        next.push((axis, terms.choose(all_wrap, moved, now)));
        all_wrap = terms.all([all_wrap, wraps]);
        firsts.insert(0, terms.eq(now, ZERO));
        inside.push(terms.below(now, size));
    }
    Lap {
        within: terms.all(inside),
        is_first: terms.all(firsts),
        continues: terms.not(all_wrap),
        indices: axes.iter().map(|&(axis, size)| (axis, [ZERO, size])).collect(),
        is_fresh: terms.resolve(trail.loops[0].is_first),
        next,
        carries,
        ..Lap::once()
    }
}
