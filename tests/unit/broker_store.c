/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The store keeps what it has accepted, whole, and for one broker at a time.
 * With STORE_DATABASE_FILE set to a database_file, they run on that PostgreSQL
 * database instead of SQLite, and empty it. */
#include <glib/gstdio.h>
#include <libpq-fe.h>
#include <signal.h>
#include <sqlite3.h>
#include <sys/resource.h>

#include "common/text.h"
#include "tests/unit/world.h"

static char *directory, *path;
static struct conf_broker settings;

/* Runs SQL behind the store's back, and returns the first value, if any. */
static int in_database(const char *sql)
{
    g_autofree char *text = nullptr;

    ck_assert(
        g_file_get_contents(settings.database_file, &text, nullptr, nullptr));
    PGconn *db = PQconnectdb(text + text_bom(text));
    PGresult *result = PQexec(db, sql);
    ck_assert_str_eq(PQerrorMessage(db), "");
    const int value = PQntuples(result)
                          ? (int)strtol(PQgetvalue(result, 0, 0), nullptr, 10)
                          : 0;
    PQclear(result);
    PQfinish(db);
    return value;
}

static void set_up(void)
{
    directory = g_dir_make_tmp("hotgres-store-XXXXXX", nullptr);
    path = g_build_filename(directory, "hotgres.db", nullptr);
    settings.state_dir = directory;
    if (settings.database_file)
        in_database("SET client_min_messages = error;"
                    "DROP SCHEMA public CASCADE; CREATE SCHEMA public");
}

static void tear_down(void)
{
    static const char *const suffixes[] = {"", "-wal", "-shm"};

    for (int i = 0; i < LENGTH(suffixes); i++) {
        g_autofree char *file = g_strconcat(path, suffixes[i], nullptr);

        g_unlink(file);
    }
    g_rmdir(directory);
    g_free(directory);
    g_free(path);
}

static struct store *try_store(GError **error)
{
    struct store *store = store_open(&settings, STORE_TO_HOLD, error);

    if (!store || store->driver->hold(store, 0, error))
        return store;
    store->driver->close(store);
    return nullptr;
}

static struct store *open_store(void)
{
    g_autoptr(GError) error = nullptr;
    struct store *store = try_store(&error);

    ck_assert_msg(store, "%s", error ? error->message : "");
    return store;
}

static void collect(void *rows, enum store_table, json_t *row)
{
    json_array_append(rows, row);
}

/* Closes the store, and reads it as the next broker would. */
static json_t *reload(struct store *store)
{
    json_t *rows = json_array();

    store->driver->close(store);
    store = open_store();
    ck_assert(store->driver->load(store, collect, rows, nullptr));
    store->driver->close(store);
    return rows;
}

static bool save(struct store *store, enum store_table table, bool remove,
                 json_t *row)
{
    const struct store_change change = {table, remove, row};

    return store->driver->save(store, &change, 1, nullptr);
}

/* A column that a row lacks comes back as null. */
static bool has_row(const json_t *rows, json_t *wanted)
{
    json_t *row = nullptr;
    size_t i = 0;
    bool found = false;

    json_array_foreach (rows, i, row) {
        g_autoptr(json_t) overlaid = json_copy(row);

        json_object_update(overlaid, wanted);
        found = found || json_equal(overlaid, row);
    }
    return found;
}

START_TEST(the_cores_rows_come_back_as_they_were_saved)
{
    g_autoptr(json_t) saved = json_array();
    struct store *store = open_store();
    const char *key = nullptr;
    json_t *row = nullptr;

    begin(2, 8);
    run_job(1, 1, 0, 0);
    ask(json_pack("{s:s, s:s, s:s}", "op", "drain", "device", "gpu1", "reason",
                  "'); DROP TABLE device; -- \xc3\xa9"));
    ck_assert_int_eq(json_object_size(world.disk[STORE_LEASE]), 1);
    for (enum store_table table = 0; table < STORE_TABLES; table++)
        json_object_foreach (world.disk[table], key, row) {
            ck_assert(save(store, table, false, row));
            json_array_append(saved, row);
        }
    g_autoptr(json_t) loaded = reload(store);
    ck_assert_int_eq(json_array_size(loaded), json_array_size(saved));
    for (size_t i = 0; i < json_array_size(saved); i++)
        ck_assert(has_row(loaded, json_array_get(saved, i)));
    world_destroy();
}
END_TEST

