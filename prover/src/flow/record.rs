//! What one reading of a program finds: its sites, its loops, and the state that those loops carry.

use rustc_hash::FxHashSet;

use super::terms::{Kind, LoopId, Node, Term, Terms, Time, Unknown, Var, ZERO};
use crate::spec::program::{Blocked, RefId, StatementId};
use crate::spec::{Dtype, Keys, Origin, RuleId};

/// The loops and guards around something, outermost first.
pub type Scope = Vec<Frame>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    Loop(LoopId),
    Guard(Term),
}

pub struct Loop {
    /// `None` for the grid.
    pub counter: Option<Var>,
    /// An iteration runs only if this holds.
    pub guard: Term,
    /// The ticks at which the reading of its body began and ended.
    pub began: usize,
    pub ended: usize,
    /// Its iterations do the work of different programs, so the grid's axes are not the same in all.
    pub changes_program: bool,
    /// For a grid whose steps run in row-major order, the axes that move, with their sizes.
    pub axes: Vec<(Var, Term)>,
}

/// A variable or a cell that a loop hands from one iteration to the next.
#[derive(Clone, Copy)]
pub struct Carry {
    /// Its value at the top of an iteration.
    pub stand_in: Var,
    pub initial: Term,
    /// Its value at the end of that iteration.
    pub update: Term,
}

/// Which iteration of a loop this is: `position` goes up by one from `first`.
#[derive(Clone, Copy)]
pub struct Iteration {
    pub position: Var,
    pub first: Term,
}

/// The moment at which a state has its value.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stage {
    /// After an iteration that another follows.
    Running,
    /// After the last iteration.
    Last,
    /// After the loop, even if it never ran.
    After,
}

/// A carry or a cell of memory, after some iteration of a loop. Facts about it are guessed, and then certified.
pub struct State {
    pub of: LoopId,
    pub stage: Stage,
    /// Its carry's stand-in, and the one unknown that has this state. A state for all the cells of a ref has neither.
    pub stand_in: Option<Var>,
    pub unknown: Option<Var>,
    /// The ref that it is in, and its place there if it is one cell.
    pub cell: Option<(RefId, Vec<Term>)>,
    /// Where it gets its value, that value, and how many iterations have then run.
    pub scope: Scope,
    pub value: Term,
    pub iterations: Term,
    pub initial: Option<Term>,
    /// Closed forms that may be right, in terms of [`Record::iterations`].
    pub forms: Vec<Term>,
    /// What the loop's counter is in the iteration that sets it.
    pub set_at: Option<Term>,
    /// Conditions on [`Record::value`], [`Record::iterations`] and its siblings.
    pub facts: Vec<Term>,
}

/// A condition to prove wherever a scope is reached.
#[derive(Clone)]
pub struct Claim {
    pub scope: Scope,
    pub condition: Term,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Section {
    Accesses,
    Copies,
    Barriers,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Item {
    At(Term),
    Slice {
        start: Term,
        size: Term,
        stride: i128,
    },
    /// An index array, by one element that stands for all.
    Gather(Term),
}

/// The statement that something stands for, and the ref that it is about.
pub type Use = (StatementId, Option<RefId>);

/// Which of its statement's views a site describes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    Load,
    Store,
    Source,
    Destination,
}

/// An entry of a spec's `accesses`, `copies` or `barriers`.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Site {
    pub section: Section,
    pub name: String,
    pub shape: Vec<Term>,
    pub dtype: Option<Dtype>,
    /// The changes of shape before its chain: each one's order of axes, if it is a transpose, and its result.
    pub route: Vec<(Vec<usize>, Vec<Term>)>,
    pub chain: Vec<Vec<Item>>,
    pub scope: Scope,
    pub origin: Option<Origin>,
    pub keys: Keys,
    pub smem_shape: Option<Vec<Term>>,
    /// The array that it stores to, if other programs can too.
    pub writes: Option<RefId>,
    /// It takes the whole ref, so that it cannot be out of bounds.
    pub trivial: bool,
    pub role: Option<Role>,
    pub uses: Vec<Use>,
}

/// An entry of a spec's `unchecked` or `rejected`.
#[derive(Clone)]
pub struct Note {
    pub name: String,
    pub rule: RuleId,
    pub text: String,
    pub origin: Option<Origin>,
    pub kind: crate::spec::NoteKind,
}

