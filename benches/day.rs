//! The bill of a day that never rests, over its floor: `cargo bench --bench day [SEEDS [HOURS...]]`.
//!
//! Fourteen services follow a wave of so many hours, each is rolled out twice, and a hundred Jobs run
//! that may not be evicted. The floor is the cheapest fleet for each ten minutes, as if pods could be cut.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use plimsoll_lab::bills::{AGENT, floor, offers};
use plimsoll_lab::lab::Size;
use plimsoll_proto::keys::{PRICE_ANNOTATION, SAFE_TO_EVICT};
use plimsoll_sim::manifest::{Group, RUN_SECONDS, Workload};
use plimsoll_sim::{Flavor, Kind, Shape};
use serde_json::{Value, json};

const DAY: i64 = 86_400;
const SETTINGS: [&str; 4] = [
    "--steer=false",
    "--expander=price",
    "--steer",
    "--consolidate",
];

#[derive(Default)]
struct Day {
    manifests: Vec<Value>,
    /// Each with its second of the day.
    steps: Vec<(i64, Value)>,
    /// By second: how the requests change.
    changes: BTreeMap<i64, Size>,
}

fn main() -> Result<()> {
    let mut numbers = std::env::args().filter_map(|word| word.parse::<u64>().ok());
    let seeds = numbers.next().unwrap_or(8);
    let mut waves = Vec::from_iter(numbers);
    waves.extend(waves.is_empty().then_some(24));
    for hours in waves {
        let days = Vec::from_iter((0..seeds).map(|seed| Day::draw(seed, hours)));
        let mut by_default = Vec::new();
        for flag in SETTINGS {
            let runs = days.iter().map(|day| day.play(flag));
            let runs = runs.collect::<Result<Vec<_>>>()?;
            if by_default.is_empty() {
                by_default.clone_from(&runs);
            }
            let dearer = runs.iter().zip(&by_default).filter(|(a, b)| a[0] > b[0]);
            let [over, evictions] =
                [0, 1].map(|x| runs.iter().map(|run| run[x]).sum::<f64>() / seeds as f64);
            println!(
                "wave of {hours:>2} h {flag:<17} {over:>5.1}% over the floor, {evictions:>4.0} evictions; dearer than the first on {} of {seeds} seeds",
                dearer.count()
            );
        }
    }
    Ok(())
}

fn sized(name: &str, replicas: usize, (millicores, bytes): Size) -> Workload {
    (Workload::new(name, replicas).cpu(&format!("{millicores}m"))).memory(&bytes.to_string())
}

impl Day {
    fn draw(seed: u64, wave_hours: u64) -> Self {
        let (mut day, mut rng) = (Self::default(), Rng::with_seed(seed));
        for (name, (millicores, bytes), price) in offers() {
            let shape = Shape::new((millicores / 1000) as _, (bytes >> 30) as _);
            let mut group = Group::new(&name, 0).bounds(0, 100).shape(shape);
            group.declares_capacity = true;
            let group = group.annotation(PRICE_ANNOTATION, &(price as f64 / 1e6).to_string());
            day.manifests.push(group.manifest(Flavor::MachineApi));
        }
        (day.manifests).push(sized("agent", 0, AGENT).kind(Kind::DAEMON_SET).manifest());
        (0..14).for_each(|n| day.add_service(&format!("app{n}"), wave_hours, &mut rng));
        (0..100).for_each(|n| day.add_job(&format!("job{n}"), &mut rng));
        day.steps.sort_by_key(|(at, _)| *at);
        day
    }

