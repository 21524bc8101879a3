/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The demand of pending jobs, for the broker's metrics. */
#pragma once

#include "slurm_plugin/select/state.h"

/* Tells the broker, unless it has been told in the last few seconds. */
void waiting_report(void);
