//! From a [`Program`] to the specs that the rules judge: one for the kernel, and one for each pipeline.
//!
//! `walk` reads the body once, over `terms`, into a `record`. `infer` guesses what is true of the state that loops
//! carry, and `certify` keeps only the guesses that it can prove, so a wrong guess costs a proof and never gives one.
//! `search` says which guesses are tried, and when.
//! `flatten` then writes each site with its loops, its guards and those facts.
//! `order` reads the body again, to prove that its waits match its copies.

mod certify;
mod flatten;
mod infer;
mod intervals;
mod order;
mod questions;
mod record;
mod results;
mod search;
mod states;
mod sums;
mod terms;
mod unrolled;
mod visible;
mod walk;

use self::flatten::Context;
pub use self::flatten::without_place;
pub use self::order::{Order, prove as prove_order};
use self::questions::Questions;
pub use self::results::{Part, Results, results};
pub use self::walk::Goal;
use self::walk::Purpose;
use crate::spec::program::{RefId, StatementId};
use crate::spec::{Instance, Point, Program, Result, Setting, Spec};

pub struct Flattened {
    pub spec: Spec,
    /// The statement that starts it, if it is a pipeline.
    pub pipeline: Option<StatementId>,
    /// For each site of the spec, the statements that it stands for, and the ref that each touches there.
    pub sites: Vec<Vec<(StatementId, Option<RefId>)>>,
    /// For each operand of the spec, the ref that holds its block.
    pub operands: Vec<RefId>,
    /// Why its integers may not be the kernel's.
    pub doubt: Option<String>,
    /// The induction steps behind its facts, each as an access that is in bounds.
    pub induction: Option<Spec>,
    /// For the kernel itself, the checks that need the program's order.
    pub goals: Vec<Goal>,
    /// Earlier releases did not check it, so what is unknown counts only if its rule is required.
    pub is_optional: bool,
}

/// What the prover says of one access.
pub enum Reply {
    Proved,
    /// Where it seems to be out of bounds. This is only a hint.
    Fails(Instance, Point),
    /// The same, with tables that may break an assumption.
    Doubtful(Instance, Point),
    Unknown,
}

/// What flattening needs to have decided.
pub trait Prover {
    /// For each access, whether it is proved in bounds.
    fn in_bounds(&self, spec: &Spec) -> Vec<Reply>;
    /// Whether it is proved that nothing meets the assumptions.
    fn is_impossible(&self, spec: &Spec) -> bool;
}

/// How to prove the checks that need a program's order.
#[derive(Clone, Copy)]
pub struct Goals<'a> {
    pub prover: &'a dyn Prover,
    /// If not, `uninitialized` is left open. It costs the most, and the caller may have no use for it.
    pub follows_garbage: bool,
}

/// The kernel comes first. `settings` are those that the program was read with.
pub fn flatten(
    program: &Program,
    settings: &[Setting],
    prover: &dyn Prover,
    goals: Option<Goals>,
) -> Result<Vec<Flattened>> {
    let mut walk = walk::read(program, settings, prover, goals.map_or(Purpose::Sites, |_| Purpose::Contents))?;
    let mut record = walk.take_record();
    unrolled::roll_up(&mut record);
    let mut context = Context::new(program, settings, record);
    context.assume_launched(prover)?;
    let mut questions = Questions::new(prover, &program.launch);
    let is_narrow = search::everything(&mut context, &mut questions)?;
    let goals = goals.map(|goals| walk.prove_contents(&mut context, goals)).transpose()?;
    let mut specs = context.specs(is_narrow, &mut questions)?;
    specs[0].goals = goals.unwrap_or_default();
    Ok(specs)
}
