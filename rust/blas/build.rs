//! Copies OpenBLAS from the `scipy-openblas32` wheel to `OUT_DIR/_blas`. Links nothing.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Keep equal to the pin in `pyproject.toml`.
const PIN: &str = "0.3.34.1162.0";

/// Locates the package without importing it, which would load the library.
fn installed(python: &str) -> Option<PathBuf> {
    let code = format!(
        "import importlib.metadata as m; d = m.distribution('scipy-openblas32'); \
         assert d.version == '{PIN}'; print(d.locate_file('scipy_openblas32'))"
    );
    let output = Command::new(python).args(["-X", "utf8", "-c", &code]).output().ok()?;
    let path = String::from_utf8_lossy(&output.stdout).trim().into();
    output.status.success().then_some(path)
}

/// For `cargo test` and `maturin develop`, which ignore Python's build requirements.
fn download(python: &str, out: &Path) -> PathBuf {
    let (target, requirement) = (out.join(PIN), format!("scipy-openblas32=={PIN}"));
    let status = Command::new(python)
        .args(["-m", "pip", "install", "--quiet", "--no-deps", "--target"])
        .arg(&target)
        .arg(&requirement)
        .status();
    assert!(status.is_ok_and(|s| s.success()), "install {requirement} for {python}");
    target.join("scipy_openblas32")
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    assert_eq!(env::var("HOST"), env::var("TARGET"), "OpenBLAS comes from the host's Python");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("set by cargo"));
    let python = env::var("PYO3_PYTHON").unwrap_or_else(|_| "python3".into());
    let package = installed(&python).unwrap_or_else(|| download(&python, &out));

    let (prefix, suffix) = (env::consts::DLL_PREFIX, env::consts::DLL_SUFFIX);
    let source = package.join("lib").join(format!("{prefix}scipy_openblas{suffix}"));
    let mut bytes = fs::read(&source).unwrap_or_else(|e| panic!("{}: {e}", source.display()));
    if cfg!(target_os = "linux") {
        // uv hard-links identical files, and the loader takes one inode for one library.
        bytes.extend(b"\0eckart's private copy\0");
    }
    let folder = out.join("_blas");
    fs::create_dir_all(&folder).expect("OUT_DIR is writable");
    // threadpoolctl goes by file name, and leaves a library of this name alone.
    fs::write(folder.join(format!("eckart_lapack{suffix}")), bytes).expect("OUT_DIR is writable");
}
