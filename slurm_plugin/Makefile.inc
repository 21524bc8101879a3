# SPDX-License-Identifier: GPL-2.0-or-later
plugindir = $(libdir)/hotgres
plugin_LTLIBRARIES = \
	slurm_plugin/gres_gpu.la slurm_plugin/gres_fpga.la \
	slurm_plugin/gres_nic.la slurm_plugin/select_cons_tres.la \
	slurm_plugin/prep_hotgres.la slurm_plugin/spank_hotgres.la

PLUGIN_CPPFLAGS = $(AM_CPPFLAGS) -isystem $(SLURM_BUILD) \
	-isystem $(SLURM_SOURCE) -DSTOCK_DIR='"$(SLURM_PLUGINDIR)"' \
	-DPLUGIN_DIR='"$(plugindir)"'
# Binding is lazy because each Slurm program has only some of the functions.
PLUGIN_LDFLAGS = -module -avoid-version -Wl,-z,lazy -Wl,--gc-sections \
	-Wl,--version-script=$(srcdir)/slurm_plugin/exports.map
PLUGIN_LIBS = common/libcommon.la -ldl -lpthread
PLUGIN_FILES = slurm_plugin/compat/slurm.h \
	slurm_plugin/stock.c slurm_plugin/stock.h
EXTRA_DIST += slurm_plugin/exports.map
dist_man_MANS += man/hotgres-slurm.7

# Some plugins take the names of stock ones, and leave to those every entry point
# that they do not define. Linking with an empty library whose soname is the
# stock file's full path records that dependency, whatever the search path.
PLUGIN_STUBS = slurm_plugin/gres_gpu.stub slurm_plugin/gres_nic.stub \
	slurm_plugin/select_cons_tres.stub
CLEANFILES += $(PLUGIN_STUBS)
$(PLUGIN_STUBS): Makefile
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(CC) -shared -o $@ -x c /dev/null \
		-Wl,-soname,$(SLURM_PLUGINDIR)/$(@F:.stub=.so)

PLUGIN_GRES_FILES = $(PLUGIN_FILES) \
	slurm_plugin/gres/gres.c slurm_plugin/gres/gres.h

slurm_plugin_gres_gpu_la_SOURCES = $(PLUGIN_GRES_FILES)
slurm_plugin_gres_gpu_la_CPPFLAGS = $(PLUGIN_CPPFLAGS) \
	-DSTOCK_FILE='"gres_gpu.so"' -DCLASS=DEVICE_GPU
slurm_plugin_gres_gpu_la_LDFLAGS = $(PLUGIN_LDFLAGS) \
	-Wl,--push-state,--no-as-needed,slurm_plugin/gres_gpu.stub,--pop-state
slurm_plugin_gres_gpu_la_LIBADD = $(PLUGIN_LIBS)
EXTRA_slurm_plugin_gres_gpu_la_DEPENDENCIES = $(PLUGIN_STUBS)

slurm_plugin_gres_nic_la_SOURCES = $(PLUGIN_GRES_FILES)
slurm_plugin_gres_nic_la_CPPFLAGS = $(PLUGIN_CPPFLAGS) \
	-DSTOCK_FILE='"gres_nic.so"' -DCLASS=DEVICE_NIC
slurm_plugin_gres_nic_la_LDFLAGS = $(PLUGIN_LDFLAGS) \
	-Wl,--push-state,--no-as-needed,slurm_plugin/gres_nic.stub,--pop-state
slurm_plugin_gres_nic_la_LIBADD = $(PLUGIN_LIBS)
EXTRA_slurm_plugin_gres_nic_la_DEPENDENCIES = $(PLUGIN_STUBS)

slurm_plugin_gres_fpga_la_SOURCES = $(PLUGIN_GRES_FILES) \
	slurm_plugin/compat/fpga.c
slurm_plugin_gres_fpga_la_CPPFLAGS = $(PLUGIN_CPPFLAGS) \
	-DSTOCK_FILE='"gres_nic.so"' -DCLASS=DEVICE_FPGA -DNO_STOCK
slurm_plugin_gres_fpga_la_LDFLAGS = $(PLUGIN_LDFLAGS) \
	-Wl,--push-state,--no-as-needed,slurm_plugin/gres_nic.stub,--pop-state
