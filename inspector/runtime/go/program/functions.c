#include "inspector/runtime/go/program/functions.h"

/* The fields of a function's record. Go 1.20 has added a line number before the last four bytes. */
enum {
    RECORD_NAME = 4,
    RECORD_ARGUMENT_BYTES = 8,
    RECORD_FRAME_SIZES = 16,
    RECORD_FILES = 20,
    RECORD_LINES = 24,
    RECORD_TABLE_COUNT = 28,
    RECORD_UNIT = 32,
};
enum { LAST_ID, LAST_FLAGS, LAST_DATA_COUNT = 3, FLAG_TOP = 1, FLAG_WRITES_SP = 2 };
enum { TABLE_STACK_MAP = 1, TABLE_INLINED = 2 };
enum { DATA_ARGUMENTS, DATA_LOCALS, DATA_STACK_OBJECTS, DATA_INLINED, DATA_WRAPPED = 7 };
enum { MAX_INLINED = 64, LONGEST_NAME = 1024 };

static uint32_t read_half(struct go_program *program, uint64_t address)
{
    return (uint32_t)go_number(program, address, 4);
}

static uint64_t last_bytes(const struct go_program *program, const struct go_function *function)
{
    return function->record + (program->release >= 20 ? 40 : 36);
}

struct go_function go_function_numbered(struct go_program *program, const struct go_module *module,
                                        uint64_t number)
{
    uint64_t entry = module->function_table + 8 * number, text = module->text.start;
    struct range code = {text + read_half(program, entry), text + read_half(program, entry + 8)};
    return (struct go_function){module, range_intersect(code, module->text),
                                module->records + read_half(program, entry + 4)};
}

bool go_function_at(struct go_program *program, uint64_t pc, struct go_function *out)
{
    const struct go_module *module = go_module_of_code(program, pc);
    if (!module)
        return false;
    uint64_t low = 0;
    for (uint64_t count = module->function_count; count > 1; count -= count / 2)
        if (read_half(program, module->function_table + 8 * (low + count / 2)) <=
            pc - module->text.start)
            low += count / 2;
    *out = go_function_numbered(program, module, low);
    return range_contains(out->code, pc);
}

static void read_name(const struct go_program *program, uint64_t address, char *out)
{
    if (!memory_read_string(&program->reader.snapshot->memory, address, LONGEST_NAME, out))
        out[LONGEST_NAME - 1] = '\0';
}

static const char *keep_name(struct go_program *program, uint64_t address)
{
    char name[LONGEST_NAME] = "";
    read_name(program, address, name);
    const char *open = strchr(name, '['), *close = strrchr(name, ']');
    if (!open)
        return names_keep(&program->texts, name);
    AUTO_FREE char *brief =
        format_text("%.*s[...]%s", (int)(open - name), name, close > open ? close + 1 : "");
    return names_keep(&program->texts, brief);
}

const char *go_function_name(struct go_program *program, const struct go_function *function)
{
    return keep_name(program,
                     function->module->names + read_half(program, function->record + RECORD_NAME));
}

bool go_function_named(struct go_program *program, const char *name, struct go_function *out)
{
    const struct go_module *module = &program->modules.items[0];
    char found[LONGEST_NAME];
    size_t size = strlen(name) + 1;
    for (uint64_t i = 0; i < module->function_count; i++) {
        *out = go_function_numbered(program, module, i);
        if (memory_read(&program->reader.snapshot->memory,
                        module->names + read_half(program, out->record + RECORD_NAME), size,
                        found) &&
            memcmp(found, name, size) == 0)
            return true;
    }
    return false;
}

/* A table has pairs of changes, of the value and of the address. Returns -1 if PC has no value. */
static int32_t look_up(struct go_functions *functions, const struct go_function *function,
                       uint32_t table, uint64_t pc)
{
    struct go_program *program = functions->program;
    uint64_t at = function->module->values + table, reached = function->code.start;
    for (uint32_t value = UINT32_MAX; table && functions->steps_left; functions->steps_left--) {
        uint32_t change = go_read_varint(program, &at);
        if (!change && reached != function->code.start)
            break;
        value += change & 1 ? ~(change >> 1) : change >> 1;
        uint64_t length = go_read_varint(program, &at);
        reached += length * (program->has_link_register ? 4 : 1);
        if (pc < reached)
            return (int32_t)value;
        if (!length && !change)
            break;
    }
    return -1;
}

