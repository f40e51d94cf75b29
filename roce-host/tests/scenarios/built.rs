//! The scenarios on kernel modules that the user has built for Debian 12's kernel.

use roce_lab::Options;

use crate::everywhere::{lossless_and_back, run};
use crate::guest::Guest;
use crate::lab::{WITNESSES, keeps_step, old_kernel, whole_suite_on};
use crate::rig::Rig;
use crate::sim::Sim;
use crate::{bond, vfs};

/// A guest with the user's modules, which must include `module`.
fn with(module: &str) -> Options {
    let folder = std::env::var_os("ROCE_LAB_MODULES");
    let folder =
        folder.unwrap_or_else(|| panic!("ROCE_LAB_MODULES must name the folder of {module}.ko"));
    Options {
        modules: Some(folder.into()),
        ..old_kernel()
    }
}

mod ofed {
    use super::*;

    fn boot(choose: impl FnOnce(&mut Options)) -> Guest {
        let mut options = with("mlx_compat");
        choose(&mut options);
        let guest = Guest::boot(options, "gateway");
        guest.ok("ls /sys/module/mlx_compat /sys/class/net/eth0/ecn");
        guest
    }

    #[test]
    #[ignore = "needs NVIDIA's driver"]
    fn the_whole_suite() {
        whole_suite_on(&boot(|_| {}));
    }

    #[test]
    #[ignore = "needs NVIDIA's driver"]
    fn the_tools_and_the_simulator_agree() {
        let guest = boot(|_| {});
        run(&guest, &WITNESSES[..2]);
        guest.reset();
        keeps_step(&guest, Sim::of(1, "ofed"));
    }

    #[test]
    #[ignore = "needs NVIDIA's driver"]
    fn a_hardware_bond() {
        bond::all(&boot(|options| options.dual_port = true));
    }

    #[test]
    #[ignore = "needs NVIDIA's driver"]
    fn virtual_functions() {
        vfs::all(&boot(|options| options.vfs = 2));
    }
}

mod mstflint {
    use super::*;

    #[test]
    #[ignore = "needs mstflint's kernel module"]
    fn the_whole_suite() {
        whole_suite_on(&Guest::boot(with("mstflint_access"), "module"));
    }

    #[test]
    #[ignore = "needs mstflint's kernel module"]
    fn under_lockdown() {
        let options = Options {
            lockdown: true,
            ..with("mstflint_access")
        };
        let guest = Guest::boot(options, "module");
        guest.ok(r"grep -F '[integrity]' /sys/kernel/security/lockdown");
        guest.ok("env -u ROCE_HOST_ROUTE roce-host show | grep 'registers by module'");
        run(&guest, &[("lossless and back", lossless_and_back)]);
    }
}
