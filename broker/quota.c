/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One user or address that asks for too much loses only its own share. A rate
 * is kept as a debt: the time by which all that was used will be paid off. */
#include "broker/quota.h"

#include <netdb.h>
#include <sys/resource.h>
#include <time.h>

enum {
    /* Times are in microseconds. */
    REQUEST_COST = 5000, /* 200 a second */
    TIME_SHARE = 10,     /* a user gets one part in so many */
    USER_DEBT_MAX = 25 * G_USEC_PER_SEC,
    LINE_COST = G_USEC_PER_SEC,
    LOG_DEBT_MAX = 100 * G_USEC_PER_SEC,
    SPARE_SEATS = 2048, /* beyond one for each node */
    SPARE_SEATS_MIN = 256,
    OTHER_FILES = 768,
};

struct source {
    char address[INET6_ADDRSTRLEN];
    GQueue seats; /* the oldest first */
};

struct quota {
    GHashTable *debts;   /* by uid */
    GHashTable *sources; /* by address */
    size_t seats, seats_max;
    int64_t log_debt;
    unsigned unlogged;
};

struct quota *quota_new(size_t nodes)
{
    struct quota *quota = g_new0(struct quota, 1);
    struct rlimit files = {};

    getrlimit(RLIMIT_NOFILE, &files);
    quota->seats_max = CLAMP(files.rlim_cur - MIN(files.rlim_cur, OTHER_FILES),
                             nodes + SPARE_SEATS_MIN, nodes + SPARE_SEATS);
    quota->debts = g_hash_table_new_full(nullptr, nullptr, nullptr, g_free);
    quota->sources =
        g_hash_table_new_full(g_str_hash, g_str_equal, nullptr, g_free);
    return quota;
}

void quota_free(struct quota *quota)
{
    g_hash_table_unref(quota->debts);
    g_hash_table_unref(quota->sources);
    g_free(quota);
}

static bool borrow(int64_t *debt, int64_t cost, int64_t most)
{
    const int64_t now = g_get_monotonic_time();

    if (*debt - now > most)
        return false;
    *debt = MAX(*debt, now) + cost;
    return true;
}

static int64_t *debt_of(struct quota *quota, uid_t uid)
{
    int64_t *debt = g_hash_table_lookup(quota->debts, GUINT_TO_POINTER(uid));

    if (!debt)
        g_hash_table_insert(quota->debts, GUINT_TO_POINTER(uid),
                            debt = g_new0(int64_t, 1));
    return debt;
}

bool quota_admit(struct quota *quota, uid_t uid, struct err *err)
{
    return borrow(debt_of(quota, uid), REQUEST_COST, USER_DEBT_MAX) ||
           err_set(err, "too many requests: try again");
}

/* Of the processor, so that nobody pays for a busy machine. */
int64_t quota_clock(void)
{
    struct timespec time = {};

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * G_USEC_PER_SEC + time.tv_nsec / 1000;
}

void quota_charge(struct quota *quota, uid_t uid, int64_t began)
{
    const int64_t cost = (quota_clock() - began) * TIME_SHARE;

    *debt_of(quota, uid) += MAX(cost - REQUEST_COST, 0);
}

void quota_seat(struct quota *quota, struct quota_seat *seat, int fd,
                void *owner)
{
    struct sockaddr_storage peer = {};
    socklen_t size = sizeof(peer);
    struct source new = {};

    if (getpeername(fd, (struct sockaddr *)&peer, &size) == 0)
        getnameinfo((struct sockaddr *)&peer, size, new.address,
                    sizeof(new.address) - 1, nullptr, 0, NI_NUMERICHOST);
    seat->source = g_hash_table_lookup(quota->sources, new.address);
    if (!seat->source) {
        seat->source = g_memdup2(&new, sizeof(new));
        g_hash_table_insert(quota->sources, seat->source->address,
                            seat->source);
    }
    seat->link.data = owner;
    g_queue_push_tail_link(&seat->source->seats, &seat->link);
    quota->seats++;
}

void quota_unseat(struct quota *quota, struct quota_seat *seat)
{
    struct source *source = g_steal_pointer(&seat->source);

    if (!source)
        return;
    g_queue_unlink(&source->seats, &seat->link);
    quota->seats--;
    if (source->seats.length == 0)
        g_hash_table_remove(quota->sources, source->address);
}

void *quota_surplus(const struct quota *quota)
{
    struct source *greediest = nullptr;
    struct source *source = nullptr;
    GHashTableIter iter;

    if (quota->seats < quota->seats_max)
        return nullptr;
    g_hash_table_iter_init(&iter, quota->sources);
    while (g_hash_table_iter_next(&iter, nullptr, (void **)&source))
        if (!greediest || source->seats.length > greediest->seats.length)
            greediest = source;
    return greediest ? g_queue_peek_head(&greediest->seats) : nullptr;
}

void quota_log(struct quota *quota, const char *format, ...)
{
    va_list args;

    if (!borrow(&quota->log_debt, LINE_COST, LOG_DEBT_MAX)) {
        quota->unlogged++;
        return;
    }
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    if (quota->unlogged > 0)
        g_message("%s (and %u more refusals)", text, quota->unlogged);
    else
        g_message("%s", text);
    quota->unlogged = 0;
}
