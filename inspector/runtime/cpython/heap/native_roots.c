#include "inspector/runtime/cpython/heap/native_roots.h"

#include "base/progress.h"
#include "base/text.h"
#include "inspector/runtime/cpython/heap/blocks.h"
#include "inspector/runtime/cpython/heap/follow.h"
#include "inspector/runtime/cpython/heap/frames.h"
#include "inspector/runtime/cpython/heap/roots.h"
#include "inspector/runtime/cpython/heap/source.h"
#include "inspector/runtime/cpython/threads.h"

static uint64_t guess_unmarked(struct python_heap *heap, uint64_t word)
{
    uint64_t object = blocks_guess_held(&heap->tracing, word);
    return object && !tracing_is_marked(&heap->tracing, object) ? object : 0;
}

static void follow_word(struct python_heap *heap, uint32_t label, uint64_t address, uint64_t word)
{
    tracing_follow(&heap->tracing, label, address, guess_unmarked(heap, word));
}

/* The search for native memory has its own roots, so this only follows objects. */
static void follow_range(struct python_heap *heap, uint32_t label, struct range rest)
{
    struct cursor cursor = heap->block_cursor;
    for (struct range part; cursor_next(&cursor, &rest, &part) && !progress_interrupted();)
        for (uint64_t at = align_up(part.start, 8), word; at + 8 <= part.end; at += 8)
            if ((word = load_word(cursor_at(&cursor, at))) >= MIN_PAGE_BYTES)
                follow_word(heap, label, at, word);
}

static void follow_root_range(struct python_heap *heap, struct range rest)
{
    struct cursor cursor = heap->block_cursor;
    follow_range(heap, LABEL_DIRECT, rest);
    for (uint64_t at, word; cursor_next_word(&cursor, &rest, &at, &word);)
        if (range_contains(heap->tracing.base.sink.bounds, word))
            tracing_pass(&heap->tracing, word);
}

/* A record is in malloc's block, or else among the interpreter's globals. */
static struct range range_of_record(struct python_heap *heap, uint64_t address)
{
    struct block_place block;
    return blocks_find(heap, address, &block) ? block.range : (struct range){0};
}

static void list_records(struct python_heap *heap, range_list *out)
{
    VECTOR_EACH (interpreter, &heap->python->interpreters)
        VECTOR_PUSH(out, range_of_record(heap, *interpreter));
    VECTOR_EACH (state, &heap->python->states)
        VECTOR_PUSH(out, range_of_record(heap, state->address));
}

void native_roots_prepare(struct python_heap *heap)
{
    range_list records = {0};
    list_records(heap, &records);
    VECTOR_EACH (record, &records)
        tracing_avoid_block(&heap->tracing, record->start);
    VECTOR_DEINIT(&records);
}

/* A frame does not record how many values it has while it runs. */
static void add_values_of_frame(struct python_heap *heap, const struct cpython_frame *frame)
{
    uint64_t first = source_count_variables(heap, frame->code);
    uint64_t count = source_stack_size(heap, frame->code);
    for (uint64_t i = 0; i < count && tracing_may_read(&heap->tracing, 1); i++) {
        uint64_t address = frames_local(heap, frame->address, first + i);
        uint64_t object = guess_unmarked(heap, python_word(heap->python, address));
        if (!object)
            continue;
        AUTO_FREE char *here = source_describe(heap, frame->code, frame->offset),
                       *function = source_describe(heap, frame->code, -1);
        AUTO_FREE char *name = concat("a temporary value of ", here, NULL);
        struct managed_step *root = tracing_begin_root(&heap->tracing, MANAGED_THREAD, name);
        root->lasting_name = names_keep(&heap->tracing.base.labels, function);
        root->advice = "let that statement work on one item at a time, as with a generator. It "
                       "keeps a value that it loops over or builds until it is done.";
        tracing_follow(&heap->tracing, LABEL_DIRECT, address, object);
    }
}

static void search_values(struct python_heap *heap)
{
    python_frame_list frames = {0};
    VECTOR_EACH (state, &heap->python->states) {
        frames.count = 0;
        python_list_frames(heap->python, state->address, &frames);
        if (!tracing_may_read(&heap->tracing, 8 * frames.count))
            break;
        for (size_t i = frames.count; i--;)
            add_values_of_frame(heap, &frames.items[i]);
    }
    VECTOR_DEINIT(&frames);
    tracing_search(&heap->tracing);
}

