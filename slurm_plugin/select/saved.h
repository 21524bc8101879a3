/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The last known inventory, in slurmctld's StateSaveLocation. Without it a
 * restart with the broker down could not tell which jobs can ever run. */
#pragma once

#include "slurm_plugin/select/state.h"

void saved_load(void);

/* For the link's thread, which holds no lock. Writes only after a change. */
void saved_store(void);
