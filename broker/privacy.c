/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Decides who sees other users' jobs and usage, as Slurm's PrivateData does.
 * All is private until slurmctld has said otherwise. */
#include "broker/state.h"

static const char *const secret_names[] = {
    [SECRET_JOBS] = "jobs", [SECRET_USAGE] = "usage", nullptr};

void core_vouch(struct peer *peer, uid_t uid)
{
    peer->vouched = true;
    peer->uid = uid;
}

void privacy_learn(struct core *core, const json_t *hello)
{
    const json_t *word = nullptr;
    size_t i = 0;

    core->public = 0;
    json_array_foreach (json_object_get(hello, "public"), i, word) {
        const int secret = text_find(secret_names, json_string_value(word));

        core->public |= secret < 0 ? 0 : 1U << secret;
    }
}

bool privacy_allows(const struct core *core, struct peer *peer,
                    enum secret secret, json_int_t owner)
{
    if (core->public & 1U << secret || (peer->vouched && peer->uid == owner))
        return true;
    /* Looking up groups may be slow, and a listing asks for every device. */
    if (!peer->ranked)
        peer->sees_all =
            core->effects->permits(peer->link, CORE_ROLE_CONTROLLER) ||
            core->effects->permits(peer->link, CORE_ROLE_ADMIN);
    peer->ranked = true;
    return peer->sees_all;
}
