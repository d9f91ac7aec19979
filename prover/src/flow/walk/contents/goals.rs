//! The checks that need a program's order, and the claims that prove each.

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use super::blocks::Visit;
use super::flows::{Flow, FlowId};
use super::lemmas::Lemma;
use super::pasts::{Past, Wanted};
use super::{Holder, Storing};
use crate::flow::flatten::Context;
use crate::flow::intervals::Intervals;
use crate::flow::record::Claim;
use crate::flow::terms::{FALSE, Interval, TRUE, Term};
use crate::flow::walk::Walk;
use crate::flow::walk::carries::line_of;
use crate::flow::{Goals, Prover, Reply, questions};
use crate::spec::program::{Contents, Owner, RefId};
use crate::spec::{Instance, Keys, Result, RuleId, Spec, Target};

/// Each round drops at least one lemma.
const MOST_ROUNDS: usize = 32;
/// In terms that are visited. It comes to about half a second.
const WORK: u64 = 1_500_000;
const LARGEST_CLAIM: usize = 20_000;

pub struct Goal {
    pub rule: RuleId,
    /// The output. `None` stands for all indices and guards.
    pub of: Option<RefId>,
    /// Why it is not proved.
    pub doubt: Option<String>,
    /// Where a claim seemed to fail.
    pub suspect: Option<(Spec, Instance)>,
}

/// Each has work of its own, so that a hard one cannot starve the others.
#[derive(Clone, Copy, PartialEq)]
enum Topic {
    /// Where the stores go.
    Places,
    /// What indices and guards are made from.
    Steering,
    /// What the outputs are made from.
    Values,
}

/// Claims that together prove a goal. Those about the end of the launch must hold even if it has no steps.
#[derive(Default)]
struct Route {
    in_steps: Vec<Claim>,
    at_the_end: Vec<Claim>,
}

impl From<Vec<Claim>> for Route {
    fn from(in_steps: Vec<Claim>) -> Self {
        Route { in_steps, at_the_end: vec![] }
    }
}

struct Asker<'a, 'p> {
    context: &'a mut Context<'p>,
    prover: &'a dyn Prover,
    answers: FxHashMap<(Keys, bool), bool>,
    suspect: Option<(Spec, Instance)>,
}

impl<'p> Walk<'p> {
    /// `context` has the record, which this borrows.
    pub fn prove_contents(&mut self, context: &mut Context<'p>, goals: Goals) -> Result<Vec<Goal>> {
        std::mem::swap(&mut self.record, &mut context.record);
        let mut asker = Asker { context, prover: goals.prover, answers: FxHashMap::default(), suspect: None };
        let work = |topic| if topic == Topic::Places || goals.follows_garbage { WORK } else { 0 };
        let goals = [Topic::Places, Topic::Steering, Topic::Values]
            .into_iter()
            .map(|topic| self.settle(&mut asker, topic, work(topic)));
        let goals = goals.flatten_ok().collect();
        std::mem::swap(&mut self.record, &mut asker.context.record);
        goals
    }

