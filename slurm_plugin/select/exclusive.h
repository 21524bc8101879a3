/* SPDX-License-Identifier: GPL-2.0-or-later */
/* An exclusive job gets all of its nodes, but only the slots that it asks for.
 */
#pragma once

#include "slurm_plugin/select/state.h"

/* After the job was found nodes to start on. Until exclusive_undo(), Slurm does
 * not see it as exclusive, and so does not ask for every slot in its name. */
void exclusive_conceal(job_record_t *job, bitstr_t *nodes);

/* `started` is the job that now starts, or NULL. True if it was concealed. */
bool exclusive_undo(job_record_t *started);

/* Makes the job's request all that its nodes have, less the slots that were not
 * chosen for it. Those stay hidden until mask_lift(). */
void exclusive_widen(job_record_t *job);
