fn main() -> std::process::ExitCode {
    vm_janitor::run()
}
