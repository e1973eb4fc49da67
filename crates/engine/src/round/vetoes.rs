//! What another engine has ruled out.

use plimsoll_proto::v1::{Reason, SubjectKind};
use rustc_hash::FxHashMap;

pub(crate) struct Vetoes<'a> {
    /// Without their subjects.
    reasons: Vec<Reason>,
    /// Places in `reasons`. No subject stands for all of the kind.
    by_subject: FxHashMap<(SubjectKind, Option<&'a str>), usize>,
}

impl<'a> Vetoes<'a> {
    pub(crate) fn new(vetoes: &'a [Reason]) -> Self {
        let mut by_subject = FxHashMap::default();
        for (index, veto) in vetoes.iter().enumerate() {
            let all = veto.subjects.is_empty().then_some(None);
            let subjects = veto.subjects.iter().map(|id| Some(id.as_str()));
            by_subject.extend(subjects.chain(all).map(|id| ((veto.kind(), id), index)));
        }
        let reasons = vetoes.iter().map(Reason::gist).collect();
        Self {
            reasons,
            by_subject,
        }
    }

    pub(crate) fn on(&self, kind: SubjectKind, subject: &str) -> Option<&Reason> {
        if self.reasons.is_empty() {
            return None;
        }
        let find = |subject| self.by_subject.get(&(kind, subject)).copied();
        self.reasons
            .get(find(Some(subject)).or_else(|| find(None))?)
    }
}
