/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Uses only fields of CDI 0.3.0, so that old runtimes take it too. */
#include "agent/cdi.h"

#include <unistd.h>

#include "agent/devnode.h"
#include "agent/file.h"
#include "daemon/channel.h"

#define KIND "hotgres/gpu"
#define DEVICE "job%" JSON_INTEGER_FORMAT

static char *path_of(const char *root, json_int_t job)
{
    return g_strdup_printf("%s/var/run/cdi/hotgres-" DEVICE ".json", root, job);
}

char *cdi_name(json_int_t job)
{
    return g_strdup_printf(KIND "=" DEVICE, job);
}

/* Each path once. They belong to the nodes. */
static GPtrArray *distinct_paths(const GArray *nodes)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    GPtrArray *paths = g_ptr_array_new();

    for (guint i = 0; i < nodes->len; i++) {
        char *path = g_array_index(nodes, struct devnode, i).path;

        if (g_hash_table_add(seen, path))
            g_ptr_array_add(paths, path);
    }
    return paths;
}

char *cdi_paths(const GArray *nodes)
{
    g_autoptr(GPtrArray) paths = distinct_paths(nodes);

    g_ptr_array_add(paths, nullptr);
    return g_strjoinv(",", (char **)paths->pdata);
}

bool cdi_write(const char *root, json_int_t job, const GArray *nodes,
               struct err *err)
{
    g_autoptr(GPtrArray) paths = distinct_paths(nodes);
    g_autofree char *path = path_of(root, job);
    json_t *list = json_array();

    for (guint i = 0; i < paths->len; i++)
        json_array_append_new(list,
                              json_pack("{s:s}", "path", paths->pdata[i]));
    g_autoptr(json_t) spec =
        json_pack("{s:s, s:s, s:[{s:o, s:{s:o}}]}", "cdiVersion", "0.3.0",
                  "kind", KIND, "devices", "name", json_sprintf(DEVICE, job),
                  "containerEdits", "deviceNodes", list);
    return file_replace_json(path, spec, FILE_PUBLIC, err);
}

void cdi_remove(const char *root, json_int_t job)
{
    g_autofree char *path = path_of(root, job);

    unlink(path);
}
