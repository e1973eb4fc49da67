//! A page in one file, with no script and no reference to anything else.

use std::path::PathBuf;

use anyhow::Context;
use maud::{Markup, PreEscaped, html};

use super::parts::{STYLE, brand, document};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'";

/// The `--html` flag.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct HtmlFlag {
    /// Also write the report to this file, as one page that needs nothing else
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl HtmlFlag {
    pub fn write(&self, title: &str, body: impl FnOnce() -> Markup) -> anyhow::Result<()> {
        let Some(path) = &self.html else {
            return Ok(());
        };
        let head = html! {
            meta http-equiv="Content-Security-Policy" content=(POLICY);
            style { (PreEscaped(STYLE)) }
        };
        let bar = html! { span.brand { (brand()) } span.where { (title) } };
        std::fs::write(path, document(title, head, bar, body()))
            .with_context(|| format!("cannot write {} (--html)", path.display()))
    }
}
