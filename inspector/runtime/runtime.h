/*
 * The table that each language runtime fills in. Only the runtime's own folder knows its objects
 * and collectors. To add one, write a folder with such a table, and add it to the list in
 * runtimes.c.
 *
 * There are three levels of support. Any function and text that a runtime does not need may be
 * NULL.
 *  - With `export` and the advice, whymem names the runtime's own tools.
 *  - With `is_heap`, its whole heap is one owner.
 *  - With `open`, it gives regions, named threads and frames, roots, paths and findings.
 */
#ifndef INSPECTOR_RUNTIME_RUNTIME_H
#define INSPECTOR_RUNTIME_RUNTIME_H

#include <jansson.h>

#include "inspector/heap/heap.h"
#include "inspector/runtime/managed_heap.h"
#include "inspector/runtime/memory_kind.h"
#include "inspector/target/options.h"
#include "inspector/target/system/process.h"
#include "recorder/format.h"
#include "symbols/symbols.h"

/* Memory that a runtime has mapped for itself. */
struct runtime_area {
    struct range range;
    enum memory_kind kind;
    const char *label;
    bool is_inferred; /* the runtime's tables do not give it */
    bool is_guessed;  /* it is a whole mapping, which the kernel may have merged with another's */
};

typedef VECTOR(struct runtime_area) runtime_area_list;

/* One runtime in one snapshot. The runtime's own structure begins with this. */
struct runtime_instance {
    const struct runtime *runtime;
    struct module *module; /* that holds it; NULL unless `open` has made the instance */
    const char *title;     /* with its version, such as "CPython 3.11.2"; may be NULL */
    bool has_objects;      /* whether its regions and objects can be read */
    bool has_stacks;
    bool lacks_malloc;           /* the program has no C library */
    bool collector_has_pointers; /* to native memory, in its tables */
};

struct runtime_thread {
    const char *name; /* NULL if the runtime has none for it */
    uint64_t record;  /* for the unwinder; 0 if the thread is not the runtime's */
};

struct runtime_frame {
    char *function, *file; /* either may be NULL. The caller frees them */
    int line;
    bool is_interpreted;
};

/* What the ledger has found, for a runtime's own findings. */
struct runtime_usage {
    const struct heap *heap;
    const runtime_area_list *areas;
    const uint64_t *ledger; /* by kind */
    uint64_t resident_bytes, repeated_bytes;
    const struct managed_heap *objects; /* NULL if owners were not searched for */
};

/* Memory that a runtime holds for a part of the program. The caller frees the texts. */
struct runtime_finding {
    enum memory_kind kind;
    uint64_t bytes, count;
    char *owner, *summary, *detail;
    char *advice; /* NULL if there is nothing to do */
};

typedef VECTOR(struct runtime_finding) runtime_finding_list;

/* What is known of a class that holds native memory. */
struct holder_advice {
    const char *fact; /* how such an object keeps its memory; may be NULL */
    const char *cure; /* as a command to the reader */
};

enum code_origin { CODE_STANDARD, CODE_DEPENDENCY, CODE_OWN };

struct runtime {
    const char *export;                /* a function by which it is known */
    const char *advice;                /* how to look into its heap, where whymem cannot */
    const char *perf_map_flag;         /* what makes its JIT write a perf map */
    const char *fork_advice;           /* on keeping its pages shared with a fork; may be NULL */
    const char *objects_owner;         /* the name for its whole heap as one owner */
    const struct allocator *allocator; /* if it has one in place of malloc */

    bool (*is_heap)(const struct snapshot *snapshot, struct range mapping);

    /* Returns NULL if the process lacks it, or it cannot be read. The instance is from malloc. */
    struct runtime_instance *(*open)(const struct snapshot *snapshot, doubt_list *doubts);
    void (*close)(struct runtime_instance *instance);
    const char *language;     /* in a sentence, such as "Java" */
    const char *language_key; /* in JSON, for its frames and path steps */
    const char *key;          /* in JSON, for the runtime itself */
    const char *handles_key;  /* in JSON, for the roots that native code makes */

