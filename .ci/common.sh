# shellcheck shell=bash
# What .ci/run and its jobs share.

# Outside the checkout, so that a fresh clone builds only the workspace's own crates.
CI_CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/roce-host-ci
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$CI_CACHE/target}

# Installs those of the Debian packages that are missing.
need() {
    local package missing=()
    for package; do
        dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null | grep -qx installed ||
            missing+=("$package")
    done
    if [ ${#missing[@]} -gt 0 ]; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}"
    fi
}

need_lab() {
    need mmdebstrap debian-archive-keyring fakeroot e2fsprogs cpio kmod xz-utils
}
