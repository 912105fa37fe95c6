//! `fix_try` and `fix_check`, and the builds and the tests that they find.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::gdb::Session;
use crate::parts::{self, require};
use crate::support::run::{Ran, Sandbox};
use crate::support::sshd::Sshd;

/// A folder `work` with a program in it, and a way to reach it.
struct Bench {
    home: Sandbox,
    flags: Vec<String>,
    _sshd: Option<Sshd>,
}

impl Bench {
    fn local() -> Self {
        Self { home: Sandbox::new(), flags: Vec::new(), _sshd: None }
    }

    fn over_ssh() -> Self {
        let sshd = Sshd::start();
        Self { home: Sandbox::new(), flags: sshd.flags(), _sshd: Some(sshd) }
    }

    /// Its `unshare` fails, as in a container.
    fn uncontained() -> Self {
        let mut bench = Self::local();
        bench.home.write("bin/unshare", "#!/bin/sh\necho 'unshare: Operation not permitted' >&2; exit 1\n");
        bench.shell("chmod +x ../bin/unshare");
        bench.set_variable("PATH", &format!("{}:{}", bench.home.path("bin"), std::env::var("PATH").unwrap()));
        bench
    }

    fn each() -> [Self; 3] {
        [Self::local(), Self::over_ssh(), Self::uncontained()]
    }

    fn set_variable(&mut self, name: &str, value: &str) {
        let config = std::fs::read_to_string(self.home.path("config.toml")).unwrap_or_default();
        let file = self.home.write("config.toml", format!("{config}target.env.{name} = {value:?}\n"));
        self.flags.extend(config.is_empty().then(|| format!("--config={file}")));
    }

    fn path(&self, name: &str) -> String {
        self.home.path(&format!("work/{name}"))
    }

    fn write(&self, name: &str, content: &str) {
        self.home.write(&format!("work/{name}"), content);
    }

    fn take(&self, name: &str) {
        self.write(name, &std::fs::read_to_string(parts::source(&format!("fix/{name}"))).unwrap());
    }

    fn shell(&self, script: &str) -> Ran {
        std::fs::create_dir_all(self.path("")).unwrap();
        let mut shell = Command::new("sh");
        // Under `cargo test` these would steer the cargo of a test's own project.
        for (name, _) in
            std::env::vars().filter(|(name, _)| name.starts_with("CARGO_") && name != "CARGO_HOME")
        {
            shell.env_remove(name);
        }
        Ran::of(shell.args(["-c", script]).current_dir(self.path(""))).expect(0)
    }

    fn session(&self, rest: &[&str]) -> Session {
        Session::start(
            &self.home,
            &[self.flags.clone(), vec![format!("--cwd={}", self.path(""))]].concat(),
            rest,
        )
    }

    /// `rest` ends with `-- PROGRAM`.
    fn try_patch(&self, patch: Value, rest: &[&str]) -> Ran {
        let (flags, folder) = (self.flags.iter().map(String::as_str), self.path(""));
        self.home.tool(
            "fix_try",
            patch,
            &flags.chain(["--cwd", &folder]).chain(rest.iter().copied()).collect::<Vec<_>>(),
        )
    }

    /// The verdict of `fix_check`, and how many other tests pass.
    fn check(&self, file: &str, new_text: &str, program: &str) -> String {
        let (flags, folder) = (self.flags.iter().map(String::as_str), self.path(""));
        let rest = Vec::from_iter(flags.chain(["--cwd", &folder, "--", program]));
        let checked = self.home.tool("fix_check", self.patch(file, 2, new_text), &rest).json();
        format!("{} {}", checked["verdict"].as_str().unwrap(), checked["passing"])
    }

    fn patch(&self, file: &str, line: u32, new_text: &str) -> Value {
        json!({"path": self.path(file), "line": line, "new_text": new_text})
    }

    /// Each file's content and time.
    fn files(&self) -> BTreeMap<PathBuf, (Vec<u8>, std::time::SystemTime)> {
        let read = |path: &Path| Some((std::fs::read(path).ok()?, path.metadata().ok()?.modified().ok()?));
        let paths = glob::glob(&self.path("**/*")).unwrap().flatten();
        paths.filter_map(|path| Some((path.clone(), read(&path)?))).collect()
    }
}

