/* SPDX-License-Identifier: GPL-2.0-or-later */
/* No device is used by two ranks. One rank alone needs neither PMIx nor
 * libhotgres. */
#include "contrib/workload/team.h"

#include "contrib/libhotgres/memory.h"
#include "hotgres-config.h"

size_t team_share(size_t size, size_t part, size_t device)
{
    return MIN(part, size - MIN(size, device * part));
}

#ifdef HAVE_LIBHOTGRES
#include "contrib/libhotgres/hotgres.h"

static bool succeeded(bool ok, GError **error)
{
    return ok || accel_fail(error, "%s", hotgres_error());
}

static bool has_device(const struct hotgres_map *map, int rank, int device)
{
    for (int i = 0; i < map->ranks[rank].n_devices; i++)
        if (map->ranks[rank].devices[i] == device)
            return true;
    return false;
}

/* Deals out the devices that several ranks see, each to the least served. */
static void deal_devices(struct team *team, const struct hotgres_map *map)
{
    int *served = g_new0(int, map->n_ranks);

    for (int device = 0; device < map->n_devices; device++) {
        int taker = -1;

        for (int rank = 0; rank < map->n_ranks; rank++)
            if (has_device(map, rank, device) &&
                (taker < 0 || served[rank] < served[taker]))
                taker = rank;
        if (taker < 0 || strcmp(map->devices[device].device_class, "gpu") != 0)
            continue;
        served[taker]++;
        if (taker == team->rank || !has_device(map, team->rank, device))
            continue;
        for (guint i = team->own->len; i-- > 0;)
            if (g_strcmp0(((struct accel *)team->own->pdata[i])->pool_uuid,
                          map->devices[device].uuid) == 0)
                g_ptr_array_remove_index(team->own, i);
    }
    g_free(served);
}

static bool find_ranks(struct team *team, GError **error)
{
    if (!succeeded((team->job = hotgres_join(HOTGRES_REGIONS)), error))
        return false;
    team->rank = hotgres_rank(team->job);
    team->ranks = hotgres_size(team->job);
    team->transport = hotgres_transport(team->job);
    deal_devices(team, hotgres_map(team->job));
    return true;
}

/* Each rank writes one half of the region while slower ones may still read the
 * other, so an exchange needs only one barrier. */
static bool trade(struct team *team, char *array, size_t size, size_t from,
                  size_t to, GError **error)
{
    char *half = team->region + team->turn++ % 2 * team->half;

    g_assert(size <= team->half);
    memcpy(half + from, array + from, to - from);
    if (!succeeded(hotgres_barrier(team->job) == 0, error))
        return false;
    memcpy(array, half, from);
    memcpy(array + to, half + to, size - to);
    return true;
}

/* Numbers the devices along the map's ring. */
static bool connect_ranks(struct team *team, size_t most, GError **error)
{
    const int *ring = hotgres_map(team->job)->rank_ring;
    const size_t size = team->ranks * sizeof(size_t);

    team->half = MAX(most, size);
    if (!succeeded((team->region = hotgres_alloc(team->job, 2 * team->half)),
                   error))
        return false;
    size_t *counts = g_malloc0(size);
    counts[team->rank] = team->own->len;
    const bool ok =
        trade(team, (char *)counts, size, team->rank * sizeof(size_t),
              (team->rank + 1) * sizeof(size_t), error);
    team->total = 0;
    for (int i = 0; i < team->ranks; i++) {
        if (ring[i] == team->rank)
            team->first = team->total;
        team->total += counts[ring[i]];
    }
    g_free(counts);
    return ok;
}

static bool leave_ranks(struct team *team, GError **error)
{
    return succeeded(hotgres_leave(team->job) == 0, error);
}
#else
static bool unsupported(GError **error)
{
    return accel_fail(error, "this build has no libhotgres: run one task");
}

#define find_ranks(team, error) unsupported(error)
#define trade(team, array, size, from, to, error)                              \
    ((void)(array), (void)(from), (void)(to), unsupported(error))
#define connect_ranks(team, most, error) ((void)(most), unsupported(error))
#define leave_ranks(team, error) unsupported(error)
#endif

static bool find_devices(struct team *team, bool cpu, GError **error)
{
    team->found = accel_list();
    team->own = cpu ? g_ptr_array_new() : accel_of_job(team->found, error);
    if (!team->own)
        return false;
    for (guint i = 0; i < team->found->len; i++) {
        struct accel *accel = team->found->pdata[i];

        /* A job may have the node's own GPUs too. */
        if (accel->cpu == cpu && !accel->pool_uuid)
            g_ptr_array_add(team->own, accel);
    }
    return team->own->len > 0 ||
           accel_fail(error, "OpenCL shows no %s",
                      cpu ? "CPU: install PoCL"
                          : "GPU: run it in a job with --gres=gpu, or give "
                            "--cpu");
}

bool team_join(struct team *team, bool cpu, const char *kernels, size_t most,
               GError **error)
{
    const char *tasks = g_getenv("SLURM_STEP_NUM_TASKS");

    *team = (struct team){.ranks = 1};
    if (!find_devices(team, cpu, error))
        return false;
    if (tasks && strcmp(tasks, "1") != 0 && !find_ranks(team, error))
        return false;
    if (team->own->len == 0)
        return accel_fail(error,
                          "rank %d has no GPU of its own: run fewer tasks",
                          team->rank);
    /* A compiler may install signal handlers, so regions come afterwards. */
    TEAM_EACH (team, i, accel)
        if (!accel_open(accel, kernels, error))
            return false;
    team->total = team->own->len;
    return !team->job || connect_ranks(team, most, error);
}

bool team_leave(struct team *team, bool ok, GError **error)
{
    g_clear_pointer(&team->own, g_ptr_array_unref);
    g_clear_pointer(&team->found, g_ptr_array_unref);
    return ok && (!team->job || leave_ranks(team, error));
}

bool team_exchange(struct team *team, void *array, size_t size, size_t part,
                   GError **error)
{
    return !team->job ||
           trade(team, array, size, MIN(size, team->first * part),
                 MIN(size, (team->first + team->own->len) * part), error);
}

bool team_wait(struct team *team, GError **error)
{
    bool ok = true;

    /* Even after a failure, no device may be left writing to the host. */
    TEAM_EACH (team, i, accel)
        ok = accel_wait(accel, ok ? error : nullptr) && ok;
    return ok;
}

bool team_meet(struct team *team, GError **error)
{
    char nothing = 0;

    return team_wait(team, error) && team_exchange(team, &nothing, 0, 0, error);
}

bool team_afford(double bytes, GError **error)
{
    const double memory = (double)memory_limit("");

    return bytes <= memory ||
           accel_fail(
               error,
               "that needs %.1f GB of memory, and the job has %.1f GB on %s",
               bytes / 1e9, memory / 1e9, g_get_host_name());
}
