/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The ranks' exchanges through PMIx. */
#pragma once

#include <jansson.h>

#include "common/err.h"

struct meeting {
    int rank, size;
    int timeout; /* seconds that a rank waits for a silent one */
};

bool meeting_open(struct meeting *meeting, struct err *err);

/* Collective. Takes over this rank's object, and returns a new array of all
 * ranks'. A rank that has failed passes NULL, with the cause in `err`: then
 * all fail with that cause. */
json_t *meeting_exchange(const struct meeting *meeting, json_t *mine,
                         struct err *err);
