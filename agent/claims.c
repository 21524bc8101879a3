/* SPDX-License-Identifier: GPL-2.0-or-later */
/* One write is in flight at a time, and it carries all changes so far. */
#include "agent/claims.h"

#include "agent/file.h"
#include "agent/work.h"
#include "daemon/channel.h"

struct claims {
    char *path;
    json_t *by_name;
    struct work *writing;
    bool changed;
};

static void write_soon(struct claims *claims);

/* The block is the path and the text, each with its NUL. */
static bool write_file(void *block, struct err *err)
{
    const char *path = block;

    return file_replace(path, path + strlen(path) + 1, FILE_DURABLE, err);
}

static void on_written(void *owner, const void *, const char *failure)
{
    struct claims *claims = owner;

    if (failure)
        g_warning("remember the pool's devices: %s", failure);
    claims->writing = nullptr;
    if (claims->changed)
        write_soon(claims);
}

static void write_soon(struct claims *claims)
{
    static const struct work_kind kind = {"the write", WORK_THREAD, write_file,
                                          on_written};

    claims->changed = claims->writing != nullptr;
    if (claims->writing)
        return;
    g_autofree char *text = json_dumps(claims->by_name, JSON_INDENT(1));
    g_autoptr(GString) block = g_string_new(claims->path);
    g_string_append_c(block, '\0');
    g_string_append(block, text);
    claims->writing = work_start(&kind, block->str, block->len + 1, 0, claims);
}

struct claims *claims_load(const char *root)
{
    struct claims *claims = g_new0(struct claims, 1);

    claims->path =
        g_strconcat(root, "/var/lib/hotgres-agent/claims.json", nullptr);
    claims->by_name = file_load_json(claims->path);
    return claims;
}

void claims_free(struct claims *claims)
{
    g_clear_pointer(&claims->writing, work_abandon);
    json_decref(claims->by_name);
    g_free(claims->path);
    g_free(claims);
}

const char *claims_find(const struct claims *claims, const struct claim *claim)
{
    const char *name = nullptr;
    json_t *record = nullptr;

    json_object_foreach (claims->by_name, name, record) {
        const char *address = nullptr;
        const char *uuid = nullptr;
        json_int_t id = 0;

        if (json_unpack(record, "{s:s, s:I, s:s}", "address", &address,
                        "pci_id", &id, "uuid", &uuid) != 0 ||
            id != claim->pci_id)
            continue;
        if (*uuid && *claim->uuid ? strcmp(uuid, claim->uuid) == 0
                                  : strcmp(address, claim->address) == 0)
            return name;
    }
    return nullptr;
}

void claims_add(struct claims *claims, const char *name,
                const struct claim *claim)
{
    g_autoptr(json_t) record =
        json_pack("{s:s, s:I, s:s}", "address", claim->address, "pci_id",
                  (json_int_t)claim->pci_id, "uuid", claim->uuid);

    if (json_equal(record, json_object_get(claims->by_name, name)))
        return;
    json_object_set(claims->by_name, name, record);
    write_soon(claims);
}

void claims_remove(struct claims *claims, const char *name)
{
    if (json_object_del(claims->by_name, name) == 0)
        write_soon(claims);
}
