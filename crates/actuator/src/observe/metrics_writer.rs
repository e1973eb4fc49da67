//! Writing metrics at a scrape.

use std::fmt;

use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;

pub(super) type Labels = Vec<(&'static str, String)>;

pub(crate) struct MetricsWriter<'a>(pub DescriptorEncoder<'a>);

impl MetricsWriter<'_> {
    /// A counter's name gets `_total`.
    pub(crate) fn metric(
        &mut self,
        name: &str,
        help: &str,
        metric: &impl EncodeMetric,
    ) -> fmt::Result {
        metric.encode(
            self.0
                .encode_descriptor(name, help, None, metric.metric_type())?,
        )
    }

    pub(crate) fn series(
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
    pub(crate) fn gauge(
        &mut self,
        name: &str,
        help: &str,
        value: impl Into<Option<f64>>,
    ) -> fmt::Result {
        self.series(
            MetricType::Gauge,
            name,
            help,
            value.into().map(|value| (Vec::new(), value)),
        )
    }

    pub(crate) fn gauges<K: ToString>(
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
