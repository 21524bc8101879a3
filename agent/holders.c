/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Nodes are compared by number, so another name, a deleted node or another
 * mount namespace hides nothing, and no file system is made to wait. */
#include "agent/holders.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "agent/file.h"

enum {
    HARMLESS_MAX = 1024,
    FIRST_USER = 1000, /* UID_MIN of login.defs, as distributions have it */
};

struct search {
    struct holders_query *queries;
    size_t count;
    bool wants_root;
    char *harmless[HARMLESS_MAX]; /* mapped files, by their hash */
};

struct process {
    int pid;
    uid_t uid; /* the real one: a set-uid program still serves its caller */
    const char *command;
};

/* A file that a process has. */
struct use {
    bool mapped;
    const char *path;
    struct statx status;
};

static const char *name_user(uid_t uid, char *name, size_t size)
{
    struct passwd entry;
    struct passwd *found = nullptr;
    char buffer[4096];

    if (getpwuid_r(uid, &entry, buffer, sizeof(buffer), &found) == 0 && found)
        g_strlcpy(name, found->pw_name, size);
    else
        snprintf(name, size, "uid %u", uid);
    return name;
}

/* Anyone can take a command's name, so the account must fit too. */
static bool is_daemon(const struct vendor_daemon *daemon,
                      const struct process *process)
{
    char name[64];

    return daemon && strcmp(process->command, daemon->command) == 0 &&
           (process->uid == 0 ||
            g_strv_contains(daemon->accounts,
                            name_user(process->uid, name, sizeof(name))));
}

/* resourceN is a BAR; plain `resource` is a list that anyone may read. */
static bool is_resource(const struct holders_query *query, const char *path)
{
    const char *address = strstr(path, query->pci.address);
    char digit[2];

    return address && sscanf(address + strlen(query->pci.address),
                             "/resource%1[0-5]", digit) == 1;
}

/* Returns the name of what the use holds of the device, or NULL. */
static const char *match(const struct holders_query *query,
                         const struct use *use)
{
    const struct statx *status = &use->status;
    const struct minor_range *range = &query->leftovers;
    const dev_t number =
        makedev(status->stx_rdev_major, status->stx_rdev_minor);

    if (!S_ISCHR(status->stx_mode))
        return is_resource(query, use->path) ? strrchr(use->path, '/') + 1
                                             : nullptr;
    for (size_t i = 0; i < query->nodes.count; i++)
        if (query->nodes.items[i].number == number)
            return query->nodes.items[i].path;
    if (use->mapped && status->stx_nlink == 0 && range->major &&
        major(number) == range->major && minor(number) >= range->first &&
        minor(number) <= range->last)
        return "an unplugged device";
    return nullptr;
}

static bool has_user(const struct holders_users *users, uid_t uid)
{
    if (users->count > G_N_ELEMENTS(users->uids))
        return true;
    for (size_t i = 0; i < users->count; i++)
        if (users->uids[i] == uid)
            return true;
    return false;
}

static bool is_desktop(const struct holders_query *query, uid_t uid)
{
    return query->owner &&
           (uid == query->owner ||
            (uid < FIRST_USER && !has_user(&query->users, uid)));
}

static void note(const struct search *search, const struct process *process,
                 const struct use *use)
{
    for (size_t i = 0; i < search->count; i++) {
        struct holders_query *query = &search->queries[i];
        const char *what = query->pid ? nullptr : match(query, use);
        char user[64];

        if (!what || is_desktop(query, process->uid) ||
            (query->scope == HOLDERS_USERS && process->uid == 0))
            continue;
        if (query->scope != HOLDERS_ALL && is_daemon(query->daemon, process)) {
            query->daemon_holds = true;
            continue;
        }
        query->pid = process->pid;
        query->user_holds =
            process->uid != 0 && has_user(&query->users, process->uid);
        g_snprintf(query->holder, sizeof(query->holder),
                   "process %d (%s) of %s has %s %s", process->pid,
                   process->command,
                   name_user(process->uid, user, sizeof(user)), what,
                   use->mapped ? "mapped" : "open");
    }
}

