use super::{no_obligation, to_no_spec};
use crate::rules::Rule;
use crate::spec::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::Unawaited,
    finds: "Something that is left over when a kernel or a `run_scoped` ends: a TPU semaphore that is not zero, a GPU \
        barrier that is part of the way through a phase, or a copy that may still use the memory which ends there.",
    why: "A TPU stops the program if a semaphore is not zero. Elsewhere the copy lands in memory that something else \
        now owns.",
    help: "await every copy and signal on every path, also when a loop is empty",
    bad: r#"
format = 2
body = '''
n = count[0]
if n >= 0:
    copy(x[0], buffers[0], signal=done[0])
for i in range(n):
    if i + 1 < n:
        copy(x[i + 1], buffers[(i + 1) % 2], signal=done[(i + 1) % 2])
    wait(done[i % 2], like=buffers[0])
    tile = buffers[i % 2]
'''
tables = [{ name = "count", shape = [1], min = 0, max = 4 }]
refs = [
    { name = "x", shape = [4, 8, 128], space = "global", contents = "given" },
    { name = "buffers", shape = [2, 8, 128] },
    { name = "done", shape = [2], kind = "dma_semaphore" },
]
"#,
    good: r#"
format = 2
body = '''
n = count[0]
if n > 0:
    copy(x[0], buffers[0], signal=done[0])
for i in range(n):
    if i + 1 < n:
        copy(x[i + 1], buffers[(i + 1) % 2], signal=done[(i + 1) % 2])
    wait(done[i % 2], like=buffers[0])
    tile = buffers[i % 2]
'''
tables = [{ name = "count", shape = [1], min = 0, max = 4 }]
refs = [
    { name = "x", shape = [4, 8, 128], space = "global", contents = "given" },
    { name = "buffers", shape = [2, 8, 128] },
    { name = "done", shape = [2], kind = "dma_semaphore" },
]
"#,
    applies: to_no_spec,
    obligation: no_obligation,
};
