//! Writes accesses, copies and barriers.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;

use super::Context;
use super::document::{Document, keys_of, source};
use super::placement::{Inexpressible, Placement};
use crate::flow::record::{Frame, Item, Note, Section, Site};
use crate::flow::terms::{Kind, Leaf, Node, Printer, TRUE, Term, Terms, Time, Var, ZERO};
use crate::spec::program::RefId;
use crate::spec::{Keys, NoteKind, Origin, RuleId};

impl Context<'_> {
    /// The stores to the `compared` refs are checked for races.
    pub(super) fn add_sites(&mut self, document: &mut Document, compared: &FxHashSet<RefId>) {
        let mut sites = std::mem::take(&mut self.record.sites);
        for (site, fitting) in sites.iter_mut().zip(self.fitting.iter().cycle()) {
            let keys = fitting.site_keys(site, &mut self.record.notes);
            site.trivial &= keys.is_empty();
            site.keys.extend(keys);
        }
        let comparable = self.comparable(&sites, compared);
        if !document.is_empty() || sites.iter().any(|site| !site.trivial) {
            sites.retain(|site| !site.trivial);
        }
        let may_be_ordered = self
            .record
            .wait
            .clone()
            .map(|wait| self.record.maybe(format!("{wait} may put the programs' stores in order"), Time::LAST));
        for mut site in sites {
            let name =
                site.origin.as_ref().map_or(site.name.clone(), |origin| format!("{}:{}", site.name, origin.line));
            let writes = site.writes.filter(|id| comparable.contains(id));
            site.scope.extend(may_be_ordered.filter(|_| writes.is_some()).map(Frame::Guard));
            if site.keys.contains_key("partitioned_axis") && self.has_an_unknown_of_each_block(site.index_terms()) {
                let reason = "its index has a value that is not followed, and that may differ between the blocks";
                self.unchecked(&name, RuleId::PartitionShares, reason.into(), site.origin.as_ref());
            }
            let (section, bounds) = match site.section {
                Section::Accesses => ("accesses", RuleId::RefBounds),
                Section::Copies => ("copies", RuleId::RefBounds),
                Section::Barriers => ("barriers", RuleId::BarrierBounds),
            };
            match (self.site_keys(&site), writes) {
                (Ok(mut keys), Some(id)) => {
                    let allow = (!self.program[id].kept).then_some([RuleId::ParallelRace.name()]);
                    keys.extend(keys_of(json!({ "writes": self.array_name(id), "allow": allow })));
                    document.add(section, &name, keys).uses.extend(site.uses);
                }
                (Ok(mut keys), None) => {
                    keys.shift_remove("atomic");
                    document.add(section, &name, keys).uses.extend(site.uses);
                }
                (Err(why), _) => {
                    for rule in [bounds].into_iter().chain(writes.map(|_| RuleId::ParallelRace)) {
                        self.unchecked(
                            &name,
                            rule,
                            format!("gridproof cannot check this: {why}"),
                            site.origin.as_ref(),
                        );
                    }
                }
            }
        }
    }

    /// A spec gives an unknown one value in the whole cluster. That is right only for state that no block can tell apart.
    fn has_an_unknown_of_each_block(&mut self, indices: Vec<Term>) -> bool {
        let record = &mut self.record;
        let states = record.stateful(indices.clone());
        let values = states.iter().flat_map(|&(_, state)| {
            let own = &record.states[state];
            [record.scope_terms(&own.scope), vec![own.value]].concat()
        });
        let [indices, values] = [indices, values.collect()].map(|terms| record.terms.resolve_all(terms));
        let is_lost = |var: Var| record.terms.unknown(var).is_some_and(|unknown| unknown.known.is_none());
        // Whether a loop goes on follows from its test, which is among the values.
        let tells = |var: Var| {
            matches!(record.terms[var].kind, Kind::Cluster) || (is_lost(var) && record.terms[var].hint != "maybe")
        };
        record.terms.variables(indices).into_iter().any(is_lost)
            || record.terms.variables(values).into_iter().any(tells)
    }

    pub(super) fn unchecked(&mut self, name: &str, rule: RuleId, text: String, origin: Option<&Origin>) {
        self.record.notes.push(Note {
            name: name.to_owned(),
            rule,
            text,
            origin: origin.cloned(),
            kind: NoteKind::Unchecked,
        });
    }

    pub fn site_keys(&mut self, site: &Site) -> Result<Keys, Inexpressible> {
        let shape = self.record.terms.resolve_all(site.shape.iter().copied());
        let chain = resolved(&mut self.record.terms, &site.chain, &shape);
        let indices = chain.iter().flatten().flatten().flat_map(|item| item.terms()).collect_vec();
        let place = Placement::of(&mut self.record, &site.scope, &indices, &[])?;
        let when = self.record.terms.all(place.conditions.iter().copied());
        let roots = indices.into_iter().chain(place.bounds()).chain([when]).collect_vec();
        let (show, names) = self.printer(&roots, place.loops.iter().map(|each| each.0));

        let loops = place.loops.iter().map(|&(var, bounds)| {
            let mut given = bounds.iter().flatten().map(|&end| show.text(end).to_owned()).collect_vec();
            match self.record.terms.unknown(var) {
                Some(unknown) => {
                    given.push(format!(
                        "'{}'",
                        unknown.reason.replace('\\', "/").replace(|c: char| c == '\'' || c.is_control(), "")
                    ));
                    format!("{} in unknown({})", names[&var], given.join(", "))
                }
                None => format!("{} in range({})", names[&var], given[usize::from(given[0] == "0")..].join(", ")),
            }
        });
        let (loops, index) = (loops.collect_vec(), chain_text(&chain, &show));
        let smem_shape = site.smem_shape.as_ref().and_then(|shape| self.shape(shape).ok());
        let mut keys = keys_of(json!({
            "shape": self.shape(&shape)?,
            "dtype": site.dtype.map(|dtype| dtype.name),
            "index": (!index.is_empty()).then_some(index),
            "loops": loops,
            "when": (when != TRUE).then(|| show.text(when)),
            "let": show.lets,
            "smem_shape": smem_shape,
        }));
        keys.extend(site.keys.clone().into_iter().filter(|(_, value)| *value != json!(false)));
        keys.extend(keys_of(json!({ "source": source(site.origin.as_ref()) })));
        Ok(keys)
    }

    /// Also names `own`, the variables that belong to one site.
    pub(super) fn printer(
        &mut self,
        roots: &[Term],
        own: impl Iterator<Item = Var>,
    ) -> (Printer, FxHashMap<Var, String>) {
        let (terms, mut counts) = (&self.record.terms, FxHashMap::<&str, usize>::default());
        let names = own.map(|var| {
            let count = counts.entry(&terms[var].hint).and_modify(|count| *count += 1).or_default();
            (var, self.names.local(Some(&terms[var].hint), *count))
        });
        let (names, mut lets): (FxHashMap<Var, String>, _) = (names.collect(), 0..);
        let shared = std::cell::RefCell::new(&mut self.names);
        let mut name = |leaf| match leaf {
            Leaf::Var(var) if names.contains_key(&var) => names[&var].clone(),
            _ => shared.borrow().of(leaf),
        };
        let printer =
            Printer::new(terms, roots, &mut name, || shared.borrow_mut().local(None, lets.next().unwrap_or_default()));
        (printer, names)
    }
}

