/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres-survey lists a fabric for `hotgres setup`, and changes nothing in it.
 * It is a program of its own so that `hotgres` need not load the drivers'
 * libraries. An empty argument is an absent key. */
#include <jansson.h>
#include <stdlib.h>

#include "broker/fabric/fabric.h"

enum {
    TIMEOUT = 30
};

static char *given(char *word)
{
    return *word ? word : NULL;
}

/* The hosts' ids and the devices' PCI ids, each as the keys of an object. */
static void print_inventory(const struct fabric_inventory *inventory)
{
    json_t *hosts = json_object();
    json_t *models = json_object();

    for (guint i = 0; i < inventory->hosts->len; i++) {
        const struct fabric_host *host = inventory->hosts->pdata[i];

        json_object_set_new(hosts, host->id, json_true());
    }
    for (guint i = 0; i < inventory->devices->len; i++) {
        const struct fabric_device *device = inventory->devices->pdata[i];
        g_autofree char *id = g_strdup_printf("%04x:%04x", device->pci_id >> 16,
                                              device->pci_id & 0xffff);

        if (device->pci_id)
            json_object_set_new(models, id, json_true());
    }
    json_t *document = json_pack("{so so}", "hosts", hosts, "models", models);
    json_dumpf(document, stdout, 0);
    json_decref(document);
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = NULL;

    if (argc != 6) {
        fputs("usage: hotgres-survey DRIVER URL USER PASSWORD_FILE CA_FILE\n",
              stderr);
        return 2;
    }
    struct conf_fabric section = {
        .section = {"pool", 1},
        .driver = argv[1],
        .url = argv[2],
        .user = given(argv[3]),
        .password_file = given(argv[4]),
        .ca_file = given(argv[5]),
        .timeout = TIMEOUT,
    };
    const struct conf conf = {
        .path = "the options", .fabrics = &section, .fabric_count = 1};
    struct fabric *fabric = fabric_new(&conf, 0, &error);
    struct fabric_inventory *inventory =
        fabric ? fabric_list(fabric, &error) : NULL;

    if (inventory)
        print_inventory(inventory);
    else
        fprintf(stderr, "%s\n", error->message);
    fabric_inventory_free(inventory);
    fabric_free(fabric);
    return error ? EXIT_FAILURE : EXIT_SUCCESS;
}
