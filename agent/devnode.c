/* SPDX-License-Identifier: GPL-2.0-or-later */
/* A node that is right already is left alone, so that watching the nodes for
 * changes does not feed on the agent's own. */
#include "agent/devnode.h"

#include <acl/libacl.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/file.h"

void devnodes_add(struct devnodes *nodes, const char *name, dev_t number)
{
    if (nodes->count == DEVNODES_MAX || devnodes_have(nodes, number))
        return;
    struct devnode *node = &nodes->items[nodes->count++];
    g_snprintf(node->path, sizeof(node->path), "/dev/%s", name);
    node->number = number;
}

bool devnodes_have(const struct devnodes *nodes, dev_t number)
{
    for (size_t i = 0; i < nodes->count; i++)
        if (nodes->items[i].number == number)
            return true;
    return false;
}

int devnode_major(const char *root, const char *driver)
{
    g_autofree char *text = file_read("%s/proc/devices", root);
    char *rest = text;

    for (char *line = nullptr; (line = strsep(&rest, "\n"));) {
        char *name = nullptr;
        const long number = strtol(line, &name, 10);

        if (strcmp(line, "Block devices:") == 0)
            break;
        if (name != line && strcmp(g_strchug(name), driver) == 0)
            return (int)number;
    }
    return -1;
}

static bool is_node(const char *path, dev_t number, struct stat *status)
{
    return lstat(path, status) == 0 && S_ISCHR(status->st_mode) &&
           status->st_rdev == number;
}

bool devnode_make(const char *root, const struct devnode *node, mode_t mode,
                  struct err *err)
{
    g_autofree char *path = g_strconcat(root, node->path, nullptr);
    g_autofree char *directory = g_path_get_dirname(path);
    struct stat status;

    if (is_node(path, node->number, &status))
        return true;
    g_mkdir_with_parents(directory, 0755);
    unlink(path);
    if (mknod(path, S_IFCHR | mode, node->number) == 0 &&
        chmod(path, mode) == 0)
        return true;
    const int cause = errno;
    /* The kernel or the driver may have been quicker. */
    return (cause == EEXIST && is_node(path, node->number, &status)) ||
           err_set(err, "make %s: %s", node->path, strerror(cause));
}

static acl_t acl_for(const uid_t *users, size_t count)
{
    g_autoptr(GString) text = g_string_new("u::rw-,g::---,o::---");

    for (size_t i = 0; i < count; i++) {
        char entry[32];

        g_snprintf(entry, sizeof(entry), ",u:%u:rw-", users[i]);
        if (!strstr(text->str, entry))
            g_string_append(text, entry);
    }
    if (count > 0)
        g_string_append(text, ",m::rw-");
    return acl_from_text(text->str);
}

static bool set_acl(const char *path, acl_t wanted, bool *changed)
{
    acl_t found = acl_get_file(path, ACL_TYPE_ACCESS);
    const bool same = found && acl_cmp(found, wanted) == 0;

    if (found)
        acl_free(found);
    *changed |= !same;
    return same || acl_set_file(path, ACL_TYPE_ACCESS, wanted) == 0;
}

bool devnode_restrict(const char *root, const struct devnode *node,
                      const uid_t *users, size_t count, bool *changed,
                      struct err *err)
{
    g_autofree char *path = g_strconcat(root, node->path, nullptr);
    struct stat status;

    *changed = false;
    if (!devnode_make(root, node, 0600, err))
        return false;
    if (lstat(path, &status) != 0 || status.st_uid != geteuid()) {
        *changed = true;
        if (lchown(path, geteuid(), getegid()) != 0)
            return err_set(err, "take over %s: %s", node->path,
                           strerror(errno));
    }
    acl_t wanted = acl_for(users, count);
    const bool set = (wanted && set_acl(path, wanted, changed)) ||
                     err_set(err, "set the access list of %s: %s", node->path,
                             strerror(errno));
    if (wanted)
        acl_free(wanted);
    return set;
}

char *devnode_describe(const char *root, const struct devnode *node)
{
    g_autofree char *path = g_strconcat(root, node->path, nullptr);
    struct stat status;
    acl_t found = is_node(path, node->number, &status)
                      ? acl_get_file(path, ACL_TYPE_ACCESS)
                      : nullptr;
    char *text = found ? acl_to_any_text(found, nullptr, ',',
                                         TEXT_ABBREVIATE | TEXT_NUMERIC_IDS)
                       : nullptr;
    char *description = nullptr;

    if (text && (status.st_uid != geteuid() || !strstr(text, "g::---") ||
                 !strstr(text, "o::---")))
        description =
            g_strdup_printf("%u %u %s", status.st_uid, status.st_gid, text);
    if (text)
        acl_free(text);
    if (found)
        acl_free(found);
    return description;
}

bool devnode_restore(const char *root, const struct devnode *node,
                     const char *description, struct err *err)
{
    g_autofree char *path = g_strconcat(root, node->path, nullptr);
    char *rest = nullptr;
    const uid_t user = strtoul(description, &rest, 10);
    const gid_t group = strtoul(rest, &rest, 10);
    acl_t wanted = acl_from_text(rest);
    bool changed = false;
    const bool restored = (wanted && lchown(path, user, group) == 0 &&
                           set_acl(path, wanted, &changed)) ||
                          err_set(err, "restore the access to %s: %s",
                                  node->path, strerror(errno));

    if (wanted)
        acl_free(wanted);
    return restored;
}

void devnode_remove(const char *root, const struct devnode *node)
{
    g_autofree char *path = g_strconcat(root, node->path, nullptr);
    struct stat status;

    if (is_node(path, node->number, &status) &&
        !file_exists("%s/sys/dev/char/%u:%u", root, major(node->number),
                     minor(node->number)))
        unlink(path);
}
