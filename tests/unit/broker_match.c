/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Attributes, and what expressions may and may not do with them. */
#include "tests/unit/world.h"

static const char *set(int unit, const char *attributes)
{
    return text_at(
        ask(json_of("{'op': 'set', 'device': 'gpu%d', 'attributes': {%s}}",
                    unit, attributes)),
        "message");
}

/* The units in order, or the refusal. */
static const char *match(const char *require, const char *rank)
{
    static char units[UNITS_MAX + 1];
    const json_t *reply =
        ask(json_pack("{s:s, s:i, s:{s:s, s:s*}}", "op", "match", "first", 100,
                      "wishes", "gpu-require", require, "gpu-rank", rank));
    const json_t *matches = json_object_get(reply, "matches");

    memset(units, 0, sizeof(units));
    for (size_t i = 0; i < json_array_size(matches); i++)
        units[i] = text_at(json_array_get(matches, i), "name")[strlen("gpu")];
    return matches ? units : text_at(reply, "message");
}

static void assert_has(const char *text, const char *part)
{
    ck_assert_msg(strstr(text, part), "no \"%s\" in: %s", part, text);
}

static void furnish(void)
{
    world_create(4, 8,
                 "[device gpu1]\nfabric = ee\nid = d1\n"
                 "attributes = vram_gb=40 rack=A7");
    world.units[3].pci_id = H100;
    world_begin();
    set(0, "'vram_gb': 16, 'h2d_gbs': 9.5, 'gflops': 1");
    set(1, "'h2d_gbs': 3.5, 'gflops': 2");
    set(2, "'vram_gb': 40, 'h2d_gbs': 3, 'gflops': 3, 'cooled': true");
    set(3, "'vram_gb': 80");
}

static const struct {
    const char *require, *rank, *units;
} answers[] = {
    {"vram_gb >= 40 and (h2d_gbs > 3 or type == 'h100')", "gflops", "13"},
    {"true", "gflops", "2103"},
    {"true", "-gflops", "0123"},
    {"not h2d_gbs > 3", nullptr, "2"},
    {"h2d_gbs is null", nullptr, "3"},
    {"rack = 'a7' or cooled", nullptr, "12"},
    {"vram_gb / 32 > 1.2", "min(vram_gb, 50)", "312"},
    {"name in ('gpu0', 'gpu3') and class == 'gpu' and fabric like 'e%'",
     nullptr, "03"},
    {"'text'", nullptr, ""},
    {"name", nullptr, ""},
};

START_TEST(expressions_select_and_rank)
{
    furnish();
    ck_assert_str_eq(match(answers[_i].require, answers[_i].rank),
                     answers[_i].units);
}
END_TEST

START_TEST(a_rank_that_gives_text_is_refused)
{
    static const char *const ranks[][2] = {
        {"type", "--gpu-rank: it gives text, and must give a number"},
        {"enclosure", "it gives text,"},
        {"'gflops'", "it gives text,"},
        {"x'01'", "it gives text,"},
        {"rack", "it gives text for gpu1,"},
        {"iif(vram_gb > 50, name, 1)", "it gives text for gpu3,"},
    };

    furnish();
    for (size_t i = 0; i < G_N_ELEMENTS(ranks); i++) {
        assert_has(match("true", ranks[i][0]), ranks[i][1]);
        assert_has(text_at(ask(json_pack("{s:s, s:{s:s}}", "op", "possible",
                                         "wishes", "gpu-rank", ranks[i][0])),
                           "message"),
                   ranks[i][1]);
    }
    ck_assert_str_eq(match("true", "type == 'h100'"), "3012");
    ck_assert_str_eq(match("true", "length(rack)"), "1023");
}
END_TEST

static const char *const refusals[][2] = {
    {"", "syntax error"},
    {"vram_gb >", "syntax error"},
    {"vram_gb > 1 &&  true", "syntax error"},
    {"vram > 1", "unknown attribute vram"},
    {"type == \"h100\"", "unknown attribute"},
    {"rowid", "nothing but"},
    {"(select 1)", "nothing but"},
    {"name in (select name from device)", "nothing but"},
    {"exists (select 1 from sqlite_master)", "nothing but"},
    {"(with recursive r as (select 1 union all select 1 from r) select max(1) "
     "from r)",
     "nothing but"},
    {"1 in pragma_database_list", "--gpu-require: "},
    {"1), (2", "syntax error"},
    {"1) FROM device, device AS b WHERE (1", "syntax error"},
    {"1) FROM device /*", "syntax error"},
    {"1) FROM device; ATTACH 'x' AS y; SELECT (1", "not one expression"},
    {"1 THEN 1 END OR CASE WHEN 1", "syntax error"},
    {"?1", "not one expression"},
    {"load_extension('x')", "load_extension is not allowed"},
    {"randomblob(1000000000)", "randomblob is not allowed"},
    {"current_time", "not allowed"},
    {"gflops == max(gflops)", "aggregate"},
    {"name like 'a' or name like 'b' or name glob 'c'", "patterns"},
    {"name like '%a%a%a%a%a%a%a%a%a%a%a%a%a%b'", "too complex"},
};

