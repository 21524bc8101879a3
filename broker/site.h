/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Where the pool's devices sit in the fabric, and what follows from that. */
#pragma once

#include "broker/state.h"
#include "common/arrange.h"

/* The idle devices that placement may choose among. */
enum site_tier {
    SITE_FREE,
    SITE_ELSEWHERE, /* warm on some host */
    SITE_TIERS
};

/* How many idle devices one peer group has in one stock and tier. */
struct site_count {
    GList link; /* in the queue for its count, while that is not 0 */
    GQueue *queues;
    int group, count;
};

/* site.c */
void site_start(struct core *core);
void site_stop(struct core *core);
/* Call it whenever the device's name or enclosure has been set. */
void site_locate(struct core *core, struct device *device);
/* Brings the counts and the links' load in line with its shelf and lease. */
void site_account(struct core *core, struct device *device);
/* -1 if it is in neither. */
int site_tier(const struct device *device);
/* Queues of struct site_count by their count, up to SLOT_MAX; or NULL. */
const GQueue *site_queues(const struct stock *stock, enum site_tier tier);
const GPtrArray *site_group_members(const struct core *core, int group);
const GPtrArray *site_box_members(const struct core *core, int box);
/* Each is borrowed, and NULL if it has none. */
const char *site_enclosure(const struct core *core,
                           const struct device *device);
const char *site_group(const struct core *core, const struct device *device);
const char *site_kind(const struct core *core, const struct device *device);

/* The fields of a leased device's entry in its job's map. */
json_t *site_describe(struct core *core, struct device *device);

/* nearby.c: each returns the best placed of some devices that are as quick to
 * get: of `equals`, or of `first` and those on its shelf that pass the test.
 * The test's `data` is the lease, if there is one. */
typedef bool device_test(struct core *core, const void *data,
                         const struct device *device);
struct device *nearby_warm(struct core *core, const struct lease *lease,
                           const GPtrArray *equals);
struct device *nearby_for_lease(struct core *core, const struct lease *lease,
                                struct device *first, device_test *allows);
struct device *nearby_for_hint(struct core *core, const struct host *host,
                               int need, struct device *first,
                               device_test *allows);
