//! The library as a program of someone else's sees it.

mod errors;
mod port;
mod released;
mod types;

use roce_host::Host;
use tempfile::TempDir;

/// A simulated host, which lasts as long as its folder.
fn host(layout: &str) -> (Host, TempDir) {
    let directory = tempfile::tempdir().unwrap();
    roce_sim::Host::create(directory.path(), &layout.parse().unwrap()).unwrap();
    let host = Host::simulated(&directory).unwrap().with_caller(None);
    (host, directory)
}
