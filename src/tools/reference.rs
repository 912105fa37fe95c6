//! The tool reference, `docs/tools.md`, as the registry has it.

use super::{Catalog, arguments};
use crate::protocol::tool::{ToolSpec, group_of};

const INTRODUCTION: &str = "\
# Tools

The agent, `/TOOL_NAME` in the IDE, `backtrail tool NAME ARGS_JSON` and MCP clients all call these. `?` marks an
optional argument. The class shown is that of a usual call; [the gate](safety.md) judges each call by itself.
`backtrail tools --markdown` prints this page.
";

pub fn reference(catalog: &Catalog) -> String {
    let mut specs: Vec<&ToolSpec> = catalog.specs().collect();
    specs.sort_by_key(|spec| group_of(&spec.name));
    let mut page = INTRODUCTION.to_owned();
    for group in specs.chunk_by(|a, b| group_of(&a.name) == group_of(&b.name)) {
        page += &format!("\n## {}\n\n", group_of(&group[0].name));
        for spec in group {
            page +=
                &format!("- `{}` ({})  \n  {}\n", arguments::signature(spec), spec.class, spec.description);
            for (name, schema) in arguments::properties(spec) {
                if let Some(about) = schema["description"].as_str() {
                    page += &format!("  - `{name}`: {about}\n");
                }
            }
        }
    }
    page
}
