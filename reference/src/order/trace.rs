//! What each thread of one instance does, in its own order, with every index worked out.
//!
//! A trace says nothing of how the threads interleave. None of its numbers depends on that, so a schedule is only a
//! choice of which thread or transfer moves next.

use std::rc::Rc;

use super::Region;
use crate::execute::Moment;
use gridproof_model::spec::RuleId;
use gridproof_model::spec::program::{Fence, Group, RefId, StatementId};

#[derive(Clone, Debug, Default)]
pub struct Trace {
    /// A parent comes before its children. Those with no parent all run at once.
    pub threads: Vec<Thread>,
    pub allocations: Vec<Allocation>,
    pub counters: Vec<Counter>,
    /// For each set of transfers that end together, how many it needs.
    pub joints: Vec<usize>,
    /// What a run could not settle, with the rule that it is no proof of, or `None` for all. It may still refute.
    pub doubts: Vec<(Option<RuleId>, String)>,
    /// The kernel may stop early, or order its threads in a way that the trace lacks, so no fault in it is sure.
    pub only_proves: bool,
}

#[derive(Clone, Debug)]
pub struct Thread {
    pub who: Who,
    pub parent: Option<usize>,
    /// Threads of different teams share no counter.
    pub team: usize,
    pub ops: Vec<Op>,
}

/// A thread, or with fewer parts the owner of some memory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Who {
    /// Its coordinates in the mesh.
    pub device: Vec<i128>,
    /// On a TPU, the core. On a GPU, the step that the cluster was launched for.
    pub core: Vec<i128>,
    /// Its place in the cluster.
    pub block: Vec<i128>,
    /// Its index in each fork around it, and whether that is of warps. Threads with one `Who` share their commit groups.
    pub forks: Vec<(i128, bool)>,
}

/// One copy of a ref, from its birth to its end.
#[derive(Clone, Debug)]
pub struct Allocation {
    pub of: RefId,
    pub home: Who,
    /// Allocations with the same number here are the same bytes.
    pub memory: usize,
    /// That of the ref, or of the array that it is a window on.
    pub shape: Vec<i128>,
    /// Of one element.
    pub bits: i128,
    pub space: Space,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    /// A GPU's SMEM, where a plain access needs a fence before a transfer.
    Proxied,
    Tmem,
    Other,
}

