use crate::logic::{FALSE, ONE};
use crate::prove::{Obligation, Symbolic};
use crate::rules::{Applies, Rule, when_gpu_copy};
use crate::spec::{Behaviour, Direction, RuleId, Spec, Subject};

pub static RULE: Rule = Rule {
    id: RuleId::TmaBox,
    finds: "A copy whose box, after partitioning, tiling and the multicast split, has an axis longer than 256. A \
        contiguous copy with no swizzle, collective or reduction is exempt if it is a store, or a load that \
        does not fill with zeros.",
    why: "A TMA descriptor cannot describe it, and lowering refuses.",
    help: "split the copy, or give the SMEM buffer a tiling",
    bad: r#"
target = "mosaic_gpu"

[[copies]]
name = "tile"
shape = [512, 64]
index = "[:257, :32]"
"#,
    good: r#"
target = "mosaic_gpu"

[[copies]]
name = "tile"
shape = [512, 64]
index = "[:256, :32]"
"#,
    applies,
    obligation,
};

fn applies(spec: &Spec, subject: Subject) -> Applies {
    when_gpu_copy(spec, subject, |transfer| transfer.direction != Direction::Prefetch)
}

fn obligation(s: &mut Symbolic, subject: Subject) -> Obligation {
    let (site, transfer) = s.spec.copy(subject);
    let plain = transfer.swizzle.is_none() && !transfer.reduction && transfer.partitioned_axis.is_none();
    let may_be_bulk = plain && (transfer.direction == Direction::Store || !transfer.zero_fill);
    let packed = if s.spec.jax.has(Behaviour::TmaPacksNarrowTypes) { (8 / site.dtype.bits).max(1) } else { 1 };
    s.about_box(subject, |s, axes| {
        let (is_last, blocks) = (s.is_last(axes), s.collective_size(transfer));
        let t = &mut s.terms;
        let (limit, packed_limit) = (t.int(256), t.int(256 * packed));
        let (mut small, mut bulk, mut inner) = (Vec::new(), vec![t.eq(blocks, ONE)], ONE);
        for (axis, is_last) in axes.iter().zip(is_last).rev() {
            let limit = t.ite(is_last, packed_limit, limit);
            small.push(t.le(axis.size, limit));
            let (ends, long) = (t.all([axis.present, is_last]), t.ne(axis.size, ONE));
            let (matters, dense) = (t.any([ends, long]), t.eq(axis.stride, inner));
            bulk.push(t.implies(matters, dense));
            inner = t.capped_mul(inner, axis.size);
        }
        let ways = [t.all(small), if may_be_bulk { t.all(bulk) } else { FALSE }];
        t.any(ways)
    })
}
