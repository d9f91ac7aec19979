//! Finds assumptions that read outside a table.
//!
//! Such a read gives the nearest entry, so the assumption says something that its author did not mean:
//! `all(t[k] < t[k + 1] for k in range(n))` holds only for `n = 0`. No proof may rest on that.

use super::decide::decide_as_written;
use super::{Engine, Options, Reason, Verdict};
use crate::rules;
use crate::spec::graph::TableId;
use crate::spec::{Assumption, Dtype, Label, RuleId, Site, SiteKind, Spec, Subject};

/// Why the assumptions cannot be trusted, if they cannot.
pub fn find(spec: &Spec, options: &Options) -> Option<Reason> {
    let reads = |assumption: &Assumption| spec.graph.uses(assumption.fact.exprs()).tables;
    spec.assumptions.iter().any(reads).then_some(())?;
    // Each may rely on those before it, and plain conditions are the ones that bound a quantifier.
    let mut ordered = spec.assumptions.clone();
    ordered.sort_by_key(|each| (reads(each), !each.fact.loops().is_empty()));
    let mut bare = Spec { grid: vec![], cluster: vec![], operands: vec![], assumptions: vec![], ..spec.clone() };
    // Describing a computed table is costly, and would be done again for each set of assumptions.
    let named = spec.with_sources(spec.assumptions.iter().flat_map(|each| spec.tables_of(&each.fact)));
    for (_, table) in bare.tables.iter_mut().enumerate().filter(|(n, _)| !named.contains(&TableId(*n))) {
        table.computed = None;
    }
    let (rule, options) = (rules::get(RuleId::RefBounds), Options { engine: Engine::Auto, ..options.clone() });
    for assumption in ordered {
        if reads(&assumption) {
            bare.sites = vec![as_site(&assumption)];
            let text = spec.source.slice(assumption.span);
            match decide_as_written(&bare, rule, Subject::Site(0), &options) {
                Verdict::Refuted(found) => {
                    return Some(
                        format!("the assumption `{text}` can read outside a table: {}", found.fault.label).into(),
                    );
                }
                Verdict::Unknown(why) => {
                    return Some(why.behind(&format!("the assumption `{text}` might read outside a table")));
                }
                Verdict::Proved(_) | Verdict::Waived(_) => {}
            }
        }
        bare.assumptions.push(assumption);
    }
    None
}

/// A site that touches nothing, and only computes the assumption.
fn as_site(Assumption { fact, span }: &Assumption) -> Site {
    Site {
        fit: Default::default(),
        label: Label::default(),
        kind: SiteKind::Value,
        shape: vec![],
        dtype: Dtype::FLOAT32,
        indexers: vec![],
        loops: fact.loops().to_vec(),
        when: None,
        store: None,
        unused: fact.computed(),
        shape_span: *span,
        index_span: *span,
    }
}
