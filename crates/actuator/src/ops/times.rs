//! How long operations wait, and the order that those times must keep.

use std::time::Duration;

const fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

/// An emptied machine waits this long for the others of its plan, so that they share a decrement.
pub(super) const GATHER: Duration = Duration::from_millis(200);
/// The same for a machine that a person has marked, whose siblings come from other plans, and for
/// one that a decrement has passed over.
pub(super) const GATHER_AGAIN: Duration = seconds(1);
/// Marks and replicas reach the controller on separate watches. The marks get this head start.
pub(super) const MARK_LEAD: Duration = seconds(1);
/// The head start of an increase over those of a lower priority. Creation times are in whole seconds.
pub(super) const PRIORITY_LEAD: Duration = Duration::from_millis(1100);
/// How long that head start waits for the increase's Machines to show, before it begins.
pub(super) const MACHINE_PATIENCE: Duration = seconds(1);
/// After this long, an increase that is not confirmed stops holding back those of a lower priority.
pub(super) const PRIORITY_PATIENCE: Duration = seconds(5);
/// How long a group must stay at rest before a mark is lifted after a decrement. It covers the
/// controllers that do not report which generation they have seen.
pub(super) const QUIET: Duration = seconds(2);
/// The pause between two live reads grows from the first to the second.
pub(super) const POLL: (Duration, Duration) = (Duration::from_millis(20), seconds(2));
/// The engine asks again at once if a resize's fault was not the group's, so such an attempt lasts this long.
pub(super) const LEAST_ATTEMPT: Duration = seconds(5);
/// How long the sweep waits for a group that is being changed. It then looks again.
pub(super) const SWEEP_PATIENCE: Duration = seconds(5);
/// How long a new leader plans nothing while it settles inherited operations. One that takes longer
/// blocks only its own group.
pub(crate) const INHERITANCE_PATIENCE: Duration = seconds(7);
/// After this long, a write whose fate is unknown stops counting as room on its way.
pub(super) const SETTLE_PATIENCE: Duration = seconds(10);
/// After this long, a decrement that the controller has not acted on is reported.
pub(super) const CONFIRM_PATIENCE: Duration = seconds(30);
/// How long an emptied node waits for a rival to go, or for the machine controller to catch up.
pub(super) const RIVAL_PATIENCE: Duration = seconds(30);
/// How long an operator's annotation waits for a group that is being changed.
pub(super) const ANNOTATION_PATIENCE: Duration = seconds(30);
/// How long the snapshot may take to show a group as it is live.
pub(super) const SNAPSHOT_PATIENCE: Duration = seconds(60);
/// An API server gives up on a request after 60 s, and a deposed leader sends none past its Lease.
pub(super) const WRITE_LIFETIME: Duration = seconds(75);
/// How long a resize waits for earlier changes. Past that the controller is stuck, and another group should grow.
pub(super) const RESIZE_PATIENCE: Duration = seconds(90);

const fn is_shorter(first: Duration, second: Duration) -> bool {
    first.as_millis() < second.as_millis()
}

// Otherwise a new leader would buy a node in place of one whose removal it is about to undo.
const _: () = assert!(is_shorter(
    GATHER.saturating_add(QUIET).saturating_add(POLL.1),
    INHERITANCE_PATIENCE
));
// Otherwise a resize would fail behind a write that only time can fence.
const _: () = assert!(is_shorter(WRITE_LIFETIME, RESIZE_PATIENCE));
