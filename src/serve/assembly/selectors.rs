//! The stand-in cluster has no CEL of its own, so its scheduler borrows ours.

use std::collections::BTreeMap;

use plimsoll_collector::device_of;
use plimsoll_proto::rules::Selector;
use plimsoll_sim::Server;

pub(super) fn lend_selectors(server: &Server) {
    let mut compiled = BTreeMap::new();
    server.select_devices_with(move |expression, driver, device| {
        let selector = (compiled.entry(expression.to_owned()))
            .or_insert_with(|| Selector::new(expression).ok());
        selector
            .as_mut()?
            .judge(&device_of(driver, device)?, || 1)
            .ok()
    });
}
