//! Turns one use of a view into the sites of a spec.

use super::Walk;
use super::arrays::Value;
use super::blocks::Window;
use super::views::{How, Pick, Seen, Turn};
use crate::flow::record::{Frame, Item, Role, Section, Site};
use crate::flow::terms::{Term, Time};
use crate::spec::program::RefKind;
use crate::spec::{Dtype, Keys, NoteKind, RuleId, Target};

/// How a view is used.
pub struct Touch {
    pub section: Section,
    pub mask: Option<Value>,
    pub stores: bool,
    /// Only some unknown part of the view is touched.
    pub partly: bool,
    pub remote: bool,
    pub role: Option<Role>,
    pub keys: Keys,
    pub smem_shape: Option<Vec<Term>>,
}

impl Default for Touch {
    fn default() -> Self {
        Touch {
            section: Section::Accesses,
            mask: None,
            stores: false,
            partly: false,
            remote: false,
            role: None,
            keys: Keys::new(),
            smem_shape: None,
        }
    }
}

/// The indexers between one change of shape and the next. A site can describe only one such stretch.
struct Stretch {
    name: String,
    shape: Vec<Term>,
    dtype: Option<Dtype>,
    /// Their positions among the view's turns.
    turns: std::ops::Range<usize>,
}

impl Walk<'_> {
    pub(super) fn touch(&mut self, view: &Seen, mut how: Touch) {
        let (own, target) = (&self.program[view.of], self.program.launch.target);
        if let RefKind::Barrier { arrivals, orders_tensor_core, named, .. } = own.kind {
            // The hardware's own barriers are no array of the kernel's.
            if named {
                return;
            }
            (how.section, how.stores) = (Section::Barriers, false);
            how.keys.insert("num_arrivals".into(), arrivals.to_string().into());
            how.keys.insert("orders_tensor_core".into(), orders_tensor_core.into());
            if view.turns.iter().any(|turn| turn.picks().is_none() || turn.gathers()) {
                let message = "a barrier can only be indexed, and only with integers and slices";
                return self.note(&own.label, RuleId::BarrierIndex, message.into(), NoteKind::Rejected);
            }
        }
        let is_compared = how.stores && self.record.shared.contains(&view.of) && own.kept;
        let mut unchecked = Vec::new();
        let after_a_gather = view.turns.iter().skip_while(|turn| !turn.gathers()).skip(1);
        if after_a_gather.clone().any(|turn| turn.picks().is_some() && !turn.is_whole()) {
            unchecked.push((RuleId::RefBounds, "an index into a view that was made with an index array"));
        }
        match self.sites(view, &how) {
            Some(sites) => {
                if how.section == Section::Copies && target == Target::MosaicGpu && sites.len() > 1 {
                    unchecked
                        .push((RuleId::TmaStride, "the strides of a view that is indexed, reshaped and indexed again"));
                }
                if is_compared && sites.len() > 1 {
                    unchecked
                        .push((RuleId::ParallelRace, "a store to a view that is indexed, reshaped and indexed again"));
                }
                self.record.sites.extend(sites);
            }
            None => {
                let rules = [RuleId::RefBounds].into_iter().chain(is_compared.then_some(RuleId::ParallelRace));
                unchecked.extend(
                    rules.map(|rule| (rule, "a mask or an index array on a view that changes the element type")),
                );
            }
        }
        for (rule, what) in unchecked {
            self.note(&own.label, rule, format!("gridproof does not follow {what}"), NoteKind::Unchecked);
        }
    }

    /// The last is the one that describes the use. Any others check a view that was then reshaped.
    fn sites(&mut self, view: &Seen, how: &Touch) -> Option<Vec<Site>> {
        let (label, shared) = (&self.program[view.of].label, self.record.shared.contains(&view.of));
        // Triton does not clip a block to its array, so an access must fit both. And stores are compared in the array.
        let is_placed = |window: &&Window| self.program.launch.target == Target::Triton || (shared && !window.is_whole);
        let window = self.windows.get(&view.of).filter(is_placed);
        let turns: Vec<Turn> =
            window.and_then(|it| it.turn.clone()).into_iter().chain(view.turns.iter().cloned()).collect();
        let shape = turns.first().map_or(&view.shape, |turn| &turn.before).clone();
        let stretches = stretches(&turns, label, shape, self.program[view.of].dtype);

        let by_lane = how.mask.is_some() || turns.iter().any(Turn::gathers);
        let indexed: Vec<&Stretch> =
            stretches.iter().filter(|it| !turns[it.turns.clone()].iter().all(Turn::is_whole)).collect();
        let whole = if how.section == Section::Accesses && !by_lane { stretches.first() } else { stretches.last() }?;
        let (&main, earlier) = indexed.split_last().unwrap_or((&whole, &[]));
        let mut sites = Vec::new();
        for stretch in earlier {
            let mut site = self.site(view, stretch, &turns, Section::Accesses);
            let reason = format!("only part of this view of `{label}` is used, under another shape");
            site.scope.push(Frame::Guard(self.record.maybe(reason, Time::LAST)));
            if turns[stretch.turns.clone()].iter().any(Turn::gathers) {
                return None;
            }
            sites.push(site);
        }

        let mut site = Site {
            role: how.role,
            keys: how.keys.clone(),
            smem_shape: how.smem_shape.clone(),
            ..self.site(view, main, &turns, how.section)
        };
        site.trivial = indexed.is_empty() && how.section == Section::Accesses && how.keys.is_empty();
        if how.partly {
            let reason = format!("gridproof does not follow which part of this view of `{label}` is used");
            site.scope.push(Frame::Guard(self.record.maybe(reason, Time::LAST)));
        }
        if by_lane && (!indexed.is_empty() || shared) {
            self.spell_out_lanes(&mut site, view, &turns, main, how.mask)?;
        }
        if how.stores && shared {
            // A store under a second change of shape cannot be compared with the others.
            (site.trivial, site.writes) = (false, earlier.is_empty().then_some(view.of));
            if how.remote {
                let reason = format!("this store to `{label}` may go to another device");
                site.scope.push(Frame::Guard(self.record.maybe(reason, Time::LAST)));
            }
        }
        sites.push(site);
        Some(sites)
    }

    fn site(&self, view: &Seen, stretch: &Stretch, turns: &[Turn], section: Section) -> Site {
        let plain = |pick: &Pick| if let Pick::Plain(item) = pick { Some(*item) } else { None };
        let chain = turns[stretch.turns.clone()]
            .iter()
            .filter_map(Turn::picks)
            .map(|picks| picks.iter().filter_map(plain).collect());
        let changes = turns[..stretch.turns.start].iter().filter(|turn| turn.picks().is_none());
        let order = |turn: &Turn| if let How::Transpose(order) = &turn.how { order.clone() } else { vec![] };
        Site {
            section,
            route: changes.map(|turn| (order(turn), turn.after.clone())).collect(),
            shape: stretch.shape.clone(),
            dtype: stretch.dtype,
            chain: chain.collect(),
            origin: self.origin(),
            uses: self.statement.iter().map(|statement| (statement.id, Some(view.of))).collect(),
            ..Site::bare(&stretch.name, self.scope.clone())
        }
    }

    /// Replaces the end of the chain by the index of one element, under its mask.
    fn spell_out_lanes(
        &mut self,
        site: &mut Site,
        view: &Seen,
        turns: &[Turn],
        main: &Stretch,
        mask: Option<Value>,
    ) -> Option<()> {
        let lanes = self.lanes(&view.shape);
        let first_gather = main.turns.clone().find(|&at| turns[at].gathers());
        let kept = first_gather.unwrap_or(main.turns.end);
        let index = self.back_through(&turns[kept..], &lanes)?;
        // Only a TensorCore refuses index arrays, and that rule must see them.
        let on_a_tensor_core = self.program.launch.target == Target::Tpu && !self.program.sparse_core;
        let picks = first_gather.filter(|_| on_a_tensor_core).and_then(|at| turns[at].picks()).unwrap_or_default();
        let items = index.into_iter().enumerate().map(|(axis, at)| match picks.get(axis) {
            Some(Pick::Array(_)) => Item::Gather(at),
            _ => Item::At(at),
        });
        site.chain.truncate(kept - main.turns.start);
        site.chain.push(items.collect());
        if let Some(mask) = mask {
            let on = self.broadcast(mask, &lanes);
            site.scope.push(Frame::Guard(self.record.terms.truth(on)));
        }
        Some(())
    }
}

fn stretches(turns: &[Turn], label: &str, shape: Vec<Term>, dtype: Option<Dtype>) -> Vec<Stretch> {
    let mut found = vec![Stretch { name: label.to_owned(), shape, dtype, turns: 0..0 }];
    for (at, turn) in turns.iter().enumerate() {
        let last = found.len() - 1;
        let (word, dtype) = match &turn.how {
            How::Index { .. } => {
                found[last].turns.end = at + 1;
                continue;
            }
            How::Reshape => ("reshaped", found[last].dtype),
            How::Transpose(_) => ("transposed", found[last].dtype),
            How::Recast { dtype, label } => (label.as_str(), dtype.or(found[last].dtype)),
        };
        let name = format!("{label} {word}").trim_end().to_owned();
        found.push(Stretch { name, shape: turn.after.clone(), dtype, turns: at + 1..at + 1 });
    }
    found
}
