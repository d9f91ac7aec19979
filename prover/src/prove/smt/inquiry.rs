//! One solver that is told the spec's facts a few at a time.
//!
//! Most queries need few of them, and each that is stated slows the solver. So a lemma about two reads is held back until
//! a model breaks it. The facts that bring in new reads come in *waves*, each only if the query still has a model.

use itertools::Itertools;
use rustc_hash::FxHashSet;

use super::Strategy;
use super::lemmas::{self, Read};
use super::portfolio::{Model, Portfolio, Undecided};
use crate::logic::{Node, TRUE, Term, Terms};
use crate::prove::facts::Facts;
use crate::prove::{Method, computed};
use crate::spec::graph::TableId;

/// A plain assumption with more reads than this, such as a long sum, waits for a later wave.
const SHORT_FACT: usize = 8;
/// So few lemmas cost less than one more call of the solver.
const FEW_LEMMAS: usize = 16;
/// If models go on breaking lemmas, all are stated, unless there are more than this.
const MANY_LEMMAS: usize = 600;
const PATIENCE: usize = 4;
const MOST_READS: usize = 12_000;
/// No definition is unfolded once this many have been.
const MOST_UNFOLDED: usize = 160;
/// The same, for a question about a computed table's summary.
const FEW_UNFOLDED: usize = 14;

pub struct Inquiry<'a> {
    facts: &'a Facts,
    portfolio: Portfolio,
    /// All that the solver has been told.
    pub stated: Vec<Term>,
    pub reads: Vec<Read>,
    seen: FxHashSet<Term>,
    lemmas: FxHashSet<Term>,
    held_back: Vec<Term>,
    /// The plain assumptions that have not been stated.
    unstated: Vec<(Term, Vec<Read>)>,
    /// Reads that the quantified assumptions have yet to meet, each with the one that it came from.
    unmatched: Vec<(Read, Option<usize>)>,
    /// Reads of computed tables whose definitions have not been stated. A neighbour came from its own table's.
    folded: Vec<Read>,
    neighbours: Vec<Read>,
    unfolded: Vec<Read>,
    /// The running sums that have been related to the reads of their summands.
    widened: FxHashSet<usize>,
    waves: usize,
    told: usize,
}

impl<'a> Inquiry<'a> {
    /// Asserts `formula`. `mentions` are the terms that later questions will be about.
    pub fn about(t: &mut Terms, facts: &'a Facts, formula: Term, mentions: &[Term]) -> Self {
        let ground = facts.ground.iter().map(|&fact| (fact, lemmas::reads(t, [fact])));
        let (plain, unstated): (Vec<_>, Vec<_>) = ground.partition(|(_, reads)| reads.is_empty());
        let formula = t.all(plain.into_iter().map(|pair| pair.0).chain([formula]));
        let (portfolio, stated) = (Portfolio::new(t, formula), vec![formula]);
        let (reads, seen, held_back, unmatched, folded, neighbours, unfolded) = Default::default();
        let mut own = Inquiry {
            facts,
            portfolio,
            stated,
            reads,
            seen,
            lemmas: FxHashSet::default(),
            held_back,
            unstated,
            unmatched,
            folded,
            neighbours,
            unfolded,
            widened: FxHashSet::default(),
            waves: 0,
            told: 1,
        };
        own.mention(t, &[mentions, &[formula]].concat(), None);
        // An assumption with no read in it has no place to be met at.
        for fact in facts.universal.iter().filter(|fact| fact.patterns.is_empty()) {
            let instances = lemmas::instances(t, fact, &[], true);
            own.state(t, &instances, None);
        }
        own.match_assumptions(t, false);
        own
    }

    pub fn method(&self) -> Method {
        self.portfolio.method()
    }

    pub fn has_folded_tables(&self) -> bool {
        !self.folded.is_empty() && self.unfolded.len() < MOST_UNFOLDED
    }

    pub fn state_held_back(&mut self) {
        if self.held_back.len() <= MANY_LEMMAS {
            self.stated.append(&mut self.held_back);
        }
    }

