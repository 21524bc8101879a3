/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "tests/fuzz/manager.h"

#include <string.h>

#include "broker/fabric/exchange.h"

#define ORIGIN "http://127.0.0.1:1"
#define PASSWORD "open-sesame"

enum {
    REQUESTS_MAX = 400
};

bool __wrap_courier_send(void *courier, struct exchange *exchange,
                         GError **error);
bool __wrap_program_run(const struct fabric *fabric, const char *argument,
                        const char *input, GString *output, GString *remarks,
                        GError **error);
bool __wrap_fabric_back_off(const struct fabric *fabric, int64_t since,
                            int seconds);
bool __wrap_fabric_read_password(struct fabric *fabric, GError **error);

static json_t *lines;
static int requests, pauses;

static const json_t *answer(const char *request, GString *text)
{
    json_t *found = nullptr;
    json_t *line = nullptr;
    size_t i = 0;

    json_array_foreach (lines, i, line)
        if (strcmp(fuzz_text(line, "to"), request) == 0 &&
            (!found || json_object_get(found, "used")))
            found = line;
    const json_t *body = json_object_get(found, "body");
    g_autofree char *dump = json_dumps(body, 0);
    g_string_assign(text, dump ? dump : fuzz_text(found, "body"));
    json_object_set_new(found, "used", json_true());
    return ++requests <= REQUESTS_MAX ? found : nullptr;
}

static char *header(const json_t *line, const char *key)
{
    const char *text = fuzz_text(line, key);

    return fabric_is_printable(text) ? g_strdup(text) : nullptr;
}

bool __wrap_courier_send(void *, struct exchange *exchange, GError **error)
{
    const char *path = exchange->url + strlen(ORIGIN);

    g_assert(g_str_has_prefix(exchange->url, ORIGIN) && strchr("/", *path));
    g_assert(fabric_is_printable(exchange->url) && !strchr(path, ' '));
    g_assert(!exchange->if_match || fabric_is_printable(exchange->if_match));
    g_autofree char *request =
        g_strjoin(" ", exchange->method, *path ? path : "/", nullptr);
    const json_t *line = answer(request, exchange->text);
    if (!line)
        return fabric_fail(error,
                           strcmp(exchange->method, "GET") == 0
                               ? FABRIC_ERROR_DOWN
                               : FABRIC_ERROR_UNKNOWN,
                           "no answer");
    exchange->status = json_object_get(line, "status")
                           ? fuzz_number(line, "status", 600)
                           : 200;
    *exchange->headers = (struct exchange_headers){
        header(line, "etag"), header(line, "location"), header(line, "token"),
        json_object_get(line, "retry") != nullptr, 0};
    return true;
}

bool __wrap_program_run(const struct fabric *, const char *argument,
                        const char *, GString *output, GString *,
                        GError **error)
{
    return answer(argument, output) ||
           fabric_fail(error, FABRIC_ERROR_UNKNOWN, "no answer");
}

bool __wrap_fabric_back_off(const struct fabric *, int64_t, int)
{
    return ++pauses % 4 != 0;
}

bool __wrap_fabric_read_password(struct fabric *fabric, GError **)
{
    fabric->password = g_strdup(PASSWORD);
    return true;
}

static struct conf *configure(const char *keys, const char *host)
{
    g_autofree char *text = g_strdup_printf(
        "[broker]\nhost=ctl\n[type a]\npci_id=10de:20b0\n[hosts f]\nn1=%s\n"
        "[fabric f]\nurl=" ORIGIN "\nuser=u\npassword_file=/dev/null\n%s\n",
        host, keys);
    FILE *file = fmemopen(text, strlen(text), "r");
    struct err err;
    struct conf *conf = conf_read(file, "hotgres.conf", &err);

    fclose(file);
    g_assert(conf);
    return conf;
}

static void check(GError *error)
{
    g_assert(!error || (error->code != FABRIC_ERROR_CONFIG &&
                        fabric_is_printable(error->message)));
    g_clear_error(&error);
}

int fuzz_driver(const char *keys, const char *prefix, const uint8_t *data,
                size_t size)
{
    g_autofree char *host = g_strconcat(prefix, "n", nullptr);
    g_autofree char *first = g_strconcat(prefix, "g", nullptr);
    g_autofree char *second = g_strconcat(prefix, "h", nullptr);
    struct conf *conf = configure(keys, host);
    struct fabric *fabric = fabric_new(conf, 0, nullptr);
    GError *error = nullptr;

    fuzz_conf();
    lines = fuzz_lines(data, size);
    requests = pauses = 0;
    fabric_take_charge(fabric);
    struct fabric_inventory *inventory = fabric_list(fabric, &error);
    g_assert(!inventory != !error);
    fabric_inventory_free(inventory);
    check(error);
    for (int attach = 1; attach >= 0; attach--) {
        struct fabric_change changes[] = {
            {attach, first, host, nullptr, nullptr},
            {attach, second, host, nullptr, nullptr}};

        fabric_apply(fabric, (struct fabric_change *[]){changes, changes + 1},
                     2);
        for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
            check(changes[i].error);
            g_free(changes[i].port);
        }
    }
    fabric_free(fabric);
    conf_free(conf);
    json_decref(lines);
    return 0;
}
