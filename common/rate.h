/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Rates of links and circuits, in bits a second. Pure functions. */
#pragma once

#include <stdint.h>

#include "common/err.h"

#define RATE_MIN INT64_C(8000)
#define RATE_MAX INT64_C(100000000000000)

struct rate_text {
    char text[40];
};

/* Takes 10G, 2.5 Gbit/s, 100Mbps, 12GB/s and the like. A capital B is bytes. */
bool rate_parse(const char *text, int64_t *rate, struct err *err);

/* Such as "2.5 Gbit/s". It is exact, and rate_parse() reads it back. */
struct rate_text rate_format(int64_t rate);
