//! Access registers of NVIDIA ConnectX and BlueField (mlx5) NICs, without MFT.
//!
//! [`reg`] has each register's fields, [`open`] finds the best [`Route`] to a PCI function's
//! firmware, and a [`Device`] joins the two. This turns on priority flow control for priority 3:
//!
//! ```no_run
//! use mlxreg_sys::{Device, Register, reg::pfcc};
//!
//! let pci = "0000:3b:00.0";
//! let mut card = Device::new(pci, mlxreg_sys::open(pci, None)?);
//!
//! let mut request = pfcc::unchanged().with(pfcc::PPTX_MASK_N, 0).with(pfcc::PPRX_MASK_N, 0);
//! for field in [pfcc::PRIO_MASK_TX, pfcc::PRIO_MASK_RX, pfcc::PFCTX, pfcc::PFCRX] {
//!     request = request.with(field, 1 << 3);
//! }
//! card.set(request)?; // Global pause goes off too, as the two exclude each other.
//!
//! let state = card.get(Register::new(&pfcc::LAYOUT))?;
//! println!("PFC {:#010b} through {}", state.get(pfcc::PFCTX), card.kind());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! The calling thread's signals are blocked while it holds a hardware semaphore. A process that
//! dies with one all the same (SIGKILL, or a fatal signal taken by another thread) leaves a record
//! under `/run/roce-host`, by which the next access knows the semaphore as ours and frees it.

#![warn(missing_docs)]

mod device;
mod error;
mod layout;
pub mod reg;
mod register;
mod route;

pub use device::Device;
pub use error::{Cause, Error, Semaphore, TooWide};
pub use layout::{Access, Field, Layout};
pub use register::Register;
pub use route::open::{clear_semaphores, open, pci_of_node, with_fallback};
pub use route::{Method, Route, RouteKind, UnknownRoute, gateway};
