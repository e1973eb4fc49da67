//! `plimsoll keys`: makes a release's TLS Secrets in the cluster, so that Helm never holds a key.

mod authority;
mod secret;
mod set;

use std::collections::BTreeSet;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::{Api, Resource};

use crate::connect::{PATIENCE, plain};
use crate::flags::{KubeFlags, values};
use crate::show::text::emit;
use secret::Slot;

#[derive(clap::Args, Debug)]
pub struct Args {
    /// The Secrets of the collector, the engine, the actuator, the operator and the viewer, in that order
    #[arg(value_name = "SECRET", required = true, num_args = 5, action = clap::ArgAction::Set, value_parser = values::object_name)]
    secrets: Vec<String>,
    /// The ServiceAccount with which the Secrets are to be deleted
    #[arg(long, value_name = "NAME", value_parser = values::object_name)]
    owner: String,
    /// A label for the Secrets; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
    #[command(flatten)]
    kube: KubeFlags,
}

fn label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    ensure!(
        BTreeSet::from_iter(&args.secrets).len() == set::ROLES.len(),
        "each of the five identities needs a Secret of its own"
    );
    let done = tokio::time::timeout(2 * PATIENCE, make_whole(args)).await;
    done.context("the API server stopped answering")??;
    Ok(ExitCode::SUCCESS)
}

async fn make_whole(args: Args) -> anyhow::Result<()> {
    let (client, namespace) = (args.kube.client().await?, args.kube.namespace());
    let accounts = Api::<ServiceAccount>::namespaced(client.clone(), namespace);
    let owner = (accounts.get(&args.owner).await.map_err(plain))
        .and_then(|account| account.owner_ref(&()).context("it has no uid"))
        .with_context(|| format!("cannot use ServiceAccount {namespace}/{}", args.owner))?;
    let (secrets, mut slots) = (Api::namespaced(client, namespace), Vec::new());
    for (role, name) in set::ROLES.into_iter().zip(&args.secrets) {
        slots.push(Slot::read(&secrets, role, name).await?);
    }
    let found = std::array::from_fn(|index| slots.get(index).and_then(Slot::keys));
    let mut writes = Vec::from_iter(slots.iter().zip(set::complete(found)?));
    // What is missing comes last, so that a run that is cut short leaves a gap for the next to see.
    writes.sort_by_key(|(slot, _)| slot.keys().is_none());
    for (slot, keys) in writes {
        slot.write(&secrets, &keys, &owner, &args.label).await?;
        let is_kept = slot.keys().is_some_and(|old| old.key == keys.key);
        let verb = if is_kept { "Kept" } else { "Made" };
        emit(&format!("{verb} the key in Secret {}.\n", slot.name))?;
    }
    Ok(())
}
