//! The reads that an expression makes of tables, and that an index map makes of refs. Each must be in bounds.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Walk;
use crate::flow::record::{Frame, Item, Site};
use crate::flow::terms::{Node, Term};
use crate::spec::graph::{Expr, Op};
use crate::spec::{NoteKind, Origin, RuleId};

const MOST_PATHS: usize = 1 << 16;

impl Walk<'_> {
    /// Gives each read a site, unless it is one that the terms in `checked` surely make. `place` ends the sites' names.
    pub(super) fn check_reads(
        &mut self,
        roots: Vec<Expr>,
        checked: &[Term],
        (place, origin): (&str, Option<Origin>),
        done: &mut FxHashMap<Expr, Term>,
    ) {
        let (program, terms) = (self.program, &self.record.terms);
        let parts = terms.parts(checked.iter().copied());
        let is_eager = parts.iter().all(|&part| !matches!(terms[part], Node::Select { lazy: true, .. }));
        let implied: FxHashSet<Term> = parts.into_iter().filter(|_| is_eager).collect();
        let mut pending: Vec<(Expr, Vec<Frame>)> = roots.into_iter().rev().map(|root| (root, vec![])).collect();
        let mut seen = FxHashSet::default();
        while let Some((expr, guards)) = pending.pop() {
            let uses = program.graph[expr].uses;
            if !(uses.traced || uses.tables) || !seen.insert((expr, guards.clone())) {
                continue;
            } else if seen.len() > MOST_PATHS {
                let reason = "an expression has too many paths to follow its reads".to_owned();
                return self.note(&format!("reads{place}"), RuleId::RefBounds, reason, NoteKind::Unchecked);
            }
            let (name, shape, index, of) = match program.graph[expr].op {
                Op::Select { test, then, otherwise, lazy: true } => {
                    let chosen = self.convert(test, done);
                    let arms = [(otherwise, self.record.terms.not(chosen)), (then, self.record.terms.truth(chosen))];
                    pending.extend(arms.map(|(arm, guard)| (arm, [&guards[..], &[Frame::Guard(guard)]].concat())));
                    pending.push((test, guards));
                    continue;
                }
                Op::Read(id, ref index) => {
                    (&program.launch.tables[id.0].name, &program.launch.tables[id.0].shape, index, None)
                }
                Op::Local(local, ref index) if program.locals[local.0].of_ref.is_some() => {
                    let id = program.locals[local.0].of_ref.expect("it was just tested");
                    (&program[id].label, &program[id].shape, index, Some(id))
                }
                ref op => {
                    pending.extend(op.operands().into_iter().rev().map(|operand| (operand, guards.clone())));
                    continue;
                }
            };
            pending.extend(index.iter().rev().map(|&at| (at, guards.clone())));
            let (value, shape) = (self.convert(expr, done), self.terms(shape));
            let index: Vec<Term> = index.iter().map(|&at| self.convert(at, done)).collect();
            let is_the_same_read = match self.record.terms[value].clone() {
                Node::Read(table, own) => *own == *index && self.terms(&program.launch.tables[table.0].shape) == shape,
                _ => false,
            };
            if !(index.is_empty() || is_the_same_read && implied.contains(&value)) {
                self.record.sites.push(Site {
                    shape,
                    chain: vec![index.into_iter().map(Item::At).collect()],
                    origin: origin.clone(),
                    uses: self.statement.iter().map(|statement| (statement.id, of)).collect(),
                    ..Site::bare(&format!("{name}{place}"), [self.scope.clone(), guards].concat())
                });
            }
        }
    }
}
