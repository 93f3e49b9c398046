/* A library with one exported function, and one that only its full symbols name. */
#ifndef HIDDEN_NAME
#define HIDDEN_NAME plugin_hidden
#endif

__attribute__((noipa)) static void HIDDEN_NAME(void (*callback)(void))
{
    callback();
    __asm__ volatile("" ::: "memory");
}

void plugin_enter(void (*callback)(void))
{
    HIDDEN_NAME(callback);
    __asm__ volatile("" ::: "memory");
}
