//! The groups of flags that subcommands share, and the clients and settings that they make.

mod foreign;
mod kube_flags;
pub(crate) mod pasted;
mod policy;
mod policy_field;
mod policy_table;
mod price_file;
mod report_flags;
mod serve_args;
mod service_flags;
mod tls_flags;
pub mod values;

pub use foreign::ForeignFlags;
pub use kube_flags::{Clients, KubeFlags, ManagementFlags};
pub use policy::PolicyFlags;
pub use price_file::{PriceFile, PriceFlag};
pub use serve_args::{ActuatorArgs, CleanUpArgs, CollectorArgs, EngineArgs, RunArgs};
pub use service_flags::{
    ActuatorFlags, ClusterFlags, CollectorFlags, DiscoveryFlags, ElectionFlags, FormatFlag,
    LogFormat, ServerFlags, VerbosityFlag, with_environment,
};
pub use tls_flags::TlsFlags;
