/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Slurm's internal headers, under one set of names for every release. Include
 * this first. */
#pragma once

#undef _GNU_SOURCE /* Slurm's config.h defines it again */
#include "config.h"
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "slurm/slurm.h"
#include "src/common/slurm_xlator.h"

#define SLURM_SINCE(major, minor)                                              \
    (SLURM_VERSION_NUMBER >= SLURM_VERSION_NUM(major, minor, 0))

#if !SLURM_SINCE(22, 5) || (SLURM_SINCE(23, 2) && !SLURM_SINCE(24, 11))
#error "hotgres needs Slurm 22.05, or 24.11 or later"
#endif

#include "src/common/env.h"
#include "src/common/read_config.h"
#include "src/common/run_in_daemon.h"
#include "src/common/xstring.h"

#if SLURM_SINCE(24, 11)
#include "src/interfaces/gres.h"
#include "src/interfaces/prep.h"
typedef list_t slurm_list;
typedef list_itr_t slurm_iterator;
#define SITE_HAS_PROLOG (slurm_conf.prolog_cnt > 0)
#define SITE_HAS_EPILOG (slurm_conf.epilog_cnt > 0)
#define SITE_CLONES_HOOKS (slurm_conf.conf_flags & CONF_FLAG_CONTAIN_SPANK)
#else
#include "src/common/gres.h"
#include "src/common/prep.h"
typedef struct xlist slurm_list;
typedef struct listIterator slurm_iterator;
#define SITE_HAS_PROLOG (slurm_conf.prolog != nullptr)
#define SITE_HAS_EPILOG (slurm_conf.epilog != nullptr)
#define SITE_CLONES_HOOKS false
#endif

#include "src/slurmd/slurmd/slurmd.h"

#if SLURM_SINCE(25, 11)
#define JOB_ENV_ID(env) ((env)->step_id.job_id)
#define API_JOB_ID(id)                                                         \
    ((slurm_step_id_t){                                                        \
        .job_id = (id), .step_id = NO_VAL, .step_het_comp = NO_VAL})
typedef void fini_result;
#define FINI_DONE
#else
#define JOB_ENV_ID(env) ((env)->jobid)
#define API_JOB_ID(id) (id)
typedef int fini_result;
#define FINI_DONE SLURM_SUCCESS
#endif

static inline void iterator_release(slurm_iterator **iterator)
{
    if (*iterator)
        list_iterator_destroy(*iterator);
}

/* Declares `item` and visits each one in a list, which may be NULL. */
#define FOR_EACH(type, item, list)                                             \
    for (slurm_iterator * item##_at                                            \
             __attribute__((cleanup(iterator_release))) =                      \
             (list) ? list_iterator_create(list) : nullptr,                    \
             *item##_once = item##_at;                                         \
         item##_once; item##_once = nullptr)                                   \
        for (type * item; (item = list_next(item##_at));)
