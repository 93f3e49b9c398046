/* What to do about the structures of Node's own that often grow. */
#ifndef INSPECTOR_RUNTIME_V8_HEAP_ADVICE_H
#define INSPECTOR_RUNTIME_V8_HEAP_ADVICE_H

extern const char js_listener_advice[];

/* HOLDER is a class, a property with its class, or a variable with its file. Most give NULL. */
const char *js_advice_on(const char *holder);

#endif
