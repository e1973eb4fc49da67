//! A connection to an actuator, and its failures in words.

use anyhow::anyhow;
use plimsoll_proto::MAX_MESSAGE_BYTES;
use plimsoll_proto::v1::actuator_service_client::ActuatorServiceClient;
use plimsoll_proto::v1::history_service_client::HistoryServiceClient;
use plimsoll_proto::v1::{
    GetHistoryRequest, GetHistoryResponse, GetStatusRequest, GetStatusResponse,
};
use tonic::transport::Channel;
use tonic::{Code, Response, Status};

use crate::connect::PATIENCE;

#[derive(Clone)]
pub struct Actuator {
    /// Its URL or its pod, for messages.
    name: String,
    client: ActuatorServiceClient<Channel>,
    past: HistoryServiceClient<Channel>,
}

impl Actuator {
    pub fn new(name: String, channel: Channel) -> Self {
        let past =
            HistoryServiceClient::new(channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let client =
            ActuatorServiceClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
        Self { name, client, past }
    }

    pub async fn call<T>(
        &self,
        call: impl AsyncFnOnce(&mut ActuatorServiceClient<Channel>) -> Result<Response<T>, Status>,
    ) -> Result<T, Status> {
        in_time(call(&mut self.client.clone())).await
    }

    /// As [`Self::call`], on the history.
    pub async fn recall<T>(
        &self,
        call: impl AsyncFnOnce(&mut HistoryServiceClient<Channel>) -> Result<Response<T>, Status>,
    ) -> anyhow::Result<T> {
        let answer = in_time(call(&mut self.past.clone())).await;
        answer.map_err(|status| match status.code() {
            Code::Unimplemented => {
                anyhow!("actuator {}: its release does not serve this", self.name)
            }
            _ => self.failure(&status),
        })
    }

    pub async fn history(&self, request: GetHistoryRequest) -> anyhow::Result<GetHistoryResponse> {
        self.recall(async |client| client.get_history(request).await)
            .await
    }

    pub async fn status(&self) -> anyhow::Result<GetStatusResponse> {
        let call = self.call(async |client| client.get_status(GetStatusRequest {}).await);
        call.await.map_err(|status| self.failure(&status))
    }

    pub fn failure(&self, status: &Status) -> anyhow::Error {
        let hint = match status.code() {
            // Over plaintext, a certificate is no cure.
            Code::Unauthenticated | Code::PermissionDenied if !self.name.starts_with("http://") => {
                "; it needs the operator's certificate in --tls-cert"
            }
            Code::Unimplemented if status.message().is_empty() => {
                "; is that an actuator of this release?"
            }
            _ => "",
        };
        anyhow!(
            "actuator {}: {}{hint}",
            self.name,
            crate::show::text::cause(status)
        )
    }
}

async fn in_time<T>(call: impl Future<Output = Result<Response<T>, Status>>) -> Result<T, Status> {
    match tokio::time::timeout(PATIENCE, call).await {
        Ok(answer) => answer.map(Response::into_inner),
        Err(_) => Err(Status::deadline_exceeded(format!(
            "no answer in {PATIENCE:?}"
        ))),
    }
}