void holders_add_user(struct holders_users *users, uid_t uid)
{
    if (!has_user(users, uid) && users->count++ < G_N_ELEMENTS(users->uids))
        users->uids[users->count - 1] = uid;
}

/* An io_uring lists its registered files one to a line, by name or by path. */
static bool is_registered(const struct holders_query *query, const char *info)
{
    for (size_t i = 0; strstr(info, "UserFiles:") && i < query->nodes.count;
         i++) {
        g_autofree char *name = g_path_get_basename(query->nodes.items[i].path);
        g_autofree char *line_end = g_strconcat(name, "\n", nullptr);

        if (strstr(info, line_end))
            return true;
    }
    return false;
}

/* A file stays open without a descriptor while it is on its way through a
 * socket, or is registered with an io_uring. */
static void examine_parked(const struct search *search,
                           const struct process *process, int task,
                           const char *descriptor)
{
    g_autofree char *info = nullptr;

    for (size_t i = 0; i < search->count; i++) {
        struct holders_query *query = &search->queries[i];
        char user[64];

        if (query->pid || process->uid == 0 ||
            is_desktop(query, process->uid) ||
            !has_user(&query->users, process->uid))
            continue;
        if (!info && !(info = file_read("%s/proc/%d/fdinfo/%s", query->pci.root,
                                        task, descriptor)))
            return;
        g_autofree char *waiting = file_field(info, "scm_fds:");
        if ((!waiting || strcmp(waiting, "0") == 0) &&
            !is_registered(query, info))
            continue;
        query->pid = process->pid;
        g_snprintf(query->holder, sizeof(query->holder),
                   "process %d (%s) of %s may have it parked in a socket or an "
                   "io_uring",
                   process->pid, process->command,
                   name_user(process->uid, user, sizeof(user)));
    }
}

/* Anyone can get an O_PATH descriptor, whose link permits nothing. It matters
 * only if the user could open the file through it. */
static bool is_only_a_name(int directory, const char *link,
                           const struct use *use)
{
    struct statx own;

    return !use->mapped && !(use->status.stx_mode & (S_IRWXG | S_IRWXO)) &&
           statx(directory, link, AT_SYMLINK_NOFOLLOW, STATX_MODE, &own) == 0 &&
           !(own.stx_mode & S_IRWXU);
}

/* Follows one of /proc's links to a file. Returns whether it is the kind of
 * file that can be a device's. */
static bool examine(const struct search *search, const struct process *process,
                    int directory, const char *link, bool mapped)
{
    char path[PATH_MAX] = "";
    struct use use = {.mapped = mapped, .path = path};

    if (statx(directory, link, AT_STATX_DONT_SYNC,
              STATX_TYPE | STATX_MODE | STATX_NLINK, &use.status) != 0)
        use.status.stx_mode = S_IFREG;
    if (S_ISREG(use.status.stx_mode) &&
        readlinkat(directory, link, path, sizeof(path) - 1) < 0)
        return true;
    if (!S_ISCHR(use.status.stx_mode) && !strstr(path, "/devices/pci"))
        return false;
    if (!is_only_a_name(directory, link, &use))
        note(search, process, &use);
    return true;
}

static void search_descriptors(const struct search *search,
                               const struct process *process, int task)
{
    g_autofree char *name =
        g_strdup_printf("%s/proc/%d/fd", search->queries->pci.root, task);
    g_autoptr(DIR) links = opendir(name);
    const struct dirent *entry = nullptr;
    const int directory = links ? dirfd(links) : -1;

    while (directory >= 0 && (entry = readdir(links)))
        if (entry->d_name[0] != '.' &&
            !examine(search, process, directory, entry->d_name, false))
            examine_parked(search, process, task, entry->d_name);
}

/* A line is "START-END MODE OFFSET DEVICE INODE PATH". Most name the same few
 * libraries, which are examined once. */
