/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How the ExpEther Manager names and describes its cards. */
#ifndef SIM_EXPETHER_RECORD_H
#define SIM_EXPETHER_RECORD_H

#include "world.h"

enum {
    GROUP_FIRST = 16,
    GROUP_LAST = 4092,
    GROUP_FREE_EEIO = 4093,
    GROUP_UNSET_EESV = 4094,
};

char *eesv_id(const struct adapter *adapter);
char *eeio_id(const struct device *device);

unsigned eesv_group(const struct adapter *adapter);
unsigned eeio_group(const struct device *device);

json_t *eesv_record(const struct adapter *adapter);
json_t *eeio_record(const struct device *device);

/* The manager sends every number as a string. */
json_t *expether_number(gint64 number);

#endif
