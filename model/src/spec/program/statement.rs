//! What a body does.

use super::{Blocked, Function, Item, Peer, RefId, View};
use crate::spec::Span;
use crate::spec::graph::{Expr, LocalId};

/// Statements are numbered in the order in which they are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StatementId(pub usize);

#[derive(Clone, Debug)]
pub struct Statement {
    pub id: StatementId,
    pub action: Action,
    pub span: Span,
    /// A position in the program's `lines`.
    pub line: Option<usize>,
}

/// A scalar, or a whole array.
#[derive(Clone, Copy, Debug)]
pub enum Value {
    Scalar(Expr),
    Array(LocalId),
}

#[derive(Clone, Debug)]
pub enum Action {
    /// Every value is computed before any is assigned.
    Assign(Vec<(LocalId, Value)>),
    Define {
        into: LocalId,
        shape: Vec<Expr>,
        from: Lineage,
    },
    /// Integers that are not followed. The bounds are inclusive.
    Havoc {
        into: LocalId,
        shape: Vec<Expr>,
        low: Option<i32>,
        high: Option<i32>,
        reason: String,
        of: Vec<Value>,
        making: Making,
    },

    /// `carries` are the variables from outside that it assigns, here and in the loops.
    If {
        test: Expr,
        then: Vec<Statement>,
        otherwise: Vec<Statement>,
        carries: Vec<LocalId>,
    },
    For(For),
    /// Runs `head`, leaves unless `test` holds, runs `body`, and starts again.
    While {
        head: Vec<Statement>,
        test: Expr,
        body: Vec<Statement>,
        carries: Vec<LocalId>,
    },
    /// The body runs once for each thread or warp, all at the same time.
    Fork {
        warps: bool,
        index: LocalId,
        count: Expr,
        body: Vec<Statement>,
    },
    Scope {
        refs: Vec<RefId>,
        body: Vec<Statement>,
    },
    Pipeline(Box<Pipeline>),

    Read(Box<Read>),
    Write(Box<Write>),
    Copy(Box<Copy>),
    Product(Box<Product>),

    Signal {
        semaphore: View,
        amount: Expr,
        peer: Peer,
    },
    Wait {
        semaphore: View,
        amount: Amount,
        decrement: bool,
    },
    /// With `tensor_core`, it arrives once the thread's earlier products have ended.
    Arrive {
        barrier: View,
        tensor_core: bool,
    },
    WaitPhase {
        barrier: View,
    },
    Commit(Group),
    /// Waits for all but the newest `leaving` groups.
    WaitGroup {
        group: Group,
        leaving: Expr,
        read_only: bool,
    },
    Fence(Fence),

    MultipleOf {
        value: Expr,
        divisor: i32,
    },
    /// A test that the kernel makes itself, and stops on.
    Check(Expr),
    /// Asks whether this block has taken over another's step. Each step is run exactly once, by some block.
    Steal {
        answer: View,
        taken: LocalId,
        step: Vec<(usize, LocalId)>,
    },
    /// Not modelled. It may read and write `refs`, and may also order, fence or block.
    Opaque {
        reason: String,
        /// Its unknown checks count only if their rule is required.
        optional: bool,
        refs: Vec<RefId>,
    },
}

/// What integers that are not followed are made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Making {
    /// Any elements of their operands.
    Blended,
    /// The same element of each.
    Elementwise,
    /// Those, and memory that may hold garbage.
    Opaque,
}

/// Which elements of its operands an element of an array depends on.
#[derive(Clone, Debug)]
pub enum Lineage {
    Integers(Function),
    Mix(Vec<Value>),
    Select { mask: Value, then: Value, otherwise: Value },
    Move { source: Value, place: Function },
    Reduce { source: Value, axes: Vec<usize> },
    Contract { operands: [Value; 2], axes: [Vec<usize>; 2], batch: [Vec<usize>; 2] },
    Blend(Vec<Value>),
}

