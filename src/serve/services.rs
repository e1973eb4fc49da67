//! `plimsoll collector`, `engine`, `actuator`, `run` and `clean-up`.

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::bail;
use plimsoll_actuator::{Actuator, Links, Mode};
use plimsoll_collector::Collector;
use plimsoll_proto::default_policy;
use tokio_util::sync::CancellationToken;
use tonic::service::Routes;
use tonic::transport::Channel;

use super::clean_up::clean_within;
use super::running::Process;
use super::{prices, uninstall};
use crate::connect::{Listener, Role, channel, collector_routes, grpc};
use crate::flags::{
    ActuatorArgs, CleanUpArgs, Clients, ClusterFlags, CollectorArgs, CollectorFlags, EngineArgs,
    ForeignFlags, RunArgs, ServerFlags, with_environment,
};
use crate::serve::assembly::{in_memory, own_engine};

pub async fn run(args: RunArgs) -> anyhow::Result<ExitCode> {
    let namespace = args.cluster.kube.namespace();
    let collecting = with_environment(args.collector.settings(namespace))?;
    let mut acting = args.actuator.settings(namespace)?;
    let listener = args.server.listen(Role::Actuator).await?;
    let credentials = args.server.tls.credentials()?;
    let external = args
        .engine
        .map(|url| channel(&url, Role::Engine, credentials.as_ref()))
        .transpose()?;
    let upstream = match args.upstream_listen {
        Some(address) => Some(Listener::bind_upstream(address, args.server.allow_plaintext).await?),
        None => None,
    };
    let verbosity = collecting.policy.log_verbosity;
    let mut process = Process::start("run", args.server.format.logging_format, verbosity)?;
    warn_of(&args.foreign);
    let Some(clients) = connect(&mut process, &args.cluster).await? else {
        return Ok(ExitCode::SUCCESS);
    };
    if let Some(upstream) = upstream {
        process.spawn(upstream.serve(own_engine()));
    }
    let collector = local_collector(&mut process, collecting, &clients);
    follow_prices(&mut process, &args.collector, &collector);
    let collector = in_process(&mut process, collector_routes(collector));
    let engine = match external {
        Some(engine) => engine,
        None => in_process(&mut process, own_engine()),
    };
    acting.reporting.tracers = process.trace();
    let actuator = Actuator::new(acting, links(clients, collector, engine));
    follow_verbosity(&mut process, &actuator, verbosity);
    act(process, actuator, listener, &args.server).await
}

pub async fn collector(args: CollectorArgs) -> anyhow::Result<ExitCode> {
    let settings = with_environment(args.collector.settings(args.cluster.kube.namespace()))?;
    let listener = args.server.listen(Role::Collector).await?;
    let mut process = Process::start(
        "collector",
        args.server.format.logging_format,
        settings.policy.log_verbosity,
    )?;
    warn_of(&args.foreign);
    let Some(clients) = connect(&mut process, &args.cluster).await? else {
        return Ok(ExitCode::SUCCESS);
    };
    let stop = process.stop.clone();
    let collector = start_collector(&mut process, settings, &clients, stop);
    follow_prices(&mut process, &args.collector, &collector);
    process.spawn(listener.serve(collector_routes(collector.clone())));
    process
        .serve_http(args.server.address, move || collector.is_synced())
        .await?;
    process.finish().await
}

pub async fn engine(args: EngineArgs) -> anyhow::Result<ExitCode> {
    let mut listener = args.server.listen(Role::Engine).await?;
    if args.allow_delegation {
        listener.admit(Role::Engine);
    }
    let mut process = Process::start(
        "engine",
        args.server.format.logging_format,
        args.verbosity.v,
    )?;
    process.serve_http(args.server.address, || true).await?;
    let serving = listener.serve(own_engine());
    let serving = process.stop.clone().run_until_cancelled_owned(serving);
    process.spawn(async { serving.await.unwrap_or(Ok(())) });
    process.finish().await
}

pub async fn actuator(args: ActuatorArgs) -> anyhow::Result<ExitCode> {
    let mut settings = args.actuator.settings(args.cluster.kube.namespace())?;
    let listener = args.server.listen(Role::Actuator).await?;
    let credentials = args.server.tls.credentials()?;
    let collector = channel(&args.collector, Role::Collector, credentials.as_ref())?;
    let engine = channel(&args.engine, Role::Engine, credentials.as_ref())?;
    let mut process = Process::start(
        "actuator",
        args.server.format.logging_format,
        args.verbosity.v,
    )?;
    let Some(clients) = connect(&mut process, &args.cluster).await? else {
        return Ok(ExitCode::SUCCESS);
    };
    settings.reporting.tracers = process.trace();
    let actuator = Actuator::new(settings, links(clients, collector, engine));
    follow_verbosity(&mut process, &actuator, default_policy().log_verbosity);
    act(process, actuator, listener, &args.server).await
}

