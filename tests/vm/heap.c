/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Preloaded, it keeps /tmp/heap.PID up to date for each of hotgres's daemons:
 * two 64-bit numbers, the blocks and the bytes that malloc has given out and
 * not got back. */
#define _GNU_SOURCE 1
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* glibc's own, which need no dlsym() and so no allocation to be found. */
void *real_malloc(size_t size) __asm__("__libc_malloc");
void *real_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *real_realloc(void *block, size_t size) __asm__("__libc_realloc");
void *real_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");
void real_free(void *block) __asm__("__libc_free");

struct tally {
    atomic_llong blocks, bytes;
};

static struct tally unpublished;
static struct tally *tally = &unpublished;

static void *count(void *block, int sign)
{
    if (block) {
        tally->blocks += sign;
        tally->bytes += sign * (long long)malloc_usable_size(block);
    }
    return block;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
void *malloc(size_t size)
{
    return count(real_malloc(size), 1);
}

void *calloc(size_t number, size_t size)
{
    return count(real_calloc(number, size), 1);
}

void *realloc(void *block, size_t size)
{
    return count(real_realloc(count(block, -1), size), 1);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return count(real_memalign(alignment, size), 1);
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
    *block = aligned_alloc(alignment, size);
    return *block ? 0 : ENOMEM;
}

void free(void *block)
{
    real_free(count(block, -1));
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void stop_publishing(void)
{
    tally = &unpublished;
}

[[gnu::constructor]] static void publish(void)
{
    char path[32];

    if (strcmp(program_invocation_short_name, "hotgres-agent") != 0 &&
        strcmp(program_invocation_short_name, "hotgres-broker") != 0)
        return;
    snprintf(path, sizeof(path), "/tmp/heap.%d", getpid());
    const int fd = open(path, O_RDWR | O_CREAT | O_TRUNC, 0644);
    if (fd < 0 || write(fd, tally, sizeof(*tally)) != sizeof(*tally))
        err(1, "%s", path);
    void *shared = mmap(nullptr, sizeof(*tally), PROT_READ | PROT_WRITE,
                        MAP_SHARED, fd, 0);
    if (shared == MAP_FAILED)
        err(1, "map %s", path);
    close(fd);
    tally = shared;
    pthread_atfork(nullptr, nullptr, stop_publishing);
}
