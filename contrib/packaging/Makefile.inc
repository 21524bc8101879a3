# SPDX-License-Identifier: GPL-2.0-or-later
# systemd and bash look below /usr/local too, and never in lib64.
unitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d
completiondir = $(datadir)/bash-completion/completions

unit_DATA = contrib/packaging/hotgres-agent.service \
	contrib/packaging/hotgres-broker.service
dist_sysusers_DATA = contrib/packaging/hotgres-broker.conf
dist_completion_DATA = contrib/packaging/completion/hotgres
EXTRA_DIST += $(unit_DATA:=.in) contrib/packaging/hotgres.spec \
	tests/install README.md NEWS.md debian/changelog debian/control \
	debian/copyright debian/rules debian/source debian/hotgres.dirs \
	debian/hotgres.docs debian/hotgres.install debian/hotgres-agent.install \
	debian/hotgres-broker.install debian/hotgres-slurm.install \
	debian/hotgres-workload.install \
	debian/hotgres-slurm.prerm
EXTRA_DIST += debian/libhotgres0.install debian/libhotgres-dev.install \
	debian/not-installed
CLEANFILES += $(unit_DATA)

contrib/packaging/%.service: contrib/packaging/%.service.in Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && \
	$(SED) 's|@sbindir[@]|$(sbindir)|; s|@sysconfdir[@]|$(sysconfdir)|' $< >$@
