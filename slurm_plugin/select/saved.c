/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The file is replaced whole. Without it jobs wait, and only an agent can tell
 * the broker that its store is lost. */
#include "slurm_plugin/select/saved.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "slurm_plugin/select/nodes.h"

static char path[PATH_MAX];

void saved_load(void)
{
    snprintf(path, sizeof(path), "%s/hotgres_state",
             slurm_conf.state_save_location);
    json_t *saved = json_load_file(path, 0, nullptr);

    pool_update(state.pool, saved);
    nodes_remember(json_object_get(saved, "slots"));
    if (json_object_get(saved, "heard"))
        state.heard = json_integer_value(json_object_get(saved, "heard"));
    json_decref(saved);
}

static bool replace(const char *file, const json_t *saved)
{
    char *temporary = xstrdup_printf("%s.new", file);
    FILE *stream = fopen(temporary, "we");
    bool ok = stream && json_dumpf(saved, stream, JSON_COMPACT) == 0 &&
              fflush(stream) == 0 && fsync(fileno(stream)) == 0;

    if (stream)
        ok &= fclose(stream) == 0;
    ok = ok && rename(temporary, file) == 0;
    xfree(temporary);
    return ok;
}

void saved_store(void)
{
    static unsigned stored_inventory;
    static unsigned stored_slots;
    static json_int_t stored_heard;
    unsigned version = 0;
    json_t *saved = nullptr;
    char *file = nullptr;

    pthread_mutex_lock(&state.lock);
    const json_t *slots = nodes_remembered(&version);
    if (version != stored_slots || state.heard != stored_heard ||
        pool_inventory_version(state.pool) != stored_inventory) {
        stored_slots = version;
        stored_heard = state.heard;
        stored_inventory = pool_inventory_version(state.pool);
        saved = pool_inventory(state.pool);
        json_object_set_new(saved, "slots", json_deep_copy(slots));
        json_object_set_new(saved, "heard", json_integer(state.heard));
        file = xstrdup(path);
    }
    pthread_mutex_unlock(&state.lock);
    if (saved && !replace(file, saved))
        slurm_error("hotgres: write %s: %s", file, strerror(errno));
    json_decref(saved);
    xfree(file);
}
