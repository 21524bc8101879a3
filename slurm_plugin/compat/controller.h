/* SPDX-License-Identifier: GPL-2.0-or-later */
/* slurmctld's internals, under one set of names for every release. Include this
 * first. The caller holds the locks that Slurm's function asks for. */
#pragma once

#include "slurm_plugin/compat/slurm.h"

#include "src/common/assoc_mgr.h"
#include "src/common/job_resources.h"
#include "src/slurmctld/acct_policy.h"
#include "src/slurmctld/job_scheduler.h"
#include "src/slurmctld/locks.h"
#include "src/slurmctld/slurmctld.h"

#if SLURM_SINCE(24, 11)
#include "src/interfaces/preempt.h"
#include "src/interfaces/select.h"
#include "src/stepmgr/srun_comm.h"
#define TEST_EXTRA_PARAMETERS resv_exc_t *excluded, will_run_data_t *window
#define TEST_EXTRA_ARGUMENTS(from) from excluded, from window
#define TEST_EXTRA_FIELDS                                                      \
    resv_exc_t *excluded;                                                      \
    will_run_data_t *window
#define TEST_NOT_BEFORE(extra) ((extra)->window ? (extra)->window->start : 0)
#else
#include "src/common/select.h"
#include "src/slurmctld/preempt.h"
#include "src/slurmctld/srun_comm.h"
#define TEST_EXTRA_PARAMETERS bitstr_t *excluded
#define TEST_EXTRA_ARGUMENTS(from) from excluded
#define TEST_EXTRA_FIELDS bitstr_t *excluded
#define TEST_NOT_BEFORE(extra) ((time_t)0)
#endif

/* The select plugin is loaded by srun and slurmd too, which lack these. */
#pragma weak accounting_enforce
#pragma weak job_list
#pragma weak last_job_update
#pragma weak last_node_update
#pragma weak slurmctld_config
#pragma weak slurmctld_tres_cnt

/* The arguments of select_p_job_test() that we only pass on. */
struct test_extra {
    TEST_EXTRA_FIELDS;
};

int select_p_job_test(job_record_t *job, bitstr_t *nodes, uint32_t min_nodes,
                      uint32_t max_nodes, uint32_t req_nodes, uint16_t mode,
                      slurm_list *candidates, slurm_list **victims,
                      TEST_EXTRA_PARAMETERS);

/* Declares `index` and visits each node of a bitmap. */
#define FOR_NODES(index, bitmap)                                               \
    for (int index = (int)bit_ffs(bitmap),                                     \
             index##_last = (int)bit_fls(bitmap);                              \
         index >= 0 && index <= index##_last; index++)                         \
        if (bit_test(bitmap, index))

bool controller_is_exclusive(const job_record_t *job);

/* A job as it stands in the queue of one of its partitions. */
job_queue_rec_t controller_queue_entry(job_record_t *job,
                                       part_record_t *partition,
                                       uint32_t priority);

bool controller_spreads_jobs(const job_record_t *job);

/* Makes the job's request all that its nodes show, as Slurm does for an
 * exclusive job. */
void controller_request_whole_nodes(job_record_t *job);

bool controller_requeue(job_record_t *job);
void controller_fail(job_record_t *job);
