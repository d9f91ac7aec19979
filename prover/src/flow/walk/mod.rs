//! Reads a program once, over terms, and records every site with the loops and guards around it.
//!
//! A loop's body is read once for all its iterations. Whatever is not followed becomes an unknown, which can take
//! any value, so the sites cover every real execution. State is one such unknown from the second iteration on,
//! until `certify` gives it a closed form or bounds.

mod accesses;
mod arrays;
mod arrivals;
mod blocks;
mod carries;
mod contents;
mod copies;
mod expressions;
mod filled;
mod laps;
mod loops;
mod memory;
mod operations;
mod reach;
mod reads;
mod sharing;
mod steals;
mod trail;
mod trips;
mod views;

use rustc_hash::{FxHashMap, FxHashSet};

use self::arrays::{Array, ArrayId, Value};
use self::carries::Carrying;
pub use self::contents::Goal;
use self::contents::{Order, Shadow};
use self::memory::{Contents, ContentsId};
use self::reach::Dependency;
use self::sharing::Sharing;
pub use self::trail::{Event, Tally, Trail, Use};
use super::flatten::Context;
use super::questions::Questions;
use super::record::{Claim, Frame, Note, Record, Scope, Site};
use super::terms::{Kind, LoopId, Term, Time, Unknown, Var};
use super::{Prover, search};
use crate::deep;
use crate::spec::graph::LocalId;
use crate::spec::program::{Action, Program, RefId, Statement};
use crate::spec::{Error, NoteKind, Origin, Result, RuleId, Setting};

/// Nested `while` loops that test memory are read more than once each, so the work can outgrow the program.
const WORK_FOR_ANY_PROGRAM: u64 = 20_000_000;
const WORK_FOR_EACH_NODE: u64 = 100;

pub struct Walk<'p> {
    program: &'p Program,
    sharing: Sharing,
    record: Record<'p>,
    /// The statement being read, and what is around it.
    statement: Option<&'p Statement>,
    scope: Scope,
    tick: usize,
    locals: Vec<Option<Value>>,
    arrays: Vec<Array<'p>>,
    elements: FxHashMap<(ArrayId, Vec<Term>), Term>,
    /// What each ref that is followed holds now, if it is ever written.
    memory: FxHashMap<RefId, ContentsId>,
    contents: Vec<Contents>,
    loaded: FxHashMap<(ContentsId, Vec<Term>), Term>,
    /// What each ref holds before any store.
    initial: FxHashMap<RefId, ContentsId>,
    windows: FxHashMap<RefId, blocks::Window<'p>>,
    /// What the input blocks of pipelines hold.
    fetched: FxHashMap<RefId, ContentsId>,
    /// The refs that a value was taken from.
    consulted: FxHashSet<RefId>,
    events: Vec<copies::Event>,
    /// What a ref holds at the top of an iteration, and how that loop fills it.
    tops: FxHashMap<(RefId, LoopId), ContentsId>,
    fillings: FxHashMap<(RefId, LoopId), filled::Filling>,
    postponed: Vec<filled::Postponed>,
    /// By loop.
    carrying: Vec<Carrying>,
    /// States of memory whose values have not been worked out yet.
    unsettled: Vec<memory::Unsettled>,
    dependencies: FxHashMap<Var, Vec<Dependency<'p>>>,
    stored: FxHashMap<RefId, Vec<Dependency<'p>>>,
    handed_on: FxHashMap<LoopId, Vec<Dependency<'p>>>,
    loop_statements: FxHashMap<LoopId, &'p Statement>,
    narrow: FxHashMap<Var, Claim>,
    /// While a pipeline's maps are read, the refs that its body writes.
    changing_under_maps: FxHashSet<RefId>,
    steals: Vec<steals::Steal>,
    /// How many sites have been counted, and how far their indices go past an ordinary depth.
    extra_depth: (usize, u64),
    /// Guards and bounds whose variables may yet turn out to be undefined, each with the site that would show it.
    open_tests: Vec<(Term, Site)>,
    /// The value of each variable and axis that an expression has used, in order.
    mentioned: Vec<Term>,
    most_work: u64,
    /// Only if contents are to be proved.
    shadow: Option<Box<Shadow<'p>>>,
    /// Only if the rules about order are.
    trail: Option<Box<Trail>>,
}

/// What a reading is for, besides the sites.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Sites,
    Contents,
    Order,
    Results,
}

