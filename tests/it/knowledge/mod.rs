//! The knowledge store, through `backtrail rag`, its tools and its panes.

mod build;
mod embedder;
mod follow;
mod search;

use serde_json::Value;

use crate::support::run::Sandbox;

trait Rag {
    /// `backtrail rag --json ARGS`, which must succeed.
    fn rag(&self, args: &[&str]) -> Value;
    /// The paths of the hits, best first.
    fn paths(&self, query: &[&str]) -> Vec<String>;
}

impl Rag for Sandbox {
    #[track_caller]
    fn rag(&self, args: &[&str]) -> Value {
        self.run(&[&["rag", "--json"], args].concat()).expect(0).json()
    }

    fn paths(&self, query: &[&str]) -> Vec<String> {
        let found = self.rag(&[&["query"], query].concat());
        found["hits"].as_array().unwrap().iter().map(|hit| hit["path"].as_str().unwrap().into()).collect()
    }
}

/// A folder `pump` with a header, its source and two pages.
fn pump() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(
        "pump/pump.h",
        "/** Starts it. Call pump_start once; pump_start is not idempotent. */\nint pump_start(int rpm);\n",
    );
    sandbox.write(
        "pump/src/pump.c",
        "#include \"pump.h\"\n\nint pump_start(int rpm)\n{\n    return rpm > 0;\n}\n",
    );
    sandbox.write(
        "pump/docs/care.md",
        "# Care\n\n## Winter\n\nDrain the housing before frost.\n\n## Oil\n\nChange it yearly.\n",
    );
    sandbox
        .write("pump/docs/wiring.md", "# Wiring\n\nThe brown lead takes 230 volts. Then call pump_start.\n");
    sandbox
}
