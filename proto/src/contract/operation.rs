//! What an operation does.

use super::v1::{Obstacle, Operation};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperationKind {
    /// Raises a group's replicas.
    Grow,
    /// Takes back replicas that have no Machine.
    Lower,
    /// Changes no size. A new leader makes sure that no write of an earlier one can still land.
    Fence,
    /// Empties a machine, and lowers its group's replicas.
    Removal,
}

impl Operation {
    pub fn kind(&self) -> OperationKind {
        match self.from {
            _ if !self.machine.is_empty() => OperationKind::Removal,
            None => OperationKind::Fence,
            from if self.to > from => OperationKind::Grow,
            Some(_) => OperationKind::Lower,
        }
    }

    pub fn is_removal(&self) -> bool {
        self.kind() == OperationKind::Removal
    }
}

impl Obstacle {
    /// Whether it says nothing against the step, which may be taken again as it was.
    pub fn is_an_interruption(self) -> bool {
        matches!(
            self,
            Self::LeaderStopped | Self::EvictionsHeld | Self::AnotherTaken
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_kind_follows_from_the_fields_that_are_stored() {
        let kind = |machine: &str, from, to| {
            let machine = machine.into();
            let operation = Operation {
                machine,
                from,
                to,
                ..Operation::default()
            };
            operation.kind()
        };
        assert_eq!(kind("", Some(0), Some(1)), OperationKind::Grow);
        assert_eq!(kind("", Some(2), Some(1)), OperationKind::Lower);
        assert_eq!(kind("", None, Some(9)), OperationKind::Fence);
        assert_eq!(kind("ns/m", None, None), OperationKind::Removal);
        assert_eq!(kind("ns/m", Some(2), Some(1)), OperationKind::Removal);
    }
}
