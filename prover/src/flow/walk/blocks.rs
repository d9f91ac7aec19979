//! Index maps, the windows that they give, and pipelines.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Walk;
use super::accesses::Touch;
use super::memory::Contents;
use super::sharing::{may_store, written_by};
use super::views::{How, Pick, Seen, Turn};
use crate::flow::record::{self, Item, Mapped};
use crate::flow::terms::{Kind, ONE, TRUE, Term, Time, ZERO};
use crate::spec::graph::Expr;
use crate::spec::program::{Blocked, Owner, Pipeline, RefId, Statement};
use crate::spec::{Block, Result, Target};

/// The part of an array that an operand's ref is, at this step.
pub struct Window<'p> {
    pub blocked: &'p Blocked,
    /// `None` if it is not a plain slice.
    pub turn: Option<Turn>,
    pub is_whole: bool,
    /// Each axis that is a `BoundedSlice`, with where the slice ends.
    ends: Vec<(usize, Term)>,
}

impl<'p> Walk<'p> {
    pub(super) fn launch_operands(&mut self) {
        let program = self.program;
        // A map may run ahead of the body, so it can rely only on refs that never change.
        for id in (0..program.refs.len()).map(RefId) {
            if self.sharing.stores[id.0] == 0 {
                self.bear(id);
            }
        }
        for blocked in &program.operands {
            let extents: Vec<Expr> = blocked.operand.dims.iter().map(|dim| dim.extent).collect();
            let shape = self.terms(&extents);
            let mapped = self.map(blocked, shape, 0);
            self.place_window(&mapped);
            self.record.operands.push(mapped);
        }
        let is_shared = |id: &RefId| {
            let is_placed = self.windows.get(id).is_none_or(|window| window.turn.is_some());
            program.launch.target != Target::Tpu
                && program[*id].owner == Owner::Device
                && program[*id].holds_data()
                && is_placed
        };
        self.record.shared = (0..program.refs.len()).map(RefId).filter(is_shared).collect();
    }

