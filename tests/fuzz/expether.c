/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Each line is the ExpEther Manager's next reply, during a listing, an attach
 * and a detach. An empty line is a call that failed. */
#include "broker/fabric/driver.h"
#include "broker/fabric/reply.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
const struct conf *fuzz_conf(void);
json_t *__wrap_http_get(void *http, const char *path, GError **error);
bool __wrap_http_change(void *http, const char *method, const char *path,
                        const json_t *body, json_t **reply, GError **error);
bool __wrap_fabric_pause(const struct fabric *fabric, int64_t since);

static const char *next, *end;

json_t *__wrap_http_get(void *, const char *, GError **error)
{
    const char *line = next;
    const char *stop = memchr(line, '\n', end - line);

    next = stop ? stop + 1 : end;
    return reply_parse(line, next - line, error);
}

bool __wrap_http_change(void *http, const char *, const char *path,
                        const json_t *, json_t **, GError **error)
{
    g_autoptr(json_t) answer = __wrap_http_get(http, path, error);

    return answer || fabric_doubt(error);
}

bool __wrap_fabric_pause(const struct fabric *, int64_t)
{
    return next < end;
}

static void check(bool ok, GError **error)
{
    g_assert(ok == !*error);
    g_clear_error(error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct fabric *fabric = fabric_new(fuzz_conf(), 0, nullptr);
    g_autofree char *port = nullptr;
    GError *error = nullptr;

    next = (const char *)data;
    end = next + size;
    struct fabric_inventory *inventory = fabric_list(fabric, &error);
    check(inventory, &error);
    g_clear_pointer(&inventory, fabric_inventory_free);
    check(fabric_attach(fabric, "0xd0", "0xa0", &port, &error), &error);
    check(fabric_detach(fabric, "0xd0", "0xa0", &error), &error);
    fabric_free(fabric);
    return 0;
}
