//! The modules as they were released.

pub use crate::commands::{plan, replay, simulate};
pub use crate::process::telemetry;

pub mod ask {
    pub use crate::commands::{NO, explain, pause, status};
}

pub mod check_engine {
    pub use crate::client::{Call, Decides, Remote};
    pub use crate::commands::check_engine::{Args, run};
}

/// What `cli` has besides its own items.
pub mod of_cli {
    pub use crate::flags::*;
    pub use crate::print::describe;
}

pub mod serve {
    pub use crate::assembly::{Assembly, in_memory};
    pub use crate::process::{
        Credentials, Listener, LogFormat, Pem, Role, actuator_routes, channel, channel_over,
        collector_routes, engine_routes,
    };

    pub mod commands {
        pub use crate::commands::serve::{actuator, clean_up, collector, engine, run};
        pub use crate::flags::{ActuatorArgs, CleanUpArgs, CollectorArgs, EngineArgs, RunArgs};
    }
}
