//! The spec of one pipeline: its own grid, for every place that the kernel can start it from.
//!
//! Each variable from outside becomes a parameter, or an inexact table if it is an unknown.

mod unknowns;

use itertools::Itertools;
use serde_json::json;

use self::unknowns::is_of_a_step;
use super::Context;
use super::declarations::Section;
use super::document::{Document, keys_of, source};
use super::operands::CONTENT_RULES;
use super::placement::Placement;
use crate::flow::Flattened;
use crate::flow::questions::Questions;
use crate::flow::record::{Claim, Mapped, Note, Pipeline};
use crate::flow::terms::{FALSE, Node, Term, Var, ZERO};
use crate::spec::program::Contents;
use crate::spec::{NoteKind, Result, RuleId};

impl<'p> Context<'p> {
    /// `None` if the pipeline has no blocks, or is never reached.
    pub(super) fn pipeline(&mut self, pipeline: &Pipeline<'p>, questions: &mut Questions) -> Result<Option<Flattened>> {
        let never = [Claim { scope: pipeline.scope.clone(), condition: FALSE }];
        if pipeline.operands.is_empty() {
            return Ok(None);
        } else if questions.ask(self, &never)?[0] {
            questions.keep(self, &never);
            return Ok(None);
        }
        let pipeline = &self.with_fewer_unknowns(pipeline, questions)?;
        match Placement::of(&mut self.record, &pipeline.scope, &pipeline.terms(), &pipeline.axes) {
            Ok(place) => {
                let outer = (
                    self.names.clone(),
                    self.declarations.clone(),
                    self.doubt.clone(),
                    std::mem::take(&mut self.record.notes),
                );
                let spec = self.placed_pipeline(pipeline, &place, questions);
                (self.names, self.declarations, self.doubt, self.record.notes) = outer;
                self.captured.clear();
                spec
            }
            Err(why) => {
                let reason = format!("gridproof cannot check this pipeline: {why}");
                self.unchecked("pipeline", RuleId::BlockBounds, reason, pipeline.origin.as_ref());
                Ok(None)
            }
        }
    }

    fn placed_pipeline(
        &mut self,
        pipeline: &Pipeline,
        place: &Placement,
        questions: &Questions,
    ) -> Result<Option<Flattened>> {
        let cores = self.core_axes(pipeline, place);
        let others = self.record.axes.iter().filter(|axis| !cores.contains(axis)).copied().collect_vec();
        if self.capture(&others, pipeline, place) && questions.prover.is_impossible(&self.assumptions()?) {
            return Ok(None);
        }
        for &axis in &pipeline.axes {
            let name = self.names.fresh(&self.record.terms[axis].hint);
            self.names.everywhere.insert(axis, name);
        }
        let (axes, sizes): (Vec<Var>, Vec<Term>) =
            cores.iter().copied().chain(pipeline.axes.iter().copied().zip(pipeline.grid.iter().copied())).unzip();
        let grid = sizes.into_iter().map(|size| self.grid_size(size)).collect_vec();
        let parallel = cores.iter().map(|_| &true).chain(&pipeline.parallel).collect_vec();
        let is_shared = parallel.contains(&&true) || pipeline.offsets.iter().any(|&offset| offset != ZERO);

        let mut document = Document::default();
        for mapped in &pipeline.operands {
            let used = self.record.terms.resolve_all([&mapped.terms()[..], &mapped.view, &pipeline.grid].concat());
            let varies = self.record.terms.variables(used).iter().any(|var| !axes.contains(var));
            let (label, waived) = (&mapped.blocked.operand.label, self.waived(mapped, varies, pipeline.is_inlined));
            if mapped.blocked.indirect.is_some() && mapped.blocked.operand.output && self.is_kept(mapped) {
                let (name, origin) = (label.name.clone(), label.origin.clone());
                let text = "gridproof does not compare the rows that an `Indirect` block is written to".into();
                self.record.notes.push(Note { name, rule: RuleId::Revisit, text, origin, kind: NoteKind::Optional });
            }
            if mapped.blocked.operand.output && varies && is_shared && !waived.contains(&RuleId::ParallelRace) {
                let reason = "the blocks that each core writes depend on values from outside the pipeline";
                self.unchecked(&label.name, RuleId::ParallelRace, reason.into(), label.origin.as_ref());
            }
            let placed =
                self.fitting.as_ref().filter(|_| !pipeline.is_inlined).map(|it| it.operand_keys(mapped.blocked));
            self.add_operand(&mut document, mapped, &axes, waived, placed.unwrap_or_default());
        }
        let line = pipeline.origin.as_ref().map(|origin| format!(":{}", origin.line)).unwrap_or_default();
        let mut header = self.header(&["jax", "allow", "concrete"]);
        if !pipeline.is_inlined {
            header.extend(self.header(&["device", "sparse_core"]));
        }
        header.extend(keys_of(json!({
            "name": format!("{}/pipeline{line}", self.program.launch.name),
            // The blocks of a GPU's pipeline follow each other as a TPU's do.
            "target": "tpu",
            "grid": grid,
            "grid_names": axes.iter().map(|axis| &self.names.everywhere[axis]).collect_vec(),
            "pipeline": true,
            "dimension_semantics": parallel.iter().map(|&&each| if each { "parallel" } else { "arbitrary" }).collect_vec(),
            "source": source(pipeline.origin.as_ref()),
        })));
        self.finish(header, document)
            .map(|own| Some(Flattened { pipeline: Some(pipeline.statement), is_optional: pipeline.is_inlined, ..own }))
    }

