//! What extraction says about the limits of its own work.

use super::Reader;
use super::fields::{Fields, choice, rule_id};
use crate::spec::{Activity, Note, NoteKind, Remarks, Result};

pub(super) fn remarks(fields: &Fields) -> Result<Remarks> {
    let concrete = fields.get("concrete").map_or(Ok(&[][..]), |value| value.entries())?.iter();
    let does = fields.one_or_more("does").iter().map(|word| choice(word, "activity", Activity::WORDS));
    Ok(Remarks {
        may_not_run: fields.get("may_not_run").map(|reason| reason.text().map(str::to_owned)).transpose()?,
        concrete: concrete.map(|each| Ok((each.key.clone(), each.value.text()?.to_owned()))).collect::<Result<_>>()?,
        does: does.collect::<Result<_>>()?,
    })
}

impl Reader<'_> {
    pub(super) fn notes(&self, fields: &Fields) -> Result<Vec<Note>> {
        let mut notes = Vec::new();
        for (key, text, flags) in [("unchecked", "reason", &["optional", "internal"][..]), ("rejected", "message", &[])]
        {
            for (at, value) in fields.list(key)?.iter().enumerate() {
                let fields = Fields::new(value, &[&["name", "rule", text, "allow", "source"], flags].concat())?;
                let (label, rule) = (self.label(&fields, format!("{key}[{at}]"))?, fields.require("rule")?);
                let (rule, text) = (rule_id(rule)?, fields.require(text)?.text()?.to_owned());
                let kind = match (key, fields.flag("internal")?, fields.flag("optional")?) {
                    ("rejected", ..) => NoteKind::Rejected,
                    (_, true, _) => NoteKind::Internal,
                    (_, _, true) => NoteKind::Optional,
                    _ => NoteKind::Unchecked,
                };
                notes.push(Note { label, rule, text, kind });
            }
        }
        Ok(notes)
    }
}
