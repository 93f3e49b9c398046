#include "inspector/runtime/v8/heap/keys.h"

#include <libiberty/safe-ctype.h>

enum { LONGEST_KEY = 64, MAX_WORDS = 1 << 22 };

#define EMPTY_HASH UINT64_C(0xcbf29ce484222325)

static inline uint64_t hash_more(uint64_t hash, uint16_t unit)
{
    return (hash ^ unit) * UINT64_C(0x100000001b3);
}

static inline bool is_in_name(uint16_t unit)
{
    return unit >= 0x80 || ISIDNUM(unit) || unit == '$' || unit == '#';
}

static inline bool is_quote(uint16_t unit)
{
    return unit == '"' || unit == '\'' || unit == '`';
}

static inline bool is_one_of(uint16_t unit, const char *set)
{
    return unit && unit < 0x80 && strchr(set, unit);
}

/* This is no parser. It looks only at the characters around each word, so that nothing in a source
 * can make it lose its place. */
struct scanner {
    struct map *words;
    unsigned name_use;
    uint64_t name, literal; /* hashes */
    uint16_t previous;      /* the last character that is no space */
    uint16_t before_name, quote;
    size_t literal_length;
    bool has_name, is_in_name, is_in_comment;
};

static void add_word(struct scanner *scanner, uint64_t hash, unsigned use)
{
    uint32_t known = map_get(scanner->words, hash);
    if (known == MAP_ABSENT ? scanner->words->count < MAX_WORDS : (known & use) != use)
        map_put(scanner->words, hash, known == MAP_ABSENT ? use : known | use);
}

/* A name follows a dot, or stands where an object, a class or a statement declares it. */
static void end_name(struct scanner *scanner, uint16_t next)
{
    uint16_t before = scanner->before_name;
    if (before == '.' ||
        ((is_in_name(before) || is_one_of(before, "{,;}()\n")) && is_one_of(next, ":,}=;(\r\n")))
        add_word(scanner, scanner->name, scanner->name_use);
    scanner->has_name = false;
}

static inline void scan_literal(struct scanner *scanner, uint16_t unit)
{
    if (!is_quote(unit)) {
        scanner->literal = hash_more(scanner->literal, unit);
        scanner->literal_length++;
        return;
    }
    if (unit == scanner->quote && scanner->literal_length <= LONGEST_KEY)
        add_word(scanner, scanner->literal, KEY_IS_LITERAL);
    scanner->quote = unit;
    scanner->literal = EMPTY_HASH;
    scanner->literal_length = 0;
}

static inline void scan(struct scanner *scanner, uint16_t unit)
{
    if (scanner->is_in_comment) {
        scanner->is_in_comment = unit != '\n';
        return;
    }
    scan_literal(scanner, unit);
    bool continues = scanner->is_in_name;
    scanner->is_in_name = is_in_name(unit);
    if (unit == ' ' || unit == '\t')
        return;
    continues &= scanner->is_in_name;
    if (scanner->has_name && !continues)
        end_name(scanner, unit);
    if (scanner->is_in_name && !continues) {
        scanner->has_name = !(unit >= '0' && unit <= '9');
        scanner->name = EMPTY_HASH;
        scanner->before_name = scanner->previous;
    }
    scanner->name = hash_more(scanner->name, unit);
    /* Only whole lines of comment are skipped. A minified file may begin its one line with one. */
    scanner->is_in_comment =
        (unit == '*' && scanner->previous == '\n') || (unit == '/' && scanner->previous == '\1');
    scanner->previous = scanner->is_in_comment                     ? '\n'
                        : unit == '/' && scanner->previous == '\n' ? '\1'
                                                                   : unit;
}

void js_keys_read_sources(struct js_heap *heap)
{
    struct v8 *vm = heap->vm;
    CLEANUP(map_deinit) struct map seen = {0};
    uint16_t piece[4096];
    VECTOR_EACH (script, &heap->scripts) {
        struct v8_text source = v8_text_of(vm, v8_field(vm, script->address, V8_SCRIPT_SOURCE));
        /* Each worker and each reloading has a copy of the file. */
        uint64_t key =
            script->file ? (uintptr_t)script->file ^ (uint64_t)source.length << 32 : source.data;
        if (map_get(&seen, key) != MAP_ABSENT)
            continue;
        map_put(&seen, key, 0);
        bool is_nodes = script->file && starts_with(script->file, "node:");
        struct scanner scanner = {&heap->source_words,
                                  KEY_IS_NAME | (is_nodes ? 0 : KEY_IS_PROGRAMS_NAME),
                                  .previous = '\n'};
        for (size_t done = 0, count;
             (count = v8_source_read(vm, source, done, ARRAY_SIZE(piece), piece)); done += count)
            for (size_t i = 0; i < count; i++)
                scan(&scanner, piece[i]);
        scan(&scanner, '\n');
    }
}

unsigned js_key_uses(struct js_heap *heap, uint64_t key)
{
    struct v8 *vm = heap->vm;
    uint16_t units[LONGEST_KEY];
    struct v8_text text = v8_text_of(
        vm, v8_as(vm, key, FORM_SYMBOL) ? v8_field(vm, key, V8_SYMBOL_DESCRIPTION) : key);
    size_t count = text.length <= LONGEST_KEY ? v8_text_read(vm, text, 0, LONGEST_KEY, units) : 0;
    uint64_t hash = EMPTY_HASH;
    for (size_t i = 0; i < count; i++)
        hash = hash_more(hash, units[i]);
    uint32_t uses = count ? map_get(&heap->source_words, hash) : MAP_ABSENT;
    return uses == MAP_ABSENT ? 0 : uses;
}
