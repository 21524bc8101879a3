/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The character devices that could ever be pool devices, which every step is
 * denied. The ranges are fixed at the start: steps that run already would not
 * learn of a new one. */
#pragma once

#include "agent/vendor.h"
#include "common/conf.h"

/* An array of struct minor_range, the caller's. NULL if a driver that a type
 * names has no major number. */
GArray *guard_ranges(const char *root, const struct conf *conf,
                     struct err *err);

/* The range that holds the number, or NULL. */
const struct minor_range *guard_find(const GArray *ranges, dev_t number);

/* Writes guard.json, exempting the nodes of `locals`, an array of struct pci.
 */
bool guard_write(const char *root, const GArray *ranges, const GArray *locals,
                 struct err *err);
