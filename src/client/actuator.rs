//! A connection to an actuator, and its failures in words.

use std::time::Duration;

use anyhow::anyhow;
use plimsoll_proto::MAX_MESSAGE_BYTES;
use plimsoll_proto::v1::actuator_service_client::ActuatorServiceClient;
use plimsoll_proto::v1::{GetStatusRequest, GetStatusResponse};
use tonic::transport::Channel;
use tonic::{Code, Response, Status};

pub(super) const PATIENCE: Duration = Duration::from_secs(30);

pub struct Actuator {
    /// Its URL or its pod, for messages.
    name: String,
    client: ActuatorServiceClient<Channel>,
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
