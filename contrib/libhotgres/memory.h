/* SPDX-License-Identifier: GPL-2.0-or-later */
/* How much memory this process can have. */
#pragma once

#include <stdint.h>

/* In bytes. /proc and /sys are read below `root`. */
uint64_t memory_limit(const char *root);
