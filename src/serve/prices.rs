//! Follows the file of `--prices`.

use std::time::Duration;

use plimsoll_collector::{Collector, Prices, overlaid};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use crate::flags::PriceFile;

const PERIOD: Duration = Duration::from_secs(5);

/// `flags` are the prices of `--price`, which hold over the file's.
#[expect(clippy::disallowed_methods, reason = "a simulation follows no file")]
pub(super) async fn follow(
    file: PriceFile,
    flags: Prices,
    collector: Collector,
) -> anyhow::Result<()> {
    let mut last = Ok(file.prices.clone());
    let mut given = last.clone();
    loop {
        sleep(PERIOD).await;
        let copy = file.clone();
        let read = spawn_blocking(move || copy.read_again()).await?;
        // A file that is still being written reads differently the next time.
        if std::mem::replace(&mut last, read.clone()) == read && given != read {
            given = read.clone();
            let blame = |why| format!("{}: {why}; the earlier prices hold", file.path.display());
            collector.set_prices(
                read.map(|prices| overlaid(prices, flags.clone()))
                    .map_err(blame),
            );
        }
    }
}
