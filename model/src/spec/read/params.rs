use std::str::FromStr;

use itertools::Itertools;
use rustc_hash::FxHashMap;

use super::Reader;
use super::fields::{Fields, identifier};
use crate::deep;
use crate::spec::document::{Entry, Kind, Value};
use crate::spec::graph::{Arithmetic, Binary, Expr, Op, ParamId};
use crate::spec::lower::{Lowering, Meaning, Scope};
use crate::spec::syntax::{self, Ast, Parser, Text};
use crate::spec::{Assumption, Error, Fact, Param, Result, limits};

/// `NAME=VALUE` or `NAME=MIN..MAX`, from the command line.
#[derive(Clone, Debug)]
pub struct Setting {
    pub name: String,
    min: i128,
    max: i128,
}

impl FromStr for Setting {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Self, String> {
        let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE or NAME=MIN..MAX")?;
        let (min, max) = value.split_once("..").unwrap_or((value, value));
        let (min, max) = (constant(min).map_err(|e| e.message)?, constant(max).map_err(|e| e.message)?);
        if min > max {
            return Err(format!("the range {min}..{max} is empty"));
        }
        Ok(Setting { name: name.trim().to_owned(), min, max })
    }
}

fn constant(text: &str) -> Result<i128> {
    let ast = Parser::run(&Text::bare(text), |parser| parser.expression())?;
    let (builder, scope) = (&mut Default::default(), &Scope::default());
    let value = Lowering { builder, scope, arithmetic: Arithmetic::Exact, tables: &[], grid: &[] }.integer(&ast)?;
    builder.graph.constant(value).ok_or_else(|| Error::whole_file("expected an integer"))
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Waiting,
    Reading,
    Done,
}

/// Parameters may use each other in any order, since JSON writers do not keep one.
struct Pending<'a> {
    entries: &'a [Entry],
    by_name: FxHashMap<&'a str, usize>,
    progress: Vec<Progress>,
    settings: &'a [Setting],
    params: Vec<Param>,
}

