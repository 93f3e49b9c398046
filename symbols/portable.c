#include "symbols/portable.h"

#include "symbols/module_symbols.h"
#include "symbols/symbols.h"

/* When reading, the text is stored in the module's table of names. */
static void serialize_name(struct codec *codec, struct module_symbols *symbols, const char **name,
                           bool optional)
{
    char *text = codec->out ? (char *)*name : NULL;
    codec_text(codec, &text, optional);
    if (!codec->out) {
        *name = names_keep(&symbols->names, text);
        free(text);
    }
}

static void serialize_table(struct codec *codec, struct module_symbols *symbols,
                            symbol_table *table)
{
    uint64_t floor = 0;
    CODEC_LENGTH(codec, table);
    VECTOR_EACH (symbol, table) {
        codec_range(codec, &symbol->range, &floor);
        serialize_name(codec, symbols, &symbol->name, false);
        if (codec->version >= 4)
            serialize_name(codec, symbols, &symbol->file, true);
    }
}

static void serialize_source_frames(struct codec *codec, struct module_symbols *symbols)
{
    CODEC_LENGTH(codec, &symbols->frames);
    VECTOR_EACH (frame, &symbols->frames) {
        serialize_name(codec, symbols, &frame->function, true);
        serialize_name(codec, symbols, &frame->file, true);
        CODEC_FIELD(codec, frame->line);
    }
    CODEC_LENGTH(codec, &symbols->spans);
    VECTOR_EACH (span, &symbols->spans) {
        CODEC_FIELD(codec, span->address);
        CODEC_FIELD(codec, span->first);
        CODEC_FIELD(codec, span->count);
        codec->failed |=
            !span->count || (uint64_t)span->first + span->count > symbols->frames.count;
        map_put(&symbols->span_by_address, span->address, (uint32_t)(span - symbols->spans.items));
    }
}

static void serialize_symbols(struct codec *codec, struct module_symbols *symbols)
{
    struct symbols_origin *origin = &symbols->origin;
    serialize_name(codec, symbols, &origin->source, false);
    serialize_name(codec, symbols, &origin->debug_file, true);
    serialize_name(codec, symbols, &origin->problem, true);
    CODEC_FIELD(codec, origin->has_lines);
    serialize_table(codec, symbols, &symbols->table);
    serialize_table(codec, symbols, &symbols->thread_locals);
    serialize_table(codec, symbols, &symbols->sections);
    serialize_source_frames(codec, symbols);
    origin->count = symbols->table.count;
}

void portable_write(struct codec *codec, struct module *module)
{
    symbols_origin(module);
    serialize_symbols(codec, module->symbols);
}

void portable_read(struct codec *codec, struct module *module, bool want_better)
{
    struct module_symbols *symbols = xcalloc(1, sizeof *symbols);
    symbols->tables_built = true;
    serialize_symbols(codec, symbols);
    if (!module || module->symbols || codec->failed ||
        (want_better && symbols_are_stripped(&symbols->origin)))
        module_symbols_destroy(symbols);
    else
        module->symbols = symbols;
}