#[derive(Clone, Debug)]
pub struct For {
    pub counter: LocalId,
    pub start: Expr,
    pub stop: Expr,
    pub step: i32,
    /// Its iterations may overlap, or run in any order.
    pub independent: bool,
    /// How many of them the compiler writes out in a row.
    pub unroll: i128,
    pub body: Vec<Statement>,
    pub carries: Vec<LocalId>,
}

/// `pltpu.emit_pipeline`: a body that runs at each step of a grid, on blocks that are copied for it.
#[derive(Clone, Debug)]
pub struct Pipeline {
    pub counters: Vec<LocalId>,
    pub grid: Vec<Expr>,
    /// The axes that cores share out.
    pub parallel: Vec<bool>,
    /// The launch's axes along which they are not shared out: each index there runs them all.
    pub repeated_on: Vec<usize>,
    /// If `grid` is only this core's share, where that starts.
    pub offsets: Vec<Expr>,
    /// It only describes the blocks of copies that other statements make, and touches nothing itself.
    pub inlined: bool,
    /// Its buffers are refs that the kernel has allocated itself.
    pub borrows: bool,
    pub operands: Vec<Blocked>,
    pub body: Vec<Statement>,
}

#[derive(Clone, Debug)]
pub struct Read {
    pub into: Option<LocalId>,
    pub view: View,
    pub mask: Option<Value>,
    /// What a lane that is masked off gets.
    pub other: Option<Value>,
    pub volatile: bool,
    pub asynchronous: bool,
}

#[derive(Clone, Debug)]
pub struct Write {
    /// Gets what was there before.
    pub into: Option<LocalId>,
    pub view: View,
    /// `None` if it is not known.
    pub value: Option<Value>,
    pub mask: Option<Value>,
    pub mode: WriteMode,
    /// Whether the result depends on what was there before.
    pub combines: bool,
    pub asynchronous: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteMode {
    Plain,
    Add,
    Atomic,
}

#[derive(Clone, Debug)]
pub struct Copy {
    pub source: View,
    /// `None` for a prefetch.
    pub destination: Option<View>,
    /// The semaphores that get its bytes: once they have been written, and once they have been read.
    pub signal: Option<View>,
    pub sent: Option<View>,
    pub arrive: Option<View>,
    /// The view that its index array was loaded from, if the copy reads that while it is in flight.
    pub indices: Option<View>,
    pub peer: Peer,
    pub add: bool,
    /// Positions in the cluster.
    pub collective: Vec<usize>,
    pub partitioned_axis: Option<i128>,
    /// Only the first block's barrier gets the arrival.
    pub leader: bool,
    pub overrun: Overrun,
    pub tma: bool,
    /// One of JAX's own helpers makes it, and is trusted to have fenced it.
    pub fenced: bool,
}

/// What a TMA load gives past the end of its array.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overrun {
    Zeros,
    Undefined,
    /// The author promises that there is none.
    Promised,
}

#[derive(Clone, Debug)]
pub struct Product {
    pub accumulator: View,
    pub views: Vec<View>,
    pub values: Vec<Value>,
    pub arrive: Option<View>,
    /// Whether it adds to the accumulator. If left out, it does.
    pub accumulate: Option<Expr>,
    /// One block makes it for a pair: its views and its arrival are in both.
    pub collective: Vec<usize>,
}

