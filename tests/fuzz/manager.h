/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Plays a fabric's manager to a driver, below http.c and script.c. Each line is
 * {"to": "METHOD PATH" or the program's argument, "status", "etag", "location",
 * "token", "retry", "body"}. A request gets the next line that is to it, or the
 * last again; a "body" that is a string is sent as it is. */
#pragma once

#include "tests/fuzz/fuzz.h"

/* Lists, then attaches and detaches the devices "g" and "h" at host "n", each
 * with `prefix` before it. The keys are those of the [fabric] section. */
int fuzz_driver(const char *keys, const char *prefix, const uint8_t *data,
                size_t size);
