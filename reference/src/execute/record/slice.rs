//! The statements that a trace needs. Most of a kernel computes values that steer none of its synchronisation.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::script::views;
use super::varying::Varying;
use crate::execute::sharing::written_by;
use gridproof_model::deep;
use gridproof_model::spec::graph::{Expr, LocalId, Op, TableId};
use gridproof_model::spec::program::{
    Action, Amount, Blocked, Change, Contents, Item, Lineage, Memory, Owner, RefId, Statement, StatementId, Value, View,
};
use gridproof_model::spec::{Block, Program};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Role {
    /// It, or something inside it, has one of the other roles.
    pub is_wanted: bool,
    pub computes: bool,
    pub is_recorded: bool,
}

#[derive(Default)]
pub struct Slice {
    /// By statement.
    pub roles: Vec<Role>,
    /// The refs whose accesses are recorded, and those whose integers are needed.
    pub watched: Vec<bool>,
    pub valued: Vec<bool>,
    /// All that it evaluates.
    pub exprs: FxHashSet<Expr>,
    /// The values that can make one step's trace differ from another's.
    pub probes: FxHashMap<StatementId, Vec<Expr>>,
    variables: FxHashSet<LocalId>,
}

fn scalars(exprs: impl IntoIterator<Item = Expr>) -> Vec<Value> {
    exprs.into_iter().map(Value::Scalar).collect()
}

fn position(view: &View) -> impl Iterator<Item = Expr> {
    let shapes =
        view.steps.iter().filter(|step| !matches!(step.change, Change::Index { .. })).flat_map(|step| &step.shape);
    view.items().flat_map(Item::exprs).chain(shapes.copied()).chain(view.remote.iter().flat_map(|peer| peer.exprs()))
}

fn size(view: &View) -> impl Iterator<Item = Expr> {
    view.steps.last().into_iter().flat_map(|step| step.shape.iter().copied())
}

pub fn window(blocked: &Blocked) -> impl Iterator<Item = Expr> {
    let lengths = blocked.copied.iter().flat_map(|dim| match dim.block {
        Block::Bounded { length, .. } => [dim.index, dim.extent, length],
        _ => [dim.index, dim.extent, dim.extent],
    });
    blocked.operand.map().into_iter().chain(lengths)
}

/// The test or the bounds of a block.
pub fn control(statement: &Statement) -> Vec<Expr> {
    match &statement.action {
        Action::If { test, .. } | Action::While { test, .. } | Action::Fork { count: test, .. } => vec![*test],
        Action::For(each) => vec![each.start, each.stop],
        Action::Pipeline(pipeline) => pipeline.grid.clone(),
        _ => vec![],
    }
}

/// What the operations of a statement are made from, as far as they use counters and the refs that are `watched`.
pub fn recorded(program: &Program, statement: &Statement, watched: &[bool]) -> Vec<Expr> {
    let placed = views(statement).into_iter().filter(|view| watched[view.of.0] || !program[view.of].holds_data());
    let mut exprs: Vec<Expr> = placed.flat_map(position).collect();
    match &statement.action {
        Action::Wait { amount: Amount::BytesOf(view), .. } => exprs.extend(size(view)),
        Action::Copy(copy) => {
            let counted = copy
                .destination
                .iter()
                .filter(|_| copy.signal.is_some())
                .chain(copy.sent.as_ref().map(|_| &copy.source));
            exprs.extend(counted.flat_map(size).chain(copy.peer.exprs()));
        }
        Action::Pipeline(pipeline) => {
            let is_watched =
                |it: &&Blocked| watched[it.block.0] || it.of.as_ref().is_some_and(|view| watched[view.of.0]);
            exprs.extend(pipeline.operands.iter().filter(is_watched).flat_map(window));
        }
        Action::Product(_) => {}
        _ => exprs.extend(statement.amounts()),
    }
    exprs.extend(statement.views().into_iter().flat_map(|view| &view.remote).flat_map(|peer| peer.exprs()));
    exprs
}

