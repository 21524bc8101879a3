/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The store in PostgreSQL, for brokers on several hosts. The holder counts up a
 * beat, and another takes over only after it has seen the beat stand still for
 * longer than the holder trusts it; no two clocks are compared.
 *
 * Each transaction is one query, so a paused broker holds no lock. It begins by
 * setting the term to NULL unless it is the expected one, which the column
 * refuses: so a deposed broker changes nothing. */
#include "broker/store.h"

#include <libpq-fe.h>
#include <poll.h>
#include <stdlib.h>

#include "common/net.h"
#include "common/text.h"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(PGresult, PQclear)

enum {
    TRUST_MS = 2500,
    TAKEOVER_MS = 3000,
    PATIENCE_MS = 5000,
    BYTES_PER_MS = 256, /* a large query gets more */
    PAGE_ROWS = 1000,   /* loaded between two beats */
    VACANT = -1,        /* the beat that a holder leaves when it stops */
};

#define FIND_TENURE "SELECT count(to_regclass('tenure'))"
#define READ_TENURE "SELECT format, term, beat FROM tenure, broker"

struct postgres_store {
    struct store base;
    PGconn *db;
    bool holding, broken;
    bool blind;           /* it may not read pg_stat_activity */
    int64_t format, beat; /* as last read, with the term */
    int64_t still_since;
};

static bool lose(struct postgres_store *store, const char *cause,
                 GError **error)
{
    store->broken = true;
    store->base.until = 0;
    g_set_error(error, STORE_ERROR, STORE_ERROR_LOST, "PostgreSQL: %.*s",
                (int)strcspn(cause, "\n"), cause);
    return false;
}

static bool await_result(struct postgres_store *store, int64_t deadline,
                         GError **error)
{
    struct err err;
    int unsent = 0;

    while ((unsent = PQflush(store->db)) != 0 || PQisBusy(store->db)) {
        if (unsent >= 0 &&
            !net_wait(PQsocket(store->db), unsent ? POLLIN | POLLOUT : POLLIN,
                      deadline, &err))
            return lose(store, err.text, error);
        if (unsent < 0 || !PQconsumeInput(store->db))
            return lose(store, PQerrorMessage(store->db), error);
    }
    return true;
}

static bool check_result(struct postgres_store *store, const PGresult *result,
                         GError **error)
{
    const char *table = PQresultErrorField(result, PG_DIAG_TABLE_NAME);
    const char *cause = PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY);

    if (PQresultStatus(result) != PGRES_FATAL_ERROR)
        return true;
    if (!cause || PQstatus(store->db) != CONNECTION_OK)
        return lose(store, PQerrorMessage(store->db), error);
    if (g_strcmp0(table, "broker") == 0 || g_strcmp0(table, "tenure") == 0)
        return lose(store, "another broker holds the store", error);
    g_set_error(error, STORE_ERROR, STORE_ERROR_FAILED, "PostgreSQL: %s",
                cause);
    return false;
}

/* Returns the result of the last statement. */
static PGresult *query(struct postgres_store *store, const char *sql,
                       GError **error)
{
    const int64_t deadline =
        net_now() + PATIENCE_MS + (int64_t)strlen(sql) / BYTES_PER_MS;
    g_autoptr(PGresult) last = nullptr;

    if (store->broken || !PQsendQuery(store->db, sql)) {
        lose(store, "the connection or the term has ended", error);
        return nullptr;
    }
    while (await_result(store, deadline, error)) {
        PGresult *next = PQgetResult(store->db);

        if (!next)
            return check_result(store, last, error) ? g_steal_pointer(&last)
                                                    : nullptr;
        PQclear(last);
        last = next;
    }
    return nullptr;
}

static bool execute(struct postgres_store *store, const char *sql,
                    GError **error)
{
    g_autoptr(PGresult) result = query(store, sql, error);

    return result != nullptr;
}

static GString *begin(const struct postgres_store *store, int64_t next_term)
{
    GString *sql = g_string_new(nullptr);

    g_string_printf(sql,
                    "UPDATE broker SET term = CASE term WHEN %lld THEN %lld "
                    "END;",
                    (long long)store->base.term, (long long)next_term);
    return sql;
}

static int64_t number_in(const PGresult *result, int column)
{
    return PQntuples(result)
               ? strtoll(PQgetvalue(result, 0, column), nullptr, 10)
               : 0;
}

