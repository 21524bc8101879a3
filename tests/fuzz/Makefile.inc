# SPDX-License-Identifier: GPL-2.0-or-later
# `make fuzzers` compiles the product once more, with clang, whatever CC is.
FUZZ_TARGETS = agent broker conf expether expr libvirt mirror wire
FUZZ_DRIVERS = cdim liqid redfish script
FUZZ_TARGETS += $(FUZZ_DRIVERS)
FUZZ_DIR = tests/fuzz/out
FUZZ_CC = clang-22 -std=gnu23 -O1 -gline-tables-only \
	-fsanitize=address,undefined -fno-sanitize-recover=all
fuzz_objects = $(patsubst %.c,$(FUZZ_DIR)/%.o,$(filter %.c,$1))
FUZZ_LIBRARY = $(call fuzz_objects,tests/fuzz/fuzz.c tests/fuzz/mutate.c \
	tests/fuzz/manager.c \
	$(common_libcommon_la_SOURCES) $(daemon_libdaemon_la_SOURCES) \
	$(broker_libcore_la_SOURCES) $(broker_fabric_libfabric_la_SOURCES) \
	$(agent_libagent_la_SOURCES) $(MOCK_NODE))
FUZZ_FLAGS_agent = $(MOCK_NODE_FLAGS) -Wl,-u,LLVMFuzzerCustomMutator
FUZZ_FLAGS_broker = -Wl,-u,LLVMFuzzerCustomMutator
FUZZ_FLAGS_expether = -Wl,-u,LLVMFuzzerCustomMutator \
	-Wl,--wrap=http_get,--wrap=http_change,--wrap=fabric_pause
FUZZ_FLAGS_redfish = -Wl,-u,LLVMFuzzerCustomMutator \
	-Wl,--wrap=courier_send,--wrap=program_run,--wrap=fabric_back_off \
	-Wl,--wrap=fabric_read_password
FUZZ_FLAGS_cdim = $(FUZZ_FLAGS_redfish)
FUZZ_FLAGS_liqid = $(FUZZ_FLAGS_redfish)
FUZZ_FLAGS_script = $(FUZZ_FLAGS_redfish)
FUZZ_FLAGS_mirror = -Wl,-u,LLVMFuzzerCustomMutator
FUZZ_FLAGS_wire = -Wl,-u,LLVMFuzzerCustomMutator \
	-Wl,--wrap=munge_encode,--wrap=munge_decode,--wrap=getrandom

$(FUZZ_DIR)/%.o: %.c
	$(AM_V_CC)$(MKDIR_P) $(@D) && $(FUZZ_CC) -fsanitize=fuzzer-no-link \
		$(DEFS) $(DEFAULT_INCLUDES) $(broker_fabric_libfabric_la_CPPFLAGS) \
		$(CHECK_CFLAGS) -MMD -MP -c -o $@ $<

-include $(wildcard $(FUZZ_DIR)/*/*.d $(FUZZ_DIR)/*/*/*.d)

$(FUZZ_DIR)/all.a: $(FUZZ_LIBRARY)
	$(AM_V_AR)rm -f $@ && $(AR) qcs $@ $^

$(FUZZ_TARGETS:%=$(FUZZ_DIR)/%.fuzz): $(FUZZ_DIR)/%.fuzz: \
		$(FUZZ_DIR)/tests/fuzz/%.o $(FUZZ_DIR)/all.a
	$(AM_V_CCLD)$(FUZZ_CC) -fsanitize=fuzzer -o $@ $(FUZZ_FLAGS_$*) $^ \
		-Wl,--as-needed $(filter-out %.la,$(common_libcommon_la_LIBADD) \
		$(broker_libcore_la_LIBADD) \
		$(broker_fabric_libfabric_la_LIBADD) $(agent_libagent_la_LIBADD))

# tests/cluster/guards.bash builds this.
EXTRA_PROGRAMS += tests/cluster/rogue
tests_cluster_rogue_SOURCES = tests/cluster/rogue.c
tests_cluster_rogue_LDADD = common/libcommon.la $(GLIB_LIBS)

.PHONY: fuzzers clean-fuzzers
fuzzers: $(FUZZ_TARGETS:%=$(FUZZ_DIR)/%.fuzz)

clean-local: clean-fuzzers
clean-fuzzers:
	rm -rf $(FUZZ_DIR)
