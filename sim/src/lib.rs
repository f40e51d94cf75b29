//! A simulated Linux host with mlx5 NICs: a firmware model and the driver above it.
