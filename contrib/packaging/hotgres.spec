# SPDX-License-Identifier: GPL-2.0-or-later
#
# rpmbuild -tb hotgres-VERSION.tar.gz --define 'slurm_source /path/to/slurm'
# The source must be that of the installed slurm-devel.
%{!?slurm_version: %global slurm_version %(rpm -q --qf '%%{VERSION}-%%{RELEASE}' slurm-devel)}
%{!?_unitdir: %global _unitdir /usr/lib/systemd/system}
%{!?_sysusersdir: %global _sysusersdir /usr/lib/sysusers.d}
# Each Slurm program has only some of the functions that the plugins call.
%undefine _hardened_build
%undefine _strict_symbol_defs_build
# The plugins name Slurm's own by their full paths, which no package provides.
%global __requires_exclude ^/.*\\.so
%global __provides_exclude_from ^%{_libdir}/hotgres/

Name:           hotgres
Version:        0.1.0
Release:        1%{?dist}
Summary:        Pooled GPUs for Slurm: the command
License:        GPL-2.0-or-later
Source0:        hotgres-%{version}.tar.gz

# configure asks for GCC 16, which may come from outside the gcc package.
BuildRequires:  gcc make slurm slurm-devel systemd-rpm-macros
BuildRequires:  pkgconfig(check) pkgconfig(gio-unix-2.0) pkgconfig(inih)
BuildRequires:  pkgconfig(jansson) pkgconfig(libacl) pkgconfig(libcurl)
BuildRequires:  pkgconfig(libmicrohttpd) pkgconfig(libpq) pkgconfig(libudev)
BuildRequires:  pkgconfig(libvirt) pkgconfig(libxml-2.0) pkgconfig(munge)
BuildRequires:  pkgconfig(OpenCL) pkgconfig(hwloc)
BuildRequires:  pkgconfig(smartcols) pkgconfig(sqlite3)
BuildRequires:  pkgconfig(libfabric) pkgconfig(pmix)
Requires:       munge
Requires:       slurm

%description
hotgres plugs GPUs from a shared pool into the nodes that Slurm picks for a
job. This package has the command that sets up, shows and manages the pool.

%package broker
Summary:        Pooled GPUs for Slurm: the broker
Requires:       hotgres = %{version}-%{release}
%{?systemd_requires}

%description broker
The daemon that leases the pool's GPUs to jobs and drives the PCIe fabric.

%package agent
Summary:        Pooled GPUs for Slurm: the node's agent
Requires:       hotgres = %{version}-%{release}
Recommends:     iproute iproute-tc nftables
%{?systemd_requires}

%description agent
The daemon that receives, guards and lets go of a node's pool GPUs.

%package workload
Summary:        Pooled GPUs for Slurm: workloads

%description workload
An N-body simulation and Graph500's search, which show what the fabric costs.

%package slurm
Summary:        Pooled GPUs for Slurm: the plugins
Requires:       hotgres = %{version}-%{release}
Requires:       slurm = %{slurm_version}

%description slurm
The plugins for slurmctld, slurmd and the login nodes, for one build of Slurm.

%package -n libhotgres
Summary:        Pooled GPUs for Slurm: the library for jobs

%description -n libhotgres
Gives a job's ranks the map of their devices, and shared memory.

%package -n libhotgres-devel
Summary:        Pooled GPUs for Slurm: the header of the library for jobs
Requires:       libhotgres = %{version}-%{release}

%description -n libhotgres-devel
What a program needs to be built with libhotgres.

%prep
%autosetup

%build
%configure --disable-werror --disable-dependency-tracking \
    %{?slurm_source:--with-slurm-source=%{slurm_source}}
%make_build

%install
%make_install unitdir=%{_unitdir} sysusersdir=%{_sysusersdir}
rm %{buildroot}%{_libdir}/libhotgres.la
install -d %{buildroot}%{_sysconfdir}/hotgres

%post broker
systemd-sysusers hotgres-broker.conf
%{?systemd_post:%systemd_post hotgres-broker.service}

%preun broker
%{?systemd_preun:%systemd_preun hotgres-broker.service}

%postun broker
%{?systemd_postun_with_restart:%systemd_postun_with_restart hotgres-broker.service}

%post agent
%{?systemd_post:%systemd_post hotgres-agent.service}

%preun agent
%{?systemd_preun:%systemd_preun hotgres-agent.service}

%postun agent
%{?systemd_postun_with_restart:%systemd_postun_with_restart hotgres-agent.service}

%preun slurm
if [ "$1" = 0 ] && grep -Eqs '^[^#]*(prep/hotgres|spank_hotgres)' \
    /etc/slurm/*.conf /etc/slurm/*.d/*.conf; then
    echo "Slurm still loads hotgres: first run hotgres setup --undo --write" >&2
    exit 1
fi

%files
%license COPYING
%doc README.md NEWS.md docs
%dir %{_sysconfdir}/hotgres
%{_bindir}/hotgres
%{_datadir}/bash-completion/completions/hotgres
%{_mandir}/man1/*
%exclude %{_mandir}/man1/hotgres-workload.1*
%{_mandir}/man5/*

%files broker
%{_sbindir}/hotgres-broker
%dir %{_libexecdir}/hotgres
%{_libexecdir}/hotgres/hotgres-survey
%{_datadir}/hotgres
%{_unitdir}/hotgres-broker.service
%{_sysusersdir}/hotgres-broker.conf
%{_mandir}/man8/hotgres-broker.8*

%files agent
%{_sbindir}/hotgres-agent
%dir %{_libexecdir}/hotgres
%{_libexecdir}/hotgres/hotgres-sensor
%{_libexecdir}/hotgres/hotgres-gauge
%{_unitdir}/hotgres-agent.service
%{_mandir}/man8/hotgres-agent.8*

%files workload
%license COPYING
%{_bindir}/hotgres-workload
%{_mandir}/man1/hotgres-workload.1*

%files slurm
%{_libdir}/hotgres
%{_mandir}/man7/*

%files -n libhotgres
%license COPYING
%{_libdir}/libhotgres.so.*

%files -n libhotgres-devel
%{_includedir}/hotgres.h
%{_libdir}/libhotgres.so
%{_libdir}/pkgconfig/hotgres.pc
%{_mandir}/man3/*
