use serde_json::json;

use super::{Target, each};
use crate::parts::require;
use crate::support::machines;
use crate::support::sshd::Sshd;

const BROKEN: &str = "int main(void) {\n    int unused;\n    return missing;\n}\n";

#[test]
fn gcc_builds_and_points_at_mistakes() {
    require!("sshd", "gcc", "g++");
    let server = Sshd::start();
    let target = Target::behind(&server, &server.target());
    let source = target.write("-it's $(x).c", BROKEN);
    let failed =
        target.fails("compiler_gcc", json!({"source": source, "output": "~/a", "flags": "-Wall"}), "1 error");
    let error = &failed["diagnostics"][0];
    assert_eq!([&error["file"], &error["line"], &error["column"]], [&json!(source), &json!(3), &json!(12)]);
    assert_eq!(each(&failed["diagnostics"], "severity"), ["error", "note", "warning"]);

    let source = target.write("link.c", "int f(void);\nint main(void) { return f(); }\n");
    let failed =
        target.fails("compiler_gcc", json!({"source": source, "output": "~/a"}), "undefined reference");
    assert_eq!(failed["diagnostics"][0]["line"], 2);

    let source =
        target.write("hello.txt", "extern \"C\" int puts(const char *);\nint main() { puts(WORD); }\n");
    target.ok(
        "compiler_gcc",
        json!({"source": source, "output": "~/a", "language": "c++", "flags": ["-DWORD=\"a b\""]}),
    );
    assert_eq!(target.ok("linux_run_command", json!({"command": "~/a"}))["stdout"], "a b\n");
}

#[test]
fn make_and_cmake_build_and_point_at_mistakes() {
    require!("sshd", "gcc", "make", "cmake");
    let server = Sshd::start();
    let target = Target::behind(&server, &server.target());
    let source = target.write("my app/main.c", BROKEN);
    target.write("my app/Makefile", "app: main.c\n\tgcc -o app main.c\n");
    let make = json!({"directory": "~/my app", "target": "app", "jobs": 2});
    assert_eq!(target.fails("compiler_make", make.clone(), "1 error")["diagnostics"][0]["file"], source);
    target.write("my app/main.c", "int main(void) { return 0; }\n");
    target.ok("compiler_make", make);
    assert!(target.read("my app/app").starts_with(b"\x7fELF"));

    let project = "cmake_minimum_required(VERSION 3.13)\nproject(app C)\nif(NOT NAME)\n  \
                   message(FATAL_ERROR \"no name\")\nendif()\nadd_executable(${NAME} main.c)\n";
    let lists = target.write("my app/CMakeLists.txt", project);
    let configure = |flags| json!({"source_dir": "~/my app", "build_dir": "~/out", "extra_flags": flags});
    let error = &target.fails("compiler_cmake_configure", configure(""), "1 error")["diagnostics"][0];
    assert_eq!(
        [&error["file"], &error["line"], &error["message"]],
        [&json!(lists), &json!(4), &json!("no name")]
    );
    target.ok("compiler_cmake_configure", configure("-DNAME=tool"));
    target.ok("compiler_cmake_build", json!({"build_dir": "~/out", "target": "tool", "jobs": 2}));
    assert!(target.read("out/tool").starts_with(b"\x7fELF"));
}

#[test]
fn a_board_says_what_it_lacks() {
    let Some(board) = machines::board() else { return };
    let target = Target::behind(&board, &board.target());
    target.fails("compiler_gcc", json!({"source": "a.c", "output": "a"}), "gcc is not installed");
    target.fails("systemd_list_services", json!({}), "does not run systemd");
}
