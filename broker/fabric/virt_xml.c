/* SPDX-License-Identifier: GPL-2.0-or-later */
/* Follows libvirt's formatdomain and formatnode. Names reach the XML only as
 * attribute values that libxml2 escapes. */
#include "broker/fabric/virt_xml.h"

#include <libxml/parser.h>
#include <libxml/xpath.h>
#include <string.h>

#define SHMEM "shmem:"
#define DEVICES "/domain/devices/"
#define PORTS                                                                  \
    DEVICES "controller[@model = 'pcie-root-port' or "                         \
            "@model = 'pcie-switch-downstream-port']"

G_DEFINE_AUTOPTR_CLEANUP_FUNC(xmlDoc, xmlFreeDoc)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(xmlBuffer, xmlBufferFree)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(xmlXPathContext, xmlXPathFreeContext)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(xmlXPathObject, xmlXPathFreeObject)

static void *start_libxml(void *)
{
    xmlInitParser();
    return nullptr;
}

static void start_once(void)
{
    static GOnce once = G_ONCE_INIT;

    g_once(&once, start_libxml, nullptr);
}

static xmlDoc *parse(const char *xml)
{
    start_once();
    return xmlReadMemory(xml, (int)strlen(xml), nullptr, nullptr,
                         XML_PARSE_NONET | XML_PARSE_NOERROR |
                             XML_PARSE_NOWARNING);
}

static xmlXPathObject *evaluate(xmlNode *node, const char *path)
{
    g_autoptr(xmlXPathContext) context = xmlXPathNewContext(node->doc);

    return xmlXPathNodeEval(node, (const xmlChar *)path, context);
}

/* The elements at a path. They belong to the document. */
static GPtrArray *find_all(xmlNode *node, const char *path)
{
    g_autoptr(xmlXPathObject) found = evaluate(node, path);
    GPtrArray *nodes = g_ptr_array_new();

    for (int i = 0; found && found->nodesetval && i < found->nodesetval->nodeNr;
         i++)
        g_ptr_array_add(nodes, found->nodesetval->nodeTab[i]);
    return nodes;
}

static xmlNode *find(xmlNode *node, const char *path)
{
    g_autoptr(GPtrArray) nodes = find_all(node, path);

    return nodes->len ? nodes->pdata[0] : nullptr;
}

/* New text, or NULL. */
static char *text_at(xmlNode *node, const char *path)
{
    xmlChar *content = xmlNodeGetContent(find(node, path));
    char *text = content && *content ? g_strdup((char *)content) : nullptr;

    xmlFree(content);
    return text;
}

/* In decimal, or as 0x...; 0 if there is none. */
static unsigned number_at(xmlNode *node, const char *path)
{
    g_autofree char *text = text_at(node, path);

    return text ? (unsigned)g_ascii_strtoull(text, nullptr, 0) : 0;
}

/* An address is given in attributes, or in child elements. */
static char *address_of(xmlNode *node)
{
    return node ? g_strdup_printf("%04x:%02x:%02x.%x",
                                  number_at(node, "@domain | domain"),
                                  number_at(node, "@bus | bus"),
                                  number_at(node, "@slot | slot"),
                                  number_at(node, "@function | function"))
                : nullptr;
}

static void free_plug(void *data)
{
    struct virt_plug *plug = data;

    g_free(plug->id);
    g_free(plug->alias);
    g_free(plug->port);
    g_free(plug);
}

void virt_guest_free(void *data)
{
    struct virt_guest *guest = data;

    g_free(guest->name);
    g_ptr_array_unref(guest->plugs);
    g_free(guest);
}

void virt_node_free(void *data)
{
    struct virt_node *node = data;

    g_free(node->id);
    g_free(node->name);
    g_free(node->above);
    g_free(node->parent);
    g_free(node);
}

/* The id of what a guest's device stands for, or NULL if it is QEMU's own. */
static char *source_of(xmlNode *device)
{
    g_autofree char *region = text_at(device, "self::shmem/@name");

    if (region)
        return g_strdup_printf(SHMEM "%s:%uM", region,
                               number_at(device, "size"));
    if (find(device, "self::hostdev[@type = 'mdev']"))
        return text_at(device, "source/address/@uuid");
    return address_of(find(device, "self::hostdev[@type = 'pci']/source/address"
                                   " | self::interface//source/address[@bus]"));
}

