//! The same contestants, on a karafka that has its `opentelemetry` feature.

fn main() -> anyhow::Result<()> {
    karafka_benchmarks::main()
}
