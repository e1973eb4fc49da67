//! Every link of the manual resolves, and every command and manifest in it is run or parsed.

use std::path::{Path, PathBuf};

use plimsoll_sim::manifest::{Group, Workload};
use plimsoll_sim::{Flavor, Shape};
use regex_lite::Regex;

use crate::support::{Folder, finish, plimsoll, program};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn pages() -> Vec<(PathBuf, String)> {
    let docs = std::fs::read_dir(Path::new(ROOT).join("docs"))
        .unwrap()
        .map(|x| x.unwrap().path());
    let tops = ["README.md", "CHANGELOG.md"].map(|name| Path::new(ROOT).join(name));
    let pages = docs
        .chain(tops)
        .filter(|x| x.extension().is_some_and(|x| x == "md"));
    pages
        .map(|path| (path.clone(), std::fs::read_to_string(path).unwrap()))
        .collect()
}

fn blocks(language: &str) -> Vec<String> {
    let fence = Regex::new(&format!(r"(?ms)^```{language}\n(.*?)^```")).unwrap();
    let of_page = |(_, text): (_, String)| {
        Vec::from_iter(fence.captures_iter(&text).map(|x| x[1].to_owned()))
    };
    pages().into_iter().flat_map(of_page).collect()
}

/// The words of each command that a reader would type, without its pipes, redirections and variables.
fn commands() -> Vec<Vec<String>> {
    let transcripts = blocks("console").concat();
    let typed = transcripts
        .lines()
        .filter_map(|line| line.strip_prefix("$ "));
    let scripts = blocks("sh").concat().replace("\\\n", " ");
    let variable = Regex::new(r"\$[A-Z]+").unwrap();
    let mut commands = Vec::new();
    for line in scripts.lines().chain(typed) {
        let words = shlex::split(&variable.replace_all(line, "example")).expect(line);
        for part in words.split(|word| word == "|") {
            let part = part.iter().skip_while(|word| word.contains('='));
            let part = part.take_while(|word| !word.starts_with('>') && *word != "&");
            commands.push(Vec::from_iter(part.cloned()));
        }
    }
    commands.retain(|words| !words.is_empty());
    commands
}

/// Those of one program, without its name.
fn commands_of(name: &str) -> Vec<Vec<String>> {
    let own = commands().into_iter().filter(|words| words[0] == name);
    let own = Vec::from_iter(own.map(|words| words[1..].to_vec()));
    assert!(!own.is_empty(), "{name}");
    own
}

fn anchors(text: &str) -> Vec<String> {
    let headings = text.lines().filter(|line| line.starts_with('#'));
    let slug = |heading: &str| {
        let words = heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .replace(' ', "-");
        words.replace(|x: char| !x.is_alphanumeric() && x != '-' && x != '_', "")
    };
    headings.map(slug).collect()
}

