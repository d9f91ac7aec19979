//! Repairs to a program's statements, for an index that leaves its array.
//!
//! None is a clamp, which would pass the check and compute something else. Each is what the author most likely meant:
//! the last row for `-1`, a ring for a slot, no copy past the last one, or a mask for a tail.

use itertools::Itertools;
use serde_json::{Value, json};

use super::Finding;
use super::program::Again;
use crate::advice::draft::{Edit, applied, enclosed};
use crate::check::{Fix, Patch, Repair};
use crate::reference::view::View as Picks;
use crate::reference::{Eval, World};
use crate::spec::program::{Action, Change, Item, Memory, RefId, Statement, View};
use crate::spec::{Expr, Program, RuleId, Span, Subject, Target};

pub const FROM_THE_END: &str = "a negative index now counts from the end, as it does in NumPy";
/// An axis with more entries than this is no ring of buffers.
pub const MOST_SLOTS: i128 = 8;

/// One index that goes out of bounds.
struct Escape<'p> {
    program: &'p Program,
    statement: &'p Statement,
    of: RefId,
    axis: usize,
    item: &'p Item,
    is_below: bool,
}

#[derive(Clone)]
struct Step {
    repair: Repair,
    edits: Vec<Edit>,
    outline: Value,
}

pub fn find(again: &Again, findings: &[Finding]) -> Option<Fix> {
    let escapes: Vec<Vec<Escape>> = findings.iter().map(|finding| escapes(again, finding)).collect::<Option<_>>()?;
    let choices = escapes.iter().flatten().map(|escape| {
        let sure = escape.counted_from_the_end().or_else(|| escape.wrapped()).or_else(|| escape.masked());
        sure.map_or_else(|| escape.guarded().unwrap_or_default(), |step| vec![step])
    });
    let (choices, source) = (choices.collect_vec(), &again.whole.program.launch.source);
    (0..choices.iter().map(Vec::len).max()?).find_map(|attempt| {
        let steps: Vec<&Step> = choices.iter().map(|own| own.get(attempt).or(own.last())).collect::<Option<_>>()?;
        let steps = steps.into_iter().unique_by(|step| &step.repair.action).collect_vec();
        let after = applied(&source.text, &steps.iter().flat_map(|step| step.edits.clone()).collect_vec())?;
        again.passes(&after).then(|| Fix {
            repairs: steps.iter().map(|step| step.repair.clone()).collect(),
            outline: json!({ "body": steps.iter().map(|step| &step.outline).collect_vec() }),
            patches: match again.kernel.spec.is_from_python() {
                true => vec![],
                false => vec![Patch { path: source.path.clone(), before: source.text.clone(), after }],
            },
        })
    })
}

/// `None` unless the finding is about the first index of each view that it stands for.
fn escapes<'p>(again: &Again<'p>, finding: &Finding) -> Option<Vec<Escape<'p>>> {
    let (Subject::Site(n), RuleId::RefBounds | RuleId::BarrierBounds) = (finding.subject, finding.rule.id) else {
        return None;
    };
    let (spec, program) = (&again.kernel.spec, &*again.whole.program);
    let world = World::new(spec, &finding.instance);
    let picks = Picks::new(&mut Eval::at(&world, finding.fault.points.last()?), &spec.sites[n]);
    let escape = picks.escape(spec.sites[n].is_barrier())?;
    // On Triton, a site's first indexer is the block's.
    (escape.depth == 0 || spec.target == Target::Triton).then_some(())?;
    let uses = again.whole.sites.get(n)?.iter().map(|&(id, of)| {
        let (statement, of) = (program.statements().find(|it| it.id == id)?, of?);
        let item =
            statement.views().into_iter().filter(|view| view.of == of).find_map(|view| item(view, escape.axis))?;
        Some(Escape { program, statement, of, axis: escape.axis, item, is_below: escape.low < 0 })
    });
    uses.collect()
}

fn item(view: &View, axis: usize) -> Option<&Item> {
    if let Change::Index { items, .. } = &view.steps.first()?.change { items.get(axis) } else { None }
}

