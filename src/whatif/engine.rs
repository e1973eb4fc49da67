//! One way to call an engine, ours in this process or anyone's over gRPC.

use std::time::Duration;

use http::uri::PathAndQuery;
use plimsoll_actuator::Reply;
use plimsoll_proto::MAX_MESSAGE_BYTES;
use plimsoll_proto::deltas::decision_of;
use plimsoll_proto::v1::engine_service_server::EngineService;
use plimsoll_proto::v1::{Decision, ScaleDownRequest, ScaleUpRequest, Situation};
use tonic::client::Grpc;
use tonic::transport::Channel;
use tonic::{Request, Status};
use tonic_prost::ProstCodec;

use crate::connect::{self, Role};
use crate::flags::TlsFlags;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Call {
    ScaleUp,
    ScaleDown,
}

pub trait Decides {
    fn decide(
        &self,
        call: Call,
        situation: Situation,
    ) -> impl Future<Output = Result<Decision, Status>>;
}

impl Decides for plimsoll_engine::Engine {
    async fn decide(&self, call: Call, situation: Situation) -> Result<Decision, Status> {
        let (revision, situation) = (situation.revision.clone(), Some(situation));
        let response = match call {
            Call::ScaleUp => {
                let request = Request::new(ScaleUpRequest { situation });
                self.scale_up(request).await?.map(|x| x.decision)
            }
            Call::ScaleDown => {
                let request = Request::new(ScaleDownRequest { situation });
                self.scale_down(request).await?.map(|x| x.decision)
            }
        };
        decision_of(response, revision, |x| {
            Ok(x.into_inner().unwrap_or_default())
        })
    }
}

/// Another engine to try in place of ours.
#[derive(clap::Args, Clone, Debug, Default)]
#[command(about = None, long_about = None)]
pub struct EngineFlags {
    /// The engine to ask [default: the one in this program]
    #[arg(long, value_name = "URL")]
    engine: Option<String>,
    #[command(flatten)]
    tls: TlsFlags,
}

impl EngineFlags {
    pub fn remote(&self) -> anyhow::Result<Option<Remote>> {
        let remote = |url: &String| Remote::new(url, &self.tls);
        self.engine.as_ref().map(remote).transpose()
    }
}

#[derive(Clone)]
pub struct Remote(Grpc<Channel>);

impl Remote {
    pub fn new(url: &str, tls: &TlsFlags) -> anyhow::Result<Self> {
        let channel = connect::channel(url, Role::Engine, tls.credentials()?.as_ref())?;
        let client = Grpc::new(channel);
        Ok(Self(client.max_decoding_message_size(MAX_MESSAGE_BYTES)))
    }
}

impl Decides for Remote {
    async fn decide(&self, call: Call, situation: Situation) -> Result<Decision, Status> {
        let revision = situation.revision.clone();
        let (mut client, situation) = (self.0.clone(), Some(situation));
        let path = PathAndQuery::from_static(match call {
            Call::ScaleUp => "/plimsoll.v1.EngineService/ScaleUp",
            Call::ScaleDown => "/plimsoll.v1.EngineService/ScaleDown",
        });
        let answer = async {
            let ready = client.ready().await;
            ready.map_err(|error| Status::unavailable(error.to_string()))?;
            // The two requests are the same on the wire.
            let request = Request::new(ScaleUpRequest { situation });
            let reply = client.unary(request, path, ProstCodec::<_, Reply>::default());
            decision_of(reply.await?, revision, |x| x.into_inner().decision())
        };
        let late = |_| {
            Err(Status::deadline_exceeded(format!(
                "no answer in {PATIENCE:?}"
            )))
        };
        tokio::time::timeout(PATIENCE, answer)
            .await
            .unwrap_or_else(late)
    }
}
