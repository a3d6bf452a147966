//! Names the version of the projections after their source, so that no change to them can meet a
//! snapshot written before it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::{fs, io};

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for dir in ["src/domain", "src/projections"] {
        println!("cargo::rerun-if-changed={dir}");
        let entries = fs::read_dir(dir)?.map(|entry| Ok(entry?.path()));
        let mut files = entries.collect::<io::Result<Vec<_>>>()?;
        files.sort();
        for file in files {
            fs::read(file)?.hash(&mut hasher);
        }
    }
    println!("cargo::rustc-env=PROJECTIONS_VERSION={:016x}", hasher.finish());
    Ok(())
}
