//! The program of the tests' packages. It prints what it was given, and passes connections on to a server in the test,
//! which uses the certificates that it was given. With TLS and gRPC of its own it would take minutes to build.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::{env, fs, io, thread};

fn main() -> io::Result<()> {
    env::vars().for_each(|(name, value)| println!("{name}={value}"));
    println!("ARGUMENTS={}\nPID={}", env::args().skip(1).collect::<Vec<_>>().join(" "), std::process::id());

    let variable = |name| env::var(name).unwrap_or_default();
    let address = env::args().find_map(|word| Some(word.strip_prefix("--address=")?.to_owned()));
    let listener = TcpListener::bind(address.unwrap_or_else(|| format!("127.0.0.1:{}", variable("WEBHOOK_PORT"))))?;
    for caller in listener.incoming() {
        let Ok(server) = fs::read_to_string(variable("SERVER_FILE")).and_then(TcpStream::connect) else { continue };
        let caller = caller?;
        for (mut from, mut to) in [(caller.try_clone()?, server.try_clone()?), (server, caller)] {
            thread::spawn(move || {
                drop(io::copy(&mut from, &mut to));
                to.shutdown(Shutdown::Both)
            });
        }
    }
    Ok(())
}