START_TEST(a_row_is_replaced_or_removed_by_its_key)
{
    g_autoptr(json_t) rows =
        json_of("[{'fabric': 'ee', 'node': 'n1', 'capacity': 8},"
                " {'fabric': 'ee', 'node': 'n2', 'capacity': 8},"
                " {'fabric': 'ee', 'node': 'n1', 'capacity': 16},"
                " {'fabric': 'ee', 'node': 'n2'}]");
    struct store *store = open_store();

    for (int i = 0; i < 4; i++)
        ck_assert(save(store, STORE_HOST, i == 3, json_array_get(rows, i)));
    g_autoptr(json_t) loaded = reload(store);
    ck_assert_int_eq(json_array_size(loaded), 1);
    ck_assert(json_equal(json_array_get(loaded, 0), json_array_get(rows, 2)));
}
END_TEST

/* SQLite runs out of disk, and PostgreSQL out of room in its index. */
START_TEST(a_failed_save_changes_nothing_and_the_next_works)
{
    g_autofree char *huge = g_strnfill(4 << 20, 'x');
    g_autoptr(json_t) rows = json_of("[{'name': 'a'}, {'name': '%s'},"
                                     " {'name': 'c'}]",
                                     huge);
    const struct store_change changes[] = {
        {STORE_FABRIC, false, json_array_get(rows, 0)},
        {STORE_FABRIC, false, json_array_get(rows, 1)},
    };
    struct store *store = open_store();
    struct rlimit limit = {};

    signal(SIGXFSZ, SIG_IGN);
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1 << 20, limit.rlim_max});
    const bool saved = store->driver->save(store, changes, 2, nullptr);
    setrlimit(RLIMIT_FSIZE, &limit);
    ck_assert(!saved);
    ck_assert(save(store, STORE_FABRIC, false, json_array_get(rows, 2)));
    g_autoptr(json_t) loaded = reload(store);
    ck_assert_int_eq(json_array_size(loaded), 1);
    ck_assert_str_eq(text_at(json_array_get(loaded, 0), "name"), "c");
}
END_TEST

START_TEST(one_broker_has_it_at_a_time_each_with_a_later_term)
{
    g_autoptr(GError) error = nullptr;
    struct store *store = open_store();
    const int64_t term = store->term;

    ck_assert_ptr_null(try_store(&error));
    ck_assert(g_error_matches(error, STORE_ERROR, STORE_ERROR_LOCKED));
    store->driver->close(store);
    store = open_store();
    ck_assert_int_gt(store->term, term);
    store->driver->close(store);
}
END_TEST

START_TEST(a_term_can_be_raised_but_not_lowered)
{
    struct store *store = open_store();

    ck_assert(store->driver->hold(store, 50, nullptr));
    ck_assert(store->driver->hold(store, 7, nullptr));
    store->driver->close(store);
    store = open_store();
    ck_assert_int_eq(store->term, 51);
    store->driver->close(store);
}
END_TEST

START_TEST(a_reader_sees_the_rows_and_leaves_the_holder_be)
{
    g_autoptr(json_t) row = json_of("{'name': 'ee'}");
    g_autoptr(json_t) rows = json_array();

    ck_assert_ptr_null(store_open(&settings, STORE_TO_READ, nullptr));
    struct store *store = open_store();
    ck_assert(save(store, STORE_FABRIC, false, row));
    struct store *reader = store_open(&settings, STORE_TO_READ, nullptr);
    ck_assert(reader->driver->load(reader, collect, rows, nullptr));
    ck_assert_int_eq(reader->term, store->term);
    reader->driver->close(reader);
    ck_assert(has_row(rows, row));
    ck_assert(save(store, STORE_FABRIC, true, row));
    store->driver->close(store);
}
END_TEST

START_TEST(a_silent_holder_lets_go_before_it_is_deposed_and_is_then_refused)
{
    g_autoptr(GError) error = nullptr;
    g_autoptr(json_t) row = json_of("{'name': 'ee'}");
    const struct store_change change = {STORE_FABRIC, false, row};
    struct store *old = open_store();
    struct store *next = store_open(&settings, STORE_TO_HOLD, nullptr);

    while (!next->driver->hold(next, 0, nullptr))
        g_usleep(G_USEC_PER_SEC / 50);
    ck_assert(!store_is_held(old));
    ck_assert_int_gt(next->term, old->term);
    ck_assert(_i ? !old->driver->hold(old, 0, &error)
                 : !old->driver->save(old, &change, 1, &error));
    ck_assert(g_error_matches(error, STORE_ERROR, STORE_ERROR_LOST));
    old->driver->close(old);
    ck_assert_ptr_null(try_store(nullptr));
    g_autoptr(json_t) loaded = reload(next);
    ck_assert_int_eq(json_array_size(loaded), 0);
}
END_TEST

