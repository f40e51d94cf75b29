//! Set up NVIDIA ConnectX and BlueField (mlx5) NICs for RoCE, with exact undo.
