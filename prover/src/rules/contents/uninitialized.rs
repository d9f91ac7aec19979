use super::{no_obligation, to_no_spec};
use crate::rules::Rule;
use crate::spec::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::Uninitialized,
    finds: "Garbage that reaches an element of an output which the caller uses, or an index, a guard or a trip \
        count. Garbage is what a scratch buffer, an output's block or the padding of a partial block holds before \
        anything is stored there, and all that is computed from it. Only `where` and slices drop it.",
    why: "It is whatever was last in that memory, and may be NaN, so multiplying it by zero does not help. JAX's \
        interpreter shows it only on the right input.",
    help: "set an accumulator at the first step of its sum, and mask padding with `jnp.where`",
    bad: r#"
format = 2
grid = [2, 3]
grid_names = ["i", "k"]
body = '''
if i == 0 and k == 0:
    out[...] = 0
a = out[...]
b = x[...]
c = mix([8, 128], a, b)
out[...] = c
'''

[[inputs]]
name = "x"
shape = [16, 384]
block_shape = [8, 128]
index_map = "lambda i, k: (i, k)"

[[outputs]]
name = "out"
shape = [16, 128]
block_shape = [8, 128]
index_map = "lambda i, k: (i, 0)"
"#,
    good: r#"
format = 2
grid = [2, 3]
grid_names = ["i", "k"]
body = '''
if k == 0:
    out[...] = 0
a = out[...]
b = x[...]
c = mix([8, 128], a, b)
out[...] = c
'''

[[inputs]]
name = "x"
shape = [16, 384]
block_shape = [8, 128]
index_map = "lambda i, k: (i, k)"

[[outputs]]
name = "out"
shape = [16, 128]
block_shape = [8, 128]
index_map = "lambda i, k: (i, 0)"
"#,
    applies: to_no_spec,
    obligation: no_obligation,
};