/* Reads the format, the term and the beat. */
static bool observe(struct postgres_store *store, enum store_mode mode,
                    GError **error)
{
    g_autoptr(PGresult) found = query(store, FIND_TENURE, error);

    if (!found)
        return false;
    if (number_in(found, 0) > 0) {
        g_autoptr(PGresult) row = query(store, READ_TENURE, error);

        if (!row)
            return false;
        if (number_in(row, 1) != store->base.term ||
            number_in(row, 2) != store->beat)
            store->still_since = store_clock();
        store->format = number_in(row, 0);
        store->base.term = number_in(row, 1);
        store->beat = number_in(row, 2);
    }
    return store_check_format("the database", store->format, mode, error);
}

/* Only the new holder migrates, so no format changes under a broker. */
static GString *take_over(const struct postgres_store *store, int64_t term)
{
    GString *sql =
        store->format > 0
            ? begin(store, term)
            : g_string_new("CREATE TABLE tenure (format INTEGER NOT NULL,"
                           " beat BIGINT NOT NULL);"
                           "INSERT INTO tenure VALUES (0, -1);");

    g_string_append_printf(sql,
                           "UPDATE tenure SET format = %d,"
                           " beat = CASE beat WHEN %lld THEN 0 END;",
                           store_format(), (long long)store->beat);
    for (int64_t i = store->format; i < store_format(); i++)
        g_string_append(sql, store_migrations[i]);
    g_string_append_printf(sql, "UPDATE broker SET term = %lld",
                           (long long)term);
    return sql;
}

/* A beat need not reach the disk: whoever has seen it loses its connection when
 * the server dies, and starts to watch afresh. */
static GString *renew(const struct postgres_store *store, int64_t term)
{
    GString *sql = begin(store, term);

    if (term == store->base.term)
        g_string_append(sql, "SET LOCAL synchronous_commit = off;");
    return g_string_append(sql, "UPDATE tenure SET beat = beat + 1");
}

static bool is_vacant(struct postgres_store *store, GError **error)
{
    if (!observe(store, STORE_TO_HOLD, error))
        return false;
    if (store->beat == VACANT ||
        store_clock() - store->still_since >= TAKEOVER_MS)
        return true;
    g_set_error_literal(error, STORE_ERROR, STORE_ERROR_LOCKED,
                        "the database is in use by another broker");
    return false;
}

static bool hold(struct store *base, int64_t least, GError **error)
{
    struct postgres_store *store = (struct postgres_store *)base;

    if (!store->holding && !is_vacant(store, error))
        return false;
    const int64_t term = MAX(base->term + !store->holding, least);
    const int64_t asked = store_clock();
    g_autoptr(GString) sql = (store->holding ? renew : take_over)(store, term);

    if (!execute(store, sql->str, error))
        return false;
    store->holding = true;
    base->term = term;
    base->until = asked + TRUST_MS;
    return true;
}

/* New SQL for a row of the table, from its JSON. */
static char *row_of(struct postgres_store *store,
                    const struct store_layout *table, const char *json,
                    GError **error)
{
    char *literal = PQescapeLiteral(store->db, json, strlen(json));

    if (!literal) {
        lose(store, PQerrorMessage(store->db), error);
        return nullptr;
    }
    char *row = g_strdup_printf("json_populate_record(NULL::%s, %s)",
                                table->name, literal);
    PQfreemem(literal);
    return row;
}

/* The rows that follow a full page, or the first ones after NULL. */
static PGresult *next_page(struct postgres_store *store,
                           const struct store_layout *table,
                           const PGresult *page, GError **error)
{
    g_autoptr(GString) sql = g_string_new(nullptr);

    g_string_printf(sql, "SELECT row_to_json(t) FROM %s t", table->name);
    if (page) {
        g_autofree char *last =
            row_of(store, table, PQgetvalue(page, PAGE_ROWS - 1, 0), error);

        if (!last)
            return nullptr;
        g_string_append_printf(sql, " WHERE (%s) > (SELECT %s FROM %s)",
                               table->key, table->key, last);
    }
    g_string_append_printf(sql, " ORDER BY %s LIMIT %d", table->key, PAGE_ROWS);
    return query(store, sql->str, error);
}

/* A standby is a session that keeps reading the beat. That of a lost host
 * lingers, but falls silent. */
static int count_standbys(struct store *base)
{
    struct postgres_store *store = (struct postgres_store *)base;
    g_autoptr(PGresult) found =
        store->blind
            ? nullptr
            : query(store,
                    "SELECT count(*) FROM pg_stat_activity"
                    " WHERE datname = current_database()"
                    " AND query IN ($$" FIND_TENURE "$$, $$" READ_TENURE "$$)"
                    " AND backend_start < query_start - interval '100 ms'"
                    " AND query_start > now() - interval '2 s'",
                    nullptr);

    store->blind = !found;
    return found ? (int)number_in(found, 0) : -1;
}

