/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Topologies and rates as users give them, and the causes of refusal. */
#include <glib.h>

#include "common/rate.h"
#include "common/shape.h"
#include "tests/unit/main.h"

static struct err err;

static void assert_cause(const char *part)
{
    ck_assert_msg(strstr(err.text, part), "no '%s' in: %s", part, err.text);
}

static const struct {
    const char *text;
    int64_t rate;
} rates[] = {
    {"10G", 10000000000},      {"2.5 Gbit/s", 2500000000},
    {" 100mbps ", 100000000},  {"1GB/s", 8000000000},
    {"1Gb/s", 1000000000},     {"1MiB/s", 8388608},
    {".1g", 100000000},        {"8001bit/s", 8001},
    {"100T", 100000000000000}, {"40 MBIT", 40000000},
    {"1.000001M", 1000001},
};

START_TEST(a_rate_is_read_and_written_exactly)
{
    int64_t rate = 0;

    ck_assert_msg(rate_parse(rates[_i].text, &rate, &err), "%s", err.text);
    ck_assert_int_eq(rate, rates[_i].rate);
    ck_assert(rate_parse(rate_format(rate).text, &rate, &err));
    ck_assert_int_eq(rate, rates[_i].rate);
    ck_assert_str_eq(rate_format(2500000000).text, "2.5 Gbit/s");
    ck_assert_str_eq(rate_format(0).text, "0 bit/s");
}
END_TEST

static const char *const bad_rates[][2] = {
    {"", "not a rate"},         {"100000", "and a unit"},
    {"-1G", "not a rate"},      {"1,5G", "not a rate"},
    {"1e9", "not a rate"},      {"10GG", "not a rate"},
    {"0G", "not between"},      {"101T", "not between"},
    {"7k", "not between"},      {"99999999999999999999999T", "not between"},
    {"1GBPS", "bits or bytes"},
};

START_TEST(a_bad_rate_is_refused_with_the_cause)
{
    int64_t rate = 0;

    ck_assert(!rate_parse(bad_rates[_i][0], &rate, &err));
    assert_cause(bad_rates[_i][1]);
}
END_TEST

static const struct {
    const char *text;
    int devices;
    const char *outcome;
} shapes[] = {
    {"ring", 2, "0-1"},
    {" Ring ", 4, "0-1 1-2 2-3 0-3"},
    {"tree", 6, "0-1 0-2 1-3 1-4 2-5"},
    {"FULL", 4, "0-1 0-2 0-3 1-2 1-3 2-3"},
    {"torus:4x2", 8, "0-1 1-2 2-3 0-3 4-5 5-6 6-7 4-7 0-4 1-5 2-6 3-7"},
    {"Torus: 1 X 3", 3, "0-1 1-2 0-2"},
    {"@2 0\n0 1\n0 2", 3, "0-2 0-1"},
    {"torus:4x2", 6, "the topology is for 8 devices, and the job has 6"},
    {"@0 1", 3, "the topology is for 2 devices, and the job has 3"},
    {"ring", 1, "a topology needs from 2 to 1024 devices, not 1"},
    {"ring", 1025, "a topology needs from 2 to 1024 devices, not 1025"},
    {"full", 92,
     "the topology has 4186 links among 92 devices, and a job may have 4096"},
    {"torus:4x4x4x4x4", 1024,
     "the topology has 5120 links among 1024 devices, and a job may have 4096"},
    {"torus", 4, "a torus needs its sizes, such as torus:4x2"},
    {"torus:4x", 4, "a torus needs its sizes, such as torus:4x2"},
    {"torus:4x0", 4, "a torus needs its sizes, such as torus:4x2"},
    {"torus:99999999999999999999x2", 4, "a torus has at most 1024 devices"},
    {"torus:2x1x1x1x1x1x1", 2, "a torus has at most 6 dimensions"},
    {"rings", 2,
     "'rings' is no topology: there are ring, torus:AxB, tree, full and @FILE"},
};

START_TEST(a_shape_gives_its_links_or_the_cause)
{
    static struct shape_link links[SHAPE_LINKS_MAX];
    g_autoptr(GString) text = g_string_new(nullptr);
    struct shape shape;

    if (shape_parse(shapes[_i].text, &shape, &err) &&
        shape_fits(&shape, shapes[_i].devices, &err)) {
        const int count = shape_links(&shape, shapes[_i].devices, links);

        for (int i = 0; i < count; i++)
            g_string_append_printf(text, "%s%d-%d", i ? " " : "", links[i].a,
                                   links[i].b);
    } else {
        g_string_append(text, err.text);
    }
    ck_assert_str_eq(text->str, shapes[_i].outcome);
}
END_TEST

static const char *const good_files[] = {
    "0 1\n1 2\n",
    "\xef\xbb\xbf# a line\r\n\r\n0 1\r\n1 2",
    "0 1\r1 2\r",
    "  0\t1  # first\n\n\n1   2\n2 1\n",
    "0-1\n1 <-> 2\n",
    "0 -- 1;\n1 -- 2;\n",
    "\"0\",\"1\",\n,,\n01;2;\n",
};

START_TEST(a_file_is_read_as_people_save_it)
{
    g_autofree char *text = g_strconcat("@", good_files[_i], nullptr);
    const struct shape_link links[] = {{0, 1}, {1, 2}};
    struct shape shape;

    ck_assert_msg(shape_parse(text, &shape, &err), "%s", err.text);
    ck_assert_int_eq(shape.listed_count, 2);
    ck_assert_mem_eq(shape.listed, links, sizeof(links));
}
END_TEST

static const char *const bad_files[][2] = {
    {"# nothing\n", "the file has no link"},
    {"0 1\r\n\r\n1 two\r\n", "line 3: '1 two' is no link"},
    {"0 1 2\n", "line 1: '0 1 2' is no link"},
    {"01\n", "line 1: '01' is no link"},
    {"0 1\n1 1\n", "line 2: device 1 is linked to itself"},
    {"1 2\n", "device 0 has no link"},
    {"0 99999999999999999999\n", "line 1: devices are numbered from 0 to 1023"},
};

START_TEST(a_bad_file_is_refused_with_its_line)
{
    g_autofree char *text = g_strconcat("@", bad_files[_i][0], nullptr);
    struct shape shape;

    ck_assert(!shape_parse(text, &shape, &err));
    assert_cause(bad_files[_i][1]);
}
END_TEST

START_TEST(a_file_has_a_limit)
{
    g_autoptr(GString) text = g_string_new("@");
    struct shape shape;

    for (int i = 0; i < SHAPE_LINKS_MAX; i++)
        g_string_append_printf(text, "%d %d\n", i % 64, 64 + i / 64);
    ck_assert(shape_parse(text->str, &shape, &err));
    ck_assert_int_eq(shape.devices, 128);
    g_string_append(text, "1 2\n");
    ck_assert(!shape_parse(text->str, &shape, &err));
    assert_cause("line 4097: more than 4096 links");
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_rate_is_read_and_written_exactly, 0,
                        LENGTH(rates));
    tcase_add_loop_test(tests, a_bad_rate_is_refused_with_the_cause, 0,
                        LENGTH(bad_rates));
    tcase_add_loop_test(tests, a_shape_gives_its_links_or_the_cause, 0,
                        LENGTH(shapes));
    tcase_add_loop_test(tests, a_file_is_read_as_people_save_it, 0,
                        LENGTH(good_files));
    tcase_add_loop_test(tests, a_bad_file_is_refused_with_its_line, 0,
                        LENGTH(bad_files));
    tcase_add_test(tests, a_file_has_a_limit);
}