static void add_plug(struct virt_guest *guest, xmlNode *device)
{
    char *id = source_of(device);

    if (!id)
        return;
    g_autofree char *path = g_strdup_printf(PORTS "[@index = %u]/address",
                                            number_at(device, "address/@bus"));
    g_autofree char *bridge = address_of(find(device, path));
    struct virt_plug *plug = g_new(struct virt_plug, 1);
    *plug = (struct virt_plug){
        .id = id,
        .alias = text_at(device, "alias/@name"),
        .port = bridge ? g_strdup(strrchr(bridge, ':') + 1) : nullptr,
    };
    g_ptr_array_add(guest->plugs, plug);
}

static void count_ports(struct virt_guest *guest, xmlNode *root)
{
    g_autoptr(GPtrArray) ports =
        find_all(root, PORTS "[not(target/@hotplug = 'off')]");
    g_autoptr(GPtrArray) used =
        find_all(root, DEVICES "*/address[@type = 'pci']");
    xmlNode *occupants[UINT8_MAX + 1] = {};

    for (unsigned i = 0; i < used->len; i++) {
        xmlNode *address = used->pdata[i];

        occupants[number_at(address, "@bus") & UINT8_MAX] = address->parent;
    }
    for (unsigned i = 0; i < ports->len; i++) {
        const unsigned bus = number_at(ports->pdata[i], "@index") & UINT8_MAX;
        g_autofree char *id =
            occupants[bus] ? source_of(occupants[bus]) : nullptr;

        guest->ports += !occupants[bus] || id;
        if (!occupants[bus] && !guest->free_bus)
            guest->free_bus = (int)bus;
    }
}

struct virt_guest *virt_guest_read(const char *xml, GError **error)
{
    g_autoptr(xmlDoc) document = parse(xml);
    xmlNode *root = xmlDocGetRootElement(document);
    char *name = root ? text_at(root, "/domain/name") : nullptr;

    if (!name) {
        fabric_fail(error, FABRIC_ERROR_DOWN, "a guest's XML makes no sense");
        return nullptr;
    }
    struct virt_guest *guest = g_new(struct virt_guest, 1);
    *guest = (struct virt_guest){
        .name = name,
        .active = find(root, "@id[. >= 0]") != nullptr,
        .plugs = g_ptr_array_new_with_free_func(free_plug),
        .needs_ports =
            find(root, DEVICES "controller[@model = 'pcie-root']") != nullptr,
    };
    g_autoptr(GPtrArray) devices = find_all(
        root, DEVICES "*[self::hostdev or self::interface or self::shmem]");
    for (unsigned i = 0; guest->active && i < devices->len; i++)
        add_plug(guest, devices->pdata[i]);
    count_ports(guest, root);
    return guest;
}

struct virt_node *virt_node_read(const char *xml, GError **error)
{
    g_autoptr(xmlDoc) document = parse(xml);
    xmlNode *root = xmlDocGetRootElement(document);
    struct virt_node *node = g_new0(struct virt_node, 1);
    xmlNode *pci = root ? find(root, "capability[@type = 'pci']") : nullptr;

    if (root) {
        node->name = text_at(root, "name");
        node->above = text_at(root, "parent");
        node->id = pci ? address_of(pci)
                       : text_at(root, "capability[@type = 'mdev']/uuid");
    }
    if (pci) {
        node->pci_id =
            number_at(pci, "vendor/@id") << 16 | number_at(pci, "product/@id");
        node->parent = address_of(
            find(pci, "capability[@type = 'phys_function']/address"));
    }
    if (node->name && node->id)
        return node;
    virt_node_free(node);
    fabric_fail(error, FABRIC_ERROR_DOWN, "a device's XML makes no sense");
    return nullptr;
}

bool virt_is_shmem(const char *id)
{
    return g_ascii_strncasecmp(id, SHMEM, strlen(SHMEM)) == 0;
}

bool virt_same_device(const char *a, const char *b)
{
    if (!virt_is_shmem(a))
        return fabric_same_id(a, b);
    return g_ascii_strncasecmp(a, b, strrchr(a, ':') + 1 - a) == 0;
}

