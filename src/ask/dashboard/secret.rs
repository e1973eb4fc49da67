//! The secret that starts the path of every page. A cookie would not do: a browser sends it to
//! every port of this machine, and so to other users' servers.

use std::fmt;

use anyhow::Context;
use subtle::ConstantTimeEq;

#[derive(Clone)]
pub struct Secret(String);

impl Secret {
    pub fn new() -> anyhow::Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).context("cannot get random bytes for the address")?;
        Ok(Self(format!("{:032x}", u128::from_le_bytes(bytes))))
    }

    pub(super) fn starts(&self, path: &str) -> bool {
        let first = path.split('/').nth(1).unwrap_or_default();
        first.as_bytes().ct_eq(self.0.as_bytes()).into()
    }
}

impl fmt::Display for Secret {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}
