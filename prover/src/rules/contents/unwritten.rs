use super::{no_obligation, to_no_spec};
use crate::rules::Rule;
use crate::spec::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::Unwritten,
    finds: "An element of an output that the caller uses, and that nothing stores. A run of steps on one TPU block must \
        store all of it, even if the output is aliased. A block that no step takes is a fault of `coverage`.",
    why: "Pallas does not initialise outputs, and writes a whole block back whether or not it was stored to.",
    help: "store on every path, round the grid up with `cdiv`, or say which elements matter with `matters=`",
    bad: r#"
format = 2
grid = [2, 3]
grid_names = ["i", "k"]
body = '''
b = x[...]
if k == 3:
    out[...] = b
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
b = x[...]
if k == 2:
    out[...] = b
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
