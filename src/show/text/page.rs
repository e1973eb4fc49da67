//! Text for a person: paragraphs and tables, wrapped and coloured only on a terminal.

use std::env;
use std::io::{self, IsTerminal};

use comfy_table::{ColumnConstraint, ContentArrangement, Table, Width, presets};
use plimsoll_proto::words::printable;

const NARROWEST: u16 = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Tone {
    Plain,
    Strong,
    Good,
    Warning,
    Bad,
}

/// A table, for a terminal or a web page. The first column names each row.
pub struct Grid {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
}

impl Grid {
    pub fn new<const N: usize>(
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        Self {
            header: header.map(String::from).into(),
            rows: rows.into_iter().map(Vec::from).collect(),
        }
    }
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

    /// The columns that a line may take.
    pub fn width(&self) -> usize {
        self.width.map_or(usize::MAX, usize::from)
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
        let width = self.width();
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

    /// A table in kubectl's style. One without rows prints nothing. Where it could fit only by
    /// splitting a word, each row's first cell gets a line of its own.
    pub fn table<const N: usize>(
        &mut self,
        header: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        self.grid(&Grid::new(header, rows));
    }

    pub fn grid(&mut self, Grid { header, rows }: &Grid) {
        let rows: Vec<Vec<String>> = ([header].into_iter().chain(rows))
            .map(|row| row.iter().map(|x| printable(x)).collect())
            .collect();
        if rows.len() == 1 {
            return;
        }
        self.gap();
        let tone = |index| {
            if index == 0 {
                Tone::Strong
            } else {
                Tone::Plain
            }
        };
        let width = self.width();
        let fits = |lines: &[String]| lines.iter().all(|x| x.trim_end().chars().count() <= width);
        let whole = grid(rows.iter().cloned(), self.width);
        if fits(&whole) {
            for (index, line) in whole.iter().enumerate() {
                self.push(tone(index), line);
            }
            return;
        }
        let unnamed = |row: &Vec<String>| {
            [String::new()]
                .into_iter()
                .chain(row.iter().skip(1).cloned())
                .collect()
        };
        let rest = grid(rows.iter().map(unnamed), None);
        let rest_fits = fits(&rest);
        for (index, (row, line)) in rows.iter().zip(&rest).enumerate() {
            self.say(tone(index), row.first().map_or("", String::as_str));
            if rest_fits {
                self.push(tone(index), line);
            } else if index > 0 {
                let cells = header.iter().zip(row).skip(1);
                let cells: Vec<_> = cells
                    .map(|(name, cell)| format!("{}={cell}", name.to_lowercase()))
                    .collect();
                self.item(Tone::Plain, "  ", &cells.join(" "));
            }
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

/// The rows in columns, wrapped to `width` as far as that splits no word.
fn grid(rows: impl Iterator<Item = Vec<String>>, width: Option<u16>) -> Vec<String> {
    let mut table = Table::new();
    table.force_no_tty().load_style(presets::NOTHING);
    table.add_rows(rows);
    if let Some(width) = width {
        table.set_content_arrangement(ContentArrangement::Dynamic);
        table.set_width(width);
    }
    let count = table.column_count();
    for index in 0..count {
        let cells = table.column_cells_iter(index).flatten();
        let longest = |text: String| text.split(' ').map(|word| word.chars().count()).max();
        let word = cells.filter_map(|cell| longest(cell.content())).max();
        let gap = if index + 1 == count { 0 } else { 2 };
        let least = u16::try_from(word.unwrap_or(0) + usize::from(gap)).unwrap_or(u16::MAX);
        if let Some(column) = table.column_mut(index) {
            column.set_padding((0, gap));
            column.set_constraint(ColumnConstraint::LowerBoundary(Width::Fixed(least)));
        }
    }
    table.lines().collect()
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
    fn a_long_name_stays_whole_and_the_table_fits_at_every_width() {
        let name = "prod-7xk2p-worker-gpu-eu-central-1a";
        let header = [
            "GROUP",
            "REPLICAS",
            "READY",
            "ARRIVING",
            "LEAVING",
            "UNHEALTHY",
        ];
        let at = |width| {
            let mut page = Page::new(Some(width), false);
            page.table(header, [[name, "5", "4", "3", "2", "1"].map(String::from)]);
            page.into_text()
        };
        for width in NARROWEST..100 {
            let text = at(width);
            assert!(
                text.lines().all(|line| line.len() <= width.into()) && text.contains(name),
                "{text}"
            );
        }
        assert_eq!(at(90).lines().count(), 2);
        assert_eq!(
            at(60).lines().collect::<Vec<_>>(),
            [
                "GROUP",
                "   REPLICAS  READY  ARRIVING  LEAVING  UNHEALTHY",
                name,
                "   5         4      3         2        1"
            ]
        );
        assert!(at(40).ends_with("  replicas=5 ready=4 arriving=3\n  leaving=2 unhealthy=1\n"));
    }

    #[test]
    fn a_terminal_gets_colour() {
        assert!(filled(Page::new(None, true), "x").starts_with("\u{1b}[31m  - x\u{1b}[0m\n"));
    }
}
