//! The rules behind the promises. The engine plans by them and the guard checks by them, so our
//! own engine's steps are not refused, and no other engine's steps can break a promise.

mod affinity;
mod allocation;
mod amounts;
mod bookings;
mod budgets;
mod calendar;
mod closed_node;
mod commitments;
mod devices;
mod drain;
mod eviction_order;
mod expendable;
mod findings;
mod fleet;
mod forecast;
mod group_policy;
mod health;
mod jobs;
mod kept_nodes;
mod ledger;
mod pace;
mod parallelism;
mod prices;
mod priorities;
mod quotas;
mod renewal;
mod replacement;
mod replicas;
mod rivals;
mod rollout;
mod room;
mod schedules;
mod selector;
mod shares;
mod steering;
mod surge;
mod zones;

pub use affinity::{follows, term_selects};
pub use allocation::{Allocator, Grant, Shortfall, stands_in};
pub use amounts::Amounts;
pub use bookings::unconsumed;
pub use budgets::{Budgets, yields_to_an_evicted_pod};
pub use calendar::{Calendar, time_zone};
pub use closed_node::{may_return, score_to_leave};
pub use commitments::{Commitments, When};
pub use devices::{
    driver_resource, driver_resources, drivers, gpu_count, gpu_shares, has_accelerator,
    is_gpu_driver,
};
pub use drain::{Fate, fate, is_protected, keeping_policy, machine_veto, pods_to_evict};
pub use eviction_order::{
    anchors_first, nodes_in_a_turn, sort_in_a_turn, sort_into_turns, waits_for,
};
pub use expendable::is_expendable;
pub use findings::{Finding, findings};
pub use fleet::{Fleet, Member};
pub use forecast::{Choice, Destination, Room, forecast, score_of_room};
pub use group_policy::{GroupPolicy, provision_time_ms, startup_time_ms, unready_time_ms};
pub use health::{MachineState, awaited_since, is_dead, is_ready, is_startup_taint, machine_state};
pub use jobs::retries_of;
pub use kept_nodes::kept_dead_nodes;
pub use ledger::{Account, Headroom, Ledger};
pub use pace::{MOST_DISRUPTIONS, Pace, RATE_PERIOD_MS};
pub use parallelism::Parallelism;
pub use prices::{
    bill, bill_for, goes_by_price, own_price, parse_price, price_key, price_of, price_of_machine,
    worth, worth_of,
};
pub use priorities::Priorities;
pub use quotas::{QuotaUse, quota_amount};
pub use renewal::{Ground, MOST_DRAINED_NODES, ground_to_go, is_pinned_for_a_while};
pub use replacement::Delivery;
pub use replicas::{
    check_replicas, check_stuck_replicas, counted_shape, most_out_of_service, next_stuck_at,
    ready_time_ms, too_few_ready,
};
pub use rivals::{reported_error, rival_veto};
pub use rollout::{REVISION_ANNOTATIONS, SetFacts, shrinking_set};
pub use room::{check_room, check_schedulers_room, pods_to_move};
pub use schedules::{Scheduled, scheduled};
pub use selector::{Selector, Unjudged};
pub use shares::{Shares, namespace_of, over_share};
pub use steering::check_steering;
pub use surge::surge_for;
pub use zones::{DeadZone, dead_zones};

use crate::contract::v1::Reason;

/// Why a step may not be taken. It has no subjects yet.
pub type Veto = Box<Reason>;
