/* `modules`. */
#include "base/progress.h"
#include "inspector/cli/commands.h"
#include "symbols/symbols.h"

static char *advise(const struct snapshot *snapshot, const struct module *module,
                    const struct symbols_origin *origin)
{

    if (origin->problem)
        return format_text("Debug information was found, but %s.", origin->problem);
    if (!symbols_are_stripped(origin) || module->path[0] != '/')
        return NULL;
    if (module->fd < 0 && snapshot->source == SOURCE_CORE)
        return xstrdup("The file was not found in the build that the process ran. Point --sysroot "
                       "at a copy of its root or --exe at the program, or set DEBUGINFOD_URLS.");
    if (module->fd < 0 && snapshot->source == SOURCE_PROCESS)
        return xstrdup("The file is deleted, replaced or out of reach, so names come from the "
                       "process's memory. "
                       "Run whymem as root, which can open the very file that is mapped.");
    return xstrdup(
        module->build_id
            ? "Stripped, so only what is exported has a name. Install the debug package (-dbgsym, "
              "-debuginfo), point --debug-dir at the debug files, or set DEBUGINFOD_URLS."
            : "Stripped, and with no build id to find a debug file by. Link with -Wl,--build-id, "
              "or "
              "keep the symbols.");
}

static void describe_module(const struct snapshot *snapshot, struct module *module, json_t *row)
{
    struct symbols_origin origin = symbols_origin(module);
    AUTO_FREE char *advice = advise(snapshot, module, &origin);
    AUTO_FREE char *path = concat(module->path, module->deleted ? " (deleted)" : "", NULL);
    put_text(row, "name", module->name);
    put_text(row, "path", path);
    put_flag(row, "deleted", module->deleted);
    put_address(row, "start", module->range.start);
    put_address(row, "end", module->range.end);
    uint64_t resident = 0;
    VECTOR_EACH (segment, &module->segments)
        resident += snapshot_resident_bytes(snapshot, segment->pages);
    put_number(row, "resident_bytes", resident);
    put_text(row, "build_id", module->build_id);
    put_text(row, "symbols", origin.source);
    put_number(row, "symbol_count", origin.count);
    put_flag(row, "has_lines", origin.has_lines);
    put_text(row, "debug_file", origin.debug_file);
    put_text(row, "advice", advice);
}

struct error *command_modules(const struct request *request, struct result *result)
{
    struct snapshot *snapshot = request->model->snapshot;
    uint64_t resident = 0;
    progress_begin("Reading symbols", snapshot->modules.count);
    for (size_t i = 0; i < snapshot->modules.count && progress_advance(1); i++) {
        json_t *row = result_add_row(result);
        describe_module(snapshot, &snapshot->modules.items[i], row);
        resident += get_number(row, "resident_bytes");
    }
    result->view = &view_modules;
    result_sort_rows(result, "resident_bytes");
    put_number(result->total, "modules", snapshot->modules.count);
    put_number(result->total, "bytes", resident);
    return progress_end();
}