/// An operand with its index map worked out, or the reason why that could not be done.
pub struct Mapped<'p> {
    pub blocked: &'p Blocked,
    pub shape: Vec<Term>,
    /// In a pipeline, the indices of the view that it takes blocks of.
    pub view: Vec<Term>,
    pub results: Result<Vec<Item>, String>,
}

/// One statement that starts a pipeline.
pub struct Pipeline<'p> {
    pub statement: StatementId,
    pub is_inlined: bool,
    pub origin: Option<Origin>,
    pub scope: Scope,
    pub axes: Vec<Var>,
    pub grid: Vec<Term>,
    pub parallel: Vec<bool>,
    pub offsets: Vec<Term>,
    pub operands: Vec<Mapped<'p>>,
}

pub struct Record<'p> {
    pub terms: Terms,
    /// The grid's axes, then the cluster's, each with its size.
    pub axes: Vec<(Var, Term)>,
    pub loops: Vec<Loop>,
    pub states: Vec<State>,
    /// The variables that a fact is written in.
    pub value: Var,
    pub iterations: Var,
    pub sites: Vec<Site>,
    pub notes: Vec<Note>,
    pub operands: Vec<Mapped<'p>>,
    pub pipelines: Vec<Pipeline<'p>>,
    /// Only if they were asked for.
    pub results: Vec<super::results::Entry>,
    /// The tests around the launch. `None` for one that is not followed.
    pub conditions: Vec<Option<Term>>,
    /// Under these, 32 bits give what the kernel's 64-bit arithmetic does.
    pub narrow: Vec<Claim>,
    /// For each ref, how many statements write it.
    pub stores: Vec<usize>,
    /// The refs that all programs of a GPU grid share.
    pub shared: FxHashSet<RefId>,
    /// A statement by which one program may wait for another.
    pub wait: Option<String>,
}

impl Iteration {
    /// How many came before.
    pub fn count(self, terms: &mut Terms) -> Term {
        let now = terms.var(self.position);
        terms.sub(now, self.first)
    }

    pub fn is_first(self, terms: &mut Terms) -> Term {
        let now = terms.var(self.position);
        terms.eq(now, self.first)
    }
}

impl State {
    pub fn new(of: LoopId, scope: Scope, value: Term, iterations: Term) -> Self {
        State {
            of,
            stage: Stage::Running,
            stand_in: None,
            unknown: None,
            cell: None,
            scope,
            value,
            iterations,
            initial: None,
            forms: vec![],
            set_at: None,
            facts: vec![],
        }
    }
}

impl Site {
    /// An access to nothing, which only evaluates its scope.
    pub fn bare(name: &str, scope: Scope) -> Self {
        Site {
            section: Section::Accesses,
            name: name.to_owned(),
            shape: vec![],
            dtype: None,
            route: vec![],
            chain: vec![],
            scope,
            origin: None,
            keys: Keys::new(),
            smem_shape: None,
            writes: None,
            trivial: false,
            role: None,
            uses: vec![],
        }
    }

    pub fn index_terms(&self) -> Vec<Term> {
        self.chain.iter().flatten().flat_map(|item| item.terms()).collect()
    }
}

impl Item {
    pub fn whole(extent: Term) -> Self {
        Item::Slice { start: ZERO, size: extent, stride: 1 }
    }

    pub fn keeps_axis(self) -> bool {
        !matches!(self, Item::At(_))
    }

    pub fn terms(self) -> Vec<Term> {
        match self {
            Item::At(at) | Item::Gather(at) => vec![at],
            Item::Slice { start, size, .. } => vec![start, size],
        }
    }

    pub fn map(self, mut change: impl FnMut(Term) -> Term) -> Self {
        match self {
            Item::At(at) => Item::At(change(at)),
            Item::Gather(at) => Item::Gather(change(at)),
            Item::Slice { start, size, stride } => Item::Slice { start: change(start), size: change(size), stride },
        }
    }
}

impl Pipeline<'_> {
    pub fn terms(&self) -> Vec<Term> {
        self.operands.iter().flat_map(Mapped::terms).chain(self.grid.iter().copied()).collect()
    }
}

impl Mapped<'_> {
    pub fn terms(&self) -> Vec<Term> {
        self.results.iter().flatten().flat_map(|item| item.terms()).chain(self.shape.iter().copied()).collect()
    }
}