    /* Takes the snapshot of a process that has this library loaded. */
    const char *library;
    bool (*may_be_in)(const mapping_list *mappings); /* for one whose files have many names */
    struct error *(*capture)(const struct runtime_instance *preview, const struct process *process,
                             const struct capture_options *options, struct snapshot **out);

    /* Threads and frames. INDEX is among the snapshot's threads. */
    struct runtime_thread (*thread)(const struct runtime_instance *instance, size_t index);
    struct unwinder *(*create_unwinder)(const struct runtime_instance *instance,
                                        module_list *modules, pid_t pid);
    /* Adds the frames that the unwinder could not reach, because they are in the heap. */
    void (*complete_stack)(const struct runtime_instance *instance, size_t index,
                           struct stack *stack);
    /* Whether marking may find tasks, which are threads that it schedules itself. This is quick. */
    bool (*may_have_tasks)(const struct runtime_instance *instance);
    const char *task_name; /* such as "virtual thread" */
    struct runtime_frame (*name_frame)(const struct runtime_instance *instance,
                                       const struct frame *frame);
    /* Of code that it has generated and that is no function, or NULL. The caller frees it. */
    char *(*name_code)(const struct runtime_instance *instance, uint64_t pc);
    bool (*is_standard_function)(const char *name); /* of the language's own library */
    bool (*is_hidden_function)(const char *name);   /* that its own stack traces leave out */
    enum pool_frame (*judge_pool_frame)(const char *name);
    /* For a language whose function names do not tell that. */
    enum code_origin (*judge_file)(const char *path);
    enum recorder_type recorded_frame; /* the type of its frames in the recorder's tables, or 0 */
    const char *launcher;              /* a library that only starts it */

    /* Regions. The areas that it knows surely come first, and the heap is walked around those. */
    void (*find_areas)(struct runtime_instance *instance, runtime_area_list *out);
    void (*guess_areas)(const struct runtime_instance *instance, const range_list *foreign,
                        runtime_area_list *areas);
    /* Appends resident pages that are also mapped at a lower address. */
    void (*find_repeats)(const struct snapshot *snapshot, range_list *out);
    /* Appends the parts of its heap that have objects, live or dead. Returns false if it cannot. */
    bool (*find_used)(const struct runtime_instance *instance, range_list *out);
    enum memory_kind objects_kind;
    bool has_objects_in_malloc;
    bool zeroes_blocks; /* so that in a core, a page of zeros in a used block was resident */

    /* Ownership. */
    struct managed_heap *(*open_heap)(const struct runtime_instance *instance,
                                      const thread_area_list *threads,
                                      const runtime_area_list *areas, struct reference_sink sink);
    const char *own_owner;  /* the name for its globals, code and metadata as one owner */
    bool shares_module;     /* with the program, so that each global there is an owner of its own */
    bool lacks_vtables;     /* so a block that begins with a pointer into it may be anyone's */
    bool keeps_free_chunks; /* of malloc's, in lists of one size that its globals begin */
    uint32_t chunk_length;  /* the second word of each usual chunk of its arenas; or 0 */
    bool names_frame_roots; /* itself, so that native frames are not unwound for their locals */

    /* Findings. */
    struct holder_advice (*advise_on_holder)(const string_list *classes); /* on its path */
    const char *(*advise_on_trimming)(const struct runtime_instance *instance);
    char *(*advise_on_heap_size)(const struct runtime_instance *instance, uint64_t live_bytes);
    /* Adds sentences on why its heap has free space. */
    void (*explain_free_space)(const struct managed_heap *heap, string_list *detail);
    const char *own_advice, *garbage_advice, *mapped_file_advice;
    const char *profile_advice; /* if it can sample its allocations: how to make it do so */
    const char *lost_advice;    /* on objects that only their reference count keeps */
    /* Names one of its kinds of memory for a sentence, and adds any advice on it. */
    const char *(*explain_kind)(const struct runtime_instance *instance, enum memory_kind kind,
                                string_list *advice);
    void (*add_findings)(const struct runtime_instance *instance, const struct runtime_usage *usage,
                         runtime_finding_list *findings, string_list *notes);
    /* The value under `key` in the result of `why`. */
    json_t *(*describe)(const struct runtime_instance *instance, const struct heap *heap);
};

#endif
