//! `--prices FILE`.

use std::fs::File;
use std::path::PathBuf;

use plimsoll_collector::{Prices, read_prices};

#[derive(clap::Args, Clone, Default)]
#[command(about = None, long_about = None)]
pub struct PriceFlag {
    /// CSV with the columns type and price, and maybe market and zone; a change needs no restart
    #[arg(long = "prices", value_name = "FILE", value_parser = PriceFile::open, help_heading = "Prices")]
    pub price_file: Option<PriceFile>,
}

#[derive(Clone)]
pub struct PriceFile {
    pub path: PathBuf,
    /// As they were at the start.
    pub prices: Prices,
}

impl PriceFile {
    fn open(path: &str) -> Result<Self, String> {
        let mut file = Self {
            path: path.into(),
            prices: Prices::new(),
        };
        file.prices = file.read_again()?;
        Ok(file)
    }

    pub fn read_again(&self) -> Result<Prices, String> {
        read_prices(File::open(&self.path).map_err(|error| error.to_string())?)
    }
}
