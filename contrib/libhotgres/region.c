/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Every step that can fail in one rank ends with a vote, so that the ranks
 * take the same path. Memory is used only as pages are touched. */
#include "contrib/libhotgres/region.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "contrib/libhotgres/memory.h"
#include "contrib/libhotgres/service.h"

enum {
    PLACES_TRIED = 16,
};

constexpr uint64_t PLACE_STRIDE = UINT64_C(1) << 30;
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

static const struct vote *vote(struct hotgres_job *job, int error,
                               uint64_t first, uint64_t second, struct err *err)
{
    return link_gather(
        job->link, (struct vote){COLLECTIVE_ALLOC, error, first, second}, err);
}

/* The first rank that has voted with an error, or -1. */
static int objector(const struct hotgres_job *job, const struct vote *votes)
{
    for (int rank = 0; rank < job->meeting.size; rank++)
        if (votes[rank].error)
            return rank;
    return -1;
}

static bool is_carried(const struct hotgres_job *job, const struct vote *votes,
                       const char *attempt, struct err *err)
{
    const int rank = votes ? objector(job, votes) : -1;

    if (rank >= 0)
        return err_set(err, "rank %d cannot %s: %s", rank, attempt,
                       port_strerror(votes[rank].error));
    return votes;
}

static bool agree_on_size(struct hotgres_job *job, size_t size, struct err *err)
{
    const struct vote *votes = vote(job, 0, size, memory_limit(""), err);

    if (!votes)
        return false;
    for (int rank = 0; rank < job->meeting.size; rank++)
        if (votes[rank].first != votes[0].first)
            return err_set(err,
                           "the ranks disagree on a region's size: rank 0 asks "
                           "for %" PRIu64 " bytes, rank %d for %" PRIu64,
                           votes[0].first, rank, votes[rank].first);
    for (int rank = 0; rank < job->meeting.size; rank++)
        if (size > votes[rank].second)
            return err_set(err,
                           "a region of %zu bytes is larger than memory: the "
                           "job has %" PRIu64 " bytes on the host of rank %d",
                           size, votes[rank].second, rank);
    return size > 0 || err_set(err, "a region cannot be empty");
}

static char *map(uint64_t address, size_t size, int access, int flags, int fd)
{
    char *memory = mmap((void *)(uintptr_t)address, size, access, flags, fd, 0);

    return memory == MAP_FAILED ? nullptr : memory;
}

static void unmap(char **memory, size_t size)
{
    if (*memory)
        munmap(*memory, size);
    *memory = nullptr;
}

/* Makes all but the view. Returns NULL with errno set. */
static struct region *prepare(const struct hotgres_job *job, size_t size,
                              int fd)
{
    const int ranks = job->meeting.size, writable = PROT_READ | PROT_WRITE;
    struct region *region =
        calloc(1, sizeof(*region) + ranks * sizeof(struct window));

    if (!region)
        return nullptr;
    region->pages = howmany(size, job->page_size);
    region->size = size = region->pages * job->page_size;
    region->share = howmany(region->pages, ranks);
    for (int end = 0; end < 2; end++)
        region->own[end] = MIN(size, (job->meeting.rank + end) * region->share *
                                         job->page_size);
    if (ftruncate(fd, size) == 0 &&
        (region->alias = map(0, size, writable, MAP_SHARED, fd)) &&
        (region->twins = map(0, size, writable, PRIVATE, -1)) &&
        (region->states = calloc(region->pages, 1)) &&
        (region->cached = calloc(region->pages, sizeof(size_t))))
        return region;
    const int error = errno;
    region_free(region);
    errno = error;
    return nullptr;
}

/* Address space fills from the top, so the lowest place that any rank has just
 * been given is likely to have room below it in all of them. */
static bool place(struct hotgres_job *job, struct region *region, int fd,
                  const struct vote *votes, struct err *err)
{
    uint64_t address = UINT64_MAX;

    for (int rank = 0; rank < job->meeting.size; rank++)
        address = MIN(address, votes[rank].first);
    for (int i = 0; i < PLACES_TRIED; i++) {
        unmap(&region->view, region->size);
        address -= region->size + (PLACE_STRIDE << i);
        region->view = map(address, region->size, PROT_NONE,
                           MAP_SHARED | MAP_FIXED_NOREPLACE, fd);
        votes = vote(job, (uintptr_t)region->view == address ? 0 : ENOMEM, 0, 0,
                     err);
        if (!votes || objector(job, votes) < 0)
            break;
    }
    return is_carried(job, votes, "find an address that is free in all", err);
}

/* Only the share is in a core dump. That also keeps the kernel from joining
 * its mapping with a written page's, which would have to be split again. */
static int open_share(struct hotgres_job *job, struct region *region,
                      struct window *window)
{
    char *share = region->view + region->own[0];
    const size_t size = region->own[1] - region->own[0];

    if (madvise(region->view, region->size, MADV_DONTFORK) != 0 ||
        madvise(region->view, region->size, MADV_DONTDUMP) != 0 ||
        madvise(share, size, MADV_DODUMP) != 0 ||
        mprotect(share, size, PROT_READ | PROT_WRITE) != 0)
        return errno;
    return size ? port_expose(service_port(job->service), share, size, false,
                              &region->handle, window)
                : 0;
}

static bool publish(struct hotgres_job *job, struct region *region,
                    struct err *err)
{
    struct window own = {};
    const int error = open_share(job, region, &own);
    const struct vote *votes = vote(job, error, own.key, own.origin, err);

    if (!is_carried(job, votes, "register its share (see ulimit -l)", err))
        return false;
    for (int rank = 0; rank < job->meeting.size; rank++)
        region->homes[rank] =
            (struct window){votes[rank].first, votes[rank].second};
    return true;
}

struct region *region_new(struct hotgres_job *job, size_t size, struct err *err)
{
    if (!agree_on_size(job, size, err))
        return nullptr;
    const int fd = memfd_create("hotgres", MFD_CLOEXEC);
    struct region *region = fd < 0 ? nullptr : prepare(job, size, fd);
    const struct vote *votes =
        region ? vote(job, 0, (uintptr_t)region->twins, 0, err)
               : vote(job, errno, 0, 0, err);
    const bool ok = is_carried(job, votes, "map a region", err) && region &&
                    place(job, region, fd, votes, err) &&
                    publish(job, region, err);

    if (fd >= 0)
        close(fd);
    if (ok)
        return region;
    region_free(region);
    return nullptr;
}

void region_free(struct region *region)
{
    if (!region)
        return;
    port_withdraw(region->handle);
    unmap(&region->view, region->size);
    unmap(&region->alias, region->size);
    unmap(&region->twins, region->size);
    free(region->states);
    free(region->cached);
    free(region);
}
