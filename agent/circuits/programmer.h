/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Programs this host with the broker's tables of circuits. Main thread only. */
#pragma once

#include "agent/circuits/table.h"

struct programmer;

/* The driver of a [switch] section, or NULL if it names none. */
const struct switch_driver *switch_driver_of(const struct conf_bridge *conf);

/* `answer` takes each `programmed` message. */
struct programmer *programmer_new(const struct switch_driver *driver,
                                  bool (*answer)(void *data, json_t *message),
                                  void *data);
/* The circuits stay. */
void programmer_free(struct programmer *programmer);

/* Borrows a `circuits` message, and fails if it is malformed. */
bool programmer_obey(struct programmer *programmer, json_t *message,
                     struct err *err);
