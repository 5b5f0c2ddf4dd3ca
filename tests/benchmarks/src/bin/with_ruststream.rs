//! The same contestants, and those on RustStream.

fn main() -> anyhow::Result<()> {
    karafka_benchmarks::main()
}