impl Reader<'_> {
    pub(super) fn params(
        &mut self,
        table: Option<&Value>,
        settings: &[Setting],
        scope: &mut Scope,
    ) -> Result<Vec<Param>> {
        let entries = table.map_or(Ok(&[][..]), Value::entries)?;
        let by_name = entries.iter().enumerate().map(|(at, entry)| (entry.key.as_str(), at)).collect();
        let mut pending =
            Pending { entries, by_name, progress: vec![Progress::Waiting; entries.len()], settings, params: vec![] };
        (0..entries.len()).try_for_each(|at| self.param(at, &mut pending, scope))?;
        Ok(pending.params)
    }

    fn param(&mut self, at: usize, pending: &mut Pending, scope: &mut Scope) -> Result<()> {
        let Entry { key, key_span, value } = &pending.entries[at];
        match std::mem::replace(&mut pending.progress[at], Progress::Reading) {
            Progress::Reading => return Err(Error::at(*key_span, format!("`{key}` is defined in terms of itself"))),
            Progress::Waiting => {
                identifier(key, *key_span)?;
                let param = self.define(key, value, pending, scope).map_err(|error| match value.kind {
                    Kind::List(_) if super::KEYS.contains(&key.as_str()) => {
                        error.help(format!("`{key}` belongs at the top, before [params]"))
                    }
                    _ => error,
                })?;
                let Param { min, max, .. } = param;
                let id = ParamId(pending.params.len());
                scope.bind(key, if min == max { Meaning::Fixed(min) } else { Meaning::Range { id, min, max } });
                pending.params.push(param);
            }
            Progress::Done => {}
        }
        pending.progress[at] = Progress::Done;
        Ok(())
    }

    fn define(&mut self, name: &str, value: &Value, pending: &mut Pending, scope: &mut Scope) -> Result<Param> {
        let span = value.span;
        if let Some(&Setting { min, max, .. }) = pending.settings.iter().rfind(|setting| setting.name == name) {
            return Ok(Param { name: name.to_owned(), min, max, span });
        }
        let ends = match value.kind {
            Kind::Map(_) => {
                let fields = Fields::new(value, &["min", "max"])?;
                [fields.require("min")?, fields.require("max")?]
            }
            _ => [value, value],
        };
        for end in ends.iter().filter(|end| matches!(end.kind, Kind::Text(_))) {
            let mut names = Vec::new();
            mentioned(&mut self.parse(end, |parser| parser.expression())?, &mut names);
            for name in names {
                if let Some(&other) = pending.by_name.get(name.as_str()) {
                    deep(|| self.param(other, pending, scope))?;
                }
            }
        }
        let low = self.integer(ends[0], scope, Arithmetic::Exact)?;
        let high = if std::ptr::eq(ends[0], ends[1]) { low } else { self.integer(ends[1], scope, Arithmetic::Exact)? };
        let (min, max) = (self.bounds(low, &pending.params).0, self.bounds(high, &pending.params).1);
        if min > max {
            return Err(Error::at(span, format!("the range of `{name}` is empty: min {min} is above max {max}")));
        }
        // An end that uses another range is kept as an assumption, inside a range wide enough for it.
        if self.builder.graph.uses([low, high]).params {
            let own = self.builder.leaf(
                Op::Param(ParamId(pending.params.len())),
                min.abs().max(max.abs()) as f64,
                Arithmetic::Exact,
                span,
            )?;
            for end in [low, high].into_iter().filter(|&end| self.builder.graph[end].uses.partial).collect::<Vec<_>>() {
                // This refuses a division by zero.
                self.builder.require(end, -(1 << limits::EXACT_BITS), "a parameter")?;
            }
            for (a, b) in [(low, own), (own, high)] {
                let body = self.builder.node(Op::Binary(Binary::Le, a, b), Arithmetic::Exact, span)?;
                self.assumptions.push(Assumption { fact: Fact::Holds { loops: vec![], body }, span });
            }
        }
        Ok(Param { name: name.to_owned(), min, max, span })
    }

    /// A range that holds `root` whatever the other parameters are.
    fn bounds(&self, root: Expr, params: &[Param]) -> (i128, i128) {
        let mut known: FxHashMap<Expr, (i128, i128)> = FxHashMap::default();
        for expr in self.builder.graph.cone([root]) {
            let corners = |a, b, apply: fn(i128, i128) -> i128| {
                let ((a, b), (c, d)) = (known[&a], known[&b]);
                [apply(a, c), apply(a, d), apply(b, c), apply(b, d)].into_iter().minmax().into_option()
            };
            let bounds = match self.builder.graph[expr].op {
                Op::Param(id) => Some((params[id.0].min, params[id.0].max)),
                Op::Binary(Binary::Add, a, b) => corners(a, b, i128::saturating_add),
                Op::Binary(Binary::Sub, a, b) => corners(a, b, i128::saturating_sub),
                Op::Binary(Binary::Mul, a, b) => corners(a, b, i128::saturating_mul),
                Op::Binary(Binary::Min, a, b) => corners(a, b, i128::min),
                Op::Binary(Binary::Max, a, b) => corners(a, b, i128::max),
                Op::Binary(Binary::FloorDiv, a, b) if known[&b].0 > 0 => corners(a, b, i128::div_euclid),
                Op::Binary(Binary::TruncDiv, a, b) if known[&b].0 > 0 => corners(a, b, i128::saturating_div),
                _ => None,
            };
            known.insert(expr, bounds.unwrap_or_else(|| self.builder.outer_bounds(expr)));
        }
        known[&root]
    }
}

fn mentioned(ast: &mut Ast, names: &mut Vec<String>) {
    if let syntax::Kind::Name(name) = &ast.kind {
        names.push(name.clone());
    }
    ast.children_mut().into_iter().for_each(|child| deep(|| mentioned(child, names)));
}
