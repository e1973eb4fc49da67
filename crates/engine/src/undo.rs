//! Changes that are tried and taken back.

use std::rc::Rc;

/// State that can return to an earlier point. Callers use [`Self::trial`] and [`Self::attempt`],
/// which nest. A tuple of such states changes back as one. Work that was spent stays spent.
pub(crate) trait Undo {
    type Checkpoint;

    fn checkpoint(&self) -> Self::Checkpoint;

    fn roll_back(&mut self, checkpoint: Self::Checkpoint);

    /// Makes changes to learn something, and takes them all back.
    fn trial<T>(&mut self, change: impl FnOnce(&mut Self) -> T) -> T {
        let checkpoint = self.checkpoint();
        let result = change(self);
        self.roll_back(checkpoint);
        result
    }

    /// Makes changes, and keeps them only on `Ok`.
    fn attempt<T, E>(&mut self, change: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let checkpoint = self.checkpoint();
        change(self).inspect_err(|_| self.roll_back(checkpoint))
    }
}

/// For state without a log. It is copied only if [`Rc::make_mut`] changes it under a checkpoint.
impl<T> Undo for Rc<T> {
    type Checkpoint = Self;

    fn checkpoint(&self) -> Self {
        Rc::clone(self)
    }

    fn roll_back(&mut self, checkpoint: Self) {
        *self = checkpoint;
    }
}

impl<A: Undo, B: Undo> Undo for (&mut A, &mut B) {
    type Checkpoint = (A::Checkpoint, B::Checkpoint);

    fn checkpoint(&self) -> Self::Checkpoint {
        (self.0.checkpoint(), self.1.checkpoint())
    }

    fn roll_back(&mut self, (a, b): Self::Checkpoint) {
        self.0.roll_back(a);
        self.1.roll_back(b);
    }
}

impl<A: Undo, B: Undo, C: Undo> Undo for (&mut A, &mut B, &mut C) {
    type Checkpoint = (A::Checkpoint, B::Checkpoint, C::Checkpoint);

    fn checkpoint(&self) -> Self::Checkpoint {
        (
            self.0.checkpoint(),
            self.1.checkpoint(),
            self.2.checkpoint(),
        )
    }

    fn roll_back(&mut self, (a, b, c): Self::Checkpoint) {
        self.0.roll_back(a);
        self.1.roll_back(b);
        self.2.roll_back(c);
    }
}
