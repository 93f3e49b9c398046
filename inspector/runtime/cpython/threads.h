/* CPython's threads: their states, their names, and their frames among the native ones. */
#ifndef INSPECTOR_RUNTIME_CPYTHON_THREADS_H
#define INSPECTOR_RUNTIME_CPYTHON_THREADS_H

#include "inspector/runtime/cpython/python.h"
#include "symbols/cpython/frame.h"

typedef VECTOR(struct cpython_frame) python_frame_list;

/* Fills in the interpreters, the states and the names. */
void python_find_threads(struct python *python);

/* Appends the frames of a thread state, the innermost first. Returns whether that is all. */
bool python_list_frames(const struct python *python, uint64_t state, python_frame_list *out);

/* For the runtime's table. */
struct runtime_thread python_thread(const struct runtime_instance *instance, size_t index);
void python_complete_stack(const struct runtime_instance *instance, size_t index,
                           struct stack *stack);
struct runtime_frame python_name_frame(const struct runtime_instance *instance,
                                       const struct frame *frame);
struct error *python_capture(const struct runtime_instance *preview, const struct process *process,
                             const struct capture_options *options, struct snapshot **out);

#endif