/* Adds an element, with pairs of attribute and value that end with NULL. */
G_GNUC_NULL_TERMINATED
static xmlNode *add(xmlNode *parent, const char *name, const char *text, ...)
{
    xmlNode *node = xmlNewTextChild(parent, nullptr, (const xmlChar *)name,
                                    (const xmlChar *)text);
    const char *key = nullptr;
    va_list args;

    va_start(args, text);
    while ((key = va_arg(args, const char *)))
        xmlNewProp(node, (const xmlChar *)key, va_arg(args, const xmlChar *));
    va_end(args);
    return node;
}

/* The id's parts, from index 1, or NULL if it is not of that form. */
static char **split(const char *pattern, const char *id)
{
    g_autoptr(GRegex) regex = g_regex_new(
        pattern, G_REGEX_CASELESS | G_REGEX_DOLLAR_ENDONLY | G_REGEX_RAW, 0,
        nullptr);
    g_autoptr(GMatchInfo) match = nullptr;

    return g_regex_match(regex, id, 0, &match) ? g_match_info_fetch_all(match)
                                               : nullptr;
}

/* libvirt binds the device to vfio-pci, and gives it back afterwards. */
static xmlNode *add_pci(xmlNode *devices, const char *id)
{
    static const char *const keys[] = {"domain", "bus", "slot", "function"};
    g_auto(GStrv) parts =
        split("^([0-9a-f]{4,8}):([0-9a-f]{2}):([01][0-9a-f])\\.([0-7])$", id);

    if (!parts)
        return nullptr;
    xmlNode *device = add(devices, "hostdev", nullptr, "mode", "subsystem",
                          "type", "pci", "managed", "yes", nullptr);
    xmlNode *address = add(add(device, "source", nullptr, nullptr), "address",
                           nullptr, nullptr);
    for (size_t i = 0; i < G_N_ELEMENTS(keys); i++) {
        g_autofree char *value = g_strconcat("0x", parts[i + 1], nullptr);

        xmlNewProp(address, (const xmlChar *)keys[i], (const xmlChar *)value);
    }
    return device;
}

static xmlNode *add_mdev(xmlNode *devices, const char *id)
{
    if (!g_uuid_string_is_valid(id))
        return nullptr;
    xmlNode *device = add(devices, "hostdev", nullptr, "mode", "subsystem",
                          "type", "mdev", "model", "vfio-pci", nullptr);
    add(add(device, "source", nullptr, nullptr), "address", nullptr, "uuid", id,
        nullptr);
    return device;
}

/* The name is that of a file in /dev/shm, and the size that of a BAR. */
static xmlNode *add_shmem(xmlNode *devices, const char *id)
{
    g_auto(GStrv) parts =
        split("^" SHMEM "(\\w[\\w.-]{0,63}):([1-9][0-9]{0,6})M$", id);
    const uint64_t size = parts ? g_ascii_strtoull(parts[2], nullptr, 10) : 0;

    if (!parts || (size & (size - 1)))
        return nullptr;
    xmlNode *device = add(devices, "shmem", nullptr, "name", parts[1], "role",
                          "peer", nullptr);
    add(device, "model", nullptr, "type", "ivshmem-plain", nullptr);
    add(device, "size", parts[2], "unit", "M", nullptr);
    return device;
}

char *virt_device_xml(const char *id, int bus)
{
    static xmlNode *(*const kinds[])(xmlNode *, const char *) = {
        add_pci, add_mdev, add_shmem};
    xmlNode *device = nullptr;

    start_once();
    g_autoptr(xmlDoc) document = xmlNewDoc(nullptr);
    g_autoptr(xmlBuffer) buffer = xmlBufferCreate();
    g_autofree char *number = g_strdup_printf("%d", bus);
    for (size_t i = 0; !device && i < G_N_ELEMENTS(kinds); i++)
        device = kinds[i]((xmlNode *)document, id);
    if (!device)
        return nullptr;
    /* libvirt's own aliases are used again, so that a late request to unplug
     * could hit the next device. */
    g_autofree char *alias =
        g_strcanon(g_strconcat("ua-hotgres-", id, nullptr),
                   G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-", '_');
    add(device, "alias", nullptr, "name", alias, nullptr);
    if (bus)
        add(device, "address", nullptr, "type", "pci", "bus", number, "slot",
            "0", "function", "0", nullptr);
    xmlNodeDump(buffer, document, device, 0, 0);
    return g_strdup((const char *)xmlBufferContent(buffer));
}
