//! A connection to an actuator, and its failures in words.

use std::time::Duration;

use anyhow::{Context, anyhow};
use plimsoll_proto::MAX_MESSAGE_BYTES;
use plimsoll_proto::v1::actuator_service_client::ActuatorServiceClient;
use plimsoll_proto::v1::{GetStatusRequest, GetStatusResponse};
use tonic::transport::Channel;
use tonic::{Code, Response, Status};

use super::find;
use crate::cli::{KubeFlags, TlsFlags};
use crate::serve::{self, Role};

pub(super) const PATIENCE: Duration = Duration::from_secs(30);

/// Which actuator to ask.
#[derive(clap::Args, Clone, Debug)]
#[command(about = None, long_about = None)]
pub struct Target {
    /// Ask this actuator, instead of finding the leader through the kubeconfig
    #[arg(long, value_name = "URL")]
    pub actuator: Option<String>,
    /// Helm release to ask, if the cluster has several
    #[arg(long, value_name = "NAME", conflicts_with = "actuator")]
    pub release: Option<String>,
    #[command(flatten)]
    pub kube: KubeFlags,
    #[command(flatten)]
    pub tls: TlsFlags,
}

pub struct Actuator {
    /// Its URL or its pod, for messages.
    name: String,
    client: ActuatorServiceClient<Channel>,
}

impl Target {
    /// The actuator at `--actuator`, or else the leader, or else any that answers.
    pub async fn connect(&self) -> anyhow::Result<Actuator> {
        let credentials = self.tls.credentials()?;
        match &self.actuator {
            Some(url) => {
                let channel = serve::channel(url, Role::Actuator, credentials.as_ref())?;
                Ok(Actuator::new(url.clone(), channel))
            }
            None => {
                let client = self.kube.client().await?;
                let search = find::leader(client, self, credentials);
                let found = tokio::time::timeout(2 * PATIENCE, search).await;
                found.context("the API server stopped answering")?
            }
        }
    }
}

impl Actuator {
    pub fn new(name: String, channel: Channel) -> Self {
        let client =
            ActuatorServiceClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        Self { name, client }
    }

    pub async fn call<T>(
        &self,
        call: impl AsyncFnOnce(&mut ActuatorServiceClient<Channel>) -> Result<Response<T>, Status>,
    ) -> Result<T, Status> {
        match tokio::time::timeout(PATIENCE, call(&mut self.client.clone())).await {
            Ok(answer) => answer.map(Response::into_inner),
            Err(_) => Err(Status::deadline_exceeded(format!(
                "no answer in {PATIENCE:?}"
            ))),
        }
    }

    pub async fn status(&self) -> anyhow::Result<GetStatusResponse> {
        let call = self.call(async |client| client.get_status(GetStatusRequest {}).await);
        call.await.map_err(|status| self.failure(&status))
    }

    pub fn failure(&self, status: &Status) -> anyhow::Error {
        let hint = match status.code() {
            Code::Unauthenticated | Code::PermissionDenied => {
                "; it needs the operator's certificate in --tls-cert"
            }
            Code::Unimplemented => "; is that an actuator?",
            _ => "",
        };
        anyhow!(
            "actuator {}: {}{hint}",
            self.name,
            crate::print::cause(status)
        )
    }
}
