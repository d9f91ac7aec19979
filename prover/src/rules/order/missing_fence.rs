use super::{no_obligation, to_no_spec};
use crate::rules::Rule;
use crate::spec::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::MissingFence,
    finds: "A plain access to SMEM, and then a copy or a product of the same bytes with no `commit_smem` between \
        them, where one of the two writes. For TMEM, the same without `commit_tmem`, `wait_load_tmem`, or a barrier \
        with `orders_tensor_core`. JAX's documents and code disagree on a load that is followed by an overwrite, so \
        that is left undecided.",
    why: "Copies and products reach memory by another path, and can overtake the thread's own accesses.",
    help: "call `plgpu.commit_smem()` after the stores; for TMEM, `commit_tmem()` or `wait_load_tmem()`",
    bad: r#"
format = 2
target = "mosaic_gpu"
body = '''
row[...] = 0
copy(row, out)
commit('stores')
wait_group('stores', 0)
'''
refs = [{ name = "row", shape = [128] }, { name = "out", shape = [128], space = "global", output = true }]
"#,
    good: r#"
format = 2
target = "mosaic_gpu"
body = '''
row[...] = 0
fence('smem')
copy(row, out)
commit('stores')
wait_group('stores', 0)
'''
refs = [{ name = "row", shape = [128] }, { name = "out", shape = [128], space = "global", output = true }]
"#,
    applies: to_no_spec,
    obligation: no_obligation,
};
