/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A running hotgres-sensor, which answers each line of JSON with one, and may
 * also speak unasked. Main thread only. */
#pragma once

#include <jansson.h>

struct sensor;

/* The answer is borrowed. After a failure it is NULL, and the sensor has
 * stopped. The handler must not free the sensor. */
typedef void sensor_handler(void *data, const json_t *answer,
                            const char *failure);

/* The texts must outlive it. It starts at the first question. */
struct sensor *sensor_new(const char *root, const char *kind,
                          sensor_handler *handler, void *data);
void sensor_free(struct sensor *sensor);

/* Takes the question, and drops it while the last has not been answered. */
void sensor_ask(struct sensor *sensor, json_t *question);

/* Kills the process, without calling the handler. */
void sensor_stop(struct sensor *sensor);
