//! Metrics in Prometheus's text format.

use std::fmt;

use prometheus_client::collector::Collector;
pub(super) use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::monitor::{Metric, MetricValue};

pub(in crate::monitor) fn text(metrics: Vec<Metric>) -> String {
    let (mut registry, mut text) = (Registry::default(), String::new());
    registry.register_collector(Box::new(Scrape(metrics)));
    prometheus_text::encode(&mut text, &registry).expect("a string takes all that is written");
    text
}

#[derive(Debug)]
struct Scrape(Vec<Metric>);

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for family in self.0.chunk_by(|a, b| a.name == b.name) {
            let Metric { name, help, value, .. } = &family[0];
            let (name, kind) = match value {
                // The encoder adds the suffix.
                MetricValue::Counter(_) => (name.trim_end_matches("_total"), MetricType::Counter),
                MetricValue::Gauge(_) => (*name, MetricType::Gauge),
                MetricValue::Histogram { .. } => (*name, MetricType::Histogram),
            };
            let mut encoder = encoder.encode_descriptor(name, help, None, kind)?;
            for Metric { labels, value, .. } in family {
                match labels.is_empty() {
                    true => encode(value, &mut encoder)?,
                    false => encode(value, &mut encoder.encode_family(labels)?)?,
                }
            }
        }
        Ok(())
    }
}

fn encode(value: &MetricValue, encoder: &mut MetricEncoder<'_>) -> fmt::Result {
    match value {
        MetricValue::Counter(count) => encoder.encode_counter::<NoLabelSet, _, u64>(count, None),
        MetricValue::Gauge(level) => {
            encoder.encode_gauge(&i64::try_from(*level).unwrap_or(i64::MAX))
        }
        MetricValue::Histogram { sum, buckets } => {
            let count = buckets.iter().map(|(_, count)| count).sum();
            encoder.encode_histogram::<NoLabelSet>(*sum, count, buckets, None)
        }
    }
}
