#include "inspector/runtime/v8/heap/advice.h"

#include <fnmatch.h>

#include "base/common.h"

const char js_listener_advice[] =
    "remove each listener with `off` when it is done, or add it with `once`. Each listener keeps "
    "the variables of its closure.";

static const char drain[] =
    "wait for 'drain' when `write` returns false, or use `pipeline`. A stream keeps all that is "
    "written to it faster than it can pass it on.";

static const char imports[] =
    "stop importing files under ever new URLs. Node.js never unloads an ES module.";

static const struct {
    const char *pattern, *advice;
} known[] = {
    {"Module.children", "stop deleting files from `require.cache` to load them again, or also "
                        "remove each old copy from `module.children`."},
    {"*\\[kResourceStore]",
     "keep less in the AsyncLocalStorage. Each promise, timer and socket that "
     "is made during `run` keeps its store."},
    {"WritableState.buffered", drain},
    {"WritableState\\[kBufferedValue]", drain},
    {"ReadableState.buffer", "read the stream or destroy it, and stop calling `push` when that "
                             "returns false."},
    {"Agent.requests", "start fewer requests at once, give each a timeout, or raise the agent's "
                       "`maxSockets`. These requests wait for a socket."},
    {"ModuleWrap", imports},
    {"ESMLoader.moduleMap", imports},
    {"*ModuleLoader.moduleMap", imports},
    {"ModuleLoader.loadCache", imports},
    {"m*EntryBuffer in node:internal/perf/*",
     "call `performance.clearMarks` and `clearMeasures`. Node.js keeps every mark and measure."},
    {"markTimings in node:internal/perf/*", "call `performance.clearMarks`."},
};

const char *js_advice_on(const char *holder)
{
    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        if (fnmatch(known[i].pattern, holder, 0) == 0)
            return known[i].advice;
    return NULL;
}
