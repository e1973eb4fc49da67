//! Bounds an expression's work, and the size of each value in it, from its syntax alone. The library
//! limits only iterations, and a chain of bindings can double a string at each link.

use std::collections::BTreeSet;
use std::mem::take;

use cel::IdedExpr;
use cel::common::ast::operators::{
    CONDITIONAL, EQUALS, GREATER, GREATER_EQUALS, IN, INDEX, LESS, LESS_EQUALS, LOGICAL_AND,
    LOGICAL_NOT, LOGICAL_OR, NOT_EQUALS, OPT_INDEX, OPT_SELECT,
};
use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, MapExpr};

use super::functions;

/// Of all an expression's loops together.
pub(super) const MOST_ITERATIONS: u64 = 256;
/// Sizes are in words of this many bytes.
const WORD: u64 = 64;
/// A device has at most 32 attributes and capacities, each with two names and a value.
const DEVICE_WORDS: u64 = 100;
const PATTERN_STEPS: u64 = 5000;
const TESTS: [&str; 10] = [
    EQUALS,
    NOT_EQUALS,
    LESS,
    LESS_EQUALS,
    GREATER,
    GREATER_EQUALS,
    IN,
    LOGICAL_AND,
    LOGICAL_OR,
    LOGICAL_NOT,
];
/// The functions whose result is no larger than their operands together.
const PLAIN: &str = "bool charAt contains double dyn endsWith hasValue indexOf int lastIndexOf lowerAscii none of \
    ofNonZeroValue or orValue size startsWith string substring trim type uint upperAscii value";

pub(super) struct Bound {
    pub steps: u64,
    pub reads: Option<BTreeSet<String>>,
}

/// Also makes a domain that a device lacks read as empty.
pub(super) fn bound(expression: &mut IdedExpr) -> Result<Bound, String> {
    let mut walk = Walk {
        bound: Bound {
            steps: 0,
            reads: Some(BTreeSet::new()),
        },
        variables: Vec::new(),
        repeats: 1,
    };
    walk.size(expression)?;
    Ok(walk.bound)
}

struct Walk {
    bound: Bound,
    /// Each with its size, the innermost last.
    variables: Vec<(String, u64)>,
    /// How often the present part may run.
    repeats: u64,
}

impl Walk {
    fn charge(&mut self, steps: u64) {
        self.bound.steps = self
            .bound
            .steps
            .saturating_add(steps.saturating_mul(self.repeats));
    }

    fn size(&mut self, node: &mut IdedExpr) -> Result<u64, String> {
        let size = match self.path(node).as_deref() {
            Some([_, domain, name]) => {
                (self.bound.reads.iter_mut())
                    .for_each(|x| _ = x.insert(format!("{domain}/{name}")));
                2
            }
            Some([field]) if !is_by_domain(field) => 2,
            _ => self.size_of_parts(node)?,
        };
        self.default_the_domain(node);
        self.charge(size);
        Ok(size)
    }

    fn size_of_parts(&mut self, node: &mut IdedExpr) -> Result<u64, String> {
        match &mut node.expr {
            Expr::Literal(LiteralValue::String(text)) => Ok(1 + text.inner().len() as u64 / WORD),
            Expr::Literal(LiteralValue::Bytes(bytes)) => Ok(1 + bytes.inner().len() as u64 / WORD),
            Expr::Literal(_) => Ok(1),
            Expr::Ident(name) => Ok(match self.variables.iter().rfind(|x| x.0 == *name) {
                Some((_, size)) => *size,
                None if name.trim_start_matches('.') == "device" => {
                    self.bound.reads = None;
                    DEVICE_WORDS
                }
                None => 1,
            }),
            Expr::Select(select) => self.size(&mut select.operand),
            Expr::List(list) => self.sum(&mut list.elements),
            Expr::Map(map) => self.sum(map.entries.iter_mut().flat_map(|x| match &mut x.expr {
                EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
                EntryExpr::StructField(field) => vec![&mut field.value],
            })),
            Expr::Call(call) => self.call(call),
            Expr::Comprehension(parts) => self.comprehension(parts),
            Expr::Struct(_) | Expr::Unspecified => Err("builds a message".into()),
        }
    }

