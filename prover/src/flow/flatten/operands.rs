//! Writes inputs and outputs.

use itertools::Itertools;
use rustc_hash::FxHashSet;
use serde_json::json;

use super::Context;
use super::document::{Document, keys_of, source};
use crate::flow::record::{Item, Mapped};
use crate::flow::terms::{Node, Var, ZERO};
use crate::spec::graph::{Expr, Graph, Op};
use crate::spec::program::RefId;
use crate::spec::{Keys, RuleId, Target};

/// The rules that say whether an output ends up with the right contents.
pub const CONTENT_RULES: &[RuleId] =
    &[RuleId::Revisit, RuleId::WindowOverlap, RuleId::Coverage, RuleId::ParallelRace, RuleId::Injective];

impl Context<'_> {
    /// Returns the refs whose stores are to be compared, since no block rule speaks for them.
    pub(super) fn add_launch_operands(&mut self, document: &mut Document) -> FxHashSet<RefId> {
        let mut compared = self.record.shared.clone();
        let axes = self.record.axes[..self.program.launch.grid.len()].iter().map(|axis| axis.0).collect_vec();
        for mapped in std::mem::take(&mut self.record.operands) {
            let (id, operand) = (mapped.blocked.block, &mapped.blocked.operand);
            if operand.is_pipelined_output() && self.is_stored_whole(id) {
                compared.remove(&id);
            }
            let keys = keys_of(json!({ "stores_checked": operand.output && compared.contains(&id) }));
            let waived = if operand.output && !self.program[id].kept { CONTENT_RULES } else { &[] };
            self.add_operand(document, &mapped, &axes, waived, keys);
        }
        compared
    }

    pub(super) fn add_operand(
        &mut self,
        document: &mut Document,
        mapped: &Mapped,
        axes: &[Var],
        waived: &[RuleId],
        more: Keys,
    ) {
        let operand = &mapped.blocked.operand;
        let (label, allow) = (&operand.label, operand.label.allow.iter().chain(waived).copied().unique().collect_vec());
        let shape = if mapped.blocked.of.is_some() { self.shape(&mapped.shape).map(Some) } else { Ok(None) };
        let (items, shape) = match mapped.results.clone().and_then(|items| Ok((items, shape?))) {
            Ok(known) => known,
            Err(reason) => {
                let order =
                    if self.program.launch.target == Target::Tpu { RuleId::Revisit } else { RuleId::ParallelRace };
                let rules =
                    [RuleId::BlockBounds, RuleId::Coverage, order].into_iter().take(if operand.output { 3 } else { 1 });
                let arithmetic = may_be_undefined(&self.program.graph, operand.map()).then_some(RuleId::Arithmetic);
                for rule in rules.chain(arithmetic).filter(|rule| !allow.contains(rule)) {
                    self.unchecked(&label.name, rule, reason.clone(), label.origin.as_ref());
                }
                return;
            }
        };
        let terms = &mut self.record.terms;
        let mut items = items.into_iter().map(|item| item.map(|term| terms.resolve(term))).collect_vec();
        // JAX takes only a map of literal zeros for no map at all, and not one that merely comes to zero.
        let is_literal = operand.map().into_iter().all(|result| self.program.graph.constant(result).is_some());
        let is_zero = items.iter().all(|&item| item == Item::At(ZERO));
        if is_zero && !is_literal {
            items[0] = Item::At(terms.intern(Node::Traced(ZERO)));
        }
        let (show, _) = self.printer(&items.iter().flat_map(|item| item.terms()).collect_vec(), [].into_iter());
        let results = items.iter().map(|&item| match item {
            Item::Slice { start, size, .. } => format!("ds({}, {})", show.text(start), show.text(size)),
            Item::At(at) | Item::Gather(at) => show.text(at).to_owned(),
        });
        let results = results.collect_vec().join(", ") + if items.len() == 1 { "," } else { "" };
        let lambda = format!("lambda {}", axes.iter().map(|axis| &self.names.everywhere[axis]).join(", "));

        let mut keys = mapped.blocked.written.clone();
        keys.shift_remove("stores_checked");
        keys.extend(
            shape.into_iter().flat_map(|shape| keys_of(json!({ "shape": shape, "dtype": operand.dtype.name }))),
        );
        keys.extend(more.into_iter().chain(keys_of(json!({
            "index_map": (!is_zero || !is_literal).then(|| format!("{}: ({results})", lambda.trim_end())),
            "let": show.lets,
            "allow": allow.iter().map(|rule| rule.name()).collect_vec(),
            "source": source(label.origin.as_ref()),
        }))));
        // Its ref keeps it apart from another operand with the same name and keys.
        keys.insert("name".into(), mapped.blocked.block.0.into());
        document.add(if operand.output { "outputs" } else { "inputs" }, &label.name, keys).block =
            Some(mapped.blocked.block);
    }
}

/// Whether they divide or shift by anything but a harmless constant.
fn may_be_undefined(graph: &Graph, roots: impl IntoIterator<Item = Expr>) -> bool {
    graph.cone(roots).into_iter().any(|expr| match graph[expr].op {
        Op::Binary(op, _, by) => op.may_be_undefined(graph.constant(by)),
        _ => false,
    })
}
