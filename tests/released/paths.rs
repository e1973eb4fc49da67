//! Every Rust path that the release has public. The pin is that this file compiles.
//! Generated protobuf items are left to `buf breaking`.

/// Each list has its own scope, since names repeat.
macro_rules! paths {
    ($($($module:ident)::+: $($name:ident)+;)*) => {
        $(const _: () = {
            #[allow(unused_imports, reason = "naming them is the test")]
            use $($module)::+::{$($name),+};
        };)*
    };
}

macro_rules! methods {
    ($($type:ty: $($name:ident)+;)*) => {
        const _: fn() = || { $($(let _ = <$type>::$name;)+)* };
    };
}

macro_rules! fields {
    ($($type:ty: $($name:ident)+;)*) => {
        $(const _: fn(&$type) = |value| { $(let _ = &value.$name;)+ };)*
    };
}

paths! {
    plimsoll::ask: NO;
    plimsoll::ask::explain: Args run write;
    plimsoll::ask::pause: Args run;
    plimsoll::ask::status: Args run;
    plimsoll::check_engine: Args Call Decides Remote run;
    plimsoll::check_engine::Call: ScaleDown ScaleUp;
    plimsoll::cli: ActuatorFlags Cli Clients ClusterFlags CollectorFlags Command DiscoveryFlags
        ElectionFlags ForeignFlags FormatFlag KubeFlags ManagementFlags PolicyFlags ServerFlags
        TlsFlags VerbosityFlag describe main parse with_environment;
    plimsoll::cli::Command: Actuator CheckEngine CleanUp Collector Completions Engine Explain Pause
        Plan Replay Resume Run Simulate Status;
    plimsoll::cli::values: GoSwitch address boolean duration integer object_name;
    plimsoll::input: Document Error MAX_ALIASED_BYTES MAX_ALIASED_VALUES MAX_BYTES MAX_DEPTH Places
        parse read slips;
    plimsoll::plan: Args run;
    plimsoll::print: Format Output Page Tone cause count emit json_of label names render sentence
        time until;
    plimsoll::print::Format: Json Text Yaml;
    plimsoll::print::Tone: Bad Good Plain Strong Warning;
    plimsoll::replay: Args run;
    plimsoll::serve: Assembly Credentials Listener LogFormat Pem Role actuator_routes channel
        channel_over collector_routes engine_routes in_memory;
    plimsoll::serve::LogFormat: Json Text;
    plimsoll::serve::Role: Actuator Collector Engine Operator;
    plimsoll::serve::commands: ActuatorArgs CleanUpArgs CollectorArgs EngineArgs RunArgs actuator
        clean_up collector engine run;
    plimsoll::simulate: Args Ending Judgement Report explanations play run scenario;
    plimsoll::simulate::Judgement: Broken Kept NotJudged;
    plimsoll::telemetry: Traces registry;
    plimsoll_actuator: Actuator Call Clock Election Error Links Mode Notice Recording Reporting
        Settings Tracers;
    plimsoll_actuator::Call: ScaleDown ScaleUp;
    plimsoll_actuator::Error: Task;
    plimsoll_actuator::Mode: Act CleanUp DryRun;
    plimsoll_actuator::Notice: Answered Ended EngineFailed Evicted Judged Reacted Retried Stalled
        Started SweepFailed Swept;
    plimsoll_actuator::explain: Word explain;
    plimsoll_actuator::guard: Context MAX_OPERATIONS review;
    plimsoll_actuator::recording: FORMAT ReadError Reader Record Recorder files;
    plimsoll_actuator::recording::ReadError: Damaged Io Newer NotARecording;
    plimsoll_actuator::status: describe;
    plimsoll_collector: AutoDiscovery AutoDiscoveryError CloudProvider Collector DurationError Error
        Settings parse_duration read_snapshot snapshot_of;
    plimsoll_collector::CloudProvider: ClusterApi OpenShift;
    plimsoll_collector::Error: Crashed Read;
    plimsoll_collector::quantity: MAX_LENGTH Quantity QuantityError;
    plimsoll_engine: Engine WORK_LIMIT fits scale_down scale_down_within scale_up scale_up_within;
    plimsoll_proto: Changes Cluster DESCRIPTORS Labels MAX_MEMORY_BYTES MAX_MESSAGE_BYTES
        UNLIMITED_CORES UNLIMITED_GIB default_policy;
    plimsoll_proto::keys: ACCELERATOR_LABEL ALWAYS_IGNORED_LABELS CANDIDATE_TAINT CORDON_ANNOTATION
        DAEMON_SET_POD EPOCH_ANNOTATION GPU_RESOURCES LINGER_MS MIRROR_POD OWN_MARK_PREFIX
        OWN_PREFIX REMOVAL_ANNOTATION REMOVAL_TAINT SAFE_TO_EVICT SCALE_DOWN_DISABLED is_updating
        safe_to_evict;
    plimsoll_proto::rules: Account Amounts Budgets Fate Fleet Headroom Ledger MachineState Seat Veto
        fate gpu_count is_dead is_expendable is_ready is_startup_taint machine_state node_size
        node_veto pods_to_evict provision_time_ms rival_veto startup_time_ms state_with_node
        unready_time_ms;
    plimsoll_proto::rules::Fate: DaemonSet Evicted Ignored Leaving;
    plimsoll_proto::rules::MachineState: Booting Deleting Failed Lost NeverJoined Ready Starting
        Unready;
    plimsoll_proto::trace: TRACEPARENT set_time_taken time_taken;
    plimsoll_proto::v1: DeleteMark Delta LabelSelector Limits MachineApi Node NodeSelector
        NodeSelectorTerm Pod Reason Requirement;
    plimsoll_proto::words: amount brief duration printable short_name;
    plimsoll_sim: Ambush Api Author Checker Clock Error Faults Flavor Kind Link Object Objects
        Outcome Promise Role Rules Server Shape Stage Undrained View Violation Write;
    plimsoll_sim::Error: Invalid Missing Request Timeout;
    plimsoll_sim::Flavor: ClusterApiV1Beta1 ClusterApiV1Beta2 MachineApi;
    plimsoll_sim::Outcome: Joins NeverJoins OutOfQuota;
    plimsoll_sim::Promise: Bounds Ceiling NoLeftovers Once Reasons Rest RightMachine;
    plimsoll_sim::Role: Autoscaler Controller Person;
    plimsoll_sim::manifest: Group NAMESPACE RUN_SECONDS STOP_SECONDS Workload bounds budget
        cluster_autoscaler control_plane_node machine_autoscaler node object;
    plimsoll_sim::resources: Amounts GIB GPU UNIT amounts parse quantity requests;
    plimsoll_sim::scenario: Action Blame Document Scenario Step Target;
    plimsoll_sim::scenario::Action: Apply Cloud Delete FailMachine Patch Scale StartNode StopNode;
    plimsoll_sim::selector: accepts parse selects selects_node tolerates;
}

