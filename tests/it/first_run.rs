//! What someone meets who has just started backtrail in their project.

use std::process::Command;

use crate::parts::require;
use crate::support::run::{Ran, Sandbox};
use crate::support::terminal::Terminal;

const CRASH: &str = "int main(int count, char **words)\n{\n    return *words[count];\n}\n";
const CMAKE: &str = "cmake_minimum_required(VERSION 3.19)\nproject(app C)\nenable_testing()\nadd_executable(app app.c)\n\
                     add_test(NAME fine COMMAND true)\nadd_test(NAME \"no words\" COMMAND app)\n";
const MESON: &str =
    "project('app', 'c')\ntest('fine', find_program('true'))\ntest('crashes', executable('app', 'app.c'))\n";
const CARGO: &str =
    "[package]\nname = 'app'\nversion = '0.1.0'\nedition = '2021'\n[profile.release]\nstrip = true\n";

fn shell(sandbox: &Sandbox, script: &str) {
    let mut command = Command::new("sh");
    command.args(["-c", script]).current_dir(sandbox.dir());
    for inherited in ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"] {
        command.env_remove(inherited);
    }
    Ran::of(&mut command).expect(0);
}

fn project(files: &[(&str, &str)], set_up: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, content) in files {
        sandbox.write(name, content);
    }
    shell(&sandbox, set_up);
    sandbox
}

/// Runs the command that loading `program` advises, after which its fault must have a line.
#[track_caller]
fn gains_debug_info(sandbox: &Sandbox, program: &str, place: &str) {
    let advice = sandbox.run(&["ask", "why?", "--no-tools", "--", program]).stderr;
    let command = advice.lines().find_map(|line| line.split_once("To build it with debug info: "));
    shell(sandbox, command.unwrap_or_else(|| panic!("no command in {advice}")).1);
    sandbox.run(&["triage", "--", program]).expect(1).says(&[place]);
}

#[test]
fn a_cmake_project_offers_the_test_that_failed_until_it_passes() {
    require!("gdb", "gcc", "tmux", "cmake", "make");
    let set_up = "cmake -B out/debug && cmake --build out/debug && ! ctest --test-dir out/debug";
    let sandbox = project(&[("app.c", CRASH), ("CMakeLists.txt", CMAKE)], set_up);
    sandbox.run(&["triage", "--", "out/debug/app"]).expect(1).says(&["cmake -DCMAKE_BUILD_TYPE=Debug ."]);
    gains_debug_info(&sandbox, "out/debug/app", "app.c:3");

    let ide = Terminal::start(&sandbox, &[], (120, 30));
    ide.wait_for("1  Explain the test no words").wait_for("2  Step through ./out/debug/app\n[1]").keys("1");
    ide.wait_for("Why does the test `no words` fail?").wait_for("app.c:3").quit();

    shell(&sandbox, "ctest --test-dir out/debug -R fine");
    let ide = Terminal::start(&sandbox, &[], (120, 30));
    ide.wait_for("1  Run `ctest --test-dir ./out/debug`").wait_for("none of these").keys("2");
    ide.wait_for("Type the arguments").enter("'a b' c").wait_for("STOPPED").wait_for("count = 3").quit();
}

#[test]
fn meson_and_cargo_projects_offer_theirs_and_none_has_to_be_taken() {
    require!("gdb", "gcc", "tmux", "meson", "cargo");
    let set_up = "meson setup --buildtype plain build && ! meson test -C build";
    let sandbox = project(&[("app.c", CRASH), ("meson.build", MESON)], set_up);
    let ide = Terminal::start(&sandbox, &[], (120, 30));
    ide.wait_for("crashes, which failed in the last `meson test -C ./build`");
    ide.wait_for("2  Step through ./build/app\n[1]").keys("n").wait_for("Ask a question").quit();
    gains_debug_info(&sandbox, "build/app", "app.c:3");

    let main = "fn main() {\n    unsafe { std::ptr::write_volatile(8 as *mut u8, 1) }\n}\n";
    let sandbox = project(&[("src/main.rs", main), ("Cargo.toml", CARGO)], "cargo build --release --offline");
    let ide = Terminal::start(&sandbox, &[], (120, 30));
    ide.wait_for("1  Run `cargo test`").wait_for("2  Step through ./target/release/app\n[1]").keys("Escape");
    ide.wait_for("Ask a question").quit();
    gains_debug_info(&sandbox, "target/release/app", "main.rs:2");
}

#[test]
fn ask_gives_the_program_what_is_piped_into_it() {
    require!("gdb", "gcc");
    let source = "#include <stdio.h>\nint main(void)\n{\n    return 100 / (getchar() - 'x');\n}\n";
    let sandbox = project(&[("app.c", source)], "gcc -g app.c -o app");
    let mut piped = Command::new("sh");
    // The producer is slower than backtrail's patience with a pipe that nobody prints to.
    let line = "{ sleep 3; echo x; } | \"$0\" ask 'why does it crash?' -- ./app";
    piped.args(["-c", line, crate::support::run::BINARY]);
    Ran::of(piped.current_dir(sandbox.dir()).env_clear().envs(sandbox.variables()))
        .says(&["division-by-zero"]);
}
