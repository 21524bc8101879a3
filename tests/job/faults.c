/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Programs that misuse the library, or lose a rank. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/job/ranks.h"

#define REFUSED(failed, cause)                                                 \
    EXPECT((failed) && strstr(hotgres_error(), cause))

static sigjmp_buf caught;

static void jump(int number)
{
    siglongjmp(caught, number);
}

/* The signal that a load raises, or 0. */
static int signal_of(const volatile char *address)
{
    switch (sigsetjmp(caught, 1)) {
    case 0:
        (void)*address;
        return 0;
    case SIGBUS:
        return SIGBUS;
    default:
        return SIGSEGV;
    }
}

static void misuse(void)
{
    REFUSED(!hotgres_join(HOTGRES_MAP_ONLY), "has joined already");
    REFUSED(!hotgres_alloc(job, 0), "cannot be empty");
    REFUSED(!hotgres_alloc(job, (size_t)1 << 46), "larger than memory");
    REFUSED(!hotgres_alloc(job, SIZE_MAX), "larger than memory");
    REFUSED(!hotgres_alloc(job, rank == 1 ? 20 : 10),
            "rank 0 asks for 10 bytes, rank 1 for 20");
    REFUSED(rank == 1 ? !hotgres_alloc(job, 1) : hotgres_barrier(job) < 0,
            "rank 0 is in hotgres_barrier() but rank 1 in hotgres_alloc()");
    char *one = share(2 * page), *other = share(1);
    REFUSED(hotgres_free(job, rank ? one : other) < 0, "different regions");
    REFUSED(hotgres_free(job, one + page) < 0, "is not a region");
    REFUSED(hotgres_free(job, nullptr) < 0, "is not a region");
    REFUSED(hotgres_home(job, &rank) < 0, "is not in a region");
    REFUSED(hotgres_distance(job, -1, 0) < 0, "not both -1 and 0");
    REFUSED(hotgres_lock(job, -1) < 0, "not from 0 to 4095");
    REFUSED(hotgres_lock(job, HOTGRES_LOCKS) < 0, "not from 0 to 4095");
    REFUSED(hotgres_unlock(job, 7) < 0, "does not hold lock 7");
    EXPECT(hotgres_free(job, one) == 0);
    /* Leaving gives it to the next. */
    EXPECT(hotgres_lock(job, 7) == 0);
    REFUSED(hotgres_lock(job, 7) < 0, "already holds lock 7");
}

/* Run over verbs, with 8 MiB of locked memory. */
static void pinned(void)
{
    REFUSED(!hotgres_alloc(job, (size_t)ranks << 24), "ulimit -l");
}

static void handler(void)
{
    char *closed =
        mmap(nullptr, page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    signal(SIGSEGV, jump);
    char *region = share(ranks * page);
    EXPECT(signal_of(region + (rank + 1) % ranks * page) == 0);
    EXPECT(signal_of(closed) == SIGSEGV);
    EXPECT(hotgres_free(job, region) == 0);
    EXPECT(signal(SIGSEGV, SIG_DFL) == jump);
}

static void crash(void)
{
    signal(SIGSEGV, SIG_DFL);
    share(1);
    signal_of(
        mmap(nullptr, page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

static void return_once(int number)
{
    static volatile sig_atomic_t calls;

    if (calls++)
        _exit(number);
}

static void crash_after_handler(void)
{
    const struct sigaction once = {.sa_handler = return_once,
                                   .sa_flags = SA_RESETHAND};

    sigaction(SIGSEGV, &once, nullptr);
    share(1);
    signal_of(
        mmap(nullptr, page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
}

static void *store_while_cancelled(void *byte)
{
    pthread_cancel(pthread_self());
    *(volatile char *)byte = 1;
    pthread_testcancel();
    return nullptr;
}

static void cancel(void)
{
    char *region = share(ranks * page);
    void *result = nullptr;
    pthread_t thread;

    EXPECT(!pthread_create(&thread, nullptr, store_while_cancelled,
                           region + (rank + 1) % ranks * page));
    EXPECT(!pthread_join(thread, &result) && result == PTHREAD_CANCELED);
    barrier();
    EXPECT(region[rank * page] == 1);
    EXPECT(hotgres_free(job, region) == 0);
}

/* The last rank takes a signal while it holds a lock. Rank 0 then waits for
 * that lock, and the others in a barrier. */
static void lose_last_rank(int number)
{
    const int last = ranks - 1;
    char *region = share(ranks * page);

    EXPECT(rank != last || hotgres_lock(job, 0) == 0);
    /* The loss may overtake this barrier's end. */
    const int early = hotgres_barrier(job);
    if (rank == last) {
        printf("victim %d\n", getpid());
        raise(number);
        exit(0);
    }
    REFUSED(early || (rank ? hotgres_barrier(job) : hotgres_lock(job, 0)) < 0,
            " is gone");
    printf("rank %d: %s\n", rank, hotgres_error());
    signal(SIGBUS, jump);
    EXPECT(signal_of(region + rank * page) == 0);
    EXPECT(signal_of(region + last * page) == SIGBUS);
    REFUSED(!hotgres_alloc(job, 1), " is gone");
    REFUSED(hotgres_leave(job) < 0, " is gone");
    puts("survived");
    exit(0);
}

static void death(void)
{
    lose_last_rank(SIGKILL);
}

static void silence(void)
{
    lose_last_rank(SIGSTOP);
}

/* Rank 0 keeps the others waiting until its input ends. */
static void hold(void)
{
    char *region = share(page);

    if (rank == 0)
        memcpy(region, "hidden", sizeof("hidden"));
    printf("holding %d %p\n", getpid(), region);
    while (rank == 0 && getchar() != EOF)
        continue;
    barrier();
}

const struct program fault_programs[] = {
    {"misuse", misuse},   {"pinned", pinned},
    {"handler", handler}, {"crash", crash},
    {"death", death},     {"silence", silence},
    {"hold", hold},       {"once", crash_after_handler},
    {"cancel", cancel},   {},
};
