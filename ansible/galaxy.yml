---
namespace: rocehost
name: roce
version: 0.1.0
description: Roll RoCE settings out to NVIDIA ConnectX and BlueField NICs, in batches that undo themselves
readme: README.md
authors: [The roce-host authors]
license: [MIT, Apache-2.0]
tags: [linux, networking, rdma, roce]
build_ignore: [tests, pyproject.toml, .ansible-lint]
