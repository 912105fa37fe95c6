use serde_json::json;

use super::{Target, each};
use crate::parts;
use crate::support::machines;

#[test]
fn services_are_run_and_read_on_a_real_systemd() {
    let Some(system) = machines::booted_system() else { return };
    let server = &system.0;
    let target = Target::behind(server, &format!("bob@127.0.0.1:{}", server.port));
    let (pump, broken) = (json!({"service_name": "pump"}), json!({"service_name": "broken.service"}));
    target.fails("systemd_get_service_status", json!({"service_name": "dor"}), "Did you mean `door`?");
    target.fails("systemd_stop_service", json!({"service_name": "*"}), "not the name of a service");
    let unit = |name: &str, text: &str| std::fs::write(server.dir().join("units").join(name), text).unwrap();
    let install = "[Install]\nWantedBy=multi-user.target";
    unit(
        "pump.service",
        &format!("[Service]\nExecStart=sh -c 'printf \"ready\\\\033\\\\n\"; exec sleep 999'\n{install}"),
    );
    unit("broken.service", "[Service]\nType=oneshot\nExecStart=sh -c 'exit 7'");
    target.ok("systemd_daemon_reload", json!({}));

    assert_eq!(target.asks("systemd_start_service", pump.clone()), "sudo systemctl start -- pump");
    let started = target.ok("systemd_start_service", pump.clone());
    assert_eq!((&started["active"], &started["enabled"]), (&json!("active"), &json!("disabled")));
    assert_eq!(target.ok("systemd_get_service_status", pump.clone())["main_pid"], started["main_pid"]);
    assert_eq!(target.ok("systemd_read_journal", pump.clone())["partial"], true);
    parts::eventually("the journal", || {
        let entries =
            &target.ok("systemd_read_journal", json!({"service_name": "pump", "sudo": true}))["entries"];
        let entry = entries.as_array().unwrap().iter().find(|entry| entry["message"] == "ready\x1b")?;
        assert_eq!((&entry["pid"], &entry["priority"]), (&started["main_pid"], &json!(6)));
        Some(())
    });
    let restarted = target.ok("systemd_restart_service", pump.clone());
    assert!(restarted["main_pid"].is_u64() && restarted["main_pid"] != started["main_pid"]);
    assert_eq!(target.ok("systemd_enable_service", pump.clone())["enabled"], "enabled");
    assert_eq!(target.ok("systemd_disable_service", pump.clone())["enabled"], "disabled");
    assert_eq!(target.ok("systemd_stop_service", pump)["active"], "inactive");

    let failed = target.fails("systemd_start_service", broken, "broken.service failed");
    assert_eq!((&failed["active"], &failed["exit_code"]), (&json!("failed"), &json!(7)));
    let services = &target.ok("systemd_list_services", json!({}))["services"];
    assert!(services[0]["active"] == "failed" && each(services, "name").contains(&&json!("door.service")));
}
