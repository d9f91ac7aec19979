//! Adds up what a TPU kernel keeps in VMEM and SMEM.
//!
//! The compiler's choices are not all known, so there are two counts. The *least* is what it surely allocates, and only
//! that makes a finding. The *most* is what it may allocate for the same buffers, and a proof needs that to fit.

use std::cmp::Reverse;

use crate::blocks::Layout;
use crate::eval::product;
use crate::{Eval, Fault};
use gridproof_model::spec::devices::Tpu;
use gridproof_model::spec::{Dtype, Fit, MemorySpace, Subject, TpuMemory};

/// Past this, a size is only known to be too much.
const HUGE: i128 = 1 << 62;

/// A buffer, with all its copies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tenant {
    pub name: String,
    pub home: Home,
    pub shape: Vec<i128>,
    pub dtype: Dtype,
    pub copies: i128,
    /// With the padding.
    pub bytes: i128,
    pub padding: i128,
    within: Vec<i128>,
    /// It takes room on the chip, but perhaps none of the kernel's limit.
    resident: bool,
}

/// Where the spec declares a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    Operand(usize),
    Buffer(usize),
}

#[derive(Clone, Copy, PartialEq)]
enum Count {
    Least,
    Most,
}

/// "16.1 MiB".
pub fn amount(bytes: i128) -> String {
    let (unit, size) = [("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)]
        .into_iter()
        .find(|unit| bytes >= unit.1)
        .unwrap_or(("bytes", 1));
    let digits = format!("{:.2}", bytes as f64 / size as f64);
    format!("{} {unit}", digits.trim_end_matches('0').trim_end_matches('.'))
}

struct Census<'a> {
    fit: &'a Fit,
    count: Count,
    chips: Vec<&'static Tpu>,
}

impl<'a> Census<'a> {
    fn new(eval: &Eval<'a>, count: Count) -> Option<Self> {
        let fit = eval.spec().fit.as_ref()?;
        Some(Census { fit, count, chips: if count == Count::Least { fit.possible_tpus() } else { fit.likely_tpus() } })
    }

    /// The chip that is kindest for a finding, and the one that is hardest for a proof.
    fn room(&self, of: impl Fn(&Tpu) -> i128) -> i128 {
        let each = self.chips.iter().map(|chip| of(chip));
        if self.count == Count::Least { each.max() } else { each.min() }.unwrap_or(0)
    }

    fn padded_bits(&self, shape: &[i128], dtype: Dtype) -> i128 {
        let (bits, mut shape) = (dtype.bits_on_a_tpu(), shape.to_vec());
        let packing = (32 / bits).max(1);
        let round = |size: &mut i128, tile: i128| *size = (*size + tile - 1) / tile * tile;
        match (self.count, &mut shape[..]) {
            (Count::Least, _) if self.fit.sparse_core => {}
            (_, []) => {}
            (Count::Least, [length]) => round(length, 128 * packing),
            (Count::Most, [length]) => round(length, if self.fit.sparse_core { 128 } else { 1024 } * packing),
            (count, [.., rows, lanes]) => {
                let is_old = count == Count::Most && self.chips.iter().any(|chip| chip.generation < 4);
                let tallest = match count {
                    Count::Least if *lanes <= 128 => 1,
                    Count::Least => 8,
                    Count::Most => self.chips.iter().map(|chip| chip.sublanes).max().unwrap_or(8),
                };
                let mut tile = if is_old { 2 * packing } else { packing };
                while tile < tallest.min(*rows) {
                    tile *= 2;
                }
                round(rows, tile);
                round(lanes, 128);
            }
        }
        product(&shape).min(HUGE).saturating_mul(bits).min(HUGE)
    }

    fn tenant(&self, name: &str, home: Home, shape: Vec<i128>, dtype: Dtype, copies: i128) -> Tenant {
        let bytes = (self.padded_bits(&shape, dtype) + 7) / 8 * copies;
        let data = (product(&shape).min(HUGE) * dtype.bits + 7) / 8 * copies;
        let (name, padding) = (name.to_owned(), (bytes - data).max(0));
        Tenant { name, home, shape, dtype, copies, bytes, padding, within: vec![], resident: false }
    }

    fn window(&self, eval: &mut Eval, n: usize) -> Tenant {
        let (spec, layout) = (eval.spec(), Layout::new(eval.world, Subject::Operand(n)));
        let (operand, graph, cores) = (layout.operand, &spec.graph, self.chips.iter().map(|it| it.cores).max());
        // Two cores that share out an axis of two steps have one each.
        let moves_along = |axis: usize| match spec.grid[axis].parallel && self.count == Count::Least {
            _ if !graph[spec.grid[axis].size].uses.is_static() => true,
            _ if self.count == Count::Most && graph.constant(spec.grid[axis].size).is_none() => true,
            true => eval.world.grid[axis] > cores.unwrap_or(1),
            false => eval.world.grid[axis] > 1,
        };
        let moves = operand.dims.iter().zip(&layout.dims).any(|(written, dim)| {
            let uses = graph[written.index].uses;
            let mut axes = (0..spec.grid.len()).filter(|&axis| moves_along(axis));
            match self.count {
                Count::Least => dim.size < dim.extent && axes.any(|axis| graph.follows(written.index, axis)),
                Count::Most => uses.tables || axes.any(|axis| uses.axes >> axis & 1 == 1),
            }
        });
        let is_in_doubt =
            operand.memory_space == MemorySpace::Smem && self.count == Count::Most && !spec.grid.is_empty();
        let is_single = operand.buffers == Some(1) || (operand.resident && self.count == Count::Least);
        let copies = if (moves || is_in_doubt) && !is_single { 2 } else { 1 };
        let sizes =
            layout.dims.iter().map(|dim| if self.count == Count::Least { dim.size.min(dim.extent) } else { dim.size });
        let tenant = self.tenant(&operand.label.name, Home::Operand(n), sizes.collect(), operand.dtype, copies);
        Tenant { resident: operand.resident && self.count == Count::Least, ..tenant }
    }

    fn tenants(&self, eval: &mut Eval, memory: TpuMemory) -> Vec<Tenant> {
        let mut found = Vec::new();
        for (n, operand) in eval.spec().operands.iter().enumerate() {
            if let (MemorySpace::Default, TpuMemory::Vmem) | (MemorySpace::Smem, TpuMemory::Smem) =
                (operand.memory_space, memory)
            {
                found.push(self.window(eval, n));
            }
        }
        for (n, buffer) in self.fit.buffers.iter().enumerate() {
            if buffer.memory == memory && !(buffer.optional && self.count == Count::Least) {
                let own =
                    self.tenant(&buffer.name, Home::Buffer(n), eval.values(&buffer.shape), buffer.dtype, buffer.copies);
                found.push(Tenant { within: buffer.within.clone(), ..own });
            }
        }
        found
    }

    /// Those that are in memory at once. Scopes that follow each other may or may not share theirs.
    fn together(&self, mut tenants: Vec<Tenant>) -> Vec<Tenant> {
        if self.count == Count::Least {
            let alive = |path: &[i128]| total(tenants.iter().filter(|it| path.starts_with(&it.within)));
            let fullest =
                tenants.iter().map(|it| &it.within).max_by_key(|path| alive(path)).cloned().unwrap_or_default();
            tenants.retain(|it| fullest.starts_with(&it.within));
        }
        tenants.sort_by_key(|it| Reverse(it.bytes));
        tenants
    }

    /// `whose` says what has `room` bytes, and ends where that figure goes.
    fn judge(&self, eval: &Eval, tenants: Vec<Tenant>, memory: &str, room: i128, whose: String) -> Option<Fault> {
        let tenants = self.together(tenants);
        let used = total(&tenants);
        let need = if self.count == Count::Least { "need" } else { "may need" };
        let message =
            || format!("the kernel's buffers {need} {} of {memory}, and {whose} {}", amount(used), amount(room));
        (used > room).then(|| Fault {
            tenants,
            ..Fault::new(eval.spec().label.span, message(), format!("that is {} too much", amount(used - room)))
        })
    }

    /// "TPU v5e has", or what stands for it with no device.
    fn chip(&self, verb: &str) -> String {
        match (&self.chips[..], self.count) {
            ([chip], _) => format!("{} {verb}", chip.name),
            (_, Count::Least) => format!("no TPU {verb} more than"),
            (_, Count::Most) => format!("with no `device` named, some TPU {verb} only"),
        }
    }

    fn tensor_core(&self, eval: &mut Eval) -> Option<Fault> {
        let (all, fit) = (self.tenants(eval, TpuMemory::Vmem), self.fit);
        let unknown_default = |chip: &Tpu| if self.count == Count::Least { chip.vmem } else { 16 << 20 };
        let asked = fit.vmem_limit.or(fit.default_vmem_limit);
        let limit = self.room(|chip| asked.or(chip.default_vmem_limit).unwrap_or(unknown_default(chip)).min(chip.vmem));
        let whose = match asked {
            Some(asked) if asked > limit => self.chip("has"),
            _ if fit.vmem_limit.is_some() => "its `vmem_limit_bytes` is".into(),
            Some(_) => "the default limit is set to".into(),
            None if self.count == Count::Most && self.chips.iter().any(|chip| chip.default_vmem_limit.is_none()) => {
                "this chip's default limit is not known, so it may be".into()
            }
            None => format!("by default {}", self.chip("gives a kernel")),
        };
        let scoped = all.iter().filter(|it| !it.resident).cloned().collect();
        let over_the_limit = self.judge(eval, scoped, "VMEM", limit, whose);
        over_the_limit.or_else(|| self.judge(eval, all, "VMEM", self.room(|chip| chip.vmem), self.chip("has")))
    }

    /// What the subcores share is cut from the same memory as their own.
    fn sparse_core(&self, eval: &mut Eval) -> Option<Fault> {
        let (own, shared) = (self.tenants(eval, TpuMemory::Vmem), self.tenants(eval, TpuMemory::Shared));
        let each = self.room(|chip| chip.sparse_core.map_or(0, |it| it.vmem));
        let whole = self.room(|chip| chip.sparse_core.map_or(0, |it| it.vmem * it.subcores));
        let subcores = self.chips.iter().filter_map(|chip| Some(chip.sparse_core?.subcores)).max().unwrap_or(1);
        let left = if self.count == Count::Least { whole } else { (whole - subcores * total(&own)).max(0) };
        let private = self.judge(eval, own, "a subcore's VMEM", each, self.chip("has"));
        private.or_else(|| self.judge(eval, shared, "a SparseCore's shared VMEM", left, self.chip("leaves")))
    }

    fn vmem(&self, eval: &mut Eval) -> Option<Fault> {
        if self.fit.sparse_core { self.sparse_core(eval) } else { self.tensor_core(eval) }
    }

    /// The compiler always keeps a little for itself: 136 bytes in a kernel that does nothing, and some KiB in others.
    fn smem(&self, eval: &mut Eval) -> Option<Fault> {
        let tenants = self.tenants(eval, TpuMemory::Smem);
        match self.count {
            Count::Least => self.judge(eval, tenants, "SMEM", self.room(|chip| chip.smem - 128), self.chip("leaves")),
            Count::Most if self.fit.sparse_core => {
                Some(Fault::new(eval.spec().label.span, "the size of a SparseCore's SMEM is not known".into(), ""))
            }
            Count::Most => {
                self.judge(eval, tenants, "SMEM", self.room(|chip| chip.smem / 128 * 127), self.chip("surely leaves"))
            }
        }
    }
}

fn total<'t>(tenants: impl IntoIterator<Item = &'t Tenant>) -> i128 {
    tenants.into_iter().map(|it| it.bytes).sum()
}

pub fn vmem(eval: &mut Eval, _: Subject) -> Option<Fault> {
    Census::new(eval, Count::Least)?.vmem(eval)
}

pub fn vmem_margin(eval: &mut Eval, _: Subject) -> Option<Fault> {
    Census::new(eval, Count::Most)?.vmem(eval)
}

pub fn smem(eval: &mut Eval, _: Subject) -> Option<Fault> {
    Census::new(eval, Count::Least)?.smem(eval)
}

pub fn smem_margin(eval: &mut Eval, _: Subject) -> Option<Fault> {
    Census::new(eval, Count::Most)?.smem(eval)
}
