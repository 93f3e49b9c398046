#include "inspector/runtime/go/program/program.h"

#include <elf.h>
#include <stdio.h>

#include "symbols/dynamic.h"

enum { MAX_MODULES = 256, LONGEST_TEXT = 4096 };
/* The linker sorts globals by size, so the runtime's own come before any vast array. */
#define MAX_SEARCHED (64 * MIB)

uint32_t go_read_varint(struct go_program *program, uint64_t *address)
{
    uint32_t value = 0, byte = 0x80;
    for (unsigned shift = 0; byte & 0x80 && shift < 32; shift += 7) {
        byte = (uint32_t)go_number(program, (*address)++, 1);
        value |= (byte & 0x7f) << shift;
    }
    return value;
}

char *go_read_text(struct go_program *program, uint64_t address, uint64_t length)
{
    length = MIN(length, LONGEST_TEXT);
    char *text = xcalloc(length + 1, 1);
    if (!memory_read(&program->reader.snapshot->memory, address, length, text))
        *text = '\0';
    return text;
}

static uint64_t find_build_information(const struct module *module)
{
    static const char magic[] = "\xff Go buildinf:";
    uint8_t page[MIN_PAGE_BYTES];
    /* It is in the last segment of data, unless the linker has put large arrays after that. */
    for (size_t i = module->segments.count; i-- > 0;) {
        struct range data = module_segment_data(&module->segments.items[i]);
        data.end = MIN(data.end, data.start + MAX_SEARCHED);
        for (uint64_t at = align_down(data.start, sizeof page); at < data.end; at += sizeof page)
            if (memory_read(module->memory, at, sizeof page, page))
                for (size_t offset = 0; offset < sizeof page; offset += 16)
                    if (page[offset] == 0xff && !memcmp(page + offset, magic, sizeof magic - 1))
                        return at + offset;
    }
    return 0;
}

/* The lines have a keyword and a tab. A program that is built without modules has only a path. */
static char *find_module_path(const char *lines)
{
    const char *found = strstr(lines, "\nmod\t");
    if (found)
        return xstrndup(found + 5, strcspn(found + 5, "\t\n"));
    found = strstr(lines, "path\t");
    found = found ? found + 5 : "";
    size_t length = 0;
    for (int part = 0; part < 3 && (!part || found[length] == '/'); part++)
        length += (part > 0) + strcspn(found + length + (part > 0), "/\n");
    return xstrndup(found, length);
}

static void read_build_information(struct go_program *program, uint64_t address)
{
    enum { FLAGS = 15, HAS_INLINE_TEXTS = 2, TEXTS = 32, FRAME = 16 };
    /* Before Go 1.18 it has pointers instead. */
    if (!(go_number(program, address + FLAGS, 1) & HAS_INLINE_TEXTS)) {
        uint64_t header = go_word(program, address + 16);
        AUTO_FREE char *old =
            go_read_text(program, go_word(program, header), go_word(program, header + 8));
        snprintf(program->version, sizeof program->version, "%s", old);
        program->module_path = xstrdup("");
        return;
    }
    address += TEXTS;
    uint32_t length = go_read_varint(program, &address);
    AUTO_FREE char *version = go_read_text(program, address, length);
    const char *number = strstr(version, "go1.") ? strstr(version, "go1.") : version;
    snprintf(program->version, sizeof program->version, "%.*s", (int)strcspn(number, " "), number);
    address += length;
    length = go_read_varint(program, &address);
    AUTO_FREE char *lines = go_read_text(program, address + FRAME, length - MIN(length, FRAME));
    program->module_path = find_module_path(lines);
}

bool go_program_detect(struct go_program *program, const struct snapshot *snapshot)
{
    program->reader.snapshot = snapshot;
    program->has_link_register = snapshot->processor->elf_machine == EM_AARCH64;
    VECTOR_EACH (module, &snapshot->modules) {
        bool may_be_go = module->is_executable || dynamic_export(module, "crosscall2");
        uint64_t address = may_be_go ? find_build_information(module) : 0;
        if (!address || (program->module && !module->is_executable))
            continue;
        program->module = module;
        free(program->module_path);
        read_build_information(program, address);
    }
    if (starts_with(program->version, "go1."))
        program->release = (unsigned)strtoul(program->version + 4, NULL, 10);
    return program->module;
}

/* The record begins with the address of the function tables' header, and a slice of their names. */
static bool is_module_record(struct go_program *program, uint64_t address)
{
    enum { NAMES_OFFSET = 32 };
    uint64_t header = go_word(program, address);
    return header && go_word(program, address + 8) - header - 1 < 256 &&
           go_number(program, header, 4) == (program->release >= 20 ? 0xfffffff1 : 0xfffffff0) &&
           header + go_word(program, header + NAMES_OFFSET) == go_word(program, address + 8);
}

static uint64_t find_first_record(struct go_program *program)
{
    const struct module *module = program->module;
    for (size_t i = module->segments.count; i-- > 0;) {
        struct range data = module_segment_data(&module->segments.items[i]);
        for (uint64_t at = data.start; at < MIN(data.end, data.start + MAX_SEARCHED); at += 8)
            if (is_module_record(program, at))
                return at;
    }
    return 0;
}

static bool is_within(const struct module *module, struct range range)
{
    return range.start <= range.end && range.start >= module->range.start &&
           range.end <= module->range.end && range.start % 8 == 0;
}

