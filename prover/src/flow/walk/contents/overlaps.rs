//! Claims about where stores land: inside the array, apart between cores, and in time for an aliased input.

use super::blocks::Visit;
use super::{Holder, Store, Storing};
use crate::flow::record::Claim;
use crate::flow::terms::{FALSE, ONE, TRUE, Term, Var, ZERO};
use crate::flow::walk::Walk;
use crate::spec::Target;
use crate::spec::program::{Blocked, RefId};

/// Each is compared with every other.
const MOST_RIVALS: usize = 24;

impl Walk<'_> {
    pub(super) fn stores_to(&mut self, of: RefId, wanted: impl Fn(Storing) -> bool) -> Vec<Store> {
        self.shade().stores.iter().filter(|it| it.holder == Holder::Ref(of) && wanted(it.how)).cloned().collect()
    }

    /// That some of each TMA store lies inside the array. `None` if there are none.
    pub(super) fn none_is_lost(&mut self, of: RefId) -> Option<Vec<Claim>> {
        let (stores, extents) = (self.stores_to(of, |how| how == Storing::Clipped), self.extents(of, false));
        let claims = stores.iter().map(|Store { view, scope, .. }| {
            let last: Vec<Term> = view.shape.iter().map(|&size| self.record.terms.offset(size, -1)).collect();
            let corners = [vec![ZERO; last.len()], last].map(|lane| self.back_through(&view.turns, &lane));
            let [Some(first), Some(last)] = corners else { return Claim { scope: scope.clone(), condition: FALSE } };
            let (terms, axes) = (&mut self.record.terms, first.into_iter().zip(last).zip(&extents));
            let meets: Vec<Term> =
                axes.flat_map(|((first, last), &size)| [terms.lt(first, size), terms.le(ZERO, last)]).collect();
            Claim { scope: scope.clone(), condition: terms.all(meets) }
        });
        Some(claims.collect()).filter(|_| !stores.is_empty())
    }

    fn parallel_axes(&self) -> Vec<Var> {
        let axes = self.record.axes.iter().zip(&self.program.launch.grid);
        axes.filter(|(axis, own)| own.parallel && axis.1 != ONE).map(|(axis, _)| axis.0).collect()
    }

    /// That no two TPU cores store to one element themselves. `None` if they make no such store.
    pub(super) fn cores_keep_apart(&mut self, of: RefId) -> Option<Vec<Claim>> {
        let (stores, cores) = (self.stores_to(of, |how| how == Storing::Plain), self.parallel_axes());
        (self.program.launch.target == Target::Tpu && !cores.is_empty() && !stores.is_empty()).then_some(())?;
        if stores.len() > MOST_RIVALS {
            return Some(vec![Claim { scope: vec![], condition: FALSE }]);
        }
        let cores: Vec<Term> = cores.into_iter().map(|core| self.record.terms.var(core)).collect();
        let pairs = (0..stores.len()).flat_map(|later| (0..=later).map(move |earlier| (earlier, later)));
        let claims = pairs.map(|(earlier, later)| {
            let ends = [earlier, later].map(|at| self.any_element_stored(&stores[at]));
            let [Some((is_on, place)), Some((is_other_on, other))] = ends else {
                return Claim { scope: stores[earlier].scope.clone(), condition: FALSE };
            };
            let reached = [self.in_the_grid(), self.reached(&stores[later].scope), is_other_on];
            let roots = [&[self.record.terms.all(reached)], &cores[..], &other].concat();
            let theirs = self.afresh(&roots, &[], |_| true);
            let (same_core, meets) =
                (self.are_equal(&cores, &theirs[1..]), self.are_equal(&place, &theirs[1 + cores.len()..]));
            let collide = self.record.terms.all([is_on, theirs[0], meets]);
            Claim { scope: stores[earlier].scope.clone(), condition: self.pick_one(collide, same_core, TRUE) }
        });
        Some(claims.collect())
    }

    fn in_the_grid(&mut self) -> Term {
        let (axes, terms) = (self.record.axes.clone(), &mut self.record.terms);
        let (index, sizes): (Vec<Term>, Vec<Term>) =
            axes.into_iter().map(|(axis, size)| (terms.var(axis), size)).unzip();
        self.within(&index, &sizes)
    }

    /// Whether a lane is on, and where it goes.
    fn any_element_stored(&mut self, store: &Store) -> Option<(Term, Vec<Term>)> {
        let (lane, inside) = self.any_index(&store.view.shape);
        let on = store.mask.map_or(TRUE, |mask| self.broadcast(mask, &lane));
        Some((self.record.terms.all([inside, on]), self.back_through(&store.view.turns, &lane)?))
    }

    /// That an aliased output does not return to a block while that may still be on its way back, if the input is read.
    pub(super) fn returns_late(&mut self, of: RefId) -> Option<Vec<Claim>> {
        let program = self.program;
        let (output, input) = (program.operand_of(of)?, program.operand_of(program[of].alias?)?);
        let is_read = program.statements().any(|it| it.views().iter().any(|view| view.of == input.block));
        (program.launch.target == Target::Tpu && program.is_staged(output) && program.is_staged(input) && is_read)
            .then_some(())?;
        let Visit { index, digits, scope, .. } = self.shade().visits.iter().find(|visit| visit.block == of)?.clone();
        let axes = self.record.axes.iter().zip(&program.launch.grid);
        let is_ordered = axes.filter(|(axis, own)| !own.parallel && axis.1 != ONE).count() == digits.len();
        let Some(index) = index.filter(|_| is_ordered) else {
            return Some(vec![Claim { scope: vec![], condition: FALSE }]);
        };

        let ((_, next), (_, before)) =
            (self.at_a_neighbour(&index, &digits, 1), self.at_a_neighbour(&index, &digits, -1));
        let step: Vec<Term> = digits.iter().map(|digit| self.record.terms.var(digit.0)).collect();
        let roots = [&[self.in_the_grid()], &step[..], &index, &before].concat();
        let pairs: Vec<(Var, Term)> = digits.iter().map(|digit| (digit.0, self.afresh_variable(digit.0))).collect();
        let later = self.afresh(&roots, &pairs, |_| false);
        let (later_step, rest) = later[1..].split_at(step.len());
        let follows = step.iter().zip(later_step).rfold(FALSE, |follows, (&now, &then)| {
            let terms = &mut self.record.terms;
            let (is_same, is_less) = (terms.eq(now, then), terms.lt(now, then));
            terms.choose(is_same, follows, is_less)
        });
        let has_two =
            |blocked: &Blocked| blocked.operand.buffers.is_none_or(|count| count <= 2) && !blocked.operand.lookahead;
        let is_quick =
            if has_two(input) && has_two(output) { self.are_equal(&next, &rest[index.len()..]) } else { TRUE };
        let returns = [later[0], follows, self.are_equal(&index, rest), is_quick];
        let returns = self.record.terms.all(returns);
        Some(vec![Claim { scope, condition: self.record.terms.not(returns) }])
    }
}
