//! Which loads see what another thread stores.
//!
//! Threads run in turn here, so such a load finds too little or too much. When the threads have ended, their loads and
//! stores are compared. If a load turns out to be *fed* by another thread, the run starts again with it as `Maybe`.

use rustc_hash::FxHashSet;

use super::patch::Region;
use crate::execute::{End, Going, Machine};
use gridproof_model::spec::Program;
use gridproof_model::spec::program::{RefId, StatementId};

/// Its index in each fork that is open.
type Thread = Vec<i128>;

pub struct Log {
    pub fed: FxHashSet<(StatementId, RefId)>,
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
    pub fn new(program: &Program, fed: FxHashSet<(StatementId, RefId)>) -> Self {
        let (loads, stores) = (FxHashSet::default(), vec![FxHashSet::default(); program.refs.len()]);
        Log { fed, is_stale: false, settled: None, thread: vec![], born_within: vec![0; stores.len()], loads, stores }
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
        self.fed.contains(&(by, of)) || {
            self.loads.insert((of, by, self.thread.clone(), region));
            false
        }
    }

    pub fn note_store(&mut self, of: RefId, region: Region) {
        if self.is_shared(of) {
            self.stores[of.0].insert((self.thread.clone(), region));
        }
    }

    pub fn lose_track(&mut self, of: RefId) {
        self.note_store(of, vec![]);
    }

    /// Returns the work that it took.
    fn compare(&mut self) -> usize {
        let mut work = 0;
        for (of, by, reader, read) in std::mem::take(&mut self.loads) {
            let born = self.born_within[of.0];
            let feeds = |(writer, written): &(Thread, Region)| {
                let parting = reader.iter().zip(writer).position(|(a, b)| a != b);
                parting.is_some_and(|at| at >= born) && read.iter().zip(written).all(|(a, b)| a.0 < b.1 && b.0 < a.1)
            };
            work += self.stores[of.0].len();
            self.is_stale |= self.stores[of.0].iter().any(feeds) && self.fed.insert((by, of));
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
