//! The bytes that a TPU kernel's buffers take, as terms.

use itertools::Itertools;

use super::Symbolic;
use crate::logic::{FALSE, TRUE, Term};
use crate::spec::devices::Tpu;
use crate::spec::{Dtype, Fit, MemorySpace, Operand, TpuMemory};

/// Which of the compiler's possible choices to count with.
#[derive(Clone, Copy, PartialEq)]
pub enum Estimate {
    /// It allocates at least this much, on any chip that the spec may be for.
    Low,
    /// It allocates at most this much, its own temporaries aside.
    High,
}

impl Estimate {
    pub fn chips(self, fit: &Fit) -> Vec<&'static Tpu> {
        if self == Estimate::Low { fit.possible_tpus() } else { fit.likely_tpus() }
    }

    /// The heights that a tile can have, from that of the shortest arrays up.
    pub fn tile_heights(self, fit: &Fit, dtype: Dtype) -> Vec<i128> {
        let (chips, packing) = (fit.likely_tpus(), packing(dtype));
        let (first, sublanes) = match self {
            Estimate::Low => (packing, 8),
            Estimate::High => (
                packing << usize::from(chips.iter().any(|chip| chip.generation < 4)),
                chips.iter().map(|chip| chip.sublanes).max().unwrap_or(8),
            ),
        };
        std::iter::successors(Some(first), |&tile| (tile < sublanes).then_some(2 * tile)).collect()
    }
}

/// How many elements share a 32-bit word.
pub fn packing(dtype: Dtype) -> i128 {
    (32 / dtype.bits_on_a_tpu()).max(1)
}

