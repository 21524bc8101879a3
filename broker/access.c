/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Decides who is an administrator, by the accounts of the broker's host. A user
 * or group that cannot be looked up admits nobody. */
#include "broker/broker.h"

#include <grp.h>
#include <pwd.h>

static bool is_in_group(uid_t uid, const char *name)
{
    const struct group *group = getgrnam(name);
    const gid_t gid = group ? group->gr_gid : 0;
    const struct passwd *user = group ? getpwuid(uid) : nullptr;
    int count = 0;

    if (!user)
        return false;
    g_autofree char *login = g_strdup(user->pw_name);
    const gid_t primary = user->pw_gid;

    getgrouplist(login, primary, nullptr, &count);
    gid_t *groups = g_new0(gid_t, count + 1);
    bool found = false;

    if (getgrouplist(login, primary, groups, &count) >= 0)
        for (int i = 0; i < count; i++)
            found = found || groups[i] == gid;
    g_free(groups);
    return found;
}

bool access_is_admin(const struct conf *conf, uid_t uid)
{
    for (size_t i = 0; uid != 0 && i < conf->broker.admins.count; i++) {
        const char *name = conf->broker.admins.items[i];

        if (*name == '@' ? is_in_group(uid, name + 1)
                         : conf_is_root_or(name, uid))
            return true;
    }
    return uid == 0;
}