/// `None` stands for `:`.
fn resolved(terms: &mut Terms, chain: &[Vec<Item>], shape: &[Term]) -> Vec<Vec<Option<Item>>> {
    let mut extents = shape.to_vec();
    let chain = chain.iter().map(|indexer| {
        let items = indexer.iter().map(|item| item.map(|term| terms.resolve(term))).collect_vec();
        let sizes = items
            .iter()
            .filter_map(|item| if let Item::Slice { size, .. } = item { Some(*size) } else { None })
            .collect();
        let axes = items.into_iter().zip(std::mem::replace(&mut extents, sizes));
        axes.map(|(item, extent)| (item != Item::whole(extent)).then(|| as_traced(terms, item, extent))).collect()
    });
    chain.collect()
}

/// A spec refuses a static slice that overruns or has a negative size, even under a false guard, as JAX does.
///
/// The program got past that, so if this one looks static, it is because variables were replaced by their values.
fn as_traced(terms: &mut Terms, item: Item, extent: Term) -> Item {
    let Item::Slice { start, size, stride } = item else { return item };
    let is_static = |terms: &Terms, term: Term| !terms.traits(term).has_variables;
    if terms.value(size).unwrap_or(0) <= 0 && is_static(terms, size) && !matches!(terms[size], Node::Exact(_)) {
        return Item::Slice { start, size: terms.intern(Node::Traced(size)), stride };
    }
    let fits = match [start, size, extent].map(|term| terms.value(term).map(i128::from)) {
        [Some(start), Some(size), Some(extent)] => 0 <= start && start + (size - 1) * stride < extent,
        _ => start == ZERO && size == extent,
    };
    if fits || !is_static(terms, start) || !is_static(terms, size) {
        return item;
    }
    Item::Slice { start: terms.intern(Node::Traced(start)), size, stride }
}

fn chain_text(chain: &[Vec<Option<Item>>], show: &Printer) -> String {
    let item_text = |item: &Option<Item>| match *item {
        None => ":".to_owned(),
        Some(Item::At(at)) => show.text(at).to_owned(),
        Some(Item::Gather(at)) => format!("[{}]", show.text(at)),
        Some(Item::Slice { start, size, stride: 1 }) => format!("ds({}, {})", show.text(start), show.text(size)),
        Some(Item::Slice { start, size, stride }) => format!("ds({}, {}, {stride})", show.text(start), show.text(size)),
    };
    chain
        .iter()
        .filter(|indexer| !indexer.is_empty())
        .map(|indexer| format!("[{}]", indexer.iter().map(item_text).join(", ")))
        .collect()
}
