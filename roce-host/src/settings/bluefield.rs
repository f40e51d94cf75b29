//! Which side of a BlueField runs its ports.

use mlxreg_sys::Register;
use mlxreg_sys::reg::mgir;

use crate::Scope;
use crate::access::Io;

/// Why a BlueField's port is not ours to change. `None` for any other card, in NIC mode, and on
/// a machine that could be the Arm side itself.
pub fn advice(io: &mut Io) -> Option<&'static str> {
    if io.device.scope != Scope::Port
        || !io.device.model.starts_with("BlueField")
        || cfg!(target_arch = "aarch64")
    {
        return None;
    }
    let is_dpu = io
        .get(Register::new(&mgir::LAYOUT))
        .ok()?
        .get(mgir::EC_OFFLOAD_ENGINE_DISABLED)
        == 0;
    is_dpu.then_some("this BlueField is in DPU mode, where its port is set up from the Arm side")
}
