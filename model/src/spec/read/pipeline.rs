//! How much of a `BoundedSlice` `pltpu.emit_pipeline` really copies.
//!
//! It is not the length that the index map returns. JAX cuts a slice at the end of the array, and rounds lengths up
//! to whole tiles: always in newer releases, and only after a cut in older ones. The rules are given that length.

use super::Reader;
use super::fields::{Fields, axes};
use crate::spec::graph::{Arithmetic, Binary, Expr, Op, Unary};
use crate::spec::lower::Scope;
use crate::spec::releases::Behaviour;
use crate::spec::{Block, Error, Operand, Result, Span};

const LANES: i128 = 128;
const SUBLANES: i128 = 8;

impl Reader<'_> {
    pub(super) fn as_a_pipeline_copies(&mut self, operand: &mut Operand, fields: &Fields, scope: &Scope) -> Result<()> {
        let mut tiling = self.default_tiling(operand);
        if let Some(given) = fields.get("tiling") {
            let sizes = axes(given)?.iter().map(|size| self.constant(size, scope)).collect::<Result<Vec<_>>>()?;
            if sizes.len() > tiling.len() || sizes.iter().any(|size| !(1..1 << 20).contains(size)) {
                return Err(Error::at(given.span, "expected a positive tile size for each of the last few axes"));
            }
            tiling = [vec![1; tiling.len() - sizes.len()], sizes].concat();
        }
        for (dim, tile) in operand.dims.iter_mut().zip(&tiling) {
            if let Block::Bounded { length, .. } = &mut dim.block {
                *length = self.copied_length(dim.index, *length, dim.extent, *tile)?;
            }
        }
        operand.tiling = tiling;
        Ok(())
    }

    /// What JAX's `infer_tiling` gives on a TensorCore from v4 on.
    fn default_tiling(&self, operand: &Operand) -> Vec<i128> {
        let packing = (32 / operand.dtype.bits).max(1);
        match &operand.dims[..] {
            [] => vec![],
            [_] => vec![packing * LANES],
            [leading @ .., rows, _] => {
                let rows = self.builder.graph.constant(rows.extent).map_or(SUBLANES, |rows| rows.clamp(1, SUBLANES));
                [vec![1; leading.len()], vec![packing.max((rows as u8).next_power_of_two().into()), LANES]].concat()
            }
        }
    }

    fn copied_length(&mut self, start: Expr, length: Expr, extent: Expr, tile: i128) -> Result<Expr> {
        let (span, always_rounds) = (self.builder.graph[length].span, self.jax.has(Behaviour::PipelinesRoundSlices));
        let mut node = Nodes { reader: self, span };
        let extent = node.int32(extent)?;
        let room = node.binary(Binary::Sub, extent, start)?;
        let (is_cut, cut) = (node.binary(Binary::Lt, room, length)?, node.binary(Binary::Min, length, room)?);
        let rounded = node.round_up(cut, tile)?;
        let copied = if always_rounds { rounded } else { node.select(is_cut, rounded, length)? };

        // The array's last tile has padding, which is no element of it and is harmless to copy.
        let (zero, padded) = (node.constant(0)?, node.round_up(extent, tile)?);
        let (padded_room, room) = (node.binary(Binary::Sub, padded, start)?, node.binary(Binary::Max, room, zero)?);
        let (stays_inside, elements) =
            (node.binary(Binary::Le, copied, padded_room)?, node.binary(Binary::Min, copied, room)?);
        let copied = node.select(stays_inside, elements, copied)?;
        // Rounding must not hide a negative length.
        let negative = node.binary(Binary::Lt, length, zero)?;
        node.select(negative, length, copied)
    }
}

struct Nodes<'a, 'b> {
    reader: &'a mut Reader<'b>,
    span: Span,
}

impl Nodes<'_, '_> {
    fn push(&mut self, op: Op) -> Result<Expr> {
        self.reader.builder.node(op, Arithmetic::Int32, self.span)
    }

    fn constant(&mut self, value: i128) -> Result<Expr> {
        self.reader.builder.constant(value, Arithmetic::Int32, self.span)
    }

    fn int32(&mut self, exact: Expr) -> Result<Expr> {
        self.push(Op::Unary(Unary::Cast { bits: 32, signed: true }, exact))
    }

    fn binary(&mut self, op: Binary, a: Expr, b: Expr) -> Result<Expr> {
        self.push(Op::Binary(op, a, b))
    }

    fn select(&mut self, test: Expr, then: Expr, otherwise: Expr) -> Result<Expr> {
        self.push(Op::Select { test, then, otherwise, lazy: false })
    }

    fn round_up(&mut self, value: Expr, tile: i128) -> Result<Expr> {
        if tile == 1 {
            return Ok(value);
        }
        let (slack, tile) = (self.constant(tile - 1)?, self.constant(tile)?);
        let padded = self.binary(Binary::Add, value, slack)?;
        let tiles = self.binary(Binary::TruncDiv, padded, tile)?;
        self.binary(Binary::Mul, tiles, tile)
    }
}
