/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What both kinds of store have in common. */
#include "broker/store.h"

#include <time.h>

G_DEFINE_QUARK(hotgres_store, store_error)

const struct store_layout store_tables[STORE_TABLES] = {
    [STORE_FABRIC] = {"fabric", "name"},
    [STORE_HOST] = {"host", "fabric, node"},
    [STORE_DEVICE] = {"device", "fabric, id"},
    [STORE_LEASE] = {"lease", "run, node, slot"},
    [STORE_CIRCUIT] = {"circuit", "number"},
    [STORE_EVENT] = {"event", "serial"},
};

struct store *store_open(const struct conf_broker *conf, enum store_mode mode,
                         GError **error)
{
    return conf->database_file
               ? store_open_postgres(conf->database_file, mode, error)
               : store_open_sqlite(conf->state_dir, mode, error);
}

int64_t store_clock(void)
{
    struct timespec now;

    clock_gettime(CLOCK_BOOTTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool store_is_held(const struct store *store)
{
    return store_clock() < store->until;
}

/* A released migration is never changed: add another. */
const char *const store_migrations[] = {
    (const char[]){
#embed "../schema/sql/001-leases.sql"
        , 0},
    nullptr,
};

int store_format(void)
{
    return (int)g_strv_length((char **)store_migrations);
}

bool store_check_format(const char *name, int64_t format, enum store_mode mode,
                        GError **error)
{
    if (format < 0 || format > store_format())
        g_set_error(error, STORE_ERROR, STORE_ERROR_NEWER,
                    "%s has format %d, from a newer release; this one knows "
                    "formats up to %d",
                    name, (int)format, store_format());
    else if (mode == STORE_TO_READ && format < store_format())
        g_set_error(error, STORE_ERROR, STORE_ERROR_FAILED,
                    "no broker of this release has used %s yet", name);
    else
        return true;
    return false;
}
