//! Inlined frames and their lines, wherever the build put its debug info.

use std::process::Command;

use serde_json::json;

use super::{Rig, marked_line};
use crate::support::run::Ran;

const STACK: &str = ";digest::{lambda}::operator();mixer::stir ";

#[test]
fn over_ssh_split_and_compressed_debug_info_gives_the_inlined_frames_and_the_headers_line() {
    let Some(rig) = Rig::over_ssh() else { return };
    let program = rig.home.compile("slow/inlined.cpp", &["-O2", "-gsplit-dwarf"]);
    let shell =
        |script| Ran::of(Command::new("sh").args(["-ec", script]).current_dir(rig.home.dir())).expect(0);
    shell(
        "objcopy --only-keep-debug --compress-debug-sections=zstd inlined inlined.debug
         objcopy --strip-debug --add-gnu-debuglink=inlined.debug inlined",
    );
    let recorded = rig.tool("perf_record", json!({ "command": program })).expect(0).json();
    let (function, line) = (&recorded["functions"][0], &recorded["lines"][0]);
    assert_eq!(
        (&function["name"], &function["inlined"]),
        (&json!("mixer::stir"), &json!(true)),
        "{recorded:#}"
    );
    assert!(
        line["file"].as_str().unwrap().ends_with("/mixer.h") && line["line"] == marked_line("mixer.h", "HOT")
    );
    let lines = rig.tool("perf_hot_lines", json!({ "function": "digest" })).expect(0).json();
    assert_eq!(lines["lines"][0]["line"], marked_line("inlined.cpp", "CALL"));
    let export =
        || rig.home.run(&["flame", recorded["data_file"].as_str().unwrap(), "--folded", "-"]).expect(0);
    export().says(&[";digest;", STACK]);

    shell("rm ./*.dwo");
    assert!(
        !export().says(&["Inlined frames are missing for inlined", ".dwo is not on"]).stdout.contains(STACK)
    );
}
