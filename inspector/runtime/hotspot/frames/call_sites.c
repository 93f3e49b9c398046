#include "inspector/runtime/hotspot/frames/call_sites.h"

#include "inspector/runtime/hotspot/class_names.h"
#include "inspector/runtime/hotspot/classes.h"
#include "inspector/runtime/hotspot/frames/methods.h"

enum { MAX_SCOPES = 256 };

static void add_scope(struct call_sites *sites, struct call_site *site, struct hotspot_scope scope)
{
    struct hotspot_source source;
    bool is_known = hotspot_describe(sites->vm, scope.method, scope.bytecode, &source);
    if (!is_known)
        source = (struct hotspot_source){.function = "?"};
    source.function[class_names_stable_length(source.function)] = '\0';
    AUTO_FREE char *located =
        !*source.file ? xstrdup(source.function)
        : source.line ? format_text("%s (%s:%d)", source.function, source.file, source.line)
                      : format_text("%s (%s)", source.function, source.file);
    bool is_of_jdk = !is_known || classes_is_of_jdk(source.function);
    VECTOR_PUSH(&site->scopes,
                (struct site_scope){scope.method, scope.bytecode,
                                    names_keep(&sites->texts, source.function),
                                    names_keep(&sites->texts, located), is_of_jdk,
                                    !is_of_jdk && !strstr(source.function, "$$Lambda")});
}

static void read_interpreted(struct call_sites *sites, struct hotspot_scope scope,
                             struct call_site *site)
{
    AUTO_FREE uint8_t *types = methods_local_types(sites->vm, scope.method, scope.bytecode);
    add_scope(sites, site, scope);
    site->has_map = types;
    for (uint32_t i = 0; types && i < site->local_count; i++)
        if (types[i] != LOCAL_OTHER)
            VECTOR_PUSH(&site->slots,
                        (struct slot){SLOT_LOCAL,
                                      types[i] == LOCAL_LONG ? SLOT_LONG : SLOT_REFERENCE, i,
                                      .local = i});
}

static int compare_slots(const void *left, const void *right)
{
    const struct slot *first = left, *second = right;
    int order = COMPARE(first->scope, second->scope);
    order = order ? order : COMPARE(first->local, second->local);
    return order ? order : COMPARE(first->position, second->position);
}

static void read_compiled(struct call_sites *sites, const struct hotspot_frame *frame,
                          struct call_site *site)
{
    VECTOR(struct hotspot_scope) inner_first = {0};
    for (struct hotspot_scope scope = frame->scope; scope.method;) {
        VECTOR_PUSH(&inner_first, scope);
        if (!scope.outer || inner_first.count == MAX_SCOPES ||
            !hotspot_outer_scope(sites->vm, &frame->blob, &scope))
            break;
    }
    site->has_map = call_site_read_map(sites->vm, frame, site);
    uint32_t first_of_application = UINT32_MAX;
    for (uint32_t i = 0; i < inner_first.count; i++) {
        struct hotspot_scope scope = inner_first.items[inner_first.count - 1 - i];
        add_scope(sites, site, scope);
        call_site_read_locals(sites->vm, scope.locals, i, site);
        if (site->scopes.items[i].is_application)
            first_of_application = MIN(first_of_application, i);
    }
    /* The rest are operands, locks, and the fields of objects that the compiler has taken apart. */
    VECTOR_EACH (slot, &site->slots)
        if (slot->local == UINT32_MAX && first_of_application != UINT32_MAX)
            slot->scope = first_of_application;
    VECTOR_SORT(&site->slots, compare_slots);
    VECTOR_DEINIT(&inner_first);
}

static void name_slots(struct call_sites *sites, struct call_site *site)
{
    VECTOR_EACH (slot, &site->slots) {
        if (slot->local == UINT32_MAX || !site->scopes.items[slot->scope].is_application)
            continue;
        const struct site_scope *scope = &site->scopes.items[slot->scope];
        AUTO_FREE char *name = methods_local_name(sites->vm, scope->method, scope->bytecode,
                                                  slot->local - (slot->type == SLOT_LONG));
        slot->name = names_keep(&sites->texts, name);
    }
}

const struct call_site *call_sites_of(struct call_sites *sites, const struct hotspot_frame *frame)
{
    const struct hotspot *vm = sites->vm;
    bool is_interpreted = frame->kind == HOTSPOT_INTERPRETED;
    struct hotspot_method method = {0};
    bool has_method =
        hotspot_read_method(vm, is_interpreted ? frame->scope.method : frame->blob.method, &method);
    uint64_t key = is_interpreted ? method.code + (uint64_t)frame->scope.bytecode : frame->pc;
    const struct call_site *known = call_sites_find(sites, key);
    if (known)
        return known;
    struct call_site *site = xmalloc(sizeof *site);
    *site = (struct call_site){
        frame->pc,
        frame->blob.frame_bytes,
        (uint32_t)sites->list.count,
        (uint16_t)hotspot_read(vm, method.const_method, VM_CONST_METHOD_PARAMETER_WORDS),
        has_method && is_interpreted ? methods_local_count(vm, &method) : 0,
        .is_interpreted = is_interpreted};
    if (is_interpreted)
        read_interpreted(sites, frame->scope, site);
    else
        read_compiled(sites, frame, site);
    name_slots(sites, site);
    map_put(&sites->numbers, key, site->number);
    VECTOR_PUSH(&sites->list, site); // NOLINT(bugprone-sizeof-expression): a list of pointers
    return site;
}

void call_sites_deinit(struct call_sites *sites)
{
    VECTOR_EACH (site, &sites->list) {
        VECTOR_DEINIT(&(*site)->scopes);
        VECTOR_DEINIT(&(*site)->slots);
        free(*site);
    }
    VECTOR_DEINIT(&sites->list); // NOLINT(bugprone-sizeof-expression): a list of pointers
    map_deinit(&sites->numbers);
    names_deinit(&sites->texts);
}
