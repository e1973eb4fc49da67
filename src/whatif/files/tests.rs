use std::fs;

use serde_json::json;

use super::*;

const CLEAN: &str = "\
apiVersion: v1
kind: Node
metadata:
  name: a
  labels: {gpu: \"true\", rack: \"007\", role: \"\", spot: \"no\"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: b}
spec: {replicas: 3, paused: false}
";

fn values(bytes: impl AsRef<[u8]>) -> Vec<Value> {
    let documents = parse("f", bytes.as_ref()).unwrap();
    documents
        .into_iter()
        .map(|document| document.value)
        .collect()
}

fn error(text: &str) -> String {
    parse("f", text.as_bytes()).unwrap_err().to_string()
}

fn lines(text: &str) -> Vec<u64> {
    parse("f", text.as_bytes())
        .unwrap()
        .iter()
        .map(|document| document.line)
        .collect()
}

#[test]
fn every_way_of_saving_gives_the_same_objects() {
    let clean = values(CLEAN);
    assert_eq!(
        clean[1],
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "b"}, "spec": {"replicas": 3, "paused": false}})
    );
    let marked = format!("\u{feff}{CLEAN}");
    let list = json!({"apiVersion": "v1", "kind": "List", "items": clean});
    let anchored = CLEAN.replace("metadata: {name: b}", "x: &x {name: b}\nmetadata: {<<: *x}");
    let forms: Vec<Vec<u8>> = vec![
        CLEAN.replace('\n', "\r\n").into(),
        marked.clone().into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        [b"# caf\xe9\n".as_slice(), CLEAN.as_bytes()].concat(),
        format!("---\n# nothing\n---\n{CLEAN}---\n...\n").into(),
        CLEAN.replace("\"\"", "").replace('"', "").into(),
        CLEAN
            .replace(": 3", ": \"3\"")
            .replace("false", "no, selector: null")
            .into(),
        format!("{list:#}").into(),
        serde_saphyr::to_string(&list).unwrap().into(),
        json!(clean).to_string().into(),
        format!("{}\n{:#}", clean[0], clean[1]).into(),
        format!("{}\n---\n{:#}", clean[0], clean[1]).into(),
    ];
    for form in forms {
        assert_eq!(values(&form), clean, "{}", String::from_utf8_lossy(&form));
    }
    assert_eq!(values(anchored)[1]["metadata"], json!({"name": "b"}));
}

#[test]
fn objects_know_their_lines() {
    assert_eq!(lines(CLEAN), [1, 7]);
    assert_eq!(
        lines(
            "apiVersion: v1\nkind: PodList\nitems:\n- metadata:\n    name: a\n\n- metadata: {name: b}\n"
        ),
        [4, 7]
    );
    assert_eq!(
        lines("\n{\"apiVersion\": \"v1\", \"kind\": \"EventList\", \"items\": [\n{},\n\n{}]}"),
        [3, 5]
    );
}

#[test]
fn errors_name_file_line_object_and_field() {
    assert_eq!(
        error(&CLEAN.replace("apiVersion: apps/v1\n", "")),
        "f:7: Deployment/b: apiVersion: is missing"
    );
    assert!(
        error(&CLEAN.replace("\"007\"", "1.10"))
            .starts_with("f:5: Node/a: metadata.labels.rack: reads as a fraction")
    );
    assert!(error(&CLEAN.replace("  name: a", "  name: a\n  name: b")).starts_with("f:5: "));
    assert!(error("{\"kind\": \"Pod\",\n\"a\" 1}").starts_with("f:2: not valid JSON"));
    assert_eq!(
        error("NAME READY\nweb 1/1\n"),
        "f:1: this is not a Kubernetes object"
    );
    assert_eq!(
        error("kind: \"\\e[2J\""),
        "f:1: \\u{1b}[2J: apiVersion: is missing"
    );
}

#[test]
fn a_field_is_found_on_its_own_line_in_every_form() {
    let yaml = "\
---
# nothing
---
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Pod, metadata: {name: first}, spec: &shared {
    priority: 1}}
- apiVersion: v1
  kind: Pod
  metadata:
    name: p
    annotations:
      a: x
      a.b/c: y
  spec:
    <<: *shared
    containers:
    - name: one
    - name: two
      resources:
        limits: {}
