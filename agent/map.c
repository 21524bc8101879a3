/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Follows schema/map.json. The file stays root's, so a job cannot change it. */
#include "agent/map.h"

#include <errno.h>
#include <sys/acl.h>
#include <unistd.h>

#include "agent/file.h"
#include "common/paths.h"
#include "daemon/channel.h"

static json_int_t number_at(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

/* A job that was requeued has another run, whose name can be any text. */
char *map_path(const json_t *grant)
{
    const char *run = json_string_value(json_object_get(grant, "run"));

    return g_strdup_printf(RUN_DIR "/maps/%" JSON_INTEGER_FORMAT "-%x.json",
                           number_at(grant, "job"), g_str_hash(run));
}

static char *full_path(const char *root, const json_t *grant)
{
    g_autofree char *path = map_path(grant);

    return g_strconcat(root, path, nullptr);
}

static json_t *describe(const json_t *grant, json_t *verdicts)
{
    const json_t *places = json_object_get(grant, "places");
    json_t *circuits = json_object_get(grant, "circuits");
    json_t *devices = json_array();
    json_t *slot = nullptr;
    size_t i = 0;

    json_array_foreach (json_object_get(grant, "slots"), i, slot) {
        json_t *device = json_copy(slot);

        json_object_update(device, json_array_get(places, i));
        json_array_append_new(devices, device);
    }
    return json_pack("{s:O?, s:o, s:O, s:o}", "node",
                     json_object_get(grant, "node"), "devices", devices,
                     "peers", verdicts, "circuits",
                     circuits ? json_incref(circuits) : json_array());
}

static bool let_read(const char *path, json_int_t uid, struct err *err)
{
    g_autofree char *text = g_strdup_printf(
        "u::rw,u:%" JSON_INTEGER_FORMAT ":r,g::-,m::r,o::-", uid);
    acl_t acl = acl_from_text(text);
    const bool ok =
        (acl && acl_set_file(path, ACL_TYPE_ACCESS, acl) == 0) ||
        err_set(err, "open %s to its user: %s", path, strerror(errno));

    acl_free(acl);
    return ok;
}

bool map_write(const char *root, const json_t *grant, json_t *verdicts,
               struct err *err)
{
    g_autofree char *path = full_path(root, grant);
    g_autoptr(json_t) map = describe(grant, verdicts);

    return file_replace_json(path, map, FILE_PRIVATE, err) &&
           let_read(path, number_at(grant, "uid"), err);
}

void map_remove(const char *root, const json_t *grant)
{
    g_autofree char *path = full_path(root, grant);

    unlink(path);
}