/// Reads the program until no ref is followed that a copy may disturb. `prover` shows which copies end in time.
pub fn read<'p>(program: &'p Program, settings: &[Setting], prover: &dyn Prover, purpose: Purpose) -> Result<Walk<'p>> {
    let mut doubted = Vec::new();
    loop {
        let mut walk = read_once(program, &doubted, purpose)?;
        let mut claims = arrivals::claims(&mut walk.record, program, &walk.events, &walk.consulted);
        if claims.is_empty() {
            return Ok(walk);
        }
        let Walk { record, events, consulted, .. } = walk;
        let mut context = Context::new(program, settings, record);
        let mut questions = Questions::new(prover, &program.launch);
        context.assume_launched(prover)?;
        search::everything(&mut context, &mut questions)?;
        // More carries have closed forms now.
        claims = arrivals::claims(&mut context.record, program, &events, &consulted);
        let asked: Vec<Claim> = claims.iter().map(|pair| pair.0.clone()).collect();
        let mut answers = questions.ask(&mut context, &asked)?.into_iter();
        claims.retain(|_| answers.next() != Some(true));
        if claims.is_empty() {
            return read_once(program, &doubted, purpose);
        }
        doubted.extend(claims.into_iter().flat_map(|pair| pair.1));
    }
}

fn read_once<'p>(program: &'p Program, doubted: &[RefId], purpose: Purpose) -> Result<Walk<'p>> {
    let sharing = Sharing::of(program, doubted);
    let record = Record { stores: sharing.stores.clone(), ..Record::blank() };
    let mut walk = Walk {
        program,
        sharing,
        record,
        statement: None,
        scope: vec![],
        tick: 0,
        locals: vec![None; program.locals.len()],
        arrays: vec![],
        elements: FxHashMap::default(),
        memory: FxHashMap::default(),
        contents: vec![],
        loaded: FxHashMap::default(),
        initial: FxHashMap::default(),
        windows: FxHashMap::default(),
        fetched: FxHashMap::default(),
        consulted: FxHashSet::default(),
        events: vec![],
        tops: FxHashMap::default(),
        fillings: FxHashMap::default(),
        postponed: vec![],
        carrying: vec![],
        unsettled: vec![],
        dependencies: FxHashMap::default(),
        stored: FxHashMap::default(),
        handed_on: FxHashMap::default(),
        loop_statements: FxHashMap::default(),
        narrow: FxHashMap::default(),
        changing_under_maps: FxHashSet::default(),
        steals: vec![],
        open_tests: vec![],
        mentioned: vec![],
        extra_depth: (0, 0),
        most_work: WORK_FOR_ANY_PROGRAM + WORK_FOR_EACH_NODE * program.graph.size() as u64,
        shadow: (purpose == Purpose::Contents).then(|| Shadow::new(program).into()),
        trail: (purpose == Purpose::Order).then(Box::default),
    };
    walk.launch()?;
    if purpose == Purpose::Results {
        walk.load_results();
    }
    walk.settle_postponed();
    walk.follow_dependencies();
    Ok(walk)
}

