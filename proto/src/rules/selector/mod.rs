//! The CEL selectors of devices, as `cel/compile.go` of k8s.io/dynamic-resource-allocation has them.
//! Any tenant writes these, so the cost of each is bounded before it runs.

mod cost;
mod functions;

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, LazyLock};

use cel::{Context, Env, IdedExpr, RuntimeOptions, Value, extensions};
use prost::Message;
use rustc_hash::FxHashMap;

use crate::contract::v1::Device;
use crate::contract::v1::device_attribute::Value as Attribute;
use crate::contract::words::brief;

/// Kubernetes' own limit.
const MOST_BYTES: usize = 10 << 10;
const MOST_DEPTH: u16 = 32;
/// For one device. A comparison is about a step.
const MOST_STEPS: u64 = 100_000;
/// What it takes to set up any evaluation.
const LEAST_STEPS: u64 = 100;
/// Over all devices: for one selector, and for all together.
const BUDGETS: [u64; 2] = [20_000_000, 100_000_000];

static ENV: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut env = Env::stdlib().with_optional_support(true);
    env.set_options(RuntimeOptions::default().with_max_iterations(cost::MOST_ITERATIONS));
    // Only a name that is declared twice fails.
    let _ = env.add_extension(extensions::bindings);
    let _ = env.add_extension(extensions::strings);
    let _ = env.add_extension(extensions::sets);
    let _ = env.add_extension(extensions::two_var_comprehensions);
    Arc::new(env)
});

thread_local! {
    /// Adding the functions takes longer than most selectors do.
    static FUNCTIONS: Context<'static, 'static> = {
        let mut context = Context::with_env(Arc::clone(&ENV));
        functions::add_to(&mut context);
        context
    };
}

pub struct Selector {
    expression: IdedExpr,
    steps: u64,
    /// The `<domain>/<name>` of all that it reads. `None` if it may read anything.
    reads: Option<BTreeSet<String>>,
    /// By what it sees of a device. Most selectors see few differences.
    verdicts: FxHashMap<Vec<u8>, Result<bool, Unjudged>>,
}

/// Why a selector has no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unjudged {
    #[error("fails on a device ({0})")]
    Failed(String),
    #[error("costs too much for this many different devices")]
    TooCostly,
}

impl Selector {
    /// The error completes "the selector ...".
    pub fn new(text: &str) -> Result<Self, String> {
        if text.len() > MOST_BYTES {
            return Err(format!("is longer than {MOST_BYTES} bytes"));
        }
        let parsed = ENV.parser().max_recursion_depth(MOST_DEPTH).parse(text);
        let mut expression = parsed.map_err(|failure| {
            let first = failure.errors.first().map_or("", |x| &x.msg);
            format!("cannot be parsed ({})", brief(first, 100))
        })?;
        let cost::Bound { steps, reads } = cost::bound(&mut expression)?;
        if steps > MOST_STEPS {
            return Err(format!("may take over {MOST_STEPS} steps"));
        }
        Ok(Self {
            expression,
            steps,
            reads,
            verdicts: FxHashMap::default(),
        })
    }

    /// Drops its verdicts once they are many more than there are devices, most of which have then gone.
    pub fn trim(&mut self, devices: usize) {
        if self.verdicts.len() > 2 * devices {
            self.verdicts.clear();
        }
    }

    /// `parts` tells into how many the budget is split, of which it has one.
    pub fn judge(
        &mut self,
        device: &Device,
        parts: impl FnOnce() -> usize,
    ) -> Result<bool, Unjudged> {
        let seen = self.sight_of(device);
        let key = seen.encode_to_vec();
        if let Some(verdict) = self.verdicts.get(&key) {
            return verdict.clone();
        }
        let budget = BUDGETS[0].min(BUDGETS[1] / parts().max(1) as u64);
        if self.verdicts.len() as u64 * self.steps.max(LEAST_STEPS) >= budget {
            return Err(Unjudged::TooCostly);
        }
        let value = FUNCTIONS.with(|functions| {
            let mut context = functions.new_inner_scope();
            context.add_variable_from_value("device", variable(&seen));
            context.resolve(&self.expression)
        });
        let verdict = match value {
            Ok(Value::Bool(verdict)) => Ok(verdict),
            Ok(_) => Err(Unjudged::Failed("it gives no bool".into())),
            Err(error) => Err(Unjudged::Failed(brief(&error.to_string(), 100))),
        };
        self.verdicts.insert(key, verdict.clone());
        verdict
    }

