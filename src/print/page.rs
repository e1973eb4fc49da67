//! Text for a person: paragraphs and tables, wrapped and coloured only on a terminal.

use std::env;
use std::io::{self, IsTerminal};

use comfy_table::{ColumnConstraint, ContentArrangement, Table, Width, presets};
use plimsoll_proto::words::printable;

const NARROWEST: u16 = 40;
/// A table overflows a narrow terminal sooner than split a word of up to this length.
const LONGEST_WHOLE_WORD: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Good,
    Warning,
    Bad,
}

/// All text that is added is escaped. The default page has no colour and no limit on width.
#[derive(Debug, Default)]
pub struct Page {
    text: String,
    width: Option<u16>,
    colour: bool,
}

impl Page {
    pub fn for_stdout() -> Self {
        let declined = env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty())
            || env::var_os("TERM").is_some_and(|value| value == "dumb");
        Self::new(
            Table::new().width(),
            io::stdout().is_terminal() && !declined,
        )
    }

    pub fn new(width: Option<u16>, colour: bool) -> Self {
        Self {
            text: String::new(),
            width: width.filter(|width| *width > 0).map(|w| w.max(NARROWEST)),
            colour,
        }
    }

    pub fn into_text(self) -> String {
        self.text
    }

    /// One empty line, unless the page is empty or ends with one.
    pub fn gap(&mut self) {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
    }

    pub fn heading(&mut self, text: &str) {
        self.gap();
        self.say(Tone::Strong, text);
    }

    pub fn line(&mut self, text: &str) {
        self.say(Tone::Plain, text);
    }

    pub fn say(&mut self, tone: Tone, text: &str) {
        self.item(tone, "", text);
    }

    /// A paragraph that hangs from `lead`, such as `"  - "`. Words are never split.
    pub fn item(&mut self, tone: Tone, lead: &str, text: &str) {
        let mut line = printable(lead);
        let indent = line.chars().count();
        let width = self.width.map_or(usize::MAX, usize::from);
        let mut used = indent;
        for word in printable(text).split_inclusive(' ') {
            if used > indent && used + word.trim_end().chars().count() > width {
                self.push(tone, &line);
                (line, used) = (" ".repeat(indent), indent);
            }
            line += word;
            used += word.chars().count();
        }
        self.push(tone, &line);
    }

    /// A line that must not be wrapped, such as a row of a chart.
    pub fn unwrapped(&mut self, tone: Tone, text: &str) {
        self.push(tone, &printable(text));
    }

    /// A table in kubectl's style. One without rows prints nothing.
    pub fn table<const N: usize>(
        &mut self,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        let mut table = Table::new();
        table.force_no_tty().load_style(presets::NOTHING);
        table.set_header(header.map(printable));
        table.add_rows(rows.into_iter().map(|row| row.map(|cell| printable(&cell))));
        if table.is_empty() {
            return;
        }
        if let Some(width) = self.width {
            table.set_content_arrangement(ContentArrangement::Dynamic);
            table.set_width(width);
        }
        for index in 0..N {
            let cells = table.column_cells_with_header_iter(index).flatten();
            let longest = |text: String| text.split(' ').map(|word| word.chars().count()).max();
            let word = cells.filter_map(|cell| longest(cell.content())).max();
            let word = word.unwrap_or(0).min(LONGEST_WHOLE_WORD) as u16;
            let gap = if index + 1 == N { 0 } else { 2 };
            if let Some(column) = table.column_mut(index) {
                column.set_padding((0, gap));
                column.set_constraint(ColumnConstraint::LowerBoundary(Width::Fixed(word + gap)));
            }
        }
        self.gap();
        for (index, line) in table.lines().enumerate() {
            let tone = if index == 0 {
                Tone::Strong
            } else {
                Tone::Plain
            };
            self.push(tone, &line);
        }
    }

    fn push(&mut self, tone: Tone, line: &str) {
        let line = line.trim_end();
        let code = match tone {
            Tone::Plain => None,
            Tone::Strong => Some("1"),
            Tone::Good => Some("32"),
            Tone::Warning => Some("33"),
            Tone::Bad => Some("31"),
        };
        self.text += &match code.filter(|_| self.colour) {
            Some(code) => format!("\u{1b}[{code}m{line}\u{1b}[0m\n"),
            None => format!("{line}\n"),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled(mut page: Page, text: &str) -> String {
        page.item(Tone::Bad, "  - ", text);
        page.table(["NAME", "NOTE"], [["worker-a".into(), text.into()]]);
        page.into_text()
    }

    #[test]
    fn a_page_fits_the_terminal_and_loses_no_word() {
        let text = filled(Page::new(Some(40), false), &"word ".repeat(30));
        assert!(text.lines().all(|line| line.len() <= 40), "{text}");
        assert_eq!(text.matches("word").count(), 60);
    }

    #[test]
    fn a_pipe_gets_whole_lines_with_no_control_character() {
        assert_eq!(
            filled(Page::default(), "a\u{1b}[2J\nb"),
            "  - a\\u{1b}[2J\\nb\n\nNAME      NOTE\nworker-a  a\\u{1b}[2J\\nb\n"
        );
    }

    #[test]
    fn a_long_name_is_wrapped_sooner_than_a_heading() {
        let mut page = Page::new(Some(44), false);
        let row = ["a".repeat(30), "1".into(), "0".into()];
        page.table(["GROUP", "REPLICAS", "UNHEALTHY"], [row]);
        let text = page.into_text();
        assert!(text.lines().all(|line| line.len() <= 44), "{text}");
        assert!(text.contains("REPLICAS  UNHEALTHY\n"), "{text}");
    }

    #[test]
    fn a_terminal_gets_colour() {
        assert!(filled(Page::new(None, true), "x").starts_with("\u{1b}[31m  - x\u{1b}[0m\n"));
    }
}
