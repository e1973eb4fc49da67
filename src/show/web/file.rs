//! A page in one file, with no script and no reference to anything else.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::path::PathBuf;

use anyhow::Context;
use clap::builder::{PathBufValueParser, TypedValueParser};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use plimsoll_proto::words::printable;

use super::parts::{STYLE, brand, document};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'";

/// The `--html` flag.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct HtmlFlag {
    /// Also write the report to this file, as one page that needs nothing else
    #[arg(long, value_name = "FILE", value_parser = PathBufValueParser::new().try_map(for_a_page))]
    html: Option<PathBuf>,
}

/// In `--html cluster.yaml`, the flag was taken for a switch, and the file is somebody's input.
fn for_a_page(path: PathBuf) -> Result<PathBuf, String> {
    if path.as_os_str() == "-" {
        return Err("a page cannot go to standard output; name a file, such as report.html".into());
    }
    let is_page = |x: &OsStr| x.eq_ignore_ascii_case("html") || x.eq_ignore_ascii_case("htm");
    let mut start = Vec::new();
    if path.is_file() && !path.extension().is_some_and(is_page) {
        let file = File::open(&path).map_err(|error| error.to_string())?;
        (file.take(DOCTYPE.0.len() as u64).read_to_end(&mut start)).map_err(|x| x.to_string())?;
    }
    match path.is_dir() || !(start.is_empty() || start == DOCTYPE.0.as_bytes()) {
        true => Err("that exists and is no page, so it is not overwritten; --html takes the name of the page to write, such as report.html".into()),
        false => Ok(path),
    }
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
            .with_context(|| format!("cannot write {} (--html)", path.display()))?;
        // Standard output may be JSON.
        let _ = writeln!(
            std::io::stderr(),
            "Wrote {}.",
            printable(&path.to_string_lossy())
        );
        Ok(())
    }
}