impl<'a> Symbolic<'a> {
    pub fn fit(&self) -> &'a Fit {
        self.spec.fit.as_ref().expect("the rule applies only to a spec with a device")
    }

    /// `value` at the first of `heights` that holds all the rows, or else at the last.
    pub fn by_tile(&mut self, rows: Term, heights: &[i128], mut value: impl FnMut(&mut Self, i128) -> Term) -> Term {
        let (&tallest, others) = heights.split_last().expect("there is some height");
        others.iter().rev().fold(value(self, tallest), |taller, &tile| {
            let (own, height) = (value(self, tile), self.terms.int(tile));
            let is_enough = self.terms.le(rows, height);
            self.terms.ite(is_enough, own, taller)
        })
    }

    fn rounded(&mut self, size: Term, tile: i128) -> Term {
        let divisor = self.terms.int(tile);
        let tiles = self.terms.ceil_div(size, divisor);
        self.terms.scale(tiles, tile)
    }

    fn padded_bytes(&mut self, mut shape: Vec<Term>, dtype: Dtype, estimate: Estimate) -> Term {
        let (fit, is_low) = (self.fit(), estimate == Estimate::Low);
        match &mut shape[..] {
            [] => {}
            _ if is_low && fit.sparse_core => {}
            [length] => {
                *length = self.rounded(*length, packing(dtype) * if is_low || fit.sparse_core { 128 } else { 1024 });
            }
            [.., rows, lanes] => {
                let (own, most) = (*rows, self.terms.int(128));
                let tiled = self.by_tile(own, &estimate.tile_heights(fit, dtype), |s, tile| s.rounded(own, tile));
                let is_narrow = if is_low { self.terms.le(*lanes, most) } else { FALSE };
                let packed = self.rounded(own, packing(dtype));
                (*rows, *lanes) = (self.terms.ite(is_narrow, packed, tiled), self.rounded(*lanes, 128));
            }
        }
        let (width, byte) = (self.terms.int(dtype.bits_on_a_tpu()), self.terms.int(8));
        let bits = shape.into_iter().fold(width, |bits, size| self.terms.capped_mul(bits, size));
        self.terms.ceil_div(bits, byte)
    }

    /// Whether the compiler gives the operand a second buffer, to fetch one block while the kernel uses another.
    fn is_double_buffered(&mut self, operand: &Operand, estimate: Estimate) -> Term {
        let (spec, is_low) = (self.spec, estimate == Estimate::Low);
        if operand.buffers == Some(1) || (is_low && operand.resident) {
            return FALSE;
        } else if !is_low && !spec.grid.is_empty() && operand.memory_space == MemorySpace::Smem {
            return TRUE;
        }
        let cores = estimate.chips(self.fit()).iter().map(|chip| chip.cores).max().unwrap_or(1);
        let long = spec.grid.iter().map(|axis| {
            let (size, each) = (self.term(axis.size), self.terms.int(if is_low && axis.parallel { cores } else { 1 }));
            // A size that is not a number may be one that the compiler is only given at run time.
            let is_known =
                if is_low { spec.graph[axis.size].uses.is_static() } else { spec.graph.constant(axis.size).is_some() };
            if is_known { self.terms.lt(each, size) } else { TRUE }
        });
        let long = long.collect_vec();
        let moving = operand.dims.iter().map(|dim| {
            let (uses, size, extent) = (spec.graph[dim.index].uses, self.block_size(dim), self.term(dim.extent));
            let counts =
                |&axis: &usize| if is_low { spec.graph.follows(dim.index, axis) } else { uses.axes >> axis & 1 == 1 };
            let moves = self.terms.any((0..long.len()).filter(counts).map(|axis| long[axis]));
            let both = [moves, self.terms.lt(size, extent)];
            if is_low {
                self.terms.all(both)
            } else if uses.tables {
                TRUE
            } else {
                moves
            }
        });
        let moving = moving.collect_vec();
        self.terms.any(moving)
    }

    fn window_bytes(&mut self, operand: &Operand, estimate: Estimate) -> Term {
        let shape = operand.dims.iter().map(|dim| {
            let (size, extent) = (self.block_size(dim), self.term(dim.extent));
            if estimate == Estimate::Low { self.terms.min(size, extent) } else { size }
        });
        let shape = shape.collect();
        let (one, is_double) =
            (self.padded_bytes(shape, operand.dtype, estimate), self.is_double_buffered(operand, estimate));
        let two = self.terms.scale(one, 2);
        self.terms.ite(is_double, two, one)
    }

    /// What is in `memory` at each moment that may be the fullest. Only the operands that `counts` are included.
    pub fn bytes_in(&mut self, memory: TpuMemory, estimate: Estimate, counts: impl Fn(&Operand) -> bool) -> Vec<Term> {
        let space = [(TpuMemory::Vmem, MemorySpace::Default), (TpuMemory::Smem, MemorySpace::Smem)];
        let operands = self.spec.operands.iter().filter(|it| space.contains(&(memory, it.memory_space)) && counts(it));
        let windows = operands.map(|operand| (self.window_bytes(operand, estimate), 1)).collect_vec();
        let is_low = estimate == Estimate::Low;
        let buffers = self.fit().buffers.iter().filter(|it| it.memory == memory && !(is_low && it.optional));
        let buffers = buffers.map(|buffer| {
            let shape = self.each(&buffer.shape);
            (
                if is_low { &buffer.within[..] } else { &[] },
                (self.padded_bytes(shape, buffer.dtype, estimate), buffer.copies),
            )
        });
        let buffers = buffers.collect_vec();
        let moments = buffers.iter().map(|it| it.0).chain([&[][..]]).unique().map(|path| {
            let alive = buffers.iter().filter(|it| path.starts_with(it.0)).map(|it| it.1);
            self.terms.combine(0, windows.iter().copied().chain(alive))
        });
        moments.collect()
    }

    /// That none of `amounts` is over what the kindest chip has or, for a high estimate, the hardest.
    pub fn fits(&mut self, amounts: Vec<Term>, estimate: Estimate, room: impl Fn(&Tpu) -> i128) -> Term {
        let rooms = estimate.chips(self.fit()).into_iter().map(room);
        let room = self.terms.int(if estimate == Estimate::Low { rooms.max() } else { rooms.min() }.unwrap_or(0));
        let each = amounts.into_iter().map(|amount| self.terms.le(amount, room)).collect_vec();
        self.terms.all(each)
    }
}
