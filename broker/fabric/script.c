/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A site's own program, by the contract of docs/fabric-script.md. A listing
 * that departs from it is an error as a whole, and a change that it does not
 * plainly call unmade may have been made. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "broker/fabric/http.h"
#include "broker/fabric/program.h"

enum {
    CONTRACT = 1
};

static void *open_script(struct fabric *fabric, GError **error)
{
    const struct conf_fabric *section = fabric->section;

    if (!section->command || !g_path_is_absolute(section->command))
        fabric_fail(error, FABRIC_ERROR_CONFIG,
                    "command must be the absolute path of a program");
    else if (access(section->command, X_OK) != 0)
        fabric_fail(error, FABRIC_ERROR_CONFIG, "command %s: %s",
                    section->command, g_strerror(errno));
    else
        return fabric;
    return nullptr;
}

static void close_script(void *)
{
}

static char *quote(const struct fabric *fabric, const char *words)
{
    return fabric_quote(fabric_reveals(fabric, words) ? FABRIC_WITHHELD
                                                      : words);
}

/* Reads an object's "error" and "message", if it has them. */
static bool check_result(const struct fabric *fabric, const json_t *result,
                         GError **error)
{
    const json_t *kind = json_object_get(result, "error");
    const char *message = reply_text(result, "message");
    enum fabric_error code = FABRIC_ERROR_UNKNOWN;

    if (!kind || json_is_null(kind))
        return true;
    if (reply_is(result, "error", "refused"))
        code = FABRIC_ERROR_REFUSED;
    else if (reply_is(result, "error", "down"))
        code = FABRIC_ERROR_DOWN;
    g_autofree char *cause =
        quote(fabric, message ? message : "no cause given");
    return fabric_fail(error, code, "%s", cause);
}

static bool run(const struct fabric *fabric, const char *verb,
                const char *input, GString *output, GError **error)
{
    g_autoptr(GString) remarks = g_string_new(nullptr);
    const bool ok = program_run(fabric, verb, input, output, remarks, error);
    g_auto(GStrv) lines = g_strsplit(remarks->str, "\n", -1);

    for (char **line = lines; *line; line++) {
        g_autofree char *shown = quote(fabric, *line);

        if (*shown)
            g_message("%s %s: %s", fabric->section->command, verb, shown);
    }
    return ok;
}

/* Takes the changes, which may be NULL. */
static json_t *ask(const struct fabric *fabric, const char *verb,
                   json_t *changes, GError **error)
{
    const struct conf_fabric *section = fabric->section;
    g_autoptr(json_t) request = json_pack(
        "{si ss si ss* ss* ss* ss* so*}", "contract", CONTRACT, "fabric",
        section->section.name, "timeout", section->timeout, "url", section->url,
        "user", section->user, "password_file", section->password_file,
        "ca_file", section->ca_file, "changes", changes);
    g_autofree char *input = json_dumps(request, JSON_COMPACT);
    g_autoptr(GString) output = g_string_new(nullptr);
    g_autoptr(json_t) reply = nullptr;

    if (!input)
        fabric_fail(error, FABRIC_ERROR_DOWN, "its settings are not UTF-8");
    else if (run(fabric, verb, input, output, error) &&
             !(reply = reply_parse(output->str, output->len, error)))
        fabric_doubt(error);
    if (reply && check_result(fabric, reply, error))
        return g_steal_pointer(&reply);
    g_prefix_error(error, "%s %s: ", section->command, verb);
    return nullptr;
}

/* A field that is absent, null or some text. */
static bool copy_text(const json_t *record, const char *key, char **copy,
                      GError **error)
{
    const json_t *field = json_object_get(record, key);

    if (!field || json_is_null(field))
        return true;
    if (!reply_text(record, key))
        return fabric_fail(error, FABRIC_ERROR_DOWN,
                           "a \"%s\" is neither null nor a text", key);
    *copy = fabric_quote(reply_text(record, key));
    return true;
}

static bool add_host(struct fabric_inventory *inventory, const json_t *record,
                     GError **error)
{
    const char *id = reply_text(record, "id");

    if (!id)
        return fabric_fail(error, FABRIC_ERROR_DOWN, "a host lacks \"id\"");
    struct fabric_host *host = fabric_add_host(inventory, id);
    host->limit = MAX(reply_number(record, "limit"), 0);
    return copy_text(record, "problem", &host->problem, error);
}

static bool add_device(struct fabric_inventory *inventory, const json_t *record,
                       GError **error)
{
    const char *id = reply_text(record, "id");

    if (!id || !json_object_get(record, "host"))
        return fabric_fail(error, FABRIC_ERROR_DOWN,
                           "a device lacks \"id\" or \"host\"");
    struct fabric_device *device = fabric_add_device(inventory, id);
    device->pci_id = reply_pci_id(record, "vendor_id", "device_id");
    return copy_text(record, "host", &device->host, error) &&
           copy_text(record, "port", &device->port, error) &&
           copy_text(record, "enclosure", &device->enclosure, error) &&
           copy_text(record, "problem", &device->problem, error);
}

static bool read_listing(struct fabric_inventory *inventory,
                         const json_t *reply, GError **error)
{
    const json_t *hosts = json_object_get(reply, "hosts");
    const json_t *devices = json_object_get(reply, "devices");

    if (json_array_size(hosts) == 0 || !json_is_array(devices))
        return fabric_fail(error, FABRIC_ERROR_DOWN,
                           "the listing lacks \"hosts\" or \"devices\"");
    inventory->portless = !json_is_true(json_object_get(reply, "ports"));
    REPLY_EACH (host, hosts)
        if (!add_host(inventory, host, error))
            return false;
    REPLY_EACH (device, devices)
        if (!add_device(inventory, device, error))
            return false;
    return true;
}

static bool list(void *state, struct fabric_inventory *inventory,
                 GError **error)
{
    g_autoptr(json_t) reply = ask(state, "list", nullptr, error);

    return reply && read_listing(inventory, reply, error);
}

static bool send_steps(void *state, const GPtrArray *steps, GError **error)
{
    json_t *changes = json_array();

    for (unsigned i = 0; i < steps->len; i++) {
        const struct fabric_step *step = steps->pdata[i];

        json_array_append_new(
            changes,
            json_pack("{ss ss ss}", "op", step->attach ? "attach" : "detach",
                      "device", step->device->id, "host", step->host->id));
    }
    g_autoptr(json_t) reply = ask(state, "apply", changes, error);
    const json_t *results = json_object_get(reply, "results");
    if (!reply)
        return false;
    if (results && json_array_size(results) != steps->len)
        return fabric_fail(error, FABRIC_ERROR_UNKNOWN,
                           "the program gave %zu results for %u changes",
                           json_array_size(results), steps->len);
    REPLY_EACH (result, results) {
        struct fabric_step *step = steps->pdata[result_index];

        check_result(state, result, &step->error);
    }
    return true;
}

const struct fabric_driver script_driver = {
    .name = "script",
    .keys = HTTP_KEYS | FABRIC_KEY_COMMAND,
    .open = open_script,
    .close = close_script,
    .list = list,
    .send = send_steps,
    .scope = FABRIC_SCOPE_ALL,
};
