/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Home-based release consistency with several writers. A page's home uses it
 * directly. Another rank fetches it at the first access, keeps a twin at the
 * first store, and later sends home only the bytes that differ from the twin.
 *
 * Accesses are caught by page protection, which needs no privilege and works
 * on every kernel. A page is filled through the alias before the view opens,
 * and the view closes before a page is compared, so other threads may run on.
 */
#include "contrib/libhotgres/pages.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum page_state {
    PAGE_ABSENT,
    PAGE_READ,
    PAGE_WRITTEN,
};

/* Each costs a mapping, and a process has 65,530 by default. */
enum {
    EDGES_MAX = 30000,
};

/* Over these and the job's list of regions. It is never held for long, so
 * a fault that is not ours does not wait for a barrier. */
static pthread_mutex_t list_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct hotgres_job *served;
static struct sigaction previous;
static bool handling;

static size_t count_edges(const struct region *region, size_t first, size_t end)
{
    size_t edges = 0;

    for (size_t page = MAX(first, 1); page <= end && page < region->pages;
         page++)
        edges += region->states[page - 1] != region->states[page];
    return edges;
}

static bool protect(void *memory, size_t size, int access, struct err *err)
{
    return size == 0 || mprotect(memory, size, access) == 0 ||
           err_set(err, "mprotect: %s", strerror(errno));
}

static bool open_pages(struct hotgres_job *job, struct region *region,
                       size_t first, size_t count, enum page_state state,
                       struct err *err)
{
    job->edges -= count_edges(region, first, first + count);
    memset(region->states + first, state, count);
    job->edges += count_edges(region, first, first + count);
    return protect(region->view + first * job->page_size,
                   count * job->page_size,
                   PROT_READ | (state == PAGE_WRITTEN ? PROT_WRITE : 0), err);
}

/* A sweep through a region fetches twice as much each time. */
static size_t plan_fetch(const struct hotgres_job *job, struct region *region,
                         size_t page)
{
    const size_t end = MIN(region->pages, roundup(page + 1, region->share));
    const size_t wanted =
        page == region->expected
            ? MIN(2 * region->ahead, LINK_DATA_SIZE / job->page_size)
            : 1;
    size_t count = 1;

    while (count < wanted && page + count < end &&
           region->states[page + count] == PAGE_ABSENT)
        count++;
    region->expected = page + count;
    return region->ahead = count;
}

static bool fetch(struct hotgres_job *job, struct region *region, size_t page,
                  struct err *err)
{
    const size_t count = plan_fetch(job, region, page);
    const size_t size = count * job->page_size;
    const int home = page / region->share;
    struct window from = region->homes[home];

    from.origin += page % region->share * job->page_size;
    if (!link_read(job->link, home, from, size, err))
        return false;
    memcpy(region->alias + page * job->page_size, link_data(job->link), size);
    for (size_t i = 0; i < count; i++)
        region->cached[region->cached_count++] = page + i;
    return open_pages(job, region, page, count, PAGE_READ, err);
}

/* A store to an absent page comes here twice. A load that waited while another
 * thread fetched its page is taken for a store, which only costs a twin. */
static bool resolve(struct hotgres_job *job, struct region *region,
                    const char *address, struct err *err)
{
    const size_t page = (address - region->view) / job->page_size;
    const size_t offset = page * job->page_size;

    if (job->edges > EDGES_MAX && !pages_settle(job, err))
        return false;
    if (region->states[page] == PAGE_ABSENT)
        return fetch(job, region, page, err);
    if (region->states[page] == PAGE_READ)
        memcpy(region->twins + offset, region->alias + offset, job->page_size);
    return open_pages(job, region, page, 1, PAGE_WRITTEN, err);
}

static void pass_on(int number, siginfo_t *info, void *context)
{
    const struct sigaction next = previous;

    /* Such a handler returns, and counts on the next fault being fatal. */
    if (next.sa_flags & SA_RESETHAND)
        previous.sa_handler = SIG_DFL;
    if (next.sa_handler == SIG_DFL || next.sa_handler == SIG_IGN) {
        sigaction(number, &next, nullptr);
        raise(number);
    } else if (next.sa_flags & SA_SIGINFO) {
        next.sa_sigaction(number, info, context);
    } else {
        next.sa_handler(number);
    }
}

/* An access has no result to fail with. As with a mapped file that cannot be
 * read it raises SIGBUS, which ends the process unless a handler jumps away. */
static void fail_access(const void *address, const struct err *err)
{
    sigset_t bus;

    dprintf(STDERR_FILENO, "libhotgres: cannot reach %p: %s\n", address,
            err->text);
    sigemptyset(&bus);
    sigaddset(&bus, SIGBUS);
    pthread_sigmask(SIG_UNBLOCK, &bus, nullptr);
    raise(SIGBUS);
    signal(SIGBUS, SIG_DFL);
    raise(SIGBUS);
}

