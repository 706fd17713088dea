fn main() -> std::process::ExitCode {
    rice::cli::main()
}
