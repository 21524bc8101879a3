/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres-survey lists a fabric for `hotgres setup` and `hotgres check`, and
 * changes nothing in it. It is a program of its own so that `hotgres` need not
 * load the drivers' libraries. It takes a fabric of a configuration, or else
 * the keys of one, where an empty argument is an absent key. */
#include <jansson.h>
#include <stdlib.h>

#include "broker/fabric/fabric.h"

enum {
    TIMEOUT = 30
};

static char *given(char *word)
{
    return *word ? word : nullptr;
}

static json_t *describe_device(const struct fabric_device *device)
{
    return json_pack("{so* ss* ss*}", "pci_id",
                     device->pci_id
                         ? json_sprintf("%04x:%04x", device->pci_id >> 16,
                                        device->pci_id & 0xffff)
                         : nullptr,
                     "host", device->host, "problem", device->problem);
}

/* Hosts and devices by their ids, and the devices' PCI ids as keys too. */
static json_t *describe(const struct fabric_inventory *inventory)
{
    json_t *hosts = json_object();
    json_t *devices = json_object();
    json_t *models = json_object();

    for (guint i = 0; i < inventory->hosts->len; i++) {
        const struct fabric_host *host = inventory->hosts->pdata[i];

        json_object_set_new(hosts, host->id,
                            json_pack("{ss*}", "problem", host->problem));
    }
    for (guint i = 0; i < inventory->devices->len; i++) {
        const struct fabric_device *device = inventory->devices->pdata[i];
        json_t *record = describe_device(device);

        if (device->pci_id)
            json_object_set_new(
                models, json_string_value(json_object_get(record, "pci_id")),
                json_true());
        json_object_set_new(devices, device->id, record);
    }
    return json_pack("{so so so}", "hosts", hosts, "devices", devices, "models",
                     models);
}

/* Takes the document. */
static int print(json_t *document)
{
    const bool failed = !document || json_object_get(document, "error");

    json_dumpf(document, stdout, 0);
    json_decref(document);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int print_error(const char *message)
{
    g_autofree char *valid = g_utf8_make_valid(message, -1);

    return print(json_pack("{ss}", "error", valid));
}

static int survey(const struct conf *conf, int index)
{
    g_autoptr(GError) error = nullptr;
    struct fabric *fabric = fabric_new(conf, index, &error);
    struct fabric_inventory *inventory =
        fabric ? fabric_list(fabric, &error) : nullptr;
    const int status =
        inventory ? print(describe(inventory)) : print_error(error->message);

    fabric_inventory_free(inventory);
    fabric_free(fabric);
    return status;
}

static int survey_configured(const char *path, const char *name)
{
    struct err err;
    struct conf *conf = conf_load(path, &err);
    const int index = conf ? conf_find_fabric(conf, name) : -1;
    const int status = index >= 0
                           ? survey(conf, index)
                           : print_error(conf ? "no such fabric" : err.text);

    conf_free(conf);
    return status;
}

int main(int argc, char **argv)
{
    if (argc == 3)
        return survey_configured(argv[1], argv[2]);
    if (argc != 9) {
        fputs("usage: hotgres-survey FILE FABRIC\n"
              "       hotgres-survey DRIVER URL USER PASSWORD_FILE CA_FILE "
              "APPLY_URL COMMAND DIALECT\n",
              stderr);
        return 2;
    }
    struct conf_fabric section = {
        .section = {"pool", 1},
        .driver = argv[1],
        .url = given(argv[2]),
        .user = given(argv[3]),
        .password_file = given(argv[4]),
        .ca_file = given(argv[5]),
        .apply_url = given(argv[6]),
        .command = given(argv[7]),
        .dialect = given(argv[8]),
        .timeout = TIMEOUT,
    };
    const struct conf conf = {
        .path = "the options", .fabrics = &section, .fabric_count = 1};
    return survey(&conf, 0);
}