    fn is_kept(&self, mapped: &Mapped) -> bool {
        mapped.blocked.of.iter().all(|view| self.program[view.of].kept)
    }

    fn waived(&self, mapped: &Mapped, varies: bool, is_inlined: bool) -> &'static [RuleId] {
        let Some(id) = mapped.blocked.of.as_ref().map(|view| view.of).filter(|_| mapped.blocked.operand.output) else {
            return &[];
        };
        let array = &self.program[id];
        let starts_blank = array.output && array.alias.is_none() && matches!(array.contents, Contents::Garbage);
        if !array.kept || mapped.blocked.indirect.is_some() {
            CONTENT_RULES
        } else if mapped.blocked.keeps_contents {
            &[RuleId::Revisit, RuleId::WindowOverlap, RuleId::Coverage]
        } else if varies || is_inlined || self.record.stores[id.0] > 1 || !starts_blank || array.matters.is_some() {
            // The rest may come from another run of this pipeline, from another store, or from before the kernel.
            // `unwritten` is about all of those together.
            &[RuleId::Coverage]
        } else {
            &[]
        }
    }

    /// The kernel's axes that choose a share of the grid, if all the shares together make a grid too.
    fn core_axes(&mut self, pipeline: &Pipeline, place: &Placement) -> Vec<(Var, Term)> {
        let terms = &mut self.record.terms;
        let [offsets, grid] = [&pipeline.offsets, &pipeline.grid].map(|each| terms.resolve_all(each.iter().copied()));
        // Cores that write different views do not share out one grid.
        let outputs = pipeline.operands.iter().filter(|mapped| mapped.blocked.operand.output);
        let views = terms.resolve_all(outputs.flat_map(|mapped| mapped.view.iter().copied()));
        let uneven = terms
            .variables(grid.into_iter().chain(views).chain(place.bounds()).chain(place.conditions.iter().copied()));
        let cores = terms.variables(offsets).into_iter();
        let cores =
            cores.map(|core| self.record.axes.iter().copied().find(|axis| axis.0 == core && !uneven.contains(&core)));
        cores.collect::<Option<_>>().unwrap_or_default()
    }

    /// Declares the variables from outside, and returns whether that took any assumption.
    fn capture(&mut self, axes: &[(Var, Term)], pipeline: &Pipeline, place: &Placement) -> bool {
        let mut facts = place.conditions.iter().copied().collect_vec();
        for (var, bounds) in
            axes.iter().map(|&(axis, size)| (axis, Some([ZERO, size]))).chain(place.loops.iter().copied())
        {
            let terms = &mut self.record.terms;
            let prefix = if is_of_a_step(terms, pipeline, var) { "" } else { "outer_" };
            let (name, own) = (self.names.fresh(&format!("{prefix}{}", terms[var].hint)), terms.var(var));
            let [min, max] = match bounds.map(|bounds| (bounds, bounds.map(|end| terms.value(end)))) {
                Some((_, [Some(start), Some(stop)])) if start < stop => [start, stop - 1],
                Some(([start, stop], _)) => {
                    facts.extend([terms.le(start, own), terms.lt(own, stop)]);
                    [i32::MIN, i32::MAX]
                }
                None => [i32::MIN, i32::MAX],
            };
            let text = match terms.unknown(var) {
                Some(unknown) => {
                    let inexact = format!("`{name}` is not known: {}", unknown.reason);
                    let table = json!({ "name": name, "shape": [], "min": min, "max": max, "inexact": inexact });
                    self.declarations.add(Section::Tables, &name, table);
                    format!("{name}[...]")
                }
                None => {
                    self.declarations.add(Section::Params, &name, json!({ "min": min, "max": max }));
                    // A spec takes a parameter of one value for a Python integer, which does not wrap.
                    if min == max { format!("traced({name})") } else { name }
                }
            };
            self.names.everywhere.insert(var, text);
            self.captured.push(var);
        }
        let kept = facts.iter().filter_map(|&fact| self.size_text(fact)).collect_vec();
        let tests = self.record.scope_terms(&pipeline.scope).into_iter().chain(axes.iter().map(|axis| axis.1));
        let tests = self.record.terms.resolve_all(tests.collect_vec());
        if kept.len() < facts.len() || self.is_inexact(&tests) {
            self.doubt = Some("the pipeline runs under a condition that may rule this out".into());
        }
        kept.iter().for_each(|fact| self.declarations.assume(fact.clone()));
        !kept.is_empty()
    }

    fn grid_size(&mut self, size: Term) -> serde_json::Value {
        let (size, terms) = (self.record.terms.resolve(size), &mut self.record.terms);
        let size = if terms.value(size).is_some_and(|size| size < 0) { terms.intern(Node::Traced(size)) } else { size };
        self.size(size).unwrap_or_else(|| {
            let name = self.names.fresh("pipeline_size");
            let inexact = format!("`{name}` is computed in too many steps to write out");
            self.declarations.add(Section::Tables, &name, json!({ "name": name, "shape": [], "inexact": inexact }));
            format!("{name}[...]").into()
        })
    }
}
