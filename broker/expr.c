/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Each expression has an empty database of its own, with a virtual table whose
 * next row is the device at hand. The authorizer lets through one SELECT, that
 * table's columns and a few functions. The text must parse both in parentheses
 * and as a condition of CASE, so it cannot close either and go on. */
#include "broker/expr.h"

#include <sqlite3.h>

enum {
    STEPS_MAX = 200, /* of SQLite's machine */
    DEPTH_MAX = 64,
    PATTERNS_MAX = 2,
    PATTERN_LENGTH_MAX = 24,
    VALUE_LENGTH_MAX = 128,
};

struct expr {
    sqlite3_vtab table; /* first, so that SQLite's pointer is ours */
    sqlite3_vtab_cursor cursor;
    sqlite3 *db;
    sqlite3_stmt *statement;
    const struct core *core;
    GArray *columns; /* struct attribute */
    const struct device *device;
    int selects, patterns;
    struct err refusal; /* the authorizer's */
};

static const char *const functions[] = {
    "abs",    "min",   "max",   "round", "coalesce", "ifnull", "iif",  "nullif",
    "length", "lower", "upper", "instr", "substr",   "like",   "glob", nullptr};

static int on_connect(sqlite3 *db, void *data, int, const char *const *,
                      sqlite3_vtab **table, char **)
{
    struct expr *expr = data;
    g_autoptr(GString) sql = g_string_new("CREATE TABLE device(");

    for (guint i = 0; i < expr->columns->len; i++)
        g_string_append_printf(
            sql, "%s\"%s\" COLLATE NOCASE", i ? ", " : "",
            g_array_index(expr->columns, struct attribute, i).name);
    *table = &expr->table;
    return sqlite3_declare_vtab(db, g_string_append_c(sql, ')')->str);
}

static int on_plan(sqlite3_vtab *, sqlite3_index_info *)
{
    return SQLITE_OK;
}

static int on_disconnect(sqlite3_vtab *)
{
    return SQLITE_OK;
}

static int on_open(sqlite3_vtab *table, sqlite3_vtab_cursor **cursor)
{
    *cursor = &((struct expr *)table)->cursor;
    return SQLITE_OK;
}

/* The table never ends: each step reads whichever device is at hand. */
static int on_move(sqlite3_vtab_cursor *)
{
    return SQLITE_OK;
}

static int on_eof(sqlite3_vtab_cursor *)
{
    return 0;
}

static int on_filter(sqlite3_vtab_cursor *cursor, int, const char *, int,
                     sqlite3_value **)
{
    return on_move(cursor);
}

static int on_column(sqlite3_vtab_cursor *cursor, sqlite3_context *result,
                     int index)
{
    const struct expr *expr = (struct expr *)cursor->pVtab;
    const struct attribute *column =
        &g_array_index(expr->columns, struct attribute, index);

    if (!expr->device && column->read)
        sqlite3_result_text(result, "", 0, SQLITE_STATIC);
    if (!expr->device)
        return SQLITE_OK;
    const json_t *value =
        column->read ? nullptr
                     : attribute_get(expr->core, expr->device, column->name);
    const char *text = column->read ? column->read(expr->core, expr->device)
                                    : json_string_value(value);
    if (text)
        sqlite3_result_text(result, text, -1, SQLITE_STATIC);
    else if (json_is_number(value))
        sqlite3_result_double(result, json_number_value(value));
    else if (value)
        sqlite3_result_int(result, json_is_true(value));
    return SQLITE_OK;
}

static const sqlite3_module module = {
    .xConnect = on_connect,
    .xBestIndex = on_plan,
    .xDisconnect = on_disconnect,
    .xOpen = on_open,
    .xClose = on_move,
    .xFilter = on_filter,
    .xNext = on_move,
    .xEof = on_eof,
    .xColumn = on_column,
};

static bool permit(struct expr *expr, int action, const char *table,
                   const char *name)
{
    struct err *err = &expr->refusal;

    if (action == SQLITE_FUNCTION && text_find(functions, name) < 0)
        return err_set(err, "the function %s is not allowed", name);
    if (action == SQLITE_FUNCTION)
        return (strcmp(name, "like") != 0 && strcmp(name, "glob") != 0) ||
               ++expr->patterns <= PATTERNS_MAX ||
               err_set(err, "it has more than %d patterns", PATTERNS_MAX);
    if (action == SQLITE_SELECT && ++expr->selects == 1)
        return true;
    return (action == SQLITE_READ && strcmp(table, "device") == 0 &&
            strcmp(name, "ROWID") != 0) ||
           err_set(err, "it may read nothing but a device's attributes");
}

static int authorize(void *expr, int action, const char *table,
                     const char *name, const char *, const char *)
{
    return permit(expr, action, table, name) ? SQLITE_OK : SQLITE_DENY;
}