START_TEST(what_is_no_plain_expression_is_refused)
{
    begin(1, 8);
    assert_has(match(refusals[_i][0], nullptr), refusals[_i][1]);
}
END_TEST

START_TEST(an_expression_is_bounded_in_length_depth_and_steps)
{
    g_autoptr(GString) wide = g_string_new("1 in (uuid");
    g_autoptr(GString) deep = g_string_new("1");
    g_autofree char *spaces = g_strnfill(1025, ' ');

    for (int i = 0; i < 100; i++) {
        g_string_append(wide, ",name||1");
        g_string_append(deep, "+1");
    }
    begin(1, 8);
    assert_has(match(g_string_append_c(wide, ')')->str, nullptr), "steps");
    assert_has(match(deep->str, nullptr), "depth");
    assert_has(match(spaces, nullptr), "longer than 1024");
}
END_TEST

START_TEST(a_command_overrides_the_configuration_and_outlasts_a_restart)
{
    furnish();
    set(1, "'vram_gb': 80");
    world_begin();
    ck_assert_str_eq(match("vram_gb == 80 or cooled", nullptr), "123");
    set(1, "'vram_gb': null");
    set(2, "'cooled': null");
    ck_assert_str_eq(match("vram_gb == 40", nullptr), "12");
    assert_has(match("cooled", nullptr), "unknown attribute cooled");
}
END_TEST

START_TEST(what_a_host_has_seen_stays_with_the_device)
{
    begin(2, 8);
    run_job(1, 1, 0, 0);
    link_say(&world.nodes[0].link,
             json_of("{'op': 'device', 'address': '%s', 'pci_id': '10de:20b0',"
                     " 'uuid': 'GPU-0', 'state': 'ready', 'clean': false,"
                     " 'arrived': true, 'vram_gb': 40,"
                     " 'link': {'width': 4, 'speed': '2.5 GT/s PCIe'}}",
                     listed(0, "address")));
    end_job(1);
    ask(json_of(
        "{'op': 'drain', 'device': 'gpu0', 'reason': 'x', 'unplug': true}"));
    world_begin();
    ck_assert_str_eq(
        match("link_width == 4 and link_gts == 2.5 and vram_gb == 40", nullptr),
        "0");
}
END_TEST

START_TEST(a_bad_attribute_changes_nothing)
{
    g_autofree char *text = g_strdup_printf("'a': '%065d'", 0);
    g_autoptr(GString) many = g_string_new("'a': 1");

    for (int i = 0; i < 100; i++)
        g_string_append_printf(many, ", 'name%d': 1", i);
    begin(1, 8);
    assert_has(set(0, "'a': 1, 'type': 'h100'"), "built in");
    assert_has(set(0, "'a\\' b': 1"), "lower-case letter");
    assert_has(set(0, "'select': 1"), "keyword");
    assert_has(set(0, "'a': [1]"), "must be a number");
    assert_has(set(0, text), "64 bytes");
    assert_has(set(0, many->str), "more than 768 bytes");
    assert_has(match("a", nullptr), "unknown attribute a");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, nullptr, world_destroy);
    tcase_add_loop_test(tests, expressions_select_and_rank, 0, LENGTH(answers));
    tcase_add_test(tests, a_rank_that_gives_text_is_refused);
    tcase_add_loop_test(tests, what_is_no_plain_expression_is_refused, 0,
                        LENGTH(refusals));
    tcase_add_test(tests, an_expression_is_bounded_in_length_depth_and_steps);
    tcase_add_test(
        tests, a_command_overrides_the_configuration_and_outlasts_a_restart);
    tcase_add_test(tests, what_a_host_has_seen_stays_with_the_device);
    tcase_add_test(tests, a_bad_attribute_changes_nothing);
}