slurm_plugin_gres_fpga_la_LIBADD = $(PLUGIN_LIBS)
EXTRA_slurm_plugin_gres_fpga_la_DEPENDENCIES = $(PLUGIN_STUBS)

slurm_plugin_select_cons_tres_la_SOURCES = $(PLUGIN_FILES) \
	slurm_plugin/compat/controller.c slurm_plugin/compat/controller.h \
	slurm_plugin/select/admit.c slurm_plugin/select/admit.h \
	slurm_plugin/select/asks.c slurm_plugin/select/asks.h \
	slurm_plugin/select/picky.c slurm_plugin/select/picky.h \
	slurm_plugin/select/exclusive.c slurm_plugin/select/exclusive.h \
	slurm_plugin/select/hetjob.c slurm_plugin/select/hetjob.h \
	slurm_plugin/select/limits.c slurm_plugin/select/limits.h \
	slurm_plugin/select/link.c slurm_plugin/select/link.h \
	slurm_plugin/select/mask.c slurm_plugin/select/mask.h \
	slurm_plugin/select/nodes.c slurm_plugin/select/nodes.h \
	slurm_plugin/select/plans.c slurm_plugin/select/plans.h \
	slurm_plugin/select/preempt.c slurm_plugin/select/preempt.h \
	slurm_plugin/select/request.c slurm_plugin/select/request.h \
	slurm_plugin/select/runs.c slurm_plugin/select/runs.h \
	slurm_plugin/select/saved.c slurm_plugin/select/saved.h \
	slurm_plugin/select/search.c slurm_plugin/select/search.h \
	slurm_plugin/select/select.c slurm_plugin/select/state.h \
	slurm_plugin/select/waiting.c slurm_plugin/select/waiting.h \
	slurm_plugin/select/steer.c slurm_plugin/select/steer.h
slurm_plugin_select_cons_tres_la_CPPFLAGS = $(PLUGIN_CPPFLAGS) \
	-DSTOCK_FILE='"select_cons_tres.so"'
slurm_plugin_select_cons_tres_la_LDFLAGS = $(PLUGIN_LDFLAGS) \
	-Wl,--push-state,--no-as-needed,slurm_plugin/select_cons_tres.stub,--pop-state
slurm_plugin_select_cons_tres_la_LIBADD = $(PLUGIN_LIBS)
EXTRA_slurm_plugin_select_cons_tres_la_DEPENDENCIES = $(PLUGIN_STUBS)

PLUGIN_NODE_FILES = slurm_plugin/grant.c slurm_plugin/grant.h

slurm_plugin_prep_hotgres_la_SOURCES = $(PLUGIN_FILES) $(PLUGIN_NODE_FILES) \
	slurm_plugin/prep/prep.c
slurm_plugin_prep_hotgres_la_CPPFLAGS = $(PLUGIN_CPPFLAGS) \
	-DSTOCK_FILE='"prep_script.so"'
slurm_plugin_prep_hotgres_la_LDFLAGS = $(PLUGIN_LDFLAGS)
slurm_plugin_prep_hotgres_la_LIBADD = $(PLUGIN_LIBS)

# It is never unloaded, as its thread may still wait when the step ends.
slurm_plugin_spank_hotgres_la_SOURCES = $(PLUGIN_NODE_FILES) \
	slurm_plugin/spank/cgroup_v1.c slurm_plugin/spank/cgroup_v2.c \
	slurm_plugin/spank/confine.c slurm_plugin/spank/confine.h \
	slurm_plugin/spank/requeue.c slurm_plugin/spank/requeue.h \
	slurm_plugin/spank/options.c slurm_plugin/spank/options.h \
	slurm_plugin/spank/size.c slurm_plugin/spank/size.h \
	slurm_plugin/spank/spank.c
slurm_plugin_spank_hotgres_la_CPPFLAGS = $(PLUGIN_CPPFLAGS)
slurm_plugin_spank_hotgres_la_LDFLAGS = $(PLUGIN_LDFLAGS) -Wl,-z,nodelete
slurm_plugin_spank_hotgres_la_LIBADD = $(PLUGIN_LIBS)

install-data-hook:
	rm -f $(DESTDIR)$(plugindir)/*.la

uninstall-hook:
	rm -f $(addprefix $(DESTDIR)$(plugindir)/,$(notdir $(plugin_LTLIBRARIES:.la=.so)))

distclean-local:
	rm -rf slurm-build