    fn settle(&mut self, asker: &mut Asker<'_, 'p>, topic: Topic, work: u64) -> Result<Vec<Goal>> {
        self.most_work = self.record.terms.work.get() + work;
        if self.record.wait.is_some()
            && (self.program.launch.target != Target::Tpu || self.program.launch.grid.iter().any(|it| it.parallel))
        {
            let global = self.program.refs.iter().positions(|own| matches!(own.owner, Owner::Device | Owner::Cluster));
            self.shade().shared.extend(global.map(|at| Holder::Ref(RefId(at))).collect_vec());
        }
        let (mut all, mut is_settled, mut suspect) = (Vec::new(), false, None);
        for _ in 0..MOST_ROUNDS {
            self.shade().proof.start_again();
            (all, is_settled) = (self.routes(topic), true);
            while let Some(lemma) = self.shade().proof.next() {
                if self.is_overworked() {
                    is_settled = false;
                    break;
                }
                // What waits tell makes a claim much larger, and most loads need none of it.
                let claims = self.claims_of(lemma, Wanted::WrittenHere);
                let mut holds = self.are_proved(asker, &claims, true)?;
                if !holds && matches!(lemma, Lemma::Load(_)) && self.shade().handovers.has_waits() {
                    let claims = self.claims_of(lemma, Wanted::Written);
                    holds = self.are_proved(asker, &claims, true)?;
                }
                if !holds {
                    self.shade().proof.drop_lemma(lemma);
                    is_settled = false;
                }
            }
            suspect = suspect.or(asker.suspect.take());
            if is_settled || self.is_overworked() {
                break;
            }
        }
        let narrow = self.narrow.values().cloned().collect_vec();
        let is_sound = is_settled && self.are_proved(asker, &narrow, true)?;
        let mut goals = Vec::new();
        for (rule, of, routes) in all {
            let mut is_proved = false;
            for route in routes.iter().filter(|_| is_sound) {
                is_proved = is_proved
                    || (self.are_proved(asker, &route.in_steps, true)?
                        && self.are_proved(asker, &route.at_the_end, false)?);
            }
            let (doubt, suspect) =
                ((!is_proved).then(|| self.doubt(rule, of)), asker.suspect.take().or_else(|| suspect.clone()));
            goals.push(Goal { rule, of, suspect: suspect.filter(|_| !is_proved), doubt });
        }
        Ok(goals)
    }

