//! Views over terms, and how an index of a view leads to an index of its ref and back.

use super::Walk;
use super::arrays::Value;
use crate::flow::record::Item;
use crate::flow::terms::{TRUE, Term, ZERO};
use crate::spec::Dtype;
use crate::spec::graph::Binary;
use crate::spec::program::{self, Change, RefId, View};

#[derive(Clone)]
pub struct Seen {
    pub of: RefId,
    pub turns: Vec<Turn>,
    pub shape: Vec<Term>,
}

/// One step of a view, with the shapes on each side of it.
#[derive(Clone)]
pub struct Turn {
    pub how: How,
    pub before: Vec<Term>,
    pub after: Vec<Term>,
}

#[derive(Clone)]
pub enum How {
    /// `gathered` are the axes of the result that its arrays make.
    Index {
        picks: Vec<Pick>,
        gathered: std::ops::Range<usize>,
    },
    Reshape,
    Transpose(Vec<usize>),
    Recast {
        dtype: Option<Dtype>,
        label: String,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Pick {
    Plain(Item),
    Array(Value),
}

impl Turn {
    pub fn picks(&self) -> Option<&[Pick]> {
        if let How::Index { picks, .. } = &self.how { Some(picks) } else { None }
    }

    pub fn gathers(&self) -> bool {
        self.picks().is_some_and(|picks| picks.iter().any(|pick| matches!(pick, Pick::Array(_))))
    }

    pub fn is_whole(&self) -> bool {
        let is_all = |(pick, &extent): (&Pick, &Term)| *pick == Pick::Plain(Item::whole(extent));
        self.picks().is_some_and(|picks| picks.iter().zip(&self.before).all(is_all))
    }
}

impl Walk<'_> {
    pub(super) fn see(&mut self, view: &View) -> Seen {
        let (mut shape, mut turns) = (self.terms(&self.program[view.of].shape), Vec::new());
        for step in &view.steps {
            let how = match &step.change {
                Change::Index { items, gathered, gathered_at } => {
                    let picks = items.iter().zip(&shape).map(|(item, &extent)| self.pick(item, extent)).collect();
                    How::Index { picks, gathered: *gathered_at..gathered_at + gathered.len() }
                }
                Change::Reshape => How::Reshape,
                Change::Transpose { order } => How::Transpose(order.clone()),
                Change::Recast { dtype, label } => How::Recast { dtype: *dtype, label: label.clone() },
            };
            let after = self.terms(&step.shape);
            turns.push(Turn { how, before: std::mem::replace(&mut shape, after.clone()), after });
        }
        Seen { of: view.of, turns, shape }
    }

    fn pick(&mut self, item: &program::Item, extent: Term) -> Pick {
        match *item {
            program::Item::At(at) => Pick::Plain(Item::At(self.term(at))),
            program::Item::Whole => Pick::Plain(Item::whole(extent)),
            program::Item::Slice { start, size, stride } => {
                Pick::Plain(Item::Slice { start: self.term(start), size: self.term(size), stride })
            }
            program::Item::Array(local) => Pick::Array(self.value(program::Value::Array(local))),
        }
    }

    /// Where an element of the view is, before these turns. `None` if one of them makes other elements.
    pub(super) fn back_through(&mut self, turns: &[Turn], index: &[Term]) -> Option<Vec<Term>> {
        turns.iter().rev().try_fold(index.to_vec(), |index, turn| match &turn.how {
            How::Index { picks, gathered } => {
                let mut along = index[..gathered.start].iter().chain(&index[gathered.end..]);
                let coordinates = picks.iter().map(|pick| match *pick {
                    Pick::Plain(Item::Slice { start, stride, .. }) => {
                        let offset = self.record.terms.with(Binary::Mul, *along.next()?, stride as i32);
                        Some(self.record.terms.add(start, offset))
                    }
                    Pick::Plain(Item::At(at) | Item::Gather(at)) => Some(at),
                    Pick::Array(array) => Some(self.broadcast(array, &index[gathered.clone()])),
                });
                coordinates.collect()
            }
            How::Reshape => Some(self.record.terms.reshape(&index, &turn.after, &turn.before)),
            How::Transpose(order) => {
                (0..order.len()).map(|axis| Some(index[order.iter().position(|&it| it == axis)?])).collect()
            }
            How::Recast { .. } => None,
        })
    }

    /// Whether the view has the ref's element at `place`, and at which index. `None` if that cannot be worked out.
    pub(super) fn find_in(&mut self, view: &Seen, place: &[Term]) -> Option<(Term, Vec<Term>)> {
        let (terms, mut inside, mut index) = (&mut self.record.terms, Vec::new(), place.to_vec());
        for turn in &view.turns {
            index = match &turn.how {
                How::Index { picks, .. } => {
                    let mut kept = Vec::new();
                    for ((pick, &at), &extent) in picks.iter().zip(&index).zip(&turn.before) {
                        match *pick {
                            Pick::Plain(item) if item == Item::whole(extent) => kept.push(at),
                            Pick::Plain(Item::At(own)) => inside.push(if own == at { TRUE } else { terms.eq(own, at) }),
                            Pick::Plain(Item::Slice { start, size, stride: stride @ 1.. }) => {
                                let offset = terms.sub(at, start);
                                let lane = terms.with(Binary::FloorDiv, offset, stride as i32);
                                let between = if stride == 1 {
                                    ZERO
                                } else {
                                    terms.with(Binary::FloorMod, offset, stride as i32)
                                };
                                inside.extend([terms.eq(between, ZERO), terms.below(lane, size)]);
                                kept.push(lane);
                            }
                            _ => return None,
                        }
                    }
                    kept
                }
                How::Reshape => terms.reshape(&index, &turn.before, &turn.after),
                How::Transpose(order) => order.iter().map(|&axis| index[axis]).collect(),
                How::Recast { .. } => return None,
            };
        }
        Some((terms.all(inside), index))
    }
}
