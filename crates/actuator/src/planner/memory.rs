//! Keeps the engine's memory across restarts, at best effort. Losing it only restarts timers.

use std::convert::Infallible;
use std::time::Duration;

use k8s_openapi::ByteString;
use plimsoll_proto::MAX_MEMORY_BYTES;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::watch;

use crate::api::live::Live;
use crate::api::{Api, Cause, Fault, Object, config_map};
use crate::observe::Trouble;

const NAME: &str = "plimsoll-memory";
/// The format of the ConfigMap. The bytes in it are the engine's own affair.
const VERSION: u64 = 1;

pub(crate) async fn load(api: &Api) -> Vec<u8> {
    let stored = api
        .get(&api.config_maps(), NAME)
        .await
        .unwrap_or_else(|fault| {
            api.observer.set_problem(Trouble::Memory, fault);
            None
        });
    let stored = stored.filter(|object| !is_newer(object));
    let bytes = stored
        .and_then(|object| ByteString::deserialize(&object.data["binaryData"]["memory"]).ok());
    bytes.unwrap_or_default().0
}

/// Stores each change, at most once a second.
pub(crate) async fn keep_stored(api: &Api, mut memory: watch::Receiver<Vec<u8>>) -> Infallible {
    while memory.changed().await.is_ok() {
        let latest = memory.borrow_and_update().clone();
        match store(api, latest).await {
            Ok(()) => api.observer.clear_problem(Trouble::Memory),
            Err(fault) => {
                if fault.may_pass() {
                    memory.mark_changed();
                }
                api.observer.set_problem(Trouble::Memory, fault);
            }
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    std::future::pending().await
}

pub(crate) async fn store(api: &Api, memory: Vec<u8>) -> Result<(), Fault> {
    if memory.len() > MAX_MEMORY_BYTES {
        let message =
            format!("the engine's memory is over {MAX_MEMORY_BYTES} bytes, and is not stored");
        return Err(Fault::new(Cause::Refused, message));
    }
    let maps = api.config_maps();
    let data = json!({"data": {"version": VERSION.to_string()}, "binaryData": {"memory": ByteString(memory)}});
    let stored = maps.get(NAME).await?;
    if stored.as_ref().is_some_and(is_newer) {
        return Err(Fault::new(
            Cause::Refused,
            format!("{NAME} has a newer format, and is left as it is"),
        ));
    }
    if stored.as_ref().is_none_or(|stored| stored.data != data) {
        maps.put(&stored.unwrap_or_else(|| config_map(NAME)).data(data))
            .await?;
    }
    Ok(())
}

fn is_newer(object: &Object) -> bool {
    object
        .text("/data/version")
        .parse()
        .is_ok_and(|version: u64| version > VERSION)
}
