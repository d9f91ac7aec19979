use super::{no_obligation, to_no_spec};
use crate::rules::Rule;
use crate::spec::RuleId;

pub static RULE: Rule = Rule {
    id: RuleId::Deadlock,
    finds: "A wait that can never return, since no thread or copy will supply what it lacks. A DMA semaphore counts \
        bytes, so one wait may cover several copies, and a later iteration or step may await a copy.",
    why: "The kernel hangs, and so does every device that waits for it.",
    help: "start and wait under the same condition, and for the same number of bytes",
    bad: r#"
format = 2
body = '''
n = count[0]
if n > 0:
    copy(x[0], buffers[0], signal=done[0])
for i in range(n):
    if i + 2 < n:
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