    fn are_proved(&mut self, asker: &mut Asker<'_, 'p>, claims: &[Claim], in_steps: bool) -> Result<bool> {
        for Claim { scope, condition } in claims.iter().filter(|claim| claim.condition != TRUE) {
            if self.is_overworked() {
                return Ok(false);
            }
            // The solver would not decide so large a claim within its own budget.
            let condition = self.record.terms.resolve(*condition);
            if self.record.terms.parts([condition]).len() > LARGEST_CLAIM {
                return Ok(false);
            }
            let claim = Claim { scope: scope.clone(), condition: self.record.terms.total(condition) };
            let range = Intervals::new(&self.record, &self.program.launch)
                .within(scope)
                .and_then(|mut it| it.of(claim.condition));
            if range.is_none_or(|range| range == Interval::point(1)) {
                continue;
            } else if claim.condition == FALSE && scope.is_empty() {
                return Ok(false);
            }
            std::mem::swap(&mut self.record, &mut asker.context.record);
            let is_proved = asker.ask(&claim, in_steps);
            std::mem::swap(&mut self.record, &mut asker.context.record);
            if !is_proved? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Each goal of a topic, with the routes that would prove it.
    fn routes(&mut self, topic: Topic) -> Vec<(RuleId, Option<RefId>, Vec<Route>)> {
        let (program, mut all) = (self.program, Vec::new());
        for of in program.results().filter(|_| topic != Topic::Steering) {
            let is_opaque = self.shade().opaque.contains(&Holder::Ref(of));
            if topic == Topic::Values {
                all.push((
                    RuleId::Uninitialized,
                    Some(of),
                    if is_opaque { vec![] } else { vec![self.unspoilt(of).into()] },
                ));
                continue;
            }
            all.push((RuleId::Unwritten, Some(of), if is_opaque { vec![] } else { self.written(of) }));
            let is_direct = program.operand_of(of).is_none_or(|blocked| !program.is_staged(blocked));
            let others = [
                (RuleId::RefBounds, self.none_is_lost(of)),
                (RuleId::ParallelRace, self.cores_keep_apart(of).filter(|_| is_direct)),
                (RuleId::Revisit, self.returns_late(of)),
            ];
            all.extend(others.into_iter().filter_map(|(rule, claims)| Some((rule, Some(of), vec![claims?.into()]))));
            if program[of].matters.is_some()
                && program.operand_of(of).is_some_and(|it| it.operand.is_pipelined_output() && !it.operand.aliased)
            {
                let holder = if is_direct { Holder::Ref(of) } else { Holder::Blocks(of) };
                all.push((
                    RuleId::Coverage,
                    Some(of),
                    vec![Route { in_steps: vec![], at_the_end: vec![self.covered(holder, of)] }],
                ));
            }
        }
        let steering = self.shade().steering.clone();
        if topic == Topic::Steering && self.reaches_memory(steering.iter().map(|it| it.1).collect()) {
            let claims = steering.into_iter().map(|(scope, flow)| Claim { scope, condition: self.wholly_clean(flow) });
            all.push((RuleId::Uninitialized, None, vec![claims.collect_vec().into()]));
        }
        all
    }

    /// Whether these are made from anything that could be garbage, and not from counters alone.
    fn reaches_memory(&mut self, mut pending: Vec<FlowId>) -> bool {
        let (shadow, mut seen) = (self.shade(), FxHashSet::default());
        while let Some(id) = pending.pop() {
            match *shadow.flows[id.0].0 {
                _ if !seen.insert(id) => {}
                Flow::Unclear | Flow::Inside(_) | Flow::Window { .. } => return true,
                Flow::Loaded(load) => {
                    let Past::Around { holder: holder @ Holder::Carry(_), level, .. } =
                        shadow.pasts[shadow.loads[load].from.0]
                    else {
                        return true;
                    };
                    let pasts = shadow.levels[level].held[&holder].map(|past| shadow.pasts[past.0]);
                    pending.extend(
                        pasts.into_iter().filter_map(|it| if let Past::Filled(flow) = it { Some(flow) } else { None }),
                    );
                }
                ref flow => pending.extend(flow.operands()),
            }
        }
        false
    }

    /// Whether the caller uses the element of an output at `place`, which may lie outside it.
    fn matters(&mut self, of: RefId, place: Option<Vec<Term>>) -> Term {
        let Some(place) = place else { return TRUE };
        let extents = self.extents(of, true);
        let inside = self.within(&place, &extents);
        let is_used =
            self.program[of].matters.as_ref().map_or(TRUE, |function| self.call(&self.closure(function), &place)[0]);
        self.record.terms.all([inside, is_used])
    }

    /// That each visit ends with what is `wanted` in all the elements that go back to the output and are used.
    fn visits_end(&mut self, of: RefId, wanted: Wanted, of_copies: bool) -> Vec<Claim> {
        let (program, visits) = (
            self.program,
            self.shade().visits.iter().filter(|it| it.array.0 == Holder::Ref(of)).cloned().collect_vec(),
        );
        let is_a_copy =
            |visit: &Visit| program.operand_of(visit.block).is_none_or(|blocked| program.is_staged(blocked));
        let claims = visits.into_iter().filter(|visit| is_a_copy(visit) == of_copies).map(
            |Visit { block, array, past, scope, .. }| {
                let (shape, is_shared) =
                    (self.terms(&program[block].shape), self.shade().shared.contains(&Holder::Ref(block)));
                let condition = self.for_any_index(&shape, |walk, lane| {
                    let (is_sent, place) = walk.sent_back(block, lane);
                    let holds = match (wanted, &place) {
                        _ if walk.shade().opaque.contains(&Holder::Ref(block)) => FALSE,
                        (Wanted::Unspoilt, _) if is_shared && !walk.assumes(Lemma::Pure(Holder::Ref(block))) => FALSE,
                        (_, Some(place)) if !of_copies => walk.holds(past, place, wanted),
                        _ if !of_copies => FALSE,
                        _ => walk.holds(past, lane, wanted),
                    };
                    if holds == TRUE {
                        return TRUE;
                    }
                    let place = place.and_then(|place| {
                        array.1.map_or(Some(place.clone()), |view| walk.back_through(&view.turns, &place))
                    });
                    let matters = [is_sent, walk.matters(of, place)];
                    let matters = walk.record.terms.all(matters);
                    walk.pick_one(matters, holds, TRUE)
                });
                Claim { scope, condition }
            },
        );
        claims.collect()
    }

    fn unspoilt(&mut self, of: RefId) -> Vec<Claim> {
        let mut claims = self.visits_end(of, Wanted::Unspoilt, true);
        let is_staged = self.program.operand_of(of).is_some_and(|blocked| self.program.is_staged(blocked));
        for store in self.stores_to(of, |how| !is_staged && how != Storing::WriteBack) {
            claims.push(self.stores_clean(&store, |walk, lane| {
                // Another device may keep other elements.
                let place = walk.back_through(&store.view.turns, lane).filter(|_| store.how != Storing::Remote);
                walk.matters(of, place)
            }));
        }
        claims
    }

    fn written(&mut self, of: RefId) -> Vec<Route> {
        let (program, in_steps) = (self.program, self.visits_end(of, Wanted::Written, true));
        let blocked = program.operand_of(of).filter(|blocked| blocked.operand.is_pipelined_output());
        if blocked.is_some_and(|blocked| program.is_staged(blocked))
            || !matches!(program[of].contents, Contents::Garbage)
        {
            return vec![in_steps.into()];
        }
        // If each program fills its own block, the rest is up to `coverage`.
        let own = blocked.map(|_| [in_steps.clone(), self.visits_end(of, Wanted::Written, false)].concat().into());
        own.into_iter().chain([Route { in_steps, at_the_end: vec![self.covered(Holder::Ref(of), of)] }]).collect()
    }

    fn covered(&mut self, holder: Holder, of: RefId) -> Claim {
        let (extents, past) = (self.extents(of, true), self.shade().now.get(&holder).copied());
        let condition = self.for_any_index(&extents, |walk, place| {
            let (matters, stored) =
                (walk.matters(of, Some(place.to_vec())), past.map(|it| walk.holds(it, place, Wanted::Covered)));
            walk.pick_one(matters, stored.unwrap_or(FALSE), TRUE)
        });
        Claim { scope: vec![], condition }
    }

    fn doubt(&mut self, rule: RuleId, of: Option<RefId>) -> String {
        let (program, is_overworked, shadow) = (self.program, self.is_overworked(), self.shade());
        let name = of.map_or("an index or a guard".to_owned(), |of| format!("`{}`", program[of].label));
        let mut loads = shadow.proof.failed.iter().filter_map(|lemma| match *lemma {
            Lemma::Load(id) => Some(&shadow.loads[id]),
            Lemma::Pure(_) => None,
        });
        let first = loads.find_map(|load| if let Holder::Ref(of) = load.holder { Some((of, load)) } else { None });
        let cause = first.filter(|_| !is_overworked).map(|(of, load)| {
            let place = load.origin.as_ref().map(|origin| format!(" at {}", line_of(origin))).unwrap_or_default();
            let why = if shadow.opaque.contains(&load.holder) {
                ", which an operation that is not modelled may write"
            } else {
                ""
            };
            format!("; some may be read{place} from `{}`{why}", program[of].label)
        });
        let aim = match rule {
            _ if of.is_some_and(|of| shadow.opaque.contains(&Holder::Ref(of))) => {
                return format!("an operation that is not modelled may write {name}");
            }
            RuleId::Uninitialized => format!("no garbage reaches {name}{}", cause.unwrap_or_default()),
            RuleId::Unwritten => format!("every element of {name} is stored"),
            RuleId::Coverage => format!("some step takes each block of {name} that the caller uses"),
            RuleId::RefBounds => format!("no store to {name} lies wholly outside it"),
            RuleId::ParallelRace => format!("no two cores store to one element of {name}"),
            _ => format!("a block of {name} is written back before its aliased input is fetched again"),
        };
        format!("gridproof could not prove that {aim}{}", if is_overworked { "; the proof grew too large" } else { "" })
    }
}

impl Asker<'_, '_> {
    fn ask(&mut self, claim: &Claim, in_steps: bool) -> Result<bool> {
        let Some(keys) = questions::question(self.context, claim) else { return Ok(false) };
        if let Some(&known) = self.answers.get(&(keys.clone(), in_steps)) {
            return Ok(known);
        }
        let spec =
            if in_steps { self.context.question([&keys])? } else { self.context.question_without_a_grid(&keys)? };
        let reply = self.prover.in_bounds(&spec).pop();
        let is_proved = matches!(reply, Some(Reply::Proved));
        if let Some(Reply::Fails(instance, _)) = reply {
            self.suspect.get_or_insert((spec, instance));
        }
        Ok(*self.answers.entry((keys, in_steps)).or_insert(is_proved))
    }
}
