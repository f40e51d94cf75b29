//! The arguments of `mlxreg` and `doRoCE.sh`, translated into profiles.

pub mod doroce;
pub mod reg;