static bool explain(const struct expr *expr, struct err *err)
{
    static const char unknown[] = "no such column: ";
    const char *message = sqlite3_errmsg(expr->db);

    if (*expr->refusal.text)
        return err_set(err, "%s", expr->refusal.text);
    if (strcmp(message, "near \")\": syntax error") == 0)
        return err_set(err, "syntax error: it is incomplete, or has a stray )");
    if (!g_str_has_prefix(message, unknown))
        return err_set(err, "%.200s", message);
    g_autoptr(GString) names = g_string_new(nullptr);
    for (guint i = 0; i < expr->columns->len; i++)
        g_string_append_printf(
            names, " %s",
            g_array_index(expr->columns, struct attribute, i).name);
    return err_set(err,
                   "unknown attribute %.64s (text goes in 'single quotes'); "
                   "there are:%s",
                   message + strlen(unknown), names->str);
}

/* Replaces the statement. */
static bool prepare(struct expr *expr, const char *before, const char *text,
                    const char *after, struct err *err)
{
    g_autofree char *sql = g_strconcat(before, text, after, nullptr);
    const char *rest = nullptr;

    g_clear_pointer(&expr->statement, sqlite3_finalize);
    expr->selects = expr->patterns = 0;
    if (sqlite3_prepare_v2(expr->db, sql, -1, &expr->statement, &rest) !=
        SQLITE_OK)
        return explain(expr, err);
    return (!*rest && sqlite3_bind_parameter_count(expr->statement) == 0) ||
           err_set(err, "it is not one expression");
}

static bool is_short(const struct expr *expr, struct err *err)
{
    int steps = 0;

    while (sqlite3_step(expr->statement) == SQLITE_ROW)
        steps++;
    return steps <= STEPS_MAX ||
           err_set(err, "it takes %d steps, and may take %d", steps, STEPS_MAX);
}

/* The table is connected first, as the authorizer would refuse that. */
static bool open_database(struct expr *expr, struct err *err)
{
    if (sqlite3_open_v2(":memory:", &expr->db,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX,
                        nullptr) != SQLITE_OK ||
        sqlite3_db_config(expr->db, SQLITE_DBCONFIG_DQS_DML, 0, nullptr) !=
            SQLITE_OK ||
        sqlite3_create_module(expr->db, "device", &module, expr) != SQLITE_OK)
        return explain(expr, err);
    if (!prepare(expr, "SELECT ", "1", " FROM device", err))
        return false;
    sqlite3_limit(expr->db, SQLITE_LIMIT_EXPR_DEPTH, DEPTH_MAX);
    sqlite3_limit(expr->db, SQLITE_LIMIT_LIKE_PATTERN_LENGTH,
                  PATTERN_LENGTH_MAX);
    return sqlite3_set_authorizer(expr->db, authorize, expr) == SQLITE_OK ||
           explain(expr, err);
}

/* A WHERE takes no aggregate, which would never finish reading the table. */
static bool compile(struct expr *expr, const char *text, struct err *err)
{
    if (strlen(text) > EXPR_LENGTH_MAX)
        return err_set(err, "it is longer than %d bytes", EXPR_LENGTH_MAX);
    if (!open_database(expr, err) ||
        !prepare(expr, "EXPLAIN SELECT (", text, "\n) FROM device", err) ||
        !is_short(expr, err) ||
        !prepare(expr, "SELECT 1 FROM device WHERE CASE WHEN ", text,
                 "\nTHEN 1 END", err) ||
        !prepare(expr, "SELECT (", text, "\n) FROM device", err))
        return false;
    sqlite3_limit(expr->db, SQLITE_LIMIT_LENGTH, VALUE_LENGTH_MAX);
    return sqlite3_step(expr->statement) == SQLITE_ROW || explain(expr, err);
}

struct expr *expr_new(const struct core *core, const char *text,
                      struct err *err)
{
    struct expr *expr = g_new0(struct expr, 1);

    expr->core = core;
    expr->columns = attribute_list(core);
    if (compile(expr, text, err))
        return expr;
    expr_free(expr);
    return nullptr;
}

void expr_free(void *data)
{
    struct expr *expr = data;

    sqlite3_finalize(expr->statement);
    sqlite3_close(expr->db);
    g_array_unref(expr->columns);
    g_free(expr);
}

/* Returns the type of the value. */
static int step(struct expr *expr, const struct device *device)
{
    expr->device = device;
    if (sqlite3_step(expr->statement) == SQLITE_ROW)
        return sqlite3_column_type(expr->statement, 0);
    sqlite3_reset(expr->statement);
    return SQLITE_NULL;
}

bool expr_evaluate(struct expr *expr, const struct device *device,
                   double *value)
{
    const int type = step(expr, device);

    if (type != SQLITE_INTEGER && type != SQLITE_FLOAT)
        return false;
    *value = sqlite3_column_double(expr->statement, 0);
    return true;
}

bool expr_gives_text(struct expr *expr, const struct device *device)
{
    const int type = step(expr, device);

    return type == SQLITE_TEXT || type == SQLITE_BLOB;
}

bool expr_is_keyword(const char *name)
{
    static const char *const words[] = {"true", "false", "rowid", "oid",
                                        nullptr};

    return sqlite3_keyword_check(name, (int)strlen(name)) ||
           text_find(words, name) >= 0;
}