impl Escape<'_> {
    fn text(&self, expr: Expr) -> String {
        let graph = &self.program.graph;
        graph
            .constant(expr)
            .map_or_else(|| enclosed(self.program.launch.source.slice(graph[expr].span)), |it| it.to_string())
    }

    fn label(&self) -> &str {
        &self.program[self.of].label
    }

    fn extent(&self) -> Expr {
        self.program[self.of].shape[self.axis]
    }

    fn step(&self, kind: &str, action: String, change: &'static str, edits: Vec<Edit>, mut outline: Value) -> Step {
        let at = self.program.origin(self.statement).cloned();
        (outline["kind"], outline["ref"], outline["axis"]) = (kind.into(), self.label().into(), self.axis.into());
        outline["source"] = at.as_ref().map(|it| json!({ "file": it.file, "line": it.line })).into();
        Step { repair: Repair { action, change: Some(change), at }, edits, outline }
    }

    fn counted_from_the_end(&self) -> Option<Step> {
        let (Item::At(start) | Item::Slice { start, .. }) = *self.item else { return None };
        let back = -self.program.graph.constant(start).filter(|&it| it < 0)?;
        let edit = Edit::new(self.program.graph[start].span, format!("{} - {back}", self.text(self.extent())));
        let action =
            format!("index `{0}` with `{0}.shape[{1}] - {back}` in place of `-{back}`", self.label(), self.axis);
        Some(self.step("from the end", action, FROM_THE_END, vec![edit], json!({ "back": back as i64 })))
    }

    /// Every use of the ring has to agree on its slots.
    fn wrapped(&self) -> Option<Step> {
        let (program, graph) = (self.program, &self.program.graph);
        let is_scratch = program[self.of].memory != Memory::Global && program.operand_of(self.of).is_none();
        let slots = graph.constant(self.extent()).filter(|slots| (2..=MOST_SLOTS).contains(slots))?;
        (is_scratch && matches!(self.item, Item::At(_)) && !program[self.of].holds_integers()).then_some(())?;
        // A buffer that is only loaded and stored is more likely too small, and `%` would overwrite what it holds.
        let mut transfers = program.statements().filter(|it| !matches!(it.action, Action::Read(_) | Action::Write(_)));
        transfers.any(|it| it.views().iter().any(|view| view.of == self.of)).then_some(())?;
        let views = program.statements().flat_map(Statement::views).filter(|view| view.of == self.of);
        let edits = views.filter_map(|view| match *item(view, self.axis)? {
            Item::At(at) if graph.constant(at).is_none_or(|it| !(0..slots).contains(&it)) => {
                Some(Edit::new(graph[at].span, format!("{} % {slots}", self.text(at))))
            }
            _ => None,
        });
        let action = format!("take each index on axis {} of `{}` as `index % {slots}`", self.axis, self.label());
        Some(self.step(
            "wrap",
            action,
            "the slots are now used in turn",
            edits.collect(),
            json!({ "slots": slots as i64 }),
        ))
    }

    /// The statement's own text, without the mark of its line, and its indentation.
    fn written(&self, statement: &Statement) -> (Span, &str, &str) {
        let (text, start) = (&self.program.launch.source.text, statement.span.start as usize);
        let line = text[start..].lines().next().unwrap_or_default();
        let own = line.rsplit_once(" @").map_or(line, |parts| parts.0);
        ((start..start + own.len()).into(), own, text[..start].rsplit('\n').next().unwrap_or_default())
    }

    fn masked(&self) -> Option<Step> {
        let program = self.program;
        let (view, mask, into) = match &self.statement.action {
            Action::Read(read) => (&read.view, read.mask, read.into),
            Action::Write(write) if write.into.is_none() => (&write.view, write.mask, None),
            _ => return None,
        };
        (program.launch.target == Target::Triton && mask.is_none() && view.steps.len() == 1).then_some(())?;
        let (Change::Index { items, gathered, gathered_at }, shape) = (&view.steps[0].change, &view.steps[0].shape)
        else {
            return None;
        };
        let lanes = (0..shape.len()).map(|axis| format!("lane__{axis}")).collect_vec();
        let index = match *self.item {
            Item::Array(id) if program.locals[id.0].rank == gathered.len() => {
                format!("{}[{}]", program.locals[id.0].name, lanes[*gathered_at..][..gathered.len()].join(", "))
            }
            Item::Slice { start, stride: 1, .. } if gathered.is_empty() => {
                let before = items[..self.axis].iter().filter(|it| !matches!(it, Item::At(_))).count();
                format!("{} + {}", self.text(start), lanes[before])
            }
            _ => return None,
        };
        let ((span, own, indent), mask) = (self.written(self.statement), format!("mask__{}", self.statement.id.0));
        let masked = match (own.strip_suffix(')'), own.split_once(" = "), into) {
            (Some(call), ..) if own.contains("read(") || own.contains("write(") => format!("{call}, mask={mask})"),
            (_, Some((name, place)), Some(_)) => format!("{name} = read({place}, mask={mask}, other=0)"),
            (_, Some((place, value)), None) => format!("write({place}, {value}, mask={mask})"),
            _ => return None,
        };
        let (sizes, extent) = (shape.iter().map(|&size| self.text(size)).join(", "), self.text(self.extent()));
        let text =
            format!("{mask} = integers([{sizes}], lambda {}: {index} < {extent})\n{indent}{masked}", lanes.join(", "));
        let (what, more) = if into.is_some() { ("load from", ", other=0") } else { ("store to", "") };
        let action =
            format!("give the {what} `{0}` a mask: `mask=index < {0}.shape[{1}]{more}`", self.label(), self.axis);
        let outline = json!({ "loads": into.is_some() });
        Some(self.step(
            "mask",
            action,
            "the lanes past the end are now left out, and a load gives 0 for them",
            vec![Edit::new(span, text)],
            outline,
        ))
    }

    /// The counter of the innermost loop around the statement, or else of the grid: its name, its end and its noun.
    fn counter(&self) -> Option<(String, String, &'static str)> {
        let is_around = |it: &&Statement| Statement::all(it.blocks()[0]).any(|inner| inner.id == self.statement.id);
        let loops = self.program.statements().filter(is_around).filter_map(|it| match &it.action {
            Action::For(each) if each.step == 1 => Some(each),
            _ => None,
        });
        match loops.last() {
            Some(each) => Some((self.program.locals[each.counter.0].name.clone(), self.text(each.stop), "iteration")),
            None => self
                .program
                .launch
                .grid
                .last()
                .and_then(|axis| Some((axis.name.clone()?, self.text(axis.size), "step"))),
        }
    }

    /// A copy that runs ahead of the loop, or behind it, is left out at that end.
    fn guarded(&self) -> Option<Vec<Step>> {
        let ((counter, stop, noun), Action::Copy(_)) = (self.counter()?, &self.statement.action) else { return None };
        let steps = [1, 2].map(|distance| {
            let test = if self.is_below { format!("{counter} >= {distance}") } else { format!("{counter} + {distance} < {stop}") };
            let (span, own, indent) = self.written(self.statement);
            let edit = Edit::new(span, format!("if {test}:\n{indent}    {own}"));
            let (end, many) = (if self.is_below { "first" } else { "last" }, if distance > 1 { format!("{distance} {noun}s") } else { noun.into() });
            let action = format!("guard the copy of `{}` with `pl.when`, so that the {end} {many} does not start it", self.label());
            let action = if distance > 1 { action.replace(" does ", " do ") } else { action };
            let stem = counter.rsplit_once('_').map_or(&*counter, |parts| parts.0);
            let outline = json!({ "counter": (noun == "iteration").then_some(stem), "below": self.is_below, "distance": distance, "stop": stop.parse::<i64>().ok() });
            self.step("guard", action, "a copy from outside the array is no longer made", vec![edit], outline)
        });
        Some(steps.into())
    }
}