    /// A model that survives a few waves, or `None` if there is provably none with `extra`. No wave unfolds a table
    /// before number `first`.
    pub fn model(
        &mut self,
        t: &mut Terms,
        extra: Term,
        first: usize,
        strategy: &mut Strategy,
    ) -> Result<Option<Model>, Undecided> {
        loop {
            let model = self.solve(t, extra, strategy)?;
            let goes_on = first == 0 || self.folded.iter().any(|read| read.table.0 >= first);
            if model.is_none() || !goes_on || self.unfolded.len() >= FEW_UNFOLDED || !self.next_wave(t) {
                return Ok(model);
            }
        }
    }

    /// A model of all that is stated or held back, and of `extra`.
    pub fn solve(&mut self, t: &mut Terms, extra: Term, strategy: &mut Strategy) -> Result<Option<Model>, Undecided> {
        for round in 0.. {
            if self.held_back.len() <= if round < PATIENCE { FEW_LEMMAS } else { MANY_LEMMAS } {
                self.stated.append(&mut self.held_back);
            }
            self.stated[self.told..].iter().for_each(|&lemma| self.portfolio.assert(lemma));
            self.told = self.stated.len();
            if self.reads.len() > MOST_READS {
                break;
            }
            let Some(mut model) = self.portfolio.solve(t, extra, strategy)? else { return Ok(None) };
            self.stated.extend(self.held_back.extract_if(.., |lemma| !model.holds(t, *lemma)));
            if self.stated.len() == self.told {
                return Ok(Some(model));
            }
        }
        Err(Undecided)
    }

    /// States facts that bring in new reads. False if there are none left.
    ///
    /// Computed tables are unfolded one at a time, the latest first, since a proof seldom has to go back to the sources.
    pub fn next_wave(&mut self, t: &mut Terms) -> bool {
        let before = self.stated.len() + self.held_back.len();
        if self.folded.is_empty() {
            self.folded.append(&mut self.neighbours);
        }
        let latest = self.folded.iter().map(|read| read.table.0).max();
        if let Some(table) = latest.filter(|&table| self.widened.insert(table)) {
            let summed = computed::sums_ending_at(t, self.facts, TableId(table), &self.reads);
            self.mention(t, &summed, None);
            // Among many entries of a running sum, those whose summands are read are the ones that matter.
            let own = self.folded.iter().filter(|read| read.table.0 == table).count();
            let can_wait = |read: &mut Read| read.table.0 == table && !summed.contains(&read.term);
            if own > summed.len() + 2 && !summed.is_empty() {
                self.neighbours.extend(self.folded.extract_if(.., can_wait));
            }
        }
        for read in self.folded.extract_if(.., |read| Some(read.table.0) == latest).collect_vec() {
            if self.unfolded.len() < MOST_UNFOLDED {
                self.unfold(t, read);
            }
        }
        self.state_ends(t, false);
        self.match_assumptions(t, self.waves == 0);
        self.waves += 1;
        self.stated.len() + self.held_back.len() > before || (!self.folded.is_empty() && self.next_wave(t))
    }

    /// States the ends of quantifiers and of sorted stretches, so that what lies between can be filled in. With `all`,
    /// also for the tables that nothing has read, and every plain assumption.
    pub fn state_ends(&mut self, t: &mut Terms, all: bool) {
        let facts = self.facts;
        let read: FxHashSet<_> = self.reads.iter().map(|read| read.table).collect();
        let (mentions, counts) = lemmas::ends(t, facts, |table| all || read.contains(&table));
        self.mention(t, &mentions, None);
        self.state(t, &counts, None);
        for (n, fact) in facts.universal.iter().enumerate() {
            if all || fact.patterns.iter().any(|pattern| read.contains(&pattern.0)) {
                let instances = lemmas::instances(t, fact, &[], true);
                self.state(t, &instances, Some(n));
            }
        }
        let is_due = |(_, reads): &mut (Term, Vec<Read>)| all || reads.iter().any(|it| read.contains(&it.table));
        // A computed table's summary has taken in the long sums over its sources.
        let is_summarised = !all && !self.unfolded.is_empty();
        let due = self.unstated.extract_if(.., |fact| !is_summarised && is_due(fact)).map(|pair| pair.0).collect_vec();
        self.state(t, &due, None);
    }