    /// Unknowns from before the tick `first_varying` are the same at every step.
    fn map(&mut self, blocked: &'p Blocked, shape: Vec<Term>, first_varying: usize) -> Mapped<'p> {
        if let Some(reason) = &blocked.unchecked {
            return Mapped { blocked, shape, view: vec![], results: Err(reason.clone()) };
        }
        if let Some((lane, rows)) = blocked.indirect {
            let kind = Kind::Ranged { start: ZERO, stop: self.term(rows), of: None };
            let row = self.record.terms.declare("lane", kind, Time::LAST, false);
            self.locals[lane.0] = Some(super::arrays::Value::Scalar(self.record.terms.var(row)));
        }
        blocked.operand.map().into_iter().for_each(|result| self.steer_by(crate::spec::program::Value::Scalar(result)));
        let done = &mut FxHashMap::default();
        let items = blocked.operand.dims.iter().map(|dim| match dim.block {
            Block::Bounded { length, .. } => {
                Item::Slice { start: self.convert(dim.index, done), size: self.convert(length, done), stride: 1 }
            }
            _ => Item::At(self.convert(dim.index, done)),
        });
        let items: Vec<Item> = items.collect();
        let results = self.record.terms.resolve_all(items.iter().flat_map(|item| item.terms()));
        let terms = &self.record.terms;
        let varying =
            terms.variables(results.iter().copied()).into_iter().filter(|&var| terms[var].time.tick >= first_varying);
        let varying: Vec<_> = varying.collect();
        let is_followed = varying.iter().all(|&var| !matches!(terms[var].kind, Kind::Unknown(_) | Kind::StandIn));
        // Flattening may yet rule out the unknowns of a pipeline's map, or bound them.
        let unfollowed = varying.iter().find_map(|&var| terms.unknown(var)).filter(|_| blocked.of.is_none());
        let unfollowed = unfollowed.map(|unknown| unknown.reason.clone());
        let (label, roots) = (&blocked.operand.label, [blocked.operand.map(), blocked.operand.unused.clone()].concat());
        let (place, checked) = (format!(" in the map of {}", label.name), if is_followed { &results[..] } else { &[] });
        self.check_reads(roots, checked, (&place, label.origin.clone()), done);
        Mapped { blocked, shape, view: vec![], results: unfollowed.map_or(Ok(items), Err) }
    }

    pub(super) fn read_in_a_map(&mut self, id: RefId, place: &[Term]) -> Term {
        self.steer_by_cell(id, place);
        let label = &self.program[id].label;
        let contents =
            if self.changing_under_maps.contains(&id) || (self.statement.is_none() && self.sharing.stores[id.0] > 0) {
                self.forgotten(id, format!("an index map reads `{label}`, which the kernel writes"))
            } else {
                self.note_read_of_all(id);
                self.consulted.insert(id);
                self.holds_now(id)
            };
        self.load(contents, place)
    }

    fn window(&mut self, mapped: &Mapped) -> Option<Turn> {
        let (mut picks, mut after) = (Vec::new(), Vec::new());
        for ((dim, item), &extent) in
            mapped.blocked.operand.dims.iter().zip(mapped.results.as_ref().ok()?).zip(&mapped.shape)
        {
            let index = match (*item, dim.block) {
                (Item::At(index), _) => index,
                (Item::Slice { start, .. }, Block::Bounded { .. }) if mapped.blocked.of.is_some() => start,
                _ => return None,
            };
            let graph = &self.program.graph;
            let (size, scale) = match dim.block {
                Block::Squeezed => {
                    picks.push(Pick::Plain(*item));
                    continue;
                }
                Block::Whole => (extent, extent),
                Block::Blocked(size) => (self.term(size), self.term(size)),
                Block::Element { size, low, high } if [low, high].map(|it| graph.constant(it)) == [Some(0); 2] => {
                    (self.term(size), ONE)
                }
                Block::Bounded { bound, .. } => (self.term(bound), ONE),
                Block::Element { .. } => return None,
            };
            let start = if index == ZERO { ZERO } else { self.record.terms.mul(index, scale) };
            picks.push(Pick::Plain(Item::Slice { start, size, stride: 1 }));
            after.push(size);
        }
        let fits = after.len() == self.program[mapped.blocked.block].shape.len();
        fits.then(|| Turn { how: How::Index { picks, gathered: 0..0 }, before: mapped.shape.clone(), after })
    }

    /// For an operand whose array has known contents: whether this place of its block is no padding, and its value.
    pub(super) fn block_element(&mut self, id: RefId, place: &[Term]) -> Option<(Term, Term)> {
        let contents = self.closure(self.windows.get(&id)?.blocked.contents.as_ref()?);
        let (inside, index) = self.place_in_array(id, place)?;
        Some((inside, self.call(&contents, &index)[0]))
    }

    /// Whether this place of a block is no padding, and where it is in the array.
    pub(super) fn place_in_array(&mut self, id: RefId, place: &[Term]) -> Option<(Term, Vec<Term>)> {
        let window = self.windows.get(&id)?;
        let (blocked, turn, ends) = (window.blocked, window.turn.clone()?, window.ends.clone());
        let index = self.back_through(std::slice::from_ref(&turn), place)?;
        let mut inside: Vec<Term> =
            ends.into_iter().map(|(axis, end)| self.record.terms.lt(index[axis], end)).collect();
        for ((dim, &at), &extent) in blocked.operand.dims.iter().zip(&index).zip(&turn.before) {
            let may_overhang = match dim.block {
                Block::Whole | Block::Squeezed => false,
                Block::Blocked(size) => {
                    let (size, terms) = (self.term(size), &self.record.terms);
                    size != extent
                        && size != ONE
                        && terms.value(extent).zip(terms.value(size)).is_none_or(|(n, size)| n % size != 0)
                }
                Block::Element { .. } | Block::Bounded { .. } => true,
            };
            // On Triton there is no padding: an access past the array is a fault.
            let is_padded = may_overhang && self.program.launch.target != Target::Triton;
            inside.push(if is_padded { self.record.terms.lt(at, extent) } else { TRUE });
        }
        Some((self.record.terms.all(inside), index))
    }

    pub(super) fn place_window(&mut self, mapped: &Mapped<'p>) {
        let turn = self.window(mapped);
        let ends = mapped.results.iter().flatten().enumerate().filter_map(|(axis, item)| match *item {
            Item::Slice { start, size, .. } => Some((axis, self.record.terms.add(start, size))),
            _ => None,
        });
        let (ends, is_whole) = (ends.collect(), turn.as_ref().is_some_and(Turn::is_whole));
        self.windows.insert(mapped.blocked.block, Window { blocked: mapped.blocked, turn, is_whole, ends });
    }

    /// An input block holds its window, if the pipeline changes neither the block nor the array.
    fn fetch(&mut self, mapped: &Mapped<'p>, array: Seen, changing: &FxHashSet<RefId>) {
        let (blocked, of) = (mapped.blocked, mapped.blocked.block);
        let is_plain = !blocked.operand.output && blocked.indirect.is_none() && self.sharing.is_only_fetched(of);
        let is_alike = self.program[of].holds_integers() && self.program[of].dtype == self.program[array.of].dtype;
        if let Some(view) = blocked.of.as_ref().filter(|_| is_plain && is_alike && !changing.contains(&array.of)) {
            self.place_window(mapped);
            let (whole, time) = (self.contents_of(view, array), self.now());
            let contents = self.remember(Contents::Fetched { of, whole, time });
            self.fetched.insert(of, contents);
        }
    }

    pub(super) fn pipeline(&mut self, statement: &'p Statement, pipeline: &'p Pipeline) -> Result<()> {
        let grid: Vec<Term> = pipeline.grid.iter().map(|&size| self.control(size)).collect();
        let (offsets, scope, mut shapes) = (self.terms(&pipeline.offsets), self.scope.clone(), Vec::new());
        for (blocked, of) in pipeline.operands.iter().filter_map(|blocked| Some((blocked, blocked.of.as_ref()?))) {
            let view = self.see(of);
            let stores = may_store(self.program, pipeline, blocked);
            if !pipeline.inlined {
                self.touch(&view, Touch { partly: true, stores, ..Touch::default() });
            }
            self.stored.entry(blocked.block).or_default().push(super::reach::Dependency::Stores(of.of));
            let picks = view.turns.iter().filter_map(Turn::picks).flatten();
            let indices =
                picks.flat_map(|pick| if let Pick::Plain(item) = pick { item.terms() } else { vec![] }).collect();
            shapes.push((view, indices));
        }
        let first_varying = self.now().tick;
        let changing = Statement::all(&pipeline.body).flat_map(|inner| written_by(self.program, inner));
        let changing: FxHashSet<RefId> = changing.map(|(id, _)| id).collect();
        self.bear_blocks(pipeline);
        let ranges = pipeline.counters.iter().zip(&grid);
        let loops: Vec<_> =
            ranges.map(|(&counter, &size)| self.open_range(counter, [ZERO, size], &pipeline.body, &[])).collect();

        self.changing_under_maps.clone_from(&changing);
        let operands = pipeline.operands.iter().zip(shapes).map(|(blocked, (array, view))| {
            let mapped = Mapped { view, ..self.map(blocked, array.shape.clone(), first_varying) };
            self.fetch(&mapped, array, &changing);
            mapped
        });
        let operands = operands.collect();
        self.changing_under_maps.clear();
        let (axes, parallel) = (loops.iter().map(|(open, _)| open.counter).collect(), pipeline.parallel.clone());
        let origin = self.origin();
        self.record.pipelines.push(record::Pipeline {
            statement: statement.id,
            is_inlined: pipeline.inlined,
            origin,
            scope,
            axes,
            grid,
            parallel,
            offsets,
            operands,
        });

        let own = self.record.pipelines.len() - 1;
        self.shade_pipeline(pipeline, own, false);
        self.block(&pipeline.body)?;
        self.shade_pipeline(pipeline, own, true);
        pipeline.operands.iter().for_each(|blocked| self.note_replacement(blocked.block));
        for (mut open, ending) in loops.into_iter().rev() {
            self.end_body(&mut open);
            self.close_loop(open, ending);
        }
        pipeline.operands.iter().for_each(|blocked| self.shade_death(blocked.block));
        Ok(())
    }
}
