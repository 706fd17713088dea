/// A read is made of many small allocations, in which the system's allocator is much slower.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    rice::cli::main()
}
