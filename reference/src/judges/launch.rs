//! Rules about the grid and the spec's sizes.

use super::evaluation::undefined;
use crate::eval::product;
use crate::{Eval, Fault};
use gridproof_model::spec::devices::Gpu;
use gridproof_model::spec::{Expr, Subject};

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
    over(eval, eval.spec().launch.num_threads, 1024 / 128, "warpgroups")
}

fn gpu(eval: &Eval) -> Option<&'static Gpu> {
    eval.spec().fit.as_ref()?.gpu()
}

pub fn smem(eval: &mut Eval, _: Subject) -> Option<Fault> {
    over(eval, eval.spec().launch.smem_bytes, gpu(eval).map_or(232_448, |gpu| gpu.smem), "bytes of shared memory")
}

pub fn tmem(eval: &mut Eval, _: Subject) -> Option<Fault> {
    let (without, columns) = (gpu(eval).filter(|gpu| !gpu.has_tensor_memory()), eval.spec().launch.tmem_columns);
    let fault = over(eval, columns, if without.is_some() { 0 } else { 512 }, "columns of tensor memory")?;
    Some(Fault { label: without.map_or(fault.label.clone(), |gpu| format!("the {} has none", gpu.name)), ..fault })
}

pub fn cluster_size(eval: &mut Eval, _: Subject) -> Option<Fault> {
    let (blocks, span) = (product(&eval.world.cluster), eval.spec().cluster.first()?.span);
    let label = match gpu(eval).filter(|gpu| !gpu.has_clusters()) {
        Some(gpu) if blocks > 1 => format!("the {} has no clusters", gpu.name),
        _ if blocks > 16 => "the limit is 16".into(),
        _ => return None,
    };
    Some(Fault::new(span, format!("the cluster has {blocks} blocks"), label))
}
