//! All that an actuator says of the present.

use plimsoll_proto::v1::actuator_service_client::ActuatorServiceClient;
use plimsoll_proto::v1::{
    ExplainRequest, GetStatusRequest, GetStatusResponse, LimitStatus, Reason, SubjectKind,
};
use tonic::Status;
use tonic::transport::Channel;

use crate::show::text::quota_limits;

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
            let answer = client
                .explain(ExplainRequest {
                    kind,
                    subject,
                    ..Default::default()
                })
                .await;
            reasons.extend(answer?.into_inner().reasons);
        }
        Ok(Self { status, reasons })
    }

    /// Each maximum of the cluster and of its quotas, with its name.
    pub(crate) fn limits(&self) -> impl Iterator<Item = (String, &LimitStatus, i64)> {
        let whole = self.status.limits.iter().map(|x| (x.resource.clone(), x));
        (whole.chain(quota_limits(&self.status))).filter_map(|(name, x)| Some((name, x, x.max?)))
    }

    pub(crate) fn about(&self, kind: SubjectKind) -> impl Iterator<Item = &Reason> + Clone {
        self.reasons.iter().filter(move |x| x.kind() == kind)
    }
}