";
    let json = r#"{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "first"}}
{"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "second"}},
	{
	"metadata": {"name": "p", "annotations": {"a": "x",
		"a.b/c": "y"}},
	"spec": {"priority": 1, "containers": [{},
		{"name": "two",
		"resources":
		{
		"limits": {}}}]}}]}"#;
    let file = tempfile::NamedTempFile::new().unwrap();
    for (message, in_yaml, in_json) in [
        ("no field: at all", 9, 3),
        ("annotation a.b/c: is wrong", 15, 5),
        ("spec.containers[1].resources.limits: is wrong", 22, 10),
        ("spec.containers[1].resources.requests: is missing", 21, 8),
        ("spec.containers[1]: is wrong", 20, 7),
        ("spec.priority: is wrong", 8, 6),
    ] {
        for (text, line) in [(yaml, in_yaml), (json, in_json)] {
            let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
            let bytes: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
            fs::write(&file, bytes).unwrap();
            for documents in [parse("f", text.as_bytes()), read(&[file.path().into()])] {
                let documents = documents.unwrap();
                assert_eq!(
                    Places::of(&documents).find("Pod/default/p", message),
                    Some(format!("{}:{line}", documents[0].file)),
                    "{message}"
                );
            }
        }
    }
}

#[test]
fn a_near_miss_of_an_autoscalers_field_is_told_and_other_unknown_fields_are_not() {
    let told = |kind: &str, spec: &str| {
        let text = format!(
            "{{apiVersion: autoscaling.openshift.io/v1, kind: {kind}, metadata: {{name: a}}, status: {{}}, spec: {{{spec}}}}}"
        );
        let slips = slips(&parse("f", text.as_bytes()).unwrap()).into_iter();
        let short = ": is not a known field, and is not read; did you mean";
        slips
            .map(|(_, why)| why.replace(short, ""))
            .collect::<String>()
    };
    for (spec, expected) in [
        ("resourcelimits: {}", "spec.resourcelimits resourceLimits?"),
        ("scale_down: {}", "spec.scale_down scaleDown?"),
        (
            "resourceLimits: {maxNodeTotal: 1}",
            "spec.resourceLimits.maxNodeTotal maxNodesTotal?",
        ),
        (
            "resourceLimits: {gpus: [{}, {mxa: 1}]}",
            "spec.resourceLimits.gpus[1].mxa max?",
        ),
        (
            "maxNodesTotal: 1",
            "spec.maxNodesTotal spec.resourceLimits.maxNodesTotal?",
        ),
        (
            "futureField: {min: 1}, note: x, scaleDown: {enabled: true}",
            "",
        ),
    ] {
        assert_eq!(told("ClusterAutoscaler", spec), expected);
    }
    assert_eq!(
        told("MachineAutoscaler", "minReplicas: 1, maxreplicas: 2"),
        "spec.maxreplicas maxReplicas?"
    );
    assert_eq!(told("Other", "maxreplicas: 2"), "");
}

#[test]
fn a_slip_in_an_objects_identity_is_not_taken_for_an_unknown_kind() {
    for (right, wrong, message) in [
        (
            "kind: Node",
            "kind: node",
            "f:2: node/a: kind: must be spelt Node",
        ),
        (
            "kind: Node",
            "kind: Node.",
            "f:2: Node./a: kind: may have only ASCII letters and digits",
        ),
        (
            "apps/v1",
            "v1",
            "f:7: Deployment/b: apiVersion: v1 is not an API version of Deployment",
        ),
        (
            "apps/v1",
            "Apps/v1",
            "f:7: Deployment/b: apiVersion: Apps/v1 is not an API version of Deployment",
        ),
        (
            "{name: b}",
            "{}",
            "f:9: Deployment: metadata.name: is missing",
        ),
    ] {
        assert_eq!(error(&CLEAN.replace(right, wrong)), message);
    }
    assert!(error("{apiVersion: v1, kind: Lists, items: []}").starts_with("f:1: Lists: items: "));
    assert!(error(&CLEAN.replace(": v1", ":\u{a0}v1")).contains("no-break space"));
    assert_eq!(
        values(CLEAN.replace("{name: b}", "{generateName: b-}"))[1]["metadata"]["name"],
        "b-1"
    );
    assert_eq!(
        values(CLEAN.replace("kind: Node", "kind: Unknown")).len(),
        2
    );
}

