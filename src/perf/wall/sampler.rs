//! The command that runs the sampler on the target.

use serde_json::json;

pub const USUAL_HERTZ: u32 = 99;

/// Each imports only those before it.
const MODULES: [(&str, &str); 3] = [
    ("wall_threads", include_str!("wall_threads.py")),
    ("wall_processes", include_str!("wall_processes.py")),
    ("wall_sampler", include_str!("wall_sampler.py")),
];

/// It still lacks what to watch, which perf's command may come before.
pub fn command(file: &str, hertz: u32) -> Vec<String> {
    // JSON's strings and lists are Python's too. gdb wants it all on one line.
    let code = format!(
        "import sys, types; [exec(code, vars(sys.modules.setdefault(name, types.ModuleType(name)))) for name, code in \
         {}]; sys.modules['wall_sampler'].main()",
        json!(MODULES)
    );
    ["sh", "-c", include_str!("launch.sh"), "sh", &code, file, &hertz.to_string()].map(String::from).into()
}