impl<'p> Walk<'p> {
    pub fn take_record(&mut self) -> Record<'p> {
        std::mem::replace(&mut self.record, Record::blank())
    }

    fn launch(&mut self) -> Result<()> {
        let launch = &self.program.launch;
        let grid = launch.grid.iter().enumerate().map(|(n, axis)| (axis, Kind::Axis, format!("i{n}")));
        let cluster = launch.cluster.iter().enumerate().map(|(n, axis)| (axis, Kind::Cluster, format!("c{n}")));
        for (axis, kind, default) in grid.chain(cluster) {
            let hint = axis.name.clone().filter(|name| name != "_").unwrap_or(default);
            let (time, size) = (self.now(), self.term(axis.size));
            self.record.axes.push((self.record.terms.declare(&hint, kind, time, false), size));
        }
        self.launch_conditions();
        self.launch_operands();
        self.grid()?;
        for blocked in &self.program.operands {
            if !self.windows[&blocked.block].is_whole {
                self.note_replacement(blocked.block);
            }
        }
        Ok(())
    }

    fn block(&mut self, statements: &'p [Statement]) -> Result<()> {
        let outer = self.statement;
        for statement in statements {
            self.statement = Some(statement);
            self.record.terms.spend(1);
            if self.is_overworked() {
                return Err(Error::at(statement.span, "following the program this far takes more work than the limit")
                    .help("nest fewer `while True:` loops, or split the kernel"));
            }
            deep(|| self.run(statement))?;
        }
        self.statement = outer;
        Ok(())
    }

    fn run(&mut self, statement: &'p Statement) -> Result<()> {
        self.foreshadow(statement);
        self.track(statement);
        for amount in statement.amounts() {
            if self.program.graph[amount].uses.tables || self.program.graph[amount].uses.partial {
                self.control(amount);
            }
        }
        match &statement.action {
            Action::Assign(pairs) => {
                let values: Vec<Value> = pairs.iter().map(|&(_, value)| self.value(value)).collect();
                pairs.iter().zip(values).for_each(|(&(local, _), value)| self.assign(local, value));
            }
            Action::Define { into, shape, from } => {
                let value = self.define(shape, from);
                self.assign(*into, value);
            }
            Action::Havoc { into, shape, low, high, reason, of, .. } => {
                let unknown = Unknown { reason: reason.clone(), low: *low, high: *high, known: None };
                let value = self.havoc(shape, unknown, of);
                self.assign(*into, value);
            }
            Action::If { test, then, otherwise, carries } => return self.branch(*test, [then, otherwise], carries),
            Action::For(each) => return self.for_loop(each),
            Action::While { head, test, body, carries } => return self.while_loop(head, *test, body, carries),
            Action::Fork { index, count, body, .. } => {
                let (stop, hint) = (self.term(*count), self.hint(*index));
                let (kind, time) = (Kind::Ranged { start: super::terms::ZERO, stop, of: None }, self.now());
                let thread = self.record.terms.declare(hint, kind, time, false);
                self.locals[index.0] = Some(Value::Scalar(self.record.terms.var(thread)));
                let order = if stop == super::terms::ONE { Order::InTurn } else { Order::Threads };
                self.open_level(thread, order, (None, [super::terms::ZERO, stop]), &[]);
                self.block(body)?;
                self.close_level();
            }
            Action::Scope { refs, body } => {
                refs.iter().for_each(|&id| self.bear(id));
                self.block(body)?;
                for id in refs {
                    self.memory.remove(id);
                    self.shade_death(*id);
                    self.track_end(*id);
                    self.note_replacement(*id);
                }
            }
            Action::Pipeline(pipeline) => return self.pipeline(statement, pipeline),
            action => self.operation(action),
        }
        Ok(())
    }

    fn branch(&mut self, test: crate::spec::Expr, arms: [&'p [Statement]; 2], carries: &[LocalId]) -> Result<()> {
        let test = self.condition(test);
        let refs = self.followed_stores(&arms);
        let state = |walk: &Self| -> (Vec<Option<Value>>, Vec<ContentsId>) {
            (
                carries.iter().map(|local| walk.locals[local.0]).collect(),
                refs.iter().map(|id| walk.memory[id]).collect(),
            )
        };
        let (before, mut after) = (state(self), Vec::new());
        let (first, mut ends) = (self.snapshot(carries), Vec::new());
        for (arm, guard) in arms.into_iter().zip([test, self.record.terms.not(test)]) {
            self.go_back_to(&first, carries);
            carries.iter().zip(&before.0).for_each(|(local, &value)| self.locals[local.0] = value);
            self.memory.extend(refs.iter().copied().zip(before.1.iter().copied()));
            self.scope.push(Frame::Guard(guard));
            self.block(arm)?;
            self.scope.pop();
            after.push(state(self));
            ends.extend(ends.is_empty().then(|| self.snapshot(carries)));
        }
        self.join_arms(test, ends.remove(0), carries);
        for (at, &local) in carries.iter().enumerate() {
            if let (Some(then), Some(otherwise)) = (after[0].0[at], after[1].0[at]) {
                let merged = self.merge(test, then, otherwise);
                self.assign(local, merged);
            }
        }
        for (at, &id) in refs.iter().enumerate() {
            let merged = self.remember(Contents::Merged { test, then: after[0].1[at], otherwise: after[1].1[at] });
            self.memory.insert(id, merged);
        }
        Ok(())
    }

    fn is_overworked(&self) -> bool {
        self.record.terms.work.get() > self.most_work
    }

    /// A new moment.
    fn now(&mut self) -> Time {
        self.tick += 1;
        let inside =
            self.scope.iter().rev().find_map(|frame| if let Frame::Loop(id) = frame { Some(*id) } else { None });
        Time { tick: self.tick, inside }
    }

    fn loop_is_open(&self, id: LoopId) -> bool {
        self.record.loops[id.0].ended == usize::MAX
    }

    /// A variable's name, without the number that makes it distinct.
    fn hint(&self, local: LocalId) -> &'p str {
        let name = self.program.locals[local.0].name.as_str();
        let stem = name.rsplit_once('_').filter(|(stem, number)| !stem.is_empty() && number.parse::<usize>().is_ok());
        stem.map_or(name, |(stem, _)| stem)
    }

    fn origin(&self) -> Option<Origin> {
        self.statement.and_then(|statement| self.program.origin(statement)).cloned()
    }

    /// " at file.py:12", if the statement being read has a line.
    fn place(&self) -> String {
        let origin = self.statement.and_then(|statement| self.program.origin(statement));
        let file = |origin: &'p Origin| origin.file.rsplit(['/', '\\']).next().unwrap_or_default();
        origin.map(|origin| format!(" at {}:{}", file(origin), origin.line)).unwrap_or_default()
    }

    fn note(&mut self, name: &str, rule: RuleId, text: String, kind: NoteKind) {
        self.record.notes.push(Note { name: name.to_owned(), rule, text, origin: self.origin(), kind });
    }
}
