/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What `hotgres bench` has measured of a device, and whether that is well below
 * its own best or what is usual for its type. */
#pragma once

#include "broker/state.h"

/* Takes a `bench` message for the device, or changes nothing and fails. */
bool bench_record(struct core *core, struct device *device,
                  const json_t *message, struct err *err);

/* For a device that has become another. */
void bench_forget(struct core *core, struct device *device);

/* Why the device is degraded, or NULL. */
const char *bench_verdict(const struct device *device);

/* These two are new, or NULL for a device that has not been measured. The first
 * is as in schema/cli/record.json, and the second is its text. */
json_t *bench_report(const struct device *device);
char *bench_dump(const struct device *device);

/* The text may be NULL. */
void bench_restore(struct core *core, struct device *device, const char *text);

void bench_free(struct bench *bench);
