use serde_json::json;

use super::{AWKWARD, Target, each, on_every_target};
use crate::parts;

on_every_target!(commands, jobs, questions);

fn commands(target: &Target) {
    target.write(&format!("{AWKWARD}/file"), b"\xff");
    let call = json!({"command": "cat file; echo $TMPDIR >&2; exit 3", "cwd": target.path(AWKWARD)});
    let result = target.fails("linux_run_command", call, "exit 3");
    assert_eq!((&result["exit_code"], &result["stdout_base64"]), (&json!(3), &json!("/w==")));
    assert_eq!(result["stderr"], format!("{}\n", target.home.display()));
    target.fails(
        "linux_run_command",
        json!({"command": "sleep 300", "timeout": 0.2}),
        "linux_run_in_background",
    );
    assert_eq!(
        target.asks("linux_run_command", json!({"command": "ls | wc", "cwd": "/"})),
        "cd / && ls | wc"
    );

    let long = target.ok("linux_run_command", json!({"command": "seq 100000"}));
    let shown = long["stdout"].as_str().unwrap();
    assert!(shown.starts_with("1\n2\n") && shown.ends_with("\n100000\n") && !shown.contains("\n50000\n"));
    let page =
        target.ok("linux_read_output", json!({"output": long["output"], "start_line": 50000, "lines": 2}));
    assert_eq!(each(&page["lines"], "text"), ["50000", "50001"]);
    let found = target.ok("linux_read_output", json!({"output": long["output"], "pattern": "^7{4,}$"}));
    assert_eq!(each(&found["lines"], "line"), [7777, 77777]);
    target.fails("linux_read_output", json!({"output": "../../../etc/passwd"}), "No output has the handle");
}

fn jobs(target: &Target) {
    let command = "grep SigIgn /proc/self/status; pwd; echo $TMPDIR; exec sleep 31234";
    let started = target.ok("linux_run_in_background", json!({"command": command, "cwd": "/proc"}));
    let (job, pid) = (json!({"job": started["job"]}), &started["pid"]);
    let log = parts::eventually("the job's output", || {
        let log = target.ok("linux_read_job", job.clone())["log"].as_str().unwrap().to_owned();
        log.ends_with(&format!("/proc\n{}\n", target.home.display())).then_some(log)
    });
    let ignored = u64::from_str_radix(log.split_whitespace().nth(1).unwrap(), 16).unwrap();
    let own = std::fs::read_to_string("/proc/self/status").unwrap();
    let inherited =
        u64::from_str_radix(own.split("SigIgn:").nth(1).unwrap().split_whitespace().next().unwrap(), 16);
    assert_eq!(ignored & 2 & !inherited.unwrap(), 0, "the job is deaf to SIGINT");
    let listed = target.ok("linux_get_processes", json!({"filter": "SLEEP 31234"}));
    let process = listed["processes"].as_array().unwrap().iter().find(|it| it["pid"] == *pid).unwrap();
    assert!(process["command"] == "sleep 31234" && process["rss_kb"].as_u64() > Some(0), "{process}");

    let failing = json!({"command": "echo no; exit 4", "log_path": target.path(AWKWARD)});
    target.call("linux_run_in_background", &failing, &[]);
    parts::eventually("the second job's end", || {
        let jobs = &target.ok("linux_list_jobs", json!({}))["jobs"];
        (each(jobs, "running") == [true, false] && jobs[1]["exit_code"] == 4).then_some(())
    });
    assert_eq!(target.read(AWKWARD), b"no\n");
    assert_eq!(target.ok("linux_stop_job", job)["running"], false);
    assert!(std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty());
    target.fails("linux_stop_job", json!({"job": 99}), "no job 99");
}

fn questions(target: &Target) {
    assert!(
        target.ok("linux_which", json!({"binary": "sleep"}))["path"]
            .as_str()
            .unwrap()
            .ends_with("/bin/sleep")
    );
    target.fails("linux_which", json!({"binary": AWKWARD}), "not in the target's PATH");
    target.write("big/file", vec![1; 1 << 20]);
    let usage = target.ok("linux_disk_usage", json!({"path": "~/big"}));
    assert!(usage["path_kb"].as_u64().is_some_and(|kb| kb > 0 && kb < 2048), "{usage}");
    assert!(usage["filesystems"][0]["total_kb"].as_u64() > Some(1024), "{usage}");
    assert!(target.ok("systemd_get_uptime", json!({}))["uptime_seconds"].as_f64() > Some(0.0));

    // A container may keep the kernel's log to itself.
    if std::process::Command::new("dmesg")
        .output()
        .is_ok_and(|it| it.status.success() && !it.stdout.is_empty())
    {
        let entries = &target.ok("linux_kernel_log", json!({"lines": 1}))["entries"];
        assert!(entries[0]["priority"].is_u64() && entries[1].is_null(), "{entries}");
    }
}
