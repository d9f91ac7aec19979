//! Copies that the blocks of a cluster make together.

use super::moment;
use crate::eval::product;
use crate::view::View;
use crate::{Eval, Fault, tuple};
use gridproof_model::spec::{Behaviour, Direction, Site, Subject, Transfer};

pub(super) struct Copy<'a> {
    pub site: &'a Site,
    pub transfer: &'a Transfer,
    pub name: &'a str,
    pub view: View<'a>,
    /// How many blocks take part.
    pub blocks: i128,
}

impl<'a> Copy<'a> {
    pub fn new(eval: &mut Eval<'a>, subject: Subject) -> Self {
        let (site, transfer) = eval.spec().copy(subject);
        let sizes: Vec<i128> = transfer.collective.iter().map(|&axis| eval.world.cluster[axis]).collect();
        Copy { site, transfer, name: &site.label.name, view: View::new(eval, site), blocks: product(&sizes) }
    }

    pub fn partitioned_axis(&self) -> Option<usize> {
        usize::try_from(self.transfer.partitioned_axis?.0).ok().filter(|&axis| axis < self.view.shape.len())
    }

    /// `shape` with its last axes split into tiles: the counts of tiles, then a tile's own shape.
    pub fn tiled(&self, shape: &[i128]) -> Vec<i128> {
        let tiles = &self.transfer.tiling;
        let (plain, split) = shape.split_at(shape.len() - tiles.len());
        let counts = split.iter().zip(tiles).map(|(size, tile)| size.div_euclid(*tile));
        plain.iter().copied().chain(counts).chain(tiles.iter().copied()).collect()
    }

    /// Divides `shape` among the blocks as JAX's multicast does, and returns how many are left over.
    pub fn multicast(&self, shape: &mut [i128]) -> i128 {
        let (mut left, usable) = (self.blocks, shape.len().saturating_sub(self.transfer.swizzle.is_some().into()));
        for size in &mut shape[..usable] {
            if *size % left == 0 {
                *size /= left;
                return 1;
            } else if *size < 0 || left % *size != 0 {
                break;
            }
            left /= std::mem::replace(size, 1);
        }
        left
    }
}

pub fn partition(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let copy = Copy::new(eval, subject);
    let (axis, blocks) = (copy.partitioned_axis()?, copy.blocks);
    let extent = copy.view.shape[axis];
    let sliced = copy.site.indexers.last().and_then(|last| last.iter().filter(|index| index.keeps_axis()).nth(axis));
    (extent % blocks != 0).then(|| {
        let message = format!(
            "copy `{}` cannot split its slice {} evenly among {blocks} blocks on axis {axis}",
            copy.name,
            tuple(&copy.view.shape)
        );
        Fault::new(
            sliced.map_or(copy.site.shape_span, |index| index.span),
            message,
            format!("{extent} is not a multiple of {blocks}"),
        )
    })
}

/// Block `r` loads the `r`-th share of its own slice, so the shares fit together only if the slices agree.
pub fn shares(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let own = Copy::new(eval, subject);
    let mut leader = eval.point().clone();
    own.transfer.collective.iter().for_each(|&axis| leader.cluster[axis] = 0);
    let leader = View::new(&mut Eval::at(eval.world, &leader), own.site);
    (own.view.origin() != leader.origin() || own.view.shape != leader.shape).then(|| {
        let message =
            format!("the blocks' shares of copy `{}` do not make up one slice{}", own.name, moment(eval, subject));
        let describe = |view: &View| format!("{} from {}", tuple(&view.shape), tuple(view.origin()));
        Fault::new(
            own.site.index_span,
            message,
            format!("this block takes {}, and the first block {}", describe(&own.view), describe(&leader)),
        )
    })
}

pub fn pair(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let (copy, cluster) = (Copy::new(eval, subject), &eval.world.cluster);
    let (old, prefetch) =
        (!eval.spec().jax.has(Behaviour::PairIsLastAxis), copy.transfer.direction == Direction::Prefetch);
    let label = match copy.transfer.collective[..] {
        // A prefetch skips the checks that Pallas makes before Mosaic's own.
        _ if prefetch && (copy.blocks == 1 || (old && product(cluster) == 2)) => return None,
        [_, _, ..] => "there must be exactly one collective axis".to_owned(),
        _ if old && product(cluster) != 2 => "in this JAX the whole cluster must have 2 blocks".to_owned(),
        [axis] if !old && cluster[axis] != 2 => format!("this axis has size {}, and must have size 2", cluster[axis]),
        [axis] if !old && axis + 1 != cluster.len() => "this must be the cluster's last axis".to_owned(),
        _ => return None,
    };
    let message =
        format!("copy `{}` is not partitioned over a pair of blocks in the cluster {}", copy.name, tuple(cluster));
    Some(Fault::new(copy.transfer.collective_span, message, label))
}

pub fn axis(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let copy = Copy::new(eval, subject);
    let ignored = copy.transfer.direction == Direction::Prefetch
        && copy.blocks == 1
        && eval.spec().jax.has(Behaviour::LoneBlockIgnoresPartition);
    let (axis, span) = copy.transfer.partitioned_axis.filter(|_| copy.partitioned_axis().is_none() && !ignored)?;
    let message = format!("copy `{}` is partitioned on axis {axis}, which its slice does not have", copy.name);
    Some(Fault::new(
        span,
        message,
        format!("the slice has rank {} once integer indices are dropped", copy.view.shape.len()),
    ))
}

pub fn multicast(eval: &mut Eval, subject: Subject) -> Option<Fault> {
    let copy = Copy::new(eval, subject);
    let shape = copy.tiled(&copy.view.shape);
    let left = copy.multicast(&mut shape.clone());
    (left > 1).then(|| {
        let message = format!("copy `{}` cannot be multicast to {} blocks", copy.name, copy.blocks);
        Fault::new(
            copy.site.index_span,
            message,
            format!("the leading axes of {} leave a factor of {left} unsplit", tuple(shape)),
        )
    })
}
