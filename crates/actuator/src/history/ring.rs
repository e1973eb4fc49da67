//! Reads the history's ConfigMaps, and adds to them.

use plimsoll_proto::v1::{GetHistoryRequest, GetHistoryResponse, HistoryEntry};

use super::page::{PAGES, Page, Unreadable, answer, name_of};
use crate::api::{Api, Cause, Fault, Object};
use crate::state::Term;

/// A leader also knows the newest page, and the entries that are not stored yet.
pub(crate) async fn read(
    api: &Api,
    term: Option<&Term>,
    request: &GetHistoryRequest,
) -> Result<GetHistoryResponse, Fault> {
    let waiting = term.map(|term| term.history.waiting().1);
    let head = term.and_then(|term| *term.history.head.lock());
    let newest = head.unwrap_or(PAGES - 1);
    let is_older = |entry: &HistoryEntry| entry.last_unix_ms() < request.since_unix_ms;
    let mut pages = Vec::new();
    for serial in (0..=newest).rev().take(PAGES as usize) {
        let Some(stored) = api.config_maps().get(&name_of(serial)).await? else {
            continue;
        };
        let page = pages.push_mut(Page::parse(&stored));
        if head.is_some() && page.as_ref().is_ok_and(|x| x.entries.iter().all(is_older)) {
            break;
        }
    }
    Ok(answer(pages, waiting.unwrap_or_default(), request))
}

/// The two newest pages, the older first. Only two are held at a time.
pub(super) async fn newest(api: &Api) -> Result<Vec<Page>, Fault> {
    let mut pages = Vec::new();
    for slot in 0..PAGES {
        pages.extend(fetch(api, slot).await?.1);
        pages.sort_by_key(|page| page.serial);
        pages.drain(..pages.len().saturating_sub(2));
    }
    Ok(pages)
}

/// Adds what fits to the page with this serial number, and tells how many entries that were.
pub(super) async fn add(api: &Api, serial: u64, entries: &[HistoryEntry]) -> Result<usize, Fault> {
    let (object, stored) = fetch(api, serial).await?;
    let mut page = stored.filter(|page| page.serial == serial).unwrap_or(Page {
        serial,
        entries: Vec::new(),
    });
    let taken = page.fill(entries);
    if taken > 0 {
        (api.config_maps().put(&page.into_object(object.as_ref()))).await?;
    }
    Ok(taken)
}

/// A damaged page is written over when its turn comes. One of a newer format stops all writing.
async fn fetch(api: &Api, serial: u64) -> Result<(Option<Object>, Option<Page>), Fault> {
    let object = api.config_maps().get(&name_of(serial)).await?;
    match object.as_ref().map(Page::parse) {
        Some(Err(newer @ Unreadable::Newer(_))) => {
            Err(Fault::new(Cause::Refused, newer.to_string()))
        }
        page => Ok((object, page.and_then(Result::ok))),
    }
}