/* An entry has a function, a tuple of arguments, and a dict of them or nothing. */
static bool is_exit_callback(struct python_heap *heap, uint64_t entry)
{
    const struct python *python = heap->python;
    uint64_t function = python_word(python, entry), keywords = python_word(python, entry + 16);
    enum { TYPE_CALL = 128 };
    return blocks_class(heap, function) &&
           python_field(python, python_type_of(python, function), TYPE_CALL) &&
           python_type_of(python, python_word(python, entry + 8)) == heap->tuple_type &&
           (!keywords || blocks_class(heap, keywords));
}

/* Up to 3.13 the callbacks are in an array, which its length and capacity follow. */
static void add_exit_array(struct python_heap *heap, uint64_t address)
{
    enum { CAPACITY_STEP = 16 };
    const struct python *python = heap->python;
    uint64_t array = python_word(python, address), sizes = python_word(python, address + 8);
    uint64_t count = (uint32_t)sizes, capacity = sizes >> 32;
    if (!count || count > capacity || capacity % CAPACITY_STEP ||
        range_size(range_of_record(heap, array)) < 8 * capacity ||
        !tracing_may_read(&heap->tracing, count))
        return;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t entry = python_word(python, array + 8 * i);
        if (entry && !is_exit_callback(heap, entry))
            return;
        for (uint64_t field = entry; entry && field < entry + 24; field += 8)
            follow_at(heap, LABEL_DIRECT, field);
    }
}

static void add_exit_list(struct python_heap *heap, uint64_t address)
{
    enum { LIST_ITEMS = 24 };
    const struct python *python = heap->python;
    uint64_t list = guess_unmarked(heap, python_word(python, address));
    if (!values_has_flag(python, list, FLAG_LIST) ||
        !python_field(python, list, CPYTHON_OBJECT_SIZE))
        return;
    uint64_t first = python_word(python, python_field(python, list, LIST_ITEMS));
    if (values_tuple_size(python, first) == 3 &&
        is_exit_callback(heap, values_tuple_item(python, first, 0)))
        tracing_follow(&heap->tracing, LABEL_DIRECT, address, list);
}

/* They are known by their shape, since their place changes even between patch releases. On 3.9
 * they are in the state of the module atexit. */
static void search_exit_callbacks(struct python_heap *heap)
{
    enum { SEARCHED_BYTES = 12 << 10 };
    const struct python *python = heap->python;
    tracing_begin_root(&heap->tracing, MANAGED_STATIC, "the callbacks of atexit.register()")
        ->advice = "call atexit.unregister() when an object is closed, or use weakref.finalize().";
    VECTOR_EACH (interpreter, &python->interpreters) {
        uint64_t module = values_lookup(python, python_modules(python, *interpreter), "atexit");
        if (python->vm.minor == 9 && module)
            add_exit_array(heap, python_field(python, module, MODULE_STATE));
        for (uint64_t at = *interpreter;
             python->vm.minor >= 10 && at < *interpreter + SEARCHED_BYTES; at += 8)
            (python->vm.minor >= 14 ? add_exit_list : add_exit_array)(heap, at);
    }
    tracing_search(&heap->tracing);
}

/* The table of interned strings has each of them as its own value. */
static bool is_table_of_interned(const struct python *python, uint64_t object)
{
    enum { TRIED = 64 };
    struct entries entries = values_dict_entries(python, object);
    for (uint64_t i = 0; i < TRIED; i++)
        if (entries.count < TRIED || python_word(python, entries_key(&entries, i)) !=
                                         python_word(python, entries_value(&entries, i)))
            return false;
    return true;
}

static void search_interned(struct python_heap *heap, struct range rest)
{
    enum { MANY = 1 << 18 };
    struct cursor cursor = heap->block_cursor;
    for (uint64_t at, word; cursor_next_word(&cursor, &rest, &at, &word);) {
        uint64_t table = guess_unmarked(heap, word);
        if (!table || !is_table_of_interned(heap->python, table))
            continue;
        if (python_field(heap->python, table, CPYTHON_OBJECT_SIZE) < MANY)
            roots_begin_own(heap, "interned strings");
        else
            tracing_begin_root(&heap->tracing, MANAGED_STATIC, "Python's interned strings")
                ->advice =
                "stop passing data to sys.intern() or setattr(). Python 3.12 never frees an "
                "interned string.";
        tracing_follow(&heap->tracing, heap->labels.internal, at, table);
    }
}

