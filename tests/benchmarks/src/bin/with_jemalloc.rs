//! The same contestants, with the allocator that `docs/performance.md` recommends.

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn main() -> anyhow::Result<()> {
    karafka_benchmarks::main()
}
