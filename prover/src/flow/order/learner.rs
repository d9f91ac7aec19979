//! Guesses, for each loop, a decision tree that says what a semaphore is owed at the top of an iteration.
//!
//! A *case* is one way for a loop's tests to come out. A [`Lesson`] says that if some cases happen, then so does
//! another, and how what they are owed is related. The learner knows nothing of terms, and is not trusted.
//!
//! Many lessons start from a case that never happens, and a tree that made room for those would never settle. So it is
//! grown for the *hull* alone: the cases that agree with all that surely happen, wherever those agree with each other.
//! A lesson that it then breaks is met by a test that rules out the lesson's case.

use indexmap::IndexSet;
use itertools::Itertools;

/// A set of a loop's candidate values.
type Values = u64;

/// The tests that always come out one way, with that way. `None` for a loop that is not known to run.
type Hull = Option<Vec<(usize, bool)>>;

/// A case, with what each candidate value came to at one point.
pub struct Reading {
    pub case: usize,
    pub values: Vec<i32>,
}

pub enum Then {
    NotNegative,
    Zero,
    Equals(Reading),
}

#[derive(PartialEq, Eq, Hash)]
pub struct Lesson {
    given: Vec<usize>,
    from: Option<usize>,
    to: Option<usize>,
    /// For each value of `from`, those that `to` may then have. A case that is missing has one value.
    allows: Vec<Values>,
}

pub enum Tree {
    Never,
    Value(usize),
    /// Its arms are for a test that fails, and for one that holds.
    Split(usize, Box<[Tree; 2]>),
}

pub struct Learner {
    /// For each loop, how many of its values to try at first, and how many it has.
    counts: Vec<[usize; 2]>,
    cases: IndexSet<(usize, Vec<bool>)>,
    lessons: IndexSet<Lesson>,
}

#[derive(Clone)]
struct Belief {
    /// For each case. One that never happens has none.
    values: Vec<Values>,
    happens: Vec<bool>,
}

impl Tree {
    fn value(&self, outcomes: &[bool]) -> Option<usize> {
        match self {
            Tree::Never => None,
            Tree::Value(at) => Some(*at),
            Tree::Split(test, arms) => arms[usize::from(outcomes[*test])].value(outcomes),
        }
    }
}

impl Lesson {
    /// What `from` is owed, or else nothing, and `net` more must be as `then` says.
    pub fn new(given: Vec<usize>, from: Option<&Reading>, net: i32, then: Then) -> Self {
        let allowed = |&before: &i32| match (&then, i64::from(before) + i64::from(net)) {
            (_, after) if before < 0 || after < 0 => 0,
            (Then::NotNegative, _) => 1,
            (Then::Zero, after) => Values::from(after == 0),
            (Then::Equals(to), after) => {
                to.values.iter().positions(|&it| after == i64::from(it)).map(|at| 1u64 << at).sum()
            }
        };
        let (mut allows, from) =
            (from.map_or(&[0][..], |from| &from.values).iter().map(allowed).collect_vec(), from.map(|from| from.case));
        let to = if let Then::Equals(to) = then { Some(to.case) } else { None };
        if to.is_some() && from == to {
            allows.iter_mut().enumerate().for_each(|(at, allowed)| *allowed &= 1 << at);
        }
        Lesson { given, from, to, allows }
    }
}

impl Learner {
    pub fn new(counts: Vec<[usize; 2]>) -> Self {
        Learner { counts, cases: IndexSet::new(), lessons: IndexSet::new() }
    }

    pub fn case(&mut self, lap: usize, outcomes: Vec<bool>) -> usize {
        self.cases.insert_full((lap, outcomes)).0
    }

    pub fn add(&mut self, lesson: Lesson) {
        self.lessons.insert(lesson);
    }

    /// One for each loop, if the lessons allow any.
    pub fn trees(&self) -> Option<Vec<Tree>> {
        let hulls = self.hulls();
        let inside = (0..self.cases.len()).map(|case| self.is_inside(&hulls, case)).collect_vec();
        let trees = (0..2).find_map(|attempt| {
            let all = self.counts.iter().map(|counts| (1 << counts[attempt]) - 1).collect_vec();
            let mut belief = self.belief(&all, &inside)?;
            let cases_of =
                |lap| (0..inside.len()).filter(|&case| inside[case] && self.cases[case].0 == lap).collect_vec();
            (0..all.len()).map(|lap| self.grow(&cases_of(lap), all[lap], &mut belief)).collect()
        });
        self.guarded(trees?, &hulls)
    }

    fn is_inside(&self, hulls: &[Hull], case: usize) -> bool {
        let (lap, outcomes) = &self.cases[case];
        hulls[*lap].as_ref().is_some_and(|hull| hull.iter().all(|&(test, outcome)| outcomes[test] == outcome))
    }

    fn hulls(&self) -> Vec<Hull> {
        let mut hulls = vec![None; self.counts.len()];
        loop {
            let apply = self.lessons.iter().filter(|it| it.given.iter().all(|&case| self.is_inside(&hulls, case)));
            let Some(case) = apply.filter_map(|lesson| lesson.to).find(|&case| !self.is_inside(&hulls, case)) else {
                return hulls;
            };
            let (lap, outcomes) = &self.cases[case];
            let hull = hulls[*lap].get_or_insert_with(|| outcomes.iter().copied().enumerate().collect());
            hull.retain(|&(test, outcome)| outcomes[test] == outcome);
        }
    }