/// What the value of a statement is made from.
pub fn computed(statement: &Statement) -> Vec<Value> {
    let shapes = statement.views().into_iter().flat_map(|view| &view.steps).flat_map(|step| step.shape.iter().copied());
    let own = match &statement.action {
        Action::Assign(pairs) => pairs.iter().map(|pair| pair.1).collect(),
        Action::Define { shape, from, .. } => match from {
            Lineage::Move { source, place } => {
                [vec![*source], scalars(place.results.iter().chain(shape).copied())].concat()
            }
            Lineage::Integers(_) | Lineage::Select { .. } => [from.operands(), scalars(shape.clone())].concat(),
            _ => vec![],
        },
        Action::Pipeline(pipeline) => scalars(pipeline.operands.iter().flat_map(window)),
        Action::Wait { amount: Amount::BytesOf(view), .. } => scalars(size(view)),
        Action::Read(read) => read.other.into_iter().collect(),
        Action::Write(write) => write.value.into_iter().collect(),
        _ => vec![],
    };
    [own, statement.steering(), scalars(shapes)].concat()
}

/// Those of the watched refs that different clusters share, or else the others.
fn on_one_side(program: &Program, watched: &[bool], is_common: bool) -> Vec<bool> {
    let sides = program.refs.iter().map(|own| own.owner == Owner::Device || own.memory == Memory::Global);
    sides.zip(watched).map(|(side, &is_watched)| is_watched && side == is_common).collect()
}

impl Slice {
    pub fn role(&self, statement: &Statement) -> Role {
        self.roles[statement.id.0]
    }

    /// Those that it may read.
    pub fn tables(&self, program: &Program) -> Vec<TableId> {
        let valued = (0..program.refs.len()).filter(|&of| self.valued[of]).map(RefId);
        let contents = valued.flat_map(|of| {
            let own = if let Contents::Integers(function) = &program[of].contents { Some(function) } else { None };
            own.into_iter().chain(program.operand_of(of).and_then(|blocked| blocked.contents.as_ref()))
        });
        let sizes = program.launch.grid.iter().chain(&program.launch.cluster).map(|axis| axis.size);
        let exprs = contents.flat_map(|function| &function.results).chain(&self.exprs).copied().chain(sizes);
        let nodes = program.graph.cone(exprs.chain(program.conditions.iter().flat_map(|it| it.test)));
        nodes
            .into_iter()
            .filter_map(|expr| if let Op::Read(table, _) = program.graph[expr].op { Some(table) } else { None })
            .collect()
    }

    pub fn whole(program: &Program, watched: &[bool], followed: &[bool]) -> Self {
        let is_recorded = |statement: &Statement| match &statement.action {
            Action::Copy(copy) => copy.destination.is_some(),
            Action::Pipeline(pipeline) if pipeline.inlined => false,
            Action::Read(_) | Action::Write(_) | Action::Pipeline(_) => {
                statement.views().iter().any(|view| watched[view.of.0] || view.remote.is_some())
            }
            Action::Scope { refs, .. } => refs.iter().any(|&of| watched[of.0] || !program[of].holds_data()),
            Action::Assign(_) | Action::Define { .. } | Action::Havoc { .. } | Action::MultipleOf { .. } => false,
            Action::If { .. } | Action::For(_) | Action::While { .. } | Action::Fork { .. } => false,
            _ => true,
        };
        Slice { watched: watched.to_vec(), ..Slice::default() }.grow(program, followed, is_recorded)
    }

    /// The tables that can change what a thread does, but for where in global memory it does it.
    pub fn steering_tables(program: &Program, watched: &[bool], followed: &[bool]) -> Vec<TableId> {
        Slice::whole(program, &on_one_side(program, watched, false), followed).tables(program)
    }

    /// Only the accesses to memory that different clusters share.
    pub fn survey(program: &Program, watched: &[bool], followed: &[bool]) -> Self {
        let common = on_one_side(program, watched, true);
        Slice { watched: common.clone(), ..Slice::default() }.grow(program, followed, |statement| {
            matches!(statement.action, Action::Steal { .. }) || views(statement).iter().any(|view| common[view.of.0])
        })
    }

