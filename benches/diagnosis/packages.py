"""Real programs that come as crates, each with a test of its own or one from `drivers/`."""

import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

C_MAKEFILE = """OPT ?= O0
CFLAGS ?= -g -$(OPT)
../$(OPT)/program: $(patsubst %.c,../$(OPT)/%.o,{sources} test_driver.c)
\t$(CC) $(CFLAGS) $^ $(LDFLAGS) -o $@
../$(OPT)/%.o: %.c
\tmkdir -p $(@D) && $(CC) $(CFLAGS) -w -c $< -o $@
"""
RUST_MAKEFILE = """OPT ?= O0
../$(OPT)/program: {sources}
\tmkdir -p $(@D) && rustc --test -g -C opt-level=$(OPT:O%=%) -C debug-assertions=on --cap-lints allow \\
\t\t--cfg 'feature="std"' lib.rs -o $@
"""


@dataclass(frozen=True)
class Package:
    crate: str
    version: str
    folder: str
    """Of the sources, within the crate."""
    sources: str
    """The files that get faults, with spaces between."""
    driver: str | None = None
    """A Rust crate has none, and runs its unit tests."""

    def find(self) -> Path:
        """Has cargo download the crate, unless it has it already."""
        with tempfile.TemporaryDirectory() as user:
            dependency = f'{self.crate} = "={self.version}"'
            manifest = f'[package]\nname = "user"\n[lib]\npath = "lib.rs"\n[dependencies]\n{dependency}\n'
            Path(user, "Cargo.toml").write_text(manifest)
            for more in (["--offline"], []):
                words = [
                    "cargo",
                    "metadata",
                    "--format-version=1",
                    f"--manifest-path={user}/Cargo.toml",
                    *more,
                ]
                ran = subprocess.run(words, capture_output=True, text=True, timeout=300, check=False)
                if ran.returncode == 0:
                    found = next(it for it in json.loads(ran.stdout)["packages"] if it["name"] == self.crate)
                    return Path(found["manifest_path"]).parent
        sys.exit(f"cargo cannot get {self.crate} {self.version}:\n{ran.stderr}")

    def unpack(self, source: Path) -> None:
        source.mkdir(parents=True)
        for file in (self.find() / self.folder).iterdir():
            if file.suffix in (".c", ".h", ".rs"):
                shutil.copyfile(file, source / file.name)
        if self.driver:
            for ours, name in ((self.driver, "test_driver.c"), ("test_sample.h", "test_sample.h")):
                shutil.copyfile(Path(__file__).parent / "drivers" / ours, source / name)
        (source / "Makefile").write_text(
            (C_MAKEFILE if self.driver else RUST_MAKEFILE).format(sources=self.sources)
        )


ZLIB = "adler32.c crc32.c deflate.c inffast.c inflate.c inftrees.c trees.c zutil.c compress.c uncompr.c"
BZIP2 = "blocksort.c bzlib.c compress.c crctable.c decompress.c huffman.c randtable.c"
PACKAGES = {
    "zlib": Package("libz-sys", "1.1.33", "src/zlib", ZLIB, "zlib.c"),
    "bzip2": Package("bzip2-sys", "0.1.13", "bzip2-1.0.8", BZIP2, "bzip2.c"),
    "lz4": Package("lz4-sys", "1.11.1", "liblz4/lib", "lz4.c lz4hc.c lz4frame.c xxhash.c", "lz4.c"),
    "strsim": Package("strsim", "0.11.1", "src", "lib.rs"),
    "shell-words": Package("shell-words", "1.1.1", "src", "lib.rs"),
}