    fn unfold(&mut self, t: &mut Terms, read: Read) {
        let (own, before) = ((&read.indices[..], read.term), self.folded.len());
        let lemmas = computed::about_read(t, self.facts, read.table, own);
        self.state(t, &lemmas, None);
        self.neighbours.extend(self.folded.extract_if(before.., |other| other.table == read.table));
        for other in self.unfolded.iter().filter(|other| other.table == read.table).cloned().collect_vec() {
            let lemma = computed::about_pair(t, self.facts, read.table, own, (&other.indices, other.term));
            self.mention(t, &[lemma], None);
            self.held_back.extend((lemma != TRUE).then_some(lemma));
        }
        self.unfolded.push(read);
    }

    /// States each quantified assumption wherever it would meet a new read. `chained` lets in reads that came from one.
    fn match_assumptions(&mut self, t: &mut Terms, chained: bool) {
        let new = self.unmatched.extract_if(.., |pair| chained || pair.1.is_none()).collect_vec();
        for (n, fact) in self.facts.universal.iter().enumerate().filter(|_| !new.is_empty()) {
            let reads = new.iter().filter(|pair| pair.1 != Some(n)).map(|pair| pair.0.clone()).collect_vec();
            let instances = lemmas::instances(t, fact, &reads, false);
            self.state(t, &instances, Some(n));
        }
    }

    /// `origin` is the quantified assumption that they are instances of.
    pub fn state(&mut self, t: &mut Terms, lemmas: &[Term], origin: Option<usize>) {
        self.stated.extend(lemmas.iter().filter(|&&lemma| lemma != TRUE && self.lemmas.insert(lemma)));
        self.mention(t, lemmas, origin);
    }

    /// Relates each new read to its table, and to the reads before it.
    pub fn mention(&mut self, t: &mut Terms, roots: &[Term], origin: Option<usize>) {
        let (mut pending, mut new) = (roots.to_vec(), Vec::new());
        while let Some(term) = pending.pop() {
            if self.seen.insert(term) {
                t.node(term).each_operand(|operand| pending.push(operand));
                if let Node::Read(table, indices, _) = t.node(term) {
                    new.push(Read { term, table: *table, indices: indices.to_vec() });
                }
            }
        }
        new.sort_by_key(|read| read.term);
        let any_new = !new.is_empty();
        for read in new {
            let table = &self.facts.tables[read.table.0];
            self.stated.extend(Some(lemmas::bounds(t, table, &read)).filter(|&lemma| lemma != TRUE));
            self.held_back.extend(lemmas::listed(t, table, &read));
            for other in lemmas::partners(t, self.facts, &read, &self.reads) {
                self.held_back
                    .extend(lemmas::about_pair(t, self.facts, &read, other).into_iter().filter(|&it| it != TRUE));
            }
            self.folded.extend((table.computed.is_some() && table.known.is_none()).then(|| read.clone()));
            self.unmatched.push((read.clone(), origin));
            self.reads.push(read);
        }
        if any_new {
            let (seen, reads) = (&self.seen, &self.reads);
            let short = if self.unfolded.is_empty() { SHORT_FACT } else { SHORT_FACT / 4 };
            let is_due = |(_, own): &mut (Term, Vec<Read>)| match own.len() <= short {
                true => own.iter().any(|it| reads.iter().any(|read| read.table == it.table)),
                false => 2 * own.iter().filter(|it| seen.contains(&it.term)).count() >= own.len(),
            };
            let due = self.unstated.extract_if(.., is_due).map(|pair| pair.0).collect_vec();
            self.state(t, &due, None);
        }
    }
}