methods! {
    plimsoll::check_engine::Remote: new;
    plimsoll::cli::ActuatorFlags: settings;
    plimsoll::cli::ClusterFlags: clients;
    plimsoll::cli::CollectorFlags: settings;
    plimsoll::cli::DiscoveryFlags: settings;
    plimsoll::cli::ElectionFlags: settings;
    plimsoll::cli::ForeignFlags: warnings;
    plimsoll::cli::KubeFlags: client clients config namespace;
    plimsoll::cli::PolicyFlags: apply_to given policy;
    plimsoll::cli::ServerFlags: listen;
    plimsoll::cli::TlsFlags: credentials;
    plimsoll::input::Document: id kind place text;
    plimsoll::input::Places: blame find of;
    plimsoll::print::Page: for_stdout gap groups heading into_text item limits line new problems
        reason say status unwrapped waiting_for width;
    plimsoll::serve::Assembly: start;
    plimsoll::serve::Credentials: acceptor connector from_files from_pem proves;
    plimsoll::serve::Listener: bind channel local serve url;
    plimsoll::serve::Role: dns_name is_named_in name;
    plimsoll::simulate::Ending: of;
    plimsoll::simulate::Report: has_broken_promise;
    plimsoll::telemetry::Traces: start tracers;
    plimsoll_actuator::Actuator: health log_verbosity metrics new run status;
    plimsoll_actuator::Call: name;
    plimsoll_actuator::recording::Reader<&[u8]>: new;
    plimsoll_actuator::recording::Recorder: fault record wants_full_snapshot;
    plimsoll_collector::Collector: is_synced new run stale;
    plimsoll_collector::quantity::Quantity: amount from_units millis saturating_add units;
    plimsoll_proto::Changes: delta is_empty len note;
    plimsoll_proto::Cluster: apply budgets daemon_sets drain_policy encoded_snapshot group_of groups
        health_policy limits machine_of machines member_count members namespaces node_of nodes pod
        pods pods_on policy problem_on problems scale_down_policy scale_up_policy shape shapes
        snapshot unbound_pods;
    plimsoll_proto::rules::Amounts: add awaits get of_node raise_to;
    plimsoll_proto::rules::Budgets: check new;
    plimsoll_proto::rules::Fleet: members new;
    plimsoll_proto::rules::Ledger: account check_removal grow headroom is_leaving lower new of_fleet
        open_account promised remove;
    plimsoll_proto::v1::DeleteMark: is_an_autoscalers;
    plimsoll_proto::v1::Delta: is_empty take_chunk;
    plimsoll_proto::v1::LabelSelector: matches;
    plimsoll_proto::v1::Limits: ranges;
    plimsoll_proto::v1::MachineApi: mark_author;
    plimsoll_proto::v1::Node: cordon_goes_with_taint has_taint is_closed;
    plimsoll_proto::v1::NodeSelector: matches;
    plimsoll_proto::v1::NodeSelectorTerm: matches;
    plimsoll_proto::v1::Pod: is_bound;
    plimsoll_proto::v1::Reason: until;
    plimsoll_proto::v1::Requirement: accepts matches;
    plimsoll_sim::Api: apply create delete get list patch post send update update_status;
    plimsoll_sim::Checker: attach last_write require_rest violations;
    plimsoll_sim::Clock: elapsed now stamp starting_at system;
    plimsoll_sim::Error: code is_race;
    plimsoll_sim::Flavor: ALL api_group api_version bound_keys counts is_cluster_api is_marked kinds
        machine machine_deployment machine_set marks provider;
    plimsoll_sim::Kind: BUDGET CLAIM CLUSTER_AUTOSCALER CONFIG_MAP DAEMON_SET DEPLOYMENT JOB LEASE
        MACHINE_AUTOSCALER NAMESPACE NODE POD PRIORITY_CLASS REPLICA_SET STATEFUL_SET VOLUME
        collection is_namespaced new of path plural;
    plimsoll_sim::Link: client cut_watches freeze kill killed name set_ambush set_faults;
    plimsoll_sim::Object: annotation condition created has_taint is_active is_cordoned is_deleting
        is_finished is_node_agent is_owned_by is_ready kind labels name namespace node_name
        owner_kind owner_name path phase replicas taints to_value uid version;
    plimsoll_sim::Objects: all count get insert kinds node;
    plimsoll_sim::Promise: ALL;
    plimsoll_sim::Server: client link load objects;
    plimsoll_sim::Shape: amount boot gpus label new reserve taint;
    plimsoll_sim::Stage: add_group changes fail_machine has_failing_group hurry refusal
        set_node_ready settle start undrained;
    plimsoll_sim::View: all_machines bounds group group_of groups hosts leftovers machines members
        node_of nodes outside_nodes pending_pods pods promised_in promised_nodes ready_nodes
        replicas set_of sets workload_on;
    plimsoll_sim::Write: starts_deletion;
    plimsoll_sim::manifest::Group: annotation bounds manifest new shape with;
    plimsoll_sim::manifest::Workload: annotation cpu gpus kind manifest memory new pool spec
        stop_time;
    plimsoll_sim::scenario::Blame: on;
    plimsoll_sim::scenario::Scenario: act blame_timeline blaming create kinds load new set_scene;
}