static int32_t look_up_field(struct go_functions *functions, const struct go_function *function,
                             unsigned field, uint64_t pc)
{
    return look_up(functions, function, read_half(functions->program, function->record + field),
                   pc);
}

static int32_t look_up_numbered(struct go_functions *functions, const struct go_function *function,
                                uint64_t number, uint64_t pc)
{
    struct go_program *program = functions->program;
    return number < read_half(program, function->record + RECORD_TABLE_COUNT)
               ? look_up(functions, function,
                         read_half(program, last_bytes(program, function) + 4 + 4 * number), pc)
               : -1;
}

static uint64_t find_data(struct go_program *program, const struct go_function *function,
                          uint64_t number)
{
    uint64_t last = last_bytes(program, function),
             tables = read_half(program, function->record + RECORD_TABLE_COUNT);
    uint32_t offset = read_half(program, last + 4 + 4 * (tables + number));
    return number < go_number(program, last + LAST_DATA_COUNT, 1) && offset != UINT32_MAX
               ? function->module->function_data + offset
               : 0;
}

static struct go_source read_source(struct go_functions *functions,
                                    const struct go_function *function, uint64_t pc,
                                    const char *name, uint64_t id)
{
    struct go_program *program = functions->program;
    const struct go_module *module = function->module;
    int32_t file = look_up_field(functions, function, RECORD_FILES, pc);
    uint64_t index = (uint64_t)read_half(program, function->record + RECORD_UNIT) + (uint32_t)file;
    uint32_t offset = file < 0 ? UINT32_MAX : read_half(program, module->units + 4 * index);
    char path[LONGEST_NAME] = "";
    if (offset != UINT32_MAX)
        read_name(program, module->files + offset, path);
    int32_t line = look_up_field(functions, function, RECORD_LINES, pc);
    return (struct go_source){name,
                              names_keep(&program->texts, path),
                              MAX(line, 0),
                              pc,
                              go_origin_of(program, name),
                              id == functions->wrapper_id || strstr(name, "._Cfunc_") ||
                                  strstr(name, "._C2func_") || strstr(name, "._cgo_")};
}

static void read_sources(struct go_functions *functions, uint64_t pc, struct go_site *site)
{
    struct go_program *program = functions->program;
    const struct go_function *function = &site->function;
    const struct {
        uint64_t size, id, name, caller;
    } forms[] = {{20, 2, 12, 16}, {16, 0, 4, 8}}, *form = &forms[program->release >= 20];
    uint64_t tree = find_data(program, function, DATA_INLINED);
    while (tree && site->sources.count < MAX_INLINED) {
        int32_t index = look_up_numbered(functions, function, TABLE_INLINED, pc);
        if (index < 0)
            break;
        uint64_t call = tree + form->size * (uint64_t)index;
        const char *name =
            keep_name(program, function->module->names + read_half(program, call + form->name));
        VECTOR_PUSH(&site->sources, read_source(functions, function, pc, name,
                                                go_number(program, call + form->id, 1)));
        pc = function->code.start + read_half(program, call + form->caller);
    }
    VECTOR_PUSH(&site->sources,
                read_source(functions, function, pc, go_function_name(program, function),
                            go_number(program, last_bytes(program, function) + LAST_ID, 1)));
}

/* A table of maps has their count, the bits in each, and then the maps. */
static bool read_map(struct go_program *program, uint64_t table, uint32_t index,
                     struct go_bits *out)
{
    uint32_t bits = table ? read_half(program, table + 4) : 0;
    *out = (struct go_bits){table + 8 + index * ((bits + UINT64_C(7)) / 8), bits};
    return table && (!bits || index < read_half(program, table));
}