static void search_mappings(struct search *search,
                            const struct process *process, int task)
{
    const char *root = search->queries->pci.root;
    g_autofree char *text = file_read("%s/proc/%d/maps", root, task);
    char *rest = text;

    for (char *line = nullptr; (line = strsep(&rest, "\n"));) {
        const unsigned long start = strtoul(line, &line, 16);
        const unsigned long end = *line ? strtoul(line + 1, &line, 16) : 0;
        const char *file = strchr(line, ':');

        if (!file || !strchr(file, '/'))
            continue;
        char **seen = &search->harmless[g_str_hash(file) % HARMLESS_MAX];
        if (g_strcmp0(*seen, file - 2) == 0)
            continue;
        g_autofree char *link = g_strdup_printf("%s/proc/%d/map_files/%lx-%lx",
                                                root, task, start, end);
        if (!examine(search, process, AT_FDCWD, link, true)) {
            g_free(*seen);
            *seen = g_strdup(file - 2);
        }
    }
}

static bool shares(int pid, int task, int what)
{
    return syscall(SYS_kcmp, pid, task, what, 0, 0) == 0;
}

/* A thread may have descriptors of its own, or outlive the first. */
static void search_threads(struct search *search, const struct process *process,
                           bool leader_gone)
{
    g_autofree char *name = g_strdup_printf(
        "%s/proc/%d/task", search->queries->pci.root, process->pid);
    g_autoptr(DIR) tasks = opendir(name);
    const struct dirent *entry = nullptr;

    while (tasks && (entry = readdir(tasks))) {
        const int task = (int)strtol(entry->d_name, nullptr, 10);

        if (task <= 0 || task == process->pid)
            continue;
        if (!shares(process->pid, task, KCMP_FILES))
            search_descriptors(search, process, task);
        if (leader_gone)
            search_mappings(search, process, task);
    }
}

static int parent_in(const char *status)
{
    g_autofree char *parent = file_field(status, "PPid:");

    return parent ? (int)strtol(parent, nullptr, 10) : 0;
}

/* The vendor's tools open every GPU, and those that the agent's children run
 * for one device must not make another look held. */
static bool is_agents(const struct search *search, const char *status)
{
    const struct holders_query *query = search->queries;
    const int parent = parent_in(status);

    if (query->agent <= 1 || parent <= 1)
        return false;
    if (parent == query->agent)
        return true;
    g_autofree char *above =
        file_read("%s/proc/%d/status", query->pci.root, parent);
    return parent_in(above) == query->agent;
}

static void search_process(struct search *search, int pid)
{
    g_autofree char *status =
        file_read("%s/proc/%d/status", search->queries->pci.root, pid);
    g_autofree char *command = file_field(status, "Name:");
    g_autofree char *uid = file_field(status, "Uid:");
    g_autofree char *state = file_field(status, "State:");
    g_autofree char *threads = file_field(status, "Threads:");

    if (!command || !uid || !state)
        return;
    const struct process process = {pid, strtoul(uid, nullptr, 10), command};
    if (process.uid == 0 && (!search->wants_root || is_agents(search, status)))
        return;
    search_descriptors(search, &process, pid);
    search_mappings(search, &process, pid);
    if (g_strcmp0(threads, "1") != 0)
        search_threads(search, &process, *state == 'Z');
}

bool holders_find(struct holders_query *queries, size_t count, struct err *err)
{
    struct search search = {.queries = queries, .count = count};
    g_autofree char *path = g_strconcat(queries->pci.root, "/proc", nullptr);
    g_autoptr(DIR) processes = opendir(path);
    const struct dirent *entry = nullptr;

    if (!processes)
        return err_set(err, "open /proc: %s", strerror(errno));
    for (size_t i = 0; i < count; i++)
        search.wants_root |= queries[i].scope != HOLDERS_USERS;
    while ((entry = readdir(processes)))
        if (g_ascii_isdigit(entry->d_name[0]))
            search_process(&search, (int)strtol(entry->d_name, nullptr, 10));
    for (size_t i = 0; i < HARMLESS_MAX; i++)
        g_free(search.harmless[i]);
    return true;
}

size_t holders_batch_size(size_t count)
{
    return sizeof(struct holders_batch) + count * sizeof(struct holders_query);
}

bool holders_find_batch(void *block, struct err *err)
{
    struct holders_batch *batch = block;

    return batch->count == 0 || holders_find(batch->queries, batch->count, err);
}