    fn sight_of(&self, device: &Device) -> Device {
        let is_read = |name: &String| self.reads.as_ref().is_none_or(|x| x.contains(name));
        let attributes = device.attributes.iter().filter(|x| is_read(x.0));
        let capacity = device.capacity.iter().filter(|x| is_read(x.0));
        Device {
            driver: device.driver.clone(),
            shared: device.shared,
            attributes: attributes.map(|(k, v)| (k.clone(), v.clone())).collect(),
            capacity: capacity.map(|(k, v)| (k.clone(), v.clone())).collect(),
            ..Device::default()
        }
    }
}

fn variable(device: &Device) -> Value {
    let attributes = device.attributes.iter().filter_map(|(name, attribute)| {
        let value = match attribute.value.as_ref()? {
            Attribute::Number(number) => Value::Int(*number),
            Attribute::Flag(flag) => Value::Bool(*flag),
            Attribute::Text(text) => text.as_str().into(),
            Attribute::Version(text) => functions::version(text).ok()?,
        };
        Some((name, value))
    });
    let capacity =
        (device.capacity.iter()).filter_map(|(name, x)| Some((name, functions::quantity(x).ok()?)));
    HashMap::from([
        ("driver", device.driver.as_str().into()),
        ("attributes", by_domain(attributes)),
        ("capacity", by_domain(capacity)),
        ("allowMultipleAllocations", Value::Bool(device.shared)),
    ])
    .into()
}

fn by_domain<'a>(values: impl Iterator<Item = (&'a String, Value)>) -> Value {
    let mut domains: HashMap<&str, HashMap<&str, Value>> = HashMap::new();
    for (key, value) in values {
        let (domain, name) = key.split_once('/').unwrap_or_default();
        domains.entry(domain).or_default().insert(name, value);
    }
    domains.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn steps(text: &str) -> u64 {
        Selector::new(text).unwrap().steps
    }

    #[test]
    fn the_bound_follows_sizes_loops_and_searches() {
        let long = "x".repeat(640);
        for (text, expected) in [
            ("device.driver".into(), 2),
            ("device.attributes".into(), 200),
            ("other".into(), 1),
            ("other.driver".into(), 2),
            ("other.attributes.a.b".into(), 4),
            (format!("'{long}'"), 11),
            (format!("b'{long}'"), 11),
            ("'a'.indexOf('b')".into(), 2 + 3 * 3 * 64 + 1),
            ("sets.contains(x, y)".into(), 3 + 4 * 4 + 1),
        ] {
            assert_eq!(steps(&text), expected, "{text}");
        }
        let search = steps("'a'.indexOf('b')");
        let nested = steps("[1, 2, 3].all(x, [1, 2, 3].all(y, 'a'.indexOf('b')))");
        assert!((9 * search..10 * search).contains(&nested), "{nested}");
        let in_a_loop = Selector::new("[1].all(x, device.driver == 'a')").unwrap();
        assert!(in_a_loop.reads.is_some());
    }

    #[test]
    fn verdicts_are_dropped_at_over_twice_the_devices() {
        let mut selector = Selector::new("device.driver == 'a'").unwrap();
        for driver in 0..6 {
            let device = Device {
                driver: driver.to_string(),
                ..Device::default()
            };
            assert_eq!(selector.judge(&device, || 1), Ok(false));
        }
        selector.trim(3);
        assert_eq!(selector.verdicts.len(), 6);
        selector.trim(2);
        assert_eq!(selector.verdicts.len(), 0);
    }
}
