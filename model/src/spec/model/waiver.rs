//! Checks that apply, but that the spec or the caller excuses.

use super::{Label, Spec, Subject};
use crate::spec::RuleId;

/// Why a check is not made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Waiver {
    BySpec,
    ByCaller,
    OnItsLine,
    AliasedOutput,
    RevisitModeAny,
    NoListedStore,
}

impl Waiver {
    pub fn text(self) -> &'static str {
        match self {
            Waiver::BySpec => "the spec allows it",
            Waiver::ByCaller => "the caller allows it",
            Waiver::OnItsLine => "a comment on its line allows it",
            Waiver::AliasedOutput => "the output is aliased to an input",
            Waiver::RevisitModeAny => "the output has RevisitMode.ANY",
            Waiver::NoListedStore => "`stores_checked` is set, and no store `writes` it",
        }
    }
}

impl Label {
    pub fn allows(&self, rule: RuleId) -> bool {
        self.allow.contains(&rule)
    }
}

impl Spec {
    /// The sites that `rule` compares with `subject`: those that store to the same array, itself included.
    ///
    /// A site that allows the rule is compared with no other, so that its waiver does not cover their faults too.
    pub fn writers(&self, subject: Subject, rule: RuleId) -> Vec<usize> {
        let array = |n: usize| self.sites[n].store.as_ref().map(|store| &store.array);
        let waived = |n: usize| self.sites[n].label.allows(rule);
        match subject {
            Subject::Site(own) if array(own).is_some() => {
                let together = |&n: &usize| n == own || (array(n) == array(own) && !waived(n) && !waived(own));
                (0..self.sites.len()).filter(together).collect()
            }
            _ => vec![],
        }
    }
}
