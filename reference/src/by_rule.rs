//! Which judge decides each rule.

use gridproof_model::spec::RuleId;

use crate::Judge;
use crate::blocks::BlockRule;
use crate::judges::{alignment, barrier, block_shape, collective, evaluation, launch, memory, nothing_more};
use crate::judges::{slice, tma, tpu, triton};

impl Judge {
    pub fn of(rule: RuleId) -> Judge {
        match rule {
            RuleId::BlockBounds => Judge::Blocks(BlockRule::Bounds),
            RuleId::Revisit => Judge::Blocks(BlockRule::Revisit),
            RuleId::Injective => Judge::Blocks(BlockRule::Injective),
            RuleId::ParallelRace => Judge::Blocks(BlockRule::Race),
            RuleId::WindowOverlap => Judge::Blocks(BlockRule::Overlap),
            RuleId::Coverage => Judge::Blocks(BlockRule::Coverage),
            RuleId::BlockDivides => Judge::Once(block_shape::block_divides),
            RuleId::RefBounds => Judge::Evaluation(evaluation::table_reads, slice::ref_bounds),
            RuleId::Arithmetic => Judge::Evaluation(evaluation::arithmetic, nothing_more),
            RuleId::MultipleOf => Judge::Evaluation(evaluation::promises, nothing_more),
            RuleId::TpuTiling => Judge::Once(block_shape::tpu_tiling),
            RuleId::TpuRank1 => Judge::Once(block_shape::tpu_rank1),
            RuleId::GridFree => Judge::Once(block_shape::grid_free),
            RuleId::ParallelPrefix => Judge::Once(launch::parallel_prefix),
            RuleId::TpuRank0 => Judge::Once(block_shape::tpu_rank0),
            RuleId::TpuAny => Judge::Once(block_shape::tpu_any),
            RuleId::TpuElement => Judge::Once(tpu::element),
            RuleId::TpuBuffering => Judge::Once(tpu::buffering),
            RuleId::TpuSpace => Judge::Once(tpu::space),
            RuleId::TpuAdvanced => Judge::Once(tpu::advanced),
            RuleId::Partition => Judge::SliceShape(collective::partition),
            RuleId::PartitionShares => Judge::Points(collective::shares),
            RuleId::PartitionPair => Judge::Once(collective::pair),
            RuleId::PartitionAxis => Judge::Once(collective::axis),
            RuleId::Multicast => Judge::SliceShape(collective::multicast),
            RuleId::PartitionShape => Judge::SliceShape(tma::smem_shape),
            RuleId::BarrierStride => Judge::Once(barrier::stride),
            RuleId::BarrierBounds => Judge::Points(barrier::bounds),
            RuleId::BarrierIndex => Judge::Once(barrier::index),
            RuleId::BarrierCount => Judge::Once(barrier::count),
            RuleId::BarrierSingle => Judge::Once(barrier::single),
            RuleId::BarrierArrivals => Judge::Once(barrier::arrivals),
            RuleId::MmaBarrier => Judge::Once(barrier::mma),
            RuleId::TmaStep => Judge::Once(tma::step),
            RuleId::TmaBox => Judge::SliceShape(tma::box_size),
            RuleId::TmaRank => Judge::SliceShape(tma::rank),
            RuleId::TmaStride => Judge::SliceShape(tma::stride),
            RuleId::TmaRow => Judge::SliceShape(tma::row),
            RuleId::TmaSwizzle => Judge::SliceShape(tma::swizzle),
            RuleId::TmaTile => Judge::SliceShape(tma::tile),
            RuleId::TmaBytes => Judge::SliceShape(tma::bytes),
            RuleId::CopySpace => Judge::Once(tma::spaces),
            RuleId::ClusterRank => Judge::Once(launch::cluster_rank),
            RuleId::Threads => Judge::Once(launch::threads),
            RuleId::Smem => Judge::Once(launch::smem),
            RuleId::Tmem => Judge::Once(launch::tmem),
            RuleId::AccStore => Judge::Once(slice::accumulator),
            RuleId::TritonPow2 => Judge::SliceShape(triton::pow2),
            RuleId::TritonGrid => Judge::Once(triton::grid),
            RuleId::TritonFeatures => Judge::Once(triton::features),
            RuleId::Vmem => Judge::Once(memory::vmem),
            RuleId::VmemMargin => Judge::Once(memory::vmem_margin),
            RuleId::TpuSmem => Judge::Once(memory::smem),
            RuleId::SmemMargin => Judge::Once(memory::smem_margin),
            RuleId::TpuAlignment => Judge::Points(alignment::refused),
            RuleId::AlignmentMargin => Judge::Points(alignment::margin),
            RuleId::VisibleMargin => Judge::Once(alignment::margin),
            RuleId::TpuAccess => Judge::Once(tpu::access),
            RuleId::TpuDma => Judge::SliceShape(tpu::dma),
            RuleId::TpuFeatures => Judge::Once(tpu::features),
            RuleId::NoStore => Judge::Points(tpu::no_store),
            RuleId::ClusterSize => Judge::Once(launch::cluster_size),
            RuleId::TmaOffset => Judge::Points(tma::offset),
            RuleId::TmaContiguous => Judge::SliceShape(tma::contiguous),
            RuleId::Uninitialized
            | RuleId::Unwritten
            | RuleId::Deadlock
            | RuleId::Unawaited
            | RuleId::BufferRace
            | RuleId::BarrierPhase
            | RuleId::MissingFence
            | RuleId::DeviceBounds => Judge::Once(nothing_more),
            RuleId::Sizes => Judge::Once(launch::sizes),
        }
    }
}
