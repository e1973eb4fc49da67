//! Keeps each crate's modules in the layers that its `lib.rs` lists, and out of import circles.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use regex_lite::Regex;

type Module = Vec<String>;

const CRATES: [&str; 6] = [
    "src",
    "proto/src",
    "sim/src",
    "crates/actuator/src",
    "crates/collector/src",
    "crates/engine/src",
];

/// A crate's source by module, without its tests.
struct Crate {
    header: String,
    /// Each path that a module names, from the crate's root, with the name that it gets there.
    paths: BTreeMap<Module, Vec<(Module, String)>>,
}

impl Crate {
    fn new(read: &dyn Fn(&str) -> Option<String>) -> Self {
        let header = read("lib.rs").unwrap();
        let declared = Regex::new(r"(?m)^(#\[cfg\(test\)\]\n)?(?:pub\S* )?mod (\w+);").unwrap();
        let (mut paths, mut waiting) = (BTreeMap::new(), vec![(Module::new(), header.clone())]);
        while let Some((module, text)) = waiting.pop() {
            let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            let children = declared.captures_iter(text).filter(|x| x.get(1).is_none());
            let children: Vec<String> = children.map(|x| x[2].to_owned()).collect();
            for child in &children {
                let child = [&module[..], std::slice::from_ref(child)].concat();
                let file = child.join("/");
                let text = read(&format!("{file}.rs")).or_else(|| read(&format!("{file}/mod.rs")));
                waiting.push((child, text.unwrap()));
            }
            let named = paths_in(text, &module, &children);
            paths.insert(module, named);
        }
        Self { header, paths }
    }

    /// The module that defines what a path names, behind any re-exports.
    fn home(&self, path: &[String]) -> Module {
        let depth = (0..=path.len()).rfind(|depth| self.paths.contains_key(&path[..*depth]));
        let (module, rest) = path.split_at(depth.unwrap());
        let is_source = |(target, name): &&(Module, String)| {
            rest.first() == Some(name) && !path.starts_with(target)
        };
        match self.paths[module].iter().find(is_source) {
            Some((target, _)) => self.home(&[target, &rest[1..]].concat()),
            None => module.to_vec(),
        }
    }

    /// By parent: which of its children imports from which.
    fn imports(&self) -> BTreeMap<Module, BTreeSet<(String, String)>> {
        let mut imports: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (module, paths) in &self.paths {
            for home in paths.iter().map(|(path, _)| self.home(path)) {
                let shared = module.iter().zip(&home).take_while(|(a, b)| a == b).count();
                let to = home.get(shared).cloned();
                let to = to.or_else(|| home.is_empty().then(|| "lib.rs".into()));
                let edges = imports.entry(module[..shared].to_vec()).or_default();
                edges.extend(module.get(shared).cloned().zip(to));
            }
        }
        imports
    }

    fn faults(&self) -> Vec<String> {
        let (line, name) = (Regex::new(r"(?m)^//! - (`[^:]*`):"), Regex::new(r"\w+"));
        let mut layers = BTreeMap::new();
        for (depth, line) in line.unwrap().captures_iter(&self.header).enumerate() {
            let names = name.as_ref().unwrap().find_iter(&line[1]);
            layers.extend(names.map(|name| (name.as_str().to_owned(), depth)));
        }
        let tops = self.paths.keys().filter(|module| module.len() == 1);
        let unlisted = tops.filter(|module| !layers.contains_key(&module[0]));
        let mut faults: Vec<_> = unlisted
            .map(|x| format!("{} is in no layer", x[0]))
            .collect();
        for (parent, mut edges) in self.imports() {
            if parent.is_empty() {
                edges.retain(|(from, to)| layers.get(from) >= layers.get(to));
                faults.extend(
                    edges
                        .iter()
                        .map(|(from, to)| format!("{from} imports {to}, which is not below it")),
                );
                continue;
            }
            // What is left once every loose end is cut away lies on a circle.
            for _ in 0..edges.len() {
                let (froms, tos): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
                edges.retain(|(from, to)| froms.contains(to) && tos.contains(from));
            }
            if !edges.is_empty() {
                faults.push(format!("a circle in {}: {edges:?}", parent.join("::")));
            }
        }
        faults
    }
}

