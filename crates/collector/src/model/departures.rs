//! Keeps the size of the last node that left each group. Nothing else may tell the size of a Machine
//! that is still booting there.

use plimsoll_proto::rules::Amounts;
use plimsoll_proto::v1::{Group, Machine, Node};

use super::store::Store;

impl Store {
    pub(crate) fn set_group(&mut self, id: &str, group: Option<Group>, now: i64) {
        let group = group.map(|group| {
            let known = (self.cluster().groups().get(id)).filter(|known| known.uid == group.uid);
            Group {
                last_node_size: known.and_then(|known| known.last_node_size.clone()),
                ..group
            }
        });
        self.review_wait(id, group.as_ref(), now);
        self.set(id, group);
    }

    pub(crate) fn set_machine(&mut self, id: &str, machine: Option<Machine>) {
        if machine.is_none()
            && let Some(gone) = self.cluster().machines().get(id)
        {
            self.note_departure(&gone.node.clone());
        }
        let machine = self.carry_wait(id, machine);
        self.set(id, machine.map(|x| self.with_local_volume(x)));
    }

    pub(crate) fn set_node(&mut self, name: &str, node: Option<Node>) {
        if node.is_none() {
            self.note_departure(name);
        }
        self.set(name, node);
    }

    /// Either watch may be first, and only then are both the Node and its Machine still here.
    fn note_departure(&mut self, node: &str) {
        let cluster = self.cluster();
        let group = cluster.machine_of(node).and_then(|x| cluster.group_of(x));
        if let (Some(group), Some(node)) = (group, cluster.nodes().get(node)) {
            let group = Group {
                last_node_size: Some(Amounts::of_node(node).into()),
                ..group.clone()
            };
            self.set(&group.id.clone(), Some(group));
        }
    }
}
