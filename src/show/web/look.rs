//! All that an actuator says of the present.

use plimsoll_proto::v1::actuator_service_client::ActuatorServiceClient;
use plimsoll_proto::v1::{
    ExplainRequest, GetStatusRequest, GetStatusResponse, Reason, SubjectKind,
};
use tonic::Status;
use tonic::transport::Channel;

#[derive(Clone, Debug, Default)]
pub struct Look {
    pub status: GetStatusResponse,
    pub reasons: Vec<Reason>,
}

impl Look {
    /// A standby has no reasons to give.
    pub async fn take(client: &mut ActuatorServiceClient<Channel>) -> Result<Self, Status> {
        let status = client.get_status(GetStatusRequest {}).await?.into_inner();
        let kinds = [SubjectKind::Pod, SubjectKind::Node, SubjectKind::Group];
        let mut reasons = Vec::new();
        for kind in kinds.into_iter().filter(|_| status.leading) {
            let (kind, subject) = (kind.into(), String::new());
            let answer = client.explain(ExplainRequest { kind, subject }).await;
            reasons.extend(answer?.into_inner().reasons);
        }
        Ok(Self { status, reasons })
    }

    pub(crate) fn about(&self, kind: SubjectKind) -> impl Iterator<Item = &Reason> + Clone {
        self.reasons.iter().filter(move |x| x.kind() == kind)
    }
}
