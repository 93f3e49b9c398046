/* The text of `trim`. */
#include "inspector/report/view.h"

static void print_trim(const struct output *output, const struct result *result)
{
    static const struct column columns[] = {
        {"bytes", "GIVEN BACK", CELL_SIZE, false},
        {"allocator", "ALLOCATOR", CELL_TEXT, false},
        {"module", "IN", CELL_TEXT, false},
        {"function", "CALLED", CELL_TEXT, false},
        {0},
    };
    const json_t *total = result->total;
    view_paragraph(output, 0, "The process gave %s back. It had %s resident, and now has %s.",
                   get_size(total, "bytes").text, get_size(total, "before_bytes").text,
                   get_size(total, "after_bytes").text);
    view_table(output, result, columns, "allocator");
    if (get_number(total, "bytes") < get_number(total, "before_bytes") / 100)
        view_paragraph(
            output, 0,
            "Pages stay if they have a live block, or a block in a thread's cache. `why` "
            "shows what keeps the memory.");
}

const struct view view_trim = {print_trim};
