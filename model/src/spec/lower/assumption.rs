use super::{Lowering, Meaning, arguments};
use crate::deep;
use crate::spec::graph::{Op, Var};
use crate::spec::syntax::{Ast, Infix, Kind};
use crate::spec::{Assumption, Error, Fact, Loop, Result, Stretch};

impl Lowering<'_> {
    /// One assumption for each side of a top-level `and`.
    pub fn assumptions(&mut self, ast: &Ast, into: &mut Vec<Assumption>) -> Result<()> {
        let fact = match &ast.kind {
            Kind::Chain(first, rest) if rest.iter().all(|link| link.0 == Infix::And) => {
                let mut parts = std::iter::once(&**first).chain(rest.iter().map(|link| &link.1));
                return parts.try_for_each(|part| deep(|| self.assumptions(part, into)));
            }
            Kind::Call { function, .. } if function.text == "is_sorted" => Fact::Sorted(self.stretch(ast, true)?),
            Kind::Call { function, .. } if function.text == "is_distinct" => Fact::Distinct(self.stretch(ast, false)?),
            Kind::Call { function, .. } if function.text == "all" => self.for_all(ast)?,
            _ => self.condition(ast)?,
        };
        into.push(Assumption { fact, span: ast.span });
        Ok(())
    }

    /// A comparison with a whole table, such as `lengths >= 1`, is about each of its entries.
    fn condition(&mut self, ast: &Ast) -> Result<Fact> {
        let compared = match &ast.kind {
            Kind::Chain(first, rest) if rest.iter().all(|link| link.0.compares()) => {
                let mut sides = std::iter::once(&**first).chain(rest.iter().map(|link| &link.1));
                sides.find_map(|side| Some((side, self.table(side).ok()?.0)))
            }
            _ => None,
        };
        let Some((name, table)) = compared else { return Ok(Fact::Holds { loops: vec![], body: self.integer(ast)? }) };
        let (mut loops, mut indices, span) = (Vec::new(), Vec::new(), name.span);
        for (depth, &stop) in self.tables[table.0].shape.iter().enumerate() {
            self.builder.require_countable(stop)?;
            let (start, step) = (self.constant(0, span)?, self.constant(1, span)?);
            loops.push(Loop { name: "_".into(), start, stop, step, descending: false, unknown: None });
            indices.push(self.node(Op::Var(Var::Loop(depth)), span)?);
        }
        let mut scope = self.scope.inner();
        scope.bind(&name.to_string(), Meaning::Value(self.node(Op::Read(table, indices.into()), span)?));
        Ok(Fact::Holds { loops, body: Lowering { builder: self.builder, scope: &scope, ..*self }.integer(ast)? })
    }

    pub(super) fn stretch(&mut self, call: &Ast, ordered: bool) -> Result<Stretch> {
        let [Some(arg)] = arguments(call, ["table"], 1)? else { unreachable!("required") };
        let (name, bounds) = match &arg.kind {
            Kind::Subscript(name, items) => match &items[..] {
                [Ast { kind: Kind::Slice([start, stop, None]), .. }] => (&**name, [start.as_deref(), stop.as_deref()]),
                _ => return Err(Error::at(arg.span, "expected a table, or a stretch of one such as `t[:n]`")),
            },
            _ => (arg, [None, None]),
        };
        let (table, rank) = self.table(name)?;
        if rank != 1 && (ordered || bounds.iter().any(Option::is_some)) {
            return Err(Error::at(arg.span, format!("`{name}` has rank {rank}, and this needs rank 1"))
                .help("state it with `all(... for k in range(n))`"));
        }
        let [start, stop] = bounds.map(|bound| bound.map(|ast| self.integer(ast)).transpose());
        Ok(Stretch { table, start: start?, stop: stop? })
    }

    fn for_all(&mut self, call: &Ast) -> Result<Fact> {
        let (mut headers, mut filters, mut body) = (Vec::new(), Vec::new(), call);
        while matches!(&body.kind, Kind::Call { function, .. } if function.text == "all") {
            let [Some(Ast { kind: Kind::Generator { body: inner, loops, filters: more }, .. })] =
                arguments(body, ["generator"], 1)?
            else {
                return Err(Error::at(body.span, "expected `all(... for k in range(n))`"));
            };
            headers.extend_from_slice(loops);
            filters.extend(more);
            body = inner;
        }
        let mut scope = self.scope.inner();
        scope.declare_loops(&headers)?;
        let mut inner = Lowering { builder: self.builder, scope: &scope, ..*self };
        let loops = inner.loops(&headers)?;
        for bound in loops.iter().flat_map(|each| [each.start, each.stop]) {
            inner.builder.require_countable(bound)?;
        }
        let mut body = inner.integer(body)?;
        for filter in filters.into_iter().rev() {
            let (test, otherwise) = (inner.integer(filter)?, inner.constant(1, filter.span)?);
            body = inner.node(Op::Select { test, then: body, otherwise, lazy: true }, call.span)?;
        }
        Ok(Fact::Holds { loops, body })
    }
}
