//! Where the parts of a value are in its file.

/// The line of a value or of its key, and the same for its parts.
#[derive(Default)]
pub(super) struct Lines {
    pub line: u64,
    pub fields: Vec<(String, Lines)>,
    pub items: Vec<Lines>,
}

impl Lines {
    /// The line of a path such as `spec.steps[2].at`, or of as much of it as exists.
    pub fn find(&self, path: &str) -> u64 {
        let item = || {
            let (index, rest) = path.strip_prefix('[')?.split_once(']')?;
            Some((self.items.get(index.parse::<usize>().ok()?)?, rest))
        };
        // A key may have dots of its own, so the longest that fits is meant.
        let field = || {
            let path = path.strip_prefix('.').unwrap_or(path);
            (self.fields.iter())
                .filter_map(|(key, lines)| Some((lines, path.strip_prefix(key.as_str())?)))
                .filter(|(_, rest)| rest.is_empty() || rest.starts_with(['.', '[']))
                .min_by_key(|(_, rest)| rest.len())
        };
        item()
            .or_else(field)
            .map_or(self.line, |(lines, rest)| lines.find(rest))
    }

    /// An item of a bare list, or of a `kind: List`.
    pub fn listed(&self, index: usize) -> Option<&Self> {
        let items = self.fields.iter().find(|(key, _)| key == "items");
        items.map_or(self, |(_, items)| items).items.get(index)
    }
}
