use super::Reader;
use super::fields::{Fields, axes, choice};
use super::fit::PLACE_KEYS;
use crate::spec::document::{Kind, Value};
use crate::spec::graph::{Arithmetic, Expr, TableId, Var};
use crate::spec::lower::{Meaning, Scope, arguments, pallas_name};
use crate::spec::syntax::{self, Ast, Name};
use crate::spec::{Block, Dim, Error, IndexKind, MemorySpace, Operand, Result, Span, Target, TpuMemory};

pub const INPUT_KEYS: &[&str] = &[
    "name",
    "shape",
    "dtype",
    "block_shape",
    "index_map",
    "let",
    "memory_space",
    "buffers",
    "lookahead",
    "tiling",
    "resident",
    "allow",
    "source",
];
pub const OUTPUT_KEYS: &[&str] = &["aliased", "revisit", "injective", "stores_checked"];
const SPACES: &[(&str, MemorySpace)] = &[
    ("vmem", MemorySpace::Default),
    ("smem", MemorySpace::Smem),
    ("any", MemorySpace::Any),
    ("hbm", MemorySpace::Any),
    ("gmem", MemorySpace::Gmem),
    ("semaphore", MemorySpace::Semaphore),
];

impl Reader<'_> {
    pub(super) fn operand(
        &mut self,
        value: &Value,
        default_name: String,
        output: bool,
        scope: &Scope,
    ) -> Result<Operand> {
        let own = [if output { OUTPUT_KEYS } else { &[] }, if self.pipeline { PLACE_KEYS } else { &[] }];
        let fields = Fields::new(value, &[INPUT_KEYS, own[0], own[1]].concat())?;
        let shape = self.shape(fields.require("shape")?, scope)?;
        let axes: Vec<Meaning> = (0..self.grid.len()).map(|axis| Meaning::Var(Var::Axis(axis))).collect();
        let mut operand = self.blocks_of(&fields, default_name, output, shape, &axes, [scope, scope])?;
        if self.pipeline {
            self.as_a_pipeline_copies(&mut operand, &fields, scope)?;
            operand.placed = self.placed(&fields, operand.dims.len(), TpuMemory::Hbm, scope)?;
        } else if let Some(tiling) = fields.get("tiling") {
            return Err(Error::at(tiling.span, "an operand has `tiling` only with `pipeline = true`"));
        }
        Ok(operand)
    }

    /// The index map's arguments are `grid_axes`. Sizes are read in the first scope, and the map in the second.
    pub(super) fn blocks_of(
        &mut self,
        fields: &Fields,
        default_name: String,
        output: bool,
        extents: Vec<Expr>,
        grid_axes: &[Meaning],
        [scope, map_scope]: [&Scope; 2],
    ) -> Result<Operand> {
        let shape_span = fields.get("shape").map_or(fields.span, |shape| shape.span);
        let zero = self.builder.constant(0, Arithmetic::Int32, shape_span)?;
        let whole = |extent| Dim { extent, block: Block::Whole, index: zero, block_span: shape_span };
        let mut dims: Vec<Dim> = extents.into_iter().map(whole).collect();
        let block_shape = fields.get("block_shape");
        if let Some(block_shape) = block_shape {
            let blocks = axes(block_shape)?;
            if blocks.len() != dims.len() {
                let message = format!("`block_shape` has rank {}, but the array has rank {}", blocks.len(), dims.len());
                return Err(Error::at(block_shape.span, message));
            }
            for (dim, value) in dims.iter_mut().zip(blocks) {
                (dim.block, dim.block_span) = (self.block(value, scope)?, value.span);
            }
        }
        let block_span = block_shape.map_or(shape_span, |value| value.span);

        let mut inner = map_scope.inner();
        let lambda = fields.get("index_map").map(|map| self.parse(map, |parser| parser.expression())).transpose()?;
        let body = lambda.as_ref().map(|lambda| self.bind_arguments(lambda, grid_axes, &mut inner)).transpose()?;
        let lets = self.lets(fields, &mut inner)?;
        match body {
            Some(body) => self.results(body, &mut dims, &inner)?,
            None if dims.iter().any(|dim| matches!(dim.block, Block::Bounded { .. })) => {
                return Err(Error::at(
                    block_span,
                    "a `BoundedSlice` needs an `index_map` that returns `ds(start, size)`",
                ));
            }
            None => {}
        }

        let modes = [("any", true), ("immediate", false)];
        let mut operand = Operand {
            label: self.label(fields, default_name)?,
            output,
            dtype: fields.dtype()?,
            dims,
            memory_space: fields
                .get("memory_space")
                .map_or(Ok(MemorySpace::Default), |space| choice(space, "memory space", SPACES))?,
            aliased: fields.flag("aliased")?,
            revisit_any: fields.get("revisit").map_or(Ok(false), |mode| choice(mode, "revisit mode", &modes))?,
            injective: fields.flag("injective")?,
            stores_checked: fields.flag("stores_checked")?,
            buffers: fields.get("buffers").map(|count| self.constant(count, scope)).transpose()?,
            lookahead: fields.flag("lookahead")?,
            resident: fields.flag("resident")?,
            placed: None,
            tiling: vec![],
            unused: vec![],
            block_span,
            map_span: body.map_or(block_span, |body| body.span),
        };
        // Triton has one memory, and applies a block shape whatever the space is called.
        if self.target == Target::Triton && block_shape.is_some() {
            operand.memory_space = MemorySpace::Default;
        }
        operand.unused = self.unused(lets, operand.map());
        Ok(operand)
    }

    /// Binds the `let` names in order, and returns their values.
    pub(super) fn lets(&mut self, fields: &Fields, scope: &mut Scope) -> Result<Vec<Expr>> {
        let values = fields.one_or_more("let").iter().map(|value| {
            let binding = self.parse(value, |parser| parser.assignment())?;
            let expr = self.lowering(scope, Arithmetic::Int32).integer(&binding.value)?;
            scope.bind(&binding.name.text, Meaning::Value(expr));
            Ok(expr)
        });
        values.collect()
    }

    /// The `lets` that neither `roots` nor another `let` uses.
    pub(super) fn unused(&self, mut lets: Vec<Expr>, roots: Vec<Expr>) -> Vec<Expr> {
        if !lets.is_empty() {
            let graph = &self.builder.graph;
            let inside = lets.iter().flat_map(|&value| graph[value].op.operands());
            let used = graph.cone(roots.into_iter().chain(inside));
            lets.retain(|value| used.binary_search(value).is_err());
        }
        lets
    }

    fn block(&mut self, value: &Value, scope: &Scope) -> Result<Block> {
        let ast = match value.kind {
            Kind::Null => return Ok(Block::Squeezed),
            Kind::Text(_) => self.parse(value, |parser| parser.expression())?,
            _ => return self.size(value, scope, 1, "a block size").map(Block::Blocked),
        };
        let mut size = |ast: Option<&Ast>, at_least, what| {
            let size = match ast {
                Some(ast) => self.lowering(scope, Arithmetic::Exact).integer(ast)?,
                None => self.builder.constant(0, Arithmetic::Exact, value.span)?,
            };
            self.builder.require(size, at_least, what)
        };
        let kind = match &ast.kind {
            syntax::Kind::Name(name) if matches!(pallas_name(name), "None" | "squeezed") => return Ok(Block::Squeezed),
            syntax::Kind::Call { function, .. } => pallas_name(&function.text),
            _ => "",
        };
        match kind {
            "Squeezed" => arguments(&ast, [], 0).map(|_| Block::Squeezed),
            "Blocked" => size(arguments(&ast, ["block_size"], 1)?[0], 1, "a block size").map(Block::Blocked),
            "BoundedSlice" => {
                let bound = size(arguments(&ast, ["block_size"], 1)?[0], 1, "a block size")?;
                Ok(Block::Bounded { bound, length: bound })
            }
            "Element" => {
                let [block_size, padding] = arguments(&ast, ["block_size", "padding"], 1)?;
                let (low, high) = match padding.map(|ast| (&ast.kind, ast.span)) {
                    None => (None, None),
                    Some((syntax::Kind::Tuple(pair), _)) if pair.len() == 2 => (pair.first(), pair.last()),
                    Some((_, span)) => return Err(Error::at(span, "padding is a pair: `(low, high)`")),
                };
                Ok(Block::Element {
                    size: size(block_size, 1, "a block size")?,
                    low: size(low, 0, "padding")?,
                    high: size(high, 0, "padding")?,
                })
            }
            _ => size(Some(&ast), 1, "a block size").map(Block::Blocked),
        }
    }

    /// Binds a lambda's arguments to the grid axes and then the tables, and returns its body.
    fn bind_arguments<'t>(&self, lambda: &'t Ast, grid_axes: &[Meaning], scope: &mut Scope) -> Result<&'t Ast> {
        let syntax::Kind::Lambda { params, rest, body } = &lambda.kind else {
            return Err(Error::at(lambda.span, "`index_map` must be a lambda")
                .help("write it as in Pallas: `lambda i, j: (i, j)`"));
        };
        let given: Vec<usize> = (0..self.tables.len()).filter(|&n| self.tables[n].computed.is_none()).collect();
        let (rank, tables) = (grid_axes.len(), given.len());
        let fits =
            params.len() == rank || params.len() == rank + tables || (rest.is_some() && params.len() < rank + tables);
        if !fits {
            let span = params.iter().map(|name| name.span).reduce(Span::to).unwrap_or(lambda.span);
            let error = Error::at(
                span,
                format!("this `index_map` takes {} arguments, but the grid has rank {rank}", params.len()),
            );
            return Err(match tables {
                0 => error.help("give it one argument for each grid axis"),
                _ => error.help(format!(
                    "give it one argument for each grid axis, then none or all of the {tables} tables, or `*_`"
                )),
            });
        }
        for (at, Name { text, span }) in params.iter().enumerate() {
            let meaning = match at.checked_sub(rank) {
                None => grid_axes[at],
                Some(n) => Meaning::Table { id: TableId(given[n]), rank: self.tables[given[n]].shape.len() },
            };
            scope.declare(text, *span, meaning)?;
        }
        Ok(body)
    }

    fn results(&mut self, body: &Ast, dims: &mut [Dim], scope: &Scope) -> Result<()> {
        let results = match &body.kind {
            syntax::Kind::Tuple(items) | syntax::Kind::List(items) => items,
            _ => std::slice::from_ref(body),
        };
        if results.len() != dims.len() {
            let message =
                format!("this `index_map` returns {} values, but the array has rank {}", results.len(), dims.len());
            return Err(Error::at(body.span, message));
        }
        let mut lowering = self.lowering(scope, Arithmetic::Int32);
        for (dim, result) in dims.iter_mut().zip(results) {
            let Block::Bounded { length, .. } = &mut dim.block else {
                dim.index = lowering.integer(result)?;
                continue;
            };
            match lowering.ds(result)? {
                Some(IndexKind::Ds { start, size, step }) if lowering.builder.graph.constant(step) == Some(1) => {
                    (dim.index, *length) = (start, size)
                }
                _ => return Err(Error::at(result.span, "for a `BoundedSlice`, the map must return `ds(start, size)`")),
            }
        }
        Ok(())
    }
}