/* The signal comes from the program's own access to a region, never from
 * within malloc() or libfabric, so both can be used here. */
static void on_fault(int number, siginfo_t *info, void *context)
{
    const int error = errno;
    struct err err;
    int cancel = 0;

    pthread_mutex_lock(&list_mutex);
    struct hotgres_job *job = served;
    struct region *region = job && info->si_code == SEGV_ACCERR
                                ? pages_find(job, info->si_addr)
                                : nullptr;
    pthread_mutex_unlock(&list_mutex);
    if (!region) {
        pass_on(number, info, context);
        return;
    }
    /* An access is no cancellation point, but the wait for its page is one. */
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
    pthread_mutex_lock(&job->mutex);
    const bool ok = resolve(job, region, info->si_addr, &err);
    pthread_mutex_unlock(&job->mutex);
    pthread_setcancelstate(cancel, nullptr);
    if (!ok)
        fail_access(info->si_addr, &err);
    errno = error;
}

void pages_add(struct hotgres_job *job, struct region *region)
{
    struct sigaction action = {.sa_sigaction = on_fault,
                               .sa_flags = SA_SIGINFO};

    pthread_mutex_lock(&list_mutex);
    if (!handling)
        sigaction(SIGSEGV, &action, &previous);
    handling = true;
    served = job;
    region->next = job->regions;
    job->regions = region;
    pthread_mutex_unlock(&list_mutex);
}

void pages_remove(struct hotgres_job *job, struct region *region)
{
    struct region **at = &job->regions;
    struct sigaction now;

    pthread_mutex_lock(&list_mutex);
    while (*at != region)
        at = &(*at)->next;
    *at = region->next;
    if (!job->regions)
        served = nullptr;
    /* A handler that came later stays, and goes on passing faults to ours. */
    if (!served && sigaction(SIGSEGV, nullptr, &now) == 0 &&
        now.sa_sigaction == on_fault) {
        sigaction(SIGSEGV, &previous, nullptr);
        handling = false;
    }
    pthread_mutex_unlock(&list_mutex);
}

struct region *pages_find(const struct hotgres_job *job, const void *address)
{
    struct region *region = job->regions;

    while (region &&
           (uintptr_t)address - (uintptr_t)region->view >= region->size)
        region = region->next;
    return region;
}

/* The patches that are waiting in the link's data, all for one home. */
struct batch {
    struct link *link;
    int home;
    size_t count;
};

static bool send_batch(struct batch *batch, struct err *err)
{
    const size_t count = batch->count;

    batch->count = 0;
    return count == 0 || link_merge(batch->link, batch->home, count, err);
}

static bool add_patch(struct batch *batch, const struct region *region,
                      int home, size_t offset, struct err *err)
{
    const char *now = region->alias + offset, *before = region->twins + offset;
    struct patch *patches = link_data(batch->link);
    uint64_t mask = 0;

    if (memcmp(now, before, PATCH_BYTES) == 0)
        return true;
    if ((home != batch->home || batch->count == INBOX_PATCHES) &&
        !send_batch(batch, err))
        return false;
    for (int i = 0; i < PATCH_BYTES; i++)
        mask |= (uint64_t)(now[i] != before[i]) << i;
    batch->home = home;
    struct patch *patch = &patches[batch->count++];
    patch->address = (uintptr_t)region->view + offset;
    patch->mask = mask;
    memcpy(patch->bytes, now, PATCH_BYTES);
    return true;
}

static int compare_pages(const void *a, const void *b)
{
    const size_t x = *(const size_t *)a, y = *(const size_t *)b;

    return (x > y) - (x < y);
}

static bool settle_region(struct hotgres_job *job, struct region *region,
                          struct batch *batch, struct err *err)
{
    size_t written = 0;
    bool ok = protect(region->view, region->own[0], PROT_NONE, err) &&
              protect(region->view + region->own[1],
                      region->size - region->own[1], PROT_NONE, err);

    for (size_t i = 0; i < region->cached_count; i++) {
        const size_t page = region->cached[i];

        if (region->states[page] == PAGE_WRITTEN)
            region->cached[written++] = page;
        region->states[page] = PAGE_ABSENT;
    }
    region->cached_count = region->ahead = 0;
    /* In order, a home's pages come together. */
    qsort(region->cached, written, sizeof(size_t), compare_pages);
    for (size_t i = 0; i < written; i++)
        for (size_t at = 0; ok && at < job->page_size; at += PATCH_BYTES)
            ok = add_patch(batch, region, region->cached[i] / region->share,
                           region->cached[i] * job->page_size + at, err);
    return ok;
}

bool pages_settle(struct hotgres_job *job, struct err *err)
{
    struct batch batch = {.link = job->link};
    bool ok = true;

    job->edges = 0;
    for (struct region *region = job->regions; region; region = region->next)
        if (region->cached_count && !settle_region(job, region, &batch, err))
            ok = false;
    return ok && send_batch(&batch, err);
}