fields! {
    plimsoll::cli::ActuatorFlags: dry_run election engine_timeout record_dir record_max_bytes
        reports;
    plimsoll::cli::Cli: command;
    plimsoll::cli::Clients: management workload;
    plimsoll::cli::ClusterFlags: kube management;
    plimsoll::cli::CollectorFlags: discovery policy require_cluster_autoscaler;
    plimsoll::cli::DiscoveryFlags: cloud_provider node_group_auto_discovery;
    plimsoll::cli::ElectionFlags: identity leader_elect leader_elect_lease_duration
        leader_elect_renew_deadline leader_elect_resource_name leader_elect_retry_period;
    plimsoll::cli::FormatFlag: logging_format;
    plimsoll::cli::KubeFlags: context kubeconfig namespace;
    plimsoll::cli::ManagementFlags: cloud_config clusterapi_cloud_config_authoritative;
    plimsoll::cli::ServerFlags: address allow_plaintext format listen tls;
    plimsoll::cli::TlsFlags: tls_ca tls_cert tls_key;
    plimsoll::cli::VerbosityFlag: v;
    plimsoll::input::Document: file line value;
    plimsoll::print::Output: format;
    plimsoll::serve::Assembly: actuator collector engine;
    plimsoll::serve::Pem<()>: ca cert key;
    plimsoll::serve::commands::RunArgs: actuator cluster collector engine foreign server;
    plimsoll::simulate::Ending: leftovers nodes pending_pods replicas running_pods;
    plimsoll::simulate::Report: description ending events name node_hours notes promises reasons
        samples seconds waiting;
    plimsoll_actuator::Election: duration lease renew_deadline retry_period;
    plimsoll_actuator::Links: collector engine management workload;
    plimsoll_actuator::Recording: folder max_bytes;
    plimsoll_actuator::Reporting: group_metrics max_failing_time max_inactivity status_config_map
        tracers;
    plimsoll_actuator::Settings: clock election engine_timeout identity mode namespace recording
        reporting seed;
    plimsoll_actuator::Tracers: actuator collector engine;
    plimsoll_actuator::explain::Word: reasons verdicts;
    plimsoll_actuator::guard::Context: from_operator now short_since;
    plimsoll_actuator::recording::Record: call decision situation;
    plimsoll_collector::AutoDiscovery: cluster_name labels namespace;
    plimsoll_collector::Settings: auto_discovery cloud_provider cluster_api_group
        cluster_api_version cluster_autoscaler_name default_arch namespace policy
        require_cluster_autoscaler;
    plimsoll_proto::rules::Account: alive least most node_size size unsettled;
    plimsoll_proto::rules::Amounts: cpu_millis gpus memory_bytes nodes;
    plimsoll_proto::rules::Fleet: cluster nodes;
    plimsoll_proto::rules::Headroom: bound_by nodes;
    plimsoll_proto::rules::Seat: machine node;
    plimsoll_sim::Ambush: after freeze kill path;
    plimsoll_sim::Author: informed_at name role;
    plimsoll_sim::Faults: late_reply late_request lateness lost_reply path refused watch_lag;
    plimsoll_sim::Kind: api_version name;
    plimsoll_sim::Rules: protects_custom_controllers protects_local_storage resource_limits shapes
        unready_time;
    plimsoll_sim::Shape: boot capacity gpu_driver labels outcome reserved shutdown startup_taint
        taints warm_up;
    plimsoll_sim::Stage: api clock flavor;
    plimsoll_sim::Undrained: dead machine pods;
    plimsoll_sim::View: flavor objects;
    plimsoll_sim::Violation: at message promise;
    plimsoll_sim::Write: at author before is_eviction is_gone kind object version;
    plimsoll_sim::manifest::Group: bare_set bounds declares_capacity delete_policy name replicas
        shape;
    plimsoll_sim::scenario::Document: origin value;
    plimsoll_sim::scenario::Scenario: blame description duration flags flavor name namespace notes
        shapes start steps;
    plimsoll_sim::scenario::Step: action at field;
    plimsoll_sim::scenario::Target: kind name namespace;
}

