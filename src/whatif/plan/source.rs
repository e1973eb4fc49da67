//! Where a plan's snapshot comes from: a live cluster, or files.

use std::path::PathBuf;

use jiff::Timestamp;
use plimsoll_collector::{Settings, read_snapshot, snapshot_of};
use plimsoll_proto::v1::Snapshot;

use crate::flags::{Clients, ClusterFlags, CollectorFlags, KubeFlags, with_environment};
use crate::whatif::files::{self, Document, Places, Purpose};

/// The time of files that tell none, 2026-01-01. Their objects then count as long settled.
const UNDATED: Timestamp = Timestamp::constant(1_767_225_600, 0);

pub enum Source {
    Live(Clients),
    Files(Vec<Document>),
}

pub struct View {
    pub snapshot: Snapshot,
    pub time: Timestamp,
    pub places: Places,
    /// Misspelt fields, each with the id of its object.
    pub slips: Vec<(String, String)>,
    /// What the files lack, so that the plan is not mistaken for the cluster's.
    pub notes: Vec<String>,
}

impl Source {
    pub async fn open(files: &[PathBuf], cluster: &ClusterFlags) -> anyhow::Result<Self> {
        Ok(if files.is_empty() {
            Self::Live(cluster.clients().await?)
        } else {
            Self::Files(files::read(files)?)
        })
    }

    /// The autoscaler's namespace, where something shows it.
    pub async fn home(&self) -> Option<String> {
        match self {
            Self::Live(clients) => {
                let groups = clients.workload.list_api_groups().await.ok()?.groups;
                groups
                    .iter()
                    .any(|group| group.name == "machine.openshift.io")
                    .then(|| "openshift-machine-api".into())
            }
            Self::Files(documents) => {
                let table = documents.iter().find(|x| x.is_priority_table())?;
                let namespace = table.text("/metadata/namespace");
                (!namespace.is_empty()).then(|| namespace.into())
            }
        }
    }

    /// Under the settings that are being tried.
    pub async fn view(self, kube: &KubeFlags, flags: &CollectorFlags) -> anyhow::Result<View> {
        let namespace = match &kube.namespace {
            Some(namespace) => namespace.clone(),
            None => self.home().await.unwrap_or(kube.namespace().into()),
        };
        let mut view = self
            .read(&with_environment(flags.settings(&namespace))?)
            .await?;
        // A running collector lets the ClusterAutoscaler win. Here the flags are what is being tried.
        flags
            .policy
            .apply_to(view.snapshot.policy.get_or_insert_default());
        Ok(view)
    }

    #[expect(clippy::disallowed_methods, reason = "a live cluster is in real time")]
    pub async fn read(self, settings: &Settings) -> anyhow::Result<View> {
        Ok(match self {
            Self::Live(clients) => View {
                snapshot: read_snapshot(settings, clients.workload, clients.management).await?,
                time: Timestamp::now(),
                places: Places::default(),
                slips: Vec::new(),
                notes: Vec::new(),
            },
            Self::Files(mut documents) => View {
                notes: files::fill_gaps(&mut documents, Purpose::Plan),
                time: documents.iter().flat_map(times).max().unwrap_or(UNDATED),
                places: Places::of(&documents),
                slips: files::slips(&documents),
                snapshot: snapshot_of(
                    documents.into_iter().map(|document| document.value),
                    settings,
                ),
            },
        })
    }
}

/// Times that had passed when the object was saved.
fn times(document: &Document) -> impl Iterator<Item = Timestamp> {
    let conditions = document.value["status"]["conditions"]
        .as_array()
        .into_iter()
        .flatten();
    conditions
        .flat_map(|condition| {
            [
                &condition["lastTransitionTime"],
                &condition["lastHeartbeatTime"],
            ]
        })
        .chain([&document.value["metadata"]["creationTimestamp"]])
        .filter_map(|time| time.as_str()?.parse().ok())
}