    fn add_service(&mut self, name: &str, wave_hours: u64, rng: &mut Rng) {
        let millicores = [250, 500, 500, 750, 1000, 1500, 2000, 3000][rng.u32(..8) as usize];
        let gib_per_core = [1, 1, 2, 4, 6, 10][rng.u32(..6) as usize];
        let size = (
            millicores,
            (millicores * gib_per_core / 10 * 1024 / 100) << 20,
        );
        self.manifests.push(sized(name, 0, size).manifest());
        let (peak, night) = (rng.i64(4..=22) as f64, 0.15 + 0.35 * rng.f64());
        let (period, mut replicas) = (wave_hours as i64 * 3600, 0);
        let every = 1800.min(period / 6);
        let lag = rng.i64(1..every);
        for at in (0..DAY).step_by(every as usize).map(|at| at + lag.min(at)) {
            let height = (1.0 - (TAU * at as f64 / period as f64).cos()) / 2.0;
            let share = (night + (1.0 - night) * height) * (0.95 + 0.1 * rng.f64());
            let wanted = 2.max((peak * share).round() as i64);
            let scale = json!({"scale": {"kind": "Deployment", "name": name, "replicas": wanted}});
            self.steps
                .extend((wanted != replicas).then_some((at, scale)));
            self.change(at, size, wanted - std::mem::replace(&mut replicas, wanted));
        }
        for version in ["1", "2"] {
            let with =
                json!({"spec": {"template": {"metadata": {"annotations": {"version": version}}}}});
            let patch = json!({"patch": {"kind": "Deployment", "name": name, "with": with}});
            self.steps.push((rng.i64(DAY / 4..DAY * 3 / 4), patch));
        }
    }

    /// Most are short, and a few run for eight hours.
    fn add_job(&mut self, name: &str, rng: &mut Rng) {
        let (at, seconds) = (rng.i64(1..DAY), 600 + (28_800.0 * rng.f64().powi(6)) as i64);
        let millicores = rng.i64(250..=2500);
        let size = (millicores, (millicores * rng.i64(2..=5)) << 20);
        let job = sized(name, 1, size)
            .kind(Kind::JOB)
            .annotation(SAFE_TO_EVICT, "false");
        let job = job.annotation(RUN_SECONDS, &seconds.to_string());
        self.steps.push((at, json!({"apply": job.manifest()})));
        self.change(at, size, 1);
        self.change(at + seconds, size, -1);
    }

    fn change(&mut self, at: i64, size: Size, pods: i64) {
        let sum = self.changes.entry(at).or_default();
        *sum = (sum.0 + pods * size.0, sum.1 + pods * size.1);
    }

    fn floor(&self) -> f64 {
        let offers = offers();
        let hourly = (300..DAY).step_by(600).map(|at| {
            let changes = self.changes.range(..=at).map(|(_, change)| change);
            floor(changes.fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1)), &offers)
        });
        hourly.sum::<i64>() as f64 / 6e6
    }

    /// The bill's percentage over the floor, and the evictions. Every promise must hold.
    fn play(&self, flag: &str) -> Result<[f64; 2]> {
        let steps = Vec::from_iter(self.steps.iter().cloned().map(|(at, mut step)| {
            step["at"] = format!("{at}s").into();
            step
        }));
        let mut items = self.manifests.clone();
        items.push(
            json!({"apiVersion": "sim.plimsoll.io/v1alpha1", "kind": "Timeline",
            "metadata": {"name": "day"}, "spec": {"duration": "24h", "steps": steps}}),
        );
        let file = tempfile::NamedTempFile::with_suffix(".json")?;
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        std::fs::write(&file, list.to_string())?;
        let mut simulate = Command::new(env!("CARGO_BIN_EXE_plimsoll"));
        simulate.args(["simulate", "-o", "json", "--max-drain-parallelism=5", flag]);
        let output = simulate.arg(file.path()).output()?;
        let errors = String::from_utf8_lossy(&output.stderr);
        ensure!(
            output.status.success(),
            "{flag}: {} {errors}",
            output.status
        );
        let report = &serde_json::from_slice::<Value>(&output.stdout)?["scenarios"][0];
        let bill = report["bill"]["given"].as_f64().context("no bill")?;
        let evictions = report["evictions"].as_f64().context("no evictions")?;
        Ok([100.0 * (bill / self.floor() - 1.0), evictions])
    }
}
