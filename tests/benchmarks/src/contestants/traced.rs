//! The plain route under an OpenTelemetry layer. Spans are built and queued, but sent nowhere.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Result, ensure};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider, SpanData, SpanExporter};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::prelude::*;

use super::karafka_route;
use crate::job::{Job, Outcome};

static LINKS: AtomicUsize = AtomicUsize::new(0);

#[derive(Debug)]
struct CountLinks;

impl SpanExporter for CountLinks {
    async fn export(&self, spans: Vec<SpanData>) -> OTelSdkResult {
        LINKS.fetch_add(spans.iter().map(|span| span.links.len()).sum(), Relaxed);
        Ok(())
    }
}

pub async fn run(job: &Job, is_sampled: bool) -> Result<Outcome> {
    let sampler = if is_sampled { Sampler::AlwaysOn } else { Sampler::AlwaysOff };
    let provider =
        SdkTracerProvider::builder().with_sampler(sampler).with_batch_exporter(CountLinks).build();
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("benchmark"));
    tracing_subscriber::registry().with(LevelFilter::INFO).with(layer).try_init()?;
    let outcome = karafka_route::run(karafka_route::plain::routes(), job).await?;
    provider.shutdown()?;
    let links = LINKS.load(Relaxed);
    ensure!((links > 0) == is_sampled, "{links} links were exported");
    Ok(outcome)
}
