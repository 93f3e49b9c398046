#include "inspector/findings/address.h"

#include <ctype.h>
#include <errno.h>

#include "base/units.h"
#include "symbols/symbols.h"

static bool parse_hex(const char *text, uint64_t *out)
{
    char *end;
    errno = 0;
    *out = strtoull(text, &end, 16);
    return isxdigit((unsigned char)*text) && !*end && !errno;
}

static uint64_t find_global(const struct snapshot *snapshot, const char *text)
{
    const char *bang = strchr(text, '!'), *name = bang ? bang + 1 : text;
    AUTO_FREE char *module_name = bang ? xstrndup(text, (size_t)(bang - text)) : NULL;
    uint64_t found = 0;
    /* The program first, as the loader searches. */
    for (int wants_program = 1; wants_program >= 0; wants_program--) {
        VECTOR_EACH (module, &snapshot->modules) {
            if (found || module->is_executable != wants_program ||
                (module_name && strcmp(module->name, module_name) != 0))
                continue;
            if (!bang && strcmp(module->name, name) == 0)
                found = module->bias ? module->bias : UINT64_MAX;
            else if (*name == '.')
                found = symbols_section_named(module, name).range.start;
            else
                found = symbols_lookup(module, name);
        }
    }
    return found;
}

static bool parse_base(const struct snapshot *snapshot, const char *text, uint64_t *out)
{
    if (isdigit((unsigned char)*text) && parse_hex(text, out))
        return true;
    uint64_t found = *text ? find_global(snapshot, text) : 0;
    *out = found == UINT64_MAX ? 0 : found;
    return found || parse_hex(text, out);
}

struct error *address_parse(const struct snapshot *snapshot, const char *text, uint64_t *out)
{
    /* An owner without a symbol is written as a range. Its start is the address. */
    AUTO_FREE char *copy = xstrdup(text + (*text == '&'));
    char *dots = strstr(copy, "..0x"), *plus = strrchr(copy, '+');
    uint64_t offset = 0;
    if (dots)
        *dots = '\0';
    if (plus && parse_hex(plus + 1, &offset))
        *plus = '\0';
    else
        offset = 0;
    if (!parse_base(snapshot, copy, out))
        return error_create(ERROR_FAILED,
                            "'%s' is neither the name of a global nor an address in hex. `modules` "
                            "shows which modules have symbols",
                            text);
    *out += offset;
    return NULL;
}

char *address_describe(struct model *model, uint64_t address)
{
    const struct region *region = RANGE_FIND(&model->regions->list, address);
    struct cursor cursor = {.snapshot = model->snapshot};
    struct block block;
    struct free_block freed;
    if (!region)
        return NULL;
    if (heap_find(model->blocks, &cursor, address, &block)) {
        const char *type = types_name(
            model->types, ownership_type_of(model->ownership, model->types, &cursor, &block));
        AUTO_FREE char *what =
            type ? format_text("%s (%s)", type, units_of(range_size(block.range), "byte").text)
                 : format_text("%s-byte block", units_count(range_size(block.range)).text);
        return address == block.range.start
                   ? xstrdup(what)
                   : format_text("+0x%" PRIx64 " in %s at 0x%" PRIx64, address - block.range.start,
                                 what, block.range.start);
    }
    if (heap_find_free(model->blocks, address, &freed))
        return format_text("free chunk of %s", units_of(range_size(freed.chunk), "byte").text);
    if (region->role != ROLE_MODULE)
        return regions_label(model->regions, region);
    const char *class = types_name(model->types, types_of_vtable(model->types, address));
    return class ? format_text("vtable of %s", class)
                 : symbols_describe(&model->snapshot->modules.items[region->index], address);
}