/* Returns false if the record makes no sense. *NEXT is that of the next module. */
static bool read_module(struct go_program *program, uint64_t record, uint64_t *next)
{
    uint64_t words[96];
    for (size_t i = 0; i < ARRAY_SIZE(words); i++)
        words[i] = go_word(program, record + 8 * i);
    /* Go 1.20 has added the counters for coverage, and 1.26 the end of the function tables. */
    size_t types = program->release >= 20 ? 37 : 35, links = types + 7 + (program->release >= 26);
    struct go_module module = {module_at(&program->reader.snapshot->modules, record),
                               .text = {words[22], words[23]},
                               .types = {words[types], words[types + 1]},
                               .plain_data = {words[24], words[25]},
                               .plain_bss = {words[30], words[31]},
                               .data = {{{words[26], words[27]}, 0}, {{words[28], words[29]}, 0}},
                               .names = words[1],
                               .units = words[4],
                               .files = words[7],
                               .values = words[10],
                               .records = words[13],
                               .function_table = words[16],
                               .function_count = words[17] - 1,
                               .constants = words[types + 2],
                               .function_data = words[types + 3],
                               .type_links = words[links],
                               .type_link_count = words[links + 1]};
    const struct range parts[] = {module.text,      module.types,         module.plain_data,
                                  module.plain_bss, module.data[0].range, module.data[1].range};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
        if (!module.module || !is_within(module.module, parts[i]))
            return false;
    if (module.function_count > range_size(module.text) ||
        module.type_link_count > range_size(module.types))
        return false;
    /* The fields before the two masks vary. Each mask is a count of bits and an address. */
    for (size_t i = links; i + 7 < ARRAY_SIZE(words); i++) {
        if ((uint32_t)words[i] != range_size(module.data[0].range) / 8 ||
            (uint32_t)words[i + 2] != range_size(module.data[1].range) / 8)
            continue;
        module.data[0].mask = words[i + 1];
        module.data[1].mask = words[i + 3];
        *next = words[i + 5] > 1 ? words[i + 5] : words[i + 6];
        VECTOR_PUSH(&program->modules, module);
        return true;
    }
    return false;
}

bool go_program_read_modules(struct go_program *program)
{
    for (uint64_t record = find_first_record(program);
         program->modules.count < MAX_MODULES && is_module_record(program, record) &&
         !go_module_of_code(program, go_word(program, record + 8UL * 22));)
        if (!read_module(program, record, &record))
            return false;
    return program->modules.count;
}

void go_program_deinit(struct go_program *program)
{
    free(program->module_path);
    VECTOR_DEINIT(&program->modules);
    names_deinit(&program->texts);
}

const struct go_module *go_module_of_code(const struct go_program *program, uint64_t address)
{
    VECTOR_EACH (module, &program->modules)
        if (range_contains(module->text, address))
            return module;
    return NULL;
}

const struct go_module *go_module_of_type(const struct go_program *program, uint64_t address)
{
    VECTOR_EACH (module, &program->modules)
        if (range_contains(module->types, address))
            return module;
    return NULL;
}

static bool has_word(const char *words, const char *text, size_t length)
{
    for (size_t size; *words; words += size + (words[size] != '\0'))
        if ((size = strcspn(words, " ")) == length && memcmp(words, text, length) == 0)
            return true;
    return false;
}

bool go_is_standard(const char *name)
{
    static const char folders[] =
        "runtime internal sync net os syscall time context io bufio bytes strings archive cmp "
        "compress container crypto database debug embed encoding errors expvar flag fmt go hash "
        "html image index iter log maps math mime path plugin reflect regexp slices sort strconv "
        "structs testing text type unicode unique unsafe vendor weak";
    size_t length = strcspn(name, "./:");
    /* A host such as go.uber.org begins like a package too. */
    bool is_host = name[length] == '.' && name[strcspn(name, "/([")] == '/';
    /* Only the runtime's assembly and cgo's glue have no package. */
    return !name[length] || (!is_host && has_word(folders, name, length));
}

enum go_origin go_origin_of(const struct go_program *program, const char *name)
{
    size_t length = strlen(program->module_path);
    /* The collector's lists of all pools lead into each struct that has a sync.Pool as a field. */
    if (starts_with(name, "runtime.") || starts_with(name, "internal/runtime/") ||
        has_word("sync.allPools sync.oldPools sync.poolCleanup", name, strlen(name)))
        return GO_RUNTIME;
    if (go_is_standard(name))
        return GO_STANDARD;
    bool is_in_main_module = length && starts_with(name, program->module_path) &&
                             strchr("./", name[length]) && !strstr(name, "/vendor/");
    /* The path of a published module begins with a host. */
    size_t first = strcspn(name, "/([");
    return is_in_main_module || name[first] != '/' || !memchr(name, '.', first) ? GO_PROGRAM
                                                                                : GO_LIBRARY;
}

uint64_t go_find_global(struct go_program *program,
                        bool (*matches)(void *context, uint64_t address, uint64_t value),
                        void *context)
{
    const struct go_module *module = &program->modules.items[0];
    const struct range parts[] = {module->data[1].range, module->plain_bss};
    for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
        for (uint64_t at = parts[i].start; at < MIN(parts[i].end, parts[i].start + MAX_SEARCHED);
             at += 8) {
            uint64_t value = go_word(program, at);
            if (value && matches(context, at, value))
                return at;
        }
    }
    return 0;
}
