//! Links the binary at a fixed address on Linux. Otherwise the loader moves 300,000 pointers at each start, which is a
//! quarter of a small scan's time, and their list is 7 MB of the file.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
