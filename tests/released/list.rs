//! A committed list that may only grow. Each line is `KEY:`, then the words that belong to the key.

use std::collections::{BTreeMap, BTreeSet};
use std::{env, fs};

use crate::ROOT;

#[derive(Default)]
pub struct List(BTreeMap<String, BTreeSet<String>>);

impl List {
    pub fn add(&mut self, key: &str, words: impl IntoIterator<Item = impl Into<String>>) {
        let known = self.0.entry(key.into()).or_default();
        known.extend(words.into_iter().map(Into::into));
    }

    /// Requires that the list in `file` is this one. With `PLIMSOLL_TEST_PIN` set, what is new is
    /// added to the file, unless something is gone.
    pub fn require_pinned_in(&self, file: &str) {
        let file = format!("tests/released/{file}");
        let path = format!("{ROOT}/{file}");
        let listed = Self::parse(&fs::read_to_string(&path).expect(&file));
        let gone = listed.without(self).text();
        assert!(
            gone.is_empty(),
            "{file} lists these as released, and they are gone:\n{gone}"
        );
        if env::var_os("PLIMSOLL_TEST_PIN").is_some() {
            return fs::write(&path, self.text()).expect(&file);
        }
        let new = self.without(&listed).text();
        assert!(
            new.is_empty(),
            "{file} does not list these yet; PLIMSOLL_TEST_PIN=1 adds them:\n{new}"
        );
    }

    fn parse(text: &str) -> Self {
        let mut list = Self::default();
        for line in text.lines() {
            let (key, words) = line.split_once(':').expect(line);
            list.add(key, words.split_whitespace());
        }
        list
    }

    fn text(&self) -> String {
        let line = |(key, words): (&String, &BTreeSet<String>)| {
            let words = words.iter();
            words.fold(format!("{key}:"), |line, word| line + " " + word) + "\n"
        };
        self.0.iter().map(line).collect()
    }

    fn without(&self, other: &Self) -> Self {
        let mut rest = Self::default();
        for (key, words) in &self.0 {
            match other.0.get(key) {
                Some(others) if words.is_subset(others) => {}
                Some(others) => rest.add(key, words.difference(others)),
                None => rest.add(key, words),
            }
        }
        rest
    }
}

#[test]
fn a_lost_key_and_a_lost_word_are_both_found() {
    let before = List::parse("a: x y\nb:\nc: x\n");
    let after = List::parse("a: x z\nc: x\nd:\n");
    assert_eq!(before.without(&after).text(), "a: y\nb:\n");
    assert_eq!(after.without(&before).text(), "a: z\nd:\n");
}