#[test]
fn nesting_and_aliases_are_limited() {
    let nested = |depth: usize| {
        format!(
            "{{\"apiVersion\": \"v1\", \"kind\": \"X\", \"a\": {}{}}}",
            "[".repeat(depth - 1),
            "]".repeat(depth - 1)
        )
    };
    for prefix in ["", "# YAML\n"] {
        assert_eq!(values(prefix.to_owned() + &nested(MAX_DEPTH)).len(), 1);
        for depth in [MAX_DEPTH + 1, 100_000] {
            assert!(error(&(prefix.to_owned() + &nested(depth))).contains("limit"));
        }
    }
    let mut laughs = String::from("apiVersion: v1\nkind: X\na0: &a0 [x]\n");
    for level in 1..12 {
        laughs += &format!(
            "a{level}: &a{level} [{}]\n",
            format!("*a{},", level - 1).repeat(9)
        );
    }
    assert!(error(&laughs).contains("limit"));
    let wide = format!(
        "apiVersion: v1\nkind: X\na: &a {}\nb: [{}]",
        "x".repeat(1 << 20),
        "*a,".repeat(100)
    );
    assert!(error(&wide).contains("limit"));
}

#[test]
fn a_file_over_the_limit_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(MAX_BYTES + 1).unwrap();
    let error = read(&[file.path().into()]).unwrap_err();
    assert!(
        error
            .to_string()
            .ends_with("the input is over the limit of 256 MiB")
    );
}

/// Reads these files with one MiB of memory for all of them.
fn read_in_little_room(files: &[&str]) -> Result<Vec<Document>, Error> {
    let mut reader = Reader {
        room: Room::new(1 << 20),
        ..Reader::default()
    };
    for text in files {
        reader.add("f", text.as_bytes(), None, Strictness::Named)?;
    }
    reader.finish()
}

fn object_with(items: &str, count: usize) -> String {
    let items = vec![items; count].join(",");
    format!("{{\"apiVersion\": \"v1\", \"kind\": \"X\",\n\"a\": [{items}]}}")
}

#[test]
fn a_small_file_of_many_values_is_refused_before_it_fills_the_memory() {
    let long_version = format!("v{}", "1".repeat(20_000));
    let heirs = json!({"apiVersion": long_version, "kind": "XList", "items": vec![json!({}); 99]});
    let mut texts = vec![
        "{}\n".repeat(9000),
        "---\n{}\n".repeat(9000),
        heirs.to_string(),
    ];
    for prefix in ["", "# YAML\n"] {
        texts.push(prefix.to_owned() + &object_with("0", 20_000));
        texts.push(prefix.to_owned() + &object_with("{\"\":0}", 2000));
    }
    for text in texts {
        let error = read_in_little_room(&[&text]).unwrap_err().to_string();
        assert!(
            error.starts_with("f: the input is over the limit of 1 MiB of memory"),
            "{error}"
        );
    }
}

#[test]
fn one_list_is_limited() {
    let error = error(&object_with("0", MAX_ITEMS + 1));
    assert_eq!(error, "f:2: a list is over the limit of 1000000 items");
}

#[test]
fn all_files_share_the_memory_and_a_fields_line_gives_way_first() {
    let line_of_field = |text: &str| {
        let documents = read_in_little_room(&[text]).unwrap();
        documents[0].error("a", "is odd").to_string()
    };
    let large = object_with("0", 5000);
    assert_eq!(line_of_field(&object_with("0", 5)), "f:2: X: a: is odd");
    assert_eq!(line_of_field(&large), "f:1: X: a: is odd");
    read_in_little_room(&[&large, &large]).unwrap_err();
}

