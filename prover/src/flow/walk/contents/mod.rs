//! Proves that no garbage reaches a result, and that every element of one is stored.
//!
//! While the body is read, each value gets a [`Flow`], which says what its elements are made from, and each ref a
//! [`Past`], which lists its stores. Afterwards a goal is followed back through both, to a condition on integers.
//! Every condition is sufficient and none is necessary, so a failure here is never a finding.
//!
//! A copy counts from its start. A read that races with a write is no concern of these rules.

mod blocks;
mod flows;
mod goals;
mod handovers;
mod lemmas;
mod levels;
mod overlaps;
mod pasts;
mod statements;
mod witnesses;

use std::rc::Rc;

pub use goals::Goal;
use rustc_hash::{FxHashMap, FxHashSet};

use self::flows::{Flow, FlowId};
use self::levels::Level;
pub use self::levels::Order;
use self::pasts::{Past, PastId};
use super::Walk;
use super::arrays::Value;
use super::views::Seen;
use crate::flow::record::Scope;
use crate::flow::terms::{Kind, Term, Time, Unknown, ZERO};
use crate::spec::Origin;
use crate::spec::graph::LocalId;
use crate::spec::program::{Program, RefId};

/// What has a past.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Holder {
    Ref(RefId),
    /// A variable that a loop carries.
    Carry(LocalId),
    /// The array of an output, as if each step stored the whole of its block.
    Blocks(RefId),
}

struct Load {
    holder: Holder,
    from: PastId,
    view: Rc<Seen>,
    scope: Scope,
    origin: Option<Origin>,
    /// For a block that is written back. Its padding is not, and nothing is known of it unless all the rest is clean.
    is_written_back: bool,
}

#[derive(Clone)]
struct Store {
    holder: Holder,
    view: Rc<Seen>,
    value: FlowId,
    mask: Option<Value>,
    scope: Scope,
    how: Storing,
}

#[derive(Clone, Copy, PartialEq)]
enum Storing {
    Plain,
    Atomic,
    /// The hardware drops what lies outside the array.
    Clipped,
    /// To another device or block.
    Remote,
    WriteBack,
}

/// Where a ref was born: how many levels were open, and how many of those are outside all who share it. The frames
/// and the tick are those of that outer place.
#[derive(Clone, Copy, Default)]
struct Birth {
    levels: usize,
    private: usize,
    frames: usize,
    tick: usize,
}

/// The flows of some variables, and every past, at one moment.
#[derive(Clone, Default)]
pub struct Snapshot(Vec<FlowId>, FxHashMap<Holder, PastId>);

#[derive(Default)]
pub struct Shadow<'p> {
    flows: Vec<(Rc<Flow<'p>>, Vec<Term>)>,
    variables: Vec<FlowId>,
    pasts: Vec<Past>,
    now: FxHashMap<Holder, PastId>,
    births: FxHashMap<RefId, Birth>,
    levels: Vec<Level>,
    /// The levels that are open, outermost first.
    open: Vec<usize>,
    loads: Vec<Load>,
    stores: Vec<Store>,
    /// What indices and guards are made from.
    steering: Vec<(Scope, FlowId)>,
    visits: Vec<blocks::Visit>,
    handovers: handovers::Handovers,
    /// Others may store to these at any moment, so a load is clean only if every store is.
    shared: FxHashSet<Holder>,
    /// Something that is not modelled may store to these.
    opaque: FxHashSet<Holder>,
    proof: lemmas::Proof,
}

impl Shadow<'_> {
    pub fn new(program: &Program) -> Self {
        let flows = [Flow::Clean, Flow::Unclear].map(|flow| (Rc::new(flow), vec![])).into();
        let (variables, pasts) = (vec![flows::CLEAN; program.locals.len()], vec![Past::Blank, Past::Given]);
        Shadow { flows, variables, pasts, handovers: handovers::Handovers::new(program), ..Shadow::default() }
    }
}

impl<'p> Walk<'p> {
    fn shade(&mut self) -> &mut Shadow<'p> {
        self.shadow.as_mut().expect("the caller has looked")
    }

    /// A variable for any integer, in a claim about all of them.
    fn anything(&mut self, low: Option<i32>, high: Option<i32>) -> Term {
        let kind = Kind::Unknown(Unknown { reason: "any".into(), low, high, known: None });
        let var = self.record.terms.declare("any", kind, Time::LAST, false);
        self.record.terms.var(var)
    }

    /// Any index into an array, and the condition that it is one. A range would make the claim vacuous if it were empty.
    fn any_index(&mut self, shape: &[Term]) -> (Vec<Term>, Term) {
        let (mut index, mut inside) = (Vec::new(), Vec::new());
        for &size in shape {
            index.push(match self.record.terms.value(size) {
                Some(1) => ZERO,
                Some(size @ 2..) => self.anything(Some(0), Some(size - 1)),
                _ => {
                    let at = self.anything(Some(0), Some(i32::MAX - 1));
                    inside.push(self.record.terms.lt(at, size));
                    at
                }
            });
        }
        (index, self.record.terms.all(inside))
    }
}
