/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * A rank's listener is open only while the ranks connect. This keeps one open.
 *
 * usage: door listen PROVIDER    prints its invitation; ends with its input
 *        door knock PROVIDER     connects with the invitation on its input
 */
#include <err.h>
#include <stdio.h>
#include <string.h>

#include "contrib/libhotgres/link.h"
#include "contrib/libhotgres/service.h"

static void keep_listening(struct fi_info *info)
{
    json_t *invitation = nullptr;
    struct err err;
    struct service *service = service_new(info, 1, &invitation, &err);

    if (!service)
        errx(1, "%s", err.text);
    json_dumpf(invitation, stdout, 0);
    puts("");
    fflush(stdout);
    while (getchar() != EOF)
        continue;
    service_stop(service, 0);
    service_free(service);
}

static void knock(struct fi_info *info)
{
    const struct meeting meeting = {.size = 1, .timeout = 60};
    json_t *invitations = json_pack("[o]", json_loadf(stdin, 0, nullptr));
    struct err err;
    struct link *link = link_new(info, &meeting, invitations, &err);

    if (!link || !link_lock(link, 0, &err))
        errx(1, "%s", err.text);
    puts("admitted");
    link_free(link);
}

int main(int argc, char **argv)
{
    struct fi_info *info = argc == 3 ? port_find(argv[2], false) : nullptr;

    if (!info)
        errx(2, "usage: door listen|knock PROVIDER");
    if (strcmp(argv[1], "listen") == 0)
        keep_listening(info);
    else
        knock(info);
    return 0;
}
