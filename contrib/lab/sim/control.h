/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The socket through which hotgres-lab reads and steers the simulator. */
#ifndef SIM_CONTROL_H
#define SIM_CONTROL_H

#include "world.h"

/* A request's body is a command, one word a line. A refusal has status 400. */
bool control_start(struct world *world, const char *path, GError **error);

#endif
