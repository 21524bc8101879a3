/* SPDX-License-Identifier: GPL-2.0-or-later */
/* hotgres backup and hotgres restore. They open the store themselves, so they
 * work when no broker does. A backup is JSON, the same from either kind of
 * store. A restore is one transaction. */
#include <errno.h>
#include <grp.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "broker/cli/client.h"
#include "broker/cli/output.h"
#include "broker/store.h"

enum {
    VACANCY_MS = 4000, /* longer than a dead broker keeps a database */
    WATCH_MS = 200,
};

typedef struct store open_store;

static void close_store(struct store *store)
{
    store->driver->close(store);
}

G_DEFINE_AUTOPTR_CLEANUP_FUNC(open_store, close_store)

static gboolean force;

/* Makes any error one whose code is an exit status. */
static bool failed(GError **error)
{
    (*error)->domain = CLI_ERROR;
    (*error)->code = CLI_FAILED;
    return false;
}

static bool configure(struct cli *cli, GError **error)
{
    struct err err;

    cli->conf = conf_load(cli->conf_path, &err);
    return cli->conf || cli_fail(error, CLI_FAILED, "%s", err.text);
}

static json_t *rows_of(const json_t *tables, enum store_table table)
{
    return json_object_get(tables, store_tables[table].name);
}

static void collect(void *tables, enum store_table table, json_t *row)
{
    json_array_append(rows_of(tables, table), row);
}

static json_t *read_tables(struct store *store, GError **error)
{
    g_autoptr(json_t) tables = json_object();

    for (enum store_table table = 0; table < STORE_TABLES; table++)
        json_object_set_new(tables, store_tables[table].name, json_array());
    return store->driver->load(store, collect, tables, error)
               ? g_steal_pointer(&tables)
               : nullptr;
}

static bool report(const struct cli *cli, const char *done,
                   const json_t *tables)
{
    const size_t devices = json_array_size(rows_of(tables, STORE_DEVICE));
    g_autoptr(json_t) document = json_pack("{ss sI}", "file", cli->arguments[0],
                                           "devices", (json_int_t)devices);

    if (cli->json)
        output_json(document);
    else
        output_line(stdout, "%s %s; devices: %zu", done, cli->arguments[0],
                    devices);
    return true;
}

static bool run_backup(struct cli *cli, GError **error)
{
    const char *path = cli->arguments[0];

    if (g_file_test(path, G_FILE_TEST_EXISTS) &&
        !g_file_test(path, G_FILE_TEST_IS_REGULAR))
        return cli_fail(error, CLI_FAILED, "%s is not a regular file", path);
    if (!configure(cli, error))
        return false;
    g_autoptr(open_store) store =
        store_open(&cli->conf->broker, STORE_TO_READ, error);
    g_autoptr(json_t) tables = store ? read_tables(store, error) : nullptr;
    if (!tables)
        return failed(error);
    g_autoptr(json_t) backup =
        json_pack("{si sI sO}", "format", store_format(), "term",
                  (json_int_t)store->term, "tables", tables);
    g_autofree char *text = json_dumps(backup, JSON_COMPACT);
    if (!g_file_set_contents_full(path, text, -1,
                                  G_FILE_SET_CONTENTS_CONSISTENT |
                                      G_FILE_SET_CONTENTS_DURABLE,
                                  0600, error))
        return failed(error);
    return report(cli, "wrote", tables);
}

static bool has_tables(const json_t *tables)
{
    json_t *row = nullptr;
    size_t i = 0;

    for (enum store_table table = 0; table < STORE_TABLES; table++) {
        if (!json_is_array(rows_of(tables, table)))
            return false;
        json_array_foreach (rows_of(tables, table), i, row)
            if (!json_is_object(row))
                return false;
    }
    return true;
}

static json_t *read_backup(const char *path, GError **error)
{
    json_error_t wrong;
    g_autoptr(json_t) backup = json_load_file(path, 0, &wrong);
    const json_int_t format =
        json_integer_value(json_object_get(backup, "format"));

    if (!store_check_format(path, format, STORE_TO_HOLD, error))
        return nullptr;
    if (format > 0 && has_tables(json_object_get(backup, "tables")))
        return g_steal_pointer(&backup);
    cli_fail(error, CLI_FAILED, "%s is not a backup: %s", path,
             backup ? "it lacks the store's tables" : wrong.text);
    return nullptr;
}