/* Up to 3.13, the free lists of lists and dicts are arrays. Their entries stay behind when the
 * objects are used again. */
static bool is_in_free_list(struct python_heap *heap, uint64_t address, uint64_t object)
{
    enum { NEIGHBOURS = 8, MANY = 7 };
    const struct python *python = heap->python;
    uint64_t type = python_type_of(python, object), alike = 0;
    if (python->vm.minor > 13 || python->base.runtime->shares_module ||
        !values_has_flag(python, object, FLAG_LIST | FLAG_DICT))
        return false;
    for (uint64_t i = 0; i <= 2UL * NEIGHBOURS; i++)
        alike +=
            python_type_of(python, python_word(python, address + 8 * (i - NEIGHBOURS))) == type;
    return alike >= MANY;
}

static void follow_state(struct python_heap *heap, struct range rest)
{
    struct cursor cursor = heap->block_cursor;
    for (uint64_t at, word; cursor_next_word(&cursor, &rest, &at, &word);) {
        uint64_t object = guess_unmarked(heap, word);
        if (!object)
            tracing_pass(&heap->tracing, word);
        else if (!is_in_free_list(heap, at, object))
            tracing_follow(&heap->tracing, LABEL_DIRECT, at, object);
    }
}

static void search_interpreter(struct python_heap *heap)
{
    struct tracing *tracing = &heap->tracing;
    range_list parts = {0};
    list_records(heap, &parts);
    VECTOR_EACH (segment, &tracing->instance->module->segments)
        if (segment->writable)
            range_subtract(segment->pages, &tracing->base.native->metadata, &parts);
    VECTOR_EACH (part, &parts)
        search_interned(heap, *part);
    tracing_search(tracing);
    tracing_begin_root(tracing, MANAGED_HANDLE,
                       tracing->instance->runtime->shares_module
                           ? "the globals of the program and its Python interpreter"
                           : "the state of the Python interpreter")
        ->advice = "look at what the program registers with Python itself, such as signal "
                   "handlers, codecs, audit hooks and gc.callbacks.";
    VECTOR_EACH (part, &parts)
        follow_state(heap, *part);
    VECTOR_DEINIT(&parts);
}

/* The collector knows the object that it works on by the header before it. */
static void follow_register(struct python_heap *heap, uint64_t word)
{
    enum { COLLECTOR_HEADER = 16 };
    follow_word(heap, LABEL_DIRECT, 0, word);
    if (blocks_find_unreached(heap, word + COLLECTOR_HEADER))
        follow_word(heap, LABEL_DIRECT, 0, word + COLLECTOR_HEADER);
}

static void add_thread(struct python_heap *heap, const struct thread_area *area)
{
    const struct snapshot *snapshot = heap->python->snapshot;
    AUTO_FREE char *pattern = text_pattern(area->name);
    AUTO_FREE char *name = concat("native code on the stack of ", pattern, NULL);
    tracing_begin_root(&heap->tracing, MANAGED_THREAD, name)->advice =
        "see in `threads` what that thread is doing. A function such as sorted() or json.loads() "
        "keeps what it works on until it returns.";
    for (unsigned i = 0; i < snapshot->processor->register_count; i++)
        follow_register(heap, area->thread->registers.values[i]);
    VECTOR_EACH (word, &area->thread->other_words)
        follow_word(heap, LABEL_DIRECT, 0, *word);
    follow_root_range(heap, stacks_live_part(snapshot, area));
}

static bool is_marked_block(struct python_heap *heap, const struct block_place *block)
{
    return tracing_is_marked(&heap->tracing, block->range.start) || blocks_object(heap, block);
}

static void follow_block(struct python_heap *heap, const struct block_place *block)
{
    if (!block->is_in_pool && !bitmap_test(heap->attached_blocks, block->number))
        follow_range(heap, heap->labels.object, block->range);
}