    fn sum<'e>(
        &mut self,
        parts: impl IntoIterator<Item = &'e mut IdedExpr>,
    ) -> Result<u64, String> {
        (parts.into_iter()).try_fold(1, |sum: u64, part| Ok(sum.saturating_add(self.size(part)?)))
    }

    fn call(&mut self, call: &mut CallExpr) -> Result<u64, String> {
        let name = call.func_name.as_str();
        if let (CONDITIONAL, [test, yes, no]) = (name, call.args.as_mut_slice()) {
            self.size(test)?;
            return Ok(self.size(yes)?.max(self.size(no)?));
        }
        let is_on_sets =
            (call.target.iter()).any(|x| matches!(&x.expr, Expr::Ident(x) if x == "sets"));
        let operands = self.sum(call.target.as_deref_mut().into_iter().chain(&mut call.args))?;
        let is_operator = !name.starts_with(|first: char| first.is_alphabetic());
        let (steps, size) = match name {
            _ if is_on_sets => (operands.saturating_mul(operands), 1),
            _ if TESTS.contains(&name) => (0, 1),
            "matches" => (pattern_steps(call).saturating_mul(operands), 1),
            "find" => (pattern_steps(call).saturating_mul(operands), operands),
            "indexOf" | "lastIndexOf" => {
                (operands.saturating_mul(operands).saturating_mul(WORD), 1)
            }
            // Each character may become an element.
            "split" => (0, operands.saturating_mul(WORD)),
            _ if is_operator
                || PLAIN.split_whitespace().any(|x| x == name)
                || functions::NAMES.contains(&name) =>
            {
                (0, operands)
            }
            _ => {
                return Err(format!(
                    "calls {}, which is not supported",
                    super::brief(name, 40)
                ));
            }
        };
        self.charge(steps);
        Ok(size)
    }

    /// `cel.bind` is one over an empty list.
    fn comprehension(&mut self, parts: &mut ComprehensionExpr) -> Result<u64, String> {
        let (range, start) = (
            self.size(&mut parts.iter_range)?,
            self.size(&mut parts.accu_init)?,
        );
        let turns = match &parts.iter_range.expr {
            Expr::List(list) => list.elements.len() as u64,
            _ => range,
        };
        let (turns, repeats, outer) = (
            turns.min(MOST_ITERATIONS),
            self.repeats,
            self.variables.len(),
        );
        self.repeats = MOST_ITERATIONS.min(repeats * turns);
        let items = [&parts.iter_var].into_iter().chain(&parts.iter_var2);
        self.variables
            .extend(items.map(|name| (name.clone(), range)));
        self.variables.push((parts.accu_var.clone(), start));
        self.size(&mut parts.loop_cond)?;
        // No macro does more to its result than to append to it.
        let growth = self.size(&mut parts.loop_step)?.saturating_sub(start);
        let whole = start.saturating_add(growth.saturating_mul(turns));
        self.charge(whole);
        self.variables.truncate(outer);
        self.variables.push((parts.accu_var.clone(), whole));
        self.repeats = repeats;
        let size = self.size(&mut parts.result);
        self.variables.truncate(outer);
        size
    }

    /// The literal keys by which the node selects from `device`.
    fn path(&self, node: &IdedExpr) -> Option<Vec<String>> {
        let (from, key) = match &node.expr {
            Expr::Ident(name) => {
                let is_device = name == "device" && self.variables.iter().all(|x| x.0 != *name);
                return is_device.then(Vec::new);
            }
            Expr::Select(select) => (&*select.operand, select.field.as_str()),
            Expr::Call(call) => match (call.func_name.as_str(), call.args.as_slice()) {
                (INDEX | OPT_INDEX | OPT_SELECT, [from, key]) | (IN, [key, from]) => {
                    (from, text_of(key)?)
                }
                _ => return None,
            },
            _ => return None,
        };
        let mut path = self.path(from)?;
        path.push(key.into());
        Some(path)
    }

    /// Turns `device.attributes[x]` into `device.attributes[?x].orValue({})`, here and in what the
    /// node selects from.
    fn default_the_domain(&self, node: &mut IdedExpr) {
        let call = match &mut node.expr {
            Expr::Select(select) => return self.default_the_domain(&mut select.operand),
            Expr::Call(call) => call,
            _ => return,
        };
        let from = match (call.func_name.as_str(), call.args.as_mut_slice()) {
            (INDEX | OPT_INDEX | OPT_SELECT, [from, _]) | (IN, [_, from]) => from,
            _ => return,
        };
        if !matches!(self.path(from).as_deref(), Some([field]) if is_by_domain(field)) {
            return self.default_the_domain(from);
        } else if call.func_name != INDEX {
            return;
        }
        let wrap = |expr| IdedExpr { id: node.id, expr };
        let lookup = CallExpr {
            func_name: OPT_INDEX.into(),
            ..take(call)
        };
        *call = CallExpr {
            func_name: "orValue".into(),
            target: Some(Box::new(wrap(Expr::Call(lookup)))),
            args: vec![wrap(Expr::Map(MapExpr::default()))],
        };
    }
}

/// For each word of the text. Only a counted repetition makes a pattern larger than its spelling.
fn pattern_steps(call: &CallExpr) -> u64 {
    let plain = call
        .args
        .last()
        .and_then(text_of)
        .filter(|x| !x.contains('{'));
    plain.map_or(PATTERN_STEPS, |x| {
        PATTERN_STEPS.min(100 + 10 * x.len() as u64)
    })
}

fn is_by_domain(field: &str) -> bool {
    matches!(field, "attributes" | "capacity")
}

fn text_of(node: &IdedExpr) -> Option<&str> {
    match &node.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}
