//! Rules about the grid and the spec's sizes.

use super::evaluation::undefined;
use crate::{Eval, Fault};
use gridproof_model::spec::{Behaviour, Expr, Subject};

/// A size that makes no sense, such as a block of 0.
pub fn sizes(eval: &mut Eval, _: Subject) -> Option<Fault> {
    let spec = eval.spec();
    spec.sizes.iter().find_map(|size| {
        if let Some((expr, what, label)) = undefined(eval, &[size.value]) {
            return Some(Fault::new(spec.graph[expr].span, format!("{} {what}", size.what), label));
        }
        let value = eval.value(size.value);
        let message = || format!("{} must be at least {}, but is {value}", size.what, size.at_least);
        (value < size.at_least).then(|| Fault::new(spec.graph[size.value].span, message(), ""))
    })
}

pub fn parallel_prefix(eval: &mut Eval, _: Subject) -> Option<Fault> {
    let grid = &eval.spec().grid;
    let arbitrary = grid.iter().position(|axis| !axis.parallel)?;
    let parallel = (arbitrary..grid.len()).find(|&at| grid[at].parallel)?;
    let message = format!("parallel axis {parallel} comes after arbitrary axis {arbitrary}");
    Some(Fault::new(grid[parallel].span, message, "parallel axes must form a prefix of the grid"))
}

pub fn cluster_rank(eval: &mut Eval, _: Subject) -> Option<Fault> {
    let cluster = &eval.spec().cluster;
    Some(Fault::new(cluster.get(3)?.span, format!("the cluster has {} axes", cluster.len()), "at most 3 are allowed"))
}

fn over(eval: &mut Eval, amount: Option<Expr>, limit: i128, what: &str) -> Option<Fault> {
    let (span, amount) = (eval.spec().graph[amount?].span, eval.value(amount?));
    (amount > limit)
        .then(|| Fault::new(span, format!("the kernel asks for {amount} {what}"), format!("the limit is {limit}")))
}

pub fn threads(eval: &mut Eval, _: Subject) -> Option<Fault> {
    let limit = if eval.spec().jax.has(Behaviour::ReservesBlockBarriers) { 15 } else { 16 };
    over(eval, eval.spec().launch.num_threads, limit, "warpgroups")
}

pub fn smem(eval: &mut Eval, _: Subject) -> Option<Fault> {
    over(eval, eval.spec().launch.smem_bytes, 232_448, "bytes of shared memory")
}

pub fn tmem(eval: &mut Eval, _: Subject) -> Option<Fault> {
    over(eval, eval.spec().launch.tmem_columns, 512, "columns of tensor memory")
}
