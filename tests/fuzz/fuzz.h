/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What the fuzz targets share. Most take lines of JSON, each one event. */
#pragma once

#include <stdint.h>

#include "common/conf.h"
#include "daemon/channel.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The lines that are JSON objects, as an array that is the caller's. */
json_t *fuzz_lines(const uint8_t *data, size_t size);

/* The field's text, or "". */
const char *fuzz_text(const json_t *line, const char *key);

/* The field's number, brought into the range from 0 to count - 1. */
int fuzz_number(const json_t *line, const char *key, int count);

/* Fabrics "ee" and "far", nodes n1 and n2, and types a100 and h100. From the
 * first call on, the log is silent and GLib's complaints are findings. */
const struct conf *fuzz_conf(void);

/* Takes a message that the product sends, which must be fit for the wire. */
void fuzz_take(json_t *message);
