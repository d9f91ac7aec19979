//! `for`, `while` and the grid, each read once for all its iterations. A loop is taken to end within 2**31 of them.

use rustc_hash::FxHashMap;

use super::Walk;
use super::arrays::{Made, Value};
use super::carries::{Carrying, Ending, line_of};
use super::contents::Order;
use super::memory::Contents;
use super::reach::Dependency;
use crate::flow::record::{Frame, Iteration, Loop};
use crate::flow::terms::{FALSE, Kind, LoopId, ONE, TRUE, Term, Time, Unknown, Var, ZERO};
use crate::spec::graph::{Binary, Expr, LocalId};
use crate::spec::program::{Action, For, RefId, Statement};
use crate::spec::{Result, Target};

/// A loop whose body is being read.
pub struct Open {
    pub id: LoopId,
    pub counter: Var,
    /// Each variable that it carries, with the position of its carry if it is a scalar.
    variables: Vec<(LocalId, Option<usize>)>,
    /// The arrays that its body may hand on.
    arrays: Vec<Value>,
}

impl<'p> Walk<'p> {
    /// A `while` loop has no `range` until its body has been read.
    pub(super) fn open_loop(
        &mut self,
        hint: &str,
        range: Option<[Term; 2]>,
        body: &[&'p [Statement]],
        carries: &[LocalId],
    ) -> Open {
        let (id, outer) = (LoopId(self.record.loops.len()), self.scope.clone());
        self.scope.push(Frame::Loop(id));
        self.loop_statements.extend(self.statement.map(|statement| (id, statement)));
        let (time, [start, stop], terms) = (self.now(), range.unwrap_or([ZERO; 2]), &mut self.record.terms);
        let counter = terms.declare(hint, Kind::Ranged { start, stop, of: Some(id) }, time, false);
        let position = if range.is_some() { counter } else { terms.declare("iteration", Kind::StandIn, time, false) };
        let (iteration, now) = (Iteration { position, first: start }, terms.var(position));
        let is_first = terms.eq(now, start);
        self.begin(Some(counter), outer, time, Some(iteration), is_first, self.name_of_loop(body));
        for of in self.followed_stores(body) {
            self.carry_memory(id, of);
        }
        let overlaps = self.statement.is_some_and(|it| matches!(&it.action, Action::For(each) if each.independent));
        self.open_level(
            counter,
            if overlaps { Order::Threads } else { Order::InTurn },
            (Some(id), [start, stop]),
            carries,
        );
        let mut open = Open { id, counter, variables: vec![], arrays: vec![] };
        for &local in carries {
            let carry = match self.locals[local.0] {
                Some(Value::Scalar(initial)) => {
                    let (at, stand_in) = self.carry(id, initial, self.program.locals[local.0].boolean);
                    self.locals[local.0] = Some(Value::Scalar(stand_in));
                    Some(at)
                }
                array => {
                    open.arrays.extend(array);
                    self.forget_array(local, id);
                    None
                }
            };
            open.variables.push((local, carry));
        }
        open
    }

    /// A loop of JAX's own, such as `dynamic_scheduling_loop`, has no line, so it is named by a line of its body.
    fn name_of_loop(&self, body: &[&'p [Statement]]) -> String {
        let mut inside = body.iter().flat_map(|block| Statement::all(block));
        match self.origin().is_none().then(|| inside.find_map(|statement| self.program.origin(statement))).flatten() {
            Some(origin) => format!("the loop around {}", line_of(origin)),
            None => format!("the loop{}", self.place()),
        }
    }

    fn begin(
        &mut self,
        counter: Option<Var>,
        outer: Vec<Frame>,
        time: Time,
        iteration: Option<Iteration>,
        is_first: Term,
        place: String,
    ) {
        self.record.loops.push(Loop {
            counter,
            guard: TRUE,
            began: time.tick,
            ended: usize::MAX,
            changes_program: false,
            axes: vec![],
        });
        self.carrying.push(Carrying {
            outer,
            inner: self.scope.clone(),
            iteration,
            is_first,
            place,
            times: [time; 2],
            carries: vec![],
            memory: FxHashMap::default(),
            cells: FxHashMap::default(),
            all_cells: FxHashMap::default(),
            results: vec![],
            ending: None,
        });
    }

    fn carry_memory(&mut self, by: LoopId, of: RefId) {
        let carried = self.remember(Contents::Carried { of, by, after: false });
        let before = self.memory.insert(of, carried).expect("it is followed");
        self.carrying[by.0].memory.insert(of, [before, carried]);
    }

    fn forget_array(&mut self, local: LocalId, by: LoopId) {
        let reason = format!("gridproof does not follow arrays that {} carries", self.carrying[by.0].place);
        let shape = self.locals[local.0].map(|array| self.shape_of(array)).unwrap_or_default();
        let made = Made::Unknown(Unknown { reason, ..Unknown::default() }, vec![Dependency::Carried(by)]);
        self.locals[local.0] = Some(self.array(shape, made));
    }

    /// Notes what the body has left in the carries, and gives them their evident closed forms.
    pub(super) fn end_body(&mut self, open: &mut Open) {
        for &(local, carry) in &open.variables {
            match (self.locals[local.0], carry) {
                (Some(Value::Scalar(update)), Some(at)) => self.carrying[open.id.0].carries[at].update = update,
                (array, _) => open.arrays.extend(array),
            }
        }
        self.hand_on_arrays(open.id, &open.arrays);
        self.end_of_an_iteration(open.id);
        self.scope.pop();
    }

    fn end_of_an_iteration(&mut self, id: LoopId) {
        for (of, [_, at_end]) in &mut self.carrying[id.0].memory {
            *at_end = self.memory[of];
        }
        self.update_cells(id);
        self.close_forms(id);
    }

    pub(super) fn close_loop(&mut self, open: Open, ending: Ending) {
        self.end_loop(open.id, ending);
        self.close_level();
        for (local, carry) in open.variables {
            match carry {
                Some(at) => self.assign(local, Value::Scalar(self.carrying[open.id.0].results[at])),
                None => self.forget_array(local, open.id),
            }
        }
        let mut refs: Vec<RefId> = self.carrying[open.id.0].memory.keys().copied().collect();
        refs.sort_unstable();
        for of in refs {
            let after = self.remember(Contents::Carried { of, by: open.id, after: true });
            self.memory.insert(of, after);
        }
    }

    /// Opens a loop over `range(start, stop)`.
    pub(super) fn open_range(
        &mut self,
        counter: LocalId,
        range: [Term; 2],
        body: &'p [Statement],
        carries: &[LocalId],
    ) -> (Open, Ending) {
        let open = self.open_loop(self.hint(counter), Some(range), &[body], carries);
        let (terms, [start, stop]) = (&mut self.record.terms, range);
        let now = terms.var(open.counter);
        let next = terms.offset(now, 1);
        self.locals[counter.0] = Some(Value::Scalar(now));
        (
            open,
            Ending { entered: terms.lt(start, stop), continues: terms.lt(next, stop), trips: terms.sub(stop, start) },
        )
    }

    pub(super) fn for_loop(&mut self, each: &'p For) -> Result<()> {
        let (start, stop) = (self.control(each.start), self.control(each.stop));
        let terms = &mut self.record.terms;
        let (entered, distance) = (terms.lt(start, stop), terms.sub(stop, start));
        let last = terms.offset(distance, -1);
        let last = terms.with(Binary::UnsignedDiv, last, each.step);
        // Steps of 2 across all of int32 are one more than it can count from 0.
        let ends = [(start, i32::MIN), (stop, i32::MAX)];
        let may_span_all = each.step == 2 && ends.iter().all(|&(end, most)| terms.value(end).is_none_or(|n| n == most));
        let first = -i32::from(may_span_all);
        let range = if each.step == 1 { [start, stop] } else { [terms.int(first), terms.offset(last, first + 1)] };
        let (mut open, mut ending) = self.open_range(each.counter, range, &each.body, &each.carries);
        if each.step != 1 {
            let terms = &mut self.record.terms;
            let count = terms.var(open.counter);
            let count = terms.offset(count, -first);
            let offset = terms.with(Binary::Mul, count, each.step);
            self.locals[each.counter.0] = Some(Value::Scalar(terms.add(start, offset)));
            (self.record.loops[open.id.0].guard, ending.entered) = (entered, entered);
        }
        self.block(&each.body)?;
        self.end_body(&mut open);
        self.close_loop(open, ending);
        Ok(())
    }

    /// It is read as `head`, then `while test: body; head`.
    pub(super) fn while_loop(
        &mut self,
        head: &'p [Statement],
        test: Expr,
        body: &'p [Statement],
        carries: &[LocalId],
    ) -> Result<()> {
        self.block(head)?;
        let entered = self.condition(test);
        let defined: Vec<LocalId> = head.iter().flat_map(Statement::targets).collect();
        // A head that changes nothing can be read again, which gives the test in terms of the carries.
        let only_looks = head.iter().all(only_looks) && defined.iter().all(|local| !carries.contains(local));
        let mut carried = [carries, if only_looks { &[] } else { &defined }].concat();
        carried.sort_unstable();
        carried.dedup();

        let before = [self.record.sites.len(), self.mentioned.len()];
        let name = self.statement.and_then(|it| self.program.name_of_turns(it));
        let mut open = self.open_loop(name.unwrap_or("step"), None, &[head, body], &carried);
        let recorded = (self.record.sites.len(), self.record.notes.len());
        self.block(if only_looks { head } else { &[] })?;
        let holds = self.condition(test);
        self.record.sites.truncate(recorded.0);
        self.record.notes.truncate(recorded.1);
        self.block(body)?;
        self.block(head)?;
        let continues = self.condition(test);
        self.end_body(&mut open);

        let (most, own_indices) = self.take_over_work(open.id, holds, before);
        let trips = self.count_trips(&open, entered, holds, most);
        let (id, counter) = (open.id, open.counter);
        self.close_loop(open, Ending { entered, continues, trips });
        if let (Some(iteration), Some([start, _])) = (self.carrying[id.0].iteration, self.record.range(counter)) {
            let now = self.record.terms.var(counter);
            let done = self.record.terms.sub(now, start);
            self.record.terms.define(iteration.position, done);
            self.carrying[id.0].iteration = Some(Iteration { position: counter, first: start });
        }
        self.forget_own_indices(id, &own_indices, &carried);
        Ok(())
    }

    pub(super) fn grid(&mut self) -> Result<()> {
        let program = self.program;
        let born = program.statements().flat_map(|statement| match &statement.action {
            Action::Scope { refs, .. } => refs.clone(),
            Action::Pipeline(pipeline) => pipeline.operands.iter().map(|blocked| blocked.block).collect(),
            _ => vec![],
        });
        let born: rustc_hash::FxHashSet<RefId> = born.collect();
        let lasting: Vec<RefId> = (0..program.refs.len()).map(RefId).filter(|id| !born.contains(id)).collect();
        lasting.iter().for_each(|&id| self.bear(id));
        let axes = &self.record.axes[..program.launch.grid.len()];
        if program.launch.target != Target::Tpu || axes.iter().all(|&(_, size)| size == ONE) {
            return self.step(None);
        }

        // A core may begin at any index of the parallel axes, and take those in any order.
        let (terms, mut is_first) = (&mut self.record.terms, Vec::new());
        let moving = || axes.iter().zip(&program.launch.grid).filter(|((_, size), _)| *size != ONE);
        for ((var, _), _) in moving().filter(|(_, axis)| !axis.parallel) {
            let index = terms.var(*var);
            is_first.push(terms.eq(index, ZERO));
        }
        let is_ordered = moving().all(|(_, axis)| !axis.parallel);
        let ordered: Vec<(Var, Term)> = moving().filter(|_| is_ordered).map(|(axis, _)| *axis).collect();
        if !is_ordered {
            is_first.push(self.record.maybe("a core may begin at any index of the parallel axes".into(), Time::LAST));
        }
        let (id, is_first) = (LoopId(self.record.loops.len()), self.record.terms.all(is_first));
        self.begin(None, vec![], Time::default(), None, is_first, "an earlier step".into());
        self.carrying[id.0].times = [self.now(); 2];
        self.record.loops[id.0].axes.clone_from(&ordered);
        for of in lasting.into_iter().filter(|&of| self.sharing.is_followed(of)).collect::<Vec<_>>() {
            self.last_between_steps(id, of);
        }
        self.step(Some(id))?;
        self.end_of_an_iteration(id);
        let terms = &mut self.record.terms;
        let continues = ordered.iter().fold(if is_ordered { FALSE } else { TRUE }, |continues, &(axis, size)| {
            let (now, last) = (terms.var(axis), terms.offset(size, -1));
            let moves_on = terms.lt(now, last);
            terms.or(continues, moves_on)
        });
        self.end_loop(id, Ending { entered: TRUE, continues, trips: ZERO });
        Ok(())
    }

    fn last_between_steps(&mut self, grid: LoopId, of: RefId) {
        let label = &self.program[of].label;
        let contents = match self.windows.get(&of) {
            Some(window) if !window.is_whole => {
                self.forgotten(of, format!("an earlier step may have stored to this block of `{label}`"))
            }
            Some(window) if !window.blocked.operand.output => {
                // Whether a whole input is fetched again is the pipeline's choice.
                let fetched = self.memory[&of];
                self.carry_memory(grid, of);
                let test = self.record.maybe(format!("`{label}` may be fetched again at any step"), Time::LAST);
                self.remember(Contents::Merged { test, then: fetched, otherwise: self.memory[&of] })
            }
            _ => return self.carry_memory(grid, of),
        };
        self.memory.insert(of, contents);
    }
}

fn only_looks(statement: &Statement) -> bool {
    matches!(statement.action, Action::Assign(_) | Action::Define { .. } | Action::Havoc { .. } | Action::Read(_))
}
