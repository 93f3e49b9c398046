/* Findings and notes on the memory that a JVM has mapped for itself. */
#ifndef INSPECTOR_RUNTIME_HOTSPOT_FINDINGS_H
#define INSPECTOR_RUNTIME_HOTSPOT_FINDINGS_H

#include "inspector/runtime/runtime.h"

void jvm_add_findings(const struct runtime_instance *instance, const struct runtime_usage *usage,
                      runtime_finding_list *findings, string_list *notes);

/* The JVM's version, collector and NMT counters, for JSON output. */
const char *jvm_explain_kind(const struct runtime_instance *instance, enum memory_kind kind,
                             string_list *advice);
char *jvm_advise_on_heap_size(const struct runtime_instance *instance, uint64_t live_bytes);
json_t *jvm_describe(const struct runtime_instance *instance, const struct heap *heap);

#endif
