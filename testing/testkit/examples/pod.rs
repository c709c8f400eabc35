//! The program of the pods that the end-to-end tests run beside Plumbline's.

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    plumb_testkit::node::pod::run(&Vec::from_iter(arguments.iter().map(String::as_str)));
}
