/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Runs a section's `command`. Any number of threads may call. */
#pragma once

#include "broker/fabric/driver.h"

/* Gives it one argument and the input, and adds what it prints to `output`,
 * and the first lines of its standard error to `remarks`. True if it exited
 * with 0. The error is FABRIC_ERROR_DOWN if it never started, and otherwise
 * UNKNOWN. */
bool program_run(const struct fabric *fabric, const char *argument,
                 const char *input, GString *output, GString *remarks,
                 GError **error);
