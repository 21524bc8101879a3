/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the front ends that act by themselves have in common. */
#ifndef SIM_VENDOR_H
#define SIM_VENDOR_H

#include "batch.h"

/* Declares `device` and visits each of a fabric's. */
#define FOR_DEVICES(device, of)                                                \
    for (unsigned device##_index = 0;                                          \
         device##_index < (of)->world->devices->len; device##_index++)         \
        for (struct device *device =                                           \
                 (of)->world->devices->pdata[device##_index];                  \
             device && device->fabric == (of); device = nullptr)

/* The same for its hosts. */
#define FOR_HOSTS(host, of)                                                    \
    for (unsigned host##_index = 0; host##_index < (of)->adapters->len;        \
         host##_index++)                                                       \
        for (struct host *host =                                               \
                 ((struct adapter *)(of)->adapters->pdata[host##_index])       \
                     ->host;                                                   \
             host; host = nullptr)

/* These take NULL, and return it when the fabric has none of that name. */
struct device *vendor_device(const struct fabric *fabric, const char *name);
struct host *vendor_host(const struct fabric *fabric, const char *name);

/* What follows the prefix, or NULL. The text may be NULL. */
const char *vendor_after(const char *text, const char *prefix);

/* A member's text, or NULL. */
const char *vendor_text(const json_t *object, const char *key);

/* The request's JSON, which is the caller's; or NULL. */
json_t *vendor_body(const struct request *request);

bool vendor_is(const struct request *request, const char *method);
bool vendor_is_gpu(const struct device *device);

/* As host_id() of a front end that knows hosts by their names. */
char *vendor_host_name(const struct adapter *adapter);

#endif
