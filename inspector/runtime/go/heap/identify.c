#include "inspector/runtime/go/heap/identify.h"

#include "inspector/runtime/go/heap/shapes.h"
#include "inspector/runtime/go/heap/uses.h"
#include "inspector/runtime/go/heap/views.h"

static struct go_view *find_closure(struct go_heap *heap, const struct go_object *object)
{
    struct go_program *program = &heap->go->program;
    uint64_t code = go_heap_word(heap, object->address);
    struct go_function function;
    if (object->first_bits & 1 || !go_module_of_code(program, code))
        return NULL;
    uint32_t number = map_get(&heap->closure_views, code);
    if (number != MAP_ABSENT)
        return heap->views.items[number];
    struct go_view *view = NULL;
    if (go_function_at(program, code, &function) && function.code.start == code) {
        view = go_view_of_closure(heap, go_function_name(program, &function),
                                  go_find_captured(heap, code));
        /* All closures of one function have one layout. */
        if (view->type && view->type->descriptor && !go_shape_fits(view, object))
            view = go_view_of_closure(heap, view->function, NULL);
    }
    map_put(&heap->closure_views, code, view ? view->number : 0);
    return view;
}

/* A channel has the type of its values, and before that their size. */
static struct go_view *find_channel(struct go_heap *heap, const struct go_object *object)
{
    enum { SMALLEST = 96, VALUE_SIZE = 24 };
    struct go_state *go = heap->go;
    uint64_t descriptor = object->pointers.span->slot_bytes >= SMALLEST
                              ? go_read(go, object->address, CHANNEL_TYPE)
                              : 0;
    struct go_type *type =
        go_module_of_type(&go->program, descriptor) ? go_type_at(&go->types, descriptor) : NULL;
    return type && go_number(&go->program, object->address + VALUE_SIZE, 2) == type->size &&
                   go_heap_word(heap, object->address) <= go_heap_word(heap, object->address + 8)
               ? go_view_with_noun(heap, VIEW_CHANNEL, type, NULL)
               : NULL;
}

/* The nodes of the trie in a sync.Map are declared by their common beginning, which is a flag. */
static struct go_view *find_trie_node(struct go_heap *heap, const struct go_object *object,
                                      const struct go_view *hinted)
{
    bool is_entry = go_heap_word(heap, object->address) & 1;
    uint64_t key = (uint64_t)hinted->number << 1 | is_entry | UINT64_C(1) << 63;
    uint32_t number = map_get(&heap->view_numbers, key);
    if (number == MAP_ABSENT) {
        struct go_program *program = &heap->go->program;
        AUTO_FREE char *declared = go_type_spelling(program, hinted->type);
        const char *node = strstr(declared, ".node[");
        AUTO_FREE char *name = format_text("%.*s.%s%s", node ? (int)(node - declared) : 0, declared,
                                           is_entry ? "entry" : "indirect", node ? node + 5 : "");
        struct go_view *view = go_view(heap, VIEW_ONE, go_type_named(&heap->go->types, name));
        map_put(&heap->view_numbers, key, number = view ? view->number : 0);
    }
    return heap->views.items[number];
}

/* Returns NULL if the object cannot be what the pointer says. */
static struct go_view *check_hint(struct go_heap *heap, const struct go_object *object,
                                  struct go_view *view)
{
    if (view->kind == VIEW_CLOSURE)
        return find_closure(heap, object);
    if (view->kind == VIEW_CHANNEL)
        return find_channel(heap, object);
    if (go_shape_fits(view, object))
        return view;
    if (view->kind == VIEW_ONE && view->type->size == 1 && strstr(view->type->name, ".node["))
        view = find_trie_node(heap, object, view);
    return view && go_shape_fits(view, object) ? view : NULL;
}

struct go_view *go_choose_view(struct go_heap *heap, const struct go_object *object,
                               struct go_view *hinted)
{
    const struct go_span *span = object->pointers.span;
    struct go_view *view = hinted ? check_hint(heap, object, hinted) : NULL;
    if (view)
        return view;
    struct go_type *type = object->pointers.descriptor
                               ? go_type_at(&heap->go->types, object->pointers.descriptor)
                               : NULL;
    view = find_closure(heap, object);
    view = view || object->pointers.descriptor ? view : find_channel(heap, object);
    if (!view && type && type->size)
        view =
            go_view(heap,
                    (span->slot_bytes - span->header_bytes) / type->size > 1 || go_is_bucket(type)
                        ? VIEW_ARRAY
                        : VIEW_ONE,
                    type);
    else if (!view && object->first_bits && !object->pointers.descriptor)
        view = go_infer_view(heap, object);
    return view && (view->kind != VIEW_CHANNEL || view->type) ? view : go_view_untyped(heap, span);
}

bool go_identify(struct tracing *tracing, uint64_t hint, struct traced_object *out)
{
    struct go_heap *heap = (struct go_heap *)tracing;
    uint64_t start;
    const struct go_span *span = go_find_slot(heap->go, out->address, &start);
    if (!span || start + span->header_bytes != out->address)
        return false;
    struct go_object object = go_object_read(heap->go, span, start);
    object.is_small_part = hint & HINT_IS_SMALL_PART;
    out->type = go_choose_view(heap, &object, heap->views.items[(uint32_t)hint])->traced;
    out->range = (struct range){start, start + span->slot_bytes};
    heap->current = object;
    return true;
}
