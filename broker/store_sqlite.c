/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The store in one SQLite file. A save that returns has reached the disk. A
 * lock on the directory keeps a second broker out, and dies with its holder. */
#include "broker/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <sys/file.h>
#include <unistd.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(sqlite3_stmt, sqlite3_finalize)

struct sqlite_store {
    struct store base;
    char *path;
    int lock;
    sqlite3 *db;
    sqlite3_stmt *select[STORE_TABLES], *put[STORE_TABLES],
        *remove[STORE_TABLES];
};

static bool fail(const struct sqlite_store *store, GError **error)
{
    g_set_error(error, STORE_ERROR, STORE_ERROR_FAILED, "%s: %s", store->path,
                sqlite3_errmsg(store->db));
    return false;
}

static bool execute(struct sqlite_store *store, const char *sql, GError **error)
{
    return sqlite3_exec(store->db, sql, nullptr, nullptr, nullptr) ==
               SQLITE_OK ||
           fail(store, error);
}

static bool prepare(struct sqlite_store *store, const char *sql,
                    sqlite3_stmt **statement, GError **error)
{
    return sqlite3_prepare_v2(store->db, sql, -1, statement, nullptr) ==
               SQLITE_OK ||
           fail(store, error);
}

static bool read_number(struct sqlite_store *store, const char *sql,
                        int64_t *number, GError **error)
{
    g_autoptr(sqlite3_stmt) statement = nullptr;

    if (!prepare(store, sql, &statement, error))
        return false;
    if (sqlite3_step(statement) != SQLITE_ROW)
        return fail(store, error);
    *number = sqlite3_column_int64(statement, 0);
    return true;
}

static json_t *read_column(sqlite3_stmt *select, int column)
{
    switch (sqlite3_column_type(select, column)) {
    case SQLITE_INTEGER:
        return json_integer(sqlite3_column_int64(select, column));
    case SQLITE_TEXT:
        return json_string((const char *)sqlite3_column_text(select, column));
    default:
        return json_null();
    }
}

static bool visit_all(struct sqlite_store *store, store_visit *visit,
                      void *data, GError **error)
{
    for (enum store_table table = 0; table < STORE_TABLES; table++) {
        sqlite3_stmt *select = store->select[table];

        while (sqlite3_step(select) == SQLITE_ROW) {
            json_t *row = json_object();

            for (int i = 0; i < sqlite3_column_count(select); i++)
                json_object_set_new_nocheck(row, sqlite3_column_name(select, i),
                                            read_column(select, i));
            visit(data, table, row);
            json_decref(row);
        }
        if (sqlite3_reset(select) != SQLITE_OK)
            return fail(store, error);
    }
    return true;
}

static bool load(struct store *base, store_visit *visit, void *data,
                 GError **error)
{
    struct sqlite_store *store = (struct sqlite_store *)base;
    const bool ok =
        execute(store, "BEGIN", error) && visit_all(store, visit, data, error);

    execute(store, "ROLLBACK", nullptr);
    return ok;
}

/* The lock has no end, so only the term's number can need work. */
static bool hold(struct store *base, int64_t least, GError **error)
{
    g_autofree char *sql =
        g_strdup_printf("UPDATE broker SET term = %lld", (long long)least);

    if (least > base->term && !execute((struct sqlite_store *)base, sql, error))
        return false;
    base->term = MAX(base->term, least);
    base->until = INT64_MAX;
    return true;
}

static bool apply(struct sqlite_store *store, const struct store_change *change,
                  GError **error)
{
    sqlite3_stmt *statement =
        (change->remove ? store->remove : store->put)[change->table];

    for (int i = 1; i <= sqlite3_bind_parameter_count(statement); i++) {
        const json_t *value = json_object_get(
            change->row, sqlite3_bind_parameter_name(statement, i) + 1);

        if (json_is_integer(value))
            sqlite3_bind_int64(statement, i, json_integer_value(value));
        else
            sqlite3_bind_text(statement, i, json_string_value(value), -1,
                              SQLITE_STATIC);
    }
    sqlite3_step(statement);
    return sqlite3_reset(statement) == SQLITE_OK || fail(store, error);
}

