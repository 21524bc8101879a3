/* SPDX-License-Identifier: GPL-2.0-or-later */
#include <string.h>

#include "common/conf.h"
#include "tests/unit/main.h"

#define BROKER "[broker]\nhost = ctl\n"
#define FABRIC "[fabric ee]\ndriver = expether\n"
#define TYPE "[type a100]\npci_id = 10de:20b0\n"
#define LINKS "[switch a]\n[switch b]\n[links l]\n"
#define TEN "0123456789"
#define HUNDRED TEN TEN TEN TEN TEN TEN TEN TEN TEN TEN

static struct conf *parse(const char *text, struct err *err)
{
    FILE *file = fmemopen((char *)text, strlen(text), "r");
    struct conf *conf = conf_read(file, "f", err);

    fclose(file);
    return conf;
}

static const char *const spellings[] = {
    "[broker]\nhost = \"ctl\"\nadmins = 'carol, @wheel'\n" FABRIC
    "[type a100]\npci_id = \"10de:20b0\"\n[hosts ee]\nn1 = 'a'\nn2 = b\n",
    BROKER "admins = carol, @wheel\n" FABRIC TYPE "[hosts ee]\nn2=b\nn1=a\n",
    "\xEF\xBB\xBF[broker]\r\nhost = ctl\r\nadmins = carol\r\n\r\n"
    "admins = @wheel\r\n[fabric ee]\r\ndriver = expether\r\n[type a100]\r\n"
    "pci_id = 10de:20b0\r\n[hosts ee]\r\nn1 = a\r\nn2 = b",
    "# ours\n[ HOSTS  EE ]\n\tN1\t=\ta  \n  N2 = b # rack 2\n[BROKER] ; x\n"
    "  HOST=ctl\n  Admins = carol @wheel ; staff\n[Type A100]\n"
    "PCI_ID=10DE:20B0\n[FABRIC ee]#\nDriver = expether\n\n\n",
};

START_TEST(a_file_reads_the_same_however_it_was_saved)
{
    struct err err = {""};
    struct conf *conf = parse(spellings[_i], &err);

    ck_assert_msg(conf, "%s", err.text);
    ck_assert_str_eq(conf->broker.host, "ctl");
    ck_assert_int_eq(conf->broker.port, 6830);
    ck_assert_uint_eq(conf->broker.admins.count, 2);
    ck_assert_str_eq(conf->broker.admins.items[1], "@wheel");
    ck_assert_int_eq(conf->fabrics[conf_find_fabric(conf, "ee")].timeout, 30);
    ck_assert_uint_eq(conf->types[conf_find_type(conf, "a100")].pci_id,
                      0x10de20b0);
    ck_assert_str_eq(conf->nodes[conf_find_node(conf, "n1")].ports[0].id, "a");
    ck_assert_str_eq(conf->nodes[conf_find_node(conf, "n2")].ports[0].id, "b");
    ck_assert_int_eq(conf_find_node(conf, "n3"), -1);
    conf_free(conf);
}
END_TEST

static const char *const refusals[][2] = {
    {"\n", "f:1: there is no [broker] section"},
    {"host = ctl\n", "f:1: host stands before any [section]"},
    {"\n[broker]\n", "f:2: [broker] lacks host"},
    {"[broker\n", "f:1: a section's line must end at its ']'"},
    {BROKER "prot = 1\n", "f:3: unknown key prot in [broker]"},
    {BROKER "HOST = x\n", "f:3: host was already set on line 2"},
    {BROKER "port = 70000\n", "f:3: port must be a whole number from 1"},
    {BROKER "port = 1s\n", "f:3: port must be a whole number from 1"},
    {BROKER "user =\n", "f:3: user has no value"},
    {BROKER "port 1\n", "f:3: expected KEY = VALUE"},
    {BROKER "state_dir = x\n", "f:3: state_dir must be an absolute path"},
    {BROKER "user = " HUNDRED HUNDRED "\n", "f:3: the line is longer than"},
    {BROKER "[type " HUNDRED "]\n", "f:3: a section's name is longer"},
    {BROKER "[Broker]\n", "f:3: [Broker] already stands on line 1"},
    {BROKER "[fabrik x]\n", "f:3: unknown section [fabrik x]"},
    {BROKER "[fabric]\n", "f:3: write [fabric NAME]"},
    {BROKER FABRIC, "f:3: no [type] section"},
    {BROKER "[type a]\npci_id = 10de\n", "f:4: pci_id must look like"},
    {BROKER TYPE "clear = no\n", "f:5: clear must be auto or none"},
    {BROKER TYPE "class = FPGA\n",
     "f:3: type a100: hotgres cannot clear a device of class fpga: set "
     "clear = none to accept that"},
    {BROKER TYPE "[type b]\npci_id=10de:20b0\n", "f:5: type b has the pci_id"},
    {BROKER "[hosts ee]\nn1 = a\n", "f:4: there is no [fabric ee]"},
    {BROKER FABRIC TYPE "[hosts ee]\nn[1-2] = a\n", "f:8: \"n[1-2]\" is not"},
    {BROKER FABRIC TYPE "[hosts ee]\nn1 = a\nn2 = A\n",
     "f:9: this host id was already given on line 8"},
    {BROKER FABRIC TYPE "[hosts ee]\nn1 = a\nN1 = b\n",
     "f:9: this node was already given on line 8"},
    {BROKER FABRIC TYPE "[device d]\nfabric = ee\nid = 1\ntype = x\n",
     "f:7: there is no [type x]"},
    {BROKER "[switch a]\n[enclosure A]\n", "f:4: A is already the name of"},
    {BROKER "[enclosure a]\n[enclosure b]\nid = a\n",
     "f:4: a is already the id"},
    {BROKER "[enclosure a]\ndevices = d, d\n", "f:3: d is already in an enc"},
    {BROKER "[peers p]\nkind = ring\n", "f:3: [peers p] lacks devices or"},
    {BROKER "[peers p]\nkind = bus\n", "f:4: kind must be switch or nvlink"},
    {BROKER "[peers p]\nkind = ring\nenclosures = e\n",
     "f:3: there is no [enclosure e]"},
    {BROKER LINKS "a = c 1G\n", "f:6: c is not a node of a [hosts] section"},
    {BROKER LINKS "a = b\n", "f:6: write a link as NAME[/PORT] ="},
    {BROKER LINKS "a =\n", "f:6: a link needs two ends and a rate"},
    {BROKER LINKS "a = a 1G\n", "f:6: the link joins a to itself"},
    {BROKER LINKS "a/ = b 1G\n", "f:6: a/ lacks a port"},
    {BROKER LINKS "a/p = b 1G\nb = A/p 1G\n", "f:7: A/p already has a link"},
    {BROKER LINKS "a = b fast\n", "f:6: 'fast' is not a rate"},
};

START_TEST(a_wrong_file_is_refused_with_line_and_cause)
{
    struct err err = {""};

    ck_assert_ptr_null(parse(refusals[_i][0], &err));
    err.text[strlen(refusals[_i][1])] = '\0';
    ck_assert_str_eq(err.text, refusals[_i][1]);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_file_reads_the_same_however_it_was_saved, 0,
                        LENGTH(spellings));
    tcase_add_loop_test(tests, a_wrong_file_is_refused_with_line_and_cause, 0,
                        LENGTH(refusals));
}