/* Leases and wiring have moved on since, and stale ones could cost a running
 * job its device. The broker learns them from the agents and the fabrics. A
 * call may be out for any device, whatever the backup knew. */
static void forget_the_moment(json_t *tables)
{
    g_autoptr(json_t) unknown =
        json_pack("{ss si si sn sn sn sn}", "wiring", "unplugged", "ours", 0,
                  "dirty", 1, "node", "port", "address", "boot");
    json_t *row = nullptr;
    size_t i = 0;

    json_array_clear(rows_of(tables, STORE_LEASE));
    json_array_foreach (rows_of(tables, STORE_DEVICE), i, row) {
        json_object_update(row, unknown);
        if (json_integer_value(json_object_get(row, "doubts")) < 1)
            json_object_set_new(row, "doubts", json_integer(1));
    }
}

/* Files that root made would be closed to the broker. */
static bool become_broker(const struct conf_broker *conf, GError **error)
{
    const struct passwd *user =
        geteuid() == 0 && !conf->database_file ? getpwnam(conf->user) : nullptr;

    umask(S_IRWXG | S_IRWXO);
    if (!user)
        return true;
    if ((mkdir(conf->state_dir, S_IRWXU) == 0 &&
         lchown(conf->state_dir, user->pw_uid, user->pw_gid) != 0) ||
        setgroups(0, nullptr) != 0 || setgid(user->pw_gid) != 0 ||
        setuid(user->pw_uid) != 0)
        return cli_fail(error, CLI_FAILED, "cannot act as %s: %s", conf->user,
                        g_strerror(errno));
    return true;
}

static bool await_vacancy(struct store *store, GError **error)
{
    const int64_t deadline = store_clock() + VACANCY_MS;

    while (!store->driver->hold(store, 0, error)) {
        if ((*error)->code != STORE_ERROR_LOCKED || store_clock() > deadline)
            return false;
        g_clear_error(error);
        g_usleep(WATCH_MS * G_TIME_SPAN_MILLISECOND);
    }
    return true;
}

static void add_changes(GArray *changes, const json_t *tables, bool remove)
{
    json_t *row = nullptr;
    size_t i = 0;

    for (enum store_table table = 0; table < STORE_TABLES; table++)
        json_array_foreach (rows_of(tables, table), i, row) {
            const struct store_change change = {table, remove, row};

            g_array_append_val(changes, change);
        }
}

static bool replace_all(struct store *store, const json_t *tables,
                        GError **error)
{
    g_autoptr(json_t) old = read_tables(store, error);
    g_autoptr(GArray) changes =
        g_array_new(FALSE, FALSE, sizeof(struct store_change));

    if (!old)
        return false;
    add_changes(changes, old, true);
    if (changes->len > 0 && !force)
        return cli_fail(error, CLI_FAILED,
                        "the store is not empty: --force replaces it");
    add_changes(changes, tables, false);
    return store->driver->save(store, (void *)changes->data, changes->len,
                               error);
}

static bool run_restore(struct cli *cli, GError **error)
{
    g_autoptr(json_t) backup = read_backup(cli->arguments[0], error);
    json_t *tables = json_object_get(backup, "tables");
    const json_int_t term = json_integer_value(json_object_get(backup, "term"));

    if (!backup || !configure(cli, error) ||
        !become_broker(&cli->conf->broker, error))
        return failed(error);
    forget_the_moment(tables);
    g_autoptr(open_store) store =
        store_open(&cli->conf->broker, STORE_TO_HOLD, error);
    if (!store || !await_vacancy(store, error) ||
        !replace_all(store, tables, error) ||
        !store->driver->hold(store, MIN(term, STORE_TERM_MAX), error))
        return failed(error);
    return report(cli, "restored", tables);
}

const struct cli_command backup_command = {
    .name = "backup",
    .arguments = "FILE",
    .summary = "Copy the store to a file, while the broker runs",
    .examples = "  hotgres backup /var/backups/hotgres.json",
    .run = run_backup,
};

const struct cli_command restore_command = {
    .name = "restore",
    .arguments = "FILE",
    .summary = "Fill the store from a backup, with no broker running",
    .examples = "  hotgres restore --force /var/backups/hotgres.json",
    .options =
        (const GOptionEntry[]){
            {"force", 0, 0, G_OPTION_ARG_NONE, &force,
             "Replace what the store holds", nullptr},
            {},
        },
    .run = run_restore,
};