/* A block that is no object may be lost itself, so this follows only the objects in it. */
static void follow_objects_in_slot(struct python_heap *heap, uint64_t start)
{
    struct block_place block;
    if (!blocks_find(heap, start, &block) || bitmap_test(heap->settled_slots, block.number) ||
        is_marked_block(heap, &block))
        return;
    for (uint64_t at = block.range.start; at < block.range.end; at += 8) {
        uint64_t object = guess_unmarked(heap, python_word(heap->python, at));
        if (blocks_find_unreached(heap, object))
            tracing_follow(&heap->tracing, heap->labels.object, at, object);
    }
}

/* The sink wants all that is neither a stack, a module, an arena of Python's nor the recorder's. */
static void follow_mappings(struct python_heap *heap)
{
    const struct heap *native = heap->tracing.base.native;
    const struct reference_sink *sink = &heap->tracing.base.sink;
    uint64_t page = native->snapshot->memory.page_bytes;
    range_list walked = {0}, rest = {0};
    VECTOR_EACH (area, &native->areas)
        if (area->kind != HEAP_AREA_UNWALKED)
            VECTOR_PUSH(&walked, area->range);
    range_list_normalize(&walked);
    VECTOR_EACH (extent, &heap->python->snapshot->extents)
        if (extent->bytes)
            range_subtract(extent->range, &walked, &rest);
    VECTOR_EACH (range, &native->unwalked)
        VECTOR_PUSH(&rest, *range);
    VECTOR_EACH (range, &rest) {
        for (uint64_t at = range->start; range_contains(*range, at); at += page) {
            const struct mapping *mapping = RANGE_FIND(&native->snapshot->mappings, at);
            if (mapping && mapping->writable && sink->wants(sink->context, at))
                follow_range(heap, heap->labels.object,
                             range_intersect(*range, (struct range){at, at + page}));
        }
    }
    VECTOR_DEINIT(&walked);
    VECTOR_DEINIT(&rest);
}

/* Whatever points at an object may hold it, even if no root is known to lead there. */
static void search_rest(struct python_heap *heap)
{
    struct tracing *tracing = &heap->tracing;
    const struct snapshot *snapshot = heap->python->snapshot;
    tracing_begin_root(tracing, MANAGED_HANDLE, "native memory with no known owner")->advice =
        "look for an extension that stores these objects. `who ADDRESS` shows the pointers to one.";
    uint32_t root = tracing->position;
    /* A library's handle is the loader's memory, although ctypes has it in an int. */
    VECTOR_EACH (module, &snapshot->modules)
        VECTOR_EACH (segment, &module->segments)
            if (segment->writable && starts_with(module->name, "ld-"))
                follow_root_range(heap, segment->pages);
    tracing_search_native(tracing);
    follow_noted_ints(heap);
    tracing->position = root;
    VECTOR_EACH (module, &snapshot->modules)
        VECTOR_EACH (segment, &module->segments)
            if (segment->writable && module != tracing->instance->module)
                follow_range(heap, heap->labels.object, segment->pages);
    VECTOR_EACH (word, &snapshot->kernel_pointers)
        follow_word(heap, heap->labels.object, 0, *word);
    VECTOR_EACH (area, heap->threads)
        if (area->inherited)
            follow_range(heap, heap->labels.object, area->stack);
    follow_mappings(heap);
    blocks_each(heap, 0, follow_block);
    tracing_search_native(tracing);
    tracing->position = root;
    VECTOR_EACH (start, &heap->raw_blocks)
        follow_objects_in_slot(heap, *start);
    tracing_search_native(tracing);
}

void native_roots_search(struct python_heap *heap)
{
    struct tracing *tracing = &heap->tracing;
    search_exit_callbacks(heap);
    VECTOR_EACH (block, &heap->postponed) {
        tracing->position = block->position;
        tracing_release(tracing, block->label, block->address);
    }
    VECTOR_DEINIT(&heap->postponed);
    search_values(heap);
    tracing_search_native(tracing);
    tracing_add_native_roots(tracing);
    tracing_search_native(tracing);
    tracing_begin_root(tracing, MANAGED_THREAD_LOCAL, "native thread-locals");
    VECTOR_EACH (area, heap->threads)
        if (area->thread)
            follow_root_range(heap, area->locals);
    tracing_search_native(tracing);
    search_interpreter(heap);
    tracing_search_native(tracing);
    VECTOR_EACH (area, heap->threads)
        if (area->thread)
            add_thread(heap, area);
    tracing_search_native(tracing);
    search_rest(heap);
}
