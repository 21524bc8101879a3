/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * hotgres-sim CONFIG SOCKET: the lab's fabrics and hardware. The control socket
 * appears once everything else is ready.
 */
#include "api.h"
#include "control.h"

#include <sys/stat.h>

static bool start(const char *config, const char *socket, GError **error)
{
    struct world *world = world_load(config, error);
    bool ok = true;

    if (!world)
        return false;
    g_mutex_lock(&world->lock);
    for (unsigned i = 0; ok && i < world->fabrics->len; i++)
        ok = api_start(world->fabrics->pdata[i], error);
    g_mutex_unlock(&world->lock);
    return ok && control_start(world, socket, error);
}

int main(int argc, char **argv)
{
    g_autoptr(GError) error = nullptr;

    if (argc != 3) {
        g_printerr("usage: hotgres-sim CONFIG SOCKET\n");
        return 2;
    }
    umask(0);
    if (!start(argv[1], argv[2], &error)) {
        g_printerr("hotgres-sim: %s\n", error->message);
        return 1;
    }
    for (;;)
        g_main_context_iteration(nullptr, TRUE);
}