#[test]
fn a_must_gather_tree_gives_each_object_once() {
    let tree = tempfile::tempdir().unwrap();
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: p, namespace: n}}";
    for (path, text) in [
        (
            "image/namespaces/n/core/pods.yaml",
            format!("apiVersion: v1\nkind: PodList\nitems:\n- {pod}\n"),
        ),
        (
            "image/namespaces/n/core/secrets.yaml",
            "apiVersion: v1\nkind: SecretList\nitems: null\n".into(),
        ),
        ("image/namespaces/n/pods/p/p.yaml", pod.into()),
        (
            "image/namespaces/n/pods/p/logs/current.log",
            "kind: [".into(),
        ),
        ("image/cluster-scoped-resources/all.YML", CLEAN.into()),
        (
            "image/etcd_info/members.json",
            "[{\"kind\": \"voter\"}]".into(),
        ),
        ("image/monitoring/cut-short.json", "{\"data\": [".into()),
        (".git/x.yaml", "kind: [".into()),
    ] {
        let path = tree.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let ids: Vec<String> = read(&[tree.path().into()])
        .unwrap()
        .iter()
        .map(Document::id)
        .collect();
    assert_eq!(ids, ["Node/a", "Deployment/b", "Pod/n/p"]);

    let error = read(&[tree.path().join("image/monitoring")]).unwrap_err();
    assert!(error.to_string().ends_with("holds no Kubernetes object"));
    fs::write(tree.path().join("broken.yaml"), "kind: [").unwrap();
    assert!(
        read(&[tree.path().into()])
            .unwrap_err()
            .to_string()
            .contains("broken.yaml:")
    );
}

#[test]
fn what_a_shell_mixes_into_a_dump_is_named() {
    let list =
        "apiVersion: v1\nitems:\n- {apiVersion: v1, kind: Node, metadata: {name: a}}\nkind: List\n";
    let json = format!(
        "{:#}",
        json!({"apiVersion": "v1", "kind": "List", "items": values(list)})
    );
    let warning = "Warning: v1 Endpoints is deprecated";
    let logged = "W0131 09:15:00.000001    4242 warnings.go:70] old";
    let refused = "Error from server (Forbidden): pods is forbidden";
    for (text, start) in [
        (
            list.repeat(2),
            "f:5: apiVersion is given twice: a second document seems to start here".into(),
        ),
        (
            CLEAN.replace("  name: a", "  name: a\n  name: b"),
            "f:5: not valid YAML: name is given twice in one map".into(),
        ),
        (
            format!("{warning}\n{json}"),
            format!("f:1: \"{warning}\" is a message from kubectl"),
        ),
        (
            format!("{warning}\n---\n{list}"),
            format!("f:1: \"{warning}\" is a message from kubectl"),
        ),
        (
            format!("\n{logged}\n{json}"),
            format!("f:2: \"{logged}\" is a message from kubectl"),
        ),
        (
            format!("{list}{refused}\n"),
            format!("f:5: \"{refused}\" is an error from kubectl"),
        ),
    ] {
        let error = error(&text);
        assert!(error.starts_with::<&String>(&start), "{error}");
    }
    assert_eq!(values(format!("{warning}\n{list}")), values(list));
    assert_eq!(values(json.repeat(2)), values(list));
}

#[test]
fn null_in_a_timelines_patch_still_removes_a_field() {
    let with = json!({"metadata": {"labels": {"a": null}}, "spec": {"taints": null}});
    let timeline = json!({"apiVersion": "sim.plimsoll.io/v1alpha1", "kind": "Timeline",
        "spec": {"duration": null, "steps": [{"patch": {"with": with}}]}});
    let read = values(timeline.to_string());
    assert_eq!(
        read[0]["spec"],
        json!({"steps": [{"patch": {"with": with}}]})
    );
}

#[test]
fn of_an_overlong_list_of_rules_enough_is_kept_to_decline_the_pod() {
    let list = |count| vec![serde_json::json!({"key": "k"}); count];
    for (count, kept) in [(1000, 1000), (5000, 1001)] {
        let spec = serde_json::json!({"tolerations": list(count), "volumes": list(count)});
        let pod = serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec});
        let read = parse("pod.json", pod.to_string().as_bytes()).unwrap();
        let length = |field: &str| read[0].value["spec"][field].as_array().unwrap().len();
        assert_eq!((length("tolerations"), length("volumes")), (kept, count));
    }
}
