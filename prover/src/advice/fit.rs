//! Says what would fit: the largest block or table, a higher limit, or a promise of alignment. Each is proved first.

use itertools::Itertools;

use crate::check::{self, Check, Counterexample, Options, Status};
use crate::reference::judges::memory::{Home, Tenant, amount};
use crate::rules;
use crate::spec::graph::Arithmetic;
use crate::spec::{Block, RuleId, Spec, Subject};

pub fn remedies(spec: &Spec, check: &Check, options: &Options) -> Vec<String> {
    let Some(found) = check.verdict.counterexample() else { return vec![] };
    // The sites have no bearing on memory, and would be copied for each try.
    let trial = || Trial { spec: Spec { sites: vec![], ..spec.clone() }, rule: check.rule.id, found, options };
    match (check.rule.id, found.fault.tenants.first()) {
        (RuleId::TpuAlignment, _) => check::promise(spec, check.subject, &found.fault, options).into_iter().collect(),
        (_, Some(largest)) => trial().smaller(largest).into_iter().chain(trial().higher_limit()).collect(),
        _ => vec![],
    }
}

struct Trial<'a> {
    spec: Spec,
    rule: RuleId,
    found: &'a Counterexample,
    options: &'a Options,
}

/// The greatest of `0..=most` at which `holds` does, if it holds at all that are less.
fn greatest(most: i128, mut holds: impl FnMut(i128) -> bool) -> i128 {
    let (mut good, mut bad) = (0, most + 1);
    while bad - good > 1 {
        let middle = good + (bad - good) / 2;
        if holds(middle) { good = middle } else { bad = middle }
    }
    good
}

impl Trial<'_> {
    fn fits(&self, spec: &Spec) -> bool {
        let margin = rules::margin(spec, self.rule, Subject::Grid);
        margin.is_some_and(|margin| check::decide(spec, margin, Subject::Grid, self.options).status() == Status::Proved)
    }

    /// The axes of buffers that have to shrink with this one: those of its size that the same grid axes move.
    fn tied(&self, largest: &Tenant, axis: usize) -> Vec<(Home, usize)> {
        let spec = &self.spec;
        let moved_by = |home: Home, axis: usize| match home {
            Home::Operand(n) => Some(spec.graph[spec.operands[n].dims[axis].index].uses.axes),
            Home::Buffer(_) => None,
        };
        let all = self.found.fault.tenants.iter().flat_map(|it| (0..it.shape.len()).map(move |axis| (it, axis)));
        let tied = all.filter(|&(it, at)| {
            let is_as_long =
                it.shape[at] == largest.shape[axis] && moved_by(it.home, at) == moved_by(largest.home, axis);
            // With no grid axis to go by, only buffers of one shape are taken to belong together.
            let is_alike =
                moved_by(it.home, at).is_some_and(|axes| axes != 0) || (it.shape == largest.shape && at == axis);
            let is_squeezed =
                matches!(it.home, Home::Operand(n) if matches!(spec.operands[n].dims[at].block, Block::Squeezed));
            is_as_long && is_alike && !is_squeezed
        });
        tied.map(|(it, at)| (it.home, at)).collect()
    }

    fn with_size(&self, axes: &[(Home, usize)], size: i128) -> Spec {
        let mut spec = self.spec.clone();
        let size = spec.graph.number(size, Arithmetic::Exact);
        for &(home, axis) in axes {
            match home {
                Home::Buffer(n) => spec.fit.iter_mut().for_each(|fit| fit.buffers[n].shape[axis] = size),
                Home::Operand(n) => spec.operands[n].dims[axis].block = Block::Blocked(size),
            }
        }
        // A smaller block has to move, and so gets a second buffer, whatever the grid is now.
        for n in axes.iter().filter_map(|it| if let Home::Operand(n) = it.0 { Some(n) } else { None }).unique() {
            if spec.operands[n].buffers != Some(1) {
                spec.operands[n].buffers = Some(1);
                spec.operands.push(spec.operands[n].clone());
            }
        }
        spec
    }

    fn smaller(&self, largest: &Tenant) -> Option<String> {
        let (rank, packing) = (largest.shape.len(), (32 / largest.dtype.bits_on_a_tpu()).max(1));
        let longest_first = (0..rank).sorted_by_key(|&axis| std::cmp::Reverse(largest.shape[axis]));
        longest_first.into_iter().find_map(|axis| {
            let tile = match rank - axis {
                1 if rank == 1 => 1024,
                1 => 128,
                2 => 8 * packing,
                _ => 1,
            };
            let axes = self.tied(largest, axis);
            let most = (largest.shape[axis] - 1) / tile;
            let size = tile * greatest(most, |tiles| self.fits(&self.with_size(&axes, tiles * tile)));
            let name = |home| self.found.fault.tenants.iter().find(|it| it.home == home).map_or("", |it| &it.name);
            let places =
                axes.iter().map(|&(home, axis)| format!("axis {axis} of `{}`", name(home))).unique().join(" and ");
            (size > 0).then(|| format!("make {places} at most {size}, in place of {}", largest.shape[axis]))
        })
    }

    fn higher_limit(&self) -> Option<String> {
        const MIB: i128 = 1 << 20;
        let capacity = self.spec.fit.as_ref()?.tpu().filter(|_| self.rule == RuleId::Vmem)?.vmem;
        let mut spec = self.spec.clone();
        let too_little = greatest(capacity / MIB, |limit| {
            spec.fit.iter_mut().for_each(|fit| fit.vmem_limit = Some(limit * MIB));
            !self.fits(&spec)
        });
        let limit = too_little + 1;
        (limit * MIB < capacity)
            .then(|| format!("set `vmem_limit_bytes` to at least {limit} * 2**20; the chip has {}", amount(capacity)))
    }
}