static bool load_table(struct postgres_store *store, enum store_table table,
                       store_visit *visit, void *data, GError **error)
{
    g_autoptr(PGresult) page = nullptr;

    do {
        PGresult *next = next_page(store, &store_tables[table], page, error);

        PQclear(page);
        if (!(page = next))
            return false;
        for (int i = 0; i < PQntuples(page); i++) {
            json_t *row = json_loads(PQgetvalue(page, i, 0), 0, nullptr);

            visit(data, table, row);
            json_decref(row);
        }
        if (store->holding && !hold(&store->base, 0, error))
            return false;
    } while (PQntuples(page) == PAGE_ROWS);
    return true;
}

/* The holder needs no snapshot, as each beat proves that nobody has written. */
static bool load(struct store *base, store_visit *visit, void *data,
                 GError **error)
{
    struct postgres_store *store = (struct postgres_store *)base;
    bool ok = store->holding ||
              execute(store, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY",
                      error);

    for (enum store_table table = 0; ok && table < STORE_TABLES; table++)
        ok = load_table(store, table, visit, data, error);
    return (store->holding ||
            execute(store, "ROLLBACK", ok ? error : nullptr)) &&
           ok;
}

static bool add_change(struct postgres_store *store, GString *sql,
                       const struct store_change *change, GError **error)
{
    const struct store_layout *table = &store_tables[change->table];
    g_autofree char *json = json_dumps(change->row, JSON_COMPACT);
    g_autofree char *row = row_of(store, table, json, error);

    if (!row)
        return false;
    g_string_append_printf(sql,
                           "DELETE FROM %s WHERE (%s) = (SELECT %s FROM %s);",
                           table->name, table->key, table->key, row);
    if (!change->remove)
        g_string_append_printf(sql, "INSERT INTO %s SELECT * FROM %s;",
                               table->name, row);
    return true;
}

static bool save(struct store *base, const struct store_change *changes,
                 size_t count, GError **error)
{
    struct postgres_store *store = (struct postgres_store *)base;
    g_autoptr(GString) sql = begin(store, base->term);

    for (size_t i = 0; i < count; i++)
        if (!add_change(store, sql, &changes[i], error))
            return false;
    return execute(store, sql->str, error);
}

static void close_store(struct store *base)
{
    struct postgres_store *store = (struct postgres_store *)base;
    g_autoptr(GString) sql = begin(store, base->term);

    g_string_append_printf(sql, "UPDATE tenure SET beat = %d", VACANT);
    if (store->holding)
        execute(store, sql->str, nullptr);
    PQfinish(store->db);
    g_free(store);
}

/* libpq's complaint about the string could quote its password. */
static char *read_settings(const char *file, GError **error)
{
    g_autofree char *text = nullptr;

    if (!g_file_get_contents(file, &text, nullptr, error))
        return nullptr;
    char *settings = text + text_bom(text);
    g_strstrip(settings);
    PQconninfoOption *options = PQconninfoParse(settings, nullptr);
    PQconninfoFree(options);
    if (options && *settings)
        return g_strdup(settings);
    g_set_error(error, STORE_ERROR, STORE_ERROR_FAILED,
                "%s does not hold a libpq connection string", file);
    return nullptr;
}

static bool connect_to(struct postgres_store *store, const char *settings,
                       GError **error)
{
    /* The file overrides what comes before it. */
    const char *const keys[] = {"sslmode",          "connect_timeout",
                                "application_name", "dbname",
                                "client_encoding",  nullptr};
    const char *const values[] = {"verify-full", "2",    "hotgres",
                                  settings,      "UTF8", nullptr};

    store->db = PQconnectdbParams(keys, values, true);
    if (PQstatus(store->db) != CONNECTION_OK ||
        PQsetnonblocking(store->db, true) != 0)
        return lose(store, PQerrorMessage(store->db), error);
    return execute(store,
                   "SELECT set_config('synchronous_commit', 'on', false)"
                   " WHERE current_setting('synchronous_commit') = 'off'",
                   error);
}

struct store *store_open_postgres(const char *file, enum store_mode mode,
                                  GError **error)
{
    static const struct store_driver driver = {hold, load, save, close_store,
                                               count_standbys};
    g_autofree char *settings = read_settings(file, error);

    if (!settings)
        return nullptr;
    struct postgres_store *store = g_new0(struct postgres_store, 1);
    store->base.driver = &driver;
    store->beat = VACANT;
    if (connect_to(store, settings, error) && observe(store, mode, error))
        return &store->base;
    close_store(&store->base);
    return nullptr;
}
