/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The redfish driver before DMTF's mockups and Intel's Rack Scale samples, each
 * file served as it is. They are looked for in $HOTGRES_DATA, or else in
 * ../shared/data; without them the program is skipped. */
#include <stdlib.h>
#include <string.h>

#include "broker/fabric/reply.h"
#include "tests/unit/canned.h"
#include "tests/unit/main.h"

#define ROOT "/redfish/v1"
#define CXL ROOT "/Fabrics/CXL/Endpoints/"
#define SYSTEM ROOT "/Systems/"

enum {
    EXIT_SKIP = 77
};

static const char *data;

static void serve_file(const char *file, const char *path)
{
    g_autofree char *text = nullptr;

    ck_assert_msg(g_file_get_contents(file, &text, nullptr, nullptr), "%s",
                  file);
    g_autoptr(json_t) resource = json_loads(text, 0, nullptr);
    g_autofree char *request = g_strconcat(
        "GET ", path ? path : reply_text(resource, "@odata.id"), nullptr);
    canned_set(request, 200, nullptr, text);
}

/* DIRECTORY/X/index.json is the resource ROOT/X. */
static void serve_mockup(const char *name)
{
    g_autofree char *top =
        g_build_filename(data, "dmtf-redfish-mockups", name, nullptr);
    g_autoptr(GPtrArray) paths = g_ptr_array_new_with_free_func(g_free);

    g_ptr_array_add(paths, g_strdup(ROOT));
    for (unsigned i = 0; i < paths->len; i++) {
        const char *path = paths->pdata[i];
        g_autofree char *directory =
            g_strconcat(top, path + strlen(ROOT), nullptr);
        g_autofree char *file =
            g_build_filename(directory, "index.json", nullptr);
        g_autoptr(GDir) dir = g_dir_open(directory, 0, nullptr);

        if (g_file_test(file, G_FILE_TEST_EXISTS))
            serve_file(file, path);
        for (const char *entry = nullptr;
             dir && (entry = g_dir_read_name(dir));)
            g_ptr_array_add(paths, g_build_filename(path, entry, nullptr));
    }
}

static void expect_listing(const char *path, const char *expected)
{
    canned_open(path, "driver=redfish");
    g_autofree char *listing = canned_list();
    ck_assert_msg(listing, "%s", canned.error->message);
    ck_assert_str_eq(listing, expected);
}

/* Not the FPGA, the memory, the switch, or the hosts' processors. */
START_TEST(the_cxl_mockup_has_one_gpu_in_the_second_zone)
{
    serve_mockup("public-cxl");
    expect_listing(ROOT, CXL "I1 -\n" CXL "I2 -\n" CXL "I3 -\n" CXL
                             "T2 abcdabcd " CXL "I2 - -\n");
}
END_TEST

START_TEST(the_composability_mockup_has_one_free_gpu_block)
{
    serve_mockup("public-composability");
    expect_listing(ROOT, SYSTEM "ComposedSystem -\n" SYSTEM
                                "ComposedSystem2 -\n" SYSTEM
                                "SystemAfterAddResourceAction -\n" SYSTEM
                                "SystemAfterResourceBlock -\n" SYSTEM
                                "SystemPreResourceBlock !\n" ROOT
                                "/CompositionService/ResourceBlocks/"
                                "OffloadBlock9 0 - ComposableModule6 -\n");
}
END_TEST

/* They have no service root, and their one endpoint is a drive. */
START_TEST(the_rack_scale_samples_have_no_gpu)
{
    static const char *const files[] = {"fabric_collection",   "fabric",
                                        "zone_collection",     "zone",
                                        "endpoint_collection", "endpoint"};

    for (int i = 0; i < LENGTH(files); i++) {
        g_autofree char *file =
            g_strdup_printf("%s/rsd-lib-pcie-samples/%s.json", data, files[i]);

        serve_file(file, nullptr);
    }
    expect_listing(ROOT "/Fabrics", "");
    canned_json(
        "GET " ROOT "/Fabrics/PCIe/Endpoints/HostRootComplex1",
        "{'@odata.id':'/','ConnectedEntities':[{'EntityType':'RootComplex'}]}");
    expect_listing(ROOT "/Fabrics/PCIe",
                   ROOT "/Fabrics/PCIe/Endpoints/HostRootComplex1 -\n");
}
END_TEST

void add_tests(TCase *tests)
{
    data = getenv("HOTGRES_DATA") ? getenv("HOTGRES_DATA")
                                  : SOURCE_DIR "/../shared/data";
    g_autofree char *dmtf =
        g_build_filename(data, "dmtf-redfish-mockups", nullptr);
    g_autofree char *rsd =
        g_build_filename(data, "rsd-lib-pcie-samples", nullptr);
    if (!g_file_test(dmtf, G_FILE_TEST_IS_DIR) ||
        !g_file_test(rsd, G_FILE_TEST_IS_DIR)) {
        printf("skipped: %s or %s is missing\n", dmtf, rsd);
        exit(EXIT_SKIP);
    }
    tcase_add_checked_fixture(tests, canned_start, canned_stop);
    tcase_add_test(tests, the_cxl_mockup_has_one_gpu_in_the_second_zone);
    tcase_add_test(tests, the_composability_mockup_has_one_free_gpu_block);
    tcase_add_test(tests, the_rack_scale_samples_have_no_gpu);
}
