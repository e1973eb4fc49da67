//! The text, the JSON, the page and the exit code of `simulate` and `plan` tell one story.

use plimsoll_sim::manifest::{self, Group, Workload};
use plimsoll_sim::{Flavor, Shape};
use regex_lite::Regex;
use serde_json::{Value, json};

use crate::support::{Browser, Folder, finish, plimsoll};

const CONSOLIDATE: &str = "examples/consolidate.yaml";

struct Told {
    code: i32,
    text: String,
    data: Value,
    html: String,
    /// The page without its markup.
    page: String,
}

fn tell(args: &[&str]) -> Told {
    let folder = Folder::default();
    let path = folder.path().join("page.html");
    let text = finish(plimsoll().args(args).arg("--html").arg(&path));
    assert_eq!(text.errors, format!("Wrote {}.\n", path.display()));
    let data = finish(plimsoll().args(args).args(["-o", "json"]));
    assert_eq!(text.code, data.code);
    let html = std::fs::read_to_string(path).unwrap();
    let body = html.split_once("<body>").unwrap().1;
    let page = Regex::new("<[^>]*>").unwrap().replace_all(body, "");
    let entities = [
        ("&quot;", "\""),
        ("&lt;", "<"),
        ("&gt;", ">"),
        ("&amp;", "&"),
    ];
    Told {
        code: text.code,
        text: text.output,
        data: data.json(),
        page: entities
            .iter()
            .fold(page.into(), |x: String, (from, to)| x.replace(from, to)),
        html,
    }
}

impl Told {
    /// Gives the headline's tone and text, once all four renderings are seen to agree on it.
    #[track_caller]
    fn headline(&self) -> (&str, &str) {
        let places = [
            "/comparisons/0/headline",
            "/scenarios/0/headline",
            "/headline",
        ];
        let headline = places.iter().find_map(|x| self.data.pointer(x)).unwrap();
        let [tone, text] = ["tone", "text"].map(|key| headline[key].as_str().unwrap());
        let more = headline["more"]
            .as_array()
            .unwrap()
            .iter()
            .map(|x| x.as_str().unwrap());
        for line in more.chain([text]) {
            self.all_say(line.trim_end_matches('.'));
        }
        let class = if tone == "strong" { "neutral" } else { tone };
        assert!(self.html.contains(&format!("\"banner {class}\"")), "{tone}");
        assert!(
            self.code == 0 || (self.code, tone) == (3, "bad"),
            "{} {tone}",
            self.code
        );
        (tone, text)
    }

    #[track_caller]
    fn all_say(&self, words: &str) {
        assert!(
            self.text.contains(words),
            "{words:?} is not in {}",
            self.text
        );
        self.page_says(&words.replace('`', ""));
    }

    #[track_caller]
    fn page_says(&self, words: &str) {
        assert!(
            self.page.contains(words),
            "{words:?} is not in {}",
            self.page
        );
    }
}

fn save(folder: &Folder, objects: &[Value]) -> String {
    let path = folder.write("in.json", &json!(objects).to_string());
    path.display().to_string()
}

fn timeline(spec: Value) -> Value {
    json!({"apiVersion": "sim.plimsoll.io/v1alpha1", "kind": "Timeline", "metadata": {"name": "t"}, "spec": spec})
}

/// A dump of one group of large nodes, of which `ready` are Ready, each with one pod of 3 CPUs.
fn dump(group: Group, nodes: usize, ready: usize) -> Vec<Value> {
    let shape = Shape::new(16, 64);
    let group = group
        .shape(shape.clone())
        .annotation("plimsoll.io/hourly-price", "0.8");
    let mut set = group.manifest(Flavor::MachineApi);
    set["metadata"]["uid"] = "u".into();
    let mut objects = vec![set.clone()];
    for index in 0..nodes {
        let name = format!("n{index}");
        let mut node = manifest::node(&name, &shape);
        node["metadata"]["creationTimestamp"] = "2026-01-01T00:00:00Z".into();
        let status = if index < ready { "True" } else { "Unknown" };
        node["status"]["conditions"] = json!([{"type": "Ready", "status": status, "lastTransitionTime": "2026-01-02T00:00:00Z"}]);
        let owner = json!({"apiVersion": set["apiVersion"], "kind": "MachineSet", "name": set["metadata"]["name"], "uid": "u", "controller": true});
        let machine = json!({"apiVersion": set["apiVersion"], "kind": "Machine", "status": {"phase": "Running", "nodeRef": {"name": name}},
            "metadata": {"name": name, "namespace": manifest::NAMESPACE, "labels": set["spec"]["selector"]["matchLabels"], "ownerReferences": [owner]}});
        objects.extend([node, machine]);
    }
    objects
}

