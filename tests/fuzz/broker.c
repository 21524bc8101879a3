/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The broker's core among peers and fabrics that may say anything. A line is a
 * message from the peer "via", or else a "listing" of the fabric "fabric", the
 * "outcome" of the calls that are out, a "wait", or the peer's leaving. */
#include "broker/core.h"
#include "tests/fuzz/fuzz.h"

enum {
    PEERS = 5, /* the last is an ordinary user */
    FABRICS = 2,
    WAIT_MAX = 100000,
};

static struct core *core;
static struct peer *peers[PEERS];
static GArray *calls;
static bool listing[FABRICS];
static int64_t now;

static bool save(void *, const struct store_change *changes, size_t count,
                 GError **)
{
    for (size_t i = 0; i < count; i++)
        g_assert(json_is_object(changes[i].row));
    return true;
}

static void call(void *, const struct core_call *request)
{
    if (request->verb == CORE_LIST)
        listing[request->fabric] = true;
    else
        g_array_append_val(calls, *request);
}

static void take(void *, json_t *message)
{
    fuzz_take(message);
}

static void drop(void *link, const char *)
{
    *(struct peer **)link = nullptr;
}

static bool permits(void *link, enum core_role)
{
    return link != &peers[PEERS - 1];
}

static char *text_or_null(const json_t *record, const char *key)
{
    return (char *)json_string_value(json_object_get(record, key));
}

static void list(const json_t *line, int fabric)
{
    g_autoptr(GPtrArray) hosts = g_ptr_array_new_with_free_func(g_free);
    g_autoptr(GPtrArray) devices = g_ptr_array_new_with_free_func(g_free);
    json_t *record = nullptr;
    size_t i = 0;

    json_array_foreach (json_object_get(line, "hosts"), i, record) {
        const struct fabric_host host = {
            .id = (char *)fuzz_text(record, "id"),
            .limit = fuzz_number(record, "limit", INT32_MAX),
            .problem = text_or_null(record, "problem"),
        };

        g_ptr_array_add(hosts, g_memdup2(&host, sizeof(host)));
    }
    json_array_foreach (json_object_get(line, "listing"), i, record) {
        const struct fabric_device device = {
            .id = (char *)fuzz_text(record, "id"),
            .pci_id = fuzz_number(record, "pci", INT32_MAX),
            .host = text_or_null(record, "host"),
            .port = text_or_null(record, "port"),
            .parent = text_or_null(record, "parent"),
            .problem = text_or_null(record, "problem"),
        };

        g_ptr_array_add(devices, g_memdup2(&device, sizeof(device)));
    }
    listing[fabric] = false;
    core_listed(core, fabric,
                &(struct fabric_inventory){.hosts = hosts, .devices = devices},
                nullptr);
}

static void answer_calls(const json_t *line)
{
    const int code = fuzz_number(line, "outcome", FABRIC_ERROR_UNKNOWN + 1);
    g_autoptr(GError) error =
        code ? g_error_new_literal(FABRIC_ERROR, code, "it failed") : nullptr;

    for (guint i = 0; i < calls->len; i++)
        core_called(core, &g_array_index(calls, struct core_call, i),
                    code ? nullptr : text_or_null(line, "port"), error);
    g_array_set_size(calls, 0);
}

static void leave(struct peer **peer)
{
    if (*peer)
        core_disconnect(core, g_steal_pointer(peer));
}

static void play(json_t *line)
{
    struct peer **peer = &peers[fuzz_number(line, "via", PEERS)];
    const int fabric = fuzz_number(line, "fabric", FABRICS);
    struct err err;

    core_set_time(core, now += fuzz_number(line, "wait", WAIT_MAX));
    if (wire_op(line)) {
        if (!*peer)
            *peer = core_connect(core, peer);
        if (!core_receive(core, *peer, line, &err))
            leave(peer);
    } else if (json_object_get(line, "listing") && listing[fabric]) {
        list(line, fabric);
    } else if (json_object_get(line, "outcome")) {
        answer_calls(line);
    } else if (json_object_get(line, "via")) {
        leave(peer);
    }
    if (!json_object_get(line, "batch"))
        core_settle(core);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct core_effects effects = {.save = save,
                                                .call = call,
                                                .send = take,
                                                .drop = drop,
                                                .permits = permits};
    g_autoptr(json_t) lines = fuzz_lines(data, size);

    now = 1000000;
    memset(listing, 0, sizeof(listing));
    calls = g_array_new(FALSE, FALSE, sizeof(struct core_call));
    core = core_new(fuzz_conf(), &effects, nullptr, 1, now);
    core_settle(core);
    for (size_t i = 0; i < json_array_size(lines); i++)
        play(json_array_get(lines, i));
    for (int i = 0; i < PEERS; i++)
        leave(&peers[i]);
    core_free(core);
    g_array_unref(calls);
    return 0;
}
