/* The runtime table of Node.js. */
#include "base/units.h"
#include "inspector/runtime/v8/areas.h"
#include "inspector/runtime/v8/frames.h"
#include "inspector/runtime/v8/heap/mark.h"
#include "symbols/dynamic.h"

extern const struct runtime runtime_v8;

static bool may_be_in(const mapping_list *mappings)
{
    VECTOR_EACH (mapping, mappings)
        if (mapping->executable && (starts_with(lbasename(mapping->path), "node") ||
                                    starts_with(lbasename(mapping->path), "libnode")))
            return true;
    return false;
}

static struct runtime_instance *open_v8(const struct snapshot *snapshot, doubt_list *doubts)
{
    (void)doubts;
    VECTOR_EACH (module, &snapshot->modules) {
        if (!dynamic_export(module, runtime_v8.export))
            continue;
        struct v8 *vm = xcalloc(1, sizeof *vm);
        if (v8_layout_read(module, &vm->layout)) {
            vm->version = vm->layout.version;
            vm->reader.snapshot = snapshot;
            if (vm->version)
                snprintf(vm->title, sizeof vm->title, "Node.js %d", vm->version->release);
            else
                snprintf(vm->title, sizeof vm->title, "Node.js with V8 %d.%d", vm->layout.major,
                         vm->layout.minor);
            vm->base = (struct runtime_instance){&runtime_v8, module, vm->title,
                                                 .has_objects = true, .has_stacks = vm->version};
            return &vm->base;
        }
        free(vm);
    }
    return NULL;
}

static void close_v8(struct runtime_instance *instance)
{
    struct v8 *vm = v8_of(instance);
    VECTOR_DEINIT(&vm->pages);
    VECTOR_DEINIT(&vm->isolates);
    VECTOR_DEINIT(&vm->line_ends);
    map_deinit(&vm->page_numbers);
    map_deinit(&vm->line_tables);
}

static bool find_used(const struct runtime_instance *instance, range_list *out)
{
    v8_find_used(v8_of(instance), out);
    return v8_of(instance)->version;
}

static char *advise_on_heap_size(const struct runtime_instance *instance, uint64_t live_bytes)
{
    uint64_t limit = MAX(align_up(2 * live_bytes / MIB, 64), 64);
    return format_text(
        "V8 lets its heap grow to several times what is live before it collects, and shrinks it "
        "when the program is idle. To make it collect sooner, start node with "
        "`--max-old-space-size=%" PRIu64 "` or more%s. `--max-semi-space-size=8` limits the room "
        "for new objects. Both are in MiB, and both cost processor time.",
        limit,
        v8_of(instance)->isolates.count > 1 ? ", and give each worker `resourceLimits`" : "");
}

static void explain_free_space(const struct managed_heap *heap, string_list *detail)
{
    string_list_add(detail,
                    "V8 keeps %s for new objects, and most of that is always free. "
                    "`--max-semi-space-size` limits it.",
                    units_size(heap->usage.young_bytes).text);
}

const struct runtime runtime_v8 = {
    .export = "node_module_register",
    .advice = "This is Node.js, which keeps its JavaScript heap in anonymous mappings. A heap "
              "snapshot (`--heapsnapshot-signal`) shows what is in it.",
    .perf_map_flag = "`--perf-basic-prof`",
    .objects_owner = "JavaScript objects",
    .open = open_v8,
    .close = close_v8,
    .language = "JavaScript",
    .language_key = "javascript",
    .key = "node",
    .handles_key = "handle",
    .may_be_in = may_be_in,
    .complete_stack = v8_complete_stack,
    .name_frame = v8_name_frame,
    .name_code = v8_name_code,
    .find_areas = v8_find_areas,
    .find_used = find_used,
    .objects_kind = KIND_JS_HEAP,
    .open_heap = js_open_heap,
    .own_owner = "Node.js itself",
    .names_frame_roots = true,
    .explain_free_space = explain_free_space,
    .advise_on_heap_size = advise_on_heap_size,
    .own_advice = "This is the program's code, and the working memory of Node.js and V8. If it "
                  "keeps growing, look for code that is compiled again and again, with `eval`, "
                  "`new Function` or `vm`. `record --for 60s` shows which native code allocates.",
    .garbage_advice = "V8 collects sooner with a lower `--max-semi-space-size` and "
                      "`--max-old-space-size`.",
};
