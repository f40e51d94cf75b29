//! What becomes of files. Those that need root, mounts or a real device run only in a guest.

use crate::everywhere::{Scenario, assert_lossless};
use crate::guest::Guest;
use crate::rig::{Rig, assert_has};
use crate::sim::Sim;

pub const IN_A_GUEST: [Scenario<Guest>; 6] = [
    ("a link to /dev/null", a_device_is_not_replaced),
    ("a hidden /home", a_hidden_file_is_left_by_the_undo),
    ("owner and attributes", owner_and_attributes_are_kept),
    (
        "hard links on a full disk",
        a_full_disk_spares_a_linked_file,
    ),
    ("any umask", modes_in_a_guest),
    ("the lock", the_lock_needs_no_writable_disk),
];

fn a_device_is_not_replaced(guest: &Guest) {
    guest.ok("ln -s /dev/null /etc/nccl.conf");
    let why = "/etc/nccl.conf: not an ordinary file";
    assert_has(&guest.ok("roce-host apply lossless"), why);
    assert_lossless(guest);
    assert_has(&guest.expect(2, "roce-host apply --set nccl.tos=8"), why);
    guest.ok("roce-host rollback && test -c /dev/null && test -L /etc/nccl.conf");
}

fn a_hidden_file_is_left_by_the_undo(guest: &Guest) {
    guest.ok("echo '# site' >/home/user/nccl.conf && ln -s /home/user/nccl.conf /etc/nccl.conf");
    let before = guest.state();
    guest.ok("roce-host apply lossless");
    let hidden = "unshare -m sh -c 'mount -t tmpfs -o ro,mode=0 none /home && roce-host rollback'";
    assert_has(&guest.expect(4, hidden), "which this process cannot see");
    guest.ok("roce-host rollback");
    assert_eq!(guest.state(), before);
}

fn owner_and_attributes_are_kept(guest: &Guest) {
    // Owner rw, user 1234 r, group r, mask r, others nothing.
    let acl = "bytes.fromhex('02000000 01000600ffffffff 02000400d2040000 \
        04000400ffffffff 10000400ffffffff 20000000ffffffff')";
    let set = |path: &str, name: &str, value: &str| {
        guest.ok(&format!(
            r#"python3 -c "import os; os.setxattr('{path}', '{name}', {value})""#
        ))
    };
    let describe = || {
        guest.ok(r#"stat -Lc '%a %U %G' /etc/nccl.conf; cat /etc/nccl.conf; python3 -c "
import os
for name in sorted(os.listxattr('/etc/nccl.conf')): print(name, os.getxattr('/etc/nccl.conf', name))""#)
    };
    let round_trip = || {
        let before = describe();
        guest.ok("roce-host apply --set nccl.tos=unset && roce-host rollback");
        assert_eq!(describe(), before);
    };
    guest.ok(
        "mkdir /etc/site && cd /etc/site && echo NCCL_IB_TC=8 >nccl.conf
        chown user:user nccl.conf && chmod 640 nccl.conf && ln -s site/nccl.conf /etc/nccl.conf",
    );
    // A new file would inherit this.
    set("/etc/site", "system.posix_acl_default", acl);
    round_trip();
    set("/etc/nccl.conf", "system.posix_acl_access", acl);
    set("/etc/nccl.conf", "user.origin", "b'site'");
    set(
        "/etc/nccl.conf",
        "security.selinux",
        r"b'system_u:object_r:etc_t:s0\0'",
    );
    round_trip();
    guest.ok("rm -r /etc/site");
}

fn a_full_disk_spares_a_linked_file(guest: &Guest) {
    guest.ok(
        "mount -t tmpfs -o size=4k none /mnt && seq 2000 | head -c 4090 >/mnt/nccl.conf
        ln /mnt/nccl.conf /mnt/twin && ln -s /mnt/nccl.conf /etc/nccl.conf",
    );
    let before = guest.state();
    assert_has(
        &guest.expect(3, "roce-host apply --set nccl.tos=8"),
        "No space left",
    );
    assert_eq!(guest.state(), before);
    guest.ok("umount /mnt");
}

/// The modes of the folders, the locks and the other files that a first change makes.
fn assert_modes(rig: &impl Rig, umask: &str, places: &str) {
    let modes = rig.ok(&format!(
        "rm -rf {places}; (umask {umask}; roce-host apply lossless >/dev/null 2>&1) || exit
        find {places} -type d -printf 'folder %m\\n' -o -regex '.*lock\\|.*-locks/.*' -printf 'lock %m\\n' \
            -o -printf 'other %m\\n' | sort -u"
    ));
    assert_eq!(modes, "folder 755\nlock 600\nother 644\n", "umask {umask}");
}

fn modes_in_a_guest(guest: &Guest) {
    for umask in ["000", "077"] {
        assert_modes(
            guest,
            umask,
            "/var/lib/roce-host /run/roce-host /etc/nccl.conf",
        );
    }
}

#[test]
fn modes_do_not_depend_on_the_umask() {
    for umask in ["000", "077"] {
        assert_modes(&Sim::new(1), umask, "$ROOT/var $ROOT/etc/nccl.conf");
    }
}

fn the_lock_needs_no_writable_disk(guest: &Guest) {
    guest.ok(
        "mkdir /var/lib/roce-host && mount -t tmpfs -o size=1m,mode=755 none /var/lib/roce-host
        roce-host apply --set mtu=4200 && roce-host rollback",
    );
    let stranger =
        "setpriv --reuid user --regid user --clear-groups flock /var/lib/roce-host/lock true";
    assert_has(&guest.sh(stranger).stderr, "Permission denied");
    // Only a command that holds the lock gets as far as this answer.
    let answer = "no change to roll back";
    assert_has(
        &guest.expect(1, "cat /dev/zero >/var/lib/roce-host/filler"),
        "No space left",
    );
    assert_has(&guest.expect(2, "roce-host rollback"), answer);
    guest.ok("mount -o remount,ro /var/lib/roce-host");
    assert_has(&guest.expect(2, "roce-host rollback"), answer);
    guest.ok("umount /var/lib/roce-host");
}
