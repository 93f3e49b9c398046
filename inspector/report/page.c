#include "inspector/report/page.h"

/* The label is global, because arm64's linker gives all local ones the same slot in the GOT. */
#define EMBED(name, file)                                                                          \
    __asm__(".section .rodata\n.globl " #name "\n" #name ": .incbin \"inspector/report/page/" file \
            "\"\n"                                                                                 \
            ".byte 0\n"                                                                            \
            ".previous");                                                                          \
    extern const char name[]

EMBED(page_html, "page.html");
EMBED(page_css, "page.css");
EMBED(page_elements, "elements.js");
EMBED(page_names, "names.js");
EMBED(page_navigation, "navigation.js");
EMBED(page_tree, "tree.js");
EMBED(page_flame, "flame.js");
EMBED(page_findings, "findings.js");
EMBED(page_sections, "sections.js");

void page_init(struct page *page)
{
    *page = (struct page){.parts = json_object()};
}

void page_deinit(struct page *page)
{
    json_decref(page->parts);
    VECTOR_EACH (graph, &page->graphs)
        profile_deinit(&graph->profile);
    VECTOR_DEINIT(&page->graphs);
    free(page->text);
}

static json_t *add_part(struct page *page, const char *name, const struct result *result)
{
    json_t *part = json_copy(result->extras);
    json_object_set(part, "total", result->total);
    json_object_set(part, "capture", result->capture);
    put_texts(part, "warnings", &result->warnings);
    put_number(part, "omitted_rows", result->omitted_rows);
    json_object_set_new(page->parts, name, part);
    return part;
}

void page_add_rows(struct page *page, const char *name, const struct result *result)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < result_row_count(result); i++)
        json_array_append_new(rows, result_row(result, i));
    json_object_set_new(add_part(page, name, result), "rows", rows);
}

void page_add_graph(struct page *page, const char *name, const struct result *result)
{
    struct page_graph graph = {.name = name};
    add_part(page, name, result);
    profile_init(&graph.profile, result, SIZE_MAX, false);
    VECTOR_PUSH(&page->graphs, graph);
}

void page_set_text(struct page *page, const struct result *result, size_t top)
{
    enum { WIDTH = 100 };
    size_t size;
    struct output output = {open_memstream(&page->text, &size), top, .unicode = true,
                            .width = WIDTH};
    if (!output.file)
        xmalloc_failed(BUFSIZ);
    render_text(&output, result);
    fclose(output.file);
}

void page_add_failure(struct page *page, const char *name, const char *message)
{
    json_t *part = json_object();
    put_text(part, "failure", message);
    json_object_set_new(page->parts, name, part);
}

/* Only a '<' can end a script element or begin a comment in it, and it occurs only in strings. */
static int write_json_piece(const char *bytes, size_t size, void *file)
{
    for (size_t i = 0; i < size; i++)
        if (bytes[i] == '<')
            fputs("\\u003c", file);
        else
            fputc(bytes[i], file);
    return 0;
}

static void write_json(const json_t *value, FILE *file)
{
    json_dump_callback(value, write_json_piece, file, JSON_COMPACT | JSON_ENSURE_ASCII);
}

/* A graph may have a million nodes, so its tables are flat lists of numbers, as in tree.js. */
static void write_graph(const struct profile *profile, FILE *file)
{
    json_auto_t *head = json_object();
    put_texts(head, "texts", &profile->texts.list);
    fputs("{\"texts\":", file);
    write_json(json_object_get(head, "texts"), file);
    fputs(",\n\"frames\":[", file);
    VECTOR_EACH (frame, &profile->frames)
        fprintf(file, "%s%u,%u,%u,%u", frame == profile->frames.items ? "" : ",", frame->name,
                frame->kind, frame->module, frame->file);
    fputs("],\n\"nodes\":[", file);
    for (size_t i = 1; i < profile->nodes.count; i++) {
        const struct profile_node *node = &profile->nodes.items[i];
        fprintf(file, "%s%zu,%u,%u", i == 1 ? "" : ",", i - node->parent, node->frame, node->line);
    }
    fputs("],\n\"samples\":[", file);
    VECTOR_EACH (sample, &profile->samples)
        fprintf(file, "%s%u,%" PRIu64 ",%" PRIu64 ",%" PRIu64,
                sample == profile->samples.items ? "" : ",", sample->node, sample->blocks,
                sample->bytes, sample->resident_bytes);
    fputs("]}", file);
}

static void write_data(const struct page *page, FILE *file)
{
    fputs("{\"parts\":", file);
    write_json(page->parts, file);
    fputs(",\n\"graphs\":{", file);
    VECTOR_EACH (graph, &page->graphs) {
        fprintf(file, "%s\n\"%s\":", graph == page->graphs.items ? "" : ",", graph->name);
        write_graph(&graph->profile, file);
    }
    fputs("}}", file);
}

static void write_text(const struct page *page, FILE *file)
{
    for (const char *at = page->text; *at; at++)
        if (*at == '<' || *at == '&')
            fprintf(file, "&#%d;", *at);
        else
            fputc(*at, file);
}

/* Writes the template from *REST up to MARK, and moves *REST past that. */
static void write_until(const char **rest, const char *mark, FILE *file)
{
    const char *found = strstr(*rest, mark);
    fwrite(*rest, 1, (size_t)(found - *rest), file);
    *rest = found + strlen(mark);
}

void page_write(const struct page *page, FILE *file)
{
    const char *rest = page_html;
    write_until(&rest, "<!-- page.css -->", file);
    fprintf(file, "<style>\n%s</style>", page_css);
    write_until(&rest, "<!-- text -->", file);
    write_text(page, file);
    write_until(&rest, "<!-- data -->", file);
    write_data(page, file);
    write_until(&rest, "<!-- scripts -->", file);
    fprintf(file, "<script>\n%s\n%s\n%s\n%s\n%s\n%s\n%s</script>%s", page_elements, page_names,
            page_navigation, page_tree, page_flame, page_findings, page_sections, rest);
}
