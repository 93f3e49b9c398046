/* An addon for Node.js, with the faults of one. Node-API is stable, so this needs no headers. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { BLOCK_BYTES = 16384 };

typedef void *addon_function(void *env, void *call);
typedef void addon_finalizer(void *env, void *data, void *hint);

int napi_create_function(void *env, const char *name, size_t length, addon_function *function,
                         void *data, void **out);
int napi_set_named_property(void *env, void *object, const char *name, void *value);
int napi_get_cb_info(void *env, void *call, size_t *count, void **arguments, void **self,
                     void **data);
int napi_create_reference(void *env, void *value, uint32_t count, void **out);
int napi_wrap(void *env, void *object, void *data, addon_finalizer *finalize, void *hint,
              void **out);
int napi_create_arraybuffer(void *env, size_t size, void **data, void **out);
int napi_open_handle_scope(void *env, void **out);
int napi_close_handle_scope(void *env, void *scope);
int napi_call_function(void *env, void *self, void *function, size_t count, void **arguments,
                       void **out);
void *napi_register_module_v1(void *env, void *exports);

static void *argument_of(void *env, void *call)
{
    size_t count = 1;
    void *argument;
    napi_get_cb_info(env, call, &count, &argument, NULL, NULL);
    return argument;
}

static void *make_block(void)
{
    void *volatile block = memset(malloc(BLOCK_BYTES), 1, BLOCK_BYTES);
    return block;
}

static void *keep(void *env, void *call)
{
    void *reference;
    napi_create_reference(env, argument_of(env, call), 1, &reference);
    return NULL;
}

static void free_block(void *env, void *data, void *hint)
{
    (void)env, (void)hint;
    free(data);
}

static void *wrap(void *env, void *call)
{
    void *object = argument_of(env, call);
    napi_wrap(env, object, make_block(), free_block, NULL, NULL);
    return object;
}

static void *lose(void *env, void *call)
{
    static void *volatile latest;
    (void)env, (void)call;
    latest = make_block();
    return NULL;
}

/* It has the address of each buffer's bytes, and owns none of them. */
static void *volatile seen[1000];

/* Returns a buffer that has the only pointer to a block. It points at the block's middle. */
static void *stash(void *env, void *call)
{
    static size_t count;
    void *buffer, *data;
    (void)call;
    napi_create_arraybuffer(env, 256, &data, &buffer);
    seen[count++ % (sizeof seen / sizeof *seen)] = data;
    ((char **)data)[4] = (char *)make_block() + BLOCK_BYTES / 2;
    return buffer;
}

/* Calls a function, and waits with only a stale word that leads to its result. */
static void *hide(void *env, void *call)
{
    void *function = argument_of(env, call), *scope, *result;
    napi_open_handle_scope(env, &scope);
    napi_call_function(env, function, function, 0, NULL, &result);
    void *volatile word = *(void **)result;
    napi_close_handle_scope(env, scope);
    dprintf(STDOUT_FILENO, "ready\n");
    while (word)
        pause();
    return NULL;
}

static void export(void *env, void *exports, const char *name, addon_function *function)
{
    void *value;
    napi_create_function(env, name, strlen(name), function, NULL, &value);
    napi_set_named_property(env, exports, name, value);
}

void *napi_register_module_v1(void *env, void *exports)
{
    export(env, exports, "keep", keep);
    export(env, exports, "wrap", wrap);
    export(env, exports, "lose", lose);
    export(env, exports, "stash", stash);
    export(env, exports, "hide", hide);
    return exports;
}