    /// Rules out cases beyond the hulls, until the trees break no lesson.
    fn guarded(&self, mut trees: Vec<Tree>, hulls: &[Hull]) -> Option<Vec<Tree>> {
        loop {
            let value = |case: usize| trees[self.cases[case].0].value(&self.cases[case].1);
            let is_broken = |lesson: &&Lesson| {
                let [from, to] = [lesson.from, lesson.to].map(|case| case.map_or(Some(0), value));
                lesson.given.iter().all(|&case| value(case).is_some())
                    && from.zip(to).is_none_or(|(from, to)| lesson.allows[from] >> to & 1 == 0)
            };
            let broken = self.lessons.iter().filter(is_broken).collect_vec();
            if broken.is_empty() {
                return Some(trees);
            }
            let guards = broken.iter().flat_map(|lesson| &lesson.given).flat_map(|&case| {
                let (lap, outcomes) = &self.cases[case];
                let failed = hulls[*lap].iter().flatten().filter(|&&(test, outcome)| outcomes[test] != outcome);
                failed.map(|&guard| Some(guard)).chain(hulls[*lap].is_none().then_some(None)).map(|guard| (*lap, guard))
            });
            let (_, (lap, guard)) = guards.sorted().dedup_with_count().min_by_key(|it| std::cmp::Reverse(it.0))?;
            let mut arms = [Tree::Never, std::mem::replace(&mut trees[lap], Tree::Never)];
            if let Some((test, outcome)) = guard {
                arms.rotate_left(usize::from(!outcome));
                trees[lap] = Tree::Split(test, arms.into());
            }
        }
    }

    /// Takes each case of a hull to happen, unless that contradicts the lessons and the cases before it.
    fn belief(&self, all: &[Values], inside: &[bool]) -> Option<Belief> {
        let values = self.cases.iter().map(|case| all[case.0]).collect_vec();
        if let Some(belief) = self.settled(Belief { values: values.clone(), happens: inside.to_vec() }) {
            return Some(belief);
        }
        let mut belief = self.settled(Belief { values, happens: vec![false; inside.len()] })?;
        for case in inside.iter().positions(|&is_inside| is_inside) {
            if !belief.happens[case] {
                let mut bolder = belief.clone();
                (bolder.happens[case], belief.values[case]) = (true, 0);
                belief = self.settled(bolder).unwrap_or(belief);
            }
        }
        Some(belief)
    }

    /// With all that follows from it. `None` if a case must happen and has no value.
    fn settled(&self, mut belief: Belief) -> Option<Belief> {
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for lesson in &self.lessons {
                if lesson.given.iter().any(|&case| !belief.happens[case]) {
                    continue;
                }
                let [before, after] = [lesson.from, lesson.to].map(|case| case.map_or(1, |case| belief.values[case]));
                let pairs = lesson
                    .allows
                    .iter()
                    .enumerate()
                    .filter(|&(at, allowed)| before >> at & 1 == 1 && allowed & after != 0);
                let kept = pairs.fold([0, 0], |[from, to], (at, allowed)| [from | 1 << at, to | (allowed & after)]);
                (kept[0] != 0).then_some(())?;
                for (case, kept) in [lesson.from, lesson.to].into_iter().zip(kept).filter_map(|it| Some((it.0?, it.1)))
                {
                    has_changed |= belief.values[case] != kept || !belief.happens[case];
                    (belief.values[case], belief.happens[case]) = (kept, true);
                }
            }
        }
        Some(belief)
    }

    fn grow(&self, cases: &[usize], all: Values, belief: &mut Belief) -> Option<Tree> {
        if cases.is_empty() {
            return Some(Tree::Value(0));
        } else if cases.iter().all(|&case| belief.values[case] == 0) {
            return Some(Tree::Never);
        }
        let common = cases.iter().fold(all, |common, &case| common & belief.values[case]);
        for value in (0..Values::BITS as usize).filter(|at| common >> at & 1 == 1) {
            let mut bolder = belief.clone();
            cases.iter().for_each(|&case| bolder.values[case] = 1 << value);
            if let Some(settled) = self.settled(bolder) {
                *belief = settled;
                return Some(Tree::Value(value));
            }
        }
        let split = |test: usize| -> [Vec<usize>; 2] {
            [false, true].map(|side| cases.iter().copied().filter(|&case| self.cases[case].1[test] == side).collect())
        };
        let splits = (0..self.cases[cases[0]].1.len()).map(|test| (test, split(test)));
        let impurity = |arms: &[Vec<usize>; 2]| arms.iter().map(|arm| disorder(arm, all, belief)).sum::<f64>();
        let (test, [no, yes]) = splits
            .filter(|(_, arms)| arms.iter().all(|arm| !arm.is_empty()))
            .min_by(|a, b| impurity(&a.1).total_cmp(&impurity(&b.1)))?;
        Some(Tree::Split(test, [self.grow(&no, all, belief)?, self.grow(&yes, all, belief)?].into()))
    }
}

/// The entropy of the cases' likeliest values, times their number. A case that may have any is left out.
fn disorder(cases: &[usize], all: Values, belief: &Belief) -> f64 {
    let known = cases.iter().map(|&case| belief.values[case]).filter(|&values| values != all);
    let counts = known.map(Values::trailing_zeros).sorted().dedup_with_count().map(|it| it.0 as f64).collect_vec();
    let total: f64 = counts.iter().sum();
    counts.iter().map(|count| count * (total / count).ln()).sum()
}