static void read_frame(struct go_functions *functions, uint64_t pc, struct go_site *site)
{
    struct go_program *program = functions->program;
    const struct go_function *function = &site->function;
    const char *name = site->sources.items[site->sources.count - 1].function;
    uint64_t flags = go_number(program, last_bytes(program, function) + LAST_FLAGS, 1);
    int32_t size = look_up_field(functions, function, RECORD_FRAME_SIZES, pc),
            arguments = (int32_t)read_half(program, function->record + RECORD_ARGUMENT_BYTES),
            index = look_up_numbered(functions, function, TABLE_STACK_MAP, pc);
    if (!strcmp(name, "runtime.sigtramp") || !strcmp(name, "runtime.cgoSigtramp"))
        site->role = GO_FRAME_SIGNAL;
    else if (!strcmp(name, "runtime.cgocallback"))
        site->role = GO_FRAME_CALLBACK;
    else if (!strcmp(name, "runtime.asyncPreempt") || !strcmp(name, "runtime.sigpanic") ||
             !strcmp(name, "runtime.debugCallV2"))
        site->role = GO_FRAME_INTERRUPT;
    else if (flags & FLAG_TOP)
        site->role = GO_FRAME_TOP;
    else if (flags & FLAG_WRITES_SP || size < 0)
        site->role = GO_FRAME_SWITCH;
    site->frame_bytes = (uint32_t)MAX(size, 0);
    site->argument_bytes = (uint32_t)MAX(arguments, 0);
    uint32_t map = (uint32_t)MAX(index, 0);
    bool has_locals =
             read_map(program, find_data(program, function, DATA_LOCALS), map, &site->locals),
         has_arguments =
             read_map(program, find_data(program, function, DATA_ARGUMENTS), map, &site->arguments);
    site->has_maps = has_locals && (has_arguments || !arguments) &&
                     site->locals.count <= site->frame_bytes / 8 &&
                     site->arguments.count <= site->argument_bytes / 8;
    site->stack_objects = find_data(program, function, DATA_STACK_OBJECTS);
}

const struct go_site *go_site_at(struct go_functions *functions, uint64_t pc)
{
    struct go_program *program = functions->program;
    uint32_t number = map_get(&functions->site_numbers, pc);
    if (number != MAP_ABSENT)
        return functions->sites.items[number];
    struct go_function function, wrapper;
    if (!go_function_at(program, pc, &function))
        return NULL;
    /* The number that marks a wrapper differs by release. This function has it in all. */
    if (!functions->sites.count && go_function_named(program, "runtime.deferreturn", &wrapper))
        functions->wrapper_id = go_number(program, last_bytes(program, &wrapper) + LAST_ID, 1);
    struct go_site *site = xcalloc(1, sizeof *site);
    site->function = function;
    read_sources(functions, pc, site);
    read_frame(functions, pc, site);
    map_put(&functions->site_numbers, pc, (uint32_t)functions->sites.count);
    VECTOR_PUSH(&functions->sites, site);
    return site;
}

const struct go_source *go_source_of_entry(struct go_functions *functions, uint64_t pc)
{
    const struct go_site *site = go_site_at(functions, pc);
    uint64_t data = site ? find_data(functions->program, &site->function, DATA_WRAPPED) : 0;
    const struct go_site *wrapped =
        data ? go_site_at(functions,
                          site->function.module->text.start + read_half(functions->program, data))
             : NULL;
    site = wrapped ? wrapped : site;
    return site ? VECTOR_LAST(&site->sources) : NULL;
}

void go_functions_init(struct go_functions *functions, struct go_program *program)
{
    *functions = (struct go_functions){program, .wrapper_id = UINT64_MAX, .steps_left = 1 << 27};
}

void go_functions_deinit(struct go_functions *functions)
{
    VECTOR_EACH (site, &functions->sites) {
        VECTOR_DEINIT(&(*site)->sources);
        free(*site);
    }
    VECTOR_DEINIT(&functions->sites);
    map_deinit(&functions->site_numbers);
}

char *go_source_describe(const struct go_source *source)
{
    return *source->file && source->line
               ? format_text("%s (%s:%d)", source->function, lbasename(source->file), source->line)
               : xstrdup(source->function);
}
