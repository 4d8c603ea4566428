//! The `arcspec` command.

fn main() -> std::process::ExitCode {
    arcspec::main()
}
