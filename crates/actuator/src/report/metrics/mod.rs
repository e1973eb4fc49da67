//! Metrics, under Cluster Autoscaler's names and our own. The `tally` counts what happens, and the
//! `gauges` are worked out at each scrape. No label holds the name of a pod, a node or a machine.

mod gauges;
mod tally;

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;

pub(crate) use tally::Tally;

use crate::Actuator;

type Labels = Vec<(&'static str, String)>;

pub(crate) struct Exposition(pub Actuator);

impl fmt::Debug for Exposition {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("the actuator's metrics")
    }
}

impl Collector for Exposition {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let mut sheet = Sheet(encoder);
        gauges::write(&self.0.shared, &mut sheet)?;
        self.0.shared.tally.write(&mut sheet)
    }
}

struct Sheet<'a>(DescriptorEncoder<'a>);

impl Sheet<'_> {
    /// A counter's name gets `_total`.
    fn metric(&mut self, name: &str, help: &str, metric: &impl EncodeMetric) -> fmt::Result {
        metric.encode(
            self.0
                .encode_descriptor(name, help, None, metric.metric_type())?,
        )
    }

    fn series(
        &mut self,
        kind: MetricType,
        name: &str,
        help: &str,
        series: impl IntoIterator<Item = (Labels, f64)>,
    ) -> fmt::Result {
        let mut metric = self.0.encode_descriptor(name, help, None, kind)?;
        series
            .into_iter()
            .try_for_each(|(labels, value)| match labels.is_empty() {
                true => metric.encode_gauge(&value),
                false => metric.encode_family(&labels)?.encode_gauge(&value),
            })
    }

    /// No value means no sample.
    fn gauge(&mut self, name: &str, help: &str, value: impl Into<Option<f64>>) -> fmt::Result {
        self.series(
            MetricType::Gauge,
            name,
            help,
            value.into().map(|value| (Vec::new(), value)),
        )
    }

    fn gauges<K: ToString>(
        &mut self,
        name: &str,
        help: &str,
        label: &'static str,
        values: impl IntoIterator<Item = (K, i64)>,
    ) -> fmt::Result {
        let series = values
            .into_iter()
            .map(|(key, value)| (vec![(label, key.to_string())], value as f64));
        self.series(MetricType::Gauge, name, help, series)
    }
}
