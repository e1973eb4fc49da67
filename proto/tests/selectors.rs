//! CEL selectors: what they mean, and that none can cost much.

use plimsoll_proto::rules::{Selector, Unjudged};
use plimsoll_proto::v1::device_attribute::Value;
use plimsoll_proto::v1::{Device, DeviceAttribute};

fn device(serial: usize) -> Device {
    let attributes = [
        ("model", Value::Text("H100".into())),
        ("uuid", Value::Text(format!("GPU-{serial}"))),
        ("cores", Value::Number(132)),
        ("firmware", Value::Version("1.10.0+build".into())),
    ];
    let attribute = |(name, x)| (format!("g.io/{name}"), DeviceAttribute { value: Some(x) });
    Device {
        driver: "g.io".into(),
        attributes: attributes.map(attribute).into(),
        capacity: [("g.io/memory".into(), "85899345920".into())].into(),
        ..Device::default()
    }
}

fn compile(text: &str) -> Result<Selector, String> {
    let text = text.replace("OWN", "device.attributes['g.io']");
    Selector::new(&text.replace("MEMORY", "device.capacity['g.io'].memory"))
}

fn judge(text: &str) -> Result<bool, Unjudged> {
    let mut selector = compile(text).unwrap_or_else(|why| panic!("{text}: {why}"));
    selector.judge(&device(0), || 1)
}

#[test]
fn what_kubernetes_documents_is_true() {
    for text in [
        "device.driver == 'g.io' && !device.allowMultipleAllocations",
        "OWN.model.lowerAscii() == 'h100' && OWN['cores'] > 100",
        r"OWN.model.matches('^H\\d+$') && matches(OWN.model, 'H')",
        "MEMORY == quantity('80Gi') && MEMORY.compareTo(quantity('80G')) == 1",
        "MEMORY.sub(quantity('1Gi')).add(1).isLessThan(quantity('80Gi'))",
        "MEMORY.isInteger() && MEMORY.asInteger() > 0 && MEMORY.asApproximateFloat() == 85899345920.0",
        "OWN.firmware == semver('1.10.0') && OWN.firmware.isGreaterThan(semver('1.9.0'))",
        "OWN.firmware == semver('v1.010', true) && isSemver('2', true) && !isSemver('2')",
        "quantity('-1').sign() == -1 && 'gpu-12'.find('[0-9]+') == '12'",
        "cidr('10.0.0.0/8').containsIP('10.1.2.3') && !cidr('10.0.0.0/8').containsIP(ip('::1'))",
        "cidr('10.0.0.0/8').containsCIDR('10.1.0.0/16') && isIP('::1') && !isCIDR('10.0.0.0')",
        "['a', 'b', 'c', 'd', 'e1'].exists(x, x.lowerAscii().matches('^[a-z][0-9]+$'))",
        "[OWN.firmware.major(), OWN.firmware.minor(), OWN.firmware.patch()] == [1, 10, 0]",
        "isQuantity('1k') && !isQuantity('1K') && isSemver('1.0.0') && !isSemver('1.0')",
        "cel.bind(own, OWN, own.cores == 132 && own.size() == 4)",
        "OWN.exists(name, name == 'uuid') && OWN.all(name, value, name != '')",
        "['A', 'H'].exists(x, OWN.model.startsWith(x)) && sets.contains([1, 2], [1])",
        "[1, 2, 3].filter(x, x > 1).map(x, x * 2) == [4, 6]",
        "OWN.uuid.split('-')[0] == 'GPU' && OWN.uuid.indexOf('-') == 3",
        "device.attributes['other.io'] == {} && !('other.io' in device.attributes)",
        "!has(device.attributes['other.io'].x) && !('x' in device.capacity['other.io'])",
        "device.attributes['other.io'].?x.orValue(1) == 1 && OWN.?cores.orValue(0) == 132",
        "(OWN.none == 1 || true) && !(OWN.none == 1 && false)",
    ] {
        assert_eq!(judge(text), Ok(true), "{text}");
        assert_eq!(judge(&format!("!({text})")), Ok(false), "{text}");
    }
}

#[test]
fn an_error_is_not_a_mismatch() {
    for text in [
        "OWN.none == 1",
        "device.attributes['other.io'].x",
        "OWN.model",
        "1 / 0 == 1",
        "MEMORY.isLessThan(1)",
        "OWN.model.matches('(a{999}){999}')",
    ] {
        assert!(matches!(judge(text), Err(Unjudged::Failed(_))), "{text}");
    }
}

#[test]
fn what_could_cost_much_is_refused_before_it_runs() {
    let chain = |step: &str| {
        format!(
            "cel.bind(x, 'aaaaaaaa', {}size(x) > 0{}",
            format!("cel.bind(x, {step}, ").repeat(12),
            ")".repeat(13)
        )
    };
    let digits = "[0, 1, 2, 3, 4, 5, 6, 7, 8, 9]";
    for (text, cause) in [
        (chain("x + x + x + x"), "steps"),
        (chain("[x, x, x, x]"), "steps"),
        (chain(&format!("{digits}.map(y, x)")), "steps"),
        ("OWN.all(x, x.matches('a{9}'))".into(), "steps"),
        (
            "'a'.replace('', 'aa') == ''".into(),
            "replace, which is not supported",
        ),
        (
            format!("{}true{}", "(".repeat(5000), ")".repeat(5000)),
            "parsed",
        ),
        (format!("1{} > 0", "+1".repeat(5000)), "parsed"),
        (format!("{}true", "true ? true : ".repeat(700)), "parsed"),
        (format!("'{}' == ''", "a".repeat(11_000)), "longer"),
        ("device.".into(), "parsed"),
    ] {
        let why = compile(&text).err().unwrap_or_default();
        assert!(why.contains(cause), "{text:.80}: {why}");
    }
    let loops = format!("{digits}.all(a, {digits}.all(b, {digits}.all(c, true))) || true");
    assert!(judge(&loops).is_err());
}

#[test]
fn only_a_selector_that_sees_each_device_differently_runs_out_of_budget() {
    let verdicts = |text: &str| {
        let mut selector = compile(text).unwrap();
        (0..500)
            .map(|serial| selector.judge(&device(serial), || 1000))
            .last()
    };
    assert_eq!(verdicts("OWN.model.matches('H')"), Some(Ok(true)));
    assert_eq!(verdicts("OWN.uuid == 'GPU-499'"), Some(Ok(true)));
    assert_eq!(
        verdicts("OWN.uuid.matches('G')"),
        Some(Err(Unjudged::TooCostly))
    );
}
