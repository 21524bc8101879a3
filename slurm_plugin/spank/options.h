/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The options that sbatch, srun and salloc gain. In any other program these do
 * nothing. */
#pragma once

#include <slurm/spank.h>

void options_register(spank_t spank);

/* Puts the wishes into the job, or into its present component. False, with a
 * message, if they can never be met. */
bool options_submit(spank_t spank);
