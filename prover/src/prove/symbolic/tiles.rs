//! What a site or a pipeline's block takes from each axis of its array, as terms.

use super::Symbolic;
use crate::logic::{FALSE, ONE, TRUE, Term, Terms, ZERO};
use crate::spec::{Block, IndexKind, Subject, Visible};

#[derive(Clone, Copy)]
pub struct Taken {
    pub extent: Term,
    pub offset: Term,
    pub size: Term,
    /// Whether it skips nothing.
    pub is_dense: Term,
    pub is_static: bool,
    /// Whether its size may differ from point to point.
    size_changes: bool,
    pub visible: Option<Visible>,
}

impl Symbolic<'_> {
    pub fn taken(&mut self, subject: Subject) -> Vec<Taken> {
        let mut axes = if let Subject::Site(_) = subject { self.by_a_site(subject) } else { self.by_a_block(subject) };
        let visible = self.spec.placed(subject).into_iter().flat_map(|placed| placed.visible.iter().rev());
        axes.iter_mut().rev().zip(visible).for_each(|(axis, &visible)| axis.visible = Some(visible));
        if axes.iter().any(|axis| axis.visible.is_some()) {
            for axis in axes.iter_mut().filter(|axis| axis.size_changes) {
                axis.visible.get_or_insert(Visible::NOTHING).size.get_or_insert(1);
            }
        }
        axes
    }

    fn by_a_site(&mut self, subject: Subject) -> Vec<Taken> {
        let (site, graph) = (self.site(subject), &self.spec.graph);
        let view = self.view(site);
        let whole = |(&extent, offset)| Taken {
            extent,
            offset,
            size: extent,
            is_dense: TRUE,
            is_static: true,
            size_changes: false,
            visible: None,
        };
        let mut axes: Vec<Taken> = view.array.iter().zip(view.origin(&mut self.terms)).map(whole).collect();
        let mut is_kept = vec![true; axes.len()];
        for (cuts, indexer) in view.levels.iter().zip(&site.indexers) {
            let open = axes.iter_mut().zip(&mut is_kept).filter(|pair| *pair.1);
            for ((axis, is_kept), (cut, index)) in open.zip(cuts.iter().zip(indexer)) {
                let dense = [axis.is_dense, self.terms.le(cut.step, ONE)];
                (axis.size, axis.is_dense, *is_kept) = (cut.size, self.terms.all(dense), cut.keeps_axis);
                axis.is_static &= graph.uses(index.exprs()).is_static();
                axis.size_changes = match index.kind {
                    IndexKind::Ds { size, .. } => !graph[size].uses.is_static(),
                    _ => axis.size_changes && cut.keeps_axis,
                };
            }
        }
        axes
    }

    fn by_a_block(&mut self, subject: Subject) -> Vec<Taken> {
        let axes = self.operand(subject).dims.iter().map(|dim| {
            let (extent, size, index) = (self.term(dim.extent), self.block_size(dim), self.term(dim.index));
            let (offset, visible) = match dim.block {
                Block::Element { .. } | Block::Bounded { .. } => (index, Some(Visible::NOTHING)),
                Block::Whole | Block::Blocked(_) | Block::Squeezed => (self.terms.mul(index, size), None),
            };
            Taken {
                extent,
                offset,
                size: self.terms.min(size, extent),
                is_dense: TRUE,
                is_static: false,
                size_changes: false,
                visible,
            }
        });
        axes.collect()
    }
}

pub fn truth(holds: bool) -> Term {
    if holds { TRUE } else { FALSE }
}

pub fn is_multiple(t: &mut Terms, value: Term, of: i128) -> Term {
    let divisor = t.int(of);
    let remainder = t.modulo(value, divisor);
    t.eq(remainder, ZERO)
}

impl Taken {
    pub fn has_a_static_size(&self) -> bool {
        self.visible.is_none_or(|it| it.size.is_none())
    }

    pub fn is_whole(&self, t: &mut Terms) -> Term {
        if self.has_a_static_size() { t.eq(self.size, self.extent) } else { FALSE }
    }

    pub fn is_seen_constant(&self) -> bool {
        self.visible.map_or(self.is_static, |it| it.constant)
    }

    pub fn is_seen_to_start_at(&self, t: &mut Terms, tile: i128) -> Term {
        self.visible.map_or_else(|| is_multiple(t, self.offset, tile), |it| truth(it.at_least % tile == 0))
    }

    pub fn is_seen_to_take(&self, t: &mut Terms, tile: i128) -> Term {
        self.visible
            .and_then(|it| it.size)
            .map_or_else(|| is_multiple(t, self.size, tile), |size| truth(size % tile == 0))
    }

    pub fn may_be_seen_to_start_at(&self, tile: i128) -> bool {
        self.visible.and_then(|it| it.at_most).is_none_or(|most| most % tile == 0)
    }
}
