//! Access registers of NVIDIA ConnectX and BlueField (mlx5) NICs, without MFT.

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
pub use route::{Method, Route, RouteKind, UnknownRoute};
