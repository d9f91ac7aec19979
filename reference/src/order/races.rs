//! The rules about two accesses: `buffer-race` and `missing-fence`.
//!
//! Accesses are taken in the order of the schedule, and each is compared with the earlier ones that it overlaps. One
//! that is over before a later one at the same place is forgotten, if all that conflicts with it conflicts with that too.

use super::delay::Delay;
use super::overlaps::Places;
use super::schedule::At;
use super::{Access, CounterKind, Court, Engine, Op, OpKind, Space, Verdicts};
use crate::{Budget, Unfinished};
use gridproof_model::spec::RuleId;
use gridproof_model::spec::program::{Action, Fence, Statement, StatementId};

/// Once a proof is out of reach, no more than this many accesses are kept for one place.
const MOST_KEPT: usize = 64;

#[derive(Clone, Copy)]
pub struct Use<'t> {
    pub at: At,
    pub access: &'t Access,
}

/// What is wrong with two accesses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clash {
    Race,
    /// They are in different iterations of this `independent` loop.
    Iterations(StatementId),
    /// What is missing between them.
    Unfenced(&'static str),
    /// JAX's documents and code do not settle it.
    Disputed(RuleId, &'static str),
}

/// For each lane, the positions of some kinds of step.
#[derive(Default)]
struct Marks {
    fences: Vec<usize>,
    wgmmas: Vec<usize>,
    /// On barriers that order the tensor core.
    arrivals: Vec<usize>,
    waits: Vec<usize>,
}

struct Pairs<'c, 't> {
    court: &'c Court<'t>,
    marks: Vec<Marks>,
    independent: Vec<StatementId>,
    /// Each with the launch's axes along which it is shared out.
    shared_pipelines: Vec<(StatementId, Vec<usize>)>,
}

impl<'t> Court<'t> {
    pub(super) fn judge_races(&self, verdicts: &mut Verdicts, budget: &mut Budget) -> Result<(), Unfinished> {
        let mut places = Places::default();
        let uses = self
            .schedule
            .order
            .iter()
            .flat_map(|&at| self.schedule.op(at).accesses().iter().map(move |access| Use { at, access }));
        let uses: Vec<(Use, usize)> = uses.map(|own| (own, places.number(self.trace, own.access))).collect();
        let (neighbours, pairs) = (places.neighbours(budget)?, Pairs::new(self));
        // For each place, its reads and its writes.
        let mut kept: Vec<[Vec<Use>; 2]> = vec![Default::default(); neighbours.len()];
        for (later, place) in uses.into_iter().filter(|(_, place)| !neighbours[*place].is_empty()) {
            let mut work = 4 + neighbours[place].len() + kept[place][0].len();
            for &(other, surely_meets) in &neighbours[place] {
                for &earlier in kept[other][usize::from(!later.access.writes)..].iter().flatten() {
                    work += 1;
                    if let Some(clash) = pairs.clash(earlier, later, other == place) {
                        self.report_clash([earlier, later], clash, surely_meets, verdicts);
                    }
                }
            }
            budget.spend(work as u64)?;
            for earlier in &mut kept[place][..=usize::from(later.access.writes)] {
                let mut is_first = true;
                // Of the iterations that may overlap, the first and the latest stand for all.
                earlier.retain(|&it| match pairs.iterations(it.at, later.at) {
                    Some(_) => std::mem::take(&mut is_first) || !pairs.replaces(it, later),
                    None => !pairs.replaces(it, later),
                });
                if earlier.len() > MOST_KEPT
                    && (verdicts.has(RuleId::BufferRace) || verdicts.doubts(RuleId::BufferRace))
                {
                    earlier.remove(0);
                    if self.trace.allocations[later.access.allocation].space != Space::Other {
                        verdicts.judgement.doubt(RuleId::MissingFence, "too many accesses to one place may race");
                    }
                }
            }
            kept[place][usize::from(later.access.writes)].push(later);
        }
        Ok(())
    }

    fn report_clash(&self, pair: [Use; 2], clash: Clash, surely_meets: bool, verdicts: &mut Verdicts) {
        let rule = match clash {
            Clash::Race | Clash::Iterations(_) => RuleId::BufferRace,
            Clash::Unfenced(_) => RuleId::MissingFence,
            Clash::Disputed(rule, _) => rule,
        };
        // One of these may stand for an earlier access that is in order, and that lacks its fence.
        if rule == RuleId::BufferRace && self.trace.allocations[pair[1].access.allocation].space != Space::Other {
            verdicts
                .judgement
                .doubt(RuleId::MissingFence, "two accesses may race, which hides whether a fence is missing");
        }
        let why = match clash {
            Clash::Disputed(_, why) => why,
            _ if !surely_meets || pair.iter().any(|it| !it.access.is_exact) => {
                "it is not followed exactly which elements are touched, so it may be that"
            }
            _ => {
                let (at, finding) = (pair.map(|it| it.at), || self.clash(rule, pair, clash));
                let delay = Delay { at: at[0], writes: pair[0].access.writes, by: &at[1..] };
                let delay = (clash == Clash::Race && self.schedule.op(at[0]).transfer().is_some()).then_some(delay);
                return self.report_late(verdicts, rule, &at, delay, finding);
            }
        };
        if !verdicts.doubts(rule) {
            verdicts.judgement.doubt(rule, &format!("{why} {}", self.clash(rule, pair, clash).message));
        }
    }
}

impl<'c, 't> Pairs<'c, 't> {
    fn new(court: &'c Court<'t>) -> Self {
        let orders = |counter: usize| {
            matches!(court.trace.counters[counter].kind, CounterKind::Barrier { orders_tensor_core: true, .. })
        };
        let marks = court.schedule.lanes.iter().map(|lane| {
            let mut marks = Marks::default();
            for (position, step) in lane.steps[..lane.reached].iter().enumerate() {
                match &step.op.kind {
                    OpKind::Fence(Fence::Smem) => marks.fences.push(position),
                    OpKind::Start(transfer) if transfer.engine == Engine::Wgmma => marks.wgmmas.push(position),
                    OpKind::WaitPhase { counter, .. } if orders(*counter) => marks.waits.push(position),
                    _ if step.op.supplies().any(|supply| orders(supply.counter)) => marks.arrivals.push(position),
                    _ => {}
                }
            }
            marks
        });
        let (program, grid) = (court.program, &court.program.launch.grid);
        let overlaps = |it: &&Statement| matches!(&it.action, Action::For(each) if each.independent);
        let shared = program.statements().filter_map(|statement| match &statement.action {
            Action::Pipeline(own) if own.parallel.contains(&true) => {
                let axes = (0..grid.len()).filter(|&axis| grid[axis].parallel && !own.repeated_on.contains(&axis));
                Some((statement.id, axes.collect()))
            }
            _ => None,
        });
        let independent = program.statements().filter(overlaps).map(|it| it.id).collect();
        Pairs { court, marks: marks.collect(), independent, shared_pipelines: shared.collect() }
    }

    /// Whether they are two cores' shares of one run of a pipeline. Each lists the blocks of all the steps.
    fn share_a_pipeline(&self, own: &Op, other: &Op) -> bool {
        let axes = self.shared_pipelines.iter().find(|it| [own, other].iter().all(|op| op.statement == Some(it.0)));
        let is_alike = |(a, b): (&Access, &Access)| (a.allocation, &a.region) == (b.allocation, &b.region);
        axes.is_some_and(|(_, axes)| {
            let mut steps = own.moment.step.iter().zip(&other.moment.step).enumerate();
            own.moment.loops == other.moment.loops
                && steps.all(|(axis, (a, b))| a == b || axes.contains(&axis))
                && own.accesses().len() == other.accesses().len()
                && own.accesses().iter().zip(other.accesses()).all(is_alike)
        })
    }

    fn engine(&self, own: Use) -> Option<Engine> {
        self.court.schedule.op(own.at).transfer().map(|transfer| transfer.engine)
    }

    /// The steps that come after an access.
    fn after<'a>(&'a self, own: &'a Use) -> &'a [At] {
        match self.engine(*own) {
            Some(_) => self.court.endings.after(&self.court.schedule, own.at, own.access.writes),
            None => std::slice::from_ref(&own.at),
        }
    }

    fn is_over(&self, earlier: Use, by: At) -> bool {
        self.after(&earlier).iter().any(|&at| self.court.schedule.leads_to(at, by))
    }

    /// Whether a marked step of a lane that is `wanted` lies between the end of `earlier` and `later`.
    fn lies_between(
        &self,
        earlier: Use,
        later: At,
        kind: fn(&Marks) -> &[usize],
        wanted: impl Fn(usize) -> bool,
    ) -> bool {
        let schedule = &self.court.schedule;
        let team = &schedule.teams[schedule.lanes[later.lane].team];
        [earlier.at.lane, later.lane].iter().chain(team).any(|&lane| {
            let (marks, passed) = (kind(&self.marks[lane]), schedule.passed(lane, later));
            let latest = marks[..marks.partition_point(|&position| position < passed)].last();
            latest.is_some_and(|&position| self.is_over(earlier, At { lane, position })) && wanted(lane)
        })
    }

    /// The `independent` loop of which they are in different iterations.
    fn iterations(&self, earlier: At, later: At) -> Option<StatementId> {
        if self.independent.is_empty() || earlier.lane != later.lane {
            return None;
        }
        let [own, other] = [earlier, later].map(|at| &self.court.schedule.op(at).moment);
        let (a, b) = own.loops.iter().zip(&other.loops).find(|(a, b)| a != b)?;
        (own.step == other.step && a.statement == b.statement && self.independent.contains(&a.statement))
            .then_some(a.statement)
    }

    fn replaces(&self, earlier: Use, later: Use) -> bool {
        let (engines, [own, other]) =
            ([earlier, later].map(|it| self.engine(it)), [earlier, later].map(|it| it.access));
        let is_sure = |it: Use| it.access.is_exact && self.court.schedule.op(it.at).is_sure;
        let ends_first = earlier.at.lane == later.at.lane
            && own.writes == other.writes
            && matches!(
                engines,
                [Some(Engine::Wgmma), Some(Engine::Wgmma)]
                    | [Some(Engine::TensorCore { .. }), Some(Engine::TensorCore { .. })]
            );
        let is_as_strict = (other.writes || engines[0] == engines[1]) && (own.atomic || !other.atomic);
        let may_be_excused =
            own.writes && !(self.court.excuses.parallel_races.is_empty() && self.court.excuses.revisits.is_empty());
        let is_spared = engines[1] == Some(Engine::Pipeline) || (may_be_excused && engines[0] != engines[1]);
        is_as_strict
            && !is_spared
            && (is_sure(later) || !is_sure(earlier))
            && (ends_first || self.is_over(earlier, later.at))
    }

    fn is_exempt(&self, earlier: Use, later: Use) -> bool {
        let Court { schedule, trace, excuses, .. } = self.court;
        let ([own, other], of) =
            ([earlier, later].map(|it| schedule.op(it.at)), trace.allocations[later.access.allocation].of);
        let [own_who, other_who] = [earlier, later].map(|it| schedule.lanes[it.at.lane].who);
        let both_write = earlier.access.writes && later.access.writes && own_who.device == other_who.device;
        let is_elsewhere =
            earlier.at.lane != later.at.lane && (&own_who.core, &own_who.block) != (&other_who.core, &other_who.block);
        let transfers = own.transfer().zip(other.transfer());
        earlier.at == later.at
            || (earlier.access.atomic && later.access.atomic)
            || (both_write && is_elsewhere && excuses.parallel_races.contains(&of))
            || transfers.is_some_and(|(a, b)| {
                (a.joint.is_some() && a.joint == b.joint)
                    || (is_elsewhere && own_who.device == other_who.device && self.share_a_pipeline(own, other))
                    || (both_write && a.is_fenced && b.is_fenced && !is_elsewhere && excuses.revisits.contains(&of))
            })
    }

    fn clash(&self, earlier: Use, later: Use, is_same_place: bool) -> Option<Clash> {
        if earlier.at == later.at && self.engine(later) == Some(Engine::Copy) {
            let why = "nothing says in which order a copy reads and writes, so it may be that";
            return Some(Clash::Disputed(RuleId::BufferRace, why));
        } else if self.is_exempt(earlier, later) {
            return None;
        } else if let Some(statement) = self.iterations(earlier.at, later.at) {
            return Some(Clash::Iterations(statement));
        } else if !self.is_over(earlier, later.at) {
            return self.clash_in_flight(earlier, later, is_same_place);
        }
        match self.court.trace.allocations[later.access.allocation].space {
            Space::Proxied => self.lacks_fence(earlier, later),
            Space::Tmem => self.lacks_barrier(earlier, later),
            Space::Other => None,
        }
    }

    fn clash_in_flight(&self, earlier: Use, later: Use, is_same_place: bool) -> Option<Clash> {
        use Engine::*;
        let schedule = &self.court.schedule;
        let (is_own, both_write) = (earlier.at.lane == later.at.lane, earlier.access.writes && later.access.writes);
        let has_started = |position| schedule.leads_to(At { position, ..earlier.at }, later.at);
        let is_followed = || {
            let wgmmas = &self.marks[earlier.at.lane].wgmmas;
            wgmmas.get(wgmmas.partition_point(|&it| it <= earlier.at.position)).is_some_and(|&next| has_started(next))
        };
        Some(match (self.engine(earlier), self.engine(later)) {
            (Some(Wgmma), Some(Wgmma)) if is_own && both_write => return None,
            (Some(Wgmma), _) if is_followed() => Clash::Disputed(
                RuleId::BufferRace,
                "JAX's documents say that a `wgmma` awaits the one before, and its code does not, so it may be that",
            ),
            (Some(TensorCore { is_a_copy }), Some(TensorCore { is_a_copy: false }))
                if is_own && (is_a_copy || (both_write && is_same_place)) =>
            {
                return None;
            }
            (Some(TensorCore { .. }), Some(TensorCore { .. })) if is_own => Clash::Disputed(
                RuleId::BufferRace,
                "JAX's documents do not say that the tensor core keeps these two in order, so it may be that",
            ),
            (Some(TmemLoad), _) if has_started(earlier.at.position) => Clash::Unfenced("`wait_load_tmem`"),
            (Some(TmemStore), _) if has_started(earlier.at.position) => Clash::Unfenced("`commit_tmem`"),
            _ => Clash::Race,
        })
    }

    fn lacks_fence(&self, earlier: Use, later: Use) -> Option<Clash> {
        let is_needed = self.engine(earlier).is_none() && !self.court.schedule.op(later.at).transfer()?.is_fenced;
        (is_needed && !self.lies_between(earlier, later.at, |marks| &marks.fences, |_| true)).then_some(match earlier.access.writes {
            true => Clash::Unfenced("`commit_smem`"),
            false => Clash::Disputed(
                RuleId::MissingFence,
                "JAX's documents ask for a fence between a load and an overwrite, and its own pipelines leave that out:",
            ),
        })
    }

    /// The thread that hands TMEM over and the one that takes it must each use a barrier that orders the tensor core.
    fn lacks_barrier(&self, earlier: Use, later: Use) -> Option<Clash> {
        let who = |lane: usize| self.court.schedule.lanes[lane].who;
        let is_kin = |a: usize, b: usize| a == b || who(a).is_kin_of(who(b));
        let by_the_core = matches!(self.engine(earlier), Some(Engine::TensorCore { .. }));
        let is_queued = by_the_core && earlier.at.lane == later.at.lane && self.engine(later) == self.engine(earlier);
        let is_taken =
            |wanted: &dyn Fn(usize) -> bool| self.lies_between(earlier, later.at, |marks| &marks.waits, wanted);
        let is_handed = || {
            by_the_core
                || self.lies_between(earlier, later.at, |marks| &marks.arrivals, |lane| is_kin(lane, earlier.at.lane))
        };
        if is_queued
            || (!by_the_core && is_kin(earlier.at.lane, later.at.lane))
            || (is_taken(&|lane| is_kin(lane, later.at.lane)) && is_handed())
        {
            None
        } else if is_taken(&|_| true) {
            Some(Clash::Disputed(
                RuleId::MissingFence,
                "only some of the barriers on the way have `orders_tensor_core`, so it may be that",
            ))
        } else {
            Some(Clash::Unfenced("barrier with `orders_tensor_core=True`"))
        }
    }
}