/// The paths in a module's text that stay within the crate.
fn paths_in(text: &str, module: &[String], children: &[String]) -> Vec<(Module, String)> {
    let token = Regex::new(r#"//.*|"(?:\\[\s\S]|[^"\\])*"|'\\?.'|\w+|::|\S"#).unwrap();
    let tokens: Vec<&str> = token.find_iter(text).map(|x| x.as_str()).collect();
    let mut found = Vec::new();
    for (index, pair) in tokens.windows(2).enumerate().skip(1) {
        let (before, is_child) = (tokens[index - 1], children.iter().any(|x| x == pair[0]));
        let starts = matches!(pair[0], "crate" | "super" | "self") || (before == "use" && is_child);
        if starts && pair[1] == "::" && before != "::" {
            let known = found.len();
            read_tree(&mut &tokens[index..], module.to_vec(), &mut found);
            // Only a `use` gives a name by which others can reach the item.
            let unnamed = found[known..].iter_mut().filter(|_| before != "use");
            unnamed.for_each(|(_, name)| name.clear());
        }
    }
    found
}

/// Reads `a::{b, c::d as e}` off the front of the tokens.
fn read_tree(tokens: &mut &[&str], mut path: Module, found: &mut Vec<(Module, String)>) {
    while let Some(token) = tokens.split_off_first() {
        match *token {
            "{" => {
                while tokens[0] != "}" {
                    read_tree(tokens, path.clone(), found);
                    *tokens = tokens.strip_prefix(&[","]).unwrap_or(tokens);
                }
                *tokens = &tokens[1..];
                return;
            }
            "crate" => path.clear(),
            "super" => drop(path.pop()),
            "self" => {}
            name => path.push(name.into()),
        }
        match *tokens {
            ["::", rest @ ..] => *tokens = rest,
            ["as", name, rest @ ..] => {
                *tokens = rest;
                return found.push((path, (*name).into()));
            }
            _ => break,
        }
    }
    let name = path.last().cloned().unwrap_or_default();
    found.push((path, name));
}

#[test]
fn every_crate_keeps_its_layers() {
    let mut faults = Vec::new();
    for folder in CRATES {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
        let source = Crate::new(&|file| std::fs::read_to_string(root.join(file)).ok());
        faults.extend(
            source
                .faults()
                .iter()
                .map(|fault| format!("{folder}: {fault}")),
        );
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn upward_imports_and_circles_are_found_behind_re_exports() {
    let files = BTreeMap::from([
        (
            "lib.rs",
            "//! - `top`: a\n//! - `low`: b\nmod low;\nmod odd;\nmod top;\npub use top::Roof;\npub struct Root;",
        ),
        (
            "top/mod.rs",
            "mod a;\nmod b;\nmod c;\npub use a::{Roof, Tile as Slate};\nuse crate::low::Floor;",
        ),
        ("top/a.rs", "//!\nuse super::{b::Beam, c};"),
        ("top/b.rs", "fn f(_: super::Slate) {}"),
        (
            "top/c.rs",
            "// super::a\n#[cfg(test)]\nmod tests { use crate::top::a; }",
        ),
        ("low.rs", "use crate::{Roof, Root};"),
        ("odd.rs", ""),
    ]);
    assert_eq!(
        Crate::new(&|file| files.get(file).map(|text| (*text).into())).faults(),
        [
            "odd is in no layer",
            "low imports lib.rs, which is not below it",
            "low imports top, which is not below it",
            r#"a circle in top: {("a", "b"), ("b", "a")}"#,
        ]
    );
}
