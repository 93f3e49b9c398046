#include "inspector/runtime/cpython/heap/builtins.h"

static const char traceback_advice[] =
    "keep only the text of an exception, or call traceback.clear_frames() on it. Its traceback "
    "keeps the locals of each function that it has passed through.";

static const char method_advice[] =
    "remove each callback when its object is done, or keep it in a weakref.WeakMethod. "
    "A bound method keeps its object.";

static const struct builtin builtins[] = {
    {{"int", "float", "complex"}, FORM_LEAF, .is_exact = true},
    {{"bytes"}, FORM_LEAF, .is_exact = true},
    {{"str"}, FORM_STRING, .is_exact = true},
    {{"bytearray"}, .is_exact = true, .fields = {{32, .use = USE_BUFFER}}},
    {{"array.array"}, .is_exact = true, .fields = {{24, .use = USE_BUFFER}}},
    /* The unwritten part of these buffers has old pointers. */
    {{"_io.BufferedReader", "_io.BufferedWriter", "_io.BufferedRandom"},
     .fields = {{56, .use = USE_BUFFER}}},
    {{"_io.StringIO"}, .fields = {{16, .use = USE_BUFFER}}},
    {{"list"}, FORM_LIST, .is_exact = true},
    {{"tuple"}, FORM_TUPLE, .is_exact = true},
    {{"dict"}, FORM_DICT, .is_exact = true},
    {{"collections.OrderedDict"}, FORM_ORDERED_DICT, .is_exact = true},
    {{"set", "frozenset"}, FORM_SET, .is_exact = true},
    {{"collections.deque"},
     FORM_DEQUE,
     .is_exact = true,
     .advice = "find out why nothing takes its items out, or give it a limit: maxlen for a deque, "
               "and maxsize for a queue."},
    {{"hamt_bitmap_node"}, FORM_CONTEXT_NODE, .is_exact = true},
    {{"numpy.ndarray"},
     FORM_NUMPY_ARRAY,
     .fields = {{16, .use = USE_NONE},
                {32, .use = USE_BUFFER},
                {40, .use = USE_NONE},
                {48, USE_REFERENCE, "base",
                 "call copy() on each slice that is kept. A view keeps the whole array that it "
                 "was taken from."}}},
    {{"module"}, .form = FORM_MODULE},
    {{"type"}, FORM_TYPE, .is_exact = true},
    {{"method_descriptor", "wrapper_descriptor", "classmethod_descriptor"},
     .form = FORM_DESCRIPTOR},
    {{"member_descriptor", "getset_descriptor"}, .form = FORM_DESCRIPTOR},
    {{"builtin_function_or_method"},
     FORM_BUILTIN_FUNCTION,
     .fields = {{.offset = 24, .use = USE_REFERENCE}}},
    {{"method"}, .advice = method_advice},
    {{"function"}, FORM_FUNCTION, .is_exact = true},
    {{"cell"}, .is_exact = true, .fields = {{16, .use = USE_REFERENCE}}},
    {{"code"}, FORM_CODE, .is_exact = true},
    {{"frame"}, FORM_FRAME, .is_exact = true},
    {{"generator", "async_generator"},
     FORM_GENERATOR,
     .is_exact = true,
     .advice = "run each generator to its end, or close() it. Until then it keeps its locals."},
    {{"coroutine"},
     FORM_COROUTINE,
     .is_exact = true,
     .advice = "look for tasks that wait forever. Cancel them, or give them a timeout."},
    {{"traceback"},
     .is_exact = true,
     .fields = {{16, .use = USE_REFERENCE}, {24, .use = USE_REFERENCE}}},
    {{"BaseException"},
     .newest = 10,
     .fields = {{24, USE_REFERENCE, .name = "args"},
                {32, USE_REFERENCE, "__traceback__", traceback_advice},
                {40, USE_REFERENCE, .name = "__context__"},
                {48, USE_REFERENCE, .name = "__cause__"}}},
    {{"BaseException"},
     .fields = {{24, USE_REFERENCE, .name = "args"},
                {40, USE_REFERENCE, "__traceback__", traceback_advice},
                {48, USE_REFERENCE, .name = "__context__"},
                {56, USE_REFERENCE, .name = "__cause__"}}},
    /* These point at objects that they do not hold. */
    {{"weakref", "weakproxy", "weakcallableproxy"},
     .is_exact = true,
     .fields = {{24, USE_REFERENCE, .name = "__callback__"}}},
    {{"weakref.ReferenceType", "weakref.ProxyType", "weakref.CallableProxyType"},
     .is_exact = true,
     .fields = {{24, USE_REFERENCE, .name = "__callback__"}}},
    {{"ContextVar", "_contextvars.ContextVar"},
     .is_exact = true,
     .fields = {{16, .use = USE_REFERENCE}, {24, USE_REFERENCE, .name = "default"}}},
    /* A cache with a limit has its entries in a ring too, which begins in the cache's object. */
    {{"functools._lru_cache_wrapper"},
     .fields = {{16, .use = USE_NONE},
                {24, .use = USE_COUNTED},
                {72, USE_REFERENCE, "cache",
                 "give this lru_cache a lower maxsize. It keeps each argument, including `self`, "
                 "and each result."}}},
    {{"functools._lru_list_elem"},
     .is_exact = true,
     .fields = {{24, .use = USE_COUNTED}, {40, .use = USE_REFERENCE}, {48, .use = USE_REFERENCE}}},
    {{"_thread._local"},
     .has_thread_locals = true,
     .advice = "delete each thread-local value when its task is done, since a pool's threads "
               "never end."},
};

const struct builtin *builtins_find(const char *name, unsigned minor)
{
    for (const struct builtin *each = builtins; each < builtins + ARRAY_SIZE(builtins); each++)
        for (size_t i = 0; i < ARRAY_SIZE(each->names) && each->names[i]; i++)
            if (strcmp(each->names[i], name) == 0 && (!each->newest || minor <= each->newest))
                return each;
    return NULL;
}

void builtins_check_advice(struct tracing *tracing)
{
    struct managed_step *steps = tracing->base.steps.items;
    size_t count = tracing->base.steps.count;
    AUTO_FREE uint64_t *objects = xcalloc(count, sizeof *objects);
    /* For each step with that advice: how many objects the bound methods above it keep. */
    AUTO_FREE uint64_t *bound = xcalloc(count, sizeof *bound);
    VECTOR_EACH (group, &tracing->groups)
        objects[group->marked.step] = MAX(objects[group->marked.step], group->marked.objects);
    for (size_t i = 1; i < count; i++) {
        uint32_t parent = steps[i].parent;
        if (steps[i].advice != method_advice)
            continue;
        bound[i] = MAX(bound[parent], starts_with(steps[i].label, "method.") ? objects[i] : 0);
        if (bound[i] * bound[i] < objects[i] || bound[i] <= 1)
            steps[i].advice = steps[parent].advice == method_advice ? NULL : steps[parent].advice;
    }
}
