fn main() -> std::process::ExitCode {
    gridproof_cli::run(std::env::args_os()).into()
}