pub async fn clean_up(args: CleanUpArgs) -> anyhow::Result<ExitCode> {
    let namespace = args.cluster.kube.namespace();
    let mut collecting = with_environment(args.discovery.settings(namespace))?;
    collecting.policy.log_verbosity = args.verbosity.v;
    collecting
        .policy
        .drain
        .get_or_insert_default()
        .surge_single_replicas = args.surge_single_replicas;
    let acting = args.election.settings(namespace, Mode::CleanUp)?;
    let mut process = Process::start("clean-up", args.format.logging_format, args.verbosity.v)?;
    if let Some((home, deployment)) = &args.uninstalled
        && uninstall::is_installed(home, deployment).await?
    {
        tracing::info!("Deployment {home}/{deployment} exists, so this is no uninstall");
        return Ok(ExitCode::SUCCESS);
    }
    let Some(clients) = connect(&mut process, &args.cluster).await? else {
        bail!("interrupted before the clean-up began");
    };
    if let Some((_, deployment)) = args.uninstalled {
        process.spawn(uninstall::keep_lease_free_of(
            deployment,
            clients.workload.clone(),
            namespace.into(),
            args.election.leader_elect_resource_name.clone(),
        ));
    }
    let collector = local_collector(&mut process, collecting, &clients);
    let collector = in_process(&mut process, collector_routes(collector));
    let engine = in_process(&mut process, own_engine());
    let (identity, stop) = (acting.identity.clone(), process.stop.clone());
    let actuator = Actuator::new(acting, links(clients, collector, engine));
    process.spawn(clean_within(args.timeout, actuator, stop, identity));
    process.finish().await
}

fn warn_of(flags: &ForeignFlags) {
    for warning in flags.warnings() {
        tracing::warn!("{warning}");
    }
}

/// `None` if a signal came first.
async fn connect(process: &mut Process, flags: &ClusterFlags) -> anyhow::Result<Option<Clients>> {
    let moved = CancellationToken::new();
    let connecting = flags.kube.clients_until(&flags.management, &moved);
    let clients = process.stop.run_until_cancelled(connecting).await;
    process.spawn(async move {
        moved.cancelled().await;
        bail!("a kubeconfig now names another API server, which takes a restart")
    });
    clients.transpose()
}

fn links(clients: Clients, collector: Channel, engine: Channel) -> Links {
    let Clients {
        workload,
        management,
    } = clients;
    Links {
        workload,
        management,
        collector,
        engine,
    }
}

fn start_collector(
    process: &mut Process,
    settings: plimsoll_collector::Settings,
    clients: &Clients,
    stop: CancellationToken,
) -> Collector {
    let collector = Collector::new(
        settings,
        clients.workload.clone(),
        clients.management.clone(),
    );
    let running = collector.clone();
    process.spawn(async move { Ok(running.run(stop).await?) });
    collector
}

/// A collector that outlives the signal, since the actuator reads it while it stops.
fn local_collector(
    process: &mut Process,
    settings: plimsoll_collector::Settings,
    clients: &Clients,
) -> Collector {
    start_collector(process, settings, clients, CancellationToken::new())
}

/// A pipe can be read only once.
fn follow_prices(process: &mut Process, flags: &CollectorFlags, collector: &Collector) {
    if let Some(file) = flags.prices.price_file.clone().filter(|x| x.path.is_file()) {
        process.spawn(prices::follow(
            file,
            flags.policy.policy().prices,
            collector.clone(),
        ));
    }
}

/// A service that has no port, so that nothing outside this process can call it.
fn in_process(process: &mut Process, routes: Routes) -> Channel {
    let (channel, serving) = in_memory(routes);
    process.spawn(serving);
    channel
}

fn follow_verbosity(process: &mut Process, actuator: &Actuator, known: i32) {
    let (logs, actuator) = (process.logs.clone(), actuator.clone());
    process.spawn(logs.follow(known, move || actuator.log_verbosity()));
}

async fn act(
    mut process: Process,
    actuator: Actuator,
    listener: Listener,
    flags: &ServerFlags,
) -> anyhow::Result<ExitCode> {
    let (probed, checked) = (actuator.clone(), actuator.clone());
    process.metrics.register_collector(actuator.metrics());
    process.health = Arc::new(move || checked.health());
    process
        .serve_http(flags.address, move || {
            probed.status().snapshot_age_ms.is_some()
        })
        .await?;
    process.spawn(listener.serve(grpc::actuator_routes(actuator.clone())));
    let stop = process.stop.clone();
    process.spawn(async move { Ok(actuator.run(stop).await?) });
    process.finish().await
}
