/* SPDX-License-Identifier: GPL-2.0-or-later */
/* For slurmstepd, when a task that had pool devices has exited. */
#pragma once

#include <stdint.h>

/* Has the job requeued if the agent is taking a device back from it. */
void requeue_if_recalled(uint32_t job);
