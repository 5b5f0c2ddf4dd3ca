//! The benchmark, and those of its contestants that need nothing else.

fn main() -> anyhow::Result<()> {
    karafka_benchmarks::main()
}
