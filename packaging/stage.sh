# shellcheck shell=bash disable=SC2034 # the variables are for deb and rpm
# Builds the programs and lays out the files that both packages hold, under $root.
# PROFILE chooses Cargo's profile.
set -euo pipefail
umask 022

profile=${PROFILE:-release}
target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
programs=$target/${profile/#dev/debug}
packages=$target/packages
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
summary='Set up NVIDIA ConnectX and BlueField NICs for RoCE, with exact undo'
description='A command that applies, checks and restores the RoCE settings of mlx5 NICs,
and an agent that keeps them in place and offers them on D-Bus.'

cargo build --locked --profile "$profile" --package roce-host --package roce-agent --package roce-manuals

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/root
share=$root/usr/share
mkdir -p "$packages" "$root/etc/roce-host"
install -Ds -t "$root/usr/bin" "$programs/roce-host" "$programs/roce-agent"
install -Dm 644 -t "$root/usr/lib/systemd/system" systemd/*.service
install -Dm 644 -t "$share/dbus-1/system.d" systemd/*.conf
install -Dm 644 -t "$share/polkit-1/actions" systemd/*.policy
install -Dm 644 -t "$share/doc/roce-host" LICENSE-* docs/*.md
"$programs/roce-manuals" "$share"
gzip -9n "$share"/man/man*/*
