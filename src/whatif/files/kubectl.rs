//! Lines that kubectl writes to standard error, and that `2>&1` or a copy from a terminal mixes in.

use plimsoll_proto::words::brief;

use super::Syntax;

/// The first line that tells of something that was not saved. YAML would take it for a field.
pub fn failure(text: &str) -> Option<Syntax> {
    let is_failure =
        |line: &str| line.starts_with("Error from server") || line.starts_with("error: ");
    let advice =
        "is an error from kubectl, so objects may be missing; save them again, or remove the line";
    find(text, is_failure, advice)
}

/// The first warning or log line. It is the likely cause if the text cannot be read.
pub fn remark(text: &str) -> Option<Syntax> {
    let is_remark = |line: &str| {
        let is_logged = matches!(
            line.as_bytes(),
            [b'I' | b'W' | b'E', _, _, _, _, b' ', _, _, b':', ..]
        );
        is_logged || line.starts_with("Warning:") || line.starts_with("No resources found")
    };
    let advice = "is a message from kubectl, not data; remove the line, or save without 2>&1";
    find(text, is_remark, advice)
}

fn find(text: &str, is_wanted: impl Fn(&str) -> bool, advice: &str) -> Option<Syntax> {
    let (line, number) = text.lines().zip(1..).find(|(line, _)| is_wanted(line))?;
    Some((number, format!("\"{}\" {advice}", brief(line, 100))))
}
