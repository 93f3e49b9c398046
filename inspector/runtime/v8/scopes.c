#include "inspector/runtime/v8/scopes.h"

enum {
    TYPE_MASK = 15,
    HAS_SLOPPY_EVAL = 1 << 4,
    HAS_CLASS_VARIABLE = 1 << 10,
    HAS_FUNCTION_NAME = 3 << 12,
    HAS_INFERRED_NAME = 1 << 14,
    HAS_OUTER_SCOPE = 1 << 22,
    HAS_EXTENSION = 1 << 26,
    HAS_BLOCK_LIST = 1 << 28,
    IS_EMPTY = 1 << 29,
};

enum { LOCAL_COUNT = 24, EARLY_POSITION = 32, MAX_LISTED_NAMES = 74, MAX_VARIABLES = 1 << 20 };

/* Returns where the next part is, or 0 if it has no words. */
static uint64_t take_part(struct v8_scope *scope, uint64_t words)
{
    scope->end += 8 * words;
    return words ? scope->end - 8 * words : 0;
}

struct v8_scope v8_scope_read(struct v8 *vm, uint64_t info)
{
    const struct v8_scope_layout *layout = &vm->version->scope;
    uint32_t flags = v8_number(vm, info + layout->flags, 4), type = flags & TYPE_MASK;
    struct v8_scope scope = {type == layout->function_type ? SCOPE_OF_FUNCTION
                             : type == layout->module_type ? SCOPE_OF_MODULE
                             : type == layout->script_type ? SCOPE_OF_SCRIPT
                                                           : SCOPE_OF_BLOCK,
                             MIN(v8_smi(vm, info + LOCAL_COUNT), MAX_VARIABLES),
                             V8_CONTEXT_EXTENSION + (flags & HAS_EXTENSION ? 8 : 0),
                             .end = info + layout->first_part};
    bool is_module = scope.type == SCOPE_OF_MODULE, is_old = !layout->has_early_position;
    bool has_position = scope.type != SCOPE_OF_BLOCK || type == layout->eval_type ||
                        type == layout->shadow_type ||
                        (type == layout->class_type && !(flags & IS_EMPTY));
    uint64_t module_count = take_part(&scope, is_module && layout->has_early_module_count);
    scope.names = take_part(&scope, scope.count <= MAX_LISTED_NAMES ? scope.count : 0);
    scope.name_table = take_part(&scope, scope.count > MAX_LISTED_NAMES);
    take_part(&scope, scope.count + (flags & HAS_CLASS_VARIABLE ? 1UL : 0));
    scope.function_name = take_part(&scope, flags & HAS_FUNCTION_NAME ? 2 : 0);
    scope.inferred_name = take_part(&scope, flags & HAS_INFERRED_NAME ? 1 : 0);
    scope.position = is_old ? take_part(&scope, has_position ? 2 : 0) : info + EARLY_POSITION;
    take_part(&scope, flags & HAS_OUTER_SCOPE ? 1 : 0);
    take_part(&scope, (is_old && flags & HAS_BLOCK_LIST ? 1UL : 0) + is_module);
    if (is_module && !module_count)
        module_count = take_part(&scope, 1);
    scope.module_count = is_module ? MIN(v8_smi(vm, module_count), MAX_VARIABLES) : 0;
    scope.module_variables = take_part(&scope, 3UL * scope.module_count);
    take_part(&scope, !is_old && flags & HAS_SLOPPY_EVAL);
    return scope;
}

void v8_scope_list_names(struct v8 *vm, const struct v8_scope *scope, number_list *out)
{
    size_t first = out->count;
    for (uint64_t i = 0; i < scope->count; i++)
        VECTOR_PUSH(out, v8_field(vm, scope->names, 8 * i));
    /* A large scope has a hash table from each name to its index. */
    uint64_t table = v8_field(vm, scope->name_table, 0);
    uint64_t slots = table ? MIN(v8_smi(vm, table + V8_LENGTH), 16UL * scope->count) : 0;
    for (uint64_t at = V8_HASH_TABLE_ITEMS; at + 8 < V8_ITEMS + 8 * slots; at += 16) {
        uint64_t index = v8_word(vm, table + at + 8);
        if (v8_is_smi(index) && index >> 32 < scope->count)
            out->items[first + (index >> 32)] = v8_field(vm, table, at);
    }
}
