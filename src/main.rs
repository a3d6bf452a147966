fn main() -> std::process::ExitCode {
    nightsmith::main()
}
