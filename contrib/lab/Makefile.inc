# SPDX-License-Identifier: GPL-2.0-or-later
noinst_PROGRAMS += contrib/lab/hotgres-sim
contrib_lab_hotgres_sim_SOURCES = \
	contrib/lab/sim/api.c contrib/lab/sim/api.h \
	contrib/lab/sim/batch.c contrib/lab/sim/batch.h \
	contrib/lab/sim/vendor.c contrib/lab/sim/vendor.h \
	contrib/lab/sim/cdim.c contrib/lab/sim/liqid.c contrib/lab/sim/redfish.c \
	contrib/lab/sim/redfish-tree.c contrib/lab/sim/redfish-tree.h \
	contrib/lab/sim/switchboard.c contrib/lab/sim/nobody.c \
	contrib/lab/sim/container.c contrib/lab/sim/container.h \
	contrib/lab/sim/control.c contrib/lab/sim/control.h \
	contrib/lab/sim/expether.c \
	contrib/lab/sim/expether-record.c contrib/lab/sim/expether-record.h \
	contrib/lab/sim/fault.c contrib/lab/sim/fault.h \
	contrib/lab/sim/guest.c contrib/lab/sim/guest.h \
	contrib/lab/sim/http.c contrib/lab/sim/http.h \
	contrib/lab/sim/load.c contrib/lab/sim/main.c \
	contrib/lab/sim/tree.c contrib/lab/sim/tree.h \
	contrib/lab/sim/uevent.c contrib/lab/sim/uevent.h \
	contrib/lab/sim/world.c contrib/lab/sim/world.h
contrib_lab_hotgres_sim_CPPFLAGS = $(AM_CPPFLAGS) $(MICROHTTPD_CFLAGS) \
	$(LIBVIRT_CFLAGS)
contrib_lab_hotgres_sim_LDADD = $(GLIB_LIBS) $(JANSSON_LIBS) $(MICROHTTPD_LIBS) \
	$(LIBVIRT_LIBS)

noinst_PROGRAMS += contrib/lab/lab-traffic
contrib_lab_lab_traffic_SOURCES = contrib/lab/traffic.c
contrib_lab_lab_traffic_LDADD = $(GLIB_LIBS)

# Built as a program, which gives it a name without libtool's versioning.
noinst_PROGRAMS += contrib/lab/libcuda.so.1
contrib_lab_libcuda_so_1_SOURCES = contrib/lab/sim/cuda.c
contrib_lab_libcuda_so_1_CFLAGS = $(AM_CFLAGS) -fPIC
contrib_lab_libcuda_so_1_LDFLAGS = -Wc,-shared
noinst_PROGRAMS += contrib/lab/libnvidia-ml.so.1
contrib_lab_libnvidia_ml_so_1_SOURCES = contrib/lab/sim/nvml.c
contrib_lab_libnvidia_ml_so_1_CFLAGS = $(AM_CFLAGS) -fPIC
contrib_lab_libnvidia_ml_so_1_LDFLAGS = -Wc,-shared

if WITH_OPENCL_LAYER
noinst_PROGRAMS += contrib/lab/libopencl-lab.so
endif
contrib_lab_libopencl_lab_so_SOURCES = contrib/lab/sim/opencl.c
contrib_lab_libopencl_lab_so_CFLAGS = $(AM_CFLAGS) -fPIC
contrib_lab_libopencl_lab_so_LDFLAGS = -Wc,-shared
contrib_lab_libopencl_lab_so_LDADD = $(GLIB_LIBS)

EXTRA_DIST += .clang-format .clang-tidy .gitignore contrib/demo \
	contrib/install-deps contrib/lab/bin contrib/lab/hotgres-lab \
	contrib/lab/lib contrib/lab/vm man/hotgres-lab.8 tests/cluster tests/run \
	tests/slurm_suite tests/vm
