/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Hides some of a node's devices from the stock plugin, for one call. */
#pragma once

#include "slurm_plugin/select/state.h"

/* The slots of a node that Slurm has given to jobs, whole. */
uint64_t mask_allocated(int index);

/* Call it at most once for a node, until mask_lift(). */
void mask_hide(int index, uint64_t slots);

/* Shows all again, keeping what the stock plugin has allocated meanwhile. */
void mask_lift(void);