fn pending_pod(cpu: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "default"},
        "spec": {"containers": [{"name": "a", "resources": {"requests": {"cpu": cpu}}}]},
        "status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}})
}

fn plan(objects: &[Value]) -> Told {
    let folder = Folder::default();
    tell(&["plan", "-f", &save(&folder, objects)])
}

#[test]
fn every_rendering_of_every_example_has_the_same_verdict_and_figures() {
    let examples = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/examples")).unwrap();
    let examples = examples.map(|x| x.unwrap().path().display().to_string());
    let examples = Vec::from_iter(examples.filter(|x| x.ends_with(".yaml")));
    assert!(examples.len() >= 9);
    for example in &examples {
        let simulated = tell(&["simulate", example]);
        assert_eq!(simulated.headline().0 == "bad", simulated.code == 3);
        let report = &simulated.data["scenarios"][0];
        for sum in ["given", "estimated"].map(|x| report["bill"][x].as_f64().unwrap()) {
            (sum > 0.0).then(|| simulated.all_say(&format!("{sum:.2}")));
        }
        simulated.page_says(&format!("Evictions{}", report["evictions"]));
        for event in report["events"].as_array().unwrap().iter().take(100) {
            simulated.all_say(event["what"].as_str().unwrap());
        }

        let planned = tell(&["plan", "-f", example, "--enable-provisioning-requests"]);
        planned.headline();
        let lists = ["/scaleUp/reasons", "/scaleDown/reasons", "/audit"];
        let lists = lists
            .iter()
            .filter_map(|x| planned.data.pointer(x)?.as_array());
        for said in lists.flatten() {
            planned.all_say(said["message"].as_str().unwrap());
        }
        for policy in planned.data["status"]["policies"]
            .as_array()
            .into_iter()
            .flatten()
        {
            planned.all_say(policy["id"].as_str().unwrap());
        }
        assert!(!planned.page.contains('`') && !simulated.page.contains('`'));
    }
}

#[test]
fn a_comparison_leads_with_what_the_setting_saves_and_shows_each_run() {
    let told = tell(&["simulate", CONSOLIDATE, "--compare=--consolidate"]);
    let lead =
        "With --consolidate: 69% less an hour at the end, about 771 a month, for 6 evictions";
    assert_eq!(told.headline(), ("strong", lead));
    let (_, second) = told.page.split_once("The run --consolidate").unwrap();
    assert!(second.contains("evicted"), "{second}");
    told.page_says("Played from examples/consolidate.yaml, with no flags.");
    told.page_says("No purchase passes a limit");
    told.page_says("the currency of your prices");
}

#[test]
fn a_run_that_is_cut_short_is_unjudged_and_not_kept() {
    let folder = Folder::default();
    let short = save(&folder, &[timeline(json!({"duration": "11m"}))]);
    let told = tell(&["simulate", CONSOLIDATE, &short, "--compare=--consolidate"]);
    assert_eq!(told.headline().0, "warning");
    told.all_say("unjudged");
    assert_eq!(
        told.data["comparisons"][0]["runs"][1]["unjudgedPromises"],
        json!(["noLeftovers", "rest"])
    );
}

#[test]
fn pods_that_never_run_have_waited_to_the_common_end() {
    let folder = Folder::default();
    let step = json!({"at": "1m", "scale": {"kind": "Deployment", "name": "web", "replicas": 16}});
    let rush = save(&folder, &[timeline(json!({"steps": [step]}))]);
    let told = tell(&[
        "simulate",
        CONSOLIDATE,
        &rush,
        "--compare=--max-nodes-total=2",
    ]);
    let (tone, text) = told.headline();
    assert!(
        tone == "warning" && text.contains("leaves 6 pods without a node"),
        "{text}"
    );
    let comparison = &told.data["comparisons"][0];
    let longest = comparison["runs"][1]["waiting"]["longestSeconds"]
        .as_f64()
        .unwrap();
    assert!((comparison["seconds"].as_f64().unwrap() - 60.0 - longest).abs() < 2.0);
}

#[test]
fn a_plan_leads_with_the_gravest_thing() {
    let unready = plan(&dump(Group::new("a", 6).bounds(1, 9), 6, 1));
    assert_eq!(
        unready.headline(),
        (
            "bad",
            "Scaling is stopped, because 5 of 6 nodes are unready"
        )
    );

    let mut full = dump(Group::new("a", 1).bounds(1, 1), 1, 1);
    full.push(pending_pod("20"));
    full[2]["metadata"]["annotations"] =
        json!({"machine.openshift.io/delete-machine": "plimsoll:1"});
    let full = plan(&full);
    assert_eq!(full.headline(), ("warning", "No node is coming for 1 pod"));
    assert!(
        full.html
            .contains("class=\"warning\">has Plimsoll's delete mark")
    );

    let halted = plan(&[manifest::cluster_autoscaler(
        json!({"resourceLimits": {"maxNodesTotal": -1}}),
    )]);
    assert_eq!((halted.headline().0, halted.code), ("bad", 3));
}

