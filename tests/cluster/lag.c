/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Preloaded into a lab, it makes the programs and libraries whose names match
 * the pattern in LAG late, by chance, for half of what they wait for. A test
 * that takes their speed for granted then fails often. */
#define _GNU_SOURCE 1
#include <dlfcn.h>
#include <errno.h>
#include <fnmatch.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    LAG_MAX_NS = 400000000
};

static char *pattern;

/* Slurm's daemons overwrite their environment with a title. */
[[gnu::constructor]] static void read_pattern(void)
{
    const char *value = getenv("LAG");

    pattern = value ? strdup(value) : nullptr;
}

static bool is_chosen(const void *caller)
{
    Dl_info library;

    return pattern &&
           (fnmatch(pattern, program_invocation_short_name, FNM_EXTMATCH) ==
                0 ||
            (dladdr(caller, &library) &&
             fnmatch(pattern, basename(library.dli_fname), FNM_EXTMATCH) == 0));
}

int poll(struct pollfd *fds, nfds_t nfds, int timeout)
{
    const struct timespec limit = {timeout / 1000, timeout % 1000 * 1000000L};
    const int ready = ppoll(fds, nfds, timeout < 0 ? nullptr : &limit, nullptr);

    if (ready > 0 && timeout != 0 && is_chosen(__builtin_return_address(0)) &&
        arc4random_uniform(2))
        nanosleep(&(struct timespec){.tv_nsec = arc4random_uniform(LAG_MAX_NS)},
                  nullptr);
    return ready;
}
