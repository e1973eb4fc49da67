//! The ids of Machines, by group or by node.

use rustc_hash::FxHashMap;

/// Each list is sorted. Most have one id, for which a set would take ten times the room.
#[derive(Clone, Debug, Default)]
pub(super) struct MachineIndex(FxHashMap<String, Vec<String>>);

impl MachineIndex {
    pub fn insert(&mut self, key: &str, id: &str) {
        let ids = (self.0.entry(key.into())).or_insert_with(|| Vec::with_capacity(1));
        if let Err(place) = ids.binary_search_by(|x| x.as_str().cmp(id)) {
            ids.insert(place, id.into());
        }
    }

    pub fn remove(&mut self, key: &str, id: &str) {
        let Some(ids) = self.0.get_mut(key) else {
            return;
        };
        if let Ok(place) = ids.binary_search_by(|x| x.as_str().cmp(id)) {
            ids.remove(place);
        }
        if ids.is_empty() {
            self.0.remove(key);
        }
    }

    pub fn get(&self, key: &str) -> &[String] {
        self.0.get(key).map_or(&[], Vec::as_slice)
    }
}
