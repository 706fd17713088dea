/// rmcp allocates tens of kilobytes for each call, and the system's allocator took a fifth of a read's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    rice::cli::main()
}