static bool save(struct store *base, const struct store_change *changes,
                 size_t count, GError **error)
{
    struct sqlite_store *store = (struct sqlite_store *)base;
    bool ok = execute(store, "BEGIN IMMEDIATE", error);

    for (size_t i = 0; ok && i < count; i++)
        ok = apply(store, &changes[i], error);
    if (ok && execute(store, "COMMIT", error))
        return true;
    execute(store, "ROLLBACK", nullptr);
    return false;
}

static void close_store(struct store *base)
{
    struct sqlite_store *store = (struct sqlite_store *)base;

    for (int i = 0; i < STORE_TABLES; i++) {
        sqlite3_finalize(store->select[i]);
        sqlite3_finalize(store->put[i]);
        sqlite3_finalize(store->remove[i]);
    }
    sqlite3_close(store->db);
    if (store->lock >= 0)
        close(store->lock);
    g_free(store->path);
    g_free(store);
}

static bool lock(struct sqlite_store *store, const char *directory,
                 GError **error)
{
    if (g_mkdir_with_parents(directory, 0700) == 0)
        store->lock = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->lock >= 0 && flock(store->lock, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        g_set_error(error, STORE_ERROR, STORE_ERROR_LOCKED,
                    "%s is in use by another broker", directory);
    else
        g_set_error(error, STORE_ERROR, STORE_ERROR_FAILED, "%s: %s", directory,
                    g_strerror(errno));
    return false;
}

/* Brings the format up to date and begins a term, in one transaction. */
static bool migrate(struct sqlite_store *store, enum store_mode mode,
                    GError **error)
{
    const int64_t known = store_format();
    g_autofree char *finish =
        g_strdup_printf("PRAGMA user_version = %d;"
                        "UPDATE broker SET term = term + 1; COMMIT",
                        (int)known);
    int64_t format = 0;

    /* Closing would otherwise fold a newer release's log into its file. */
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr);
    if (!read_number(store, "PRAGMA user_version", &format, error) ||
        !store_check_format(store->path, format, mode, error))
        return false;
    if (mode == STORE_TO_READ)
        return true;
    sqlite3_db_config(store->db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, nullptr);
    bool ok = execute(store,
                      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                      "BEGIN IMMEDIATE",
                      error);
    for (; ok && format < known; format++)
        ok = execute(store, store_migrations[format], error);
    return ok && execute(store, finish, error);
}

static bool prepare_table(struct sqlite_store *store, enum store_table table,
                          GError **error)
{
    const char *name = store_tables[table].name;
    const char *key = store_tables[table].key;
    g_auto(GStrv) columns = g_strsplit(key, ", ", -1);
    g_autofree char *values = g_strjoinv(", :", columns);
    g_autofree char *select = g_strdup_printf("SELECT * FROM %s", name);
    g_autofree char *remove =
        g_strdup_printf("DELETE FROM %s WHERE (%s) = (:%s)", name, key, values);
    g_autoptr(GString) put = g_string_new(nullptr);

    if (!prepare(store, select, &store->select[table], error))
        return false;
    g_string_printf(put, "INSERT OR REPLACE INTO %s VALUES ", name);
    for (int i = 0; i < sqlite3_column_count(store->select[table]); i++)
        g_string_append_printf(put, "%c:%s", i ? ',' : '(',
                               sqlite3_column_name(store->select[table], i));
    g_string_append_c(put, ')');
    return prepare(store, put->str, &store->put[table], error) &&
           prepare(store, remove, &store->remove[table], error);
}

struct store *store_open_sqlite(const char *directory, enum store_mode mode,
                                GError **error)
{
    static const struct store_driver driver = {hold, load, save, close_store,
                                               nullptr};
    const bool reads = mode == STORE_TO_READ;
    const int flags = reads ? SQLITE_OPEN_READONLY
                            : SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE;
    struct sqlite_store *store = g_new0(struct sqlite_store, 1);

    store->base.driver = &driver;
    store->lock = -1;
    store->path = g_build_filename(directory, "hotgres.db", nullptr);
    bool ok =
        (reads || lock(store, directory, error)) &&
        (sqlite3_open_v2(store->path, &store->db, flags, nullptr) ==
             SQLITE_OK ||
         fail(store, error)) &&
        migrate(store, mode, error) &&
        read_number(store, "SELECT term FROM broker", &store->base.term, error);
    for (enum store_table table = 0; ok && table < STORE_TABLES; table++)
        ok = prepare_table(store, table, error);
    if (ok)
        return &store->base;
    close_store(&store->base);
    return nullptr;
}