#[derive(Clone, Debug)]
pub enum Amount {
    Count(Expr),
    BytesOf(View),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    Stores,
    Loads,
    Products,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fence {
    Smem,
    TmemStores,
    TmemLoads,
}

impl Statement {
    /// The statements of a block, each before those inside it.
    pub fn all(block: &[Statement]) -> impl Iterator<Item = &Statement> {
        let mut pending: Vec<&Statement> = block.iter().rev().collect();
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            pending.extend(next.blocks().into_iter().flatten().rev());
            Some(next)
        })
    }

    pub fn blocks(&self) -> [&[Statement]; 2] {
        match &self.action {
            Action::If { then: first, otherwise: second, .. } | Action::While { head: first, body: second, .. } => {
                [first, second]
            }
            Action::For(For { body, .. }) | Action::Fork { body, .. } | Action::Scope { body, .. } => [body, &[]],
            Action::Pipeline(pipeline) => [&pipeline.body, &[]],
            _ => [&[], &[]],
        }
    }

    /// The views that it touches itself. The view whose size a wait takes is not one.
    pub fn views(&self) -> Vec<&View> {
        match &self.action {
            Action::Read(read) => vec![&read.view],
            Action::Write(write) => vec![&write.view],
            Action::Copy(copy) => {
                let others = [&copy.destination, &copy.signal, &copy.sent, &copy.arrive].into_iter().flatten();
                [&copy.source].into_iter().chain(others).collect()
            }
            Action::Product(product) => {
                [&product.accumulator].into_iter().chain(&product.views).chain(&product.arrive).collect()
            }
            Action::Pipeline(pipeline) if !pipeline.inlined => {
                pipeline.operands.iter().flat_map(|operand| &operand.of).collect()
            }
            Action::Signal { semaphore: view, .. }
            | Action::Wait { semaphore: view, .. }
            | Action::Arrive { barrier: view, .. }
            | Action::WaitPhase { barrier: view }
            | Action::Steal { answer: view, .. } => vec![view],
            _ => vec![],
        }
    }

    /// The scalars that it computes and that are no part of an index: counts, devices, masks and its own tests.
    pub fn amounts(&self) -> Vec<Expr> {
        let own: Vec<Expr> = match &self.action {
            Action::Signal { amount, peer, .. } => peer.exprs().chain([*amount]).collect(),
            Action::Wait { amount: Amount::Count(count), .. } => vec![*count],
            Action::Wait { amount: Amount::BytesOf(view), .. } => view.items().flat_map(Item::exprs).collect(),
            Action::WaitGroup { leaving: amount, .. } | Action::Check(amount) => vec![*amount],
            Action::Read(read) => read.mask.and_then(Value::scalar).into_iter().collect(),
            Action::Write(write) => write.mask.and_then(Value::scalar).into_iter().collect(),
            Action::Copy(copy) => copy.peer.exprs().collect(),
            Action::Product(product) => product.accumulate.into_iter().collect(),
            Action::Pipeline(pipeline) => pipeline.offsets.clone(),
            _ => vec![],
        };
        self.views().into_iter().flat_map(|view| &view.remote).flat_map(Peer::exprs).chain(own).collect()
    }
}

impl Statement {
    /// Its indices, masks and counts. The test or the bounds of a block are not among them.
    pub fn steering(&self) -> Vec<Value> {
        let items = self.views().into_iter().flat_map(View::items).flat_map(|item| match item {
            Item::Array(indices) => vec![Value::Array(*indices)],
            _ => item.exprs().into_iter().map(Value::Scalar).collect(),
        });
        let mask = match &self.action {
            Action::Read(read) => read.mask,
            Action::Write(write) => write.mask,
            _ => None,
        };
        items.chain(mask).chain(self.amounts().into_iter().map(Value::Scalar)).collect()
    }

    /// The variables that it gives a value itself.
    pub fn targets(&self) -> Vec<LocalId> {
        match &self.action {
            Action::Assign(pairs) => pairs.iter().map(|pair| pair.0).collect(),
            Action::Define { into, .. } | Action::Havoc { into, .. } => vec![*into],
            Action::Read(read) => read.into.into_iter().collect(),
            Action::Write(write) => write.into.into_iter().collect(),
            Action::Steal { taken, step, .. } => step.iter().map(|pair| pair.1).chain([*taken]).collect(),
            _ => vec![],
        }
    }
}

impl Value {
    pub fn scalar(self) -> Option<Expr> {
        if let Value::Scalar(expr) = self { Some(expr) } else { None }
    }
}

impl Lineage {
    pub fn operands(&self) -> Vec<Value> {
        match self {
            Lineage::Integers(function) => function.results.iter().copied().map(Value::Scalar).collect(),
            Lineage::Mix(values) | Lineage::Blend(values) => values.clone(),
            Lineage::Select { mask, then, otherwise } => vec![*mask, *then, *otherwise],
            Lineage::Move { source, .. } | Lineage::Reduce { source, .. } => vec![*source],
            Lineage::Contract { operands, .. } => operands.to_vec(),
        }
    }
}
