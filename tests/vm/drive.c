/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Calls the driver of a configuration's first fabric, as the broker would.
 *
 *   drive FILE list               prints ID PCI_ID HOST PARENT for each device
 *   drive FILE attach|detach DEVICE NODE */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "broker/fabric/fabric.h"

static void *run_events(void *)
{
    g_main_loop_run(g_main_loop_new(nullptr, FALSE));
    return nullptr;
}

static bool list(struct fabric *fabric, GError **error)
{
    struct fabric_inventory *inventory = fabric_list(fabric, error);

    for (unsigned i = 0; inventory && i < inventory->devices->len; i++) {
        const struct fabric_device *device = inventory->devices->pdata[i];
        const char *host = device->host ? device->host : "-";
        const char *guest = strrchr(host, ' ');

        printf("%s %08x %s %s\n", device->id, device->pci_id,
               guest ? guest + 1 : host, device->parent ? device->parent : "-");
    }
    fabric_inventory_free(inventory);
    return !*error;
}

int main(int argc, char **argv)
{
    g_autofree char *port = nullptr;
    GError *error = nullptr;
    struct err err;

    if (argc != 3 && argc != 5)
        errx(2, "usage: drive FILE list | attach|detach DEVICE NODE");
    const struct conf *conf = conf_load(argv[1], &err);
    if (!conf)
        errx(1, "%s", err.text);
    struct fabric *fabric = fabric_new(conf, 0, &error);
    if (!fabric)
        errx(1, "%s", error->message);
    g_thread_unref(g_thread_new("events", run_events, nullptr));
    const int host =
        argc == 5 ? conf_find_port(conf, conf_find_node(conf, argv[4]), 0) : -1;
    if (argc == 3)
        list(fabric, &error);
    else if (host < 0)
        errx(1, "there is no node %s", argv[4]);
    else if (strcmp(argv[2], "attach") == 0)
        fabric_attach(fabric, argv[3], conf->ports[host].id, &port, &error);
    else
        fabric_detach(fabric, argv[3], conf->ports[host].id, &error);
    if (error)
        errx(1, "%s", error->message);
    if (port)
        puts(port);
    return 0;
}
