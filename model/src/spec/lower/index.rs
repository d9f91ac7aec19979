//! Subscripts of refs: integers, slices, `ds` and `...`.

use super::expression::literal;
use super::{Lowering, arguments, pallas_name};
use crate::spec::graph::{Binary, Expr};
use crate::spec::syntax::{Ast, Kind};
use crate::spec::{Error, Index, IndexKind, Result, Span};

impl Lowering<'_> {
    /// Lowers a chain of indexers on an array of `rank` axes, filling in the axes that each omits.
    pub fn indexers(&mut self, chain: &[Ast], mut rank: usize, barrier: bool) -> Result<Vec<Vec<Index>>> {
        let mut indexers: Vec<Vec<Index>> = Vec::new();
        for indexer in chain {
            let Kind::List(items) = &indexer.kind else { unreachable!("the parser gives lists") };
            if indexers.last().is_some_and(|last| last.iter().any(|index| matches!(index.kind, IndexKind::Gather(_)))) {
                return Err(Error::at(indexer.span, "an indexer cannot follow one that holds an array"));
            }
            let lowered = self.indexer(items, rank, barrier, indexer.span)?;
            rank = lowered.iter().filter(|index| index.keeps_axis()).count();
            indexers.push(lowered);
        }
        Ok(indexers)
    }

    fn indexer(&mut self, items: &[Ast], rank: usize, barrier: bool, span: Span) -> Result<Vec<Index>> {
        let is_ellipsis = |item: &Ast| matches!(item.kind, Kind::Ellipsis);
        let given = items.iter().filter(|item| !is_ellipsis(item)).count();
        if items.len() - given > 1 {
            return Err(Error::at(span, "an index can hold only one `...`"));
        }
        if given > rank {
            return Err(Error::at(span, format!("too many indices: {given} for a view of rank {rank}")));
        }
        let explicit = items.iter().filter(|item| !is_ellipsis(item));
        let mut indices: Vec<Index> = explicit
            .map(|item| Ok(Index { kind: self.index(item, barrier)?, span: item.span }))
            .collect::<Result<_>>()?;
        let whole = Index { kind: IndexKind::Clipped { start: None, stop: None, step: self.constant(1, span)? }, span };
        let gap = items.iter().position(is_ellipsis).unwrap_or(given);
        indices.splice(gap..gap, std::iter::repeat_n(whole, rank - given));
        Ok(indices)
    }

    fn index(&mut self, item: &Ast, barrier: bool) -> Result<IndexKind> {
        match &item.kind {
            Kind::Slice(parts) => self.python_slice(parts.each_ref().map(|part| part.as_deref()), item.span),
            Kind::List(items) if !items.is_empty() => {
                Ok(IndexKind::Gather(items.iter().map(|i| self.integer(i)).collect::<Result<_>>()?))
            }
            Kind::Float(text) if barrier => {
                let value = text.parse::<f64>().unwrap_or_default() as i128;
                Ok(IndexKind::Float(self.constant(value, item.span)?))
            }
            Kind::Call { function, args, .. }
                if matches!(function.text.as_str(), "jnp.array" | "np.array") && args.len() == 1 =>
            {
                self.index(&args[0], barrier)
            }
            Kind::Call { function, args, .. } if function.text == "slice" => {
                let [first, stop, step] = arguments(item, ["start", "stop", "step"], 0)?;
                self.python_slice(if args.len() == 1 { [None, first, None] } else { [first, stop, step] }, item.span)
            }
            _ => self.ds(item)?.map_or_else(|| self.integer(item).map(IndexKind::At), Ok),
        }
    }

    /// `ds(size)` or `ds(start, size[, stride])`, if that is what `item` is.
    pub fn ds(&mut self, item: &Ast) -> Result<Option<IndexKind>> {
        if !matches!(&item.kind, Kind::Call { function, .. } if matches!(pallas_name(&function.text), "ds" | "dslice" | "Slice"))
        {
            return Ok(None);
        }
        let [first, second, stride] = arguments(item, ["start", "size", "stride"], 0)?;
        let step = self.step(stride, 0, item.span)?;
        let (start, size) = match (first, second) {
            (None, None) => return Ok(Some(IndexKind::Clipped { start: None, stop: None, step })),
            (Some(start), Some(size)) => (self.integer(start)?, self.integer(size)?),
            (Some(size), None) | (None, Some(size)) => (self.constant(0, item.span)?, self.integer(size)?),
        };
        if self.builder.graph[size].uses.is_static() {
            self.builder.require(size, 0, "the size of a slice")?;
        }
        Ok(Some(IndexKind::Ds { start, size, step }))
    }

    fn python_slice(&mut self, parts: [Option<&Ast>; 3], span: Span) -> Result<IndexKind> {
        let [start, stop, step] =
            parts.map(|part| part.filter(|ast| !matches!(&ast.kind, Kind::Name(name) if name == "None")));
        let [start, stop] = [start, stop].map(|bound| bound.map(|ast| self.integer(ast)).transpose());
        let (start, stop, step) = (start?, stop?, self.step(step, 1, span)?);
        if self.builder.graph.uses(start.into_iter().chain(stop)).is_static() {
            return Ok(IndexKind::Clipped { start, stop, step });
        }
        // Nothing clips a bound that is only known at run time, so this is a `ds`.
        let Some(stop) = stop else {
            return Err(Error::at(span, "a slice with a dynamic start needs an end").help("write `ds(start, size)`"));
        };
        let start = start.map_or_else(|| self.constant(0, span), Ok)?;
        let mut size = self.binary(Binary::Sub, stop, start, span)?;
        if self.builder.graph.constant(step) != Some(1) {
            let (one, padded) = (self.constant(1, span)?, self.binary(Binary::Add, size, step, span)?);
            let padded = self.binary(Binary::Sub, padded, one, span)?;
            size = self.binary(Binary::FloorDiv, padded, step, span)?;
        }
        Ok(IndexKind::Ds { start, size, step })
    }

    fn step(&mut self, written: Option<&Ast>, at_least: i128, span: Span) -> Result<Expr> {
        let Some(ast) = written else { return self.constant(1, span) };
        if literal(ast).is_some_and(|step| step < 0) {
            return Err(Error::at(ast.span, "a slice's step cannot be negative: JAX refuses it while tracing"));
        }
        let step = self.integer(ast)?;
        self.builder.require(step, at_least, "a slice's step")
    }
}