#[test]
fn a_plan_names_each_amount_and_shows_an_unknown_as_unknown() {
    let unknown = tell(&["plan", "-f", CONSOLIDATE]);
    unknown.page_says("Bill an hourUnknown");
    unknown.all_say("no Machine is there yet for 2 replicas");

    let idle = plan(&dump(Group::new("a", 3).bounds(1, 9), 3, 3));
    idle.all_say("2 nodes would go in time");
    idle.page_says("Bill an hour2.401752 a month");
    idle.page_says("Bill without unneeded nodes0.8067% less, which saves 1168 a month");

    let small = plan(&dump(Group::new("a", 1).bounds(3, 9), 1, 1));
    small.all_say("below its minimum of 3");
}

#[test]
fn a_page_never_takes_the_place_of_another_file() {
    let folder = Folder::default();
    let input = folder.write("cluster.yaml", "kind: List");
    for (args, words) in [
        (
            vec!["simulate", "--html", input.to_str().unwrap()],
            "is not overwritten",
        ),
        (vec!["simulate", "--html", "-"], "standard output"),
        (
            vec!["plan", "--chart-values", "--html=x.html"],
            "cannot be used with",
        ),
    ] {
        let done = finish(plimsoll().args(args));
        assert!(done.code == 2 && done.errors.contains(words), "{done:?}");
    }
    assert_eq!(std::fs::read_to_string(input).unwrap(), "kind: List");
    for _ in 0..2 {
        let page = folder.path().join("report");
        finish(
            plimsoll()
                .args(["plan", "-f", CONSOLIDATE, "--html"])
                .arg(page),
        )
        .require_success();
    }
}

#[tokio::test]
#[ignore = "needs Chromium"]
async fn a_report_is_whole_on_paper_and_on_a_phone() {
    let folder = Folder::default();
    let browser = Browser::start(&folder).await;
    let open = async |args: &[&str]| {
        let page = folder.path().join("page.html");
        finish(plimsoll().args(args).arg("--html").arg(&page)).require_success();
        browser.open(&format!("file://{}", page.display())).await;
    };
    let cut_off = "[document.documentElement, ...document.querySelectorAll('.scroll')].filter(x => x.scrollWidth > x.clientWidth + 1).length";
    let broken = r"[...document.querySelectorAll('td + td, time, .tile b, .size')].filter(x => {
        const range = document.createRange();
        range.selectNodeContents(x);
        return /^\S+$/.test(x.textContent) && new Set([...range.getClientRects()].map(x => x.top)).size > 1;
    }).length";

    let group = Group::new(&"long-name-".repeat(6)[..56], 2)
        .bounds(0, 9)
        .manifest(Flavor::MachineApi);
    let cluster = save(
        &folder,
        &[group, Workload::new("web", 3).cpu("1").manifest()],
    );
    open(&[
        "simulate",
        &cluster,
        "--compare=--skip-nodes-with-local-storage=false",
    ])
    .await;
    for width in [390, 1280] {
        browser.set_width(width).await;
        assert_eq!(browser.evaluate(cut_off).await, 0, "{width}");
        assert_eq!(browser.evaluate(broken).await, 0, "{width}");
    }

    let step = |n: usize| json!({"at": format!("{}m", 5 * n), "scale": {"kind": "Deployment", "name": "web", "replicas": 6 + n % 2}});
    let steps = Vec::from_iter((1..=20).map(step));
    let morning = timeline(
        json!({"start": "2027-01-04 07:00 Europe/Berlin", "duration": "2h", "steps": steps}),
    );
    open(&["simulate", CONSOLIDATE, &save(&folder, &[morning])]).await;
    let on_screen = browser.until_shown("Times are in Europe/Berlin").await;
    assert!(on_screen.contains("Mon 4 Jan 07:30") && !on_screen.contains("Mon 4 Jan 08:40"));
    let tip = browser
        .evaluate("document.querySelector('.tip title').textContent")
        .await;
    assert_eq!(tip, "Mon 4 Jan 07:00 to Mon 4 Jan 07:02\nat most 2 ");
    browser.set_paper().await;
    let on_paper = browser.until_shown("Mon 4 Jan 08:40").await;
    assert!(on_paper.contains("its pods request"), "{on_paper}");
    assert_eq!(browser.evaluate(cut_off).await, 0);
}
