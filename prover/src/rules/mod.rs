//! One file for each rule: its explanation, where it applies, and its obligation.
//!
//! A rule's judge is in the reference engine, which finds it by the rule's id.

mod barriers;
mod blocks;
mod body;
mod collective;
mod contents;
mod fit;
mod mosaic_gpu;
mod order;
mod tma;
mod tpu;
mod triton;

pub use self::fit::margin;
use crate::prove::{Obligation, Symbolic, smtlib};
use crate::spec::{Operand, RuleId, Site, Spec, Subject, Target, Transfer, Waiver, closest};

/// Every rule, in the order of the reports.
pub static ALL: &[&Rule] = &[
    &blocks::block_bounds::RULE,
    &blocks::revisit::RULE,
    &blocks::injective::RULE,
    &blocks::parallel_race::RULE,
    &blocks::window_overlap::RULE,
    &blocks::coverage::RULE,
    &blocks::block_divides::RULE,
    &body::ref_bounds::RULE,
    &body::arithmetic::RULE,
    &body::multiple_of::RULE,
    &tpu::tpu_tiling::RULE,
    &tpu::tpu_rank1::RULE,
    &tpu::grid_free::RULE,
    &tpu::parallel_prefix::RULE,
    &tpu::tpu_rank0::RULE,
    &tpu::tpu_any::RULE,
    &tpu::tpu_element::RULE,
    &tpu::tpu_buffering::RULE,
    &tpu::tpu_space::RULE,
    &tpu::tpu_advanced::RULE,
    &collective::partition::RULE,
    &collective::partition_shares::RULE,
    &collective::partition_pair::RULE,
    &collective::partition_axis::RULE,
    &collective::multicast::RULE,
    &collective::partition_shape::RULE,
    &barriers::barrier_stride::RULE,
    &barriers::barrier_bounds::RULE,
    &barriers::barrier_index::RULE,
    &barriers::barrier_count::RULE,
    &barriers::barrier_single::RULE,
    &barriers::barrier_arrivals::RULE,
    &barriers::mma_barrier::RULE,
    &tma::tma_step::RULE,
    &tma::tma_box::RULE,
    &tma::tma_rank::RULE,
    &tma::tma_stride::RULE,
    &tma::tma_row::RULE,
    &tma::tma_swizzle::RULE,
    &tma::tma_tile::RULE,
    &tma::tma_bytes::RULE,
    &tma::copy_space::RULE,
    &mosaic_gpu::cluster_rank::RULE,
    &mosaic_gpu::threads::RULE,
    &mosaic_gpu::smem::RULE,
    &mosaic_gpu::tmem::RULE,
    &mosaic_gpu::acc_store::RULE,
    &triton::triton_pow2::RULE,
    &triton::triton_grid::RULE,
    &triton::triton_features::RULE,
    &contents::uninitialized::RULE,
    &contents::unwritten::RULE,
    &order::deadlock::RULE,
    &order::unawaited::RULE,
    &order::buffer_race::RULE,
    &order::barrier_phase::RULE,
    &order::missing_fence::RULE,
    &order::device_bounds::RULE,
    &fit::vmem::RULE,
    &fit::tpu_smem::RULE,
    &fit::tpu_alignment::RULE,
    &tpu::tpu_access::RULE,
    &tpu::tpu_dma::RULE,
    &tpu::tpu_features::RULE,
    &body::no_store::RULE,
    &mosaic_gpu::cluster_size::RULE,
    &tma::tma_offset::RULE,
    &tma::tma_contiguous::RULE,
];

pub struct Rule {
    pub id: RuleId,
    pub finds: &'static str,
    pub why: &'static str,
    /// One line, shown with each finding.
    pub help: &'static str,
    /// A spec that breaks the rule, and one like it that does not.
    pub bad: &'static str,
    pub good: &'static str,
    pub(crate) applies: fn(&Spec, Subject) -> Applies,
    pub(crate) obligation: fn(&mut Symbolic, Subject) -> Obligation,
}

impl Rule {
    /// One that is decided as a rule is, but that no user sees.
    pub(crate) const fn hidden(id: RuleId, obligation: fn(&mut Symbolic, Subject) -> Obligation) -> Rule {
        Rule { id, finds: "", why: "", help: "", bad: "", good: "", applies: |_, _| Applies::No, obligation }
    }

    /// The help, for the kind of device that the kernel is for.
    pub fn help_on(&self, target: Target) -> &'static str {
        match (self.id, target) {
            (RuleId::ParallelRace, Target::Tpu) => {
                "mark the axis \"arbitrary\", or give each of its steps a block of its own"
            }
            (RuleId::RefBounds, Target::Triton) => {
                "give the load or store a `mask` that leaves out the lanes past the end"
            }
            _ => self.help,
        }
    }

    /// The obligation for one subject, as a script for another solver.
    pub fn smtlib(&self, spec: &Spec, subject: Subject) -> String {
        smtlib::script(spec, |symbolic| (self.obligation)(symbolic, subject))
    }
}

/// Panics unless `id` is in [`RuleId::ALL`].
pub fn get(id: RuleId) -> &'static Rule {
    ALL.iter().find(|rule| rule.id == id).expect("every id that a user can name has a rule")
}

/// The rule that a user's word names.
pub fn find(name: &str) -> Option<&'static Rule> {
    RuleId::parse(name).map(get)
}

/// The rule or the family that a user's word names. `others` are further words that the user may have meant.
pub fn select(word: &str, others: &[&'static str]) -> Result<Vec<&'static Rule>, String> {
    let ids = RuleId::select(word).ok_or_else(|| match closest(word, RuleId::words().chain(others.iter().copied())) {
        Some(near) => format!("unknown rule `{word}`; did you mean `{near}`?"),
        None => format!("unknown rule `{word}`; `gridproof explain` lists the rules"),
    });
    Ok(ids?.into_iter().map(get).collect())
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Applies {
    No,
    Yes,
    IfStrict,
    Waived(Waiver),
}

impl Applies {
    fn when(condition: bool) -> Self {
        if condition { Applies::Yes } else { Applies::No }
    }
}

fn when_operand(spec: &Spec, subject: Subject, test: impl Fn(&Operand) -> bool) -> Applies {
    Applies::when(matches!(subject, Subject::Operand(n) if test(&spec.operands[n])))
}

fn when_output(spec: &Spec, subject: Subject, test: impl Fn(&Operand) -> bool) -> Applies {
    when_operand(spec, subject, |operand| operand.is_pipelined_output() && test(operand))
}

fn when_site(spec: &Spec, subject: Subject, test: impl Fn(&Site) -> bool) -> Applies {
    Applies::when(matches!(subject, Subject::Site(n) if test(&spec.sites[n])))
}

fn when_barrier(spec: &Spec, subject: Subject) -> Applies {
    when_site(spec, subject, Site::is_barrier)
}

/// A copy that Mosaic GPU makes as one box. A gather has limits of its own, which are not modelled.
fn when_gpu_copy(spec: &Spec, subject: Subject, test: impl Fn(&Transfer) -> bool) -> Applies {
    when_copy(spec, subject, |site, transfer| spec.target == Target::MosaicGpu && !site.gathers() && test(transfer))
}

fn when_copy(spec: &Spec, subject: Subject, test: impl Fn(&Site, &Transfer) -> bool) -> Applies {
    when_site(spec, subject, |site| site.transfer().is_some_and(|transfer| test(site, transfer)))
}
