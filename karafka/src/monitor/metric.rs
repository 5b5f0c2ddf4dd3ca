//! One series of an app's figures.

/// One series of `/metrics`, at one moment.
#[derive(Clone, Debug)]
pub struct Metric {
    pub(super) name: &'static str,
    pub(super) help: &'static str,
    pub(super) labels: Vec<(&'static str, String)>,
    pub(super) value: MetricValue,
}

impl Metric {
    /// Its name, such as `karafka_lag`. A counter's ends in `_total`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What it measures.
    pub fn help(&self) -> &'static str {
        self.help
    }

    /// The names and values of its labels, which are not escaped.
    pub fn labels(&self) -> &[(&'static str, String)] {
        &self.labels
    }

    /// Its value.
    pub fn value(&self) -> &MetricValue {
        &self.value
    }
}

/// The value of a [`Metric`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum MetricValue {
    /// A count that only grows. A partition's starts at 0 with each assignment.
    Counter(u64),
    /// A level.
    Gauge(u64),
    /// Times, in seconds.
    #[non_exhaustive]
    Histogram {
        /// The sum of all.
        sum: f64,
        /// Each bucket's upper bound, and the number of times between that and the bound before.
        /// The last bound is infinite.
        buckets: Vec<(f64, u64)>,
    },
}
