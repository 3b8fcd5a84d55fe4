//! Serves the Rust SDK's agent, and prints its URL, to try it by hand.

fn main() -> std::io::Result<()> {
    let agent = peers::Sdk::Rust.agent(true)?;
    println!("{}", agent.url);
    loop {
        std::thread::park();
    }
}