#[test]
fn every_link_resolves_and_every_page_is_in_the_index() {
    let (link, mut broken) = (Regex::new(r"\]\(([^)#]*)#?([^)]*)\)").unwrap(), Vec::new());
    let index = include_str!("../../README.md");
    for (path, text) in pages() {
        let name = path.file_name().unwrap().to_str().unwrap();
        assert!(name == "README.md" || index.contains(name), "{name}");
        for found in link
            .captures_iter(&text)
            .filter(|x| !x[1].starts_with("https://"))
        {
            let target = if found[1].is_empty() {
                path.clone()
            } else {
                path.with_file_name(&found[1])
            };
            let has_anchor = || {
                std::fs::read_to_string(&target)
                    .is_ok_and(|x| anchors(&x).contains(&found[2].into()))
            };
            if !target.exists() || !(found[2].is_empty() || has_anchor()) {
                broken.push(format!("{name}: {}", &found[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn every_script_is_valid_shell_and_names_files_that_exist() {
    let folder = Folder::default();
    for script in blocks("sh") {
        finish(
            program("bash")
                .arg("-n")
                .arg(folder.write("script", &script)),
        )
        .require_success();
    }
    let exists = |path: &str| Path::new(ROOT).join(path).exists();
    let ours = Regex::new(r"(?:^|=)((?:examples|deploy|helm|tests)/.*)").unwrap();
    for word in commands().concat() {
        assert!(ours.captures(&word).is_none_or(|x| exists(&x[1])), "{word}");
    }
    for pair in commands_of("cargo").concat().windows(2) {
        let places = match pair[0].as_str() {
            "--bench" => vec!["benches", "crates/engine/benches"],
            "--test" => vec!["tests"],
            _ => continue,
        };
        let is_there = |place| {
            ["/main.rs", ".rs"]
                .iter()
                .any(|end| exists(&format!("{place}/{}{end}", pair[1])))
        };
        assert!(places.into_iter().any(is_there), "{pair:?}");
    }
}

#[test]
fn every_command_of_ours_is_accepted_and_those_on_examples_succeed() {
    for words in commands_of("plimsoll") {
        // A price list is read along with the flags.
        let found = words.iter().map(|x| {
            if x == "prices.csv" {
                "examples/prices.csv"
            } else {
                x
            }
        });
        let parsed = plimsoll::cli::parse(["plimsoll"].into_iter().chain(found));
        assert!(parsed.is_ok(), "{words:?}: {:?}", parsed.err());
        let has = |start: &str| words.iter().any(|word| word.starts_with(start));
        if has("examples/") && !has("--engine") {
            finish(plimsoll().args(&words)).require_success();
        }
    }
}

#[test]
fn the_comparison_that_the_manual_shows_is_what_is_printed() {
    let shown = blocks("console")
        .into_iter()
        .find(|x| x.contains("--compare"))
        .unwrap();
    let (command, output) = shown.split_once('\n').unwrap();
    let printed = finish(plimsoll().args(&shlex::split(command).unwrap()[2..])).output;
    assert!(printed.starts_with(output), "{printed}");
}

/// `settings.yaml` is made as the manual says. A command that needs a cluster has only its flags parsed.
#[test]
#[ignore = "needs Helm and kubectl"]
fn helm_and_kubectl_accept_their_commands_and_values() {
    let folder = Folder::default();
    let values = finish(plimsoll().args([
        "plan",
        "--chart-values",
        "--cloud-provider=clusterapi",
        "--max-nodes-total=9",
    ]));
    let settings = folder.write("settings.yaml", &values.require_success().output);
    let tool = |name: &str| {
        let mut command = program(name);
        command
            .current_dir(ROOT)
            .env("KUBECONFIG", "/nonexistent/kubeconfig");
        command
    };
    let render = |args: &[String]| {
        finish(
            tool("helm")
                .args(["template", "helm/plimsoll", "--set=image.repository=r"])
                .args(args),
        )
        .require_success()
    };
    for name in ["kubectl", "helm"] {
        for words in commands_of(name) {
            finish(tool(name).args(&words).arg("--help")).require_success();
        }
    }
    for words in commands_of("helm") {
        let values = words
            .windows(2)
            .filter(|x| x[0] == "-f" || x[0] == "--set")
            .flatten();
        render(&Vec::from_iter(values.map(|x| {
            x.replace("settings.yaml", settings.to_str().unwrap())
        })));
    }
    for values in blocks("yaml").iter().filter(|x| !x.contains("apiVersion")) {
        render(&[format!(
            "--values={}",
            folder.write("values.yaml", values).display()
        )]);
    }
}

#[test]
fn every_manifest_is_understood() {
    let team = Shape::default()
        .label("team", "data")
        .label("licensed", "true");
    let worker = Group::new("worker", 1)
        .bounds(1, 12)
        .shape(team)
        .manifest(Flavor::MachineApi);
    let others = ["worker-a", "worker-b"]
        .map(|x| Group::new(x, 1).bounds(1, 9).manifest(Flavor::MachineApi));
    let workloads = ["web", "load"].map(|name| Workload::new(name, 1).cpu("1").manifest());
    let folder = Folder::default();
    let cluster = serde_json::json!([&[worker][..], &others, &workloads].concat());
    let cluster = folder.write("cluster.json", &cluster.to_string());
    let flags = [
        "--capacity-quotas-enabled",
        "--capacity-buffer-controller-enabled",
        "--capacity-buffer-pod-injection-enabled",
        "-o=json",
    ];
    let manifests = Vec::from_iter(
        blocks("yaml")
            .into_iter()
            .filter(|x| x.contains("apiVersion")),
    );
    assert!(manifests.len() >= 10);
    for manifest in manifests {
        let file = folder.write("manifest.yaml", &manifest);
        let command = if manifest.contains("kind: ScalingPolicy") {
            ["plan", "-f"]
        } else {
            ["simulate", "--v=0"]
        };
        let told =
            finish(plimsoll().args(command).args([&cluster, &file]).args(flags)).require_success();
        // A note or a finding names the place of what it is about.
        assert!(
            !told.output.contains("manifest.yaml:"),
            "{manifest}{}",
            told.output
        );
    }
}

#[test]
fn the_reference_has_every_key_that_the_services_share() {
    let reference = include_str!("../../docs/annotations.md")
        .replace("CA/", "cluster-autoscaler.kubernetes.io/");
    let key = Regex::new(r#"const \w+: &str = "((?:plimsoll\.io|karpenter\.sh|c[a-z-]+\.kubernetes\.io)/[\w-]+|\w+ClusterAutoscaler)""#).unwrap();
    let keys = Vec::from_iter(key.captures_iter(include_str!("../../proto/src/contract/keys.rs")));
    assert!(keys.len() > 15);
    for key in keys {
        assert!(reference.contains(&key[1]), "{}", &key[1]);
    }
}
