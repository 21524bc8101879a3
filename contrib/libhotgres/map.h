/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The job's map, made from what each rank publishes. */
#pragma once

#include <jansson.h>

#include "common/err.h"
#include "contrib/libhotgres/hotgres.h"

/* Returns this rank's new object: HOTGRES_MAP's, without the GPUs that are
 * bound to other tasks. */
json_t *map_own(struct err *err);

/* Keeps a reference to the array of all ranks' objects. */
struct map *map_new(json_t *all, struct err *err);
void map_free(struct map *map);

const struct hotgres_map *map_public(const struct map *map);
int map_distance(const struct map *map, int a, int b, struct err *err);
