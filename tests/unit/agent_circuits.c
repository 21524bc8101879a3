/* SPDX-License-Identifier: GPL-2.0-or-later */
/* What an agent takes for a table of circuits. */
#include "agent/circuits/table.h"
#include "daemon/channel.h"
#include "tests/unit/main.h"

static struct table *read_with(const char *old, const char *new,
                               struct err *err)
{
    g_autoptr(GString) text = g_string_new(
        "{'serial': 5, 'cables': {'eth1': 100000000}, 'circuits': [{'number': "
        "200, 'rate': 8000, 'uid': 7, 'address': '198.18.1.144', 'toward': "
        "[null, 'eth1']}]}");

    ck_assert_uint_gt(g_string_replace(text, old, new, 1), 0);
    g_string_replace(text, "'", "\"", 0);
    g_autoptr(json_t) message = json_loads(text->str, 0, nullptr);
    ck_assert_ptr_nonnull(message);
    return table_new(message, err);
}

START_TEST(each_end_has_its_own_names)
{
    struct err err;
    struct table *table = read_with("5", "5", &err);

    ck_assert_msg(table, "%s", err.text);
    const struct circuit *circuit = &table->circuits[0];
    ck_assert_ptr_null(circuit->ends[0].toward);
    ck_assert_int_eq(circuit->ends[1].toward->bandwidth, 100000000);
    ck_assert_str_eq(circuit->ends[0].port, "hgc200a");
    ck_assert_str_eq(circuit->ends[1].mac, "02:68:67:63:01:91");
    ck_assert_str_eq(circuit->ends[1].address, "198.18.1.145");
    table_free(table);
}
END_TEST

static const char *const spoiled[][3] = {
    {"'eth1':", "'eth1\\nlink':", "no valid name"},
    {"'eth1':", "'a b':", "no valid name"},
    {"100000000", "0", "or bandwidth"},
    {"200", "32768", "out of range"},
    {"8000", "-1", "out of range"},
    {"144", "144 x", "out of range"},
    {"null", "'eth2'", "not listed"},
    {"null", "7", "not listed"},
    {"'serial'", "'cereal'", "is missing"},
};

START_TEST(a_spoiled_table_is_refused)
{
    struct err err;

    ck_assert_ptr_null(read_with(spoiled[_i][0], spoiled[_i][1], &err));
    ck_assert_msg(strstr(err.text, spoiled[_i][2]), "%s", err.text);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, each_end_has_its_own_names);
    tcase_add_loop_test(tests, a_spoiled_table_is_refused, 0, LENGTH(spoiled));
}
