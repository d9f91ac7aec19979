//! What a spec says about its own limits. None of it is checked; reports pass it on.

/// Something that a kernel does, and that the rules of format 1 do not examine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Activity {
    Semaphores,
    Copies,
    Barriers,
    Products,
    Atomics,
    Threads,
    Devices,
    Scratch,
    Stores,
}

impl Activity {
    /// By the words of the key `does`.
    pub const WORDS: &[(&str, Activity)] = &[
        ("semaphores", Activity::Semaphores),
        ("copies", Activity::Copies),
        ("barriers", Activity::Barriers),
        ("products", Activity::Products),
        ("atomics", Activity::Atomics),
        ("threads", Activity::Threads),
        ("devices", Activity::Devices),
        ("scratch", Activity::Scratch),
        ("stores", Activity::Stores),
    ];
}

#[derive(Clone, Debug, Default)]
pub struct Remarks {
    /// Why the kernel may never be launched. A fault that needs a launch is then no finding.
    pub may_not_run: Option<String>,
    /// The arguments that were taken at their values, each with a short description of those.
    pub concrete: Vec<(String, String)>,
    pub does: Vec<Activity>,
}
