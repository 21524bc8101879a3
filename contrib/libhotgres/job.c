/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The public interface. It checks the arguments, and settles the pages before
 * every call that another rank can observe. */
#include "contrib/libhotgres/job.h"

#include <rdma/fabric.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "contrib/libhotgres/map.h"
#include "contrib/libhotgres/pages.h"
#include "contrib/libhotgres/service.h"

static thread_local struct err last;
static bool joined;

const char *hotgres_error(void)
{
    return last.text;
}

static bool all_have(const json_t *all, const char *key, const json_t *value)
{
    for (size_t rank = 0; rank < json_array_size(all); rank++)
        if (!json_equal(json_object_get(json_array_get(all, rank), key), value))
            return false;
    return true;
}

static bool all_alike(const json_t *all, const char *key)
{
    return all_have(all, key, json_object_get(json_array_get(all, 0), key));
}

/* Looks for an RDMA NIC that this process may open. */
static bool look_for_verbs(struct hotgres_job *job)
{
    const char *wanted = getenv("HOTGRES_TRANSPORT") ?: "";

    if (job->meeting.size > RANKS_MAX)
        return err_set(&last, "regions are for at most %d ranks", RANKS_MAX);
    if (strcmp(wanted, "tcp") == 0)
        return true;
    if (*wanted && strcmp(wanted, "verbs") != 0)
        return err_set(&last, "HOTGRES_TRANSPORT is neither verbs nor tcp");
    job->info = port_find("verbs", false);
    return job->info || !*wanted ||
           err_set(&last, "HOTGRES_TRANSPORT is verbs, but the job has no RDMA "
                          "NIC with an IP address");
}

static json_t *introduce(struct hotgres_job *job, bool regions)
{
    json_t *mine = !regions || look_for_verbs(job) ? map_own(&last) : nullptr;

    json_object_set_new(mine, "regions", json_boolean(regions));
    json_object_set_new(mine, "verbs", json_boolean(job->info));
    json_object_set_new(mine, "page", json_integer(job->page_size));
    return mine;
}

/* Returns the invitation to it. */
static json_t *start_service(struct hotgres_job *job, const json_t *all)
{
    json_t *invitation = nullptr;

    job->transport = "verbs";
    if (!all_have(all, "verbs", json_true())) {
        fi_freeinfo(job->info);
        job->transport = "tcp";
        job->info = port_find("tcp", all_alike(all, "node"));
    }
    if (!job->info)
        err_set(&last, "libfabric finds no network interface for TCP");
    else if (!all_alike(all, "page"))
        err_set(&last, "the hosts' page sizes differ");
    else
        job->service =
            service_new(job->info, job->meeting.size, &invitation, &last);
    return invitation;
}

/* The last exchange tells all ranks of a connection that one could not make. */
static bool connect_ranks(struct hotgres_job *job, const json_t *all)
{
    json_t *invitations =
        meeting_exchange(&job->meeting, start_service(job, all), &last);

    if (!invitations)
        return false;
    job->link = link_new(job->info, &job->meeting, invitations, &last);
    json_decref(invitations);
    if (!job->link)
        err_prefix(&last, "over %s: ", job->transport);
    json_t *results = meeting_exchange(
        &job->meeting, job->link ? json_object() : nullptr, &last);
    const bool ok = results;
    json_decref(results);
    return ok;
}

static bool meet(struct hotgres_job *job, bool regions)
{
    json_t *all =
        meeting_exchange(&job->meeting, introduce(job, regions), &last);
    const bool ok =
        all &&
        (all_alike(all, "regions") ||
         err_set(&last, "only some ranks join with HOTGRES_REGIONS")) &&
        (job->map = map_new(all, &last)) &&
        (!regions || connect_ranks(job, all));

    json_decref(all);
    return ok;
}

/* The service stays for at most so long, for ranks that have yet to leave. */
static void job_free(struct hotgres_job *job, int seconds)
{
    link_free(job->link);
    service_stop(job->service, seconds);
    while (job->regions) {
        struct region *region = job->regions;

        pages_remove(job, region);
        region_free(region);
    }
    service_free(job->service);
    fi_freeinfo(job->info);
    map_free(job->map);
    free(job);
    joined = false;
}

struct hotgres_job *hotgres_join(enum hotgres_use use)
{
    struct hotgres_job *job = joined ? nullptr : calloc(1, sizeof(*job));

