//! The checks of PCIe and the GPUs.
