# SPDX-License-Identifier: GPL-2.0-or-later
# Not in "make check", since it takes all the memory of a real GPU.
EXTRA_PROGRAMS += tests/gpu/nvidia.test
tests_gpu_nvidia_test_SOURCES = tests/gpu/nvidia.c
tests_gpu_nvidia_test_LDADD = $(TEST_LIBS) agent/libagent.la

.PHONY: check-gpu
check-gpu: tests/gpu/nvidia.test
	CK_VERBOSITY=verbose $<