START_TEST(a_newer_database_is_refused_untouched)
{
    static const char latest[] =
        "SELECT max(xmin::text::int) FROM (SELECT xmin FROM tenure"
        " UNION ALL SELECT xmin FROM broker) rows";
    g_autoptr(GError) error = nullptr;

    json_decref(reload(open_store()));
    in_database("UPDATE tenure SET format = 999");
    const int before = in_database(latest);
    ck_assert_ptr_null(try_store(&error));
    ck_assert(g_error_matches(error, STORE_ERROR, STORE_ERROR_NEWER));
    ck_assert_int_eq(in_database(latest), before);
}
END_TEST

START_TEST(a_wrong_connection_string_is_not_quoted)
{
    g_autoptr(GError) error = nullptr;

    g_file_set_contents(path, "password=open sesame", -1, nullptr);
    ck_assert_ptr_null(store_open_postgres(path, STORE_TO_HOLD, &error));
    ck_assert(g_str_has_prefix(error->message, path));
    ck_assert_ptr_null(strstr(error->message, "sesame"));
}
END_TEST

static GBytes *contents(void)
{
    char *data = nullptr;
    size_t length = 0;

    ck_assert(g_file_get_contents(path, &data, &length, nullptr));
    return g_bytes_new_take(data, length);
}

START_TEST(a_newer_format_is_refused_untouched)
{
    g_autoptr(GError) error = nullptr;
    sqlite3 *db = nullptr;

    json_decref(reload(open_store()));
    sqlite3_open(path, &db);
    sqlite3_db_config(db, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, _i, nullptr);
    sqlite3_exec(db, "PRAGMA user_version = 999", nullptr, nullptr, nullptr);
    sqlite3_close(db);
    g_autoptr(GBytes) before = contents();
    ck_assert_ptr_null(try_store(&error));
    ck_assert(g_error_matches(error, STORE_ERROR, STORE_ERROR_NEWER));
    g_autoptr(GBytes) after = contents();
    ck_assert(g_bytes_equal(before, after));
}
END_TEST

enum {
    MANY_HOSTS = 3500
};

/* The whole load takes longer than a beat is trusted. */
static void visit_slowly(void *rows, enum store_table, json_t *row)
{
    const int index = number_at(row, "capacity");

    REQUIRE(!((bool *)rows)[index], "row %d came twice", index);
    ((bool *)rows)[index] = true;
    if (index % 100 == 0)
        g_usleep(G_USEC_PER_SEC / 12);
}

START_TEST(a_long_load_keeps_the_term_and_visits_each_row_once)
{
    bool seen[MANY_HOSTS] = {};
    struct store *store = open_store();
    g_autofree char *sql =
        g_strdup_printf("INSERT INTO host SELECT 'f' || i %% 3, chr(39) || i, i"
                        " FROM generate_series(0, %d) i",
                        MANY_HOSTS - 1);

    in_database(sql);
    ck_assert(store->driver->load(store, visit_slowly, seen, nullptr));
    ck_assert(store_is_held(store));
    ck_assert_int_ge(in_database("SELECT beat FROM tenure"), MANY_HOSTS / 1000);
    ck_assert_ptr_null(memchr(seen, false, sizeof(seen)));
    store->driver->close(store);
}
END_TEST

START_TEST(a_file_that_is_no_store_is_named)
{
    g_autoptr(GError) error = nullptr;

    g_file_set_contents(path, "this is not a database at all", -1, nullptr);
    ck_assert_ptr_null(try_store(&error));
    ck_assert(g_str_has_prefix(error->message, path));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, the_cores_rows_come_back_as_they_were_saved);
    tcase_add_test(tests, a_row_is_replaced_or_removed_by_its_key);
    tcase_add_test(tests, a_failed_save_changes_nothing_and_the_next_works);
    tcase_add_test(tests, one_broker_has_it_at_a_time_each_with_a_later_term);
    tcase_add_test(tests, a_term_can_be_raised_but_not_lowered);
    tcase_add_test(tests, a_reader_sees_the_rows_and_leaves_the_holder_be);
    tcase_add_test(tests, a_wrong_connection_string_is_not_quoted);
    settings.database_file = getenv("STORE_DATABASE_FILE");
    if (settings.database_file) {
        tcase_add_loop_test(
            tests,
            a_silent_holder_lets_go_before_it_is_deposed_and_is_then_refused, 0,
            2);
        tcase_add_test(tests, a_newer_database_is_refused_untouched);
        tcase_add_test(tests,
                       a_long_load_keeps_the_term_and_visits_each_row_once);
        return;
    }
    tcase_add_loop_test(tests, a_newer_format_is_refused_untouched, 0, 2);
    tcase_add_test(tests, a_file_that_is_no_store_is_named);
}
