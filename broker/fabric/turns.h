/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Locks by name, with a deadline. Any number of threads may call. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Held until it is freed. */
typedef struct turn turn;

/* Returns NULL if another thread has the turn until the deadline, a value of
 * g_get_monotonic_time(). Turns of different scopes never meet. */
turn *turn_take(const void *scope, const char *name, int64_t deadline);
void turn_free(turn *held);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(turn, turn_free)
