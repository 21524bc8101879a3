/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The statistics that Graph500 asks for, under its names. */
#pragma once

#include <jansson.h>

/* Adds min_NAME, the quartiles, max_NAME, and the mean and its deviation, which
 * for rates are harmonic. Sorts the values, of which there is at least one. */
void summary_add(json_t *report, const char *name, double *values, size_t count,
                 bool rates);
