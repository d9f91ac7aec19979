//! Which loads see what another thread stores.
//!
//! Threads run in turn here, so such a load finds too little or too much. When the threads have ended, their loads and
//! stores are compared. If a load turns out to be *fed* by another thread, the run starts again with it as `Maybe`.
//! So it does for a whole ref, if two threads store to one of its elements and not all that they store is clean.

use rustc_hash::FxHashSet;

use super::patch::Region;
use crate::execute::{End, Going, Machine};
use gridproof_model::spec::Program;
use gridproof_model::spec::program::{RefId, StatementId};

/// More stores than this to one ref are taken to overlap.
const MOST_COMPARED: usize = 2048;

/// Its index in each fork that is open.
type Thread = Vec<i128>;

/// What a run has learnt that the next one must allow for.
#[derive(Default)]
pub struct Lessons {
    fed: FxHashSet<(StatementId, RefId)>,
    /// What these end up with depends on the order of the threads.
    pub contested: FxHashSet<RefId>,
}

pub struct Log {
    pub lessons: Lessons,
    /// The refs to which a thread has stored something that is not clean.
    soiled: FxHashSet<RefId>,
    /// The run has relied on a load that is fed.
    pub is_stale: bool,
    /// While threads run: how many violations came before them. The others may yet prove stale.
    pub settled: Option<usize>,
    thread: Thread,
    /// For each ref, how many forks were open at its birth.
    born_within: Vec<usize>,
    loads: FxHashSet<(RefId, StatementId, Thread, Region)>,
    /// For each ref. An empty region stands for all of it.
    stores: Vec<FxHashSet<(Thread, Region)>>,
}

impl Log {
    pub fn new(program: &Program, lessons: Lessons) -> Self {
        let (loads, stores) = (FxHashSet::default(), vec![FxHashSet::default(); program.refs.len()]);
        Log {
            lessons,
            soiled: FxHashSet::default(),
            is_stale: false,
            settled: None,
            thread: vec![],
            born_within: vec![0; stores.len()],
            loads,
            stores,
        }
    }

    /// Each thread enters the scope of a `collective` ref, and all get the same memory.
    pub fn note_birth(&mut self, of: RefId, collective: bool) {
        self.born_within[of.0] = if collective { 0 } else { self.thread.len() };
    }

    fn is_shared(&self, of: RefId) -> bool {
        self.thread.len() > self.born_within[of.0]
    }

    /// Returns whether it is known to be fed.
    pub fn note_load(&mut self, by: Option<StatementId>, of: RefId, region: Region) -> bool {
        let Some(by) = by.filter(|_| self.is_shared(of)) else { return false };
        self.lessons.fed.contains(&(by, of)) || {
            self.loads.insert((of, by, self.thread.clone(), region));
            false
        }
    }

    pub fn note_store(&mut self, of: RefId, region: Region, is_clean: bool) {
        if self.is_shared(of) {
            self.soiled.extend((!is_clean).then_some(of));
            self.stores[of.0].insert((self.thread.clone(), region));
        }
    }

    pub fn lose_track(&mut self, of: RefId) {
        self.note_store(of, vec![], false);
    }

    /// Whether two threads that share a ref have these regions of it, and those overlap.
    fn meet(&self, of: RefId, (one, own): (&Thread, &Region), (other, theirs): &(Thread, Region)) -> bool {
        let parting = one.iter().zip(other).position(|(a, b)| a != b);
        parting.is_some_and(|at| at >= self.born_within[of.0])
            && own.iter().zip(theirs).all(|(a, b)| a.0 < b.1 && b.0 < a.1)
    }

    /// Returns the work that it took.
    fn compare(&mut self) -> usize {
        let mut work = 0;
        for (of, by, reader, read) in std::mem::take(&mut self.loads) {
            work += self.stores[of.0].len();
            let is_fed = self.stores[of.0].iter().any(|store| self.meet(of, (&reader, &read), store));
            self.is_stale |= is_fed && self.lessons.fed.insert((by, of));
        }
        for of in std::mem::take(&mut self.soiled) {
            let stores = &self.stores[of.0];
            let meets_another =
                |(writer, written): &(Thread, Region)| stores.iter().any(|it| self.meet(of, (writer, written), it));
            work += stores.len().min(MOST_COMPARED).pow(2) / 16;
            let is_contested = stores.len() > MOST_COMPARED || stores.iter().any(meets_another);
            self.is_stale |= is_contested && self.lessons.contested.insert(of);
        }
        self.stores.iter_mut().for_each(FxHashSet::clear);
        work
    }
}

impl Machine<'_> {
    /// Starts one of several threads, or one of the iterations of a loop that may overlap.
    pub(in crate::execute) fn enter_thread(&mut self, index: i128) {
        if let Some(shadow) = &mut self.shadow {
            shadow.threads.settled.get_or_insert(shadow.violations.len());
            shadow.threads.thread.push(index);
        }
    }

    pub(in crate::execute) fn leave_thread(&mut self, is_the_last: bool) -> Going {
        let Some(log) = self.shadow.as_mut().map(|shadow| &mut shadow.threads) else { return Ok(()) };
        log.thread.pop();
        if !is_the_last || !log.thread.is_empty() {
            return Ok(());
        }
        let work = log.compare();
        if log.is_stale {
            return Err(End::Unfollowed);
        }
        log.settled = None;
        self.spend(work)
    }
}