    if (!job) {
        err_set(&last,
                joined ? "this process has joined already" : "out of memory");
        return nullptr;
    }
    if (!meeting_open(&job->meeting, &last)) {
        free(job);
        return nullptr;
    }
    joined = true;
    job->page_size = sysconf(_SC_PAGESIZE);
    pthread_mutex_init(&job->mutex, nullptr);
    if (meet(job, use == HOTGRES_REGIONS))
        return job;
    job_free(job, 0);
    return nullptr;
}

/* Takes the job's mutex, also when it fails. finish() gives it back. */
static bool begin(struct hotgres_job *job)
{
    pthread_mutex_lock(&job->mutex);
    return job->link ? pages_settle(job, &last)
                     : err_set(&last, "the job was not joined with "
                                      "HOTGRES_REGIONS");
}

static int finish(struct hotgres_job *job, bool ok)
{
    pthread_mutex_unlock(&job->mutex);
    return ok ? 0 : -1;
}

static const struct vote *gather(struct hotgres_job *job,
                                 enum collective collective, const void *about)
{
    return link_gather(
        job->link,
        (struct vote){.collective = collective, .first = (uintptr_t)about},
        &last);
}

int hotgres_leave(struct hotgres_job *job)
{
    bool ok = true;

    if (!job)
        return 0;
    /* A rank that waits for one of these would never come to leave. */
    for (int lock = 0; ok && lock < HOTGRES_LOCKS; lock++)
        ok = !job->held[lock] || hotgres_unlock(job, lock) == 0;
    if (ok && job->link)
        ok = !finish(job, begin(job) && gather(job, COLLECTIVE_LEAVE, nullptr));
    job_free(job, ok ? job->meeting.timeout : 0);
    return ok ? 0 : -1;
}

int hotgres_rank(const struct hotgres_job *job)
{
    return job->meeting.rank;
}

int hotgres_size(const struct hotgres_job *job)
{
    return job->meeting.size;
}

const char *hotgres_transport(const struct hotgres_job *job)
{
    return job->transport;
}

const struct hotgres_map *hotgres_map(const struct hotgres_job *job)
{
    return map_public(job->map);
}

int hotgres_distance(const struct hotgres_job *job, int a, int b)
{
    return map_distance(job->map, a, b, &last);
}

void *hotgres_alloc(struct hotgres_job *job, size_t size)
{
    struct region *region = begin(job) ? region_new(job, size, &last) : nullptr;

    if (region)
        pages_add(job, region);
    finish(job, true);
    return region ? region->view : nullptr;
}

int hotgres_free(struct hotgres_job *job, void *address)
{
    const struct vote *votes =
        begin(job) ? gather(job, COLLECTIVE_FREE, address) : nullptr;
    struct region *region = pages_find(job, address);

    if (!votes)
        return finish(job, false);
    for (int rank = 1; rank < job->meeting.size; rank++)
        if (votes[rank].first != votes[0].first)
            return finish(
                job,
                err_set(&last, "ranks 0 and %d free different regions", rank));
    if (!region || region->view != address)
        return finish(job, err_set(&last, "%p is not a region", address));
    pages_remove(job, region);
    region_free(region);
    return finish(job, true);
}

int hotgres_home(const struct hotgres_job *job, const void *address)
{
    const struct region *region = pages_find(job, address);

    if (!region) {
        err_set(&last, "%p is not in a region", address);
        return -1;
    }
    return ((const char *)address - region->view) / job->page_size /
           region->share;
}

static int change_lock(struct hotgres_job *job, int lock, bool take)
{
    if (!begin(job))
        return finish(job, false);
    if (lock < 0 || lock >= HOTGRES_LOCKS)
        return finish(job, err_set(&last, "lock %d is not from 0 to %d", lock,
                                   HOTGRES_LOCKS - 1));
    if (job->held[lock] == take)
        return finish(job,
                      err_set(&last, "this rank %s lock %d",
                              take ? "already holds" : "does not hold", lock));
    if (!(take ? link_lock : link_unlock)(job->link, lock, &last))
        return finish(job, false);
    job->held[lock] = take;
    return finish(job, true);
}

int hotgres_lock(struct hotgres_job *job, int lock)
{
    return change_lock(job, lock, true);
}

int hotgres_unlock(struct hotgres_job *job, int lock)
{
    return change_lock(job, lock, false);
}

int hotgres_barrier(struct hotgres_job *job)
{
    return finish(job, begin(job) && gather(job, COLLECTIVE_BARRIER, nullptr));
}
