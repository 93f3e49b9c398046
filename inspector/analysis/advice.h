/* What is known of the usual Java holders of native memory. It only words the findings. */
#ifndef INSPECTOR_ANALYSIS_ADVICE_H
#define INSPECTOR_ANALYSIS_ADVICE_H

struct advice {
    const char *keys[3]; /* any one of them is part of the holder's path */
    const char *fact;    /* on how such an object keeps its memory; may be NULL */
    const char *cure;
};

/* The first entry that fits a path, or else the general one. */
const struct advice *advice_find(const char *path);

#endif
