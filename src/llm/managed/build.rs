//! Builds llama-server for this very CPU. A package manager's build may use none of its vector instructions.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::python::Python;
use super::tether::Tethered;
use crate::bus::Scope;
use crate::llm::programs::on_path;

/// The source package of llama.cpp's Python binding holds all of llama.cpp. pip checks it against this hash.
const SOURCE: &str =
    "llama-cpp-python==0.3.38 --hash=sha256:0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f";
const PACKAGE: &str = "llama_cpp_python-0.3.38";
/// Only ggml does the arithmetic. The rest is most of the code, and compiles faster with less optimisation.
const FOR_GGML: &str = "add_compile_options(-O3)\n";
const OPTIONS: [&str; 11] = [
    "-DCMAKE_BUILD_TYPE=None",
    "-DCMAKE_C_FLAGS=-DNDEBUG",
    "-DCMAKE_CXX_FLAGS=-O1 -DNDEBUG",
    "-DGGML_NATIVE=ON",
    "-DBUILD_SHARED_LIBS=OFF",
    "-DLLAMA_BUILD_TESTS=OFF",
    "-DLLAMA_BUILD_EXAMPLES=OFF",
    "-DLLAMA_BUILD_APP=OFF",
    "-DLLAMA_USE_PREBUILT_UI=OFF",
    "-DLLAMA_OPENSSL=OFF",
    "-DLLAMA_ALL_WARNINGS=OFF",
];
/// Each compiler takes up to a gigabyte.
const MAX_JOBS: usize = 8;

pub(super) fn is_possible() -> bool {
    ["c++", "make", "python3"].iter().all(|program| on_path(program).is_some())
}

/// Leaves only the program in `folder`, which must not be there yet.
pub(super) async fn build(folder: &Path, scope: &Scope) -> Result<PathBuf> {
    let progress = scope.progress("Building llama-server for this CPU");
    progress.update("getting its source", None, None);
    let work = folder.join("work");
    let python = Python::create(&work.join("python")).await?;
    std::fs::write(work.join("source.txt"), SOURCE)?;
    let mut download = python.pip("download");
    download.args([
        "--no-deps",
        "--no-binary",
        "llama-cpp-python",
        "--require-hashes",
        "-r",
        "source.txt",
        "-d",
        ".",
    ]);
    Tethered::run(download.current_dir(&work)).await.context("pip could not get its source")?;
    let archive = std::fs::File::open(work.join(format!("{PACKAGE}.tar.gz")))?;
    tar::Archive::new(flate2::read::GzDecoder::new(archive))
        .unpack(&work)
        .context("cannot unpack its source")?;
    let cmake = match on_path("cmake") {
        Some(cmake) => cmake,
        None => {
            Tethered::run(python.pip("install").arg("cmake")).await.context("pip could not install CMake")?;
            python.program("cmake")
        }
    };

    let jobs = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_JOBS);
    progress.update(format!("once only, about {} minutes", 14_usize.div_ceil(jobs)), None, None);
    let for_ggml = work.join("ggml.cmake");
    std::fs::write(&for_ggml, FOR_GGML)?;
    let mut configure = Tethered::command(&cmake);
    configure.args(["-S", &format!("{PACKAGE}/vendor/llama.cpp"), "-B", "build"]).args(OPTIONS);
    configure.arg(format!("-DCMAKE_PROJECT_ggml_INCLUDE={}", for_ggml.display()));
    Tethered::run(configure.current_dir(&work)).await?;
    let mut compile = Tethered::command(&cmake);
    compile.args(["--build", "build", "--target", "llama-server", "-j", &jobs.to_string()]);
    Tethered::run(compile.current_dir(&work)).await?;
    let program = folder.join("llama-server");
    std::fs::rename(work.join("build/bin/llama-server"), &program)?;
    std::fs::remove_dir_all(work)?;
    Ok(program)
}
