//! Each kind of guest is what its option says.

use roce_lab::{Kernel, Lab, Options, Shutdown};
use roce_sim::Quirk;

fn boot(choose: impl FnOnce(&mut Options)) -> Lab {
    let mut options = Options::default();
    choose(&mut options);
    Lab::boot(options).unwrap()
}

#[test]
#[ignore = "boots QEMU"]
fn the_old_kernel_under_lockdown_has_dcb_but_no_gateway() {
    let lab = boot(|options| (options.kernel, options.lockdown) = (Kernel::V6_1, true));
    assert!(lab.ok("uname -r").starts_with("6.1."));
    let mstreg = lab.run("mstreg -d 01:00.0 --reg_name ROCE_ACCL --get");
    assert!(mstreg.stderr.contains("not permitted"), "{mstreg:?}");
    lab.ok("dcb pfc set dev eth0 prio-pfc 3:on");
    assert_eq!(lab.card(0, |card| card.ports[0].settings.flow.pfc()), 0x08);
}

#[test]
#[ignore = "boots QEMU twice, with systemd"]
fn systemd_runs_udev_and_polkit_and_stops_services_on_reboot() {
    let mut lab = boot(|options| options.systemd = true);
    assert_eq!(lab.ok("systemctl is-system-running --wait"), "running\n");
    assert_eq!(lab.ok("ls /sys/class/infiniband"), "rocep1s0\n");
    let refused = lab.run("runuser -u user -- systemctl --no-ask-password stop dbus");
    assert!(refused.stderr.contains("authentication"), "{refused:?}");
    lab.ok("systemd-run -p 'ExecStop=touch /root/stopped' sleep infinity");
    lab.reboot(Shutdown::Clean).unwrap();
    lab.ok("test -f stopped");
}

#[test]
#[ignore = "boots QEMU, and builds kernel modules on first use"]
fn fwctl_opens_after_a_reload() {
    let lab = boot(|options| options.fwctl = true);
    lab.reload_driver().unwrap();
    lab.ok("exec 3<>/dev/fwctl/fwctl0");
}

#[test]
#[ignore = "boots QEMU twice"]
fn a_replacement_card_has_the_same_quirks() {
    let mut lab = boot(|options| options.quirks = vec![Quirk::NoBufferOwner]);
    lab.replace_card_at_reboot(0);
    lab.reboot(Shutdown::PowerCut).unwrap();
    assert!(lab.card(0, |card| card.quirks.contains(&Quirk::NoBufferOwner)));
}

#[test]
#[ignore = "builds the guest on first use"]
fn a_folder_without_modules_for_the_kernel_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = || {
        let mut run = std::process::Command::new(env!("CARGO_BIN_EXE_roce-lab"));
        let run = run.arg("--modules").arg(folder.path()).args(["--", "true"]);
        let output = run.output().unwrap();
        assert_eq!(output.status.code(), Some(125));
        String::from_utf8(output.stderr).unwrap()
    };
    assert!(refusal().contains("holds no .ko file"));
    std::fs::write(folder.path().join("junk.ko"), "junk").unwrap();
    assert!(refusal().contains("junk.ko is built for no kernel"));
}

#[test]
fn fwctl_under_lockdown_is_refused_before_booting() {
    let options = Options {
        fwctl: true,
        lockdown: true,
        ..Options::default()
    };
    let error = Lab::boot(options).err().unwrap();
    assert!(error.to_string().contains("unsigned"), "{error}");
}
