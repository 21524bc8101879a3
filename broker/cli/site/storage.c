/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Examines the store's settings on a broker's host. It only reads. What may
 * work all the same, by an ACL or under another account, is only a warning. */
#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "broker/cli/site/findings.h"
#include "broker/store.h"

enum {
    GROUPS_MAX = 256
};

/* Whether the mode gives the user all the rights, which are those of others. */
static bool allows(const struct stat *status, const char *name, mode_t rights)
{
    const struct passwd *user = getpwnam(name);
    gid_t groups[GROUPS_MAX];
    int count = GROUPS_MAX;

    if (!user || user->pw_uid == 0)
        return true;
    if (user->pw_uid == status->st_uid)
        return (status->st_mode >> 6 & rights) == rights;
    getgrouplist(name, user->pw_gid, groups, &count);
    for (int i = 0; i < MIN(count, GROUPS_MAX); i++)
        if (groups[i] == status->st_gid)
            return (status->st_mode >> 3 & rights) == rights;
    return (status->st_mode & rights) == rights;
}

static void examine_database(json_t *findings, const struct conf_broker *broker)
{
    g_autoptr(GError) error = nullptr;

    if (access(broker->database_file, R_OK) != 0)
        return;
    struct store *store = store_open(broker, STORE_TO_READ, &error);
    if (store)
        store->driver->close(store);
    else
        finding_add(findings, LEVEL_WARNING, "store",
                    "see that PostgreSQL runs, and that database_file is right",
                    "%s", error->message);
}

void examine_store(json_t *findings, const struct conf_broker *broker)
{
    const bool local = !broker->database_file;
    const char *path = local ? broker->state_dir : broker->database_file;
    const char *key = local ? "state_dir" : "database_file";
    struct stat status;

    if (stat(path, &status) != 0) {
        const bool hidden = errno == EACCES;

        finding_add(
            findings, hidden ? LEVEL_WARNING : LEVEL_ERROR, "store",
            hidden ? "run `hotgres check` as root"
                   : "create it for the broker's user, or mend hotgres.conf",
            "%s %s: %s", key, path, g_strerror(errno));
    } else if (local != S_ISDIR(status.st_mode)) {
        finding_add(findings, LEVEL_ERROR, "store", "mend it in hotgres.conf",
                    "%s %s is not a %s", key, path,
                    local ? "directory" : "file");
    } else if (!allows(&status, broker->user, local ? S_IRWXO : S_IROTH)) {
        finding_add(findings, LEVEL_WARNING, "store",
                    "chown it to the broker's user", "%s cannot %s %s",
                    broker->user, local ? "write in" : "read", path);
    } else if (!local) {
        examine_database(findings, broker);
    }
    finding_pass(findings, "store", path);
}
