//! CSV, as spreadsheets save it.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;
use plimsoll_proto::words::brief;

const DELIMITERS: [u8; 3] = *b"\t;,";

/// A table with a header. Each cell is trimmed, and empty rows are left out.
pub struct Sheet {
    pub header: Vec<String>,
    pub rows: Vec<Row>,
    /// Spreadsheets use semicolons where a comma is the decimal sign.
    has_semicolons: bool,
}

pub struct Row {
    /// From 1.
    pub line: u64,
    cells: csv::StringRecord,
}

impl Row {
    /// Empty if the row ends before that column.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or_default()
    }

    pub fn error(&self, why: impl std::fmt::Display) -> String {
        format!("line {}: {why}", self.line)
    }
}

impl Sheet {
    /// Reads an input of at most `most_bytes` as UTF-8 text.
    pub fn text(input: impl Read, most_bytes: u64) -> Result<String, String> {
        let mut bytes = Vec::new();
        let decoded = DecodeReaderBytesBuilder::new().strip_bom(true).build(input);
        (decoded.take(most_bytes + 1).read_to_end(&mut bytes))
            .map_err(|error| error.to_string())?;
        if bytes.len() as u64 > most_bytes {
            return Err(format!("is over the limit of {} MiB", most_bytes >> 20));
        } else if bytes.contains(&0) {
            return Err("is not text; save it as CSV".into());
        }
        Ok(String::from_utf8_lossy(&bytes).into())
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let is_header = |line: &&str| line.contains(char::is_alphabetic) && !is_remark(line);
        let first = text.split(['\r', '\n']).find(is_header).unwrap_or_default();
        let count = |delimiter: &u8| first.bytes().filter(|x| x == delimiter).count();
        let delimiter = DELIMITERS.into_iter().max_by_key(count).unwrap_or(b',');
        let mut reader = csv::ReaderBuilder::new();
        reader
            .delimiter(delimiter)
            .has_headers(false)
            .flexible(true)
            .trim(csv::Trim::All);
        let mut rows = Vec::new();
        for cells in reader.from_reader(text.as_bytes()).into_records() {
            let cells = cells.map_err(|error| error.to_string())?;
            let line = cells.position().map_or(0, csv::Position::line);
            if cells.iter().any(|x| !x.is_empty()) && !cells.get(0).is_some_and(is_remark) {
                rows.push(Row { line, cells });
            }
        }
        if rows.is_empty() {
            return Err("is empty".into());
        }
        let mut header = Vec::from_iter(rows.remove(0).cells.iter().map(String::from));
        while header.pop_if(|name| name.is_empty()).is_some() {}
        let overflows = |row: &&Row| row.cells.iter().skip(header.len()).any(|x| !x.is_empty());
        if let Some(row) = rows.iter().find(overflows) {
            return Err(row.error("has more cells than the header; a decimal comma needs quotes"));
        }
        Ok(Self {
            header,
            rows,
            has_semicolons: delimiter == b';',
        })
    }

    /// The place of the column with this name, in any case.
    pub fn column(&self, name: &str) -> Result<Option<usize>, String> {
        let mut places =
            (0..self.header.len()).filter(|x| self.header[*x].eq_ignore_ascii_case(name));
        match (places.next(), places.next()) {
            (_, Some(_)) => Err(format!("has two columns named {name}")),
            (place, None) => Ok(place),
        }
    }

    /// A cell's number with a decimal point. A sign that may as well part thousands is an error.
    pub fn with_a_point(&self, number: &str) -> Result<String, String> {
        let foreign = if self.has_semicolons { '.' } else { ',' };
        let may_part_thousands = number.split_once(foreign).is_some_and(|(whole, rest)| {
            (1..=3).contains(&whole.len()) && whole != "0" && rest.len() == 3
        });
        if may_part_thousands {
            let number = brief(number, 40);
            return Err(format!(
                "the \"{foreign}\" in \"{number}\" may part thousands or decimals; add a fourth decimal, or leave it out"
            ));
        }
        Ok(number.replace(',', "."))
    }
}

/// Excel names its delimiter in a first line.
fn is_remark(line: &str) -> bool {
    line.starts_with('#') || line.trim_start_matches('"').starts_with("sep=")
}
