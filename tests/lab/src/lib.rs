//! Boots the stock Linux mlx5 drivers on an emulated ConnectX.