// A generic method can be named only with the types of its arguments.
const _: fn() = || {
    use plimsoll::check_engine::{Decides, Remote};
    use plimsoll::cli::values::GoSwitch;
    use plimsoll::print::{Output, Page};
    use plimsoll::{input::Document, serve::Assembly};
    use plimsoll_actuator::recording::Recorder;
    use plimsoll_proto::rules::Budgets;
    use plimsoll_proto::v1::{MachineApi, Reason};
    use plimsoll_sim::scenario::{Blame, Scenario, Step};
    use plimsoll_sim::{Checker, Object, Objects, Server, Shape, Stage, View, Write};

    type Lookup = fn(&str) -> Option<&'static str>;
    let _ = <Remote as Decides>::decide;
    let _ = <clap::Arg as GoSwitch>::go_switch;
    let _: fn(_, _, String) -> _ = Document::error;
    let _: fn(_, _, Vec<[String; 1]>) = Page::table;
    let _: fn(_, Vec<_>, _) = Page::reasons;
    let _: fn(_, Vec<_>) = Page::verdicts;
    let _: fn(_, _, fn(&mut Page)) -> _ = Output::print;
    let _: fn(&[String]) -> _ = Assembly::from_flags;
    let _: fn(String, _) -> _ = Recorder::open;
    let _: fn(_, Vec<_>) = Budgets::claim;
    let _: fn(_, Lookup) -> _ = MachineApi::mark;
    let _: fn(_, Lookup) -> _ = MachineApi::outweighed_mark;
    let _: fn(_, String) -> _ = Reason::new;
    let _: fn(_, _, Vec<String>) -> _ = Reason::about;
    let _: fn(_, String) -> _ = Reason::with_remedy;
    let _: fn(_, _, String) -> _ = Reason::with_name;
    let _: fn(_, _, i64) -> _ = Reason::with_number;
    let _: fn(fn(&str, &str) -> String) -> _ = Blame::new;
    let _: fn(_, _, fn(&Step)) -> _ = Scenario::play;
    let _: fn(_, fn(&Object) -> bool) = Checker::require_reasons;
    let _: fn(_, Vec<_>) -> _ = Server::new;
    let _: fn(_, fn(&Write, &Objects)) = Server::observe;
    let _: fn(_, _, fn(&mut Shape)) = Stage::reshape;
    let _: fn(_, fn(View<'_>)) = Stage::look;
    let _: fn(_, _, _, fn(View<'_>) -> bool) -> _ = Stage::until;
};
