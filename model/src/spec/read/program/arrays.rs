//! Values, shapes, and the statements that define arrays.

use std::ops::RangeInclusive;

use super::ProgramReader;
use super::operations::{flag, list, text};
use crate::spec::graph::{Arithmetic, Expr};
use crate::spec::lower::{Meaning, Scope, arguments};
use crate::spec::program::{Action, Function, Lineage, Making, Value};
use crate::spec::syntax::{Ast, Kind};
use crate::spec::{Error, Result, Span, document, limits};

pub const DEFINITIONS: [&str; 7] = ["integers", "mix", "select", "move", "reduce", "contract", "blend"];

impl ProgramReader<'_> {
    pub(super) fn value(&mut self, ast: &Ast, scope: &Scope) -> Result<Value> {
        if let Kind::Name(name) = &ast.kind
            && let Some(Meaning::Local { id, rank: 1.., .. }) = scope.get(name)
            && self.locals[id.0].of_ref.is_none()
        {
            return Ok(Value::Array(id));
        }
        self.integer(ast, scope).map(Value::Scalar)
    }

    pub(super) fn shape_of_value(&self, value: Value) -> Vec<Expr> {
        match value {
            Value::Scalar(_) => vec![],
            Value::Array(id) => self.shapes[id.0].clone(),
        }
    }

    /// A value that NumPy would broadcast to `shape`.
    pub(super) fn value_for(&mut self, ast: &Ast, shape: &[Expr], scope: &Scope) -> Result<Value> {
        let (value, graph) = (self.value(ast, scope)?, &self.reader.builder.graph);
        let own = self.shape_of_value(value);
        let differ = |(&own, &other)| matches!([own, other].map(|it| graph.constant(it)), [Some(a), Some(b)] if a != 1 && a != b);
        if own.len() > shape.len() || own.iter().rev().zip(shape.iter().rev()).any(differ) {
            return Err(Error::at(ast.span, "this array cannot be broadcast to the shape that it is used with"));
        }
        Ok(value)
    }

    pub(super) fn broadcast(&self, values: &[Value], span: Span) -> Result<Vec<Expr>> {
        let (graph, mut reversed) = (&self.reader.builder.graph, Vec::<Expr>::new());
        for (at, size) in values.iter().flat_map(|&value| self.shape_of_value(value).into_iter().rev().enumerate()) {
            match reversed.get(at).map(|&known| (graph.constant(known), graph.constant(size))) {
                None => reversed.push(size),
                Some((Some(1), _)) => reversed[at] = size,
                Some((Some(a), Some(b))) if b != 1 && a != b => {
                    return Err(Error::at(span, "these index arrays cannot be broadcast together"));
                }
                Some(_) => {}
            }
        }
        Ok(reversed.into_iter().rev().collect())
    }

    pub(super) fn shape(&mut self, ast: Option<&Ast>, scope: &Scope) -> Result<Vec<Expr>> {
        let sizes = list(ast)?;
        if let Some(extra) = sizes.get(limits::RANK) {
            return Err(Error::at(extra.span, format!("more than the limit of {} axes", limits::RANK)));
        }
        let sizes = sizes.iter().map(|ast| {
            let size = self.reader.lowering(scope, Arithmetic::Exact).integer(ast)?;
            self.reader.builder.require(size, 0, "an array dimension")
        });
        sizes.collect()
    }

    pub(super) fn number(&mut self, ast: &Ast, range: RangeInclusive<i128>, scope: &Scope) -> Result<i128> {
        let expr = self.reader.lowering(scope, Arithmetic::Exact).integer(ast)?;
        let number = self.reader.builder.graph.constant(expr).filter(|number| range.contains(number));
        number.ok_or_else(|| {
            Error::at(ast.span, format!("expected a constant from {} to {}", range.start(), range.end()))
        })
    }

    /// Distinct axes of an array of this rank.
    pub(super) fn axes(&mut self, ast: Option<&Ast>, rank: usize, scope: &Scope) -> Result<Vec<usize>> {
        let mut axes = Vec::new();
        for item in list(ast)? {
            match self.number(item, 0..=rank as i128 - 1, scope)? as usize {
                axis if axes.contains(&axis) => return Err(Error::at(item.span, "this axis is listed twice")),
                axis => axes.push(axis),
            }
        }
        Ok(axes)
    }

    /// A lambda of `rank` indices.
    pub(super) fn function(&mut self, ast: &Ast, rank: usize, results: usize, scope: &Scope) -> Result<Function> {
        self.function_with(ast, &[], rank, results, scope)
    }

    /// `lets` name parts of it, and can use its indices.
    pub(super) fn function_with(
        &mut self,
        ast: &Ast,
        lets: &[document::Value],
        rank: usize,
        results: usize,
        scope: &Scope,
    ) -> Result<Function> {
        let Kind::Lambda { params, rest: None, body } = &ast.kind else {
            return Err(Error::at(ast.span, "expected a lambda, with one argument for each axis"));
        };
        let written = match &body.kind {
            Kind::Tuple(items) => &items[..],
            _ => std::slice::from_ref(&**body),
        };
        if (params.len(), written.len()) != (rank, results) {
            return Err(Error::at(ast.span, format!("expected a lambda from {rank} indices to {results} values")));
        }
        let mut inner = scope.inner();
        let lanes = self.counters(params, &mut inner)?;
        for text in lets {
            let binding = self.reader.parse(text, |parser| parser.assignment())?;
            let part = self.integer(&binding.value, &inner)?;
            inner.bind(&binding.name.text, Meaning::Value(part));
        }
        Ok(Function { lanes, results: written.iter().map(|it| self.integer(it, &inner)).collect::<Result<_>>()? })
    }

    pub(super) fn definition(&mut self, name: &str, call: &Ast, target: &Ast, scope: &mut Scope) -> Result<Action> {
        let Kind::Call { args, keywords, .. } = &call.kind else { unreachable!("callers match a call first") };
        let shape = self.shape(Some(args.first().unwrap_or(call)), scope)?;
        let from = match name {
            "integers" => {
                let [_, element] = required(call, ["shape", "element"])?;
                Lineage::Integers(self.function(element, shape.len(), 1, scope)?)
            }
            "select" => {
                let [_, rest @ ..] = required(call, ["shape", "mask", "then", "otherwise"])?;
                let [mask, then, otherwise] = rest.map(|ast| self.value_for(ast, &shape, scope));
                Lineage::Select { mask: mask?, then: then?, otherwise: otherwise? }
            }
            "move" => {
                let [_, source, place] = required(call, ["shape", "source", "place"])?;
                let source = self.value(source, scope)?;
                Lineage::Move {
                    source,
                    place: self.function(place, shape.len(), self.shape_of_value(source).len(), scope)?,
                }
            }
            "reduce" => {
                let [_, source, axes] = required(call, ["shape", "source", "axes"])?;
                let source = self.value(source, scope)?;
                Lineage::Reduce { source, axes: self.axes(Some(axes), self.shape_of_value(source).len(), scope)? }
            }
            "contract" => {
                let [_, a, b, axes, batch] = arguments(call, ["shape", "a", "b", "axes", "batch"], 4)?;
                let [a, b] = [a, b].map(|ast| self.value(ast.expect("it is required"), scope));
                let operands = [a?, b?];
                Lineage::Contract {
                    operands,
                    axes: self.pair(axes, operands, scope)?,
                    batch: self.pair(batch, operands, scope)?,
                }
            }
            _ if !keywords.is_empty() => {
                return Err(Error::at(keywords[0].0.span, format!("`{name}` takes no keywords")));
            }
            "mix" => Lineage::Mix(args[1..].iter().map(|it| self.value_for(it, &shape, scope)).collect::<Result<_>>()?),
            _ => Lineage::Blend(args[1..].iter().map(|it| self.value(it, scope)).collect::<Result<_>>()?),
        };
        Ok(Action::Define { into: self.target(target, shape.clone(), false, scope)?, shape, from })
    }

    fn pair(&mut self, ast: Option<&Ast>, operands: [Value; 2], scope: &Scope) -> Result<[Vec<usize>; 2]> {
        let ranks = operands.map(|value| self.shape_of_value(value).len());
        match (ast, list(ast)?) {
            (None, _) => Ok(Default::default()),
            (_, [a, b]) => Ok([self.axes(Some(a), ranks[0], scope)?, self.axes(Some(b), ranks[1], scope)?]),
            (Some(ast), _) => Err(Error::at(ast.span, "expected a list of axes for each operand")),
        }
    }

    pub(super) fn havoc(&mut self, call: &Ast, target: &Ast, scope: &mut Scope) -> Result<Action> {
        let [reason, low, high, shape, of, each, opaque] =
            arguments(call, ["reason", "low", "high", "shape", "of", "each", "opaque"], 1)?;
        let making = match (flag(opaque, false)?, flag(each, false)?) {
            (true, _) => Making::Opaque,
            (_, true) => Making::Elementwise,
            _ => Making::Blended,
        };
        let reason = text(reason.expect("it is required"))?.to_owned();
        let mut bound = |ast: Option<&Ast>, least: i32| {
            ast.map(|ast| self.number(ast, least.into()..=i32::MAX.into(), scope).map(|bound| bound as i32)).transpose()
        };
        let low = bound(low, i32::MIN)?;
        let (high, shape) = (bound(high, low.unwrap_or(i32::MIN))?, self.shape(shape, scope)?);
        let operand = |ast| match making {
            Making::Elementwise => self.value_for(ast, &shape, scope),
            _ => self.value(ast, scope),
        };
        let of = list(of)?.iter().map(operand).collect::<Result<_>>()?;
        Ok(Action::Havoc {
            into: self.target(target, shape.clone(), false, scope)?,
            shape,
            low,
            high,
            reason,
            of,
            making,
        })
    }
}

pub fn required<'a, const N: usize>(call: &'a Ast, names: [&str; N]) -> Result<[&'a Ast; N]> {
    Ok(arguments(call, names, N)?.map(|arg| arg.expect("all are required")))
}