#[test]
fn the_program_keeps_the_flags_that_it_was_built_with() {
    require!("gcc", "gdb", "sshd");
    for bench in Bench::each() {
        bench.take("rate.c");
        bench.shell(r#"gcc -g -O1 -DRATE=20 -DUNIT='"litre"' -DLOUD rate.c -o rate"#);
        let tried =
            bench.try_patch(bench.patch("rate.c", 15, "level = &usual;"), &["--", "./rate"]).expect(0).json();
        assert_eq!((&tried["verdict"], &tried["kept"]), (&json!("gone"), &json!(true)));
        bench.shell("./rate; cat rate.c").says(&["4 rate 20\nunit litre\nloud\n", "    level = &usual;"]);
        assert_eq!(bench.files().len(), 2);
    }
}

#[test]
fn flags_that_cannot_be_found_out_are_asked_for() {
    require!("gcc", "gdb");
    let bench = Bench::local();
    let build = "gcc -g '-DRATE=usual*usual+7' rate.c -o rate";
    bench.take("rate.c");
    bench.shell(build);
    let (patch, before) = (bench.patch("rate.c", 15, "level = &usual;"), bench.files());
    bench.try_patch(patch.clone(), &["--", "./rate"]).expect(1).says(&["other flags", "--build"]);
    bench.try_patch(patch.clone(), &["--build", "cd work; gcc -g rate.c -o rate", "--", "./rate"]).expect(1);
    assert!(bench.files() == before);
    bench.try_patch(patch, &["--build", &format!("cd work; {build}"), "--", "./rate"]).expect(0);
    bench.shell("./rate").says(&["4 rate 23"]);
}

#[test]
fn an_input_that_an_earlier_run_consumed_does_not_make_the_fault_gone() {
    require!("gcc", "gdb", "sshd");
    for bench in [Bench::local(), Bench::over_ssh()] {
        bench.take("spool.c");
        bench.write("spool/job", "no address");
        bench.shell("gcc -g spool.c -o app");
        let mut session = bench.session(&["--", "./app", "spool"]);
        session.call("triage", json!({})).says("null-dereference");
        let before = bench.files();
        assert_eq!(before.len(), 2, "the real run has taken the job");
        for harmless in ["char *at = strchr(line, '@'); /* mended */", "char *at = strrchr(line, '@');"] {
            session.fails("fix_try", bench.patch("spool.c", 12, harmless), "does not mend it");
        }
        assert!(bench.files() == before);
        session.call("fix_try", bench.patch("spool.c", 12, "char *at = line;")).says("The fault is gone");
    }
}

#[test]
fn without_containment_a_consumed_input_is_copied_or_noticed() {
    require!("gcc", "gdb");
    let bench = Bench::uncontained();
    bench.take("spool.c");
    bench.write("spool/job", "no address");
    bench.home.write("elsewhere/job", "no address");
    bench.shell("gcc -g spool.c -o app");
    let (patch, before) = (bench.patch("spool.c", 12, "char *at = strrchr(line, '@');"), bench.files());
    let verdict =
        |spool| bench.try_patch(patch.clone(), &["--", "./app", spool]).expect(1).json()["verdict"].take();
    assert_eq!([verdict("spool"), verdict(&bench.home.path("elsewhere"))], ["remains", "unjudged"]);
    bench.try_patch(patch, &["--approve", "read-only", "--", "./app"]).expect(1).says(&["Denied"]);
    assert!(bench.files() == before);
}

#[test]
fn a_worse_unjudged_or_broken_patch_leaves_nothing_behind() {
    require!("gcc", "gdb", "sshd");
    for bench in [Bench::local(), Bench::over_ssh()] {
        bench.take("rate.c");
        bench.take("spool.c");
        bench.shell("gcc -g rate.c -o rate; gcc -g spool.c -o app");
        let before = bench.files();
        for (program, patch, verdict) in [
            ("./rate", bench.patch("rate.c", 15, "__builtin_abort();"), "changed"),
            ("./rate", bench.patch("rate.c", 15, "level = ;"), "broke_build"),
            ("./app", bench.patch("spool.c", 10, "return puts(line) < 0;"), "unjudged"),
        ] {
            let tried = bench.try_patch(patch, &["--", program]).expect(1).json();
            assert_eq!((&tried["verdict"], &tried["kept"]), (&json!(verdict), &json!(false)), "{tried}");
        }
        assert!(bench.files() == before);
    }
}

#[test]
fn a_kill_halfway_leaves_nothing_behind() {
    require!("gcc", "gdb", "sshd");
    for bench in Bench::each() {
        bench.take("rate.c");
        bench.shell("gcc -g rate.c -o rate");
        let (before, mark) = (bench.files(), format!("600.{}", parts::free_port()));
        let mut patch = bench.patch("rate.c", 15, "level = &usual;");
        let hang = format!("if grep -q '= &usual' rate.c; then sleep {mark}; fi");
        patch["command"] = format!("cd {} && gcc -g rate.c -o rate && {hang}", bench.path("")).into();
        let mut session = bench.session(&["--", "./rate"]);
        session.begin("fix_try", patch);
        let is_building = || {
            let mut lines = glob::glob("/proc/[0-9]*/cmdline").unwrap().flatten();
            lines.any(|file| {
                std::fs::read(file).is_ok_and(|line| line == format!("sleep\0{mark}\0").as_bytes())
            })
        };
        parts::eventually("the patched build", || is_building().then_some(()));
        session.server.0.kill().unwrap();
        let is_tidy =
            || !is_building() && glob::glob(&bench.home.path("tmp/backtrail-scratch*")).unwrap().count() == 0;
        parts::eventually("the end of the copy", || is_tidy().then_some(()));
        assert!(bench.files() == before);
    }
}

/// The fault is in a header, which only a shared library includes. `RATE` comes from the build.
fn library_project(bench: &Bench) {
    bench.write("include/level.h", "#define LEVEL 0\n");
    let library = "#include <stdio.h>\n#include \"level.h\"\nint usual = 4, *level = LEVEL;\n\
                   void show(void) { printf(\"%d rate %d in %s\\n\", *level, RATE, __FILE__); }\n";
    bench.write("src/show.c", library);
    bench.write("src/main.c", "void show(void);\nint main(void) { show(); return 0; }\n");
}

fn mends_the_library(bench: &Bench, file: &str, line: u32, new_text: &str, program: &str, command: &str) {
    let tried = bench.try_patch(bench.patch(file, line, new_text), &["--", program]).expect(0).json();
    assert!(tried["build"].as_str().unwrap().contains(command), "{tried}");
    bench.shell(program).says(&["4 rate 20"]);
}

#[test]
fn make_is_given_the_flags_of_its_command_line_again() {
    require!("gcc", "gdb", "make");
    for bench in [Bench::local(), Bench::uncontained()] {
        library_project(&bench);
        let rules = "CFLAGS = -O2\napp: src/main.c libshow.so\n\tgcc $(CFLAGS) $< -L. -lshow '-Wl,-rpath,$$ORIGIN' -o $@\n\
                     libshow.so: src/show.c\n\tgcc $(CFLAGS) -Iinclude -DRATE=20 -fPIC -shared $< -o $@\n";
        bench.write("Makefile", rules);
        bench.shell("make CFLAGS=-g");
        mends_the_library(
            &bench,
            "src/show.c",
            3,
            "int usual = 4, *level = &usual;",
            "./app",
            "make 'CFLAGS=-g",
        );
    }
}

#[test]
fn cmake_and_meson_build_again_as_they_are_configured() {
    require!("gcc", "gdb", "cmake", "make", "meson", "ninja");
    let cmake = "cmake_minimum_required(VERSION 3.13)\nproject(app C)\ninclude_directories(include)\n\
                 add_library(show SHARED src/show.c)\nadd_executable(app src/main.c)\ntarget_link_libraries(app show)\n";
    let meson = "project('app', 'c')\nshow = shared_library('show', 'src/show.c', include_directories: 'include')\n\
                 executable('app', 'src/main.c', link_with: show)\n";
    for (file, text, set_up, command) in [
        (
            "CMakeLists.txt",
            cmake,
            "cmake -B out '-DCMAKE_C_FLAGS=-g -DRATE=20' && cmake --build out",
            "cmake --build",
        ),
        ("meson.build", meson, "meson setup out -Dc_args=-DRATE=20 && ninja -C out", "ninja"),
    ] {
        for bench in [Bench::local(), Bench::uncontained()] {
            library_project(&bench);
            bench.write(file, text);
            bench.shell(set_up);
            mends_the_library(&bench, "include/level.h", 1, "#define LEVEL &usual", "out/app", command);
        }
    }
}

#[test]
fn a_script_is_replaced_by_the_list_of_commands_or_the_debug_info() {
    require!("gcc", "gdb");
    let compile = "gcc -g -Iinclude -DRATE=20 -c src/show.c";
    for has_list in [true, false] {
        let bench = Bench::local();
        library_project(&bench);
        let entry = |file, command| json!({"directory": bench.path(""), "file": file, "command": command});
        let list = json!([entry("src/show.c", compile), entry("src/main.c", "gcc -g -O2 -c src/main.c")]);
        if has_list {
            bench.write("compile_commands.json", &list.to_string());
        } else {
            bench.write(
                "src/show.c",
                &std::fs::read_to_string(bench.path("src/show.c")).unwrap().replace("RATE", "20"),
            );
        }
        bench.shell(&format!("{compile} && gcc -g -O2 -c src/main.c && gcc main.o show.o -o app"));
        mends_the_library(&bench, "include/level.h", 1, "#define LEVEL &usual", "./app", "-Iinclude");
    }
}

#[test]
fn cargo_builds_the_same_profile_again() {
    require!("gdb", "cargo");
    for mut bench in [Bench::local(), Bench::uncontained()] {
        bench.set_variable("RUSTUP_HOME", &parts::tool_home("RUSTUP_HOME"));
        let profile = "[profile.quick]\ninherits = 'dev'\nopt-level = 1\n";
        bench.write(
            "Cargo.toml",
            &format!("[package]\nname = 'app'\nedition = '2021'\n[workspace]\n{profile}"),
        );
        bench.write(
            "src/main.rs",
            "mod level;\nfn main() {\n    println!(\"{} rate 20\", level::get());\n}\n",
        );
        bench.write("src/level.rs", "pub fn get() -> u8 {\n    \"x\".parse().unwrap()\n}\n");
        bench.shell("CARGO_HOME=$PWD/../.cargo cargo build --offline --profile quick");
        mends_the_library(&bench, "src/level.rs", 2, "4", "target/quick/app", "cargo build --profile quick");
    }
}

#[test]
fn a_fix_of_a_crash_is_held_against_the_projects_own_tests() {
    require!("gcc", "gdb", "cmake", "make", "meson", "ninja");
    let make = "app: main.c share.c\n\tgcc -g main.c share.c -o app\n";
    let with_goal = format!("{make}check:\n\tgcc test/one.c share.c -o one && ./one\n");
    let cmake = "cmake_minimum_required(VERSION 3.13)\nproject(app C)\nenable_testing()\nadd_executable(app main.c share.c)\n\
                 add_executable(one test/one.c share.c)\nadd_test(one one)\nadd_test(red false)\n";
    let meson = "project('app', 'c')\nexecutable('app', 'main.c', 'share.c')\n\
                 test('one', executable('one', 'test/one.c', 'share.c'))\n";
    let guarded = ["broke_tests 0", "gone 1"];
    for (file, text, set_up, program, verdicts) in [
        ("Makefile", make, "make", "./app", ["gone 0", "gone 0"]),
        ("Makefile", &with_goal, "make", "./app", guarded),
        ("CMakeLists.txt", cmake, "cmake -B out -DCMAKE_C_FLAGS=-g && cmake --build out", "out/app", guarded),
        ("meson.build", meson, "meson setup out && ninja -C out", "out/app", guarded),
    ] {
        let bench = Bench::local();
        let calling =
            |code: &str| format!("int share(int, int);\nint main(int n, char **v) {{ return {code}; }}\n");
        bench.write("share.c", "int share(int total, int n) {\n    return total / n;\n}\n");
        bench.write("main.c", &calling("share(6, n - 1) < 0"));
        bench.write("test/one.c", &calling("share(6, 2) != 3"));
        bench.write(file, text);
        bench.shell(set_up);
        let before = bench.files();
        let patches = ["return total / (n + 1);", "return n ? total / n : 0;"];
        assert_eq!(patches.map(|it| bench.check("share.c", it, program)), verdicts, "{text}");
        assert!(bench.files() == before);
    }
}

#[test]
fn a_copy_with_the_sanitizers_that_dies_is_not_called_clean() {
    require!("gcc", "gdb");
    let bench = Bench::local();
    let init = |body: &str| format!("static void init(char **name) {{ {body} }}");
    let main = "int main(void) {\n    char **name = malloc(sizeof *name);\n    init(name);\n    return *name && **name;\n}";
    bench.write("app.c", &format!("#include <stdlib.h>\n{}\n{main}\n", init("*name = (char *)1;")));
    bench.shell("gcc -g app.c -o app");
    // New memory happens to hold zeros, but not under the sanitizers.
    for (body, verdict, is_clean) in [
        ("(void)name;", "changed", false),
        ("if (*name) __builtin_trap();", "gone", false),
        ("*name = 0;", "gone", true),
    ] {
        let program = ["--cwd", &bench.path(""), "--", "./app"];
        let checked = bench.home.tool("fix_check", bench.patch("app.c", 2, &init(body)), &program).json();
        assert_eq!(checked["verdict"], verdict, "{checked}");
        assert_eq!(checked["shows"].to_string().contains("no memory error"), is_clean, "{checked}");
    }
}

#[test]
fn a_fix_of_a_panic_is_held_against_cargo_test() {
    require!("gdb", "cargo");
    let mut bench = Bench::local();
    bench.set_variable("RUSTUP_HOME", &parts::tool_home("RUSTUP_HOME"));
    bench.write("Cargo.toml", "[package]\nname = 'app'\nedition = '2021'\n[workspace]\n");
    bench.write(
        "src/main.rs",
        "fn share(total: usize, n: usize) -> usize {\n    total / n\n}\n\
         fn main() { share(6, std::env::args().count() - 1); }\n#[test]\nfn one() { assert_eq!(share(6, 2), 3); }\n",
    );
    bench.shell("CARGO_HOME=$PWD/../.cargo cargo build --offline");
    let verdicts =
        ["total / (n + 1)", "total / n.max(1)"].map(|it| bench.check("src/main.rs", it, "target/debug/app"));
    assert_eq!(verdicts, ["broke_tests 0", "gone 1"]);
}