impl Record<'_> {
    pub fn blank() -> Self {
        let mut terms = Terms::default();
        let [value, iterations] =
            ["value", "iterations"].map(|hint| terms.declare(hint, Kind::StandIn, Time::LAST, false));
        Record {
            terms,
            axes: vec![],
            loops: vec![],
            states: vec![],
            value,
            iterations,
            sites: vec![],
            notes: vec![],
            operands: vec![],
            pipelines: vec![],
            results: vec![],
            conditions: vec![],
            narrow: vec![],
            stores: vec![],
            shared: FxHashSet::default(),
            wait: None,
        }
    }

    pub fn guards(&self, scope: &[Frame]) -> Vec<Term> {
        let guards = scope.iter().map(|frame| match *frame {
            Frame::Loop(id) => self.loops[id.0].guard,
            Frame::Guard(test) => test,
        });
        guards.collect()
    }

    /// The range of a loop's counter, a lane or a thread.
    pub fn range(&self, var: Var) -> Option<[Term; 2]> {
        if let Kind::Ranged { start, stop, .. } = self.terms[var].kind { Some([start, stop]) } else { None }
    }

    /// Its guards, and the ranges of its loops.
    pub fn scope_terms(&self, scope: &[Frame]) -> Vec<Term> {
        let counters =
            scope.iter().filter_map(|frame| if let Frame::Loop(id) = frame { self.loops[id.0].counter } else { None });
        self.guards(scope).into_iter().chain(counters.filter_map(|counter| self.range(counter)).flatten()).collect()
    }

    pub fn site_terms(&self, site: &Site) -> Vec<Term> {
        [site.index_terms(), self.scope_terms(&site.scope)].concat()
    }

    /// All that the specs will be written from.
    pub fn roots(&self) -> Vec<Term> {
        let sites = self.sites.iter().flat_map(|site| self.site_terms(site));
        let maps = self.operands.iter().flat_map(Mapped::terms);
        let pipelines = self.pipelines.iter().flat_map(|it| [it.terms(), self.scope_terms(&it.scope)].concat());
        let claims =
            self.narrow.iter().flat_map(|claim| [vec![claim.condition], self.scope_terms(&claim.scope)].concat());
        sites.chain(maps).chain(pipelines).chain(claims).chain(self.results.iter().map(|it| it.value)).collect()
    }

    /// A condition that is not followed.
    pub fn maybe(&mut self, reason: String, time: Time) -> Term {
        let unknown = Unknown { reason, low: Some(0), high: Some(1), known: None };
        let var = self.terms.declare("maybe", Kind::Unknown(unknown), time, false);
        let term = self.terms.intern(Node::Var(var));
        self.terms.truth(term)
    }

    /// Whether `term` has one value for a whole run of the loop, if the variables in `but` do.
    pub fn is_fixed(&mut self, term: Term, during: LoopId, but: &[Var]) -> bool {
        let term = self.terms.resolve(term);
        self.are_fixed(&self.terms.variables([term]), during, but)
    }

    pub fn are_fixed(&self, variables: &[Var], during: LoopId, but: &[Var]) -> bool {
        let own = &self.loops[during.0];
        variables.iter().filter(|var| !but.contains(var)).all(|&var| {
            let (Time { tick, inside }, kind) = (self.terms[var].time, &self.terms[var].kind);
            let is_still_there = inside.is_none_or(|outer| self.loops[outer.0].ended > own.began);
            tick < own.began && is_still_there && !(own.changes_program && matches!(kind, Kind::Axis))
        })
    }

    /// The unknowns with a state that `roots` depend on, directly or through other states.
    pub fn stateful(&mut self, roots: Vec<Term>) -> Vec<(Var, usize)> {
        let (mut found, mut seen, mut pending) = (Vec::new(), FxHashSet::default(), roots);
        while !pending.is_empty() {
            let terms = self.terms.resolve_all(std::mem::take(&mut pending));
            for var in self.terms.variables(terms).into_iter().filter(|&var| seen.insert(var)) {
                pending.extend(self.range(var).into_iter().flatten());
                if let Some(known) = self.terms.unknown(var).and_then(|unknown| unknown.known.as_ref()) {
                    let state = &self.states[known.state];
                    pending.extend(self.scope_terms(&state.scope).into_iter().chain([state.value]));
                    found.push((var, known.state));
                }
            }
        }
        found
    }

    pub fn state_of(&self, var: Var) -> Option<usize> {
        Some(self.terms.unknown(var)?.known.as_ref()?.state)
    }
}