    /// Only the probes. Also returns the axes of the grid that they depend on.
    pub fn probing(program: &Program, watched: &[bool], followed: &[bool], whole: &Slice) -> (Self, Vec<usize>) {
        let private = on_one_side(program, watched, false);
        let along = (0..program.launch.grid.len()).map(|axis| Varying::along(program, whole, 1 << axis));
        let (along, mut axes): (Vec<Varying>, Vec<usize>) = (along.collect(), Vec::new());
        let probes = program.statements().filter(|it| whole.role(it).is_wanted).filter_map(|statement| {
            let mut exprs =
                if whole.role(statement).is_recorded { recorded(program, statement, &private) } else { vec![] };
            exprs.extend(control(statement));
            exprs.retain(|&expr| {
                let known = axes.len();
                axes.extend(along.iter().positions(|varying| varying.has(expr)));
                axes.len() > known
            });
            (!exprs.is_empty()).then_some((statement.id, exprs))
        });
        let slice = Slice { watched: vec![false; watched.len()], probes: probes.collect(), ..Slice::default() };
        let steals = |statement: &Statement| matches!(statement.action, Action::Steal { .. });
        (slice.grow(program, followed, steals), axes.into_iter().sorted().dedup().collect())
    }

    fn grow(mut self, program: &Program, followed: &[bool], is_recorded: impl Fn(&Statement) -> bool) -> Self {
        self.roles = vec![Role::default(); program.statements().map(|it| it.id.0 + 1).max().unwrap_or(0)];
        self.valued = vec![false; program.refs.len()];
        for statement in program.statements() {
            let probes = self.probes.get(&statement.id).cloned().unwrap_or_default();
            let is_recorded = is_recorded(statement);
            self.roles[statement.id.0] =
                Role { is_wanted: is_recorded || !probes.is_empty(), is_recorded, computes: false };
            let own = if is_recorded { recorded(program, statement, &self.watched) } else { vec![] };
            self.need(program, scalars(own.into_iter().chain(probes)));
        }
        loop {
            let before = self.size();
            for blocked in &program.operands {
                if self.valued[blocked.block.0] || self.watched[blocked.block.0] {
                    self.need(program, scalars(window(blocked)));
                }
            }
            self.block(program, &program.body, followed);
            if self.size() == before {
                return self;
            }
        }
    }

    fn size(&self) -> usize {
        self.exprs.len() + self.variables.len() + self.valued.iter().filter(|&&it| it).count()
    }

    fn need(&mut self, program: &Program, values: Vec<Value>) {
        for value in values {
            match value {
                Value::Array(id) => self.variables.extend([id]),
                Value::Scalar(expr) if self.exprs.insert(expr) => {
                    for id in program.graph.locals([expr]) {
                        self.variables.insert(id);
                        program.locals[id.0].of_ref.into_iter().for_each(|of| self.valued[of.0] = true);
                    }
                }
                Value::Scalar(_) => {}
            }
        }
    }

    /// Returns whether any of it is wanted.
    fn block(&mut self, program: &Program, block: &[Statement], followed: &[bool]) -> bool {
        block.iter().rev().filter(|statement| deep(|| self.statement(program, statement, followed))).count() > 0
    }

    fn statement(&mut self, program: &Program, statement: &Statement, followed: &[bool]) -> bool {
        let has_some = statement.blocks().map(|block| self.block(program, block, followed)).contains(&true);
        let is_valued = |of: usize| self.valued[of] && followed[of];
        let gives = statement.targets().iter().any(|id| self.variables.contains(id));
        let computes = match &statement.action {
            Action::Pipeline(pipeline) => pipeline.operands.iter().any(|it| is_valued(it.block.0)),
            // Whether a copy of integers has landed depends on everything that uses its semaphore.
            Action::Copy(_) | Action::Wait { .. } | Action::WaitPhase { .. }
                if statement.views().iter().any(|view| self.valued[view.of.0] && !program[view.of].holds_data()) =>
            {
                true
            }
            _ => gives || written_by(statement).iter().any(|of| is_valued(of.0)),
        };
        if computes {
            let values = match &statement.action {
                Action::Assign(pairs) => {
                    pairs.iter().filter(|it| self.variables.contains(&it.0)).map(|it| it.1).collect()
                }
                _ => computed(statement),
            };
            self.need(program, values);
            statement.views().iter().for_each(|view| self.valued[view.of.0] = true);
        }
        let role = &mut self.roles[statement.id.0];
        (role.computes, role.is_wanted) = (computes, role.is_wanted || computes || has_some);
        if role.is_wanted {
            self.need(program, scalars(control(statement)));
        }
        self.roles[statement.id.0].is_wanted
    }
}
