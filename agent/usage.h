/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How much of a node's CPUs and video memory is in use by others than the jobs
 * that borrow its GPUs. It may block in a driver, and keep GPUs open. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* The last sample; zeroed before the first. */
struct usage {
    int64_t time;        /* ms */
    int64_t busy, jobs;  /* microseconds of CPU */
    unsigned long shape; /* of the jobs' cgroups */
};

/* The question is {devices: [ADDRESS], jobs: {CGROUP: true}}. The answer, which
 * is the caller's, is {cpu, vram}: the percentage of all CPUs since the last
 * sample, and the MiB of the fullest device. Each is a text after a failure,
 * and cpu is null where two samples cannot be compared. */
json_t *usage_measure(struct usage *last, const char *root, json_t *question,
                      int64_t now);
