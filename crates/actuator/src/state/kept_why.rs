//! The journal has little room for an operation's words.

/// As much of the words as takes under `room` bytes in JSON.
pub(super) fn kept_why(why: &str, mut room: usize) -> String {
    let fits = |character: &char| {
        let escape = match character {
            '"' | '\\' => 1,
            _ if character.is_control() => 5,
            _ => 0,
        };
        room = room.saturating_sub(character.len_utf8() + escape);
        room > 0
    };
    why.chars().take_while(fits).collect()
}
