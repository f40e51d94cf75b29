//! Access registers of NVIDIA ConnectX and BlueField (mlx5) NICs, without MFT.