/// One semaphore or barrier. It starts at zero.
#[derive(Clone, Debug)]
pub struct Counter {
    pub allocation: usize,
    pub index: Vec<i128>,
    pub kind: CounterKind,
    /// The thread that must have begun before another device supplies it.
    pub needs_entry_of: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CounterKind {
    /// With `drains`, it must be zero at its end.
    Semaphore { of_bytes: bool, drains: bool },
    /// With `is_reused`, another barrier is born after its end, so it must leave no completion unobserved.
    Barrier { arrivals: i128, orders_tensor_core: bool, named: bool, is_reused: bool },
}

#[derive(Clone, Debug)]
pub struct Op {
    pub kind: OpKind,
    /// `None` for what the launch does itself.
    pub statement: Option<StatementId>,
    /// Two iterations of an `independent` loop are not in order, although one thread lists both.
    pub moment: Rc<Moment>,
    /// False under a guard that is not followed. Such an operation uses only counters that are born under that guard.
    pub is_sure: bool,
}

#[derive(Clone, Debug)]
pub enum OpKind {
    /// The first operation of a thread with no parent.
    Enter,
    /// A plain load or store.
    Access(Access),
    Start(Box<Transfer>),
    /// A signal or an arrival.
    Supply(Supply),
    Wait {
        counter: usize,
        amount: i128,
        decrement: bool,
    },
    /// `phase` is the completion that it means, from 1. On a named barrier that is the one of its latest arrival.
    WaitPhase {
        counter: usize,
        phase: Option<i128>,
    },
    Commit(Group),
    WaitGroup {
        group: Group,
        leaving: usize,
        read_only: bool,
    },
    /// Waits for the transfer that this thread started at that position.
    Finish(usize),
    Fence(Fence),
    /// Starts these threads, and waits until all have ended.
    Fork(Vec<usize>),
    /// These allocations die, once each thread that lists them here has come this far.
    End(Vec<usize>),
    /// A copy or a signal to somewhere that does not exist. The thread goes no further.
    Stray {
        what: Coordinate,
        value: i128,
        size: i128,
    },
    /// What the thread does from here on is not known, for this reason.
    Unknown(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coordinate {
    MeshAxis(usize),
    Logical,
    Core,
    ClusterAxis(usize),
}

#[derive(Clone, Debug)]
pub struct Access {
    pub allocation: usize,
    pub region: Rc<Region>,
    pub writes: bool,
    /// Two atomic accesses do not race.
    pub atomic: bool,
    /// Otherwise it touches some part of the region, or none.
    pub is_exact: bool,
    /// Set if it goes through a recast.
    pub recast: Option<Rc<Recast>>,
}

/// Where an access lies among the elements of a recast view. How those map to the allocation's bits is not known.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Recast {
    /// Views with one number here have the same elements.
    pub view: usize,
    pub region: Region,
    /// It touches all of the access's own region.
    pub fills: bool,
}

/// An amount for a counter: bytes, a count, or one arrival.
#[derive(Clone, Copy, Debug)]
pub struct Supply {
    pub counter: usize,
    pub amount: i128,
}

/// Something that runs by itself once it is started. It ends its reads, and then its writes.
#[derive(Clone, Debug)]
pub struct Transfer {
    pub engine: Engine,
    pub accesses: Vec<Access>,
    /// Bytes come a few at a time, and the last of them only when all is read, or all is written.
    pub once_read: Vec<Supply>,
    pub once_written: Vec<Supply>,
    /// It joins its thread's open group of this kind.
    pub group: Option<Group>,
    /// The transfers of a joint do not race with each other. None ends until all have started, and they end together.
    pub joint: Option<usize>,
    /// It is trusted to need no fence.
    pub is_fenced: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    Copy,
    /// A thread's products into one accumulator are in order.
    Wgmma,
    /// A thread's operations of the tensor core end in the order of their starts. A commit has no accesses.
    TensorCore {
        is_a_copy: bool,
    },
    /// The thread's next `Fence::TmemLoads` waits for it.
    TmemLoad,
    /// The thread's next `Fence::TmemStores` waits for it.
    TmemStore,
    /// All the copies of a `pltpu.emit_pipeline`. If cores share out its steps, their copies do not race.
    Pipeline,
}

impl Transfer {
    pub fn new(engine: Engine, accesses: Vec<Access>) -> Self {
        Transfer {
            engine,
            accesses,
            once_read: vec![],
            once_written: vec![],
            group: None,
            joint: None,
            is_fenced: false,
        }
    }
}

impl Op {
    pub fn accesses(&self) -> &[Access] {
        match &self.kind {
            OpKind::Access(access) => std::slice::from_ref(access),
            OpKind::Start(transfer) => &transfer.accesses,
            _ => &[],
        }
    }

    pub fn transfer(&self) -> Option<&Transfer> {
        if let OpKind::Start(transfer) = &self.kind { Some(transfer) } else { None }
    }

    /// What it adds to counters, at once or later.
    pub fn supplies(&self) -> impl Iterator<Item = &Supply> {
        let own = if let OpKind::Supply(supply) = &self.kind { Some(supply) } else { None };
        self.transfer().into_iter().flat_map(|it| it.once_read.iter().chain(&it.once_written)).chain(own)
    }
}

impl Counter {
    /// What one phase takes, or 1 for a semaphore.
    pub fn arrivals(&self) -> i128 {
        if let CounterKind::Barrier { arrivals, .. } = self.kind { arrivals } else { 1 }
    }
}

impl Who {
    /// Whether it is that thread, or one of the warps that it forks.
    pub fn is_part_of(&self, whole: &Who) -> bool {
        self.forks.strip_prefix(&whole.forks[..]).is_some_and(|rest| rest.iter().all(|fork| fork.1))
            && self.is_beside(whole)
    }

    /// Whether they are one thread, or its warps.
    pub fn is_kin_of(&self, other: &Who) -> bool {
        self.is_beside(other) && self.forks.iter().filter(|fork| !fork.1).eq(other.forks.iter().filter(|fork| !fork.1))
    }

    /// Whether they are in one block, or on one core.
    pub fn is_beside(&self, other: &Who) -> bool {
        (&self.block, &self.core, &self.device) == (&other.block, &other.core, &other.device)
    }
}
