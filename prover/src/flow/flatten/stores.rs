//! Decides which of a GPU kernel's stores can be compared for races, and says so of the rest.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::Context;
use crate::flow::record::Site;
use crate::spec::program::RefId;
use crate::spec::{RuleId, Target};

impl Context<'_> {
    /// Stores with one name are taken to be to one array, and to the operand of that name.
    pub(super) fn array_name(&self, id: RefId) -> String {
        let (program, label) = (self.program, &self.program[id].label);
        let operands = || program.operands.iter().map(|blocked| (blocked.block, &blocked.operand.label.name));
        let own = operands().find(|pair| pair.0 == id).filter(|_| program[id].output).map(|pair| pair.1.clone());
        let is_taken = operands().any(|(other, name)| other != id && name == label)
            || self.record.shared.iter().any(|&other| other < id && program[other].label == *label);
        own.unwrap_or_else(|| if is_taken { format!("{label} #{}", id.0) } else { label.clone() })
    }

    /// Stores are compared index by index, so all those to one array must see it under one shape.
    pub(super) fn comparable(&mut self, sites: &[Site], compared: &FxHashSet<RefId>) -> FxHashSet<RefId> {
        let stores = sites.iter().filter_map(|site| {
            Some((site.writes.filter(|id| compared.contains(id))?, (&site.name, &site.route, site.dtype)))
        });
        let (views, program) = (stores.unique().counts_by(|pair| pair.0), self.program);
        for id in self.record.shared.iter().copied().sorted().filter(|&id| program[id].kept).collect_vec() {
            let (label, through_an_alias) = (&program[id].label, self.is_stored_through_an_alias(id));
            let reasons = [
                (views.get(&id) > Some(&1), "is stored to under more than one shape, which gridproof does not compare"),
                (through_an_alias, "is also stored to through the input that it aliases"),
            ];
            for (_, reason) in reasons.into_iter().filter(|pair| pair.0) {
                self.unchecked(
                    label,
                    RuleId::ParallelRace,
                    format!("`{label}` {reason}"),
                    program.launch.label.origin.as_ref(),
                );
            }
        }
        views.into_iter().filter(|&(_, count)| count == 1).map(|pair| pair.0).collect()
    }

    fn is_stored_through_an_alias(&self, id: RefId) -> bool {
        let (program, is_stored) = (self.program, |id: RefId| self.record.stores[id.0] > 0);
        let chain = |id: RefId| std::iter::successors(Some(id), |&id| program[id].alias).take(program.refs.len());
        let mut others = (0..program.refs.len()).map(RefId).filter(|&other| other != id && is_stored(other));
        let is_named = program[id].alias.is_some() || program.refs.iter().any(|other| other.alias == Some(id));
        let operands = || program.operands.iter();
        // An output that does not say which input it is aliased to may be aliased to any.
        let is_anonymous = !is_named && operands().any(|blocked| blocked.block == id && blocked.operand.aliased);
        let is_the_same = |other: RefId| match is_anonymous {
            true => operands().any(|blocked| blocked.block == other && !blocked.operand.output),
            false => program[id].alias.is_some() && chain(other).any(|each| chain(id).contains(&each)),
        };
        is_stored(id) && others.any(is_the_same)
    }

    /// Whether programs that share a block of it surely collide.
    pub(super) fn is_stored_whole(&self, id: RefId) -> bool {
        let mut stores = self.record.sites.iter().filter(|site| site.writes == Some(id)).peekable();
        let is_whole = |site: &Site| {
            site.route.is_empty() && site.chain.len() == 1 && site.scope.is_empty() && site.keys.is_empty()
        };
        // Only there does each chain start with the block's window.
        self.program.launch.target == Target::Triton
            && self.record.wait.is_none()
            && stores.peek().is_some()
            && stores.all(is_whole)
    }
}
