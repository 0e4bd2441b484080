use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use fleetramp_model::finding::Code;

use super::Lab;
use crate::harness::finding;
use crate::processes::wait_for;

/// h2 and h3 run sshd, and h4 does not.
#[test]
#[ignore = "needs root and OpenSSH"]
fn workers_start_through_real_ssh_and_a_refusal_is_quoted() {
    let mut lab = Lab::up();
    let folder = lab.scratch.path("").display().to_string();
    assert!(
        Command::new("ssh-keygen")
            .args(["-q", "-t", "ed25519", "-N", "", "-f", &format!("{folder}key")])
            .status()
            .unwrap()
            .success()
    );
    lab.scratch.write(
        "sshd_config",
        format!("HostKey {folder}key\nAuthorizedKeysFile {folder}key.pub\nStrictModes no\nUsePAM yes\n"),
    );
    for host in ["h2", "h3"] {
        // Its own /run keeps sshd's folders off the machine.
        let script = format!(
            "mount -t tmpfs run /run && mkdir /run/sshd && exec /usr/sbin/sshd -f {folder}sshd_config -o PidFile={folder}{host}.pid"
        );
        assert!(
            lab.command(&format!("exec {host} unshare --mount sh -c"))
                .arg(script)
                .status()
                .unwrap()
                .success()
        );
        wait_for("sshd", || lab.scratch.path(&format!("{host}.pid")).exists().then_some(()));
    }
    // fleetramp's own ssh command runs, with the test's key in place of the user's configuration.
    let options = format!(
        "-F none -i {folder}key -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o LogLevel=ERROR"
    );
    lab.scratch.write("bin/ssh", format!("#!/bin/sh\nexec /usr/bin/ssh {options} \"$@\"\n"));
    std::fs::set_permissions(lab.scratch.path("bin/ssh"), PermissionsExt::from_mode(0o755)).unwrap();
    lab.scratch.prefix.insert(1, format!("PATH={folder}bin:{}", std::env::var("PATH").unwrap()));

    let flags =
        "--backend tcp --profile prolog --only collective --size 1M --duration 100ms --allow-missing 1";
    let result = lab.scratch.run(&format!("ramp --json --nodes h[2-4] {flags}")).result(0);
    assert_eq!(result.steps[0].nodes, "h[2-3]", "{:#?}", result.findings);
    assert!(
        finding(&result, Code::NodeUnreachable)
            .message
            .contains("ssh: connect to host h4 port 22: Connection refused")
    );
}
