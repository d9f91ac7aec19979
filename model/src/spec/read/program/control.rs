//! Blocks of statements, and the variables that they assign.

use super::ProgramReader;
use super::lines::{Indented, Lines};
use crate::spec::graph::{Arithmetic, Binary, Expr, LocalId, Op};
use crate::spec::lower::{Meaning, Scope, arguments};
use crate::spec::program::{Action, For, Statement, StatementId, Value};
use crate::spec::syntax::{Ast, Kind, Line, Name};
use crate::spec::{Error, Result, Span, limits};

/// A block's statements, and the variables from outside that it assigns.
type Nested = (Vec<Statement>, Vec<(LocalId, Span)>);

impl ProgramReader<'_> {
    pub(super) fn body(&mut self, lines: &mut Lines, scope: &Scope) -> Result<Vec<Statement>> {
        let indent = lines.peek().map_or(0, |line| line.indent);
        let body = self.statements(lines, indent, &mut scope.inner())?;
        lines.peek().map_or(Ok(body), |line| Err(misplaced(line)))
    }

    /// Up to the end of the block, or to a `break`.
    fn statements(&mut self, lines: &mut Lines, indent: usize, scope: &mut Scope) -> Result<Vec<Statement>> {
        let mut block = Vec::new();
        while let Some(line) = lines.take_if(|line| line.indent == indent && !matches!(line.line, Line::Break(_))) {
            block.extend(self.statement(line, lines, scope)?);
        }
        Ok(block)
    }

    fn statement(&mut self, at: Indented, lines: &mut Lines, scope: &mut Scope) -> Result<Option<Statement>> {
        let (id, line) = (StatementId(self.statements), self.line_of(&at)?);
        self.statements += 1;
        let action = match &at.line {
            Line::Blank | Line::Pass => return Ok(None),
            Line::Elif(_) | Line::Else | Line::Break(_) => return Err(misplaced(&at)),
            Line::Assign { targets, values } => self.assignment(targets, values, scope)?,
            Line::Call(call) => self.operation(call, &[], scope)?,
            Line::If(test) => self.branches(test, &at, lines, scope)?,
            Line::For { counters, over } => self.for_statement(counters, over, &at, lines, scope)?,
            Line::While(test) => self.while_statement(test, &at, lines, scope)?,
            Line::Scope(names) => {
                let mut inner = scope.inner();
                let refs = names.iter().map(|name| self.bear(&name.text, name.span, &mut inner));
                let refs = refs.collect::<Result<_>>()?;
                Action::Scope { refs, body: self.nested(&at, lines, &mut inner)?.0 }
            }
        };
        Ok(Some(Statement { id, action, span: at.span, line }))
    }

    fn line_of(&mut self, at: &Indented) -> Result<Option<usize>> {
        match at.mark {
            Some(mark) if mark >= self.given_lines => Err(Error::at(at.span, format!("`lines` has no entry {mark}"))),
            Some(mark) => Ok(Some(mark)),
            None => Ok(self.own_line(at.span).map(|origin| {
                self.lines.push(origin);
                self.lines.len() - 1
            })),
        }
    }

    fn nested(&mut self, at: &Indented, lines: &mut Lines, scope: &mut Scope) -> Result<Nested> {
        let indent = lines.deeper(at.indent, at.span)?;
        self.inside(at, lines, |own, lines| own.statements(lines, indent, scope))
    }

    fn inside<T>(
        &mut self,
        at: &Indented,
        lines: &mut Lines,
        read: impl FnOnce(&mut Self, &mut Lines) -> Result<T>,
    ) -> Result<(T, Vec<(LocalId, Span)>)> {
        if self.assigned.len() == limits::BLOCK_DEPTH {
            return Err(Error::at(at.span, format!("blocks nest deeper than the limit of {}", limits::BLOCK_DEPTH)));
        }
        self.assigned.push(vec![]);
        let inner = crate::deep(|| read(self, lines))?;
        let mut assigned = self.assigned.pop().unwrap_or_default();
        assigned.sort_by_key(|(id, _)| *id);
        assigned.dedup_by_key(|(id, _)| *id);
        assigned.iter().for_each(|&(id, span)| self.note_assigned(id, span));
        match lines.peek().filter(|next| next.indent > at.indent) {
            Some(next) => Err(misplaced(next)),
            None => Ok((inner, assigned)),
        }
    }

    fn note_assigned(&mut self, id: LocalId, span: Span) {
        let is_outside = self.depths[id.0] < self.assigned.len();
        self.assigned.last_mut().filter(|_| is_outside).into_iter().for_each(|block| block.push((id, span)));
    }

    fn branches(&mut self, test: &Ast, at: &Indented, lines: &mut Lines, scope: &Scope) -> Result<Action> {
        let test = self.integer(test, scope)?;
        let (then, first) = self.nested(at, lines, &mut scope.inner())?;
        let follows = |next: &Indented| next.indent == at.indent && matches!(next.line, Line::Elif(_) | Line::Else);
        let (otherwise, second) = match lines.take_if(follows) {
            None => Nested::default(),
            Some(Indented { line: Line::Elif(test), indent, span, mark }) => {
                let inner = Indented { line: Line::If(test), indent, span, mark };
                self.inside(at, lines, |own, lines| {
                    Ok(Vec::from_iter(own.statement(inner, lines, &mut scope.inner())?))
                })?
            }
            Some(other) => self.nested(&other, lines, &mut scope.inner())?,
        };
        Ok(Action::If { test, then, otherwise, carries: carries([first, second].concat()) })
    }

    fn while_statement(&mut self, test: &Ast, at: &Indented, lines: &mut Lines, scope: &Scope) -> Result<Action> {
        let (endless, test) = (matches!(&test.kind, Kind::Name(name) if name == "True"), self.integer(test, scope)?);
        let (indent, inner) = (lines.deeper(at.indent, at.span)?, &mut scope.inner());
        let ((head, test, body), assigned) = self.inside(at, lines, |own, lines| {
            let first = own.statements(lines, indent, inner)?;
            match lines.take_if(|line| endless && line.indent == indent).map(|line| line.line) {
                Some(Line::Break(leave)) => {
                    Ok((first, own.negation(&leave, inner)?, own.statements(lines, indent, inner)?))
                }
                _ => Ok((vec![], test, first)),
            }
        })?;
        Ok(Action::While { head, test, body, carries: carries(assigned) })
    }

    fn negation(&mut self, ast: &Ast, scope: &Scope) -> Result<Expr> {
        let (value, zero) = (self.integer(ast, scope)?, self.reader.builder.constant(0, Arithmetic::Int32, ast.span)?);
        self.reader.builder.node(Op::Binary(Binary::Eq, value, zero), Arithmetic::Int32, ast.span)
    }

    fn for_statement(
        &mut self,
        names: &[Name],
        over: &Ast,
        at: &Indented,
        lines: &mut Lines,
        scope: &Scope,
    ) -> Result<Action> {
        const KINDS: [&str; 5] = ["range", "independent", "threads", "warps", "pipeline"];
        let Kind::Call { function, .. } = &over.kind else {
            return Err(Error::at(over.span, format!("expected a call of one of: {}", KINDS.join(", "))));
        };
        let (kind, inner) = (function.text.as_str(), &mut scope.inner());
        if kind == "pipeline" {
            let [Some(Ast { kind: Kind::Name(text), span })] = arguments(over, ["name"], 1)? else {
                return Err(Error::at(over.span, "expected the name of a pipeline"));
            };
            let mut pipeline = self.pipeline(&Name { text: text.clone(), span: *span }, names, scope, inner)?;
            pipeline.body = self.unordered(at, lines, inner)?;
            return Ok(Action::Pipeline(pipeline.into()));
        } else if !KINDS.contains(&kind) {
            return Err(Error::unknown(function.span, "kind of loop", kind, KINDS));
        }
        let [counter] = self.counters(names, inner)?[..] else {
            return Err(Error::at(at.span, format!("`{kind}` takes one counter")));
        };
        if let "threads" | "warps" = kind {
            let [count] = arguments(over, ["count"], 1)?;
            let count = self.integer(count.expect("it is required"), scope)?;
            self.reader.builder.require(count, 1, "the number of threads")?;
            return Ok(Action::Fork {
                warps: kind == "warps",
                index: counter,
                count,
                body: self.unordered(at, lines, inner)?,
            });
        }
        let [first, second, step, unroll] = arguments(over, ["start", "stop", "step", "unroll"], 1)?;
        let unroll = unroll.map_or(Ok(1), |count| self.number(count, 1..=i32::MAX.into(), scope))?;
        let (start, stop) = match (self.integer(first.expect("it is required"), scope)?, second) {
            (start, Some(stop)) => (start, self.integer(stop, scope)?),
            (stop, None) => (self.reader.builder.constant(0, Arithmetic::Int32, over.span)?, stop),
        };
        let step = step.map_or(Ok(1), |step| self.number(step, 1..=i32::MAX.into(), scope))? as i32;
        let (body, assigned) = self.nested(at, lines, inner)?;
        let independent = kind == "independent";
        Ok(Action::For(For { counter, start, stop, step, independent, unroll, body, carries: carries(assigned) }))
    }

    /// A block whose runs have no order, and so carry nothing.
    fn unordered(&mut self, at: &Indented, lines: &mut Lines, scope: &mut Scope) -> Result<Vec<Statement>> {
        let (body, assigned) = self.nested(at, lines, scope)?;
        assigned.first().map_or(Ok(body), |(id, span)| {
            let name = &self.locals[id.0].name;
            Err(Error::at(*span, format!("`{name}` is from outside, so threads and pipelines cannot assign it")))
        })
    }

    fn assignment(&mut self, targets: &[Ast], values: &[Ast], scope: &mut Scope) -> Result<Action> {
        match (targets, values) {
            ([target], [value]) if self.is_view(target, scope) => return self.plain_write(target, value, scope),
            (_, [value]) if self.is_operation(value, scope) => return self.operation(value, targets, scope),
            _ if targets.len() != values.len() => {
                let message = format!("{} values are assigned to {} names", values.len(), targets.len());
                return Err(Error::at(targets[0].span.to(values[values.len() - 1].span), message));
            }
            _ => {}
        }
        let values = values.iter().map(|value| self.value(value, scope)).collect::<Result<Vec<_>>>()?;
        let shapes: Vec<_> = values.iter().map(|&value| self.shape_of_value(value)).collect();
        let assigned = targets.iter().zip(values).zip(shapes).map(|((target, value), shape)| {
            let boolean = matches!(value, Value::Scalar(expr) if self.reader.builder.graph[expr].boolean);
            Ok((self.target(target, shape, boolean, scope)?, value))
        });
        assigned.collect::<Result<_>>().map(Action::Assign)
    }

    /// The variable that a statement assigns, which is new unless one of that name is in scope.
    pub(super) fn target(&mut self, ast: &Ast, shape: Vec<Expr>, boolean: bool, scope: &mut Scope) -> Result<LocalId> {
        let Kind::Name(name) = &ast.kind else { return Err(Error::at(ast.span, "expected the name of a variable")) };
        let refuse = |why: &str| Err(Error::at(ast.span, format!("`{name}` {why}")));
        match scope.get(name) {
            _ if name.contains('.') || ["True", "False", "None", "wide"].contains(&name.as_str()) => {
                refuse("cannot be assigned")
            }
            None => {
                let (id, meaning) = self.local(name, shape, boolean);
                scope.bind(name, meaning);
                Ok(id)
            }
            Some(Meaning::Local { id, .. }) if self.locals[id.0].of_ref.is_some() => {
                refuse("is a ref; store to `[...]` of it")
            }
            Some(Meaning::Local { id, .. }) if self.depths[id.0] == usize::MAX => refuse("is a loop's counter"),
            Some(Meaning::Local { rank, .. }) if rank != shape.len() => {
                refuse(&format!("has rank {rank}, and keeps it"))
            }
            Some(Meaning::Local { boolean: true, .. }) if !boolean => refuse("began as a condition, and must stay one"),
            Some(Meaning::Local { id, .. }) => {
                self.shapes[id.0] = shape;
                self.note_assigned(id, ast.span);
                Ok(id)
            }
            Some(_) => refuse("is a parameter, a table or an axis, and cannot be assigned"),
        }
    }
}

fn carries(assigned: Vec<(LocalId, Span)>) -> Vec<LocalId> {
    let mut ids: Vec<LocalId> = assigned.into_iter().map(|(id, _)| id).collect();
    ids.sort_unstable();
    ids.dedup();
    ids
}

fn misplaced(line: &Indented) -> Error {
    let message = match line.line {
        Line::Elif(_) | Line::Else => "this follows no `if` of the same indentation",
        Line::Break(_) => "a `while True:` can have one `break`, among its own statements, and no other loop any",
        _ => "this line's indentation matches no open block",
    };
    Error::at(line.span, message)
}
