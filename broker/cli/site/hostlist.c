/* SPDX-License-Identifier: GPL-2.0-or-later */
/* libslurm is loaded on demand, so other commands do not pay for it. */
#include "broker/cli/site/hostlist.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum {
    HOSTS_MAX = 200000
};

static struct {
    void *(*create)(const char *text);
    int (*count)(void *list);
    char *(*shift)(void *list);
    int (*push_host)(void *list, const char *name);
    ssize_t (*ranged_string)(void *list, size_t size, char *text);
    void (*destroy)(void *list);
} slurm;

#define BIND(name) (slurm.name = dlsym(library, "slurm_hostlist_" #name))

bool site_hostlist_load(GError **error)
{
    void *library = dlopen(SLURM_LIBRARY, RTLD_LAZY);

    /* A Slurm built from source keeps it above its plugins. */
    if (!library)
        library = dlopen(STOCK_DIR "/../" SLURM_LIBRARY, RTLD_LAZY);
    return (library && BIND(create) && BIND(count) && BIND(shift) &&
            BIND(push_host) && BIND(ranged_string) && BIND(destroy)) ||
           cli_fail(error, CLI_FAILED,
                    "hotgres was built for a Slurm with " SLURM_LIBRARY
                    ": install that, or rebuild hotgres: %s",
                    dlerror());
}

GPtrArray *site_hostlist_expand(const char *text)
{
    void *list = slurm.create(text);
    GPtrArray *names = NULL;

    if (!list)
        return NULL;
    if (slurm.count(list) > 0 && slurm.count(list) <= HOSTS_MAX) {
        names = g_ptr_array_new_with_free_func(free);
        for (char *name; (name = slurm.shift(list));)
            g_ptr_array_add(names, name);
    }
    slurm.destroy(list);
    return names;
}

char *site_hostlist_join(const GPtrArray *names)
{
    void *list = slurm.create("");
    size_t size = 1;

    for (guint i = 0; i < names->len; i++) {
        slurm.push_host(list, names->pdata[i]);
        size += strlen(names->pdata[i]) + sizeof("[],");
    }
    char *text = g_malloc0(size);
    slurm.ranged_string(list, size, text);
    slurm.destroy(list);
    return text;
}
