# packaging/rpm stages the files and defines the macros.
%global debug_package %{nil}
%global __os_install_post %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio

Name: roce-host
Version: %{crate_version}
Release: 1%{?dist}
Summary: %{crate_summary}
License: MIT OR Apache-2.0
Recommends: dbus polkit kmod

%description
%{crate_description}

%install
mkdir -p %{buildroot}
cp -a %{staged}/. %{buildroot}

%files
%dir /etc/roce-host
/usr/bin/*
/usr/lib/systemd/system/*
/usr/share/bash-completion/completions/*
/usr/share/dbus-1/system.d/*
/usr/share/fish/vendor_completions.d/*
/usr/share/polkit-1/actions/*
/usr/share/zsh/site-functions/*
%doc /usr/share/doc/roce-host
%doc /usr/share/man/man*/*

%post
if [ "$1" = 1 ]; then
    systemctl --quiet enable roce-host.service roce-agent.service || :
fi
[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload || :
systemctl --quiet reload dbus.service || :
if [ "$1" != 1 ]; then
    systemctl try-restart roce-agent.service || :
elif [ -e /etc/roce-host/profile.toml ] || ls /var/lib/roce-host/journal/*.json >/dev/null 2>&1; then
    # Starting would bring back what was saved earlier, and installing changes no NIC.
    echo 'This host may have profiles to follow. To bring back its saved settings now, run:'
    echo '    systemctl start roce-host roce-agent'
else
    systemctl start roce-host.service roce-agent.service || :
fi

%preun
if [ "$1" = 0 ]; then
    [ ! -d /run/systemd/system ] || systemctl stop roce-agent.service roce-host.service || :
    systemctl --quiet disable roce-agent.service roce-host.service || :
fi

%postun
[ ! -d /run/systemd/system ] || systemctl daemon-reload || :
