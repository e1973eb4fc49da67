//! A report's answer. Text, JSON and pages all show this one value, so they cannot disagree.

use serde::Serialize;

use super::{Page, Tone, sentence};

#[derive(Clone, Debug, Serialize)]
pub struct Headline {
    pub tone: Tone,
    pub text: String,
    /// What else must be known at once, in whole sentences.
    pub more: Vec<String>,
}

impl Headline {
    pub fn new(tone: Tone, text: impl Into<String>) -> Self {
        Self {
            tone,
            text: text.into(),
            more: Vec::new(),
        }
    }

    pub fn with(mut self, more: impl IntoIterator<Item = String>) -> Self {
        self.more.extend(more);
        self
    }

    /// The first leads, and the others follow it.
    pub fn of_first(all: impl IntoIterator<Item = Self>) -> Option<Self> {
        let follow = |first: Self, next: Self| first.with([sentence(&next.text)]).with(next.more);
        all.into_iter().reduce(follow)
    }
}

impl Page {
    pub fn headline(&mut self, headline: &Headline) {
        self.say(headline.tone, &sentence(&headline.text));
        headline.more.iter().for_each(|line| self.line(line));
    }
}
