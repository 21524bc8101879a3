/* SPDX-License-Identifier: GPL-2.0-or-later */
/* An exchange ends for every rank, at the latest at the timeout. PMIx counts
 * its users and the keys are our own, so MPI can use it in the same process. */
#include "contrib/libhotgres/meeting.h"

#include <errno.h>
#include <pmix.h>
#include <semaphore.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

enum {
    TIMEOUT_DEFAULT = 120,
    TIMEOUT_MAX = 86400,
};

/* On the heap: PMIx may answer after the wait has been given up. */
struct fence {
    sem_t over;
    pmix_status_t status;
    pmix_proc_t all;
    pmix_info_t collect;
};

static pmix_proc_t self;
static pid_t client; /* this process, once it has started PMIx */

static bool read_timeout(int *timeout, struct err *err)
{
    const char *text = getenv("HOTGRES_TIMEOUT");
    char *end = nullptr;
    const long seconds = text ? strtol(text, &end, 10) : TIMEOUT_DEFAULT;

    if ((end && *end) || seconds < 1 || seconds > TIMEOUT_MAX)
        return err_set(err, "HOTGRES_TIMEOUT is not from 1 to %d seconds",
                       TIMEOUT_MAX);
    *timeout = seconds;
    return true;
}

static pmix_status_t get(pmix_rank_t rank, const char *key,
                         pmix_data_type_t type, pmix_value_t **value)
{
    pmix_proc_t owner = self;

    owner.rank = rank;
    const pmix_status_t status = PMIx_Get(&owner, key, nullptr, 0, value);
    if (status != PMIX_SUCCESS || (*value)->type == type)
        return status;
    PMIX_VALUE_RELEASE(*value);
    return PMIX_ERR_TYPE_MISMATCH;
}

static void stop_pmix(void)
{
    if (client == getpid())
        PMIx_Finalize(nullptr, 0);
}

/* It stays until the process exits: MPI cannot start it a second time. */
static bool start_pmix(struct err *err)
{
    if (client)
        return true;
    if (!getenv("PMIX_NAMESPACE"))
        return err_set(err, "this process was not launched with PMIx: "
                            "start it with srun --mpi=pmix");
    const pmix_status_t status = PMIx_Init(&self, nullptr, 0);
    if (status != PMIX_SUCCESS)
        return err_set(err, "cannot reach the step's PMIx server: %s",
                       PMIx_Error_string(status));
    client = getpid();
    atexit(stop_pmix);
    return true;
}

bool meeting_open(struct meeting *meeting, struct err *err)
{
    pmix_value_t *size = nullptr;

    if (!read_timeout(&meeting->timeout, err) || !start_pmix(err))
        return false;
    const pmix_status_t status =
        get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32, &size);
    if (status != PMIX_SUCCESS)
        return err_set(err, "PMIx does not tell the number of ranks: %s",
                       PMIx_Error_string(status));
    meeting->rank = self.rank;
    meeting->size = size->data.uint32;
    PMIX_VALUE_RELEASE(size);
    return true;
}

static void on_fence(pmix_status_t status, void *data)
{
    struct fence *fence = data;

    fence->status = status;
    sem_post(&fence->over);
}

static pmix_status_t wait_for_all(const struct timespec *deadline)
{
    struct fence *fence = calloc(1, sizeof(*fence));

    if (!fence)
        return PMIX_ERR_NOMEM;
    sem_init(&fence->over, 0, 0);
    fence->all = self;
    fence->all.rank = PMIX_RANK_WILDCARD;
    fence->collect = (pmix_info_t){
        .key = PMIX_COLLECT_DATA,
        .value = {.type = PMIX_BOOL, .data.flag = true},
    };
    pmix_status_t status =
        PMIx_Fence_nb(&fence->all, 1, &fence->collect, 1, on_fence, fence);
    if (status == PMIX_SUCCESS) {
        while (sem_clockwait(&fence->over, CLOCK_MONOTONIC, deadline) != 0)
            if (errno != EINTR)
                return PMIX_ERR_TIMEOUT;
        status = fence->status;
    }
    free(fence);
    return status == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : status;
}

static pmix_status_t publish(const char *key, const json_t *object)
{
    pmix_value_t value = {.type = PMIX_STRING};

    if (!(value.data.string = json_dumps(object, JSON_COMPACT)))
        return PMIX_ERR_NOMEM;
    const pmix_status_t status = PMIx_Put(PMIX_GLOBAL, key, &value);
    free(value.data.string);
    return status == PMIX_SUCCESS ? PMIx_Commit() : status;
}

static bool collect(json_t *all, int rank, const char *key, struct err *err)
{
    pmix_value_t *value = nullptr;
    const pmix_status_t status = get(rank, key, PMIX_STRING, &value);

    if (status != PMIX_SUCCESS)
        return err_set(err, "PMIx has nothing from rank %d: %s", rank,
                       PMIx_Error_string(status));
    json_t *object = json_loads(value->data.string, 0, nullptr);
    PMIX_VALUE_RELEASE(value);
    if (json_array_append_new(all, object) != 0)
        return err_set(err, "cannot read what rank %d has published", rank);
    const char *cause = json_string_value(json_object_get(object, "error"));
    return !cause || err_set(err, "rank %d: %s", rank, cause);
}

json_t *meeting_exchange(const struct meeting *meeting, json_t *mine,
                         struct err *err)
{
    /* PMIx caches what it has fetched, so no key is used twice. */
    static unsigned exchanges;
    pmix_key_t key;
    struct timespec deadline;

    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += meeting->timeout;
    snprintf(key, sizeof(key), "hotgres.%u", exchanges++);
    if (!mine && !(mine = json_pack("{ss}", "error", err->text)))
        mine = json_pack("{ss}", "error", "an error that is not UTF-8");
    pmix_status_t status = publish(key, mine);
    json_decref(mine);
    if (status == PMIX_SUCCESS)
        status = wait_for_all(&deadline);
    /* Slurm connects the nodes during the first fence, and kills the step if
     * one has ended before its neighbour calls back. A second fence keeps each
     * rank until then. */
    if (status == PMIX_SUCCESS && exchanges == 1)
        status = wait_for_all(&deadline);
    if (status != PMIX_SUCCESS) {
        err_set(err, "not all of the %d ranks have joined: PMIx says %s",
                meeting->size, PMIx_Error_string(status));
        return nullptr;
    }
    json_t *all = json_array();
    for (int rank = 0; rank < meeting->size; rank++)
        if (!collect(all, rank, key, err)) {
            json_decref(all);
            return nullptr;
        }
    return all;
}
