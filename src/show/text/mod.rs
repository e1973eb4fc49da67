//! What commands print: pages for people, and JSON or YAML for programs.
//! No control character from a cluster, a peer or a file passes through here unescaped.

mod bill;
mod data;
mod headline;
mod history;
mod page;
mod reason;
mod savings;
mod series;
mod status;
mod wishes;

use std::io::{self, Write};

pub(crate) use bill::{CURRENCIES, HOURS_IN_A_MONTH, bill_in_words, parts, unknown_bill};
pub(crate) use data::Messages;
pub use data::{json_of, render};
pub use headline::Headline;
pub(crate) use history::Deed;
pub use page::{Grid, Page, Tone};
pub(crate) use reason::Wording;
pub use reason::{cause, count, label, names, sentence, time, until};
pub(crate) use savings::{SavingInWords, savings_remarks};
pub(crate) use series::Series;
pub(crate) use status::{room, step};
pub use wishes::pause_in_words;
pub(crate) use wishes::{quota_limits, wish_grids};

/// The `-o` flag.
#[derive(clap::Args, Clone, Copy, Debug, Default)]
pub struct Output {
    /// Output format
    #[arg(short = 'o', long = "output", value_enum, default_value_t)]
    pub format: Format,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Text,
    Json,
    Yaml,
}

impl Output {
    /// Prints the page that `text` fills, or `data`.
    pub fn print(
        self,
        data: &impl serde::Serialize,
        text: impl FnOnce(&mut Page),
    ) -> anyhow::Result<()> {
        let rendered = match self.format {
            Format::Text => {
                let mut page = Page::for_stdout();
                text(&mut page);
                page.into_text()
            }
            format => render(data, format)?,
        };
        Ok(emit(&rendered)?)
    }
}

/// Writes to standard output. A reader that has left, as `head` does, is no error.
pub fn emit(text: &str) -> io::Result<()> {
    write_to(io::stdout().lock(), text)
}

fn write_to(mut out: impl Write, text: &str) -> io::Result<()> {
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

/// An error and its causes, each once: many libraries repeat the cause in their own message.
pub fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |error| error.source()) {
        let cause = cause.to_string();
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_closed_pipe_is_no_error_but_a_full_one_is() {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        super::write_to(writer, "text").unwrap();
        super::write_to([0; 2].as_mut_slice(), "text").unwrap_err();
    }
}
